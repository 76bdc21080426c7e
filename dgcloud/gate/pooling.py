"""One estimate from a cell's interleaved jobs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, median

from dgcloud.gate.rule import JOBS_TO_CONFIRM, Rule
from dgcloud.gate.statistics import Estimate, outliers, squares, to_log
from dgcloud.schema.samples import PairedJob

_STRAY_ERRORS = 6


def job_of(block_changes: Sequence[float]) -> PairedJob:
    return PairedJob(blocks=len(block_changes), log_change=fmean(block_changes), squares=squares(block_changes))


def pool(jobs: Sequence[PairedJob], job_bias: float) -> Estimate:
    """SE² = (s²/blocks + bias²)/jobs. The spread is over all blocks, so jobs that disagree widen it."""
    blocks = sum(job.blocks for job in jobs)
    change = sum(job.blocks * job.log_change for job in jobs) / blocks
    all_squares = sum(job.squares + job.blocks * (job.log_change - change) ** 2 for job in jobs)
    freedom = blocks - 1
    return Estimate(
        change=change,
        sampling_error=math.sqrt(all_squares / max(freedom, 1) / blocks),
        freedom=freedom,
        bias_error=job_bias / math.sqrt(len(jobs)),
    )


def widened_to_scatter(estimate: Estimate, jobs: Sequence[PairedJob]) -> Estimate:
    """Whatever part of the jobs' scatter their blocks do not explain is bias."""
    variance = squares([job.log_change for job in jobs]) / (len(jobs) - 1) / len(jobs)
    unexplained = math.sqrt(max(0, variance - estimate.sampling_error**2))
    return replace(estimate, bias_error=max(estimate.bias_error, unexplained))


def stray_distance(jobs: Sequence[PairedJob], rule: Rule) -> float:
    """Jobs this far apart differ by more than matters, and by far more than their noise."""
    alone = [pool([job], rule.job_bias) for job in jobs]
    error = median(math.hypot(estimate.sampling_error, estimate.bias_error) for estimate in alone)
    return max(to_log(rule.detect_percent or rule.limit_percent), _STRAY_ERRORS * error)


def strays(jobs: Sequence[PairedJob], rule: Rule) -> set[int]:
    """One odd job must not outvote two that agree. More than one in three is how this device behaves."""
    if len(jobs) < JOBS_TO_CONFIRM:
        return set()
    far = outliers([job.log_change for job in jobs], beyond=stray_distance(jobs, rule))
    return far if len(far) <= len(jobs) // JOBS_TO_CONFIRM else set()
