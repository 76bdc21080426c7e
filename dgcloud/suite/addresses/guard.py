"""Keeps a pull request's configuration from reaching the runner's own network."""

import ipaddress
import socket
from collections.abc import Callable, Mapping, Sequence

from dgcloud.errors import UsageError

ALLOWING_VARIABLE = "DGCLOUD_ALLOW_HOSTS"

Resolver = Callable[[str], Sequence[str]]
"""Gives a host's IP addresses. Raises `OSError` if it has none."""

_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_IPV6_UNICAST = ipaddress.ip_network("2000::/3")
# Azure's virtual machines reach their host at a public number.
_AZURE_HOST = ipaddress.ip_address("168.63.129.16")


def system_resolver(host: str) -> list[str]:
    return list(dict.fromkeys(str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)))


def is_allowed(host: str, environ: Mapping[str, str]) -> bool:
    return host.lower() in environ.get(ALLOWING_VARIABLE, "").lower().replace(",", " ").split()


def public_numbers(host: str, resolve: Resolver) -> Sequence[str]:
    """Returns a host's IP addresses, if all are public. Connect to these, because a second look-up may differ."""
    numbers = resolve(host)
    if not (numbers and all(map(_is_public, numbers))):
        raise UsageError(
            f"{host} is a private address, which a pull request's configuration may not reach.",
            f"To allow that server, add the host to {ALLOWING_VARIABLE} in the CI job.",
        )
    return numbers


def _is_public(number: str) -> bool:
    address = ipaddress.ip_address(number)
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return _is_public(str(inner))
        return address in _IPV6_UNICAST and address.is_global
    return address.is_global and not address.is_multicast and address != _AZURE_HOST
