"""A tensor as a plan holds it: its type and shape, and the hash of its bytes."""

from typing import Literal

from dgcloud.schema.base import Document

DType = Literal[
    "float32", "float64", "float16", "bfloat16", "int8", "int16", "int32", "int64",
    "uint8", "uint16", "uint32", "uint64", "bool", "string",
]  # fmt: skip


def value_bytes(dtype: DType) -> int:
    """Returns the size of one number or bool."""
    return int("".join(filter(str.isdigit, dtype)) or 8) // 8


class Blob(Document):
    """Bytes stored beside the plan, as `blobs/<sha256>`."""

    sha256: str
    size_bytes: int


class Tensor(Document):
    """Little-endian, in C order. A bool is one byte; a string is a uint32 byte length, then UTF-8."""

    name: str
    dtype: DType
    shape: list[int]
    blob: Blob
    scalar: bool = False
    """Pass a plain number, bool or string instead of a tensor (PyTorch and ExecuTorch)."""
    source: str | None = None
    """Stands for the photo or sound that it was decoded from, however that was done."""
