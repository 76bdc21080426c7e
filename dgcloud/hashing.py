"""Hashes and scans each file once a process, for as long as it stays as it is."""

import hashlib
import time
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

Answer = TypeVar("Answer")
Stamp = tuple[Path, int, int, int, int]

# A file system's clock may tick this slowly, so a younger file could be rewritten and keep its times.
_SETTLED_NS = 2_000_000_000

_answers: dict[tuple[Stamp, Hashable], Any] = {}


def stamp_of(path: Path) -> Stamp | None:
    """Returns a value that changes whenever the file does. None for a file that is too young to tell."""
    status = path.stat()
    if time.time_ns() - status.st_mtime_ns < _SETTLED_NS:
        return None
    return path.absolute(), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def once(path: Path, question: Hashable, read: Callable[[], Answer]) -> Answer:
    """Calls `read`, which depends only on the file's content, unless `question` has been answered for it."""
    stamp = stamp_of(path)
    if stamp is None:
        return read()
    if (stamp, question) not in _answers:
        _answers[stamp, question] = read()
    answer: Answer = _answers[stamp, question]
    return answer


def sha256_of(path: Path) -> str:
    return once(path, "sha256", lambda: digest_of(path, "sha256"))


def digest_of(path: Path, algorithm: str, prefix: bytes = b"") -> str:
    """Hashes `prefix` and then the file, afresh."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.new(algorithm, prefix)).hexdigest()
