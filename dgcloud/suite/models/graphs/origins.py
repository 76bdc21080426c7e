"""Looks among a baseline's tensors for those that a new tensor was made from. Names play no part."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from dgcloud.schema.tensors import Array
from dgcloud.suite.models.graphs import likeness, samples
from dgcloud.suite.models.graphs.constants import Constant, Shape, offsets, strides_of
from dgcloud.suite.models.graphs.samples import Sample, sample

Origin = Literal["copy", "derived", "shuffled"]
"""A copy is equal to within rounding, under some order of axes. A shuffled one has its values in other places."""

_MOST_AXES = 5
_LARGEST_WINDOW = 7
_PROBED_VALUES = 512
_LEAST_CORRELATION = 0.45
_NEAR_CORRELATION = 0.9
_LIKE_SIZES_CORRELATION = 0.7
_MATCHED_ROWS, _SHORTEST_ROW = 24, 3
_MOST_SEARCHED_ROWS, _MOST_SEARCHED_VALUES = 1 << 18, 1 << 24
_CHUNK_VALUES = 1 << 19
_EXTREMES = 64
_ODD_FACTOR = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class _View:
    """A tensor with its axes in some order."""

    constant: Constant
    shape: Shape
    strides: Shape
    start: int = 0

    def at(self, places: Array) -> Sample:
        return sample(self.constant, self.own_places(places))

    def own_places(self, places: Array) -> Array:
        return self.start + offsets(places, self.shape, self.strides)


@dataclass(frozen=True)
class _Pair:
    """Two views whose flat places are taken to correspond, and whose channels are those of `shape`."""

    old: _View
    new: _View
    shape: Shape
    is_shuffled: bool = False
    """The two have the same axes, and yet this is no mere transposition."""


class Origins:
    def __init__(self, baseline: Sequence[Constant]) -> None:
        self._baseline = list(dict.fromkeys(baseline))
        self._next = 0

    def of(self, new: Constant) -> Origin | None:
        """Finds what a tensor was converted from. None for a tensor that no conversion could have made."""
        # Layers mostly keep their order, so the search goes on from the last one that was found.
        olds = self._baseline[self._next :] + self._baseline[: self._next]
        equally_large = [old for old in olds if old.size == new.size]
        nearest: _Pair | None = None
        for pair in _pairs(equally_large, new):
            probe = samples.middle(pair.shape, _PROBED_VALUES)
            before, after = pair.old.at(probe), pair.new.at(probe)
            correlation = likeness.correlation(before, after)
            if correlation < _LEAST_CORRELATION and not _may_be_out_of_range(before, after):
                continue
            if origin := _origin_in(pair):
                self._next = self._baseline.index(pair.old.constant) + 1
                return "shuffled" if pair.is_shuffled else origin
            if correlation > _NEAR_CORRELATION and nearest is None and pair.new.constant.axes == pair.shape:
                nearest = pair
        if nearest and new.size > _PROBED_VALUES:  # So many values are not that alike by chance.
            olds = equally_large = [nearest.old.constant]
        if _has_rows_of(new, equally_large, nearest) or _is_rearranged(new, equally_large, exactly=bool(nearest)):
            return "shuffled"
        return "derived" if olds != equally_large and _has_rows_of(new, olds, nearest) else None


def _may_be_out_of_range(old: Sample, new: Sample) -> bool:
    """Values that saturate or overflow spoil a correlation. Those that overflow change sign, and stay large."""
    if likeness.is_saturated(old, new):
        return True
    sizes = [replace(each, values=np.abs(each.values)) for each in (old, new)]
    return new.values.size >= likeness.FEWEST_WRAPPED_FLOATS and likeness.correlation(*sizes) > _LIKE_SIZES_CORRELATION


def _views(constant: Constant) -> list[_View]:
    """Lists it under each order of its axes, its own first."""
    axes, strides = constant.axes, strides_of(constant.axes)
    orders = itertools.permutations(range(len(axes))) if len(axes) <= _MOST_AXES else [tuple(range(len(axes)))]
    return [_View(constant, tuple(axes[at] for at in order), tuple(strides[at] for at in order)) for order in orders]


def _flipped(view: _View) -> _View:
    """Turns a convolution's window round, as the two conventions for a transposed convolution differ."""
    windows = [axis for axis, length in enumerate(view.shape) if length <= _LARGEST_WINDOW]
    strides = tuple(-stride if axis in windows else stride for axis, stride in enumerate(view.strides))
    start = sum((view.shape[axis] - 1) * view.strides[axis] for axis in windows)
    return _View(view.constant, view.shape, strides, start)


def _pairs(olds: Sequence[Constant], new: Constant) -> Iterator[_Pair]:
    """Lists the ways to lay each old tensor over the new one: transposed, and then also flipped or reshaped."""
    new_views = _views(new)
    for old in olds:
        yield from (_Pair(view, new_views[0], new.axes) for view in _views(old) if view.shape == new.axes)
    for old in olds:
        old_views, is_shuffled = _views(old), sorted(old.axes) == sorted(new.axes)
        for view in old_views:
            if view.shape != new.axes:
                yield _Pair(view, new_views[0], new.axes, is_shuffled)
            elif len(view.shape) > 2:
                yield _Pair(_flipped(view), new_views[0], new.axes, is_shuffled)
        yield from (_Pair(old_views[0], view, old.axes, is_shuffled) for view in new_views if view.shape != old.axes)


def _changed_places(pair: _Pair) -> tuple[Array, Array]:
    """Returns some places whose values differ, and those among them that did not become zero."""
    places = samples.scattered(math.prod(pair.shape))
    new = pair.new.at(places)
    differs = likeness.differs(pair.old.at(places), new)
    return places[differs], places[differs & (new.values != 0)]


def _origin_in(pair: _Pair) -> Origin | None:
    changed, moved = _changed_places(pair)
    if not changed.size:
        return "copy"
    if not moved.size:
        return "derived"
    grid = samples.around(pair.shape, moved)
    return "derived" if likeness.is_derived(pair.old.at(grid), pair.new.at(grid)) else None


def _has_rows_of(new: Constant, olds: Sequence[Constant], nearest: _Pair | None) -> bool:
    """Whether the channels of some axis are old ones: shuffled, sliced out, or joined from several tensors."""
    if len(new.axes) < 2:
        return False
    if nearest:  # Most of it may be unchanged, so look where it is not.
        places = _changed_places(nearest)[1]
    else:
        places = samples.scattered(new.size)
        places = places[sample(new, places).values != 0]
    strides = strides_of(new.axes)
    for axis, channels in enumerate(np.unravel_index(places, new.axes)):
        order = [axis, *(other for other in range(len(new.axes)) if other != axis)]
        view = _View(new, tuple(new.axes[at] for at in order), tuple(strides[at] for at in order))
        length = new.size // new.axes[axis]
        if length < _SHORTEST_ROW or not channels.size:
            continue
        columns = samples.runs_in(length)
        grid = samples.spread(np.unique(channels), _MATCHED_ROWS)[:, np.newaxis] * length + columns
        rows = view.at(grid)
        found = _likest_rows(rows, length, columns, olds)
        if found is None:
            continue
        if nearest and np.array_equal(found.values, nearest.old.at(view.own_places(grid)).values):
            continue  # They have not moved, and were judged where they are.
        if likeness.is_derived(found, rows):
            return True
    return False


def _likest_rows(rows: Sample, length: int, columns: Array, olds: Sequence[Constant]) -> Sample | None:
    """Returns, for each row, the old row of that `length` which correlates best with it."""
    wanted = likeness.unit_rows(rows.values)
    strengths = np.full(len(wanted), -1.0)
    best: dict[int, tuple[_View, int]] = {}
    for view, starts in _row_starts(olds, length, _CHUNK_VALUES // columns.size):
        offered = likeness.unit_rows(view.at(starts[:, np.newaxis] + columns).values)
        correlations = np.abs(wanted @ offered.T)
        for row in np.flatnonzero(correlations.max(axis=1) > strengths):
            strengths[row] = correlations[row].max()
            best[int(row)] = view, starts[correlations[row].argmax()]
        if strengths.min() > 0.9999:
            break
    if not best or np.median(strengths) < _LEAST_CORRELATION:
        return None
    return samples.stacked([view.at(start + columns) for _, (view, start) in sorted(best.items())])


def _row_starts(olds: Sequence[Constant], length: int, chunk_rows: int) -> Iterator[tuple[_View, Array]]:
    """Lists each way to cut an old tensor into rows of this length, with the first places of some rows at a time."""
    searched_rows = 0
    for view in itertools.chain.from_iterable(map(_views, olds)):
        if length not in np.cumprod(view.shape[::-1]):
            continue
        starts = np.arange(0, view.constant.size, length)
        for first in range(0, starts.size, chunk_rows):
            yield view, starts[first : first + chunk_rows]
        searched_rows += starts.size
        if searched_rows > _MOST_SEARCHED_ROWS:
            return


@dataclass(frozen=True)
class _Contents:
    """What is known of a tensor's values, whatever their order."""

    extremes: Array
    largest_error: float
    total: float
    total_variance: float


def _is_rearranged(new: Constant, olds: Sequence[Constant], *, exactly: bool) -> bool:
    """Whether it holds an old tensor's values in any order: the very same, or else rounded to another type."""
    spread = _spread(new)
    alike = [old for old in olds if 0.8 * spread <= _spread(old) <= 1.25 * spread]
    searched = alike[: 1 + _MOST_SEARCHED_VALUES // new.size]
    if searched and _checksum(new) in map(_checksum, searched):
        return True
    converted = [] if exactly else [old for old in searched if old.dtype != new.dtype]
    if not converted:
        return False
    after = _contents(new)
    for before in map(_contents, converted):
        largest_step = 2 * (before.largest_error + after.largest_error)
        has_extremes = np.abs(before.extremes - after.extremes).max() <= largest_step
        has_total = (before.total - after.total) ** 2 <= 16 * (before.total_variance + after.total_variance)
        if has_extremes and has_total:
            return True
    return False


def _spread(constant: Constant) -> float:
    return float(np.abs(sample(constant, samples.scattered(constant.size)).values).mean())


def _hashed(values: Array) -> Array:
    bits = values.view(np.uint64)
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(32))) * _ODD_FACTOR
    return bits


def _chunks(constant: Constant) -> Iterator[Array]:
    """Lists its flat places, some at a time."""
    for first in range(0, constant.size, _CHUNK_VALUES):
        yield np.arange(first, min(first + _CHUNK_VALUES, constant.size))


def _checksum(constant: Constant) -> int:
    """Sums up the values as they are stored, whatever their order."""
    return sum(int(_hashed(constant.read(places)).sum()) for places in _chunks(constant)) % 2**64


def _contents(constant: Constant) -> _Contents:
    largest_error, total, total_variance = 0.0, 0.0, 0.0
    extremes = np.empty(0)
    for places in _chunks(constant):
        chunk = sample(constant, places)
        extremes = np.sort(np.concatenate([extremes, chunk.values]))
        extremes = np.delete(extremes, slice(_EXTREMES, -_EXTREMES))
        largest_error = max(largest_error, chunk.errors.max())
        total += chunk.values.sum()
        total_variance += (chunk.errors**2).sum() / 3
    return _Contents(extremes, largest_error, total, total_variance)
