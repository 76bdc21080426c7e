"""Writes that a reader, or a crash, sees whole or not at all."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

Answer = TypeVar("Answer")

# Windows cannot replace a file that any process has open, such as `dgcloud status` or a virus scanner,
# nor open one that is being replaced.
_OPEN_FILES_BLOCK = sys.platform == "win32"
_PAUSE_SECS = 0.05
_RETRIES = 200


def patiently(operation: Callable[[], Answer]) -> Answer:
    """Waits up to ten seconds for another process to let go of a file."""
    if _OPEN_FILES_BLOCK:
        for _ in range(_RETRIES):
            try:
                return operation()
            except PermissionError:
                time.sleep(_PAUSE_SECS)
    return operation()


@contextmanager
def replacing(path: Path, *, mode: int = 0o666, durable: bool = True) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block ends without an error.

    `durable=False` skips the flush to disk, for what can be made again.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        patiently(lambda: partial.replace(path))
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):  # Name the file that the user knows.
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write(path: Path, content: str | bytes, *, mode: int = 0o666, durable: bool = True) -> None:
    with replacing(path, mode=mode, durable=durable) as file:
        file.write(content.encode() if isinstance(content, str) else content)
