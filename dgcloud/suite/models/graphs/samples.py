"""Some of a tensor's values, with how coarsely each was rounded, and which places to take them from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dgcloud.schema.tensors import Array, float_limits
from dgcloud.suite.models.graphs.constants import Constant, Shape

_SCATTERED_VALUES = 1 << 14
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_RUN = 16
"""Blocks that share a scale are a multiple of this long."""
_FLOAT32_ERROR = 4e-6
"""Relative. It allows for the few operations of a folded batch norm."""
_FLOAT16_FLOOR = 2e-7
"""Converters round smaller values to zero, or away from it."""


@dataclass(frozen=True)
class Sample:
    values: Array
    errors: Array
    """The most by which rounding moved each."""
    steps: Array
    """The distance between two integers' values. Zero for floats."""
    is_fine: bool
    """It shows no rounding beyond that of float32."""

    @property
    def is_quantised(self) -> bool:
        return bool(self.steps.any())


def sample(constant: Constant, places: Array) -> Sample:
    """Reads the values at these flat places. One that is no finite number reads as zero."""
    with np.errstate(all="ignore"):
        values, scales = (np.where(np.isfinite(each), each, 0) for each in constant.real(places))
    if not constant.is_float:
        return Sample(values, np.abs(scales) / 2, np.abs(scales), is_fine=False)
    no_steps = np.zeros_like(values)
    dtype = _coarsest_float(values) if constant.dtype in ("float32", "float64") else constant.dtype
    if dtype is None:
        sizes = np.abs(values) + np.abs(values).mean()  # A small value may be the difference of two ordinary ones.
        return Sample(values, _FLOAT32_ERROR * sizes, no_steps, is_fine=True)
    step, smallest = _resolution(dtype)
    floor = max(smallest, _FLOAT16_FLOOR) * np.abs(scales)
    return Sample(values, step / 2 * np.abs(values) + floor, no_steps, is_fine=False)


def _resolution(dtype: str) -> tuple[float, float]:
    """Returns the step from 1 to the next value, and the smallest value above 0."""
    if dtype == "bfloat16":  # Nearly every model has a constant that fits it, and its limits are slow to look up.
        return 2.0**-7, 2.0**-133
    limits = float_limits(dtype)
    return float(limits.eps), float(limits.smallest_subnormal)


def _coarsest_float(values: Array) -> str | None:
    """Names the narrowest float type that holds the values.

    A float32 tensor may have been widened from a narrower type. bfloat16 is float32's upper half.
    """
    with np.errstate(all="ignore"):
        single = values.astype(np.float32)
        if np.array_equal(single, values) and not (single.view(np.uint32) & 0xFFFF).any():
            return "bfloat16"
        return "float16" if np.array_equal(single.astype(np.float16), values) else None


def stacked(rows: Sequence[Sample]) -> Sample:
    return Sample(
        np.stack([row.values for row in rows]),
        np.stack([row.errors for row in rows]),
        np.stack([row.steps for row in rows]),
        is_fine=all(row.is_fine for row in rows),
    )


def scattered(size: int) -> Array:
    """Returns a flat place in each of many equal stretches, or every place of a small tensor."""
    if size <= _SCATTERED_VALUES:
        return np.arange(size)
    stretches = np.arange(_SCATTERED_VALUES)
    return ((stretches + stretches * _GOLDEN_RATIO % 1) * (size / _SCATTERED_VALUES)).astype(np.int64)


def middle(shape: Shape, most_values: int) -> Array:
    """Returns the flat places of a block in the middle, as an array with the same axes."""
    edge = _edge(shape, most_values)
    indexes = [np.arange(min(length, edge)) + max(length - edge, 0) // 2 for length in shape]
    return np.ravel_multi_index(np.ix_(*indexes), shape)


def around(shape: Shape, places: Array) -> Array:
    """Returns the flat places of a grid that holds some of `places` and their neighbours, with the same axes."""
    edge = _edge(shape, _SCATTERED_VALUES)
    chosen = spread(places, max(1, edge // _RUN))
    indexes = []
    for length, index in zip(shape, np.unravel_index(chosen, shape), strict=True):
        runs = (np.unique(index // _RUN)[:, np.newaxis] * _RUN + np.arange(_RUN)).ravel()
        indexes.append(np.arange(length) if length <= edge else runs[runs < length])
    return np.ravel_multi_index(np.ix_(*indexes), shape)


def spread(items: Array, most: int) -> Array:
    """Returns some of them, at even distances."""
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).astype(np.int64)]


def _edge(shape: Shape, most_values: int) -> int:
    edge = most_values
    while math.prod(min(length, edge) for length in shape) > most_values:
        edge //= 2
    return edge


def runs_in(length: int) -> Array:
    """Returns a few runs of neighbouring indexes, spread over an axis."""
    runs = (spread(np.arange(0, length, _RUN), 4)[:, np.newaxis] + np.arange(_RUN)).ravel()
    return np.asarray(runs[runs < length])
