"""Paired mode: baseline and candidate took turns on the same phone, so what the phone did to both cancels."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, median

from dgcloud.gate import wording
from dgcloud.gate.rule import JOBS_TO_CONFIRM, SUSPICION_RISK, Comparison, Rule, to_change
from dgcloud.gate.statistics import JOB_BIAS, Estimate, outliers, squares, to_log, to_percent
from dgcloud.schema.records import Pairs
from dgcloud.schema.results import Result
from dgcloud.schema.verdict import Check

_MISS_RISK = 0.05
"""A detectable change is one that is missed no more often than this."""
_STRAY_ERRORS = 6
_NS_PER_MS = 1e6

_Job = list[tuple[float, float]]
"""Each block's log latency in nanoseconds: the baseline's, then the candidate's."""


def is_self_comparison(result: Result) -> bool:
    """An A/A cell: the baseline is the model's own file."""
    return bool(result.pairs) and all(pairs.baseline_sha256 == result.conditions.model_sha256 for pairs in result.pairs)


def compare_pairs(result: Result, rule: Rule) -> Comparison:
    jobs = [job for pairs in result.pairs if (job := _blocks(pairs))]
    if not jobs:
        message = "No block of the interleaved comparison was measured."
        return Comparison(Check(name="latency", outcome="incomplete", message=message))
    strays = _strays(jobs, rule)
    kept = [job for index, job in enumerate(jobs) if index not in strays]
    estimate = _pool(kept)
    baseline_ms = math.exp(fmean(baseline for job in kept for baseline, _ in job)) / _NS_PER_MS
    change = to_change(estimate, baseline_ms=baseline_ms, jobs=len(jobs))
    outcome = rule.outcome(estimate, len(jobs))
    confirm = outcome != "pass" and len(jobs) < JOBS_TO_CONFIRM

    itself = is_self_comparison(result)
    reason = rule.reason(estimate, outcome)
    if itself and outcome == "regression":
        outcome, reason = "inconclusive", "which shows that this device favours one of two equal models"
    message = (
        f"{wording.interval(change)} against {'the same file' if itself else 'the baseline'} "
        f"in {wording.count(len(jobs), 'job')}, {reason}."
    )
    if confirm:
        more = wording.count(JOBS_TO_CONFIRM - len(jobs), "more job")
        message += f" {more} would settle it, which `dgcloud submit --gate` runs where [budget] allows."
    elif outcome == "inconclusive":
        message += " A quieter device would settle it, or a larger max_secs if that cut the blocks short."
    detectable = _detectable_percent(estimate, len(kept), rule) if itself else None
    if detectable is not None:
        message += f" A slow-down of {detectable:.1f}% or more would be caught here."
    notes = [
        f"Job {index + 1} measured {_pool([jobs[index]]).percent:+.1f}%, far from the others, and was left out"
        for index in sorted(strays)
    ]
    return Comparison(Check(name="latency", outcome=outcome, message=message), change, confirm, detectable, notes=notes)


def _blocks(pairs: Pairs) -> _Job:
    levels = ((_level(block.baseline_ns), _level(block.candidate_ns)) for block in pairs.blocks)
    return [(baseline, candidate) for baseline, candidate in levels if baseline is not None and candidate is not None]


def _level(slots: Sequence[Sequence[int]]) -> float | None:
    medians = [median(slot) if slot else 0 for slot in slots]
    return sum(map(math.log, medians)) / len(medians) if medians and min(medians) > 0 else None


def _pool(jobs: Sequence[_Job]) -> Estimate:
    """SE² = (s²/blocks + bias²)/jobs. The spread is over all blocks, so jobs that disagree widen it."""
    changes = [candidate - baseline for job in jobs for baseline, candidate in job]
    freedom = len(changes) - 1
    return Estimate(
        change=fmean(changes),
        sampling_error=math.sqrt(squares(changes) / max(freedom, 1) / len(changes)),
        freedom=freedom,
        bias_error=JOB_BIAS / math.sqrt(len(jobs)),
    )


def _strays(jobs: Sequence[_Job], rule: Rule) -> set[int]:
    """One freak job must not outvote two that agree."""
    if len(jobs) < JOBS_TO_CONFIRM:
        return set()
    alone = [_pool([job]) for job in jobs]
    error = median(math.hypot(estimate.sampling_error, estimate.bias_error) for estimate in alone)
    beyond = max(to_log(rule.limit_percent), _STRAY_ERRORS * error)
    return outliers([estimate.change for estimate in alone], beyond=beyond)


def _detectable_percent(estimate: Estimate, jobs: int, rule: Rule) -> float | None:
    """The slow-down that, at this noise, is both suspected after one job and blamed after three."""
    if estimate.freedom < 1:
        return None

    def after(wanted: int) -> Estimate:
        scale = math.sqrt(jobs / wanted)
        return replace(
            estimate,
            sampling_error=estimate.sampling_error * scale,
            bias_error=estimate.bias_error * scale,
            freedom=max(1, (estimate.freedom + 1) * wanted // jobs - 1),
        )

    first, pooled = after(1), after(JOBS_TO_CONFIRM)
    needed = max(
        first.margin(SUSPICION_RISK) + first.margin(_MISS_RISK),
        pooled.margin(rule.blame_risk) + pooled.margin(_MISS_RISK),
    )
    return to_percent(to_log(rule.tolerance_percent) + needed)
