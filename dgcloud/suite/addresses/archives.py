"""Unpacks a zip or a tar archive. Only ordinary files come out, and only under the folder that is given."""

import lzma
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO

from dgcloud import disk
from dgcloud.errors import UsageError
from dgcloud.printable import printable
from dgcloud.suite.addresses import port
from dgcloud.suite.addresses.address import is_plain_path

_MAX_FILES = 1_000_000
_CHUNK_BYTES = 1 << 20
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, OSError)
_AGAIN = "Pack the files again, as a .zip or a .tar.gz with relative paths and no links."


def unpack(archive: Path, folder: Path) -> None:
    total_bytes = 0
    try:
        for count, (name, content) in enumerate(_members(archive), 1):
            relative = name.replace("\\", "/").removeprefix("./")
            if content is None or not is_plain_path(relative):
                raise UsageError(f"Its member {printable(name)} is a link, or leads out of the archive.", _AGAIN)
            if count > _MAX_FILES:
                raise UsageError(f"It holds over {_MAX_FILES:,} files.", "Pack fewer.")
            if relative.startswith("__MACOSX/"):
                continue
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            # Two names that a file system takes for one would lose a sample.
            with content, (folder / relative).open("xb") as file:
                for chunk in iter(partial(content.read, _CHUNK_BYTES), b""):
                    total_bytes += file.write(chunk)
                    if total_bytes > port.MAX_BYTES:
                        raise port.too_large()
    except _DAMAGE as error:
        disk.raise_if_no_room(error)
        reason = "two members have one name" if isinstance(error, FileExistsError) else "it is not a readable archive"
        raise UsageError(f"It cannot be unpacked: {reason}.", _AGAIN) from error


def without_wrapper(folder: Path) -> Path:
    """Returns the one folder that holds everything, as in the archive of a folder. Otherwise, returns `folder`."""
    entries = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else folder


def _members(archive: Path) -> Iterator[tuple[str, IO[bytes] | None]]:
    """Yields all but the folders. What is no ordinary file has no content."""
    if tarfile.is_tarfile(archive):  # Asked first, because a tar file whose last member is a zip passes for one.
        with tarfile.open(archive) as tar:
            for member in tar:
                if not member.isdir():
                    yield member.name, tar.extractfile(member) if member.isfile() else None
        return
    with zipfile.ZipFile(archive) as zipped:
        for entry in zipped.infolist():
            if not entry.is_dir():
                yield entry.filename, None if stat.S_ISLNK(entry.external_attr >> 16) else zipped.open(entry)
