"""The weights test where a format fixes every tensor's name and layout, so that each has just one counterpart.

Values that are far from their counterpart's are then damage, unless the rest of the model shows training.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dgcloud.schema.contrast import WeightsChange
from dgcloud.schema.tensors import Array
from dgcloud.suite.models.graphs import samples
from dgcloud.suite.models.graphs.weights import Weight, Weights

_STRETCH, _STRETCHES = 256, 64
"""So many runs of so many neighbouring values are read from each tensor."""
_ROUNDING_MARGIN = 2
"""A tensor with outliers, or one that was quantised with an importance matrix, is rounded more coarsely."""
_MOST_TUNED = 0.15
"""The share of a tensor by which tuning may move it, where it leaves the norms alone, as a merged LoRA does."""
_MOST_TUNED_STRETCH = 0.3
_MOST_GAIN = 0.03


@dataclass(frozen=True)
class _Change:
    kind: Literal["rounded", "tuned", "replaced"]
    is_vector: bool


def has_names(weights: Weights) -> bool:
    return bool(weights.tensors) and all(weight.name for weight in weights.tensors)


def compare_by_name(baseline: Weights, candidate: Weights) -> WeightsChange:
    olds = {(weight.name, weight.constant.shape): weight for weight in baseline.tensors}
    pairs = [(olds[key], new) for new in candidate.tensors if (key := (new.name, new.constant.shape)) in olds]
    if 2 * sum(new.constant.size for _, new in pairs) < sum(new.constant.size for new in candidate.tensors):
        return "trained"  # It is mostly another model.
    changes = [change for old, new in pairs if (change := _change(old, new))]
    # Quantisers copy the norms and the biases, and training moves nearly all of them.
    vectors = [change.kind != "rounded" for change in changes if change.is_vector]
    if 2 * sum(vectors) > len(vectors):
        return "trained"
    kinds = {change.kind for change in changes}
    if "replaced" in kinds:
        return "rearranged"
    return "trained" if "tuned" in kinds else "untrained"


def is_copied(baseline: Weights, candidate: Weights) -> bool:
    """Whether each tensor has its namesake's type, and its very values wherever they are read."""
    if not has_names(baseline) or len(baseline.tensors) != len(candidate.tensors):
        return False
    olds = {weight.name: weight for weight in baseline.tensors}
    for new in candidate.tensors:
        old = olds.get(new.name)
        if old is None or (old.constant.shape, old.rounding) != (new.constant.shape, new.rounding):
            return False
        if not np.array_equal(_stretches(old), _stretches(new)):
            return False
    return True


def _change(old: Weight, new: Weight) -> _Change | None:
    """Compares two tensors. None for a tensor that holds one value throughout on both sides, and so shows nothing."""
    before, after = _stretches(old), _stretches(new)
    if np.all(before == before.flat[0]) and np.array_equal(before, after):
        return None
    is_vector = len(new.constant.axes) < 2
    rounding = _ROUNDING_MARGIN * math.hypot(old.rounding, new.rounding)
    size = _rms(before)
    with np.errstate(all="ignore"):  # What is no number compares as false.
        moved = _rms(after - before) / size
        gain = np.sum(before * after) / np.sum(before**2)
        stretch_sizes = np.maximum(_rms(before, axis=1), size)
        keeps_stretches = np.all(_rms(after - before, axis=1) <= (_MOST_TUNED_STRETCH + rounding) * stretch_sizes)
    keeps_gain = abs(gain - 1) <= _MOST_GAIN + rounding**2
    if not (keeps_stretches and keeps_gain and moved <= math.hypot(rounding, _MOST_TUNED)):
        return _Change("replaced", is_vector)
    return _Change("rounded" if moved <= rounding else "tuned", is_vector)


def _stretches(weight: Weight) -> Array:
    size = weight.constant.size
    length = min(_STRETCH, size)
    starts = samples.spread(np.arange(size // length), _STRETCHES) * length
    with np.errstate(all="ignore"):
        return weight.constant.real(starts[:, np.newaxis] + np.arange(length))[0]


def _rms(values: Array, axis: int | None = None) -> Array:
    return np.asarray(np.sqrt(np.mean(np.square(values), axis=axis)))
