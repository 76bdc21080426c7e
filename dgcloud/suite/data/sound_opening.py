"""Opens a recording for libsndfile, with the true size of a WAV file. Recorders that crash or stream misstate it."""

import io
import re
import struct
from pathlib import Path
from typing import IO, Any, NamedTuple

import soundfile

_CHUNK = struct.Struct("<4sI")
_FIRST_CHUNK = 12
_MAX_CHUNKS = 1000
_PEEK_BYTES = 4096
UNKNOWN_SIZE = 0x7FFF0000
"""A program that writes to a pipe cannot know the size, and states one of at least this."""


class DataChunk(NamedTuple):
    start: int
    """Of the sound, after the four bytes that state its size."""
    stated_bytes: int
    size_bytes: int
    is_cut_off: bool


def data_chunk(file: IO[bytes], file_bytes: int) -> DataChunk | None:
    """Returns None for a file that is no plain WAV."""
    head = _bytes_at(file, 0, _FIRST_CHUNK)
    if not (head.startswith(b"RIFF") and head.endswith(b"WAVE") and len(head) == _FIRST_CHUNK):
        return None
    place = _FIRST_CHUNK
    for _ in range(_MAX_CHUNKS):
        if place + _CHUNK.size > file_bytes:
            break
        name, stated_bytes = _CHUNK.unpack(_bytes_at(file, place, _CHUNK.size))
        place += _CHUNK.size
        if name == b"data":
            return _measured(file, place, stated_bytes, file_bytes, riff_bytes=_CHUNK.unpack_from(head)[1])
        place += stated_bytes + stated_bytes % 2
    return None


def _measured(file: IO[bytes], start: int, stated_bytes: int, file_bytes: int, riff_bytes: int) -> DataChunk:
    rest_bytes = file_bytes - start
    if stated_bytes > rest_bytes:
        # Both sizes must miss more than the header, which some writers count as sound.
        is_short = min(stated_bytes - rest_bytes, riff_bytes + _CHUNK.size - file_bytes) > start
        return DataChunk(start, stated_bytes, rest_bytes, is_cut_off=is_short and stated_bytes < UNKNOWN_SIZE)
    after = _bytes_at(file, start + stated_bytes, _PEEK_BYTES)
    is_padding = stated_bytes > 0 and (len(after) < _CHUNK.size or not any(after))
    if is_padding or _is_metadata(after, rest_bytes - stated_bytes):
        return DataChunk(start, stated_bytes, stated_bytes, is_cut_off=False)
    return DataChunk(start, stated_bytes, rest_bytes, is_cut_off=False)


def _is_metadata(after: bytes, left_bytes: int) -> bool:
    """Whether another chunk or a tag begins here, perhaps after a byte of padding."""
    if re.match(rb"\0?(ID3|TAG|APETAGEX|LIST)", after):
        return True
    chunk = re.match(rb"\0?[ -~]{4}(.{4})", after, re.DOTALL)
    return chunk is not None and int.from_bytes(chunk[1], "little") <= left_bytes


def _bytes_at(file: IO[bytes], place: int, count: int) -> bytes:
    file.seek(place)
    return file.read(count)


def is_sound(path: Path) -> bool:
    try:
        with MendedSoundFile(path) as file, soundfile.SoundFile(file) as sound:
            return bool(sound.format != "MP3")  # Its decoder finds frames in anything.
    except soundfile.SoundFileError:
        return False


class MendedSoundFile(io.FileIO):
    """A file in which a WAV header states the true size of the sound."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.name = ""  # soundfile would go by the suffix.
        self.data = data_chunk(self, path.stat().st_size)
        self.seek(0)

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        """Seeks, or stays in place on an error.

        libsndfile seeks by any size that a header states, and an error in its callback prints a traceback.
        """
        try:
            return super().seek(offset, whence)
        except OSError:
            return self.tell()

    def readinto(self, buffer: Any) -> int:
        place = self.tell()
        count = super().readinto(buffer) or 0
        if self.data:
            size_field = min(self.data.size_bytes, 2**32 - 1).to_bytes(4, "little")
            for index, byte in enumerate(size_field, self.data.start - len(size_field) - place):
                if 0 <= index < count:
                    memoryview(buffer)[index] = byte
        return count
