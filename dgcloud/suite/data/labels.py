"""The right class of each sample of a data set."""

import re
import unicodedata
from pathlib import Path

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.schema.tensors import Array
from dgcloud.suite.config.paths import shown
from dgcloud.suite.data import limits, tensor_files
from dgcloud.suite.models.formats import require_file
from dgcloud.text import read_text

_NUMBER = re.compile(r"\+?[0-9]{1,9}(\.0*(e\+?0*[0-9])?)?|[0-9]\.[0-9]+e\+0*[1-8]", re.IGNORECASE)
_FILE_AND_LABEL = re.compile(r"\"?(.+?)\"?\s*[\s,;]\s*\"?([^\s,;\"]+)\"?")


def read_labels(path: Path, classes_path: Path | None, samples: list[Path], where: str) -> list[int]:
    """Lines are in the samples' order, or each begins with the name of one of the `samples` files."""
    _require_small_file(path, where)
    if not tensor_files.is_raw(path):
        return class_numbers(tensor_files.read_array(path, None, where), f"{where}: {shown(path)}")
    classes: dict[str, int] = {}
    if classes_path:
        _require_small_file(classes_path, where)
        for number, name in _lines(classes_path).items():
            classes.setdefault(name, number - 1)
    lines = _by_sample(_lines(path), samples, path)
    return [_class_of(text, classes, f"{shown(path)}, line {number}") for number, text in lines]


def _require_small_file(path: Path, where: str) -> None:
    label = f"{where}: {shown(path)}"
    require_file(path, label)
    limits.check_label_file(path.stat().st_size, label)


def _lines(path: Path) -> dict[int, str]:
    """By line number, without blank lines and without the quotes that a spreadsheet adds."""
    text = unicodedata.normalize("NFKC", read_text(path))
    lines = (re.sub(r'^"([^"]*)"$', r"\1", line.strip()) for line in text.split("\n"))
    return {number: line for number, line in enumerate(lines, 1) if line}


def _by_sample(lines: dict[int, str], samples: list[Path], path: Path) -> list[tuple[int, str]]:
    by_stem = {}
    for number, line in lines.items():
        if named := _FILE_AND_LABEL.fullmatch(line[:1000]):
            by_stem[Path(named[1].replace("\\", "/")).stem] = number, named[2]
    unlisted = [sample for sample in samples if sample.stem not in by_stem]
    if len(unlisted) == len(samples):
        return list(lines.items())
    if unlisted:
        raise UsageError(f"{shown(path)} has no line for {unlisted[0].name}.", "Add its name and its class.")
    return [by_stem[sample.stem] for sample in samples]


def _class_of(text: str, classes: dict[str, int], where: str) -> int:
    if text in classes:
        return classes[text]
    if _NUMBER.fullmatch(text) and float(text).is_integer():  # numpy.savetxt writes 3 as 3.000e+00.
        return int(float(text))
    if classes:
        raise UsageError(f"{where}: '{text[:80]}' is not in the `classes` file.", did_you_mean(text[:80], classes))
    raise UsageError(
        f"{where}: '{text[:80]}' is not a class number.",
        "Write one number a line, from 0, with no heading; for names, give the data set a `classes` file too.",
    )


def class_numbers(array: Array, label: str) -> list[int]:
    if array.dtype.kind not in "iu" or array.squeeze().ndim > 1 or (array < 0).any():
        raise UsageError(
            f"{label} holds {array.dtype} {list(array.shape)}, not class numbers.",
            "Give one integer for each sample, from 0; take the argmax of one-hot rows.",
        )
    return [int(label) for label in array.flat]
