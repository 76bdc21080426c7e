"""Ends a job's blocks once they show that the cell passes. The harness's `EarlyEnd` applies the same plan."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

from dgcloud.gate.paired import block_changes
from dgcloud.gate.parts import part_blocks, times_of
from dgcloud.gate.statistics import JOB_BIAS, squares, t_quantile, to_log
from dgcloud.schema.plan import EarlyEnd, Look
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.records import Block

_LOOKS_AFTER_BLOCKS = (6, 10, 14)
_RISK = 0.005
"""Less than the gate's own, because every look is another chance to pass by luck."""


def plan_early_end(settings: GateSettings) -> EarlyEnd:
    return EarlyEnd(
        looks=[Look(blocks=blocks, t_quantile=t_quantile(1 - _RISK, blocks - 1)) for blocks in _LOOKS_AFTER_BLOCKS],
        max_change=to_log(settings.tolerance_percent),
        max_upper_bound=to_log(settings.detect_percent or settings.limit_percent),
        bias_margin=NormalDist().inv_cdf(1 - _RISK) * JOB_BIAS,
    )


def has_passed(blocks: Sequence[Block], early_end: EarlyEnd) -> bool:
    """A generation must have passed in each of the times that the gate judges."""
    passes = blocks[0].candidate_passes
    parts = [part_blocks(blocks, time_of) for time_of in times_of(passes[0]).values()] if passes else []
    return all(changes_pass(block_changes(series), early_end) for series in (blocks, *parts))


def changes_pass(changes: Sequence[float], early_end: EarlyEnd) -> bool:
    look = next((look for look in early_end.looks if look.blocks == len(changes)), None)
    if look is None:
        return False
    change = fmean(changes)
    error = math.sqrt(squares(changes) / (look.blocks - 1) / look.blocks)
    upper_bound = change + math.hypot(look.t_quantile * error, early_end.bias_margin)
    return change < early_end.max_change and upper_bound < early_end.max_upper_bound
