"""The weights test: has any tensor been trained since the baseline? docs/outputs.md gives the rule in words."""

from collections import Counter

import numpy as np

from dgcloud.schema.contrast import WeightsChange
from dgcloud.suite.models.graphs import likeness, samples
from dgcloud.suite.models.graphs.by_name import compare_by_name, has_names
from dgcloud.suite.models.graphs.constants import Constant
from dgcloud.suite.models.graphs.origins import Origins
from dgcloud.suite.models.graphs.weights import Weight, Weights

_SMALLEST_OTHER = 8
"""A smaller tensor that is no layer's is a setting, such as the mean of each colour."""
_INSPECTED_VALUES = 1 << 14


def compare_weights(baseline: Weights, candidate: Weights) -> WeightsChange:
    if has_names(baseline) and has_names(candidate):
        return compare_by_name(baseline, candidate)
    origins = Origins([weight.constant for weight in baseline.tensors])
    folded_kernels = baseline.computed_kernels - candidate.computed_kernels
    rescaled_lengths: set[int] = set()
    is_rearranged = _count_empty(candidate) > _count_empty(baseline)
    for kernel in _learnable(candidate, kernels=True):
        origin = origins.of(kernel.constant)
        is_rearranged |= origin == "shuffled"
        if origin in ("derived", "shuffled"):
            rescaled_lengths.update(kernel.constant.axes)
        elif origin is None and not _is_generated(kernel):
            if folded_kernels <= 0:
                return "trained"
            folded_kernels -= 1
    untrained: WeightsChange = "rearranged" if is_rearranged else "untrained"
    if _is_quantised(baseline) != _is_quantised(candidate):  # Quantisers correct biases.
        return untrained
    sizes = _unfolded_sizes(baseline, candidate, rescaled_lengths)
    others = [weight for weight in _learnable(candidate, kernels=False) if weight.constant.size in sizes]
    is_trained = any(origins.of(weight.constant) is None and not _is_generated(weight) for weight in others)
    return "trained" if is_trained else untrained


def _learnable(weights: Weights, *, kernels: bool) -> list[Weight]:
    """Lists its kernels, or its other weights, the smallest first: one trained tensor settles the matter."""
    distinct = {weight.constant: weight for weight in weights.tensors if (weight.role == "kernel") == kernels}
    large = [each for each in distinct.values() if each.role != "other" or each.constant.size >= _SMALLEST_OTHER]
    varied = [weight for weight in large if not _is_plain(weight.constant)]
    return sorted(varied, key=lambda weight: weight.constant.size)


def _unfolded_sizes(baseline: Weights, candidate: Weights, rescaled_lengths: set[int]) -> set[int]:
    """Returns the sizes at which a new tensor cannot come from folding or fusing others, which changes their number."""
    before = Counter(weight.constant.size for weight in baseline.tensors)
    after = Counter(weight.constant.size for weight in candidate.tensors)
    if before == after:
        return set(after)
    has_lost_none = before <= after
    return {size for size in after if has_lost_none or before[size] == after[size]} - rescaled_lengths


def _count_empty(weights: Weights) -> int:
    kernels = {weight.constant for weight in weights.tensors if weight.role == "kernel"}
    return sum(map(_is_plain, kernels))


def _is_plain(constant: Constant) -> bool:
    """Whether it holds one value at most, apart from zeros."""
    values = samples.sample(constant, samples.scattered(constant.size)).values
    others = values[values != 0]
    return bool(np.all(others == others[:1]))


def _is_generated(weight: Weight) -> bool:
    if weight.role == "bias":
        return False
    block = samples.middle(weight.constant.axes, _INSPECTED_VALUES)
    return likeness.is_generated(samples.sample(weight.constant, block).values)


def _is_quantised(weights: Weights) -> bool:
    return any(weight.role == "kernel" and not weight.constant.is_float for weight in weights.tensors)
