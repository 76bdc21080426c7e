"""Sums of two sides' squares and products, once each value's mean over the steps is subtracted."""

import math

import numpy as np

from dgcloud.schema.records import OutputSums
from dgcloud.schema.tensors import Array

_MAX_VALUES = 250_000
"""Of all of a model's outputs together. Each takes 40 bytes, which a phone's Java heap must hold."""


def values_to_follow(outputs: int, steps: int) -> int:
    """The most that each output may keep sums for."""
    return _MAX_VALUES // outputs if steps > 1 else 0


class CentredSums:
    """Follows evenly spread values of the first step. One that any step lacks, or has infinite, is left out.

    The update is Welford's, which loses no digits where the mean dwarfs the variation.
    """

    def __init__(self, shape: tuple[int, ...], max_values: int) -> None:
        size = math.prod(shape)
        self._shape = shape
        self._places = np.arange(0, size, _stride(size, max_values))
        self._steps = 0
        self._means = np.zeros((2, self._places.size))
        self._sums = np.zeros((3, self._places.size))

    def add(self, candidate: Array, baseline: Array) -> None:
        values = np.stack([self._followed(baseline), self._followed(candidate.reshape(baseline.shape))])
        self._steps += 1
        from_old_means = values - self._means
        self._means += from_old_means / self._steps
        from_new_means = values - self._means
        self._sums[:2] += from_old_means * from_new_means
        self._sums[2] += from_old_means[0] * from_new_means[1]

    def report(self, sums: OutputSums) -> None:
        kept = np.isfinite(self._sums).all(axis=0)
        if self._steps > 1 and kept.any():
            totals = self._sums[:, kept].sum(axis=1).tolist()
            sums.centred_baseline_squares, sums.centred_candidate_squares, sums.centred_products = totals

    def _followed(self, array: Array) -> Array:
        """The values at the first step's coordinates, with NaN for those that this step lacks."""
        if array.shape == self._shape:
            return array.ravel()[self._places].astype(np.float64)
        values = np.full(self._places.size, np.nan)
        if array.ndim == len(self._shape) and self._places.size:
            coordinates = np.array(np.unravel_index(self._places, self._shape))
            inside = (array.shape > coordinates.T).all(axis=1)
            values[inside] = array[tuple(coordinates[:, inside])]
        return values


def _stride(size: int, max_values: int) -> int:
    """Shares no factor with the size, or it might land on the same channel every time."""
    stride = max(1, math.ceil(size / max_values))
    while math.gcd(stride, size) != 1:
        stride += 1
    return stride
