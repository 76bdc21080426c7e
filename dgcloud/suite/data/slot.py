"""The input or output that a tensor must fit, and how real numbers are converted for it."""

import math
from dataclasses import dataclass

import numpy as np

from dgcloud.errors import UsageError
from dgcloud.schema.stored_tensors import DType
from dgcloud.schema.tensors import Array, numpy_dtype
from dgcloud.suite.data import shapes, values
from dgcloud.suite.data.shapes import Pattern


@dataclass(frozen=True)
class Slot:
    """An input or output, as far as the model and the configuration describe it."""

    name: str
    dtype: DType | None
    shape: Pattern | None
    where: str
    scalar: bool = False
    scale: float | None = None
    """Where it is quantised, an integer stands for `scale * (integer - zero_point)`."""
    zero_point: int = 0

    @property
    def least_bytes(self) -> int:
        """The size of one tensor, or 0 where the shape leaves that open."""
        shape = shapes.closed(shapes.with_batch_of_one(self.shape or []))
        if not shape or self.dtype == "string":
            return 0
        return math.prod(shape) * numpy_dtype(self.dtype or "float32").itemsize


def check_takes_reals(slot: Slot, alternative: str) -> None:
    if slot.dtype and not values.is_float(slot.dtype) and slot.scale is None:
        raise UsageError(
            f"{slot.where}: '{slot.name}' is {slot.dtype}, and the model does not state its quantisation.",
            f"Add `scale` and `zero_point`, {alternative}.",
        )


def from_reals(reals: Array, slot: Slot) -> Array:
    dtype = slot.dtype or "float32"
    if values.is_float(dtype):
        return reals.astype(numpy_dtype(dtype))
    assert slot.scale
    bounds = np.iinfo(dtype)
    integers = np.rint(reals.astype(np.float64) / slot.scale) + slot.zero_point
    return np.asarray(np.clip(integers, bounds.min, bounds.max), dtype)
