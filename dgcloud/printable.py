"""Text from models, logs and farms, made safe for a terminal."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Shows control characters as escapes, so that they cannot move the cursor or recolour the screen."""
    return _CONTROL.sub(lambda control: control[0].encode("unicode_escape").decode(), text)


def without_passwords(text: str) -> str:
    """The address of a mirror or a proxy may carry credentials."""
    return re.sub(r"://[^/\s]+@", "://***@", text)
