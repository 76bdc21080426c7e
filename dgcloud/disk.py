"""Tells a full disk from other failures, so that no model, commit or farm is taken for the cause."""

import errno
import os
import tempfile
from pathlib import Path

from dgcloud.errors import InfrastructureError, chain_of

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PROBE_BYTES = 64 << 10


class NoRoom(InfrastructureError):
    """A disk or a quota is full, or a file has reached the size limit."""

    def __init__(self, place: object, reason: str) -> None:
        super().__init__(
            f"The disk has no room to write to {place}: {reason}.",
            "Free some space, or raise the quota or `ulimit -f`. "
            "`dgcloud prune` removes old logs; TMPDIR and DGCLOUD_CACHE move dgcloud's other files.",
        )


def no_room_behind(error: BaseException | None, place: object = None) -> NoRoom | None:
    """Returns the lack of room that led to an error, if any. `place` is named where the system names no file."""
    for cause in chain_of(error):
        if isinstance(cause, NoRoom):
            return cause
        if isinstance(cause, OSError) and cause.errno in _NO_ROOM:
            return NoRoom(cause.filename2 or cause.filename or place or _likely_place(), os.strerror(cause.errno))
    return None


def raise_if_no_room(error: BaseException) -> None:
    """Raises `NoRoom` for an error that would otherwise be put down to the input."""
    if no_room := no_room_behind(error):
        raise no_room from None


def check_after_failure(folder: Path, complaint: str = "") -> None:
    """Raises `NoRoom` if another process that wrote to `folder` may have failed for want of it."""
    for reason in map(os.strerror, _NO_ROOM):
        if reason in complaint:
            raise NoRoom(folder, reason)
    if reason_found := _why_full(folder):
        raise NoRoom(folder, reason_found)


def explained(error: OSError) -> InfrastructureError:
    """Words any failure of the file system for the user."""
    where = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes | os.PathLike) else ""
    other = InfrastructureError(f"{where}{error.strerror or error}", "Check the path and its permissions.")
    return no_room_behind(error) or other


def _why_full(folder: Path) -> str | None:
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(_PROBE_BYTES))
    except OSError as error:
        return os.strerror(error.errno) if error.errno in _NO_ROOM else None
    return None


def _likely_place() -> str:
    """A write to an open file fails without its name."""
    from dgcloud.cache import cache_folder

    folders = [Path(".dgcloud").absolute(), Path(tempfile.tempdir or "TMPDIR"), cache_folder()]
    full = [folder for folder in folders if _why_full(folder)]
    return " or ".join(map(str, full or folders))
