"""Estimates a change from a cell's interleaved jobs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median

from dgcloud.gate.rule import JOBS_TO_BLOCK, Jobs, to_change
from dgcloud.gate.statistics import JOB_BIAS, Estimate, outliers, squares, to_log
from dgcloud.schema.summary import PairedJob
from dgcloud.schema.verdict import Change

_OUTLIER_ERRORS = 6


@dataclass(frozen=True)
class Pooled:
    estimate: Estimate
    jobs: Jobs
    outliers: list[int]
    """The places of the jobs that were left out."""
    baseline: float

    @property
    def change(self) -> Change:
        candidate = self.baseline * math.exp(self.estimate.change)
        return to_change(self.estimate, self.baseline, candidate, self.jobs.run)


def estimate_change(jobs: Sequence[PairedJob], limit_percent: float, job_bias: float = JOB_BIAS) -> Pooled:
    """Pools the jobs, without any that lie further from the rest than `limit_percent` and than their noise."""
    if len(jobs) == 1:
        return Pooled(pool(jobs, job_bias), Jobs(1, 1, jobs[0].blocks), [], jobs[0].baseline)
    distance = _outlier_distance(jobs, limit_percent, job_bias)
    left_out = _outliers(jobs, distance)
    kept = [job for place, job in enumerate(jobs) if place not in left_out]
    estimate = pool(kept, job_bias)
    # Of two jobs that are far apart, nothing tells which is the outlier.
    if len(jobs) >= JOBS_TO_BLOCK or abs(jobs[0].log_change - jobs[1].log_change) > distance:
        estimate = _widened_to_scatter(estimate, kept)
    baseline_level = fmean([math.log(job.baseline) for job in kept], [job.blocks for job in kept])
    past_limit = sum(jobs[place].log_change >= to_log(limit_percent) for place in left_out)
    counts = Jobs(len(jobs), len(kept), sum(job.blocks for job in kept), past_limit)
    return Pooled(estimate, counts, left_out, math.exp(baseline_level))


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


def _widened_to_scatter(estimate: Estimate, jobs: Sequence[PairedJob]) -> Estimate:
    """Counts as bias whatever part of the jobs' scatter their blocks do not explain."""
    variance = squares([job.log_change for job in jobs]) / (len(jobs) - 1) / len(jobs)
    unexplained = math.sqrt(max(0, variance - estimate.sampling_error**2))
    return replace(estimate, bias_error=max(estimate.bias_error, unexplained))


def _outlier_distance(jobs: Sequence[PairedJob], limit_percent: float, job_bias: float) -> float:
    alone = [pool([job], job_bias) for job in jobs]
    error = median(math.hypot(estimate.sampling_error, estimate.bias_error) for estimate in alone)
    return max(to_log(limit_percent), _OUTLIER_ERRORS * error)


def _outliers(jobs: Sequence[PairedJob], distance: float) -> list[int]:
    """Finds the odd jobs, so that one cannot outvote two that agree. More than one in three is how a device behaves."""
    far = outliers([job.log_change for job in jobs], beyond=distance)
    return sorted(far) if len(far) <= len(jobs) // JOBS_TO_BLOCK else []
