"""Splits a text file of labels into rows and columns, and finds its headings."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dgcloud.suite.data.classes import whole_number
from dgcloud.suite.data.sample_names import written_name

_LABEL_HEADING = re.compile(
    r"(?:true.?)?(?:label|class|category|target|truth|ground.?truth)(?:e?s)?(?:.?(?:id|idx|index|name))?|y(?:.?true)?",
    re.IGNORECASE,
)
_NAME_HEADING = re.compile(r"(?:file|image|img|photo|sample)s?(?:.?(?:name|path|id))?|name|path|id", re.IGNORECASE)
_INDEX_HEADING = re.compile(r"|unnamed: 0(?:\.[0-9])?|index|idx|level_0|row|no\.?", re.IGNORECASE)
_NAME_AND_LABEL = re.compile(r"(.{1,500}?\.[A-Za-z]\w{1,3})[\s,;:]+(.+)")
_NO_SEPARATOR = "\x1f"
_MAX_TITLE_ROWS = 10
_MAX_COLUMNS = 64


class Row(NamedTuple):
    line: int
    cells: Sequence[str]


class Column(NamedTuple):
    number: int
    """From 1."""
    heading: str | None
    cells: Sequence[str]

    @property
    def is_headed_label(self) -> bool:
        return self._is_headed(_LABEL_HEADING)

    @property
    def is_headed_index(self) -> bool:
        return self._is_headed(_INDEX_HEADING)

    @property
    def has_file_names(self) -> bool:
        return any(map(is_file_name, self.cells))

    @property
    def is_numeric(self) -> bool:
        return all(whole_number(cell) is not None for cell in self.cells)

    def counts_rows(self, first: int, *, shuffled: bool = False) -> bool:
        if not self.is_numeric:
            return False
        numbers = [whole_number(cell) or 0 for cell in self.cells]
        return (sorted(numbers) if shuffled else numbers) == list(range(first, first + len(numbers)))

    def _is_headed(self, pattern: re.Pattern[str]) -> bool:
        return self.heading is not None and pattern.fullmatch(self.heading.lstrip("# ")) is not None


@dataclass(frozen=True)
class Table:
    lines: Sequence[int]
    """The number of each row's line."""
    columns: Sequence[Column]
    unknown_heading: Row | None
    """A row that was taken for a heading only because it holds no label and no sample's name."""


def is_file_name(cell: str) -> bool:
    return "." in cell and bool(written_name(cell).suffix)


def table_in(text: str, is_label: Callable[[str], bool], is_sample: Callable[[str], bool]) -> Table:
    """Splits the lines in the first way that gives a column of labels and one of names, or failing that, either."""

    def is_value(cell: str) -> bool:
        return is_label(cell) or is_sample(cell) or is_file_name(cell)

    def merit(table: Table) -> int:
        return _has_column_of(table, is_label) + _has_column_of(table, is_sample)

    splits = _splits(unicodedata.normalize("NFKC", text), is_label)
    return max((_table(rows, is_value) for rows in splits), key=merit)


def _has_column_of(table: Table, is_wanted: Callable[[str], bool]) -> bool:
    return any(2 * sum(map(is_wanted, column.cells)) > len(table.lines) for column in table.columns)


def _splits(text: str, is_label: Callable[[str], bool]) -> Iterator[list[Row]]:
    lines = [Row(number, [line.strip()]) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    texts = [row.cells[0] for row in lines]

    def most_have(separator: str) -> bool:
        return 2 * sum(separator in line for line in texts) > len(texts)

    whole_lines = _rows(text, _NO_SEPARATOR)
    if whole_lines and is_label(whole_lines[-1].cells[0]):  # A class's name may have any separator in it.
        yield whole_lines
    for separator in filter(most_have, "\t;,|"):
        yield _rows(text, separator)
    if most_have(" "):
        by_spaces = _rows(text, " ")
        if len({len(row.cells) for row in by_spaces}) == 1:  # Or some names have spaces in them.
            yield by_spaces
        yield [Row(row.line, _name_and_label(row.cells[0])) for row in lines]
    yield whole_lines


def _name_and_label(line: str) -> Sequence[str]:
    pair = _NAME_AND_LABEL.fullmatch(line)
    return [cell.strip('"') for cell in (pair.groups() if pair else line.split(maxsplit=1))]


def _rows(text: str, separator: str) -> list[Row]:
    """Raises `csv.Error` for a cell of over 128 kB."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = [Row(reader.line_num, [cell.strip() for cell in cells[:_MAX_COLUMNS]]) for cells in reader]
    return [row for row in rows if any(cell.strip(",;") for cell in row.cells)]


def _table(rows: Sequence[Row], is_value: Callable[[str], bool]) -> Table:
    heading = unknown = None
    start = 0
    for row in rows[:_MAX_TITLE_ROWS]:
        if _is_heading(row, rows[-1], is_value):
            heading, unknown = row, None
        elif any(map(is_value, row.cells)):
            break
        else:
            heading = unknown = row
        start += 1
    if unknown and start == len(rows[:_MAX_TITLE_ROWS]):  # Nothing fits, which the first row will show.
        start = int(_is_heading(rows[0], rows[-1], is_value))
        heading, unknown = rows[0] if start else None, None
    body = rows[start:]
    columns = []
    for place in range(max((len(row.cells) for row in body), default=0)):
        cells = [_cell(row, place) for row in body]
        if any(cells):
            columns.append(Column(place + 1, _cell(heading, place) if heading else None, cells))
    return Table([row.line for row in body], columns, unknown)


def _is_heading(row: Row, last: Row, is_value: Callable[[str], bool]) -> bool:
    if any(map(is_file_name, row.cells)):
        return False
    filled = [cell for cell in row.cells if cell]
    if filled == [str(place) for place in range(len(filled))]:  # pandas numbers the columns that have no name.
        return (not row.cells[0] and bool(last.cells[0])) or any(map(is_file_name, last.cells))
    words = [cell.lstrip("# ") for cell in filled if not is_value(cell)]
    return any(_LABEL_HEADING.fullmatch(word) or _NAME_HEADING.fullmatch(word) for word in words)


def _cell(row: Row, place: int) -> str:
    return row.cells[place] if place < len(row.cells) else ""
