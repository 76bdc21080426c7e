"""Tells where a decoder would give only part of a recording, and report no error."""

import os
import re
import struct
from pathlib import Path
from typing import IO, Any

from dgcloud.suite.data import mp3_lengths, sound_opening

_OGG_PAGE = re.compile(rb"OggS\0.{9}(?P<stream>.{4})", re.DOTALL)
_OGG_PAGE_BYTES = 1 << 16
_CAF_CHUNK = struct.Struct(">4sq")
_CAF_HEADER_BYTES = 8
_CORRECTED_SIZE = re.compile(r": (\d+) \(should be (\d+)\)")
_HEADER_BYTES = 128
"""Writers disagree on how much of the header a size counts."""


def stops_early(sound: Any, path: Path) -> bool:
    """Whether the file holds more sound than libsndfile would read."""
    with path.open("rb") as file:
        if sound.format == "MP3":
            return mp3_lengths.outlasts_stated_length(path)
        if sound.subtype.startswith("MPEG"):  # In a WAV file, where its length is only estimated.
            return True
        if sound.format == "OGG":
            return _is_chained(file)
        is_tagged = file.read(len(mp3_lengths.ID3)) == mp3_lengths.ID3
        return sound.format != "FLAC" and is_tagged  # It would lose as many bytes as the tag has.


def is_cut_off(sound: Any, path: Path, count: int) -> bool:
    """Whether the file states more than the `count` samples that it held. `sound_opening` judges a plain WAV."""
    if sound.format == "MP3":
        return count < sound.frames and mp3_lengths.states_length(path)
    if sound.format in ("AIFF", "AU", "RF64", "W64"):
        sizes = _CORRECTED_SIZE.findall(sound.extra_info)
        return any(int(held) + _HEADER_BYTES < int(stated) < sound_opening.UNKNOWN_SIZE for stated, held in sizes)
    return False


def is_cut_off_caf(path: Path) -> bool:
    """Whether it is a truncated CAF file.

    libsndfile refuses such a file, but FFmpeg would read what there is. A size of -1 means "to the end".
    """
    size_bytes = path.stat().st_size
    with path.open("rb") as file:
        if not file.read(_CAF_HEADER_BYTES).startswith(b"caff"):
            return False
        while len(head := file.read(_CAF_CHUNK.size)) == _CAF_CHUNK.size:
            name, stated_bytes = _CAF_CHUNK.unpack(head)
            is_short = stated_bytes > size_bytes - file.tell()
            if name == b"data" or is_short or stated_bytes <= 0:
                return bool(is_short)
            file.seek(stated_bytes, os.SEEK_CUR)
    return False


def _is_chained(file: IO[bytes]) -> bool:
    """Whether an Ogg file holds several streams.

    A recorder that is paused, or a radio stream, starts a new Ogg stream in the same file.
    """
    first = _OGG_PAGE.findall(file.read(_OGG_PAGE_BYTES))
    file.seek(max(0, file.seek(0, os.SEEK_END) - _OGG_PAGE_BYTES))
    return first[:1] != _OGG_PAGE.findall(file.read())[-1:]
