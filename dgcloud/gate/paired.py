"""Paired mode: baseline and candidate took turns on the same phone, so what the phone did to both cancels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean, median

from dgcloud.gate import wording
from dgcloud.gate.decision import MAX_SEQUENTIAL_JOBS, Decision, decide
from dgcloud.gate.job_bias import BiasRecord
from dgcloud.gate.pooling import job_of
from dgcloud.gate.rule import JOBS_TO_CONFIRM, SUSPICION_RISK, Comparison, Rule, to_change
from dgcloud.gate.statistics import JOB_BIAS, Estimate, to_log, to_percent
from dgcloud.logs.figures import NS_PER_MS
from dgcloud.schema.plan import PAIRED_BLOCKS
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.records import FILE_CHANGE, Block, Pairs
from dgcloud.schema.results import Result
from dgcloud.schema.samples import PairedChange, PairedJob, Sample
from dgcloud.schema.verdict import Check

_MISS_RISK = 0.05
"""A detectable change is one that is missed no more often than this."""

_Job = list[tuple[float, float]]
"""Each block's log latency in nanoseconds: the baseline's, then the candidate's."""


def is_self_comparison(result: Result) -> bool:
    """An A/A cell: the baseline is the model's own file, with the same inputs and scenario."""
    own_file = result.conditions.model_sha256
    return bool(result.pairs) and all(job.baseline_sha256 == own_file and not job.changes for job in result.pairs)


def paired_rule(settings: GateSettings, cells: int, sample: Sample, biases: BiasRecord) -> Rule:
    rule = Rule(settings.tolerance_percent, settings.limit_percent, cells)
    if settings.detect_percent is None:
        return rule
    return replace(rule, detect_percent=settings.detect_percent, job_bias=biases.for_cell(sample))


def paired_jobs(result: Result) -> list[PairedJob]:
    """Those that measured a block."""
    return [_changes_in(job) for pairs in result.pairs if (job := _levels(pairs.blocks))]


def block_changes(blocks: Sequence[Block]) -> list[float]:
    return [candidate - baseline for baseline, candidate in _levels(blocks)]


def paired_change(result: Result) -> PairedChange | None:
    """None for an A/A cell, which can be blamed for nothing."""
    if is_self_comparison(result) or not (jobs := paired_jobs(result)):
        return None
    return PairedChange(
        jobs=jobs, memory_bytes=_peaks_bytes(result.pairs), baseline_size_bytes=result.pairs[0].baseline_size_bytes
    )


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
    jobs = [job for pairs in result.pairs if (job := _levels(pairs.blocks))]
    if not jobs:
        message = "No block of the interleaved comparison was measured."
        return Comparison(Check(name="latency", outcome="incomplete", message=message))
    measured = [_changes_in(job) for job in jobs]
    decision = decide(measured, rule)
    estimate, outcome, reason = decision.estimate, decision.outcome, decision.reason
    kept = [job for index, job in enumerate(jobs) if index not in decision.strays]
    baseline_ms = math.exp(fmean(baseline for job in kept for baseline, _ in job)) / NS_PER_MS
    change = to_change(estimate, baseline_ms, baseline_ms * (1 + estimate.percent / 100), len(jobs))

    itself = is_self_comparison(result)
    if itself and outcome == "regression":
        outcome, reason = "inconclusive", "which shows that this device favours one of two equal models"
    message = (
        f"{wording.interval(change)} against {'the same file' if itself else 'the baseline'} "
        f"in {wording.count(len(jobs), 'job')}, {reason}."
    )
    if changes := _changes(result):
        message += f" Changed: {'; '.join(changes)}."
    if outcome == "inconclusive":
        message += f" {_remedy(decision, measured, rule)}"
    detectable = _detectable_percent(estimate, len(kept), rule) if itself else None
    if detectable is not None:
        message += f" A slow-down of {detectable:.1f}% or more would be caught here."
    return Comparison(
        Check(name="latency", outcome=outcome, message=message),
        change,
        decision.confirm,
        detectable,
        job_bias_percent=100 * rule.job_bias if rule.detect_percent else None,
        notes=list(_notes(decision, measured, rule)),
    )


def _remedy(decision: Decision, measured: Sequence[PairedJob], rule: Rule) -> str:
    jobs = len(measured)
    if not decision.confirm:
        blocks = max(job.blocks for job in measured)
        if blocks < PAIRED_BLOCKS:
            return f"Its jobs took at most {blocks} blocks. A larger max_secs or paired_blocks would settle it."
        return "A quieter device would settle it, or a larger paired_blocks in [timing]."
    if rule.detect_percent:
        more = f"Up to {wording.count(MAX_SEQUENTIAL_JOBS - jobs, 'more job')}"
    else:
        more = wording.count(JOBS_TO_CONFIRM - jobs, "more job")
    return f"{more} would settle it, which `dgcloud submit --gate` runs where [budget] allows."


def _notes(decision: Decision, jobs: Sequence[PairedJob], rule: Rule) -> Iterator[str]:
    for index in sorted(decision.strays):
        percent = to_percent(jobs[index].log_change)
        yield f"Job {index + 1} measured {percent:+.1f}%, far from the others, and was left out"
    if decision.fell_short:
        yield (
            f"{MAX_SEQUENTIAL_JOBS} jobs could not rule out the {rule.detect_percent:g}% of detect_percent, "
            f"so the {rule.limit_percent:g}% limit decided"
        )
    if round(rule.job_bias, 3) > JOB_BIAS:
        yield f"A bias of {rule.job_bias:.1%} a job was allowed for, as this farm's stored A/A runs showed"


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


def _levels(blocks: Sequence[Block]) -> _Job:
    levels = ((_level(block.baseline_ns), _level(block.candidate_ns)) for block in blocks)
    return [(baseline, candidate) for baseline, candidate in levels if baseline is not None and candidate is not None]


def _level(slots: Sequence[Sequence[int]]) -> float | None:
    medians = [median(slot) if slot else 0 for slot in slots]
    return sum(map(math.log, medians)) / len(medians) if medians and min(medians) > 0 else None


def _changes_in(job: _Job) -> PairedJob:
    return job_of([candidate - baseline for baseline, candidate in job])


def _detectable_percent(estimate: Estimate, jobs: int, rule: Rule) -> float | None:
    """The slow-down that, at this noise, is both followed up after one job and blamed after the last."""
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

    if rule.detect_percent:
        pooled = after(MAX_SEQUENTIAL_JOBS)
        needed = pooled.margin(rule.blame_risk) + pooled.margin(_MISS_RISK)
        return max(rule.detect_percent, to_percent(to_log(rule.tolerance_percent) + needed))
    first, pooled = after(1), after(JOBS_TO_CONFIRM)
    needed = max(
        first.margin(SUSPICION_RISK) + first.margin(_MISS_RISK),
        pooled.margin(rule.blame_risk) + pooled.margin(_MISS_RISK),
    )
    return to_percent(to_log(rule.tolerance_percent) + needed)
