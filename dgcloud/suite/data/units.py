"""Real numbers, in the type and the quantisation of the input that takes them."""

import numpy as np

from dgcloud.errors import UsageError
from dgcloud.schema.tensors import Array, numpy_dtype
from dgcloud.suite.data import values
from dgcloud.suite.data.slot import Slot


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
