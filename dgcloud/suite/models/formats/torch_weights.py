"""Reads the tensors of a TorchScript file without PyTorch. Nothing that its pickles name is imported or called."""

import pickle
import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from dgcloud.host.engines.flatbuffer import root
from dgcloud.schema.tensors import numpy_dtype
from dgcloud.suite.files import mapped
from dgcloud.suite.models.graphs.constants import Constant, in_file, in_memory

SCALAR_TYPES = {
    0: "uint8",
    1: "int8",
    5: "float16",
    6: "float32",
    7: "float64",
    12: "int8",
    13: "uint8",
    15: "bfloat16",
}
"""By PyTorch's own numbers, those that may hold weights."""

_STORAGES = {
    "FloatStorage": "float32", "HalfStorage": "float16", "BFloat16Storage": "bfloat16", "DoubleStorage": "float64",
    "CharStorage": "int8", "ByteStorage": "uint8", "QInt8Storage": "int8", "QUInt8Storage": "uint8",
}  # fmt: skip
_LOCAL_HEADER = struct.Struct("<26xHH")
"""The lengths of a zip entry's name and of its extra field, after which its data begins."""

# Field numbers in PyTorch's mobile_bytecode.fbs.
_MODULE_VALUES, _MODULE_STORAGES = 4, 6
_VALUE_KIND, _VALUE_CONTENT, _TENSOR_KIND = 0, 1, 5
_TENSOR_STORAGE, _TENSOR_TYPE, _TENSOR_START, _TENSOR_SHAPE, _TENSOR_STRIDES = 0, 1, 2, 3, 4
_STORAGE_DATA = 0


def archive_tensors(path: Path) -> list[Constant]:
    tensors: list[Constant] = []
    with zipfile.ZipFile(path) as archive:
        folder = archive.namelist()[0].partition("/")[0]
        for part in ("data", "constants"):
            with archive.open(f"{folder}/{part}.pkl") as file:
                reader = _TensorLister(file, archive, f"{folder}/{part}")
                reader.load()
            tensors += reader.tensors
    return tensors


def flatbuffer_tensors(path: Path) -> Iterator[Constant]:
    with mapped(path) as content:
        module = root(content)
        storages = module.tables(_MODULE_STORAGES)
        for value in module.tables(_MODULE_VALUES):
            if value.number(_VALUE_KIND, "B") != _TENSOR_KIND:
                continue
            tensor = value.table(_VALUE_CONTENT)
            if dtype := SCALAR_TYPES.get(tensor.number(_TENSOR_TYPE, "b")):
                data = storages[tensor.number(_TENSOR_STORAGE, "I")].vector(_STORAGE_DATA, 1)
                storage = in_file(path, data.start, dtype, [len(data) // numpy_dtype(dtype).itemsize])
                shape, strides = tensor.ints(_TENSOR_SHAPE), tensor.ints(_TENSOR_STRIDES)
                yield storage.view(shape, strides, tensor.number(_TENSOR_START, "i"))


class _Inert:
    """Stands for any class or function that a pickle names."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass

    def __setitem__(self, key: object, value: object) -> None:
        pass


class _TensorLister(pickle.Unpickler):
    def __init__(self, file: IO[bytes], archive: zipfile.ZipFile, folder: str) -> None:
        super().__init__(file)
        self._archive, self._folder = archive, folder
        self.tensors: list[Constant] = []

    def find_class(self, module: str, name: str) -> Any:
        if name.endswith("Storage") and module == "torch":
            return _STORAGES.get(name)
        if name == "_rebuild_tensor_v2":
            return lambda *arguments: self._add(*arguments[:4])
        if name == "_rebuild_qtensor":
            return lambda *arguments: self._add_quantised(*arguments[:5])
        return type("Inert", (_Inert,), {})  # A class of its own, so that nothing can be set on a shared one.

    def persistent_load(self, pid: Any) -> Constant | None:
        _, dtype, key, _, size = pid
        if dtype is None:
            return None
        entry = self._archive.getinfo(f"{self._folder}/{key}")
        if entry.compress_type != zipfile.ZIP_STORED:
            return in_memory(np.frombuffer(self._archive.read(entry), numpy_dtype(dtype)))
        path = Path(str(self._archive.filename))
        with mapped(path) as content:
            header_bytes = _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack_from(content, entry.header_offset))
        return in_file(path, entry.header_offset + header_bytes, dtype, [size])

    def _add(self, storage: Constant | None, start: int, shape: list[int], strides: list[int]) -> Constant | None:
        if storage is None:
            return None
        self.tensors.append(storage.view(shape, strides, start))
        return self.tensors[-1]

    def _add_quantised(
        self, storage: Constant | None, start: int, shape: list[int], strides: list[int], units: tuple[Any, ...]
    ) -> None:
        """Adds a quantised tensor.

        `units` are a scheme, the scales and the zero points. Those of each channel were added as tensors.
        """
        self.tensors = [tensor for tensor in self.tensors if tensor not in units]
        self._add(storage, start, shape, strides)
