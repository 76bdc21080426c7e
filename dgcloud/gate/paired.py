"""Paired mode: baseline and candidate took turns on the same phone, so what the phone did to both cancels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean, median

from dgcloud.gate import wording
from dgcloud.gate.rule import JOBS_TO_CONFIRM, SUSPICION_RISK, Comparison, Rule, to_change
from dgcloud.gate.statistics import JOB_BIAS, Estimate, outliers, squares, to_log, to_percent
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.records import FILE_CHANGE, Pairs
from dgcloud.schema.results import Result
from dgcloud.schema.samples import PairedChange
from dgcloud.schema.verdict import Check, Outcome

_MISS_RISK = 0.05
"""A detectable change is one that is missed no more often than this."""
_STRAY_ERRORS = 6
_NS_PER_MS = 1e6

_Job = list[tuple[float, float]]
"""Each block's log latency in nanoseconds: the baseline's, then the candidate's."""


def is_self_comparison(result: Result) -> bool:
    """An A/A cell: the baseline is the model's own file, with the same inputs and scenario."""
    own_file = result.conditions.model_sha256
    return bool(result.pairs) and all(job.baseline_sha256 == own_file and not job.changes for job in result.pairs)


def paired_change(result: Result) -> PairedChange | None:
    """None for an A/A cell, which can be blamed for nothing."""
    jobs = [job for pairs in result.pairs if (job := _blocks(pairs))]
    if not jobs or is_self_comparison(result):
        return None
    strays = _strays(jobs, GateSettings().limit_percent)
    estimate = _pool([job for index, job in enumerate(jobs) if index not in strays])
    return PairedChange(
        log_change=estimate.change,
        sampling_error=estimate.sampling_error,
        freedom=estimate.freedom,
        bias_error=estimate.bias_error,
        jobs=len(jobs),
        memory_bytes=_peaks_bytes(result.pairs),
        baseline_size_bytes=result.pairs[0].baseline_size_bytes,
    )


def judge_paired_change(change: PairedChange, rule: Rule) -> tuple[Outcome, bool]:
    """The outcome, and whether a slow-down is suspected."""
    estimate = Estimate(change.log_change, change.sampling_error, change.freedom, change.bias_error)
    outcome = rule.outcome(estimate, change.jobs)
    return outcome, outcome != "pass" and rule.suspects(estimate)


def _peaks_bytes(jobs: Sequence[Pairs]) -> tuple[list[int], float] | None:
    befores, afters = [], []
    for job in jobs:
        before = job.baseline_memory.peak_bytes if job.baseline_memory else None
        after = job.candidate_memory.peak_bytes if job.candidate_memory else None
        if before is not None and after is not None:
            befores.append(before)
            afters.append(after)
    return (befores, median(afters)) if befores else None


def compare_pairs(result: Result, rule: Rule) -> Comparison:
    jobs = [job for pairs in result.pairs if (job := _blocks(pairs))]
    if not jobs:
        message = "No block of the interleaved comparison was measured."
        return Comparison(Check(name="latency", outcome="incomplete", message=message))
    strays = _strays(jobs, rule.limit_percent)
    kept = [job for index, job in enumerate(jobs) if index not in strays]
    estimate = _pool(kept)
    baseline_ms = math.exp(fmean(baseline for job in kept for baseline, _ in job)) / _NS_PER_MS
    change = to_change(estimate, baseline_ms, baseline_ms * (1 + estimate.percent / 100), len(jobs))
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
    if changes := _changes(result):
        message += f" Changed: {'; '.join(changes)}."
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


def other_work(result: Result) -> Iterator[Check]:
    """A smaller input may pay for a slower model, which a reviewer should see even where the cell passes."""
    changes = [change for change in _changes(result) if not change.startswith(FILE_CHANGE)] if result.pairs else []
    if changes:
        yield Check(name="changes", outcome="pass", message=f"The two sides also differ in: {'; '.join(changes)}.")


def _changes(result: Result) -> list[str]:
    changes = list(result.pairs[0].changes or [])
    match = result.baseline
    if match and match.scenario not in (None, result.scenario):
        changes.insert(0, f"scenario {match.scenario} -> {result.scenario}")
    if match and match.model not in (None, result.model):
        changes.insert(0, f"name {match.model} -> {result.model}")
    return changes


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


def _strays(jobs: Sequence[_Job], limit_percent: float) -> set[int]:
    """One odd job must not outvote two that agree."""
    if len(jobs) < JOBS_TO_CONFIRM:
        return set()
    alone = [_pool([job]) for job in jobs]
    error = median(math.hypot(estimate.sampling_error, estimate.bias_error) for estimate in alone)
    beyond = max(to_log(limit_percent), _STRAY_ERRORS * error)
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
