"""Temporary folders. The next command removes those that a killed one left."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from dgcloud import disk


@contextmanager
def scratch_folder(parent: Path | None = None, prefix: str = "dgcloud-scratch-") -> Iterator[Path]:
    """Makes a folder, by default a private one among the system's temporary files.

    A lock beside it shows that it is in use, because the system frees that however its holder dies. To keep the
    folder, rename it.
    """
    mode = 0o777 if parent else 0o700
    parent = (parent or _system_folder()).absolute()
    _sweep(parent, prefix)
    folder = parent / f"{prefix}{os.urandom(8).hex()}"
    try:
        with FileLock(_lock_path(folder)):
            try:
                folder.mkdir(mode)
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)
    finally:
        with suppress(OSError):
            _lock_path(folder).unlink()


def _sweep(parent: Path, prefix: str) -> None:
    for lock_path in parent.glob(f"{prefix}*.lock"):
        folder = lock_path.with_suffix("")
        # Its owner takes the lock first, so a folder that is there with a free lock has none.
        with suppress(OSError, Timeout):
            if folder.is_dir() and _is_own(lock_path):
                with FileLock(lock_path, timeout=0):
                    shutil.rmtree(folder)
                lock_path.unlink()


def _is_own(path: Path) -> bool:
    """Other users write to the system's folder too, and what they put there is never opened."""
    return not hasattr(os, "getuid") or path.lstat().st_uid == os.getuid()


def _lock_path(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.lock")


def _system_folder() -> Path:
    try:
        return Path(tempfile.gettempdir())
    except FileNotFoundError as error:  # It tries to write to each candidate, and keeps quiet about why that failed.
        raise disk.NoRoom("any temporary folder", str(error.strerror)) from None
