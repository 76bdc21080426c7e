"""Whether one tensor's values could have been made from another's, at the same places, without training.

A conversion scales channels and rounds. Neither reverses the order of two weights in a channel, and training does.
Zeros are passed over, because a conversion may have lost those values.
"""

from dataclasses import replace

import numpy as np

from dgcloud.schema.tensors import Array
from dgcloud.suite.models.graphs.samples import Sample

_FEWEST_IN_ORDER = 6
"""So many values are in order by chance once in 360 times."""
_MANY_VALUES = 4096
_FIT_SWEEPS = 6
_FIT_ERRORS = 3
"""A fitted scale is itself a little off, and some quantisers do not round to the nearest step."""
_SAME_STEPS = 1.2
_WRAPPED_SHARE = 0.75
_WRAPPED_FLOAT_SHARE = 0.25
"""A channel's few floats need not reach the ends of the integers that they were."""
FEWEST_WRAPPED_FLOATS = 256
"""Training leaves small reversals among so many."""


def differs(old: Sample, new: Sample) -> Array:
    """Marks the values that are further apart than rounding could put them."""
    allowed = old.errors + new.errors
    if _have_like_steps(old, new):  # The same weights would round the same way.
        allowed = allowed / 1000
    return np.asarray(np.abs(new.values - old.values) > 1.01 * allowed)


def correlation(old: Sample, new: Sample) -> float:
    """Returns how strongly channels correlate on average, along the axis that shows most. 1 if none varies."""
    strengths = []
    for axis in _channel_axes(new.values, fewest=16):
        before, after = (_centred(_channels(each.values, axis)) for each in (old, new))
        varies = after.any(axis=1)
        if varies.any():
            strengths.append(float(np.abs((unit_rows(before) * unit_rows(after)).sum(axis=1))[varies].mean()))
    return max(strengths, default=1)


def is_derived(old: Sample, new: Sample) -> bool:
    """Whether `new` could be a conversion of `old`. The two have the same shape, with no axis of length 1."""
    if not (old.is_quantised or new.is_quantised):
        if is_saturated(old, new) or _is_rescaled(old, new):
            return True
        return _order_is_telling(old, new) and _keeps_order(old, new) is True
    keeps_order = _keeps_order(old, new)
    if keeps_order is False and _have_like_steps(old, new) and new.values.ndim > 1:
        return False  # Training may move weights by less than a step.
    return keeps_order or _is_rescaled(old, new)


def unit_rows(rows: Array) -> Array:
    """Centres each row, and scales it to a length of 1 unless it is constant."""
    centred = _centred(rows)
    lengths = np.sqrt((centred**2).sum(axis=1, keepdims=True))
    return np.asarray(centred / np.where(lengths > 0, lengths, 1))


def _centred(rows: Array) -> Array:
    shifted = rows - rows[:, :1]  # So that a constant row gives exact zeros.
    return np.asarray(shifted - shifted.mean(axis=1, keepdims=True))


def _channel_axes(values: Array, fewest: int) -> list[int | None]:
    """Lists the axes whose channels hold so many values. None stands for the whole as one channel."""
    return [None, *(axis for axis, length in enumerate(values.shape) if values.size >= fewest * length)]


def _channels(values: Array, axis: int | None) -> Array:
    if axis is None:
        return values.reshape(1, -1)
    return np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1)


def is_saturated(old: Sample, new: Sample) -> bool:
    """Whether only the values outside some range have changed, each to an end of it."""
    clipped = replace(old, values=old.values.clip(new.values.min(), new.values.max()))
    return not differs(clipped, new).any()


def _is_rescaled(old: Sample, new: Sample) -> bool:
    """Fits a factor to each channel of every axis, and sees whether only rounding is left."""
    kept, axes = new.values != 0, range(new.values.ndim)
    summed_axes: list[tuple[int, ...]] = [(0,)]
    if len(axes) > 1:
        summed_axes = [tuple(other for other in axes if other != axis) for axis in axes]
    gains = np.ones_like(new.values)
    for summed in _FIT_SWEEPS * summed_axes:
        fitted = gains * old.values
        errors = np.where(kept, new.errors + np.abs(gains) * old.errors, np.inf)
        fitted_errors = fitted / errors
        squares = (fitted_errors**2).sum(axis=summed, keepdims=True)
        products = (fitted_errors * new.values / errors).sum(axis=summed, keepdims=True)
        gains = gains * np.divide(products, squares, out=np.ones_like(squares), where=squares > 0)
        allowed = _FIT_ERRORS * (new.errors + np.abs(gains) * old.errors)
        if np.all((np.abs(new.values - gains * old.values) <= allowed)[kept]):
            return True
    return False


def _order_is_telling(old: Sample, new: Sample) -> bool:
    """Whether equal order shows a conversion.

    A few floats that were trained a little may keep their order. They would not merge, or move far.
    """
    has_merged = np.unique(new.values).size < 0.9 * np.unique(old.values).size
    has_moved_far = np.linalg.norm(new.values - old.values) > np.linalg.norm(old.values) / 2
    return bool(new.values.size >= _MANY_VALUES or has_merged or has_moved_far)


def _have_like_steps(old: Sample, new: Sample) -> bool:
    is_like = (old.steps < _SAME_STEPS * new.steps) & (new.steps < _SAME_STEPS * old.steps)
    return bool(is_like.mean() > 0.5)


def _keeps_order(old: Sample, new: Sample) -> bool | None:
    """Tries the channels of each axis. None if too few values share their scales to tell."""
    answers = set()
    for axis in _channel_axes(new.values, _FEWEST_IN_ORDER):
        channels = np.zeros(new.values.shape) if axis is None else np.indices(new.values.shape)[axis]
        answers.add(_channels_keep_order(old, new, channels))
        if True in answers:
            return True
    return False if False in answers else None


def _channels_keep_order(old: Sample, new: Sample, channels: Array) -> bool | None:
    """Whether each group, of one channel and one scale a side, is in the same order or in the opposite one."""
    kept = new.values != 0
    keys = np.stack([old.steps[kept], new.steps[kept], channels[kept]])
    before, after = old.values[kept], new.values[kept]
    reversed_groups = []
    for direction in (1, -1):
        order = np.lexsort([direction * after, before, *keys])
        starts_group = np.diff(keys[:, order]).any(axis=0)
        if after.size < _FEWEST_IN_ORDER * (starts_group.sum() + 1):
            return None
        falls = -np.diff(direction * after[order])
        is_reversed = (falls > 0) & (falls < _wrapping_falls(after[order], keys[1, order], starts_group)[1:])
        if old.is_fine:  # Values that were equal stay so.
            is_reversed |= (np.diff(before[order]) == 0) & (falls != 0)
        reversed_groups.append(np.cumsum(starts_group)[is_reversed & ~starts_group])
        if not reversed_groups[-1].size:
            return True
    return not np.intersect1d(*reversed_groups).size


def _wrapping_falls(values: Array, steps: Array, starts_group: Array | np.bool_) -> Array:
    """Gives the least fall to each value that is no reversal: integers overflowed, or were read as unsigned."""
    if steps.any():
        return np.asarray(_WRAPPED_SHARE * np.ptp(values / steps) * steps)
    if values.size < FEWEST_WRAPPED_FLOATS:
        return np.full(values.shape, np.inf)
    starts = np.flatnonzero(np.append(True, starts_group))
    spans = np.maximum.reduceat(values, starts) - np.minimum.reduceat(values, starts)
    return np.repeat(_WRAPPED_FLOAT_SHARE * spans, np.diff(starts, append=values.size))


def is_generated(block: Array) -> bool:
    """Whether neighbours along some axis predict each other, as in a grid, a mask, or a table of sines."""
    for axis, length in enumerate(block.shape):
        if length < 8 or block.size < 32:  # Fewer may look so by chance.
            continue
        lines = np.moveaxis(block, axis, -1).reshape(-1, length)
        lines = lines[lines.any(axis=1)]
        inner, neighbours = unit_rows(lines[:, 1:-1]), unit_rows(lines[:, :-2] + lines[:, 2:])
        explained = np.where(inner.any(axis=1), (inner * neighbours).sum(axis=1) ** 2, 1)
        if not explained.size or explained.mean() > 0.7:
            return True
    return False
