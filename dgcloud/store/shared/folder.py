"""A folder that serves as a bucket, such as one on a network drive."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dgcloud import atomic
from dgcloud.buckets import NoSuchObject, Sink, Unreachable
from dgcloud.errors import InfrastructureError, UsageError

_CHUNK_BYTES = 1 << 20


class FolderBucket:
    """The first write makes the folder, but not its parent: without that, a drive is probably not mounted."""

    def __init__(self, folder: Path, *, was_seen: bool) -> None:
        self._folder = folder
        self._was_seen = was_seen

    def keys(self, prefix: str, after: str = "") -> list[str]:
        """`prefix` must name a subfolder, and end in a slash."""
        with self._translating("list"):
            self._require_parent()
            try:
                with os.scandir(self._folder / prefix) as entries:
                    # A link could lead anywhere, and reading a pipe would never end.
                    keys = [prefix + entry.name for entry in entries if entry.is_file(follow_symlinks=False)]
            except FileNotFoundError:
                return []
        return sorted(key for key in keys if key > after)

    def size_bytes(self, key: str) -> int:
        with self._translating("read"):
            return (self._folder / key).stat().st_size

    def download(self, key: str, sink: Sink) -> None:
        for chunk in self._chunks(key):
            sink(chunk)

    def add(self, key: str, content: bytes) -> None:
        path = self._folder / key
        with self._translating("write"):
            self._require_parent()
            if path.exists():  # It may be another user's, so only the right to write is tested.
                tempfile.TemporaryFile(dir=path.parent).close()
            else:
                atomic.write(path, content)

    def _chunks(self, key: str) -> Iterator[bytes]:
        with self._translating("read"), (self._folder / key).open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk

    def _require_parent(self) -> None:
        if not self._folder.parent.exists():
            kind = Unreachable if self._was_seen else UsageError
            raise kind(
                f"There is no folder {self._folder.parent} to hold the shared history.",
                "Mount its drive, create it, or correct the path.",
            )

    @contextmanager
    def _translating(self, verb: str) -> Iterator[None]:
        try:
            yield
        except NotADirectoryError:
            raise UsageError(f"{self._folder} is not a folder.", "Name a folder for the shared history.") from None
        except OSError as error:
            cause = f"dgcloud cannot {verb} {self._folder} ({error.strerror})."
            if isinstance(error, FileNotFoundError) and verb == "read":
                raise NoSuchObject(cause, "Try again.") from None
            if isinstance(error, PermissionError) or error.errno == errno.EROFS:
                raise InfrastructureError(cause, f"Give this user the right to {verb} there.") from None
            raise Unreachable(cause, "Check its drive, and try again.") from None
