"""The `.logcat` files that Android Studio exports: one JSON document, but as large as any log."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator

from pydantic import Field

from dgcloud.logs import json_text, limits
from dgcloud.schema.base import Document

_MESSAGES = re.compile(rb'"logcatMessages"\s*:\s*\[')
_SEPARATOR = re.compile(r"[\s,]*")
_LEVELS = {"VERBOSE": "V", "DEBUG": "D", "INFO": "I", "WARN": "W", "ERROR": "E", "ASSERT": "A"}


class _Header(Document):
    level: str = Field("INFO", alias="logLevel")
    pid: int = 0
    tag: str = ""


class _Message(Document):
    header: _Header
    message: str


def messages_start(head: bytes) -> int | None:
    """Where the first message begins, or None for a file of another kind."""
    opening = _MESSAGES.search(head)
    return opening.end() if opening else None


def as_logcat(chunks: Iterable[bytes], source: str) -> Iterator[bytes]:
    """The messages that `chunks` begins with, in logcat's brief format."""
    text = ""
    for more in codecs.iterdecode(chunks, "utf-8", "ignore"):
        messages, text = _whole_messages(text + more, source)
        yield "".join(map(_brief, messages)).encode(errors="replace")
        if text.startswith("]"):
            return
        if len(text) > limits.LINE_BYTES:
            break
    raise json_text.damaged(source, f"a message begins {text[:60]!r}" if text else "its list of messages has no end")


def _whole_messages(text: str, source: str) -> tuple[list[_Message], str]:
    """The messages that are complete in `text`, and the text after them."""
    decoder = json.JSONDecoder(strict=False)
    position = 0
    messages: list[_Message] = []
    while True:
        if separator := _SEPARATOR.match(text, position):
            position = separator.end()
        try:
            value, position = decoder.raw_decode(text, position)
        except RecursionError as error:
            raise json_text.too_deep(source) from error
        except ValueError:
            return messages, text[position:]
        messages.append(json_text.validate(_Message, value, source))


def _brief(message: _Message) -> str:
    header = message.header
    prefix = f"{_LEVELS.get(header.level.upper(), 'I')}/{header.tag}({header.pid}): "
    return "".join(f"{prefix}{line}\n" for line in message.message.split("\n"))
