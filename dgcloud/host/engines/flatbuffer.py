"""Just enough of FlatBuffers to look into a model's file. Reading past the end raises `struct.error`."""

import mmap
import struct
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    """An absent field is zero or empty."""

    content: mmap.mmap
    offset: int

    def number(self, field: int, code: str) -> int:
        at = self._field(field)
        return self._read(code, at) if at else 0

    def double(self, field: int) -> float:
        at = self._field(field)
        return float(struct.unpack_from("<d", self.content, at)[0]) if at else 0.0

    def vector(self, field: int, item_bytes: int) -> range:
        """The offset of each item."""
        at = self._field(field)
        if not at:
            return range(0)
        start = self._follow(at) + 4
        end = start + self._read("I", start - 4) * item_bytes
        self._read("B", end - 1)
        return range(start, end, item_bytes)

    def text(self, field: int) -> str:
        offsets = self.vector(field, 1)
        return self.content[offsets.start : offsets.stop].decode(errors="replace")

    def texts(self, field: int) -> list[str]:
        starts = [self._follow(at) + 4 for at in self.vector(field, 4)]
        return [self.content[at : at + self._read("I", at - 4)].decode(errors="replace") for at in starts]

    def ints(self, field: int) -> list[int]:
        return [self._read("i", at) for at in self.vector(field, 4)]

    def table(self, field: int) -> "Table":
        if not (at := self._field(field)):
            raise struct.error("a table is absent")
        return Table(self.content, self._follow(at))

    def optional_table(self, field: int) -> "Table | None":
        return self.table(field) if self._field(field) else None

    def tables(self, field: int) -> list["Table"]:
        return [Table(self.content, self._follow(at)) for at in self.vector(field, 4)]

    def _field(self, field: int) -> int | None:
        vtable, slot = self.offset - self._read("i", self.offset), 4 + 2 * field
        relative = self._read("H", vtable + slot) if slot < self._read("H", vtable) else 0
        return self.offset + relative if relative else None

    def _follow(self, at: int) -> int:
        return at + self._read("I", at)

    def _read(self, code: str, offset: int) -> int:
        return int(struct.unpack_from(f"<{code}", self.content, offset)[0])


def root(content: mmap.mmap, start: int = 0) -> Table:
    table = Table(content, start + struct.unpack_from("<I", content, start)[0])
    table.number(0, "B")
    return table
