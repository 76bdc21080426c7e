"""A model's constant tensors. They stay in their file, and only the values that are asked for are read."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dgcloud.schema.tensors import Array, numpy_dtype

Shape = tuple[int, ...]
Read = Callable[[Array], Array]
"""Returns the stored values at these flat places, as float64."""

_PACKED_BITS = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4_e2m1fn": 4}
_WINDOW_BYTES = 32 << 20  # Mapped pages count as the process's memory, so no more is mapped at a time.


@dataclass(frozen=True, eq=False)
class Units:
    """A stored value stands for (value - zero point) * scale."""

    scales: "Constant"
    zero_points: "Constant | None"
    blocks: Shape
    """For each axis, how many neighbours share a scale."""


@dataclass(frozen=True, eq=False)
class Constant:
    shape: Shape
    dtype: str
    read: Read
    units: Units | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def axes(self) -> Shape:
        """Its shape without the axes of length 1."""
        return tuple(length for length in self.shape if length != 1)

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype

    def whole(self) -> Array:
        return self.read(np.arange(self.size))

    def real(self, places: Array) -> tuple[Array, Array]:
        """Returns the numbers that the values at these flat places stand for, and the scale of each."""
        values = self.read(places)
        if self.units is None:
            return values, np.ones_like(values)
        blocks = self.units.blocks
        indexes = [index // block for index, block in zip(np.unravel_index(places, self.shape), blocks, strict=True)]
        block_places = np.ravel_multi_index(indexes, _block_counts(self.shape, blocks))
        scales = _read_or_repeat(self.units.scales, block_places)
        if self.units.zero_points:
            values = values - _read_or_repeat(self.units.zero_points, block_places)
        return values * scales, scales

    def quantised(
        self, scales: "Constant", zero_points: "Constant | None" = None, axis: int = 0, block: int = 0
    ) -> "Constant":
        """Adds its units: one scale, or one for each place along `axis`, or for each `block` of them in each row."""
        shape = self.shape or (1,)
        blocks = [1] * len(shape) if block else list(shape)
        if scales.size == 1:
            blocks = list(shape)
        else:
            blocks[axis if len(shape) > 1 else 0] = block or 1
        count = math.prod(_block_counts(shape, blocks))
        if scales.size != count or (zero_points and zero_points.size not in (1, count)):
            raise ValueError("the scales do not fit the tensor")
        return replace(self, shape=shape, units=Units(scales, zero_points, tuple(blocks)))

    def view(self, shape: Sequence[int], strides: Sequence[int], start: int = 0) -> "Constant":
        """Returns a part of its stored values, or all of them in another order."""

        def read(places: Array) -> Array:
            return self.read(start + offsets(places, shape, strides))

        return Constant(tuple(shape), self.dtype, read)


def offsets(places: Array, shape: Sequence[int], strides: Sequence[int]) -> Array:
    """Returns where the flat places of a strided view lie."""
    total = np.zeros_like(places)
    for length, stride in zip(reversed(shape), reversed(strides), strict=True):
        places, index = np.divmod(places, length)
        total += index * stride
    return total


def strides_of(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def in_memory(array: Array) -> Constant:
    flat = array.reshape(-1)
    return Constant(array.shape, array.dtype.name, lambda places: flat[places].astype(np.float64))


def in_file(path: Path, start: int, dtype: str, shape: Sequence[int]) -> Constant:
    """Describes little-endian values from byte `start` on. Those of under a byte are packed, the low bits first."""
    bits = _PACKED_BITS.get(dtype) or 8 * numpy_dtype(dtype).itemsize
    size_bytes = -(-math.prod(shape) * bits // 8)
    if min(shape, default=0) < 0 or start + size_bytes > path.stat().st_size:
        raise ValueError("a tensor lies past the end of its file")

    def read(places: Array) -> Array:
        if bits >= 8:
            return read_items(path, start, numpy_dtype(dtype), places).astype(np.float64)
        byte_places, slots = np.divmod(places, 8 // bits)
        packed = read_items(path, start, np.dtype(np.uint8), byte_places)
        codes: Array = (packed >> (slots * bits)) & (2**bits - 1)
        return codes.astype(np.uint8).view(numpy_dtype(dtype)).astype(np.float64)

    return Constant(tuple(shape), dtype, read)


def unpacked(packed: Constant, bits: int, shape: Sequence[int]) -> Constant:
    """Reads bytes as rows of unsigned values of so many `bits`. A row may end in padding."""
    per_byte = 8 // bits
    row_bytes = packed.size // math.prod(shape[:-1])
    if row_bytes * per_byte < shape[-1]:
        raise ValueError("the packed tensor is too small")

    def read(places: Array) -> Array:
        rows, columns = np.divmod(places, shape[-1])
        values = packed.read(rows * row_bytes + columns // per_byte).astype(np.int64)
        codes: Array = (values >> (columns % per_byte * bits)) & (2**bits - 1)
        return codes.astype(np.float64)

    return Constant(tuple(shape), f"uint{bits}", read)


def read_items(path: Path, start: int, dtype: np.dtype[np.generic], places: Array) -> Array:
    items = np.empty(places.shape, dtype)
    if not places.size:
        return items
    per_window = _WINDOW_BYTES // dtype.itemsize
    lowest, end = int(places.min()), int(places.max()) + 1
    for first in range(lowest, end, per_window):
        count = min(per_window, end - first)
        window = np.memmap(path, dtype, "r", start + first * dtype.itemsize, count)
        if count == end - lowest:
            return np.asarray(window[places - first])
        inside = (places >= first) & (places < first + count)
        items[inside] = window[places[inside] - first]
    return items


def _block_counts(shape: Sequence[int], blocks: Sequence[int]) -> list[int]:
    return [-(-length // max(block, 1)) for length, block in zip(shape, blocks, strict=True)]


def _read_or_repeat(constant: Constant, places: Array) -> Array:
    if constant.size == 1:
        return np.full(places.shape, constant.whole()[0])
    return constant.read(places)
