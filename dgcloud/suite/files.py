"""The checks that a model's or a tensor's file must pass before it is read."""

import mmap
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.host.engines import flatbuffer
from dgcloud.suite.addresses.address import is_fetched

LFS_POINTER = b"version https://git-lfs"
AGAIN = "Download, copy or export it again."
_FETCHED = "List it in `companions`, which `dgcloud hash ADDRESS` prints. In an archive, check `path`."


def require_ordinary_file(path: Path, label: str) -> None:
    """Refuses what is absent, or is no file. `label` is how the message names it."""
    try:
        if not path.exists():
            siblings = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
            remedy = _FETCHED if is_fetched(path) else did_you_mean(path.name, siblings, "Check the path.")
            raise UsageError(f"{label} does not exist.", remedy)
        if path.is_dir():
            saved_model = (path / "saved_model.pb").exists()
            remedy = "Convert the SavedModel with tf.lite.TFLiteConverter." if saved_model else "Name a file in it."
            raise UsageError(f"{label} is a directory.", remedy)
        if not path.is_file():
            raise UsageError(f"{label} is not an ordinary file.", "Save its content to a file, and name that.")
    except OSError as error:
        raise _unreadable(label, error) from error


def require_file(path: Path, label: str) -> None:
    """Refuses what cannot be any model or tensor. `label` is how the message names the file."""
    require_ordinary_file(path, label)
    try:
        with path.open("rb") as file:
            start = file.read(len(LFS_POINTER))
    except OSError as error:
        raise _unreadable(label, error) from error
    if start == LFS_POINTER:
        raise UsageError(
            f"{label} is a Git LFS pointer, not the file itself.",
            "Run `git lfs pull`. In GitHub Actions, give actions/checkout `lfs: true`.",
        )


def _unreadable(label: str, error: OSError) -> UsageError:
    return UsageError(f"{label} cannot be read: {error.strerror}.", "Check the path and its permissions.")


@contextmanager
def mapped(path: Path) -> Iterator[mmap.mmap]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content


def cut_off(label: str) -> UsageError:
    return UsageError(f"{label} is cut off or damaged.", AGAIN)


def is_flatbuffer(
    content: mmap.mmap, identifier: bytes, label: str, walk: Callable[[flatbuffer.Table], None] | None = None
) -> bool:
    """Whether it has this identifier, which is a pattern. `walk` raises `struct.error` for a file that is cut off."""
    if not re.fullmatch(identifier, content[4:8]):
        return False
    try:
        root = flatbuffer.root(content)
        if walk:
            walk(root)
    except struct.error:
        raise cut_off(label) from None
    return True
