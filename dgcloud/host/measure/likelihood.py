"""What a row of logits says of the next token, in nats."""

import numpy as np

from dgcloud.schema.tensors import Array, plan_dtype

MOST_NATS = 100.0
"""No token counts as less likely than this, so that an impossible one, or NaN, leaves a mean finite."""


def holds_scores(logits: Array) -> bool:
    """Whether they are floats. Integers mean nothing without their scale."""
    return "float" in str(plan_dtype(logits.dtype))


def surprise_nats(logits: Array, token: int) -> float:
    return float(_surprises(logits)[token])


def divergence_nats(baseline: Array, candidate: Array) -> float | None:
    """Returns the Kullback-Leibler divergence KL(baseline, candidate). None if the two rows cannot be compared."""
    if baseline.shape != candidate.shape or not (holds_scores(baseline) and holds_scores(candidate)):
        return None
    wanted, given = _surprises(baseline), _surprises(candidate)
    return max(0.0, float(np.sum(np.exp(-wanted) * (given - wanted))))


def _surprises(logits: Array) -> Array:
    """Returns the negative logarithm of the softmax."""
    with np.errstate(all="ignore"):
        values = logits.astype(np.float64)
        shortfalls = values.max() - values
        surprises: Array = np.fmin(shortfalls + np.log(np.sum(np.exp(-shortfalls))), MOST_NATS)
    return surprises
