"""Ends a job's blocks once they show that the cell passes. The harness's `EarlyEnd` applies the same plan."""

import math
from collections.abc import Sequence

from dgcloud.gate.series import interleaved_jobs
from dgcloud.gate.statistics import JOB_BIAS, normal_quantile, t_quantile, to_log
from dgcloud.schema.metrics import interval_metrics
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.records import Block
from dgcloud.schema.summary import PairedJob
from dgcloud.schema.timing import EarlyEnd, Look

_LOOKS_AFTER_BLOCKS = (6, 10, 14)
_RISK = 0.005
"""Less than the gate's own, because every look is another chance to pass by luck."""


def plan_early_end(*all_settings: GateSettings) -> EarlyEnd:
    """One plan serves every device set, so it ends only what would pass on all of them."""
    return EarlyEnd(
        looks=[Look(blocks=blocks, t_quantile=t_quantile(1 - _RISK, blocks - 1)) for blocks in _LOOKS_AFTER_BLOCKS],
        max_change=to_log(min(settings.tolerance_percent for settings in all_settings)),
        max_upper_bound=to_log(min(settings.detect_percent or settings.limit_percent for settings in all_settings)),
        bias_margin=normal_quantile(1 - _RISK) * JOB_BIAS,
    )


def has_passed(blocks: Sequence[Block], early_end: EarlyEnd) -> bool:
    """Whether the blocks have passed in each of the times that the statistical rule judges."""
    measured = interleaved_jobs(blocks)
    jobs = [measured[metric.name] for metric in interval_metrics() if metric.name in measured]
    return bool(jobs) and all(job_passes(job, early_end) for job in jobs)


def job_passes(job: PairedJob, early_end: EarlyEnd) -> bool:
    look = next((look for look in early_end.looks if look.blocks == job.blocks), None)
    if look is None:
        return False
    error = math.sqrt(job.squares / (job.blocks - 1) / job.blocks)
    upper_bound = job.log_change + math.hypot(look.t_quantile * error, early_end.bias_margin)
    return job.log_change < early_end.max_change and upper_bound < early_end.max_upper_bound
