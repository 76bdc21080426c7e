"""libsndfile reads an MP3 only up to the length that its first frame states, or else that its bit rate suggests."""

import io
import re
from pathlib import Path
from typing import IO, Any

ID3 = b"ID3"

_ID3_HEADER_BYTES = 10
_FRAME_HEADER_BYTES = 4
_FRAME_START = re.compile(rb"\xff[\xe0-\xff]")
_LENGTH_HEADER = re.compile(
    rb"[^\xff]*(?P<frame>\xff).{12,37}?(?:Xing|Info).{3}(?P<flags>.).{4}(?P<size>.{4})", re.DOTALL
)
_HAS_COUNT_AND_SIZE = 0b11
_SEARCHED_BYTES = 1 << 16
_BIT_RATE_RATIO = 64
"""No frame's bit rate is this many times another's."""


class OpenEndedFile(io.FileIO):
    """An MP3 that looks so large that the decoder's estimate of its length lies past the last frame."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.name = ""  # soundfile would go by the suffix.
        self._apparent_bytes = path.stat().st_size * _BIT_RATE_RATIO

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        return super().seek(self._apparent_bytes + offset) if whence == io.SEEK_END else super().seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        """Reads the file, followed by zeros.

        The decoder takes only a missing frame header for the end. So zeros complete a last frame, or a tag.
        """
        count, wanted = super().readinto(buffer) or 0, len(buffer)
        if wanted <= _FRAME_HEADER_BYTES:
            return count
        memoryview(buffer)[count:] = bytes(wanted - count)
        return wanted


def states_length(path: Path) -> bool:
    with path.open("rb") as file:
        return _length_header(file) is not None


def outlasts_stated_length(path: Path) -> bool:
    """Whether frames may follow the end that the header states, as where two files were joined."""
    with path.open("rb") as file:
        header = _length_header(file)
        if header is None:
            return False
        if header["flags"][0] & _HAS_COUNT_AND_SIZE != _HAS_COUNT_AND_SIZE:
            return True
        file.seek(header.start("frame") + int.from_bytes(header["size"], "big"), io.SEEK_CUR)
        rest = file.read(_SEARCHED_BYTES)
    return len(rest) == _SEARCHED_BYTES or _FRAME_START.search(rest) is not None


def _length_header(file: IO[bytes]) -> re.Match[bytes] | None:
    """Leaves `file` just after its tags, from where the match counts its places."""
    start = 0
    while (head := file.read(_SEARCHED_BYTES)).startswith(ID3):
        size = reversed(head[6:_ID3_HEADER_BYTES])
        start = file.seek(start + _ID3_HEADER_BYTES + sum(byte << 7 * place for place, byte in enumerate(size)))
    file.seek(start)
    return _LENGTH_HEADER.match(head)
