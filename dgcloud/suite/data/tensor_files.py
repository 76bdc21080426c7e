"""Reads .npy, ONNX .pb and raw tensors. Large files are mapped, not loaded."""

import glob
from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Literal

import numpy as np

from dgcloud.errors import UsageError
from dgcloud.schema.stored_tensors import DType
from dgcloud.schema.tensors import Array, numpy_dtype, plan_dtype
from dgcloud.suite.config import confinement
from dgcloud.suite.config.paths import natural_order, shown
from dgcloud.suite.data import file_types, limits
from dgcloud.suite.files import require_file

Role = Literal["single", "sequence", "dataset"]
"""What a table's data is: one tensor, consecutive steps, or independent samples."""

_NPY = b"\x93NUMPY"
_SAVE = "Save one array with numpy.save."
# What lies beside samples: labels, notes, photo editors' records, and the files that Windows leaves.
_NOT_SAMPLES = {
    *(".txt", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".md", ".toml", ".yaml", ".yml", ".xlsx", ".xls", ".ods"),
    *(".aae", ".xmp", ".db", ".ini"),
}


def expand(path: Path, where: str) -> list[Path]:
    """Lists the files of a folder or a pattern, in the order of the numbers in their names.

    A folder includes its subfolders, unless it holds tensors itself: beside those lie the folders of other inputs.
    """
    if path.is_dir():
        entries = _entries(path)
        files = _samples_among(entries)
        if not files or any(file_types.is_media_suffix(file.suffix) for file in files):
            files = samples_under(path)
    elif not path.exists() and "*" in str(path):
        # Only * is special, because brackets are common in folder names.
        entries = [Path(name) for name in glob.glob("*".join(map(glob.escape, str(path).split("*"))))]  # noqa: PTH207
        files = _samples_among(entries)
    else:
        return [path]
    files = files or [entry for entry in entries if entry.is_file()]  # An input of strings takes text.
    if not files:
        raise _no_files(path, entries, where)
    for file in files:
        confinement.check_reached(file, path, f"{where}: {shown(file)}")
    return sorted(files, key=lambda file: (natural_order(file), file))


def samples_under(folder: Path) -> list[Path]:
    """Lists the samples in a folder and its subfolders. A link is followed, unless it leads back up."""
    files = []
    pending: list[tuple[Path, tuple[Path, ...]]] = [(folder, ())]
    while pending:
        current, above = pending.pop()
        real = current.resolve()
        if not any(each.is_relative_to(real) for each in above):
            entries = _entries(current)
            files += _samples_among(entries)
            pending += [(entry, (*above, real)) for entry in entries if entry.is_dir()]
    return files


def _entries(folder: Path) -> list[Path]:
    try:
        return [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    except OSError as error:
        raise UsageError(f"{shown(folder)} cannot be read: {error.strerror}.", "Check its permissions.") from error


def _samples_among(entries: Sequence[Path]) -> list[Path]:
    """Keeps a broken link, so that reading it fails and no sample goes missing unseen."""
    return [entry for entry in entries if not entry.is_dir() and entry.suffix.lower() not in _NOT_SAMPLES]


def _no_files(path: Path, entries: Sequence[Path], where: str) -> UsageError:
    if not path.is_dir() and any(entry.is_dir() and samples_under(entry) for entry in entries):
        return UsageError(
            f"{where}: {shown(path)} matches only folders.",
            f'Name the folder that holds them, or write "{Path(shown(path)).as_posix()}/*" for the files in them.',
        )
    return UsageError(f"{where}: {shown(path)} holds no files.", "Check the path.")


def is_raw(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_NPY)) != _NPY and path.suffix.lower() not in (".npy", ".pb")


def read_array(path: Path, dtype: DType | None, where: str) -> Array:
    """Reads a tensor file. A raw file comes back flat, as `dtype`. The others have a shape and a type of their own."""
    label = f"{where}: {shown(path)}"
    require_file(path, label)
    if path.stat().st_size == 0:
        raise UsageError(f"{label} is empty.", "Write it again.")
    if is_raw(path):
        return _raw(path, dtype, label)
    array = _onnx_tensor(path, label) if path.suffix.lower() == ".pb" else _npy(path, label)
    if array.dtype == "V2":  # numpy.save forgets what bfloat16 is.
        array = array.view(numpy_dtype("bfloat16"))
    if plan_dtype(array.dtype) is None:
        raise UsageError(f"{label} holds {array.dtype} values, which dgcloud cannot pass to a model.", _SAVE)
    return array


def read_string(path: Path, where: str) -> Array:
    """Reads a file as one string, which may be any bytes, such as a JPEG or a serialised tf.Example."""
    require_file(path, f"{where}: {shown(path)}")
    if not is_raw(path):
        try:
            return read_array(path, "string", where)
        except UsageError:
            if path.suffix.lower() != ".pb":
                raise
    limits.check_tensor("uint8", [path.stat().st_size], where)
    return np.array([path.read_bytes()], dtype=object)


def _npy(path: Path, label: str) -> Array:
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, OverflowError, EOFError, SyntaxError, TokenError) as error:
        if "Python objects" in str(error):
            raise UsageError(f"{label} holds pickled objects.", f"{_SAVE} Give strings the type str.") from error
        raise UsageError(f"{label} is cut off, or is not a .npy file.", _SAVE) from error


def _onnx_tensor(path: Path, label: str) -> Array:
    import onnx
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

    limits.check_file(path.stat().st_size, label)
    try:
        tensor = onnx.TensorProto.FromString(path.read_bytes())
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            raise UsageError(f"{label} keeps its values in another file.", _SAVE)
        return onnx.numpy_helper.to_array(tensor)
    except (DecodeError, ValueError, TypeError, KeyError) as error:
        raise UsageError(f"{label} is cut off, or is not an ONNX TensorProto.", _SAVE) from error


def _raw(path: Path, dtype: DType | None, label: str) -> Array:
    size_bytes = path.stat().st_size
    if dtype == "string":
        limits.check_tensor("uint8", [size_bytes], label)
        text = path.read_bytes().removesuffix(b"\0").decode(errors="surrogateescape")
        return np.array(text.split("\0"), dtype=object)
    if found := file_types.by_suffix(path):
        raise UsageError(f"{label} is {found.name}, not a tensor.", f"{_SAVE} For raw bytes, use the suffix .bin.")
    if dtype != "uint8" and (found := file_types.by_content(path)):  # A model that takes bytes may decode them.
        raise UsageError(f"{label} is {found.name}, not a tensor.", _SAVE)
    if dtype is None:
        raise UsageError(f"{label} is raw bytes, and the model does not state their type.", "Add `dtype` and `shape`.")
    stored = numpy_dtype(dtype)
    if size_bytes % stored.itemsize:
        raise UsageError(
            f"{label} has {size_bytes:,} bytes, which is not a whole number of {dtype} values.",
            "Check that it is complete, and of the model's type.",
        )
    return np.asarray(np.memmap(path, stored if np.little_endian else stored.newbyteorder("<"), mode="r"))
