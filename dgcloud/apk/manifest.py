"""Completes the compiled manifest of the app whose process runs the benchmark.

Android takes a process's vendor libraries and its page-size mode from that app alone, and never from the test APK.
Editing the compiled file needs no Gradle build for each user's library, and no newer SDK: Android 15's cannot compile
`pageSizeCompat`. The layouts are those of Android's ResourceTypes.h.
"""

import struct
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

ENTRY = "AndroidManifest.xml"

_ANDROID = "http://schemas.android.com/apk/res/android"
_NATIVE_LIBRARY = "uses-native-library"
_RESOURCE_IDS = {"name": 0x01010003, "required": 0x0101028E, "pageSizeCompat": 0x010106AB}
_PAGE_SIZE_COMPAT_ENABLED = 32

_STRING_POOL, _DOCUMENT, _START_TAG, _END_TAG, _RESOURCE_MAP = 0x0001, 0x0003, 0x0102, 0x0103, 0x0180
_STRING, _INTEGER, _BOOLEAN = 0x03, 0x10, 0x12
_NO_STRING = 0xFFFF_FFFF
_UTF8_FLAG = 0x100
_CHUNK = struct.Struct("<HHI")  # Its type, its header's size, and its whole size.
_POOL = struct.Struct("<IIIII")  # The counts of strings and of styles, flags, and where strings and styles start.
_NODE = struct.Struct("<IIII")  # Its line, comment, namespace and name.
_ATTRIBUTE_TABLE = struct.Struct("<HHH6x")  # Where the attributes start, the size of one, and their count.
_ATTRIBUTE = struct.Struct("<IIIHxBI")
_NODE_HEADER_BYTES = 16
_VALUE_BYTES = 8


class _Attribute(NamedTuple):
    namespace: int
    name: int
    text: int
    value_bytes: int
    value_type: int
    value: int


def native_libraries(apk: Path) -> set[str]:
    """The vendor libraries that an APK declares. Gradle has merged those of its AARs into them."""
    manifest = _Manifest(apk)
    attributes = [each for tag in manifest.start_tags(_NATIVE_LIBRARY) for each in _attributes(manifest.nodes[tag])]
    names = [each for each in attributes if manifest.strings[each.name] == "name" and each.value_type == _STRING]
    return {manifest.strings[name.value] for name in names}


def completed(apk: Path, libraries: Iterable[str]) -> bytes:
    """The APK's manifest, with these libraries as optional ones, and with `pageSizeCompat` enabled."""
    manifest = _Manifest(apk)
    (place,) = manifest.start_tags("application")
    attributes = _attributes(manifest.nodes[place])
    # Android needs attributes in the order of their IDs. This one is later than any that the SDK knows.
    attributes.append(manifest.attribute("pageSizeCompat", _INTEGER, _PAGE_SIZE_COMPAT_ENABLED))
    nodes = [_start_tag(manifest.string("application"), attributes)]
    for library in sorted(set(libraries) - native_libraries(apk)):
        name = manifest.attribute("name", _STRING, manifest.string(library))
        optional = manifest.attribute("required", _BOOLEAN, 0)
        tag = manifest.string(_NATIVE_LIBRARY)
        nodes += [_start_tag(tag, [name, optional]), _end_tag(tag)]
    manifest.nodes[place : place + 1] = nodes
    return manifest.encoded()


class _Manifest:
    """Nodes refer to strings by index. The string that names an attribute has a resource ID at the same index."""

    def __init__(self, apk: Path) -> None:
        with zipfile.ZipFile(apk) as zipped:
            pool, resource_map, *self.nodes = _chunks(zipped.read(ENTRY))
        self.strings = list(_strings(pool))
        self._ids = [number for (number,) in struct.iter_unpack("<I", resource_map[_CHUNK.size :])]
        self._ids += [0] * (len(self.strings) - len(self._ids))

    def start_tags(self, name: str) -> Iterator[int]:
        """Their places among the nodes."""
        for place, node in enumerate(self.nodes):
            if _CHUNK.unpack_from(node)[0] != _START_TAG:
                continue
            *_, name_index = _NODE.unpack_from(node, _CHUNK.size)
            if self.strings[name_index] == name:
                yield place

    def string(self, text: str, resource_id: int = 0) -> int:
        """Adds the string unless it is there, and returns its index."""
        known = list(zip(self.strings, self._ids, strict=True))
        if (text, resource_id) in known:
            return known.index((text, resource_id))
        self.strings.append(text)
        self._ids.append(resource_id)
        return len(known)

    def attribute(self, name: str, value_type: int, value: int) -> _Attribute:
        text = value if value_type == _STRING else _NO_STRING
        name_index = self.string(name, _RESOURCE_IDS[name])
        return _Attribute(self.string(_ANDROID), name_index, text, _VALUE_BYTES, value_type, value)

    def encoded(self) -> bytes:
        resource_map = _chunk(_RESOURCE_MAP, _CHUNK.size, struct.pack(f"<{len(self._ids)}I", *self._ids))
        return _chunk(_DOCUMENT, _CHUNK.size, _pool(self.strings) + resource_map + b"".join(self.nodes))


def _chunks(document: bytes) -> Iterator[bytes]:
    start = _CHUNK.size
    while start < len(document):
        *_, size_bytes = _CHUNK.unpack_from(document, start)
        yield document[start : start + size_bytes]
        start += size_bytes


def _chunk(kind: int, header_bytes: int, content: bytes) -> bytes:
    return _CHUNK.pack(kind, header_bytes, _CHUNK.size + len(content)) + content


def _strings(pool: bytes) -> Iterator[str]:
    count, _, flags, strings_start, _ = _POOL.unpack_from(pool, _CHUNK.size)
    assert not flags & _UTF8_FLAG, "aapt2 writes a manifest's strings in UTF-16"
    for offset in struct.unpack_from(f"<{count}I", pool, _CHUNK.size + _POOL.size):
        start = strings_start + offset
        (units,) = struct.unpack_from("<H", pool, start)
        yield pool[start + 2 : start + 2 + 2 * units].decode("utf-16-le")


def _pool(strings: list[str]) -> bytes:
    offsets, texts = b"", b""
    for string in strings:
        offsets += struct.pack("<I", len(texts))
        text = string.encode("utf-16-le")
        texts += struct.pack("<H", len(text) // 2) + text + b"\0\0"
    texts += bytes(-len(texts) % 4)
    header_bytes = _CHUNK.size + _POOL.size
    header = _POOL.pack(len(strings), 0, 0, header_bytes + len(offsets), 0)
    return _chunk(_STRING_POOL, header_bytes, header + offsets + texts)


def _attributes(start_tag: bytes) -> list[_Attribute]:
    table = start_tag[_CHUNK.size + _NODE.size + _ATTRIBUTE_TABLE.size :]
    return [_Attribute(*fields) for fields in _ATTRIBUTE.iter_unpack(table)]


def _start_tag(name: int, attributes: list[_Attribute]) -> bytes:
    attributes_start = _CHUNK.size + _NODE.size + _ATTRIBUTE_TABLE.size - _NODE_HEADER_BYTES
    content = _NODE.pack(0, _NO_STRING, _NO_STRING, name)
    content += _ATTRIBUTE_TABLE.pack(attributes_start, _ATTRIBUTE.size, len(attributes))
    content += b"".join(_ATTRIBUTE.pack(*attribute) for attribute in attributes)
    return _chunk(_START_TAG, _NODE_HEADER_BYTES, content)


def _end_tag(name: int) -> bytes:
    return _chunk(_END_TAG, _NODE_HEADER_BYTES, _NODE.pack(0, _NO_STRING, _NO_STRING, name))
