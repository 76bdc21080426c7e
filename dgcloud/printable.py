"""Text from models, logs and farms, made safe for a terminal."""

import re
from typing import Literal

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# GitHub Actions obeys a line that starts with `::`. It, Azure Pipelines and TeamCity obey `##NAME[` anywhere.
_CI_COMMAND = re.compile(r"^[^\S\n]*+:(?=:)|##(?:vso|teamcity)?\[", re.MULTILINE | re.IGNORECASE)
_ESCAPES = {"backslash": "\\{character}", "json": "\\u{code:04x}", "markup": "&#{code};"}

Escape = Literal["backslash", "json", "markup"]


def printable(text: str) -> str:
    """Shows control characters as escapes, so that they cannot move the cursor or recolour the screen."""
    return _CONTROL.sub(lambda control: control[0].encode("unicode_escape").decode(), text)


def without_ci_commands(text: str, escape: Escape = "backslash") -> str:
    """Escapes one character of anything that a CI service would obey in a job's output."""

    def escaped(command: re.Match[str]) -> str:
        character = command[0][-1]
        return command[0][:-1] + _ESCAPES[escape].format(character=character, code=ord(character))

    return _CI_COMMAND.sub(escaped, text)


def without_passwords(text: str) -> str:
    """The address of a mirror or a proxy may carry credentials."""
    return re.sub(r"://[^/\s]+@", "://***@", text)
