"""Downloads from a web server or from Hugging Face's hub. No error or log holds a token or a signature."""

import logging
import re
import ssl
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

import httpx

from dgcloud.errors import InfrastructureError, UsageError, chain_of
from dgcloud.farms.http import retries
from dgcloud.farms.http.connections import Connections
from dgcloud.farms.http.credentials import Endpoints, Redactor, Vendor, is_private_channel, library_logs_muted
from dgcloud.farms.http.retries import HttpError
from dgcloud.suite.addresses import guard
from dgcloud.suite.addresses.address import Address
from dgcloud.suite.addresses.port import Absent, Download
from dgcloud.version import VERSION

log = logging.getLogger(__name__)

Transport = Callable[[httpx.Request, bool], AbstractContextManager[httpx.Response]]
"""Sends one request. Its second argument says whether the environment's proxies apply."""

_HUB = Vendor(
    "Hugging Face",
    ("huggingface.co",),
    "HF_ENDPOINT",
    "For a private or gated repository, set HF_TOKEN to a token that may read it, or run `hf auth login`.",
)
# The hash is that of the stored bytes, so nothing is decoded.
_HEADERS = {"User-Agent": f"dgcloud/{VERSION}", "Accept": "*/*", "Accept-Encoding": "identity"}
_MAX_REDIRECTS = 10


@contextmanager
def _send(request: httpx.Request, may_use_proxy: bool) -> Iterator[httpx.Response]:
    """Sends one request.

    Each has a connection of its own, because one that was opened by number must not serve another name.
    """
    with closing(Connections(may_use_proxy=may_use_proxy)) as connections, connections.send(request) as response:
        yield response


@dataclass(frozen=True)
class Web:
    environ: Mapping[str, str]
    now_secs: Callable[[], float]
    resolve: guard.Resolver = guard.system_resolver
    transport: Transport = _send

    @contextmanager
    def open(self, address: Address, *, public_only: bool) -> Iterator[Download]:
        """Makes one attempt. `HttpError.transient` says whether another may succeed."""
        hub = Endpoints(_HUB, self.environ) if address.scheme == "hf" else None
        token = self._hub_token() if hub else ""
        redact = Redactor()
        redact.add(token)
        with _translating(redact):
            url = hub.route(_hub_url(address)) if hub else httpx.URL(address.whole)
            for _ in range(_MAX_REDIRECTS + 1):
                redact.add(url.path)
                redact.add_form(url.query.decode())
                # The runner chose the hub's host, so that may be private.
                is_hub = hub is not None and hub.is_api(url)
                headers = _HEADERS | ({"Authorization": f"Bearer {token}"} if is_hub and token else {})
                with self._get(url, headers, public_only=public_only and not is_hub) as response:
                    log.debug("%s: %s -> %d", address, url.host, response.status_code)
                    if response.status_code == 200:
                        yield _download(response)
                        return
                    if not response.has_redirect_location:
                        raise self._refusal(response, is_hub=is_hub, has_token=bool(token))
                    url = url.join(response.headers["location"])
        raise InfrastructureError(f"It is redirected more than {_MAX_REDIRECTS} times.", "Check the address.")

    @contextmanager
    def _get(self, url: httpx.URL, headers: Mapping[str, str], *, public_only: bool) -> Iterator[httpx.Response]:
        if not is_private_channel(url) or url.userinfo:
            raise UsageError("It does not lead to a plain https:// address.", "http:// is for loopback only.")
        host = url.raw_host.decode()
        is_guarded = public_only and not guard.is_allowed(host, self.environ)
        numbers = self._public_numbers(host) if is_guarded else []
        if not numbers or _has_proxy(url):
            with self.transport(httpx.Request("GET", url, headers=headers), True) as response:
                yield response
            return
        named = {**headers, "Host": url.netloc.decode()}
        with ExitStack() as stack:
            for number in numbers:
                numbered = url.copy_with(host=number)
                request = httpx.Request("GET", numbered, headers=named, extensions={"sni_hostname": host})
                try:
                    response = stack.enter_context(self.transport(request, False))
                    break
                except (httpx.ConnectError, httpx.ConnectTimeout):  # Such as IPv6, on a runner that has none.
                    if number == numbers[-1]:
                        raise
            yield response

    def _public_numbers(self, host: str) -> list[str]:
        try:
            return list(guard.public_numbers(host, self.resolve))
        except (OSError, UnicodeError):
            raise HttpError(
                f"{host} cannot be looked up, so it may be a private address.",
                f"Check the name. If only a proxy knows it, add it to {guard.ALLOWING_VARIABLE}.",
            ) from None

    def _refusal(self, response: httpx.Response, *, is_hub: bool, has_token: bool) -> Exception:
        """Leaves out the reply's text, which may repeat a signature."""
        status = response.status_code
        if status in (404, 410):
            remedy = "Correct the address, or upload the file."
            return Absent(f"There is no such file (HTTP {status}).", f"{remedy} {_HUB.sign_in_advice * is_hub}".strip())
        if status in (401, 403) and is_hub:
            who = "the token" if has_token else "a request without a token"
            return InfrastructureError(
                f"{_HUB.name} refused {who} (HTTP {status}).", f"Check the repository's name. {_HUB.sign_in_advice}"
            )
        if status in (400, 401, 403):
            return InfrastructureError(
                f"The server refused the request (HTTP {status}).",
                "Sign the address again if it has expired. Only hf://, s3:// and gs:// are sent credentials.",
            )
        return HttpError(
            f"The server answered with HTTP {status}.",
            "Check the address, or try again later.",
            transient=retries.is_transient(status),
            retry_after_secs=retries.retry_after_secs(response.headers.get("retry-after", ""), self.now_secs()),
        )

    def _hub_token(self) -> str:
        """Looks where Hugging Face's own tools do."""
        environ = self.environ
        home = environ.get("HF_HOME") or Path(environ.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
        token = environ.get("HF_TOKEN", "").strip()
        try:
            file = Path(environ.get("HF_TOKEN_PATH") or Path(home, "token")).expanduser()
            token = token or file.read_text(encoding="utf-8", errors="replace").strip()
        except (OSError, RuntimeError):
            return token
        if not re.fullmatch("[!-~]*", token):
            raise InfrastructureError("The token holds a space or a character outside ASCII.", _HUB.sign_in_advice)
        return token


def _hub_url(address: Address) -> httpx.URL:
    repository, _, revision = address.host.partition("@")
    revision = quote(unquote(revision or "main"), safe="")
    return httpx.URL(f"https://{_HUB.hosts[0]}/{quote(repository)}/resolve/{revision}/{quote(address.path)}")


def _has_proxy(url: httpx.URL) -> bool:
    """Whether a proxy handles this URL. A proxy makes the connection, and needs the name."""
    is_set = bool(urllib.request.getproxies().keys() & {url.scheme, "all"})
    return is_set and not urllib.request.proxy_bypass(url.host)


def _download(response: httpx.Response) -> Download:
    def read(sink: Callable[[bytes], object]) -> None:
        for chunk in response.iter_raw():
            sink(chunk)

    length = response.headers.get("content-length", "")
    return Download(int(length) if length.isdecimal() else 0, read)


@contextmanager
def _translating(redact: Redactor) -> Iterator[None]:
    """Drops httpx's exception, whose request holds the token and the whole address."""
    try:
        with library_logs_muted():
            yield
    except (httpx.InvalidURL, UnicodeError):
        raise UsageError("It does not lead to a valid address.", "Check the address.") from None
    except httpx.RequestError as error:
        is_untrusted = any(isinstance(cause, ssl.SSLCertVerificationError) for cause in chain_of(error))
        remedy = "Check the address, the network and HTTPS_PROXY."
        if is_untrusted:
            remedy = "To trust your own certificate authority, name its PEM file in SSL_CERT_FILE."
        reason = redact(str(error) or type(error).__name__).rstrip(".")
        raise HttpError(f"The download failed: {reason}.", remedy, transient=not is_untrusted) from None
