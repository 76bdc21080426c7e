"""Opens a stored document, whose format number says whether this release can."""

import contextlib
import json
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from dgcloud import atomic
from dgcloud.errors import UsageError
from dgcloud.schema.base import Document

Stored = TypeVar("Stored", bound=Document)

MAX_STORED_BYTES = 512 << 20


class NewerFormat(UsageError):
    """The document may be sound, so it must not be replaced."""


def read_stored(kind: type[Stored], path: Path, source: object, remedy: str) -> Stored:
    return parse_stored(kind, stored_bytes(path, source, remedy), source, remedy)


def stored_bytes(path: Path, source: object, remedy: str) -> bytes:
    if path.stat().st_size > MAX_STORED_BYTES:
        raise UsageError(f"{source} is over the limit of {MAX_STORED_BYTES >> 20} MiB for a stored file.", remedy)
    return atomic.patiently(path.read_bytes)


def parse_stored(kind: type[Stored], content: str | bytes, source: object, remedy: str) -> Stored:
    """`remedy` is for a damaged file."""
    with contextlib.suppress(ValidationError):
        stored = kind.model_validate_json(content)
        refuse_newer(kind, vars(stored), source)
        return stored
    try:  # The standard parser is slower, but it reads other encodings and words its errors better.
        document = json.loads(content)
        refuse_newer(kind, document, source)
        return kind.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc'])) or 'the document'}: {first['msg']}"
    except (ValueError, RecursionError) as error:
        problem = str(error)
    raise UsageError(f"{source} is damaged ({problem}).", remedy)


def refuse_newer(kind: type[Document], document: object, source: object) -> None:
    known = kind.model_fields["format"].default
    stated = document.get("format") if isinstance(document, dict) else None
    if isinstance(stated, int) and stated > known:
        raise NewerFormat(
            f"{source} is in format {stated}; this dgcloud reads up to format {known}.", "Upgrade dgcloud."
        )
