"""The place that a tensor must fit."""

import math
from dataclasses import dataclass

from dgcloud.schema.stored_tensors import DType
from dgcloud.schema.tensors import numpy_dtype
from dgcloud.suite.data import shapes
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
