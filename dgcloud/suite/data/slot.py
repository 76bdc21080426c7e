"""The place that a tensor must fit."""

from dataclasses import dataclass

from dgcloud.schema.plan import DType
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
