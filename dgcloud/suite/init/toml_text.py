"""Writes dgcloud.toml the way a person would: one input a line, with comments."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dgcloud.farms.registry import spec_of
from dgcloud.printable import printable
from dgcloud.suite.config.places import toml_key, toml_value

_COMMENT_COLUMN = 48

_NO_MODELS = """\
# [[models]]
# file = "model.onnx"
# inputs.pixels = { shape = [1, 3, 224, 224], range = [0, 1] }
"""
_MORE = """\
# More that a model can have:
# baseline = "release/model.onnx"               # measured interleaved with `file`, for --gate
# inputs.NAME = { file = "input.npy" }          # or range = [0, 1], values = [...], constant = 0
# outputs.NAME = { file = "golden.npy", atol = 1e-4 }
"""
_BUILDS = """\
[runtimes."llama.cpp"]
# archive = "llama-bNNNN-bin-android-arm64.tar.gz"  # for phones, from llama.cpp's releases
# host = "/opt/llama.cpp/lib"                   # the folder of a build for this computer
"""
_SETTINGS = """\
[timing]
# num_runs = 50                                 # at least this many inferences,
# min_secs = 1.0                                # for at least this long,
# max_secs = 150                                # but no longer than this

[gate]
# tolerance_percent = 2                         # a slow-down that never blocks
# limit_percent = 10                            # a slow-down that never passes
# detect_percent = 5                            # a smaller one to catch against a baseline, with more jobs
# max_median_ms = 30

[budget]
# max_device_minutes = 120                      # a run that would need more does not start
"""


@dataclass
class Draft:
    """A `[[models]]` entry to be written. A value of None is left out."""

    keys: dict[str, Any]
    commented: dict[str, Any] = field(default_factory=dict)
    """Written as comments, for the user to finish."""
    notes: dict[str, str] = field(default_factory=dict)
    """Comments at the end of a line, by its key, such as `name` or `inputs.pixels`."""
    warnings: list[str] = field(default_factory=list)
    is_unfinished: bool = False
    """The user has been told what it lacks, so it is not worth trying."""
    needs_builds: bool = False


def config_text(drafts: Sequence[Draft], farm: str, folder: Path) -> str:
    models = ["\n".join(_model_lines(draft, folder)) + "\n" for draft in drafts]
    blocks = [
        "# What dgcloud measures, and on which phones. Paths are relative to this file.\n",
        *(models or [_NO_MODELS]),
        _MORE,
        *([_BUILDS] if any(draft.needs_builds for draft in drafts) else []),
        f'[devices.pixel-set]\nfarm = "{farm}"\n{spec_of(farm).init_text}',
        _SETTINGS,
    ]
    return "\n".join(blocks)


def _model_lines(draft: Draft, folder: Path) -> Iterator[str]:
    keys = _with_relative_paths(draft.keys, folder)
    sequences = keys.pop("sequences", [])
    yield "[[models]]"
    for key, line in _assignments(keys):
        yield _with_note(line, draft.notes.get(key, ""))
    for key, line in _assignments(_with_relative_paths(draft.commented, folder)):
        yield _with_note(f"# {line}", draft.notes.get(key, ""))
    for sequence in sequences:
        yield "\n[[models.sequences]]"
        for _, line in _assignments(_with_relative_paths(sequence, folder)):
            yield line


def _with_note(line: str, note: str) -> str:
    note = " ".join(printable(note).split())
    if not note:
        return line
    return f"{line.ljust(_COMMENT_COLUMN - 2)}  # {note}"


def _assignments(table: dict[str, Any], spread: bool = True) -> Iterator[tuple[str, str]]:
    """Pairs of an unquoted key and its line. A table of tables is spread over several lines, as dotted keys."""
    for key, value in table.items():
        if spread and key in ("companions", "inputs", "outputs", "dataset"):
            for name, line in _assignments(value, spread=key == "dataset"):
                yield f"{key}.{name}", f"{key}.{line}"
        elif value is not None:
            yield key, f"{toml_key(key)} = {toml_value(value)}"


def _with_relative_paths(value: Any, folder: Path) -> Any:
    if isinstance(value, dict):
        return {key: _with_relative_paths(item, folder) for key, item in value.items()}
    return _relative(value, folder) if isinstance(value, Path) else value


def _relative(path: Path, folder: Path) -> str:
    """The path from `folder`. It stays absolute if the two share only the root, or are on different drives."""
    if path.parts[:2] != folder.parts[:2]:
        return path.as_posix()
    relative = Path(os.path.relpath(path, folder)).as_posix()
    return f"./{relative}" if relative.startswith("~") else relative
