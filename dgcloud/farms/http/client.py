"""Requests to one vendor. Every failure leaves here as an `HttpError` that holds no secret."""

import logging
import re
import ssl
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import httpx

from dgcloud.errors import InfrastructureError, chain_of
from dgcloud.farms.http import retries
from dgcloud.farms.http.connections import Connections
from dgcloud.farms.http.credentials import (
    Authorisation,
    Credentials,
    Endpoints,
    Redactor,
    Vendor,
    is_private_channel,
    library_logs_muted,
)
from dgcloud.farms.http.replies import Json, Reply, is_error_page
from dgcloud.farms.http.retries import BRIEF, ONCE, STEADY, HttpError
from dgcloud.farms.port import FarmContext
from dgcloud.version import VERSION

T = TypeVar("T")
log = logging.getLogger(__name__)

_HEADERS = {"User-Agent": f"dgcloud/{VERSION}", "Accept": "*/*", "Accept-Encoding": "gzip"}
_MAX_REDIRECTS = 5
_MAX_REPLY_BYTES = 64 << 20
_HEADER_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
_TRY_LATER = "The service may be having trouble; try again later."


class Client:
    def __init__(self, vendor: Vendor, context: FarmContext, credentials: Credentials) -> None:
        self.vendor = vendor
        self.context = context
        self.endpoints = Endpoints(vendor, context.environ)
        self.connections = Connections()
        self._credentials = credentials
        self._redact = Redactor()

    def json(self, method: str, url: str, *, attempts: int = STEADY, **options: Any) -> Json:
        """A request whose reply must be a JSON object or array."""

        def attempt() -> Json:
            document = self.send(method, url, attempts=ONCE, **options).json
            if not isinstance(document.value, dict | list):
                what = options.get("label") or f"{method} {httpx.URL(url).path}"
                raise self.failure(f"answered {what} with something other than JSON")
            return document

        return self.retry(attempt, attempts)

    def optional(self, url: str, *, insist: bool = False, **options: Any) -> Json:
        """A look-up that the work can do without. It raises only if the network or the credentials are at fault.

        After any other failure the result is empty. With `insist`, it also raises where a later try might succeed.
        """
        try:
            return self.json("GET", url, attempts=BRIEF, **options)
        except HttpError as error:
            if error.status == 401 or not error.sent or (insist and error.transient):
                raise
            log.debug("going on without it: %s", error.cause)
            return Json()

    def send(self, method: str, url: str, *, attempts: int = STEADY, **options: Any) -> Reply:
        def attempt() -> Reply:
            with self.stream(method, url, **options) as response:
                reply = self._read(response)
            if reply.status == 200 and not reply.location and is_error_page(reply.content):
                raise self.failure(f"answered a {method} with a web page, perhaps a proxy's")
            return reply

        return self.retry(attempt, attempts)

    def retry(self, attempt: Callable[[], T], attempts: int = STEADY) -> T:
        return retries.retry(attempt, self.context.clock, attempts)

    @contextmanager
    def stream(
        self,
        method: str,
        url: str,
        *,
        anonymous: bool = False,
        signed: bool = False,
        accept: Container[int] = (),
        headers: Mapping[str, str] | None = None,
        label: str | None = None,
        **options: Any,
    ) -> Iterator[httpx.Response]:
        """One attempt, which yields a response of status 2xx or one in `accept`.

        Credentials go only to the vendor's API hosts, and with `anonymous` not even there. A `signed` URL
        is a secret itself. Only a GET follows redirects. `label` names the request in messages, where its path
        would not. `options` are those of `httpx.Request`.
        """
        for _ in range(_MAX_REDIRECTS + 1):
            target = self._target(url)
            is_api = self.endpoints.is_api(target)
            if not is_api:  # Any part of another host's URL may be a secret.
                signed = True
                self._redact.add(target.path)
            if signed:
                self._redact.add_form(target.query.decode())
            what = label or (f"{method} {target.host}/..." if signed else f"{method} {target.path}")
            all_headers = dict(_HEADERS)
            authorisation = None
            if is_api and not anonymous:
                authorisation = self._checked(self._credentials.current())
                all_headers.update(authorisation.headers)
            all_headers.update(headers or {})
            request = httpx.Request(method, target, headers=all_headers, **options)
            if authorisation and authorisation.sign:
                request.headers.update(self._checked(authorisation.sign(request)).headers)
            with self._translating(what, target), self.connections.send(request) as response:
                log.debug("%s: %s -> %d", self.vendor.name, self._redact(what), response.status_code)
                if response.is_success or response.status_code in accept:
                    yield response
                    return
                reply = self._read(response)
            if not (method == "GET" and response.is_redirect and reply.location):
                raise self._status_error(what, reply, authorisation)
            url, options = reply.location, {}
        raise self.failure(f"redirected {what} more than {_MAX_REDIRECTS} times", transient=False)

    def failure(self, problem: str, remedy: str = _TRY_LATER, **facts: Any) -> HttpError:
        """`problem` completes a sentence that begins with the vendor's name."""
        cause = self._redact(f"{self.vendor.name} {problem}").rstrip(".")
        return HttpError(f"{cause}.", self.retirement or remedy, **facts)

    def meaning(self, reply: Reply) -> tuple[int, str]:
        """An error's status and message. A vendor whose statuses do not tell its errors apart overrides this."""
        return reply.status, reply.complaint

    @property
    def retirement(self) -> str | None:
        return None if self.endpoints.overridden else self.vendor.retirement

    def close(self) -> None:
        self.connections.close()

    def _target(self, url: str) -> httpx.URL:
        try:
            target = self.endpoints.route(httpx.URL(url))
        except httpx.InvalidURL:
            target = httpx.URL()
        if not is_private_channel(target):
            raise self.failure("gave an address that is not an https:// URL", transient=False, sent=False)
        return target

    def _checked(self, authorisation: Authorisation) -> Authorisation:
        self._redact.add(*authorisation.secrets)
        if not all(_HEADER_VALUE.fullmatch(value) for value in authorisation.headers.values()):
            raise InfrastructureError(
                f"The credentials for {self.vendor.name} hold a line break or a character outside ASCII.",
                self.vendor.sign_in_advice,
            )
        return authorisation

    def _read(self, response: httpx.Response) -> Reply:
        content = bytearray()
        for chunk in response.iter_bytes():
            content += chunk
            if len(content) > _MAX_REPLY_BYTES:
                raise self.failure(f"sent a reply of more than {_MAX_REPLY_BYTES >> 20} MiB", transient=False)
        return Reply(response.status_code, response.headers, response.url, bytes(content), self._redact)

    def _status_error(self, what: str, reply: Reply, authorisation: Authorisation | None) -> HttpError:
        status, complaint = self.meaning(reply)
        problem = f"answered {what} with HTTP {reply.status}"
        if complaint:
            problem += f": {complaint}"
        remedy, renewed = _TRY_LATER, False
        if authorisation and status == 401:
            remedy = self.vendor.sign_in_advice
            renewed = self._credentials.renew(authorisation)
        elif authorisation and status == 403:
            remedy = self.vendor.access_advice or self.vendor.sign_in_advice
        retry_after = reply.headers.get("retry-after", "")
        return self.failure(
            problem,
            remedy,
            status=status,
            complaint=complaint,
            transient=renewed or retries.is_transient(status),
            retry_after_secs=retries.retry_after_secs(retry_after, self.context.clock.now_secs()),
        )

    @contextmanager
    def _translating(self, what: str, target: httpx.URL) -> Iterator[None]:
        """Drops httpx's exception, whose request holds the credentials and the whole URL."""
        try:
            with library_logs_muted():
                yield
        except _NEVER_SENT as error:
            untrusted = _caused_by(error, ssl.SSLCertVerificationError)
            if untrusted:
                remedy = "To trust your own certificate authority, name its PEM file in SSL_CERT_FILE."
            else:
                remedy = f"Check the network, HTTPS_PROXY and {self.vendor.endpoint_variable}."
            problem = f"cannot be reached at {target.netloc.decode()}: {str(error) or 'timed out'}"
            raise self.failure(problem, remedy, transient=not untrusted, sent=False) from None
        except httpx.RequestError as error:
            log.debug("%s: %s -> %s", self.vendor.name, self._redact(what), type(error).__name__)
            raise self.failure(f"gave no whole reply to {what}: {str(error) or type(error).__name__}") from None


def _caused_by(error: BaseException | None, kind: type[BaseException]) -> bool:
    return any(isinstance(cause, kind) for cause in chain_of(error))
