"""Reads a document that lives under version control, where people edit and merge it."""

from pathlib import Path

from dgcloud.errors import UsageError
from dgcloud.schema.stored import MAX_STORED_BYTES, Stored, parse_stored
from dgcloud.text import read_text


def read_committed(kind: type[Stored], path: Path, remedy: str) -> Stored:
    if not path.is_file() or path.stat().st_size > MAX_STORED_BYTES:
        raise UsageError(f"{path} is not a file of at most {MAX_STORED_BYTES >> 20} MiB.", remedy)
    text = read_text(path)
    if "\n<<<<<<<" in text:
        raise UsageError(f"{path} is damaged (it holds an unresolved merge conflict).", remedy)
    return parse_stored(kind, text, path, remedy)
