"""Files, folders, standard input and archives, as streams of UTF-8."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import os
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any

from dgcloud.errors import UsageError
from dgcloud.logs import limits
from dgcloud.text import check_nothing_appended, unreadable

CHUNK_BYTES = 256 << 10  # Small enough to stay in the processor's cache while it is searched.
STDIN = "-"

_HEAD_BYTES = 8 << 10
_CONTROL_BYTES = re.compile(rb"\0+|[\x01-\x06\x0e-\x19\x1c-\x1f]")
# Zip files too, but what a results folder holds of these is never a log.
_PACKAGES = (".apk", ".aab", ".aar", ".jar", ".npz", ".pt", ".ptl", ".whl")
_TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")
# zipfile raises RuntimeError for a password, and ValueError or OverflowError for a wild offset.
_ARCHIVE_ERRORS = (
    EOFError, OverflowError, RuntimeError, ValueError, gzip.BadGzipFile, lzma.LZMAError, tarfile.TarError,
    zipfile.BadZipFile, zlib.error,
)  # fmt: skip


@dataclass(frozen=True)
class TextFile:
    name: str
    """Its path, with `/` between folders, and an archive taken as a folder."""
    chunks: Iterator[bytes]
    """To be read before the next source is asked for."""


@dataclass
class FileListing:
    """The names of what was met on the way to the text files."""

    folders: list[str] = field(default_factory=list)
    """Archives too."""
    binary_files: list[str] = field(default_factory=list)


def locate(argument: Path) -> Path:
    """The path as given. If there is none, the same with `~` expanded and backslashes as separators."""
    if str(argument) == STDIN:
        return argument
    meant = Path(os.path.expanduser(str(argument).replace("\\", "/")))  # noqa: PTH111 - Path's raises for `~nobody`.
    for path in (argument, meant):
        if os.path.lexists(path):
            return path
    raise UsageError(
        f"There is no file {argument}.", "Give a log, a result file, a folder, an archive, or - for stdin."
    )


def name_of(path: PurePath) -> str:
    """Returns a path's name as valid text, even where the name on disk is not."""
    return "stdin" if str(path) == STDIN else os.fsencode(path.as_posix()).decode(errors="backslashreplace")


def open_sources(path: Path, listing: FileListing | None = None) -> Iterator[TextFile]:
    """Each text file at `path`, a folder's own files before its subfolders'. Other files are only listed."""
    listing = listing or FileListing()
    if str(path) == STDIN:
        if sys.stdin is None or sys.stdin.isatty():
            raise UsageError("Nothing is piped to standard input.", "Name a file, or pipe a log in.")
        yield from _Unpacker(name_of(path), listing).sources(sys.stdin.buffer)
        return
    files = _files_under(path, listing) if path.is_dir() else [path]
    for file in files:
        with _reading(name_of(file)):
            stream = file.open("rb")
        with stream:
            yield from _Unpacker(name_of(file), listing).sources(stream)


def _files_under(folder: Path, listing: FileListing) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise unreadable(error.filename, error)

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = sorted(filter(_is_wanted, folders))
        listing.folders += [name_of(Path(parent, name)) for name in folders]
        for name in sorted(filter(_is_wanted, files)):
            path = Path(parent, name)
            if path.is_file():
                yield path


def _is_wanted(name: str) -> bool:
    hidden = any(part.startswith(".") or part == "__MACOSX" for part in PurePosixPath(name).parts[-2:])
    return not hidden and not name.lower().endswith(_PACKAGES)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except _ARCHIVE_ERRORS as error:
        raise UsageError(f"Cannot unpack {name}: {error}.", "Download it again, or unpack it yourself.") from error
    except OSError as error:
        raise unreadable(name, error) from error


class _Metered(io.RawIOBase):
    """Reports how much is read, after first giving back `head`, which was read to see what the stream is."""

    def __init__(self, head: bytes, stream: IO[bytes] | gzip.GzipFile, report: Callable[[int], None]) -> None:
        self._head = io.BytesIO(head)
        self._stream = stream
        self._report = report

    def read(self, size: int = CHUNK_BYTES) -> bytes:
        data = self._head.read(size)
        data += self._stream.read(size - len(data))
        self._report(len(data))
        return data


class _Unpacker:
    """One file, and all that it holds. The limits apply to the whole."""

    def __init__(self, name: str, listing: FileListing) -> None:
        self._name = name
        self._listing = listing
        self._packed_bytes = 0
        self._expanded_bytes = 0
        self._members = 0

    def sources(self, stream: IO[bytes]) -> Iterator[TextFile]:
        return self._open(stream, self._name, depth=0)

    def _open(self, stream: IO[bytes] | gzip.GzipFile, name: str, depth: int) -> Iterator[TextFile]:
        if depth > limits.ARCHIVE_DEPTH:
            raise limits.exceeded(self._name, f"archives are nested more than {limits.ARCHIVE_DEPTH} deep")
        with _reading(name):
            head = stream.read(_HEAD_BYTES)
            count = self._count_expanded if depth else self._count_packed
            content: Any = _Metered(head, stream, count)
            if head.startswith(b"\x1f\x8b"):
                yield from self._open(gzip.GzipFile(fileobj=content, mode="rb"), name, depth + 1)
            elif head.startswith(b"\xfd7zXZ\0"):
                yield from self._open(lzma.LZMAFile(content), name, depth + 1)  # noqa: SIM115
            elif head.startswith(b"BZh") and head[4:10] == b"1AY&SY":
                yield from self._open(bz2.BZ2File(content), name, depth + 1)
            elif head.startswith((b"PK\3\4", b"PK\5\6")):
                self._listing.folders.append(name)
                is_on_disk = depth == 0 and stream.seekable()
                yield from self._open_zip(stream if is_on_disk else content, name, depth)
            elif head[257:262] == b"ustar":
                self._listing.folders.append(name)
                yield from self._open_tar(content, name, depth)
            elif not _is_binary(head):
                yield TextFile(name, _as_utf8(content, _encoding_of(head), name))
            elif name.endswith(_TAR_SUFFIXES):  # An empty one is nothing but zeros.
                self._listing.folders.append(name)
            else:
                self._listing.binary_files.append(name)

    def _open_zip(self, stream: Any, name: str, depth: int) -> Iterator[TextFile]:
        with ExitStack() as stack:
            if stream.seekable():
                self._count_packed(stream.seek(0, os.SEEK_END))
            else:  # A zip file's index is at its end.
                spool = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(stream, spool)
                stream = spool
            archive = stack.enter_context(zipfile.ZipFile(stream))
            members = {member.filename.replace("\\", "/"): member for member in archive.infolist()}
            self._count_members(len(members))
            declared_bytes = sum(member.file_size for member in members.values())
            self._check_expansion(self._expanded_bytes + declared_bytes)
            shallowest_first = sorted(members, key=lambda path: (path.count("/"), path))
            for path in filter(_is_wanted, shallowest_first):
                if path.endswith("/"):
                    self._list_folder(name, path)
                    continue
                with archive.open(members[path]) as member:
                    yield from self._open(member, f"{name}/{path}", depth + 1)

    def _open_tar(self, stream: IO[bytes], name: str, depth: int) -> Iterator[TextFile]:
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                self._count_members(1)
                if member.isdir():
                    self._list_folder(name, member.name)
                elif member.isfile() and _is_wanted(member.name) and (content := archive.extractfile(member)):
                    yield from self._open(content, f"{name}/{name_of(PurePosixPath(member.name))}", depth + 1)

    def _list_folder(self, archive: str, path: str) -> None:
        folder = PurePosixPath(path)
        if all(_is_wanted(part) for part in folder.parts):
            self._listing.folders.append(f"{archive}/{name_of(folder)}")

    def _count_packed(self, size_bytes: int) -> None:
        self._packed_bytes += size_bytes

    def _count_expanded(self, size_bytes: int) -> None:
        self._expanded_bytes += size_bytes
        self._check_expansion(self._expanded_bytes)

    def _check_expansion(self, expanded_bytes: int) -> None:
        if expanded_bytes > limits.EXPANSION_ALLOWANCE_BYTES + limits.EXPANSION_RATIO * self._packed_bytes:
            what = f"it expands to more than {limits.EXPANSION_RATIO} times its size"
            raise limits.exceeded(self._name, what, "If you trust it, unpack it yourself.")

    def _count_members(self, count: int) -> None:
        self._members += count
        if self._members > limits.ARCHIVE_MEMBERS:
            what = f"it holds more than {limits.ARCHIVE_MEMBERS:,} files"
            raise limits.exceeded(self._name, what, "Unpack the logs that you want.")


def _encoding_of(head: bytes) -> str:
    is_rotated = head.startswith(bytes(4))  # A log that was truncated while open begins with a hole.
    return "utf-8" if is_rotated else json.detect_encoding(head)


def _is_binary(head: bytes) -> bool:
    """Whether a file looks binary.

    A tenth of random bytes are control codes. Text has a stray few, or a run of zeros where it was rotated.
    """
    encoding = _encoding_of(head)
    if not encoding.startswith("utf-8"):
        text = head.decode(encoding, errors="replace")
        head = text.encode("ascii", errors="ignore")
        if len(head) < len(text) / 2:  # A model or a video may begin as UTF-16 does, but a log is mostly ASCII.
            return True
    if head and not head.strip(b"\0"):
        return True
    return len(_CONTROL_BYTES.findall(head)) > 8 + len(head) // 25


def _as_utf8(stream: IO[bytes], encoding: str, name: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
    with _reading(name):
        while chunk := stream.read(CHUNK_BYTES):
            if encoding.startswith("utf-16"):
                check_nothing_appended(chunk, name)
            yield chunk if encoding == "utf-8" else decoder.decode(chunk).encode()
