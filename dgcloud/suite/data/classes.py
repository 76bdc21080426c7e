"""The names of a model's classes, and the class that a label stands for."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence

from dgcloud.errors import UsageError, did_you_mean

_NUMBER = re.compile(r"\+?[0-9]{1,15}(\.0*(e\+?0*[0-9])?)?|[0-9]\.[0-9]+e\+0*[1-8]", re.IGNORECASE)
_NUMBERED_LINE = re.compile(r"([0-9]{1,9})\s*[\s,;:]\s*(.+)")
_HEADING = re.compile(r"(?:(?:id|index)?[,;\t])?(?:(?:class|label|category)(?:e?s)?(?:.?names?)?|names?)", re.I)


def whole_number(text: str) -> int | None:
    """Reads a number from 0, also as pandas and numpy.savetxt write 3: `3.0` and `3.000e+00`."""
    if _NUMBER.fullmatch(text) and float(text).is_integer():
        return int(float(text))
    return None


def names_in(text: str, output_sizes: Collection[int]) -> list[str]:
    """Lists the names of a `classes` file, without its heading or the numbers of its lines.

    An empty line among them is a class with no name, unless the file fits an output only without those.
    """
    lines = [line.strip().rstrip(",; \t") for line in text.rstrip().split("\n")]
    names = _without_frame(lines)
    filled = _without_frame([line for line in lines if line])
    if len(filled) in output_sizes and len(names) not in output_sizes:
        return filled
    return names


def _without_frame(lines: list[str]) -> list[str]:
    if lines and _HEADING.fullmatch(lines[0].replace('"', "")):
        lines = lines[1:]
    numbered = [match for match in map(_NUMBERED_LINE.fullmatch, lines) if match]
    if [int(match[1]) for match in numbered] == list(range(len(lines))):
        lines = [match[2] for match in numbered]
    return [re.sub(r'^"([^"]*)"$', r"\1", line) for line in lines]


class Classes:
    """With no names, only numbers are labels. `source` is how messages call the list."""

    def __init__(self, names: Sequence[str] = (), source: str = "`classes`") -> None:
        self.names, self.source = [unicodedata.normalize("NFKC", name) for name in names], source
        self._exact: dict[str, list[int]] = defaultdict(list)
        self._loose: dict[str, list[int]] = defaultdict(list)
        for number, name in enumerate(self.names):
            if name:
                self._exact[name].append(number)
                self._loose[_loose(name)].append(number)
        self.has_numeric_names = any(whole_number(name) is not None for name in self.names)

    def is_name(self, label: str) -> bool:
        return bool(self._named(label))

    def is_label(self, label: str) -> bool:
        return self.is_name(label) or whole_number(label) is not None

    def numbers(self, labels: Sequence[str], places: Sequence[str]) -> list[int]:
        """Returns the class of each label. `places` say where each is written."""
        # Among names such as "1" and "2", one label that is only a number shows that all are meant as numbers.
        are_numbers = self.has_numeric_names and not all(map(self.is_name, labels))
        self._require_one_meaning(labels, places, are_numbers=are_numbers)
        numbers = []
        for label, place in zip(labels, places, strict=True):
            number = whole_number(label)
            if are_numbers and self.is_name(label) and number is None:
                stranger = next(label for label in labels if not self.is_name(label))
                raise self._unknown(stranger, places[labels.index(stranger)])
            if number is None or (self.is_name(label) and not are_numbers):
                number = self.number_of_name(label, place)
            numbers.append(number)
        return numbers

    def _require_one_meaning(self, labels: Sequence[str], places: Sequence[str], *, are_numbers: bool) -> None:
        """Refuses numbers that fit both as places in the list and as what the list calls its classes."""
        numbers = list(map(whole_number, labels))
        if not self.names or not all(number is not None and number < len(self.names) for number in numbers):
            return
        line_numbers = [int(line[1]) for line in map(_NUMBERED_LINE.fullmatch, self.names) if line]
        counts_from_one = line_numbers == list(range(1, len(self.names) + 1))
        if counts_from_one and 0 not in numbers:
            raise UsageError(
                f"{self.source} numbers its lines from 1, but a label that is a number counts from 0.",
                "Number both from 0, or remove its numbers and label by name.",
            )
        for label, number, place in zip(labels, numbers, places, strict=True):
            if not are_numbers and self._named(label) not in ([], [number]):
                raise UsageError(
                    f"{place}: '{label}' may be the class of that name in {self.source}, or the one in that place.",
                    "Write each label as its place in the output, from 0, and remove `classes`.",
                )

    def number_of_name(self, name: str, place: str) -> int:
        numbers = self._named(name)
        if not numbers:
            raise self._unknown(name, place)
        if len(numbers) > 1:
            raise UsageError(
                f"{place}: '{name}' appears twice in {self.source}, for the classes {numbers[0]} and {numbers[1]}.",
                "Give each a name of its own, there and in the labels, or label by number.",
            )
        return numbers[0]

    def _named(self, label: str) -> list[int]:
        label = unicodedata.normalize("NFKC", label)
        return self._exact.get(label) or self._loose.get(_loose(label), [])

    def _unknown(self, label: str, place: str) -> UsageError:
        label = label[:80]
        if self.names:
            return UsageError(f"{place}: '{label}' is not in {self.source}.", did_you_mean(label, self.names))
        return UsageError(
            f"{place}: '{label}' is not a class number.",
            "Write numbers from 0; for names, give the data set its `classes` too.",
        )


def _loose(name: str) -> str:
    """Normalises a class name.

    The same for names that differ in case, in `_` for a space, or in the zeros that a spreadsheet drops.
    """
    number = whole_number(name)
    return name.casefold().replace("_", " ") if number is None else str(number)
