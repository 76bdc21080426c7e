"""Reads a GGUF model's weights. The makers' package turns each block that is asked for into numbers."""

import math
from collections.abc import Mapping
from pathlib import Path

import gguf
import numpy as np

from dgcloud.schema.tensors import Array
from dgcloud.suite.models.formats.gguf_header import Header, StoredTensor
from dgcloud.suite.models.graphs.constants import Constant, Units, in_file, read_items
from dgcloud.suite.models.graphs.weights import Role, Weight, Weights

_FLOATS = {"F64": ("float64", 54.0), "F32": ("float32", 25.0), "F16": ("float16", 12.0), "BF16": ("bfloat16", 9.0)}
"""With the bits of a quantised type that would round as much."""
_INTEGERS = ("I64", "I32", "I16", "I8")
_STEPS_OF_ERROR = 2
"""A block's largest value of one sign may be cut short by a whole step, and not by half of one."""


def weights_of(parts: Mapping[Path, Header]) -> Weights:
    """Raises `ValueError` for a type that the package cannot read."""
    weights = []
    for path, header in parts.items():
        if header.has_unknown_types:
            raise ValueError("a tensor's type is unknown")
        for tensor in header.tensors:
            if tensor.kind.name not in _INTEGERS and math.prod(tensor.shape) > 1:
                weights.append(_weight(path, tensor))
    return Weights(weights)


def _weight(path: Path, tensor: StoredTensor) -> Weight:
    if tensor.kind.name in _FLOATS:
        dtype, bits = _FLOATS[tensor.kind.name]
        constant = in_file(path, tensor.start, dtype, tensor.shape)
    else:
        blocks = _Blocks(path, tensor)
        constant, bits = blocks.constant(), blocks.bits
    role: Role = "bias" if tensor.name.endswith(".bias") else "other"
    if len(constant.axes) > 1:
        role = "kernel"
    # Each of ggml's types, from Q8_0 down to IQ1_S, loses about this share of a normally distributed tensor.
    return Weight(constant, role, tensor.name, rounding=2 ** (1 - bits))


class _Blocks:
    def __init__(self, path: Path, tensor: StoredTensor) -> None:
        self._path, self._tensor = path, tensor
        self._length, size_bytes = gguf.GGML_QUANT_SIZES[tensor.kind]
        self._block_type = np.dtype((np.void, size_bytes))
        self.bits: float = 8 * size_bytes / self._length
        try:
            self._values(np.zeros(1, np.int64))
        except NotImplementedError as error:
            raise ValueError("the package cannot dequantise it") from error

    def constant(self) -> Constant:
        """Gives it as multiples of a step for each block, which is how other formats store theirs."""
        shape = self._tensor.shape
        steps = Constant((math.prod(shape) // self._length,), "float32", self._steps)
        units = Units(steps, None, (*[1] * (len(shape) - 1), self._length))
        return Constant(shape, f"int{int(self.bits)}", self._multiples, units)

    def _values(self, blocks: Array) -> Array:
        stored = read_items(self._path, self._tensor.start, self._block_type, blocks)
        with np.errstate(all="ignore"):
            values = gguf.dequantize(stored.view(np.uint8).reshape(blocks.size, -1), self._tensor.kind)
        return np.asarray(values, np.float64)

    def _steps_of(self, values: Array) -> Array:
        largest = np.abs(values).max(axis=1)
        return np.asarray(np.where(largest > 0, largest, 1e-30) * _STEPS_OF_ERROR / 2 ** (int(self.bits) - 1))

    def _steps(self, blocks: Array) -> Array:
        distinct, rows = np.unique(blocks.ravel(), return_inverse=True)
        return self._steps_of(self._values(distinct))[rows].reshape(blocks.shape) if blocks.size else blocks * 1.0

    def _multiples(self, places: Array) -> Array:
        if not places.size:
            return places * 1.0
        blocks, columns = np.divmod(places.ravel(), self._length)
        distinct, rows = np.unique(blocks, return_inverse=True)
        values = self._values(distinct)
        with np.errstate(all="ignore"):
            return np.asarray(values[rows, columns] / self._steps_of(values)[rows]).reshape(places.shape)
