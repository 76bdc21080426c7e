"""Makes each costly thing once: in the test cache, under the hash of what it is made from, behind a file lock."""

import contextlib
import hashlib
import os
import shutil
import subprocess
import time
from pathlib import Path

from filelock import FileLock

from dgcloud.cache import cache_folder

SOURCES = Path(__file__).parent / "tools"
_UNUSED_SECS = 14 * 24 * 3600


def cached(kind, inputs, make):
    """The folder that `make(folder)` filled. `inputs` are files, bytes, or values with a stable repr."""
    digest = hashlib.sha256()
    for item in inputs:
        content = item.read_bytes() if isinstance(item, Path) else item
        digest.update(hashlib.sha256(content if isinstance(content, bytes) else repr(content).encode()).digest())
    folder = cache_folder() / "phone" / kind / digest.hexdigest()[:20]
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Made in place, because a JVM's class archive holds absolute paths; the marker says that it is whole.
    made = folder / ".made"
    with FileLock(folder.with_suffix(".lock")):
        if not made.exists():
            _forget_unused(folder.parent)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
        made.touch()
    return folder


def _forget_unused(parent):
    for made in parent.glob("*/.made"):
        with contextlib.suppress(FileNotFoundError):  # Another process is doing the same.
            if made.stat().st_mtime < time.time() - _UNUSED_SECS:
                made.unlink()
                shutil.rmtree(made.parent)


def run(*command, cwd=None, env=None):
    done = subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout
