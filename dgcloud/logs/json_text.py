"""JSON from files and from logs, within the limits."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from dgcloud.errors import UsageError
from dgcloud.logs import limits

Model = TypeVar("Model", bound=BaseModel)

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|[\[\]{}]')
_SURROGATE = re.compile(r"\\u[dD]")
_DEPTH_CHANGES = {"[": 1, "{": 1, "]": -1, "}": -1}
_DECODER = json.JSONDecoder(strict=False)


class DamagedJson(UsageError):
    """It is cut off, or is not what its tool writes."""


def decode_start(text: str, where: str) -> tuple[Any, str]:
    """The value at the start of `text`, and what follows it. Raises ValueError for what is not JSON."""
    start = len(text) - len(text.lstrip())
    for depth in _depths(text, 0):
        if depth > limits.JSON_DEPTH:
            raise too_deep(where)
        if depth <= 0:
            break
    value, end = _DECODER.raw_decode(text, start)
    if _SURROGATE.search(text, start, end):
        # Half of a surrogate pair is valid JSON, but could never be written out. Encoding it raises ValueError now.
        json.dumps(value, ensure_ascii=False).encode()
    return value, text[end:].strip()


def gather(messages: Iterable[str], where: str) -> str:
    """Joins messages until the object or array that the first one opens is closed, or the messages run out."""
    lines = []
    depth = size = 0
    for message in messages:
        lines.append(message)
        size += len(message)
        if size > limits.DOCUMENT_BYTES:
            raise too_large(where, limits.DOCUMENT_BYTES)
        for depth in _depths(message, depth):  # noqa: B020 - each line goes on from the depth of the last.
            if depth <= 0:
                return "\n".join(lines)
    return "\n".join(lines)


def validate(model: type[Model], value: Any, where: str) -> Model:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "the document"
        raise damaged(where, f"{field}: {first['msg']}") from error


def damaged(where: str, reason: str) -> DamagedJson:
    return DamagedJson(f"{where} is cut off or damaged ({reason}).", "Use the file as the tool wrote it.")


def too_deep(where: str) -> UsageError:
    return limits.exceeded(where, f"its JSON is nested more than {limits.JSON_DEPTH} deep")


def too_large(where: str, limit_bytes: int) -> UsageError:
    return limits.exceeded(where, f"a JSON document is larger than {limit_bytes // limits.MIB} MiB")


def _depths(text: str, depth: int) -> Iterator[int]:
    for token in _STRING_OR_BRACKET.finditer(text):
        if change := _DEPTH_CHANGES.get(token[0]):
            depth += change
            yield depth
