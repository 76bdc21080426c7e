"""Java's `.properties` syntax, as in `gradle.properties`."""

import re
from collections.abc import Iterator

_BLANKS = " \t\f"
_PAIR = re.compile(r"((?:\\.|[^\\=: \t\f])*)[ \t\f]*[=:]?[ \t\f]*(.*)", re.DOTALL)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.?)", re.DOTALL)
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}


def parse_properties(content: bytes) -> dict[str, str]:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode("latin-1")
    pairs = filter(None, map(_PAIR.match, _logical_lines(text)))
    return {_unescape(pair[1]): _unescape(pair[2]) for pair in pairs}


def _logical_lines(text: str) -> Iterator[str]:
    begun = ""
    for line in [*re.split(r"\r\n|\r|\n", text), ""]:
        line = line.lstrip(_BLANKS)
        if not begun and line[:1] in ("", "#", "!"):
            continue
        trailing_backslashes = len(line) - len(line.rstrip("\\"))
        if trailing_backslashes % 2:  # The last one is not escaped, so the line continues.
            begun += line[:-1]
        else:
            yield begun + line
            begun = ""


def _unescape(text: str) -> str:
    units = _ESCAPE.sub(lambda match: _character(match[1]), text)
    return units.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # Joins surrogate pairs.


def _character(escape: str) -> str:
    if len(escape) > 1:  # uXXXX
        return chr(int(escape[1:], 16))
    return _CONTROLS.get(escape, escape)
