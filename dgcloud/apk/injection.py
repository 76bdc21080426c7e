"""Writes an unsigned APK: a built harness's entries, copied without recompressing, and a plan as stored assets."""

import struct
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from dgcloud.apk.native import abi_of
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.workloads import ModelFile

# Android and apksig read no Zip64.
MAX_BYTES = 0xFFFF_FFFF - 1
MAX_ENTRIES = 0xFFFF - 1
BLOBS_FOLDER = "assets/dgcloud/blobs/"
ASSET_ALIGNMENT = 64  # What the runtimes ask of a model that is mapped into memory.

_CHUNK_BYTES = 1 << 20
_LOCAL_HEADER_BYTES = 30
_DOS_DATE = (1981 - 1980) << 9 | 1 << 5 | 1  # One date for every entry, the same as the Android plugin's.
_UTF8_NAME_FLAG = 0x800
_ALIGNMENT_FIELD = struct.pack("<HHH", 0xD935, 2, ASSET_ALIGNMENT)  # apksig pads an entry as this field asks.


@dataclass
class _Entry:
    name: bytes
    method: int
    crc: int
    stored_bytes: int
    size_bytes: int
    offset: int

    def local_header(self, extra: bytes = b"") -> bytes:
        return b"PK\3\4" + self._shared_fields(len(extra)) + self.name + extra

    def directory_header(self) -> bytes:
        place = struct.pack("<HHHII", 0, 0, 0, 0, self.offset)
        return b"PK\1\2" + struct.pack("<H", 20) + self._shared_fields(0) + place + self.name

    def _shared_fields(self, extra_bytes: int) -> bytes:
        sizes = self.crc, self.stored_bytes, self.size_bytes, len(self.name), extra_bytes
        return struct.pack("<HHHHHIIIHH", 20, _UTF8_NAME_FLAG, self.method, 0, _DOS_DATE, *sizes)


def assets_of(bundle: Bundle, beside: Sequence[ModelFile] = ()) -> dict[str, Path]:
    """The bundle's files, by their names in an APK, but for those of the models that travel beside it."""
    paths = [bundle.plan_path, *map(bundle.blobs.path, bundle.plan.blobs(without=beside))]
    return {f"assets/dgcloud/{path.relative_to(bundle.folder).as_posix()}": path for path in paths}


def kept_entries(harness: zipfile.ZipFile, abis: Collection[str]) -> list[zipfile.ZipInfo]:
    """Every file but the native libraries of other ABIs."""
    files = [info for info in harness.infolist() if not info.is_dir()]
    return [info for info in files if abi_of(info.filename) in (None, *abis)]


def inject(harness: Path, abis: Collection[str], assets: Mapping[str, Path], target: Path) -> None:
    """An asset replaces the harness's entry of the same name."""
    with zipfile.ZipFile(harness) as zipped, harness.open("rb") as source, target.open("wb") as apk:
        kept = [info for info in kept_entries(zipped, abis) if info.filename not in assets]
        entries = [_copy_entry(source, info, apk) for info in kept]
        entries += [_store_file(path, name, apk) for name, path in assets.items()]
        start = apk.tell()
        directory_bytes = apk.write(b"".join(entry.directory_header() for entry in entries))
        apk.write(b"PK\5\6" + struct.pack("<HHHHIIH", 0, 0, len(entries), len(entries), directory_bytes, start, 0))


def _copy_entry(source: BinaryIO, info: zipfile.ZipInfo, apk: BinaryIO) -> _Entry:
    entry = _Entry(info.filename.encode(), info.compress_type, info.CRC, info.compress_size, info.file_size, apk.tell())
    apk.write(entry.local_header())
    source.seek(info.header_offset)
    name_bytes, extra_bytes = struct.unpack("<HH", source.read(_LOCAL_HEADER_BYTES)[-4:])
    source.read(name_bytes + extra_bytes)
    apk.writelines(_chunks(source, info.compress_size))
    return entry


def _store_file(path: Path, name: str, apk: BinaryIO) -> _Entry:
    size_bytes = path.stat().st_size
    entry = _Entry(name.encode(), zipfile.ZIP_STORED, 0, size_bytes, size_bytes, apk.tell())
    apk.write(entry.local_header(_ALIGNMENT_FIELD))
    with path.open("rb") as source:
        for chunk in _chunks(source, size_bytes):
            entry.crc = zlib.crc32(chunk, entry.crc)
            apk.write(chunk)
    end = apk.tell()
    apk.seek(entry.offset)
    apk.write(entry.local_header(_ALIGNMENT_FIELD))  # Again, now that the checksum is known.
    apk.seek(end)
    return entry


def _chunks(source: BinaryIO, total_bytes: int) -> Iterator[bytes]:
    for done_bytes in range(0, total_bytes, _CHUNK_BYTES):
        yield source.read(min(_CHUNK_BYTES, total_bytes - done_bytes))
