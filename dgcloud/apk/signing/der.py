"""Just enough of ASN.1's DER to find a key inside a keystore."""

from typing import NamedTuple


class Element(NamedTuple):
    encoded: bytes
    """With its tag and length."""
    content: bytes

    def children(self) -> "list[Element]":
        return elements(self.content)

    def at(self, *path: int) -> "Element":
        """The descendant reached by taking these children in turn."""
        return self.children()[path[0]].at(*path[1:]) if path else self


def elements(data: bytes) -> list[Element]:
    """Raises `ValueError` for data that is cut short."""
    found = []
    while data:
        if len(data) < 2:
            raise ValueError("cut short")
        start, length = 2, data[1]
        if length & 0x80:
            start += length & 0x7F
            length = int.from_bytes(data[2:start])
        if start + length > len(data):
            raise ValueError("cut short")
        found.append(Element(data[: start + length], data[start : start + length]))
        data = data[start + length :]
    return found
