"""A vendor's credentials: how a request carries them, which hosts may see them, and keeping them out of messages."""

import ipaddress
import logging
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Protocol
from urllib.parse import quote, unquote

import httpx

from dgcloud.errors import UsageError
from dgcloud.printable import printable, without_passwords

# Shorter strings turn up in ordinary words, and no vendor issues one.
_MIN_SECRET_CHARS = 6
_MIN_SIGNATURE_CHARS = 12
_MAX_MESSAGE_CHARS = 600
_QUERY = re.compile(r"(?<=\S)\?[\w.%-]+=[^\s\"'<>]*")


@dataclass(frozen=True)
class Authorisation:
    headers: Mapping[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)
    sign: "Callable[[httpx.Request], Authorisation] | None" = field(default=None, repr=False)
    """Gives further headers, which depend on the request. It is called for each attempt."""


class Credentials(Protocol):
    def current(self) -> Authorisation: ...

    def renew(self, refused: Authorisation) -> bool:
        """After a 401: whether `current` now has something better to offer."""


class FixedCredentials:
    """Loaded at the first request and only once, because a keyring may ask the user."""

    def __init__(self, load: Callable[[], Authorisation]) -> None:
        self._load = load
        self._loaded: Authorisation | None = None
        self._lock = threading.Lock()

    def current(self) -> Authorisation:
        with self._lock:
            self._loaded = self._loaded or self._load()
            return self._loaded

    def renew(self, refused: Authorisation) -> bool:
        return False


@dataclass(frozen=True)
class Vendor:
    name: str
    hosts: tuple[str, ...]
    endpoint_variable: str
    sign_in_advice: str
    access_advice: str | None = None
    """For a 403, where signing in is not the remedy."""
    retirement: str | None = None
    """The remedy for every failure of the vendor's own hosts, once they are switched off."""


class Endpoints:
    """Adapters write the vendor's real URLs; an override takes the place of all of its API hosts."""

    def __init__(self, vendor: Vendor, environ: Mapping[str, str]) -> None:
        self._vendor = vendor
        self._override = environ.get(vendor.endpoint_variable, "").strip().rstrip("/")

    @property
    def overridden(self) -> bool:
        own_urls = [f"https://{host}" for host in self._vendor.hosts]
        return bool(self._override) and self._override not in own_urls

    def route(self, url: httpx.URL) -> httpx.URL:
        if not (self.overridden and self._is_vendors(url)):
            return url
        base = self._base()
        return base.copy_with(raw_path=base.raw_path.rstrip(b"/") + url.raw_path)

    def is_api(self, url: httpx.URL) -> bool:
        if not self.overridden:
            return self._is_vendors(url)
        base = self._base()
        return (url.scheme, url.host, url.port) == (base.scheme, base.host, base.port)

    def _is_vendors(self, url: httpx.URL) -> bool:
        return url.scheme == "https" and url.host in self._vendor.hosts and url.port is None

    def _base(self) -> httpx.URL:
        try:
            base = httpx.URL(self._override)
        except httpx.InvalidURL:
            base = httpx.URL()
        if not is_private_channel(base) or base.userinfo or base.query or base.fragment:
            # The value is not repeated, as it may hold a password.
            raise UsageError(
                f"{self._vendor.endpoint_variable} is not a usable base URL.",
                "Give https://HOST[:PORT][/PATH], or unset it. Plain http:// is for loopback only.",
            )
        return base


def is_private_channel(url: httpx.URL) -> bool:
    """Whether a request to `url` is safe from eavesdroppers: it uses HTTPS, or stays on this computer."""
    if url.scheme != "http":
        return url.scheme == "https" and bool(url.host)
    try:
        return url.host == "localhost" or ipaddress.ip_address(url.host).is_loopback
    except ValueError:
        return False


class Redactor:
    def __init__(self) -> None:
        self._secrets: set[str] = set()

    def add(self, *secrets: str) -> None:
        for secret in secrets:
            if len(secret) >= _MIN_SECRET_CHARS:
                self._secrets.update((secret, quote(secret, safe=""), unquote(secret)))

    def add_form(self, pairs: str) -> None:
        """The long values of a signed URL's query, or of a token request's body."""
        for pair in pairs.split("&"):
            value = pair.partition("=")[2]
            if len(value) >= _MIN_SIGNATURE_CHARS:
                self.add(value)

    def __call__(self, text: str) -> str:
        """One line that is safe to print and to store."""
        for secret in sorted(self._secrets.copy(), key=len, reverse=True):
            text = text.replace(secret, "***")
        text = _QUERY.sub("?***", text)
        text = without_passwords(text)
        line = " ".join(text.split())
        if len(line) > _MAX_MESSAGE_CHARS:
            line = line[:_MAX_MESSAGE_CHARS] + "..."
        return printable(line)


_muted = ContextVar("muted", default=False)


@contextmanager
def library_logs_muted() -> Iterator[None]:
    """Silences the HTTP libraries' logs.

    httpx logs whole URLs and httpcore whole headers. A host program's own requests are still logged.
    """
    token = _muted.set(True)
    try:
        yield
    finally:
        _muted.reset(token)


def make_mutable(*loggers: str) -> None:
    """Has `library_logs_muted` silence these loggers."""
    for name in loggers:
        logging.getLogger(name).addFilter(lambda record: not _muted.get())


make_mutable("httpx", "httpcore.http11")
