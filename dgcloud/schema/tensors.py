"""Arrays to and from the bytes that a plan stores; `stored_tensors.Tensor` defines the layout."""

import math
import struct
from collections.abc import Sequence
from typing import Any, cast, get_args

import numpy as np
from numpy.typing import NDArray

from dgcloud.schema.stored_tensors import DType

Array = NDArray[Any]

_LENGTH = struct.Struct("<I")


def numpy_dtype(dtype: str) -> np.dtype[Any]:
    """Strings are held as objects, because numpy's fixed-width types drop trailing NULs."""
    if dtype == "string":
        return np.dtype(object)
    try:
        return np.dtype(dtype)
    except TypeError:
        _narrow_types()
        return np.dtype(dtype)


def float_limits(dtype: str) -> "np.finfo[Any]":
    described = numpy_dtype(dtype)
    limits: np.finfo[Any] = (np if np.issubdtype(described, np.floating) else _narrow_types()).finfo(described)
    return limits


def integer_limits(dtype: str) -> "np.iinfo[Any]":
    described = numpy_dtype(dtype)
    limits: np.iinfo[Any] = (np if np.issubdtype(described, np.integer) else _narrow_types()).iinfo(described)
    return limits


def _narrow_types() -> Any:
    """Teaches numpy bfloat16, int4 and the like. That can take half a second, and few models have them."""
    import ml_dtypes

    return ml_dtypes


def plan_dtype(dtype: np.dtype[Any]) -> DType | None:
    """None for a type that no plan can hold, such as complex64."""
    if dtype.kind in "OSUT":
        return "string"
    return cast(DType, dtype.name) if dtype.name in get_args(DType) else None


def encode(array: Array) -> tuple[DType, bytes]:
    """Raises `ValueError` for a type that no plan can hold."""
    dtype = plan_dtype(array.dtype)
    if dtype is None:
        raise ValueError(f"tensors of type {array.dtype} are not supported")
    if dtype == "string":
        return dtype, b"".join(_LENGTH.pack(len(text)) + text for text in map(string_bytes, array.flat))
    return dtype, array.astype(_little_endian(dtype), copy=False).tobytes()


def decode(dtype: DType, shape: Sequence[int], data: bytes) -> Array:
    """A writable array. Raises `ValueError` where `data` is not of the size that `shape` needs."""
    count = math.prod(shape)
    if dtype == "string":
        strings = _split_strings(data)
        if len(strings) != count:
            raise ValueError(f"shape {list(shape)} needs {count} strings, not {len(strings)}")
        return np.array(strings, dtype=object).reshape(shape)
    stored = _little_endian(dtype)
    if len(data) != count * stored.itemsize:
        raise ValueError(f"{dtype} {list(shape)} needs {count * stored.itemsize} bytes, not {len(data)}")
    return np.frombuffer(data, stored).astype(numpy_dtype(dtype)).reshape(shape)


def string_bytes(value: object) -> bytes:
    """TFLite's strings may be any bytes, such as a JPEG; surrogate escapes carry those through `str`."""
    if isinstance(value, str):
        return value.encode(errors="surrogateescape")
    if isinstance(value, bytes):
        return bytes(value)
    raise ValueError(f"a string tensor cannot hold {type(value).__name__} values")


def _little_endian(dtype: DType) -> np.dtype[Any]:
    native = numpy_dtype(dtype)
    return native if np.little_endian else native.newbyteorder("<")


def _split_strings(data: bytes) -> list[str]:
    strings, end = [], 0
    while end < len(data):
        start = end + _LENGTH.size
        end = start + int.from_bytes(data[end:start], "little")
        if end > len(data):
            raise ValueError("the last string is cut off")
        strings.append(data[start:end].decode(errors="surrogateescape"))
    return strings
