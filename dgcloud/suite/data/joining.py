"""Joins a table of labels with a data set's samples: by name, or by order where the table names nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dgcloud.errors import UsageError
from dgcloud.suite.config.paths import shown
from dgcloud.suite.data.classes import Classes
from dgcloud.suite.data.label_tables import Column, Table
from dgcloud.suite.data.sample_names import SampleNames, doubt_about_order

_ADD_HEADINGS = "Add a first line of headings, with `file` over the samples' names and `label` over their classes."
_TWO_COLUMNS = "Keep one column of names and one of classes, under the headings `file` and `label`."


@dataclass(frozen=True)
class Samples:
    files: Sequence[Path]
    count: int
    """More than the files, where those hold several each."""
    steps: int | None
    """The user asked for only this many, so that the others need no label."""
    is_order_stated: bool = False

    @cached_property
    def names(self) -> SampleNames:
        return SampleNames(self.files if len(self.files) == self.count else [])


def in_order(labels: list[int], samples: Samples, source: str) -> list[int]:
    """Returns the labels of the samples that are run, if there is one for each and only one order to go by."""
    if len(labels) not in (samples.count, samples.steps):
        raise UsageError(
            f"{source} has {len(labels):,} labels, but there are {samples.count:,} samples.",
            "Give one for each sample, and check that `file` takes them all. The class names belong in `classes`.",
        )
    if not samples.is_order_stated and (doubt := doubt_about_order(samples.files)):
        raise UsageError(
            f"{source} names no files, and the files' order is unclear: {doubt}.",
            f"Write a line such as `{samples.files[0].name},0` for each file. "
            "If the labels follow the numbers in the files' names, set `in_number_order = true` instead.",
        )
    return labels[: samples.steps]


class Join:
    """`source` is how messages call the table."""

    def __init__(self, table: Table, samples: Samples, classes: Classes, source: str) -> None:
        self._table, self._samples, self._classes, self._source = table, samples, classes, source
        self._names = samples.names

    def labels(self) -> list[int]:
        """Returns the class of each sample that is run."""
        if not self._table.columns:
            return in_order([], self._samples, self._source)
        candidates = self._name_columns()
        if not candidates:
            return self._by_order()
        others = [column for column in self._table.columns if column not in candidates]
        labels = self._label_column(others or candidates[1:])
        first, *rest = [self._by_name(names, labels) for names in candidates if names != labels]
        if any(each != first for each in rest):
            raise self._two_columns(candidates, "the samples' names")
        self._check_are_names(candidates[0], labels)
        return first

    def _name_columns(self) -> list[Column]:
        """Returns the columns that may name the samples. Numbers do so only where no text does."""
        if len(self._table.columns) < 2:
            return []
        columns = [column for column in self._table.columns if not column.is_headed_label]
        files = [column for column in columns if column.has_file_names]
        if len(files) == 1:
            return files
        texts = [column for column in columns if not all(map(self._classes.is_label, column.cells))]
        if len(columns) == len(self._table.columns):  # With no heading to say so, the labels come last.
            texts = [column for column in texts if column != columns[-1] or self._holds_labels(columns[0])]
            columns = columns[:-1]
        numbers = [column for column in columns if not column.is_headed_index] or columns
        return self._naming_most(files) or files[:1] or self._naming_most(texts) or self._naming_most(numbers)

    def _naming_most(self, columns: Sequence[Column]) -> list[Column]:
        """Keeps those that come near the best, since a column with a few wrong names may still be the one meant."""
        counts = [sum(map(self._names.has, set(column.cells))) for column in columns]
        return [column for column, count in zip(columns, counts, strict=True) if 2 * count > max(counts)]

    def _by_name(self, names: Column, label_column: Column) -> list[int]:
        files = self._names.files
        if not files:
            raise self._stranger(names, 0)
        rows_by_sample = self._rows_by_sample(names)
        wanted = range(len(files))[: self._samples.steps]
        if unlabelled := [place for place in wanted if place not in rows_by_sample]:
            raise UsageError(
                f"{self._source} has no line for {shown(files[unlabelled[0]])}. {self._counts(names)}",
                "Add its name and its class, or remove the file.",
            )
        for place, (first, *others) in rows_by_sample.items():
            if others:
                raise UsageError(
                    f"{self._source}: lines {self._table.lines[first]} and {self._table.lines[others[0]]} "
                    f"could both be for {shown(files[place])}.",
                    "Keep one, or give each file's whole name, with its folder.",
                )
        numbers = self._numbers(label_column)
        return [numbers[rows_by_sample[place][0]] for place in wanted]

    def _rows_by_sample(self, names: Column) -> dict[int, list[int]]:
        rows_by_sample: dict[int, list[int]] = {}
        has_folders = any(self._names.parsed(cell).folders for cell in names.cells)
        depths = set()
        for row, cell in enumerate(names.cells):
            places = self._names.closest(cell)
            if len(places) > 1:
                first, second = (shown(self._names.files[place]) for place in places[:2])
                raise UsageError(
                    f"{self._place(row)}: '{cell}' could be {first} or {second}.",
                    "Give each file a line of its own, with its folder and its whole name.",
                )
            if not places and self._samples.steps is None:
                raise self._stranger(names, row)
            for place in places:
                rows_by_sample.setdefault(place, []).append(row)
                depths.add(self._names.extra_folders(cell, place))
            if has_folders and len(depths) > 1:  # It is the namesake, in another folder, of the sample that it fits.
                raise UsageError(
                    f"{self._place(row)}: '{cell}' and the lines before it give paths relative to different folders.",
                    "Write every file's path from the same folder.",
                )
        return rows_by_sample

    def _check_are_names(self, names: Column, labels: Column) -> None:
        """Refuses numbers that fit the samples' names, but may be the rows' numbers or the classes."""
        if not names.is_numeric:
            return
        is_unnamed = names.heading is None or names.is_headed_index
        may_count_rows = is_unnamed and any(names.counts_rows(first, shuffled=True) for first in (0, 1))
        if may_count_rows and (doubt := doubt_about_order(self._samples.files)):
            raise UsageError(
                f"{self._source}: column {names.number} may be just a row number, "
                f"and the files' order is unclear: {doubt}.",
                _ADD_HEADINGS,
            )
        named = {tuple(self._names.closest(cell)) for cell in labels.cells}
        if not labels.is_headed_label and labels.cells != names.cells and len(named) == len(labels.cells) > 1:
            raise self._two_columns([names, labels], "the samples' names")

    def _by_order(self) -> list[int]:
        columns = list(self._table.columns)
        if len(columns) > 1 and self._only_counts_rows(columns[0]):
            del columns[0]
        headed = [column for column in columns if column.is_headed_label]
        labels = self._label_column(headed or columns[-1:])
        for column in columns:
            if column != labels and not column.is_headed_label:
                raise self._stranger(column, 0)
        if unknown := self._table.unknown_heading:  # It may as well be the first sample's misspelt label.
            self._classes.number_of_name(unknown.cells[-1], f"{self._source}, line {unknown.line}")
        return in_order(self._numbers(labels), self._samples, self._source)

    def _only_counts_rows(self, column: Column) -> bool:
        may_be_names = bool(self._names.files) and column.heading is not None and not column.is_headed_index
        return not (may_be_names or column.is_headed_label) and (column.counts_rows(0) or column.counts_rows(1))

    def _label_column(self, columns: Sequence[Column]) -> Column:
        """Returns the one column that holds classes, or else the likeliest, whose first bad cell is then named."""
        columns = [column for column in columns if not column.is_headed_index]
        if not columns:
            raise UsageError(f"{self._source} has no column of classes.", _ADD_HEADINGS)
        columns = [column for column in columns if column.is_headed_label] or columns
        usable = list(filter(self._holds_labels, columns))
        if not usable:
            return columns[-1]
        chosen = usable[0]
        is_named = not chosen.is_numeric
        for other in columns:
            if other in usable:
                agrees = other == chosen or self._numbers(other) == self._numbers(chosen)
            else:  # Any numbers pass for classes, so the labels may be in a column that has a fault.
                agrees = is_named or (chosen.is_headed_label and _are_one_to_one(chosen, other))
            if not agrees:
                raise self._two_columns([chosen, other], "the classes")
        return chosen

    def _holds_labels(self, column: Column) -> bool:
        return all(map(self._classes.is_label, column.cells))

    def _numbers(self, column: Column) -> list[int]:
        return self._classes.numbers(column.cells, [self._place(row) for row in range(len(column.cells))])

    def _place(self, row: int) -> str:
        return f"{self._source}, line {self._table.lines[row]}"

    def _counts(self, names: Column) -> str:
        return f"There are {len(names.cells):,} labels and {self._samples.count:,} samples."

    def _stranger(self, names: Column, row: int) -> UsageError:
        cause = f"{self._place(row)}: '{names.cells[row][:200]}' does not match any sample. {self._counts(names)}"
        if not self._names.files:
            return UsageError(
                cause, "The samples are rows of an array, and have no names. Keep only the labels, in the rows' order."
            )
        return UsageError(
            cause,
            f"The samples have names such as {self._names.files[0].name}. Correct or remove the line. If the file is "
            "there, let `file` name its folder: a pattern keeps to one folder, and tells .jpg from .JPG.",
        )

    def _two_columns(self, columns: Sequence[Column], what: str) -> UsageError:
        first, second = sorted(column.number for column in columns)[:2]
        return UsageError(f"{self._source}: columns {first} and {second} could both be {what}.", _TWO_COLUMNS)


def _are_one_to_one(first: Column, second: Column) -> bool:
    pairs = set(zip(first.cells, second.cells, strict=True))
    return len(pairs) == len(set(first.cells)) == len(set(second.cells))
