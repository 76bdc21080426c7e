"""Tensor values that come from no file: seeded random ones, and those written in the configuration."""

import hashlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dgcloud.errors import UsageError
from dgcloud.schema.stored_tensors import DType
from dgcloud.schema.tensors import Array, numpy_dtype
from dgcloud.suite.config.data_tables import MAX_RANK

SENTENCE = "The same short sentence stands in for every string."

# The ranges of TFLite's benchmark tool, which leaves 16-bit integers at zero.
_RANGES: dict[DType, tuple[int, int]] = {
    "int8": (-127, 127),
    "uint8": (0, 254),
    "int16": (0, 0),
    "uint16": (0, 0),
    "bool": (0, 1),
}
_CHUNK_VALUES = 1 << 18


def is_float(dtype: DType) -> bool:
    return "float" in dtype


def default_range(dtype: DType) -> tuple[float, float]:
    return (-0.5, 0.5) if is_float(dtype) else _RANGES.get(dtype, (0, 99))


def seeded(dtype: DType, shape: Sequence[int], bounds: tuple[float, float] | None, key: str, where: str) -> Array:
    """Uniform values that depend on `key` alone. They come from SHAKE, as numpy's own streams may change."""
    if dtype == "string":
        if bounds:
            raise UsageError(f"{where}: strings have no `range`.", "Give `constant` or `values`.")
        return np.full(shape, SENTENCE, dtype=object)
    low, high = bounds or default_range(dtype)
    literal([low, high], dtype, where)
    values = np.empty(math.prod(shape), numpy_dtype(dtype))
    for start in range(0, values.size, _CHUNK_VALUES):
        chunk = values[start : start + _CHUNK_VALUES]
        bits = np.frombuffer(hashlib.shake_128(f"{key}/{start}".encode()).digest(8 * chunk.size), "<u8")
        if is_float(dtype):
            share = (bits >> np.uint64(11)) * 2.0**-53
            chunk[:] = low * (1 - share) + high * share
        else:
            span = int(high) - int(low) + 1
            offsets = bits % np.uint64(span) if span < 2**64 else bits
            chunk[:] = (offsets + np.uint64(int(low) % 2**64)).astype(chunk.dtype)  # Wraps round for a negative low.
    return values.reshape(shape)


def natural_dtype(values: Any, *, scalar: bool) -> DType:
    """The type of written values, where neither the model nor the user states one."""
    kinds = {type(value) for value in _objects(values).reshape(-1)}
    by_kind: dict[type, DType] = {bool: "bool", int: "int64", str: "string"}
    floating: DType = "float64" if scalar else "float32"
    return by_kind.get(kinds.pop(), floating) if len(kinds) == 1 else floating


def literal(values: Any, dtype: DType, where: str) -> Array:
    """Refuses a value that the type would not keep, such as 1.5 or 300 for uint8."""
    array = _objects(values)
    items = array.reshape(-1).tolist()
    if any(isinstance(item, list) for item in items):
        raise UsageError(f"{where}: the lists in `values` differ in length.", "Make them equal, or give one flat list.")
    low, high = _limits(dtype)
    for item in items:
        if dtype == "string":
            kept = isinstance(item, str)
        elif is_float(dtype):
            kept = isinstance(item, int | float) and not high < abs(item) < math.inf
        else:
            kept = isinstance(item, int | float) and low <= item <= high and item == int(item)
        if not kept:
            raise UsageError(f"{where}: {dtype} cannot hold {repr(item)[:40]}.", _advice(dtype))
    return array.astype(np.float64).astype(numpy_dtype(dtype)) if is_float(dtype) else array.astype(numpy_dtype(dtype))


def _objects(values: Any) -> Array:
    """Lists that are uneven, or nested past any real rank, stay as elements."""
    try:
        array = np.array(values, dtype=object)
        if array.ndim <= MAX_RANK:
            return array
    except ValueError:
        pass
    return np.fromiter([values], object)


def _limits(dtype: DType) -> tuple[float, float]:
    if dtype in ("bool", "string"):
        return 0, 1
    if is_float(dtype):
        largest = float(np.finfo("float32" if dtype == "bfloat16" else dtype).max)
        return -largest, largest
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def _advice(dtype: DType) -> str:
    if dtype == "string":
        return "Put each value in quotes."
    low, high = _limits(dtype)
    return f"Use numbers from {low:g} to {high:g}." if is_float(dtype) else f"Use whole numbers from {low} to {high}."
