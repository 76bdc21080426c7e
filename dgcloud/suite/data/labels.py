"""Reads a data set's labels and classes, from wherever the configuration has them."""

import csv
import hashlib
from collections.abc import Collection
from pathlib import Path

import numpy as np

from dgcloud.errors import UsageError
from dgcloud.hashing import sha256_of
from dgcloud.schema.tensors import Array
from dgcloud.suite.config.data_tables import DatasetTable
from dgcloud.suite.config.paths import shown
from dgcloud.suite.config.tables import ModelTable
from dgcloud.suite.data import class_folders, file_types, limits, tensor_files
from dgcloud.suite.data.classes import Classes, names_in, whole_number
from dgcloud.suite.data.joining import Join, Samples, in_order
from dgcloud.suite.data.label_tables import table_in
from dgcloud.suite.data.sample_names import relative_paths
from dgcloud.suite.files import require_file
from dgcloud.text import read_text


class Labels:
    """The labels of a model's data set. `where` is how messages call the data set."""

    def __init__(self, table: ModelTable, dataset: DatasetTable, where: str) -> None:
        self._dataset, self._where = dataset, where
        self._asks_for_score = bool(dataset.classes or (table.evaluator and table.evaluator.kind == "top_k"))
        listed = {each.file: tensor_files.expand(each.file, where) for each in dataset.inputs.values() if each.file}
        # An input with fewer files has the same one for every sample, or several samples in each.
        self._path = max(listed, key=lambda path: len(listed[path]), default=None)
        self.files = listed[self._path] if self._path else []

    @property
    def exist(self) -> bool:
        return self._are_written or self._are_folders

    @property
    def may_be_folders(self) -> bool:
        return len({file.parent for file in self.files}) > 1

    @property
    def _are_written(self) -> bool:
        return self._dataset.labels is not None or self._dataset.label_array is not None

    @property
    def _are_folders(self) -> bool:
        path = self._path
        if self._are_written or path is None:
            return False
        if path.is_dir() and all(file.parent != path for file in self.files):
            return True
        return self._asks_for_score and (self.may_be_folders or bool(self._dataset.classes))

    def deciding_names(self) -> list[str]:
        """Lists the samples' paths, where another name or folder may give a sample another label."""
        labels = self._dataset.labels
        if self._path and self._are_folders:
            root = class_folders.root_of(self._path)
            return [file.relative_to(root).as_posix() for file in self.files]
        if labels is None or not _is_text(labels, self._where):
            return []
        if all(whole_number(line.strip()) is not None for line in read_text(labels).split("\n") if line.strip()):
            return []
        return [path.as_posix() for path in relative_paths(self.files)]

    def folders_by_content(self) -> dict[str, set[str | None]]:
        """Maps each sample's hash to its classes' folders. Empty unless those are the labels."""
        folders: dict[str, set[str | None]] = {}
        if self._path and self._are_folders:
            root = class_folders.root_of(self._path)
            for file in self.files:
                folders.setdefault(sha256_of(file), set()).add(class_folders.folder_of(file, root))
        return folders

    def sample_hashes(self) -> set[str]:
        """Stands for each sample that is run."""
        return set(self._all_hashes()[: self._dataset.steps])

    def written_by_content(self) -> dict[str, set[int]]:
        """Maps each sample's hash to the classes that are written for it."""
        written: dict[str, set[int]] = {}
        if self._are_written and (hashes := self._all_hashes()):
            for sample, number in zip(hashes, self.read(self.classes(()), len(hashes)), strict=False):
                written.setdefault(sample, set()).add(number)
        return written

    def _all_hashes(self) -> list[str]:
        """Hashes every sample. A sample has a file of its own, or is a row of an array."""
        if self.files != [self._path] or self.files[0].suffix.lower() != ".npy":
            return list(map(sha256_of, self.files))
        rows = np.atleast_1d(tensor_files.read_array(self.files[0], None, self._where))
        return [hashlib.sha256(row.tobytes()).hexdigest() for row in rows]

    def classes(self, output_sizes: Collection[int]) -> Classes:
        given = self._dataset.classes
        if not isinstance(given, Path):
            return Classes(given or ())
        label = f"{self._where}: {shown(given)}"
        if not _is_text(given, self._where) or given.suffix.lower() == ".json":
            raise UsageError(f"{label} is not a list of names.", "Write one name a line, in the output's order.")
        names = names_in(read_text(given), output_sizes)
        if not any(names):
            raise UsageError(f"{label} holds no names.", "Write one name a line, in the output's order.")
        return Classes(names, shown(given))

    def read(self, classes: Classes, sample_count: int) -> list[int]:
        """Returns the class of each sample that is run. `sample_count` includes those that `steps` leaves out."""
        dataset, where = self._dataset, self._where
        samples = Samples(self.files, sample_count, dataset.steps, dataset.in_number_order)
        if dataset.label_array is not None:
            source = f"{where}: the array `labels`"
            return in_order(_class_numbers(dataset.label_array, source), samples, source)
        if dataset.labels:
            return read_labels(dataset.labels, samples, classes, where)
        assert self._path
        return class_folders.folder_labels(self._path, self.files, classes, where)[: dataset.steps]


def read_labels(path: Path, samples: Samples, classes: Classes, where: str) -> list[int]:
    """Returns the class that a file of labels gives to each sample that is run."""
    source = f"{where}: {shown(path)}"
    if not _is_text(path, where):
        return in_order(_class_numbers(tensor_files.read_array(path, None, where), source), samples, source)
    if path.suffix.lower() in (".json", ".jsonl"):
        raise UsageError(f"{source} is JSON, which dgcloud does not read as labels.", "Save it as CSV.")
    try:
        table = table_in(read_text(path), classes.is_label, samples.names.has)
    except csv.Error as error:
        raise UsageError(f"{source} is not a table of labels: {error}.", "Check its quotes.") from error
    return Join(table, samples, classes, source).labels()


def _is_text(path: Path, where: str) -> bool:
    """Tells a text file from an array. Raises for what is neither."""
    label = f"{where}: {shown(path)}"
    require_file(path, label)
    limits.check_label_file(path.stat().st_size, label)
    found = file_types.by_suffix(path)
    if found and found.name != "text":
        raise UsageError(f"{label} is {found.name}, not text.", "Save it as CSV.")
    return tensor_files.is_raw(path)


def _class_numbers(array: Array, label: str) -> list[int]:
    if array.dtype.kind not in "iu" or array.squeeze().ndim > 1 or (array < 0).any():
        raise UsageError(
            f"{label} holds {array.dtype} {list(array.shape)}, not class numbers.",
            "Give one integer for each sample, from 0; take the argmax of one-hot rows.",
        )
    return [int(label) for label in array.flat]
