"""Folders in the cache that are made once, appear whole or not at all, and are shared between processes."""

import hashlib
import json
import os
import shutil
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from dgcloud import atomic
from dgcloud.clock import DAY_SECS
from dgcloud.hashing import digest_of
from dgcloud.progress import Progress

KEEP_SECS = 30 * DAY_SECS
_SEAL_FILE = ".seal.json"


def made_once(folder: Path, make: Callable[[Path], None], progress: Progress) -> Path:
    """Returns `folder`, first having `make` fill an empty one if it is not there, or is damaged."""
    if not is_sound(folder):
        with locked(folder.parent, progress):
            if not is_sound(folder):
                with draft_of(folder) as draft:
                    make(draft)
                    seal(draft)
    return folder


def seal(draft: Path) -> None:
    """Notes what a finished folder holds, for `is_sound`."""
    files = [path for path in draft.rglob("*") if path.is_file() and not path.is_symlink()]
    notes = {path.relative_to(draft).as_posix(): [_stamp(path), digest_of(path, "sha256")] for path in files}
    atomic.write(draft / _SEAL_FILE, json.dumps(notes), durable=False)


def is_sound(folder: Path) -> bool:
    """Whether the folder is there with every file as it was made. If so, it counts as in use."""
    if not touch(folder):
        return False
    try:
        if not (folder / _SEAL_FILE).exists():  # An earlier release made it.
            archives = [path for path in folder.iterdir() if path.suffix in (".apk", ".jar")]
            return any(folder.iterdir()) and all(map(zipfile.is_zipfile, archives))
        notes = json.loads((folder / _SEAL_FILE).read_bytes())
        for name, (stamp, sha256) in notes.items():
            if _stamp(folder / name) != stamp and digest_of(folder / name, "sha256") != sha256:
                return False
    except (FileNotFoundError, ValueError, TypeError, AttributeError):
        return False
    return True


def _stamp(path: Path) -> list[int]:
    """While it is unchanged, the file need not be read."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


@contextmanager
def draft_of(folder: Path) -> Iterator[Path]:
    """An empty folder that becomes `folder` when the block ends without an error. Hold the parent's lock."""
    draft = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(draft, ignore_errors=True)  # Left by a process that was killed.
    draft.mkdir(parents=True)
    try:
        yield draft
        shutil.rmtree(folder, ignore_errors=True)
        atomic.patiently(lambda: draft.rename(folder))
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def locked(folder: Path, progress: Progress) -> Iterator[None]:
    """The operating system's lock, which a killed process cannot leave behind."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.with_name(f"{folder.name}.lock"))
    try:
        lock.acquire(timeout=1)
    except Timeout:
        progress.step(f"Waiting for another dgcloud that is writing to {folder}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def touch(folder: Path) -> bool:
    """Whether the folder is there. If so, it now counts as in use, and `prune` spares it."""
    with suppress(OSError):  # It is missing, or the cache is read-only.
        os.utime(folder)
    return folder.is_dir()


def prune(parent: Path, max_bytes: int) -> None:
    """Removes folders unused for a month, and the longest unused while over `max_bytes`. Hold the parent's lock.

    What was used in the last day stays whatever its size: a run may still be uploading it, or resume later.
    """
    last_uses = [(folder.stat().st_mtime, folder) for folder in parent.glob("*/")]
    total_bytes = 0
    for used_secs, folder in sorted(last_uses, reverse=True):
        total_bytes += size_bytes(folder)
        idle_secs = time.time() - used_secs
        if idle_secs > KEEP_SECS or (idle_secs > DAY_SECS and total_bytes > max_bytes):
            with suppress(OSError):  # Renamed first, so that half a folder is never taken for a whole one.
                shutil.rmtree(folder.rename(folder.with_suffix(".pruned")))


def size_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def recipe_name(*ingredients: object) -> str:
    """A folder name that changes whenever one of the things it is made from does."""
    text = "\0".join(map(str, ingredients))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]
