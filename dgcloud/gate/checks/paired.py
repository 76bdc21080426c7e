"""Times against a baseline model. Both took turns on one phone, so what the phone did to both cancels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dgcloud.gate import wording
from dgcloud.gate.checks.findings import Evidence, Finding
from dgcloud.gate.pooling import Pooled, estimate_change
from dgcloud.gate.rule import JOBS_TO_BLOCK, SUSPICION_RISK, Decision, Schedule, decide
from dgcloud.gate.statistics import JOB_BIAS, Estimate, to_log, to_percent
from dgcloud.gate.summary import no_change
from dgcloud.schema.metrics import Metric
from dgcloud.schema.summary import PairedJob
from dgcloud.schema.timing import PAIRED_BLOCKS

_MISS_RISK = 0.05
"""A detectable change is one that is missed no more often than this."""


def against_model(evidence: Evidence, metric: Metric) -> Finding | None:
    """Compares a time with the baseline model's. None where the cell has no baseline model."""
    cell = evidence.cell
    state = cell.match.state if cell.match else None
    if cell.pair or state == "paired":
        return _compare(evidence, cell.series_of(metric).pairs)
    if cell.match is None:
        return None
    if state == "new":
        return Finding("pass", f"It is new since {cell.match.revision}, so it has no baseline.", is_thin=True)
    if state == "unchanged":
        message = f"Unchanged since {cell.match.revision}: the same file, inputs, scenario and library."
        return Finding("pass", message, change=no_change(cell.figure(metric)))
    if state == "reference":
        return Finding("pass", "The other sides are compared with it.")
    return Finding("inconclusive", f"Not compared. {cell.match.reason}", is_thin=True)


def other_changes(evidence: Evidence) -> Iterator[Finding]:
    """Names what else sets the sides apart, which a reviewer should see even where the cell passes."""
    pair = evidence.cell.pair
    if pair and (sentence := wording.other_differences(pair.differences)):
        yield Finding("pass", f"{sentence}.")


def equal_work(evidence: Evidence) -> Iterator[Finding]:
    """Holds a changed model whose smaller inputs may be paying for a slow-down."""
    match = evidence.cell.match
    if evidence.cell.pair and match and match.contrast and match.contrast.does_less_work:
        message = "The model and its inputs both changed, and the baseline could not be timed on the new inputs."
        yield Finding("inconclusive", message, remedy="Change the model and its inputs in separate pull requests.")


def _compare(evidence: Evidence, jobs: Sequence[PairedJob]) -> Finding:
    if not jobs:
        return Finding("incomplete", "No block of the interleaved comparison was measured.")
    cell, job_bias = evidence.cell, evidence.baselines.job_bias
    schedule = Schedule.paired(evidence.settings, evidence.baselines.cells)
    if cell.is_feature:
        schedule = schedule.for_runs_apart()
    pooled = estimate_change(jobs, schedule.limit_percent, job_bias)
    decision = decide(pooled.estimate, pooled.jobs, schedule)
    finding = Finding(
        decision.outcome,
        "",
        change=pooled.change,
        more_jobs=decision.more_jobs,
        is_suspected=decision.reason == "suspected",
        notes=list(_notes(pooled, jobs, job_bias)),
    )

    reason = wording.reason(decision.reason, schedule)
    is_self = cell.pair is not None and cell.pair.is_self
    if is_self:
        finding.detectable_percent = _detectable_percent(pooled, schedule)
    if is_self and decision.outcome == "regression":
        finding.outcome = "inconclusive"
        reason = "which shows that this device favours one of two equal models"
    against = "the same file" if is_self else "the baseline"
    if cell.match and cell.match.chosen:
        against = cell.match.revision
    sentences = [f"{wording.interval(pooled.change)} against {against} in {wording.count(len(jobs), 'job')}, {reason}."]
    if cell.pair and cell.pair.differences:
        sentences.append(f"Changed: {wording.listed(cell.pair.differences)}.")
    if finding.outcome == "inconclusive":
        finding.remedy = _remedy(decision, jobs, schedule)
    if finding.detectable_percent is not None:
        sentences.append(f"A slow-down of {finding.detectable_percent:.1f}% or more would be caught here.")
    finding.message = " ".join(sentences)
    return finding


def _remedy(decision: Decision, jobs: Sequence[PairedJob], schedule: Schedule) -> str:
    if decision.more_jobs:
        more = f"up to {wording.count(schedule.max_jobs - len(jobs), 'more job')}"
        if decision.reason == "suspected" and len(jobs) < JOBS_TO_BLOCK:
            more = wording.count(JOBS_TO_BLOCK - len(jobs), "more job")
        return f"It needs {more}, which `dgcloud submit --gate` runs where [budget] allows."
    if schedule.is_backstop:
        return "Use a less noisy device, or raise `secs` or `rest_secs`."
    blocks = max(job.blocks for job in jobs)
    if blocks < PAIRED_BLOCKS:
        return f"Its jobs ran at most {blocks} blocks of timings. Raise max_secs or paired_blocks in [timing]."
    return "Use a less noisy device, or raise paired_blocks in [timing]."


def _notes(pooled: Pooled, jobs: Sequence[PairedJob], job_bias: float) -> Iterator[str]:
    for place in pooled.outliers:
        percent = to_percent(jobs[place].log_change)
        yield f"Job {place + 1} measured {percent:+.1f}%, far from the others, and was left out"
    if round(job_bias, 3) > JOB_BIAS:
        yield f"A bias of {job_bias:.1%} a job was allowed for, as this farm's stored A/A runs showed"


def _detectable_percent(pooled: Pooled, schedule: Schedule) -> float | None:
    """The slow-down that, at this noise, both gets a second job and is a regression by the last."""
    if pooled.estimate.freedom < 1:
        return None
    first = _after_jobs(pooled, 1)
    last = _after_jobs(pooled, schedule.max_jobs)
    third = _after_jobs(pooled, JOBS_TO_BLOCK)
    tolerance, limit = to_log(schedule.tolerance_percent), to_log(schedule.limit_percent)
    suspected_at = tolerance + first.margin(SUSPICION_RISK) + first.margin(_MISS_RISK)
    proved_at = schedule.least_proved(third) + third.margin(_MISS_RISK)
    # A slow-down at the limit cannot pass, so it gets every job that it needs.
    followed_at = max(limit, schedule.least_proved(last) + last.margin(_MISS_RISK))
    return to_percent(min(max(suspected_at, proved_at), followed_at))


def _after_jobs(pooled: Pooled, jobs: int) -> Estimate:
    """The estimate that as many jobs of the same noise would give."""
    estimate, share = pooled.estimate, pooled.jobs.kept / jobs
    return replace(
        estimate,
        sampling_error=estimate.sampling_error * math.sqrt(share),
        bias_error=estimate.bias_error * math.sqrt(share),
        freedom=max(1, int((estimate.freedom + 1) / share) - 1),
    )
