"""Files to and from a farm: streamed, and many at a time."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from dgcloud import atomic
from dgcloud.background import in_background
from dgcloud.errors import InfrastructureError
from dgcloud.farms.http.client import Client
from dgcloud.farms.http.replies import is_error_page
from dgcloud.farms.http.retries import BRIEF, HttpError
from dgcloud.schema.apks import LocalFile

T = TypeVar("T")
R = TypeVar("R")

APK_TYPE = "application/vnd.android.package-archive"
MAX_LOG_BYTES = 512 << 20  # Twice the largest buffer that logd allows.
_CHUNK_BYTES = 256 << 10


def concurrently(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """The results in order. `Connections` bounds the requests that are under way."""
    futures = [in_background(partial(work, item)) for item in items]
    return [future.result() for future in futures]


class Upload(io.FileIO):
    """A file that reports how far it has been read."""

    report: Callable[[int], None] | None = None

    def read(self, size: int | None = -1, /) -> bytes:
        chunk = super().read(size)
        if self.report:
            self.report(self.tell())
        return chunk

    def chunks(self) -> Iterator[bytes]:
        return iter(lambda: self.read(_CHUNK_BYTES), b"")


def open_upload(source: LocalFile) -> Upload:
    try:
        return Upload(source.path)
    except FileNotFoundError:
        raise InfrastructureError(f"{source.path} is no longer there.", "Submit the run again.") from None


@contextmanager
def uploading(client: Client, source: LocalFile, label: str) -> Iterator[Upload]:
    showing = client.context.progress.transfer(f"Uploading {label}", source.size_bytes)
    with open_upload(source) as file, showing as advance:

        def report(done_bytes: int) -> None:
            client.connections.check_open()
            advance(done_bytes)

        file.report = report
        yield file


@dataclass(frozen=True)
class Log:
    url: str
    path: Path


@dataclass(frozen=True)
class Downloads:
    problems: dict[Path, str]

    def files(self, logs: Sequence[Log]) -> list[Path]:
        """Those that have arrived, now or at an earlier try."""
        return [log.path for log in logs if log.path.is_file()]

    def problem(self, logs: Sequence[Log]) -> str | None:
        """Why the first missing log is missing; None if all have arrived."""
        for log in logs:
            if not log.path.is_file():
                return self.problems[log.path]
        return None


def download(client: Client, logs: Iterable[Log], **options: Any) -> Downloads:
    """Downloads logs. A log that fails is noted and not raised, so that one device cannot cost the others theirs."""
    problems: dict[Path, str] = {}

    def fetch(log: Log) -> None:
        try:
            client.retry(lambda: _save(client, log, options), BRIEF)
        except HttpError as error:
            problems[log.path] = f"{log.path.name} could not be fetched. {error.cause}"

    concurrently(fetch, logs)
    return Downloads(problems)


def _save(client: Client, log: Log, options: dict[str, Any]) -> None:
    with client.stream("GET", log.url, **options) as response:
        if response.status_code != 200:
            raise client.failure(f"answered with HTTP {response.status_code} in place of a log", transient=False)
        with atomic.replacing(log.path, durable=False) as file:
            for chunk in response.iter_bytes(_CHUNK_BYTES):
                if file.tell() == 0 and is_error_page(chunk):
                    raise client.failure("sent an error page in place of a log")
                if file.tell() + len(chunk) > MAX_LOG_BYTES:
                    raise client.failure(f"sent a log of more than {MAX_LOG_BYTES >> 20} MiB", transient=False)
                file.write(chunk)
