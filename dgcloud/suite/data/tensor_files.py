"""Reads .npy, ONNX .pb and raw tensors. Large files are mapped, not loaded."""

import glob
from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Literal

import numpy as np

from dgcloud.errors import UsageError
from dgcloud.schema.plan import DType
from dgcloud.schema.tensors import Array, numpy_dtype, plan_dtype
from dgcloud.suite.config import confinement
from dgcloud.suite.config.paths import natural_order, shown
from dgcloud.suite.data import file_types, limits
from dgcloud.suite.files import require_file

Role = Literal["single", "sequence", "dataset"]
"""What a table's data is: one tensor, consecutive steps, or independent samples."""

_NPY = b"\x93NUMPY"
_MAX_FOLDER_DEPTH = 3
_SAVE = "Save one array with numpy.save."
# What lies beside photos and recordings: labels, notes, and the files that Windows leaves.
_NOT_SAMPLES = (".txt", ".csv", ".tsv", ".json", ".xml", ".md", ".db", ".ini")


def expand(path: Path, where: str) -> list[Path]:
    """The files of a folder or a pattern, in the order of the numbers in their names."""
    if path.is_dir():
        files = [file for file in path.iterdir() if not file.name.startswith(".")]
    elif not path.exists() and "*" in str(path):
        # Only * is special, because brackets are common in folder names.
        files = [Path(name) for name in glob.glob("*".join(map(glob.escape, str(path).split("*"))))]  # noqa: PTH207
    else:
        return [path]
    if not any(file.is_file() for file in files):
        raise _no_files(path, files, where)
    files = [file for file in files if file.is_file()]
    if any(_is_media(file) for file in files):
        files = [file for file in files if file.suffix.lower() not in _NOT_SAMPLES]
    for file in files:
        confinement.check_reached(file, path, f"{where}: {shown(file)}")
    return sorted(files, key=natural_order)


def _is_media(path: Path) -> bool:
    found = file_types.by_suffix(path)
    return bool(found and found.kind)


def _no_files(path: Path, folders: Sequence[Path], where: str) -> UsageError:
    for depth in range(1, _MAX_FOLDER_DEPTH + 1):
        found = (file for folder in folders if folder.is_dir() for file in folder.glob("/".join(["[!.]*"] * depth)))
        if any(file.is_file() for file in found):
            ending = "/*" * (depth + 1 if path.is_dir() else depth)
            return UsageError(
                f"{where}: {shown(path)} holds only folders, which are not searched.",
                f'Add {ending} to `file`, as in "{Path(shown(path)).as_posix()}{ending}", to take the files in them.',
            )
    return UsageError(f"{where}: {shown(path)} holds no files.", "Check the path.")


def is_raw(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_NPY)) != _NPY and path.suffix.lower() not in (".npy", ".pb")


def read_array(path: Path, dtype: DType | None, where: str) -> Array:
    """A raw file comes back flat, as `dtype`. The others have a shape and a type of their own."""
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
    """For an input of one string, which may be any bytes, such as a JPEG or a serialised tf.Example."""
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
            f"{label} has {size_bytes:,} bytes, which is no whole number of {dtype} values.",
            "Check that it is complete, and of the model's type.",
        )
    return np.asarray(np.memmap(path, stored if np.little_endian else stored.newbyteorder("<"), mode="r"))
