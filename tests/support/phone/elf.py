"""Edits that let glibc's loader accept a 64-bit library that was linked for Android."""

import struct
from collections import namedtuple

DYNAMIC, DYNSYM, ANDROID_RELA, VERSYM = 6, 11, 0x60000002, 0x6FFFFFFF
DT_NEEDED, DT_SONAME = 1, 14
PT_LOAD, PT_NOTE, PAGE = 1, 4, 0x4000

Section = namedtuple("Section", "name type flags address offset size link info align entry_size")
Segment = namedtuple("Segment", "type flags offset address physical file_size memory_size align")


def sections(elf):
    (start,), (count,) = struct.unpack_from("<Q", elf, 0x28), struct.unpack_from("<H", elf, 0x3C)
    return [Section(*struct.unpack_from("<IIQQQQIIQQ", elf, start + 64 * i)) for i in range(count)]


def unversion(elf, replaced):
    """Let imports bind to glibc, except those in `replaced`. Returns the names needed, and the names defined."""
    needed, defined = set(), set()
    table = sections(elf)
    symbols = next(s for s in table if s.type == DYNSYM)
    versions = next(s for s in table if s.type == VERSYM)
    strings = table[symbols.link].offset
    for index in range(1, symbols.size // 24):
        at, info, _, home = struct.unpack_from("<IBBH", elf, symbols.offset + 24 * index)
        name = elf[strings + at : elf.index(0, strings + at)].decode()
        if home:
            defined.add(name)
            continue
        if info >> 4 == 1:  # A weak import may stay unresolved.
            needed.add(name)
        if name not in replaced:
            struct.pack_into("<H", elf, versions.offset + 2 * index, 1)
    return needed, defined


def unpack_relocations(elf):
    """glibc ignores Android's packed relocations: append them as a plain table, in the note's segment slot."""
    table = sections(elf)
    packed = next((s for s in table if s.type == ANDROID_RELA), None)
    if packed is None:
        return
    plain = b"".join(struct.pack("<QQq", *row) for row in relocations(signed_leb128(elf[packed.offset + 4 :])))
    (start,), (count,) = struct.unpack_from("<Q", elf, 0x20), struct.unpack_from("<H", elf, 0x38)
    segments = [Segment(*struct.unpack_from("<IIQQQQQQ", elf, start + 56 * i)) for i in range(count)]
    end = max(s.address + s.memory_size for s in segments if s.type == PT_LOAD)
    address = end + -end % PAGE
    elf.extend(bytes(-len(elf) % PAGE))
    slot = max(i for i, s in enumerate(segments) if s.type == PT_NOTE)
    added = Segment(PT_LOAD, 4, len(elf), address, address, len(plain), len(plain), PAGE)
    struct.pack_into("<IIQQQQQQ", elf, start + 56 * slot, *added)
    elf.extend(plain)
    retagged = {0x60000011: (7, address), 0x60000012: (8, len(plain))}  # To DT_RELA and DT_RELASZ.
    dynamic = next(s for s in table if s.type == DYNAMIC)
    for at in range(dynamic.offset, dynamic.offset + dynamic.size, 16):
        if entry := retagged.get(struct.unpack_from("<Q", elf, at)[0]):
            struct.pack_into("<QQ", elf, at, *entry)


def soname(elf):
    return next((name for tag, _, name in _library_names(elf) if tag == DT_SONAME), None)


def rename_libraries(elf, renamed):
    """Its own soname, and those that it needs. A new name is as long as the old."""
    for _, at, name in _library_names(elf):
        elf[at : at + len(name)] = renamed.get(name, name).encode()


def _library_names(elf):
    table = sections(elf)
    dynamic = next(s for s in table if s.type == DYNAMIC)
    strings = table[dynamic.link].offset
    entries = struct.iter_unpack("<QQ", elf[dynamic.offset : dynamic.offset + dynamic.size])
    places = [(tag, strings + at) for tag, at in entries if tag in (DT_NEEDED, DT_SONAME)]
    return [(tag, at, elf[at : elf.index(0, at)].decode()) for tag, at in places]


def relocations(numbers):
    left, offset, addend = next(numbers), next(numbers), 0
    while left:
        size, flags = next(numbers), next(numbers)
        same_info, same_step, same_addend, has_addend = (bool(flags & bit) for bit in (1, 2, 4, 8))
        step = next(numbers) if same_step else 0
        info = next(numbers) if same_info else 0
        if not has_addend:
            addend = 0
        elif same_addend:
            addend += next(numbers)
        for _ in range(size):
            offset += step if same_step else next(numbers)
            info = info if same_info else next(numbers)
            if has_addend and not same_addend:
                addend += next(numbers)
            yield offset, info, addend
        left -= size


def signed_leb128(data):
    value = shift = 0
    for byte in data:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield value - (1 << shift) if byte & 0x40 else value
            value = shift = 0
