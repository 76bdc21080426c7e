"""The files of a data set's samples: which one a written name stands for, and whether their order is in doubt."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from dgcloud.suite.config.paths import natural_order, shown
from dgcloud.suite.data import file_types
from dgcloud.suite.data.classes import whole_number

_TENSOR_SUFFIXES = (".npy", ".pb", ".bin", ".raw")
_OTHER_ORDERS: list[Callable[[Path], Any]] = [
    Path.as_posix,  # sorted()
    lambda path: path.as_posix().casefold(),  # NTFS
    lambda path: natural_order(Path(path.as_posix().casefold())),  # File managers and spreadsheets
    lambda path: re.sub(r"[\W_]", "", path.as_posix().casefold()),  # ls
    lambda path: (path.parent.parts, natural_order(path)),  # os.walk
]


class Name(NamedTuple):
    folders: tuple[str, ...]
    """In lower case."""
    stem: str
    suffix: str

    @property
    def key(self) -> str:
        """The same for names that differ in their suffix, in case, or in the zeros that a spreadsheet drops."""
        number = whole_number(self.stem)
        return self.stem.casefold() if number is None else str(number)


def written_name(text: str, suffixes: Sequence[str] = ()) -> Name:
    """Parses a sample's name from a label file.

    Only a known suffix, or one of `suffixes`, is split off, because a bare name may have dots in it.
    """
    *folders, name = unicodedata.normalize("NFKC", text).replace("\\", "/").split("/")
    stem, dot, ending = name.rpartition(".")
    suffix = dot + ending
    if not (stem and (is_sample_suffix(suffix) or suffix.lower() in suffixes)):
        stem, suffix = name, ""
    return Name(tuple(folder.casefold() for folder in folders if folder not in ("", ".")), stem, suffix)


def is_sample_suffix(suffix: str) -> bool:
    return suffix.lower() in _TENSOR_SUFFIXES or file_types.is_media_suffix(suffix)


def relative_paths(files: Sequence[Path]) -> list[PurePath]:
    """Returns each file's path from the deepest folder that holds them all."""
    root = os.path.commonpath([file.parent for file in files]) if files else ""
    return [file.relative_to(root) for file in files]


class SampleNames:
    def __init__(self, files: Sequence[Path]) -> None:
        self.files = files
        self._suffixes = list({file.suffix.lower() for file in files if not file.suffix[1:].isdigit()})
        self._names = [self.parsed(path.as_posix()) for path in relative_paths(files)]
        self._by_whole_path: dict[object, list[int]] = defaultdict(list)
        self._by_path_end: dict[object, list[int]] = defaultdict(list)
        for place, name in enumerate(self._names):
            self._by_whole_path[name.folders, name.key].append(place)
            for depth in range(len(name.folders) + 1):
                self._by_path_end[name.folders[depth:], name.key].append(place)

    def parsed(self, text: str) -> Name:
        return written_name(text, self._suffixes)

    def has(self, text: str) -> bool:
        """Whether a sample has this name, in any folder."""
        return ((), self.parsed(text).key) in self._by_path_end

    def closest(self, text: str) -> list[int]:
        """Returns the places of the samples that a written name fits best. It may have more folders, or fewer."""
        written = self.parsed(text)
        endings = (written.folders[depth:] for depth in range(len(written.folders) + 1))
        found = [self._by_whole_path.get((folders, written.key)) for folders in endings]
        found.insert(1, self._by_path_end.get((written.folders, written.key)))
        likeness = {place: _likeness(self._names[place], written) for place in next(filter(None, found), [])}
        best = max(likeness.values(), default=None)
        return [place for place in likeness if likeness[place] == best]

    def extra_folders(self, text: str, place: int) -> int:
        """How many more folders the written name has than the sample's."""
        return len(self.parsed(text).folders) - len(self._names[place].folders)


def _likeness(name: Name, written: Name) -> tuple[bool, ...]:
    return (
        name.stem.casefold() == written.stem.casefold(),
        name.suffix.lower() == written.suffix.lower(),
        name.stem == written.stem,
        name.suffix == written.suffix,
    )


def doubt_about_order(files: Sequence[Path]) -> str | None:
    """Names the first of the files that another usual way of listing them puts elsewhere."""
    orders = list(_OTHER_ORDERS)
    if len({file.name for file in files}) == len(files):
        orders.append(lambda path: natural_order(Path(path.name)))
    for order in orders:
        for number, (ours, theirs) in enumerate(zip(files, sorted(files, key=order), strict=True), 1):
            if ours != theirs:
                return f"file {number} is {shown(ours)} or {shown(theirs)}, depending on how they are sorted"
    return None
