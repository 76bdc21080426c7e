"""Just enough of Protocol Buffers to walk a file without loading its weights. Damage raises `IndexError`."""

from collections import defaultdict
from mmap import mmap

_VARINT, _FIXED_64, _SIZED, _FIXED_32 = 0, 1, 2, 5
_FIXED_BYTES = {_FIXED_64: 8, _FIXED_32: 4}


class Message:
    """An absent field is zero or empty."""

    def __init__(self, content: mmap, span: range) -> None:
        self.content, self.span = content, span
        self._numbers: dict[int, list[int]] = defaultdict(list)
        self._spans: dict[int, list[range]] = defaultdict(list)
        offset = span.start
        while offset < span.stop:
            tag, offset = varint(content, offset)
            field, wire_type = tag >> 3, tag & 7
            if wire_type == _VARINT:
                number, offset = varint(content, offset)
                self._numbers[field].append(number)
                continue
            if wire_type == _SIZED:
                size_bytes, offset = varint(content, offset)
            else:
                size_bytes = _FIXED_BYTES[wire_type]
            self._spans[field].append(range(offset, offset + size_bytes))
            offset += size_bytes
        if offset > span.stop:
            raise IndexError("a field lies past the end of its message")

    def spans(self, field: int) -> list[range]:
        """Returns where the bytes of each occurrence lie."""
        return self._spans[field]

    def integers(self, field: int) -> list[int]:
        """Reads signed integers, packed or not."""
        numbers = list(self._numbers[field])
        for span in self._spans[field]:
            offset = span.start
            while offset < span.stop:
                number, offset = varint(self.content, offset)
                numbers.append(number)
        return [number - (1 << 64) if number >> 63 else number for number in numbers]

    def integer(self, field: int) -> int:
        return next(iter(self.integers(field)), 0)

    def data(self, field: int) -> bytes:
        """Joins the bytes of every occurrence."""
        return b"".join(self.content[span.start : span.stop] for span in self._spans[field])

    def texts(self, field: int) -> list[str]:
        return [self.content[span.start : span.stop].decode(errors="replace") for span in self._spans[field]]

    def text(self, field: int) -> str:
        return "".join(self.texts(field))

    def messages(self, field: int) -> list["Message"]:
        return [Message(self.content, span) for span in self._spans[field]]


def varint(content: mmap, offset: int) -> tuple[int, int]:
    """Returns the number at `offset`, and the offset after it."""
    value = 0
    for length in range(10):
        byte = content[offset + length]
        value |= (byte & 0x7F) << (7 * length)
        if byte < 0x80:
            break
    return value, offset + length + 1
