"""The right class of each sample of a data set."""

import csv
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.schema.tensors import Array
from dgcloud.suite.config.paths import shown
from dgcloud.suite.data import limits, tensor_files
from dgcloud.suite.files import require_file
from dgcloud.text import read_text

Rows = dict[int, list[str]]
"""The cells of each line, by its number."""

_NUMBER = re.compile(r"\+?[0-9]{1,9}(\.0*(e\+?0*[0-9])?)?|[0-9]\.[0-9]+e\+0*[1-8]", re.IGNORECASE)
_FILE_AND_LABEL = re.compile(r"\"?(.+?)\"?\s*[\s,;]\s*\"?([^\s,;\"]+)\"?")
_HEADING = re.compile(r"(?:label|class|category|target|truth|ground.?truth)(?:e?s)?(?:.?(?:id|index|name))?|y", re.I)
_LINE_CHARS = 1000
_MAX_COLUMNS = 32


def read_labels(path: Path, classes_path: Path | None, samples: list[Path], where: str) -> list[int]:
    """Lines are in the samples' order, or one of their columns names the `samples` files."""
    _require_small_file(path, where)
    if not tensor_files.is_raw(path):
        return class_numbers(tensor_files.read_array(path, None, where), f"{where}: {shown(path)}")
    classes: dict[str, int] = {}
    if classes_path:
        _require_small_file(classes_path, where)
        for number, name in _lines(classes_path).items():
            classes.setdefault(name, number - 1)
    labels = _labels(_lines(path), samples, classes, shown(path))
    return [_class_of(text, classes, f"{shown(path)}, line {number}") for number, text in labels]


def names_files(path: Path, samples: Sequence[Path]) -> bool:
    """Whether labels that `read_labels` took are matched with the samples by name, and not by their order."""
    if not tensor_files.is_raw(path):
        return False
    lines = _lines(path)
    if all(_is_class(line, {}) for line in lines.values()):
        return False
    return _naming_files(list(_tables(lines)), samples) is not None


def class_numbers(array: Array, label: str) -> list[int]:
    if array.dtype.kind not in "iu" or array.squeeze().ndim > 1 or (array < 0).any():
        raise UsageError(
            f"{label} holds {array.dtype} {list(array.shape)}, not class numbers.",
            "Give one integer for each sample, from 0; take the argmax of one-hot rows.",
        )
    return [int(label) for label in array.flat]


def _require_small_file(path: Path, where: str) -> None:
    label = f"{where}: {shown(path)}"
    require_file(path, label)
    limits.check_label_file(path.stat().st_size, label)


def _lines(path: Path) -> dict[int, str]:
    """By line number, without blank lines, and without the quotes and empty last cells that a spreadsheet adds."""
    lines = (line.strip().rstrip(",; \t") for line in unicodedata.normalize("NFKC", read_text(path)).split("\n"))
    return {number: re.sub(r'^"([^"]*)"$', r"\1", line) for number, line in enumerate(lines, 1) if line}


def _labels(
    lines: Mapping[int, str], samples: Sequence[Path], classes: Mapping[str, int], source: str
) -> list[tuple[int, str]]:
    """Each sample's label, with the number of its line."""
    if all(_is_class(line, classes) for line in lines.values()):
        return list(lines.items())
    tables = list(_tables(lines))
    if named := _naming_files(tables, samples):
        rows, files = named
        numbers = _lines_of(samples, rows, files, source)
        column = _label_column(rows, numbers, files, classes, source)
        return [(number, _cell(rows[number], column)) for number in numbers]
    for rows in [*tables[:-1], {number: [line] for number, line in lines.items()}]:
        first, *rest = rows
        has_heading = any(_HEADING.fullmatch(cell) and not _is_class(cell, classes) for cell in rows[first])
        numbers = rest if has_heading else [first, *rest]
        column = _label_column(rows, numbers, None, classes, source)
        if all(_is_class(_cell(rows[number], column), classes) for number in numbers):
            return [(number, _cell(rows[number], column)) for number in numbers]
    return [(number, lines[number]) for number in numbers]


def _tables(lines: Mapping[int, str]) -> Iterator[Rows]:
    """Each way in which the lines may be columns. The last allows a file's name to have any separator in it."""
    short = {number: line[:_LINE_CHARS] for number, line in lines.items()}
    for separator in "\t;, ":
        if all(separator in line for line in short.values()):
            rows = {number: _cells(line, separator) for number, line in short.items()}
            if separator != " " or len(set(map(len, rows.values()))) == 1:  # Or some names have spaces in them.
                yield rows
    pairs = {number: _FILE_AND_LABEL.fullmatch(line) for number, line in short.items()}
    yield {number: list(pair.groups()) for number, pair in pairs.items() if pair}


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line.replace("\r", "")], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells[:_MAX_COLUMNS]]


def _cell(row: Sequence[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def _as_path(text: str) -> PurePosixPath:
    return PurePosixPath(unicodedata.normalize("NFKC", text).replace("\\", "/"))


def _naming_files(tables: Sequence[Rows], samples: Sequence[Path]) -> tuple[Rows, int] | None:
    """The table and column that name the most samples. Whole names settle a tie, as a stem may be a mere number."""
    paths = [_as_path(sample.name) for sample in samples]
    names, stems = {path.name for path in paths}, {path.stem for path in paths}
    best, best_score = None, (0, 0)
    for rows in tables if samples else ():
        for column in range(max(map(len, rows.values()), default=0)):
            listed = [_as_path(_cell(row, column)) for row in rows.values()]
            score = len(stems & {path.stem for path in listed}), len(names & {path.name for path in listed})
            if score > best_score:
                best, best_score = (rows, column), score
    return best


def _lines_of(samples: Sequence[Path], rows: Rows, column: int, source: str) -> list[int]:
    """A listed name may have another suffix and other folders. Among namesakes, the closest in those is meant."""
    by_stem = defaultdict(list)
    for number, row in rows.items():
        listed = _as_path(_cell(row, column))
        by_stem[listed.stem].append((number, listed))
    numbers = []
    folders: dict[int, Path] = {}
    for sample in samples:
        path = _as_path(sample.as_posix())
        likeness = {number: _likeness(path, listed) for number, listed in by_stem[path.stem]}
        if not likeness:
            raise UsageError(f"{source} has no line for {sample.name}.", "Add its name and its class.")
        best = max(likeness.values())
        first, *others = (number for number in likeness if likeness[number] == best)
        if rivals := [number for number in others if rows[number] != rows[first]]:
            raise UsageError(
                f"{source}: lines {first} and {rivals[0]} could both be for {shown(sample)}.",
                "Keep one, or give each file's folder too.",
            )
        if folders.setdefault(first, sample.parent) != sample.parent:
            raise UsageError(
                f"{source}: line {first} could be for {shown(sample)}, or for its namesake in {shown(folders[first])}.",
                "Give each file a line of its own, with its folder.",
            )
        numbers.append(first)
    return numbers


def _likeness(sample: PurePosixPath, listed: PurePosixPath) -> tuple[int, bool]:
    shared_folders = 0
    for ours, theirs in zip(reversed(sample.parent.parts), reversed(listed.parent.parts), strict=False):
        if ours != theirs:
            break
        shared_folders += 1
    return shared_folders, sample.suffix == listed.suffix


def _label_column(
    rows: Rows, numbers: Sequence[int], files: int | None, classes: Mapping[str, int], source: str
) -> int:
    """Failing any that holds only classes, the likeliest, whose first bad cell is then named."""
    top_number, top = next(iter(rows.items()))
    columns = [column for column in range(max(2, *map(len, rows.values()))) if column != files]
    usable = [
        column for column in columns if all(_is_class(_cell(rows[number], column), classes) for number in numbers)
    ]
    headed = [column for column in columns if top_number not in numbers and _HEADING.fullmatch(_cell(top, column))]
    chosen = [column for column in headed if column in usable] or headed or usable or columns[:1]
    readings = {tuple(_number_of(_cell(rows[number], column), classes) for number in numbers) for column in chosen}
    if len(readings) > 1 and set(chosen) <= set(usable):
        raise UsageError(
            f"{source}: columns {chosen[0] + 1} and {chosen[1] + 1} could both be the classes.",
            "Remove one, or add a first line of headings in which only the right one is `label`.",
        )
    return chosen[0]


def _is_class(text: str, classes: Mapping[str, int]) -> bool:
    return _number_of(text, classes) is not None


def _number_of(text: str, classes: Mapping[str, int]) -> int | None:
    if text in classes:
        return classes[text]
    if _NUMBER.fullmatch(text) and float(text).is_integer():  # numpy.savetxt writes 3 as 3.000e+00.
        return int(float(text))
    return None


def _class_of(text: str, classes: Mapping[str, int], where: str) -> int:
    if (number := _number_of(text, classes)) is not None:
        return number
    if classes:
        raise UsageError(f"{where}: '{text[:80]}' is not in the `classes` file.", did_you_mean(text[:80], classes))
    raise UsageError(
        f"{where}: '{text[:80]}' is not a class number.",
        "Write one number a line, from 0; for names, give the data set a `classes` file too.",
    )
