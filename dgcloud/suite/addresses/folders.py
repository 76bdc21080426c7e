"""Lays out a remote's files in its folder of the cache. Nothing there is trusted until it has been hashed."""

import json
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from dgcloud import atomic
from dgcloud.clock import DAY_SECS
from dgcloud.hashing import sha256_of
from dgcloud.scratch import scratch_folder
from dgcloud.suite.addresses import archives
from dgcloud.suite.addresses.address import fetched_folder
from dgcloud.suite.addresses.remote import Remote, Source

_KEPT_SECS = 30 * DAY_SECS
_CONTENTS, _SEEN = "contents", "seen"
_ARCHIVE, _LISTING = "archive", "listing.json"


def contents_folder() -> Path:
    return fetched_folder() / _CONTENTS


def content_file(sha256: str) -> Path:
    return contents_folder() / sha256


def has_content(source: Source) -> bool:
    return is_in_place(content_file(source.sha256), source)


def was_seen(source: Source) -> bool:
    """Whether this address has given this content."""
    return (fetched_folder() / _SEEN / source.identity).exists()


def mark_seen(source: Source) -> None:
    atomic.write(fetched_folder() / _SEEN / source.identity, source.sha256, durable=False)


def files_of(remote: Remote) -> dict[Path, Source]:
    if remote.member is not None:
        return {remote.folder / _ARCHIVE: remote.source}
    beside = {Path(os.path.normpath(remote.root.parent / name)): each for name, each in remote.companions.items()}
    return beside | {remote.root: remote.source}


def is_in_place(file: Path, source: Source) -> bool:
    return file.is_file() and sha256_of(file) == source.sha256


def put_in_place(file: Path, source: Source) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(contents_folder(), "partial-") as scratch:
        try:
            (scratch / "file").hardlink_to(content_file(source.sha256))
        except OSError:  # The file system has no links.
            shutil.copyfile(content_file(source.sha256), scratch / "file")
        atomic.patiently(lambda: (scratch / "file").replace(file))


def unpack_if_needed(remote: Remote) -> None:
    listing = remote.folder / _LISTING
    with suppress(OSError):
        if listing.read_text(encoding="utf-8") == _listing(remote.root):
            return
    with scratch_folder(remote.folder, "partial-") as scratch:
        unpacked = scratch / "files"
        unpacked.mkdir()
        archives.unpack(remote.folder / _ARCHIVE, unpacked)
        shutil.rmtree(remote.root, ignore_errors=True)
        remote.root.parent.mkdir(parents=True, exist_ok=True)
        (unpacked if remote.member else archives.without_wrapper(unpacked)).rename(remote.root)
    atomic.write(listing, _listing(remote.root))


def forget_unused() -> None:
    """Removes the folders that no run has used for a month, and then the contents that only they had."""
    top = fetched_folder()
    with suppress(OSError):  # Another process may be doing the same.
        for folder in set(top.iterdir()) - {top / _CONTENTS, top / _SEEN}:
            if _is_old(folder):
                shutil.rmtree(folder, ignore_errors=True)
        for content in (top / _CONTENTS).iterdir():
            if content.is_file() and content.stat().st_nlink == 1 and _is_old(content):
                content.unlink()


def _is_old(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > _KEPT_SECS


def _listing(folder: Path) -> str:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return json.dumps({file.relative_to(folder).as_posix(): sha256_of(file) for file in files})
