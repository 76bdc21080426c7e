"""Searches a model's file for the names that its format stores as plain text."""

from collections.abc import Sequence
from pathlib import Path

from ahocorasick_rs import BytesAhoCorasick, MatchKind

_CHUNK_BYTES = 1 << 16  # For a larger one, malloc would ask the system for new pages each time.


def marks_in(path: Path, marks: Sequence[bytes]) -> set[bytes]:
    """Reads in chunks: searching a mapped file would make the process as large as the model."""
    present: set[bytes] = set()
    # Only a leftmost search uses SIMD, which makes it many times faster than `in` on weights.
    search = BytesAhoCorasick(marks, matchkind=MatchKind.LeftmostFirst)
    overlap_bytes = max(map(len, marks))
    window = b""
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            window = window[-overlap_bytes:] + chunk
            present.update(marks[index] for index, _, _ in search.find_matches_as_indexes(window))
    return present
