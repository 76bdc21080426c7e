"""Objects in S3 and Cloud Storage, through each vendor's own library, credentials and endpoint variables.

Without credentials, requests are anonymous, so a public bucket can be read.
"""

import base64
import hashlib
import importlib
import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Protocol, Self

from dgcloud.errors import DgcloudError, InfrastructureError, UsageError
from dgcloud.farms.aws.sign_in import ADVICE as AWS_ADVICE
from dgcloud.farms.google.sign_in import ADVICE as GOOGLE_ADVICE
from dgcloud.farms.http.credentials import Redactor, library_logs_muted, make_mutable
from dgcloud.printable import printable, without_passwords

SCHEMES = ("s3://", "gs://")

_CONNECT_SECS = 10
_READ_SECS = 60
_S3_ATTEMPTS = 3
_GOOGLE_RETRY_SECS = 10.0
_CHUNK_BYTES = 1 << 20
_SECRET_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "CLOUDSDK_AUTH_ACCESS_TOKEN")

# They log the text that is signed, and whole requests with their headers.
make_mutable(*(f"botocore.{name}" for name in ("auth", "credentials", "endpoint", "hooks", "parsers", "regions")))

Sink = Callable[[bytes], object]


class Unreachable(InfrastructureError):
    """The service gave no answer, or failed. Unlike a refusal, that may pass by itself."""


class NoSuchObject(UsageError):
    """The bucket has nothing under that key."""


@dataclass(frozen=True)
class Address:
    scheme: str
    bucket: str
    key: str
    """Empty for the whole bucket."""

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"(s3|gs)://([a-z0-9][a-z0-9._-]{1,220}[a-z0-9])(?:/(.*))?", text)
        if not match or not text.isprintable() or {".", ".."} & set(text.split("/")):
            raise UsageError(
                f"'{printable(without_passwords(text))}' is not an address in a bucket.",
                "Write s3://BUCKET/PATH or gs://BUCKET/PATH, with the bucket's name in lower case.",
            )
        return cls(match[1], match[2], match[3] or "")

    def __str__(self) -> str:
        return f"{self.scheme}://{self.bucket}/{self.key}"


class Bucket(Protocol):
    """Threads may share one. Each method raises only `DgcloudError`, and whatever a sink raises."""

    def keys(self, prefix: str, after: str = "") -> list[str]:
        """The keys that begin with `prefix` and sort after `after`, in order."""

    def size_bytes(self, key: str) -> int: ...

    def download(self, key: str, sink: Sink) -> None:
        """Hands the content to `sink` in pieces. The sink raises to stop it, as when it has had too much."""

    def add(self, key: str, content: bytes) -> None:
        """Stores it whole or not at all. A key is for one content only, so an object that exists may be left."""


def open_bucket(address: Address) -> Bucket:
    """Loads the credentials, and asks nothing of the bucket yet."""
    if address.scheme == "s3":
        return _S3(address.bucket)
    return _CloudStorage(address.bucket)


def _library(module: str, package: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InfrastructureError(
            f"This address needs {package}, which is not installed.",
            f"Install dgcloud with its extra `{extra}`, or run `pip install {package}` beside it.",
        ) from error


def _redacted(text: object) -> str:
    redact = Redactor()
    redact.add(*(os.environ.get(name, "").strip() for name in _SECRET_VARIABLES))
    return redact(str(text))


@dataclass
class _Failures:
    """Words what went wrong with one bucket, alike for both vendors."""

    url: str
    sign_in_advice: str
    is_anonymous: bool = False

    def of_reply(self, status: int, message: object, verb: str, key: str, *, lacks_bucket: bool) -> DgcloudError:
        detail = _redacted(message).rstrip(".")
        target = f"{self.url}/{printable(key)}"
        if lacks_bucket:
            return UsageError(f"There is no bucket {self.url}.", "Correct its name, or create it.")
        if status == 404:
            return NoSuchObject(f"There is nothing at {target}.", "Correct the address, or upload the file.")
        if status in (408, 429) or status >= 500:
            return self.unreachable(f"HTTP {status}: {detail}")
        if self.is_anonymous:
            return self.needs_credentials()
        return InfrastructureError(
            f"The request to {verb} {target} was refused (HTTP {status}: {detail}).",
            f"Check that these credentials are current, and may {verb} there. {self.sign_in_advice}",
        )

    def needs_credentials(self) -> InfrastructureError:
        return InfrastructureError(f"No credentials were found for {self.url}.", self.sign_in_advice)

    def unreachable(self, reason: object) -> Unreachable:
        cause = f"{self.url} cannot be reached ({_redacted(reason)})."
        return Unreachable(cause, "Check the network and HTTPS_PROXY, and try again.")

    def of_sign_in(self, reason: object) -> InfrastructureError:
        cause = f"The credentials or settings for {self.url} cannot be used: {_redacted(reason)}"
        return InfrastructureError(cause, self.sign_in_advice)

    @contextmanager
    def of_malformed_settings(self) -> Iterator[None]:
        """The libraries trust the shape of files and variables, and these messages may quote them."""
        try:
            yield
        except (OSError, RuntimeError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise self.of_sign_in(f"they are malformed ({type(error).__name__}).") from None


class _S3:
    def __init__(self, name: str) -> None:
        sessions = _library("botocore.session", "botocore", "s3")
        from botocore import UNSIGNED
        from botocore.config import Config

        self._name = name
        self._failures = _Failures(f"s3://{name}", AWS_ADVICE)
        with self._failures.of_malformed_settings(), self._translating("open", ""):
            session = sessions.Session()
            self._failures.is_anonymous = session.get_credentials() is None
            config = Config(
                signature_version=UNSIGNED if self._failures.is_anonymous else None,
                connect_timeout=_CONNECT_SECS,
                read_timeout=_READ_SECS,
                retries={"mode": "standard", "total_max_attempts": _S3_ATTEMPTS},
                # Many other makers' servers know only Content-MD5.
                request_checksum_calculation="when_required",
                response_checksum_validation="when_required",
            )
            self._client = session.create_client("s3", config=config)

    def keys(self, prefix: str, after: str = "") -> list[str]:
        start = {"StartAfter": after} if after else {}
        with self._translating("list", prefix):
            pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=self._name, Prefix=prefix, **start)
            return [item["Key"] for page in pages for item in page.get("Contents", [])]

    def size_bytes(self, key: str) -> int:
        with self._translating("read", key):
            # The reply to HEAD has no body to say what is wrong.
            reply = self._client.get_object(Bucket=self._name, Key=key)
            reply["Body"].close()
            return int(reply.get("ContentLength", 0))

    def download(self, key: str, sink: Sink) -> None:
        with self._translating("read", key):
            body = self._client.get_object(Bucket=self._name, Key=key)["Body"]
            try:
                for chunk in body.iter_chunks(_CHUNK_BYTES):
                    sink(chunk)
            finally:
                body.close()

    def add(self, key: str, content: bytes) -> None:
        md5 = base64.b64encode(hashlib.md5(content, usedforsecurity=False).digest()).decode()
        with self._translating("write", key):
            self._client.put_object(Bucket=self._name, Key=key, Body=content, ContentMD5=md5)

    @contextmanager
    def _translating(self, verb: str, key: str) -> Iterator[None]:
        from botocore import exceptions
        from botocore.parsers import ResponseParserError

        try:
            with library_logs_muted():
                yield
        except exceptions.ClientError as error:
            stated = error.response.get("Error", {})
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 400)
            lacks_bucket = stated.get("Code") == "NoSuchBucket"
            message = f"{stated.get('Code')}, {stated.get('Message')}"
            raise self._failures.of_reply(status, message, verb, key, lacks_bucket=lacks_bucket) from None
        except (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError) as error:
            raise self._failures.unreachable(error) from None
        except ResponseParserError:
            raise self._failures.unreachable("the reply is not S3's") from None
        except exceptions.BotoCoreError as error:
            raise self._failures.of_sign_in(error) from None


class _CloudStorage:
    def __init__(self, name: str) -> None:
        storage = _library("google.cloud.storage", "google-cloud-storage", "gcs")
        # Or it asks for the bucket's settings in the background, which a role for objects is refused.
        os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")
        self._failures = _Failures(f"gs://{name}", GOOGLE_ADVICE)
        with self._failures.of_malformed_settings(), self._translating("open", ""):
            self._bucket = storage.Client(project=None, credentials=self._credentials()).bucket(name)
        retry = storage.retry.DEFAULT_RETRY.with_timeout(_GOOGLE_RETRY_SECS)
        self._patience = {"timeout": (_CONNECT_SECS, _READ_SECS), "retry": retry}

    def _credentials(self) -> Any:
        import google.auth
        from google.auth.credentials import AnonymousCredentials
        from google.auth.exceptions import DefaultCredentialsError
        from google.oauth2.credentials import Credentials

        if token := os.environ.get("CLOUDSDK_AUTH_ACCESS_TOKEN", "").strip():
            return Credentials(token)  # type: ignore[no-untyped-call]
        names_file = bool(os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"))
        # An emulator is not given the user's own sign-in.
        if names_file or not os.environ.get("STORAGE_EMULATOR_HOST"):
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # About quota projects, which objects do not need.
                    return google.auth.default()[0]
            except DefaultCredentialsError:
                if names_file:  # The message is not shown, because people put the key itself there.
                    raise self._failures.of_sign_in("GOOGLE_APPLICATION_CREDENTIALS names no usable file.") from None
        self._failures.is_anonymous = True
        return AnonymousCredentials()  # type: ignore[no-untyped-call]

    def keys(self, prefix: str, after: str = "") -> list[str]:
        with self._translating("list", prefix):
            fields = "items(name),nextPageToken"
            blobs = self._bucket.list_blobs(prefix=prefix, start_offset=after or None, fields=fields, **self._patience)
            return [blob.name for blob in blobs if blob.name != after]

    def size_bytes(self, key: str) -> int:
        with self._translating("read", key):
            blob = self._bucket.blob(key)
            blob.reload(**self._patience)
            return int(blob.size or 0)

    def download(self, key: str, sink: Sink) -> None:
        with self._translating("read", key):
            self._bucket.blob(key).download_to_file(SimpleNamespace(write=sink), checksum=None, **self._patience)

    def add(self, key: str, content: bytes) -> None:
        from google.api_core.exceptions import PreconditionFailed

        with self._translating("write", key):
            try:
                # Generation 0 means that there is no such object. Replacing one would take the right to delete.
                self._bucket.blob(key).upload_from_string(
                    content, "application/octet-stream", if_generation_match=0, **self._patience
                )
            except PreconditionFailed as error:
                if re.search("uniform.bucket", str(error), re.IGNORECASE):  # A refusal, under the same status.
                    raise

    @contextmanager
    def _translating(self, verb: str, key: str) -> Iterator[None]:
        import requests
        import urllib3
        from google.api_core.exceptions import GoogleAPICallError, RetryError
        from google.auth.exceptions import GoogleAuthError, TransportError
        from google.cloud.storage.exceptions import DataCorruption

        try:
            yield
        except GoogleAPICallError as error:
            status = int(error.code or 500)
            lacks_bucket = status == 404 and (verb != "read" or "bucket does not exist" in error.message)
            raise self._failures.of_reply(status, error.message, verb, key, lacks_bucket=lacks_bucket) from None
        except RetryError as error:
            raise self._failures.unreachable(error.cause) from None
        except (TransportError, DataCorruption, requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise self._failures.unreachable(error) from None
        except GoogleAuthError as error:
            if self._failures.is_anonymous:  # The library tries to renew whatever gets a 401.
                raise self._failures.needs_credentials() from None
            # Later arguments hold whole replies.
            reason = error.args[0] if error.args else type(error).__name__
            if os.environ.get("CLOUDSDK_AUTH_ACCESS_TOKEN", "").strip():
                reason = "CLOUDSDK_AUTH_ACCESS_TOKEN was refused, and may have expired."
            raise self._failures.of_sign_in(reason) from None
