"""A configuration's text, and where in it each key stands, so that an error can name the line."""

import json
import re
import tomllib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from dgcloud.errors import UsageError
from dgcloud.schema.marks import path_keys
from dgcloud.suite.config import confinement
from dgcloud.suite.config.paths import shown
from dgcloud.text import decode, tidy, unreadable

Keys = tuple[str | int, ...]

MAX_CONFIG_BYTES = 64 << 20
MAX_KEY_PARTS = 32
"""tomllib's memory grows with the square of a dotted key's parts: 20,000 take 1.6 GB."""
BACKSLASH_ADVICE = "In double quotes a backslash starts an escape: write paths with / or with each backslash doubled."

_KEY = r"""(?:[\w-]++|"(?:[^"\\]|\\.)*+"|'[^']*+')"""
_DOTTED = rf"{_KEY}(?:\s*+\.\s*+{_KEY})*+"
_HEADER = re.compile(rf"\s*+\[(\[?)\s*+({_DOTTED})\s*+\]\]?\s*+(?:#.*)?$")
_ASSIGNMENT = re.compile(rf"\s*+({_DOTTED})\s*+=")
_LONG_KEY = re.compile(rf"(?:^|[\[{{,])[ \t]*+(?:{_KEY}[ \t]*+\.[ \t]*+){{{MAX_KEY_PARTS}}}", re.MULTILINE)
_ESCAPE = re.compile(r"\\(\\|u[0-9a-fA-F]{4})?")
# Searched for in the parser's reason, followed by the line.
_SYNTAX_ADVICE = {
    r"\n\s*```": "Remove the code fence.",
    r"\n\s*//": "Remove the // comment.",
    "[\u00a0\u200b\u3000]": "The line holds a no-break or invisible space, as from a web page. Type it again.",
    "[\u201c\u201d\u2018\u2019]": "Replace the curly quotes with straight ones.",
    r"\\": BACKSLASH_ADVICE,
    "^Invalid value": 'Text needs straight quotes, as in name = "value"; true and false are lower case.',
    "^Cannot overwrite": "The key is set twice; keep one.",
    "^Cannot declare": "The table appears twice; merge the two. Each model's table starts with [[models]].",
    "^Invalid initial character": "An inline table { ... } must be on one line, without a comma at its end.",
    "^Expecting property name|^Illegal trailing": "A key needs double quotes, and the last item takes no comma.",
}


@dataclass(frozen=True)
class ConfigText:
    path: Path
    text: str

    @classmethod
    def read(cls, path: Path) -> Self:
        confinement.check_argument(path, shown(path))
        if not path.exists():
            raise UsageError(f"{shown(path)} does not exist.", "Check the path. `dgcloud init` writes a configuration.")
        try:
            with path.open("rb") as file:
                content = file.read(MAX_CONFIG_BYTES + 1)  # A pipe states no size.
        except OSError as error:
            raise unreadable(path, error) from error
        if len(content) > MAX_CONFIG_BYTES:
            raise UsageError(
                f"{shown(path)} is over the {MAX_CONFIG_BYTES >> 20} MiB limit for a configuration.",
                "Keep large tensors in .npy files.",
            )
        return cls(path, tidy(decode(content, shown(path))))

    @property
    def is_json(self) -> bool:
        suffix = self.path.suffix.lower()
        return suffix == ".json" or (suffix != ".toml" and self.text.lstrip().startswith("{"))

    def parse(self) -> dict[str, Any]:
        name = shown(self.path)
        if not self.is_json and (long_key := _LONG_KEY.search(self.text)):
            line = self.text.count("\n", 0, long_key.start()) + 1
            raise UsageError(f"{name}, line {line}: a key has more than {MAX_KEY_PARTS} parts.", "Check its dots.")
        try:
            data = json.loads(self.text) if self.is_json else tomllib.loads(_with_literal_paths(self.text))
        except json.JSONDecodeError as error:
            raise self._syntax_error(error.msg, error.lineno) from error
        except tomllib.TOMLDecodeError as error:
            if placed := re.fullmatch(r"(.*) \(at line (\d+), column \d+\)", str(error), re.DOTALL):
                raise self._syntax_error(placed[1], int(placed[2])) from error
            last_line = self.text.rstrip().count("\n") + 1
            raise self._syntax_error(str(error), last_line) from error
        except (RecursionError, ValueError) as error:
            raise UsageError(f"{name} has a value too deep or too long to read.", "Use a .npy file for it.") from error
        if not isinstance(data, dict):
            raise UsageError(f"{name} is not a JSON object.", "Give a dgcloud.toml or one DepthGauger config.")
        return data

    def _syntax_error(self, reason: str, line: int) -> UsageError:
        evidence = "\n".join([reason, self.text.split("\n")[line - 1]])
        advice = (advice for pattern, advice in _SYNTAX_ADVICE.items() if re.search(pattern, evidence))
        return UsageError(
            f"{shown(self.path)}, line {line}: not valid {'JSON' if self.is_json else 'TOML'}: {reason}.",
            next(advice, "Check the quotes, commas and brackets there.") if self.text.strip() else "The file is empty.",
        )

    def line_of(self, keys: Keys) -> int | None:
        """The first line that spells out the most of `keys`."""
        for depth in range(len(keys), 0, -1):
            if line := self._lines.get(keys[:depth]):
                return line
        return None

    @cached_property
    def _lines(self) -> dict[Keys, int]:
        """tomllib keeps no positions, hence this scan."""
        lines: dict[Keys, int] = {}
        table: Keys = ()
        array_lengths: dict[Keys, int] = {}
        for number, line in enumerate([] if self.is_json else self.text.split("\n"), 1):
            if header := _HEADER.match(line):
                table = here = _enter(_split(header[2]), bool(header[1]), array_lengths)
            elif assignment := _ASSIGNMENT.match(line):
                here = table + _split(assignment[1])
            else:
                continue
            for depth in range(len(here), 0, -1):
                lines.setdefault(here[:depth], number)
        return lines


@dataclass(frozen=True)
class Place:
    """A key of a configuration, which may be absent from it. Prints as `dgcloud.toml, line 7: models[0].file`."""

    source: ConfigText
    keys: Keys = ()

    def at(self, *keys: str | int) -> "Place":
        return Place(self.source, self.keys + keys)

    def __str__(self) -> str:
        line = self.source.line_of(self.keys)
        dotted = "".join(f"[{key}]" if isinstance(key, int) else f".{toml_key(key)}" for key in self.keys)
        text = shown(self.source.path)
        if line:
            text += f", line {line}"
        if dotted:
            text += f": {dotted[1:]}"
        return text


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_value(name)


def toml_value(value: Any) -> str:
    """On one line. A table's keys whose value is None are left out."""
    if isinstance(value, dict):
        pairs = (f"{toml_key(key)} = {toml_value(item)}" for key, item in value.items() if item is not None)
        return f"{{ {', '.join(pairs)} }}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")  # JSON's values are TOML's, but for DEL.


def _with_literal_paths(text: str) -> str:
    r"""TOML reads "models\new.onnx" with a line break in it. No path has one, so the backslash is kept instead."""
    if "\\" not in text:
        return text
    from dgcloud.suite.config.tables import ConfigFile  # Slow to import, and `history` reads only its own table.

    def doubled(path: re.Match[str]) -> str:
        return _ESCAPE.sub(lambda escape: escape[0] if escape[1] else "\\\\", path[0])

    keys = "|".join(sorted(path_keys(ConfigFile)))
    return re.sub(rf'\b(?:{keys})[ \t]*=[ \t]*"[^"\n]*"(?=[ \t]*(?:[,}}#\n]|$))', doubled, text)


def _split(dotted: str) -> Keys:
    return tuple(key.strip("\"'") for key in re.findall(_KEY, dotted))


def _enter(header: Keys, appends: bool, array_lengths: dict[Keys, int]) -> Keys:
    """A header's full path, with the index of each array of tables on the way."""
    path: Keys = ()
    for depth, key in enumerate(header, 1):
        path += (key,)
        if appends and depth == len(header):
            array_lengths[path] = array_lengths.get(path, 0) + 1
        if path in array_lengths:
            path += (array_lengths[path] - 1,)
    return path
