"""Google's default credentials through google-auth, or a bare access token."""

import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import httpx

from dgcloud.errors import InfrastructureError
from dgcloud.farms.google.sign_in import ADVICE
from dgcloud.farms.http import retries
from dgcloud.farms.http.connections import Connections
from dgcloud.farms.http.credentials import Authorisation, Redactor, library_logs_muted
from dgcloud.farms.http.replies import is_error_page
from dgcloud.farms.port import FarmContext

if TYPE_CHECKING:
    import google.auth.credentials

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_SECRET_FIELDS = ("refresh_token", "client_secret", "token")
# A token that is refused this soon after it replaced another was not refused for its age.
_FRESH_SECS = 30


class GoogleCredentials:
    def __init__(self, context: FarmContext) -> None:
        self._context = context
        self._connections = Connections()
        self._redact = Redactor()
        self._lock = threading.RLock()
        self._default: tuple[google.auth.credentials.Credentials, str | None] | None = None
        self._renewed_secs = float("-inf")

    def current(self) -> Authorisation:
        if token := self._given_token:
            return Authorisation({"Authorization": f"Bearer {token}"}, (token,))
        with self._lock:
            credentials, _ = self._load()
            if not credentials.valid:  # It allows a margin before the expiry.
                self._refresh()
            token = str(credentials.token)
        return Authorisation({"Authorization": f"Bearer {token}"}, (token,))

    def renew(self, refused: Authorisation) -> bool:
        with self._lock:
            if self.current() != refused:
                return True
            if self._given_token or self._context.clock.now_secs() - self._renewed_secs < _FRESH_SECS:
                return False
            self._refresh()
            self._renewed_secs = self._context.clock.now_secs()
            return True

    @property
    def advice(self) -> str:
        """For when Google refuses them."""
        if self._given_token:
            return "Set CLOUDSDK_AUTH_ACCESS_TOKEN to a fresh token, or unset it to use Google's default credentials."
        return ADVICE

    @property
    def project(self) -> str | None:
        if self._given_token:
            return None
        credentials, project = self._load()
        return project or credentials.quota_project_id

    def quota_project(self, project: str) -> str | None:
        """The project under which to call Test Lab about `project`, if one must be named.

        A person belongs to no project, and the one in their file is whichever gcloud had selected at the login.
        A service account has its own, and naming one would take a permission that Test Lab's roles lack.
        """
        if self._given_token:
            return None
        from google.auth import external_account_authorized_user
        from google.oauth2.credentials import Credentials as UserCredentials

        credentials, _ = self._load()
        if isinstance(credentials, UserCredentials | external_account_authorized_user.Credentials):
            return self._context.environ.get("GOOGLE_CLOUD_QUOTA_PROJECT") or project
        own: str | None = credentials.quota_project_id
        return own

    def close(self) -> None:
        self._connections.close()

    @property
    def _given_token(self) -> str:
        return self._context.environ.get("CLOUDSDK_AUTH_ACCESS_TOKEN", "").strip()

    def _load(self) -> "tuple[google.auth.credentials.Credentials, str | None]":
        import google.auth.credentials  # Slow to import, and not needed with a bare token.

        with self._lock, self._translating("cannot be loaded"), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About quota projects; a real refusal says the same.
            if not self._default:
                # Given the scope at once, google-auth would ask yet another API for a federated identity's project.
                credentials, project = google.auth.default(request=self._request)  # type: ignore[arg-type]
                scoped = google.auth.credentials.with_scopes_if_required(credentials, [_SCOPE])  # type: ignore[no-untyped-call]
                self._default = scoped, project
            return self._default

    def _refresh(self) -> None:
        credentials, _ = self._load()
        for name in _SECRET_FIELDS:
            if secret := getattr(credentials, name, None):
                self._redact.add(str(secret))

        def attempt() -> None:
            with self._translating("gave no access token"):
                credentials.refresh(self._request)  # type: ignore[no-untyped-call]

        try:
            retries.retry(attempt, self._context.clock)
        except retries.HttpError as error:
            error.transient = False  # Or the request that wanted the token would repeat all those tries.
            raise

    @contextmanager
    def _translating(self, problem: str) -> Iterator[None]:
        from google.auth import exceptions

        try:
            with library_logs_muted():
                yield
        except (exceptions.GoogleAuthError, ValueError, KeyError, TypeError, AttributeError) as error:
            # google-auth trusts the shape of files and replies. Later arguments hold whole replies.
            message = str(error.args[0]) if error.args else ""
            cause = f"Google's credentials {problem}: {self._redact(message)}"
            if isinstance(error, exceptions.TransportError):
                raise retries.HttpError(cause, "Check the network and HTTPS_PROXY.", sent=False) from None
            raise InfrastructureError(cause, ADVICE) from None

    def _request(
        self,
        url: str,
        method: str = "GET",
        body: bytes | str | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = None,
        **unused: Any,
    ) -> "_Response":
        """google-auth's transport interface, for which it has no httpx implementation."""
        from google.auth.exceptions import TransportError

        extensions = {"timeout": httpx.Timeout(timeout).as_dict()} if timeout else {}
        try:
            request = httpx.Request(method, url, content=body, headers=headers, extensions=extensions)
            self._redact.add_form(request.content.decode(errors="replace"))
            self._redact.add(request.headers.get("authorization", "").partition(" ")[2])
            with self._connections.send(request) as response:
                content = response.read()
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise TransportError(str(error) or type(error).__name__) from None  # type: ignore[no-untyped-call]
        if retries.is_transient(response.status_code) or (response.is_success and is_error_page(content)):
            # Raised, so that the wait is ours and not google-auth's.
            raise TransportError(f"{request.url.host} gave no usable reply (HTTP {response.status_code})")  # type: ignore[no-untyped-call]
        return _Response(response.status_code, response.headers, content)


@dataclass(frozen=True)
class _Response:
    status: int
    headers: Mapping[str, str]
    data: bytes
