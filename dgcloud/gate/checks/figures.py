"""A figure against its budget, and its growth over a baseline's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median

from dgcloud.gate import wording
from dgcloud.gate.baselines import Baseline
from dgcloud.gate.checks.findings import Evidence, Finding
from dgcloud.gate.rule import JOBS_TO_BLOCK
from dgcloud.gate.statistics import robust_sd
from dgcloud.schema.metrics import ENERGY, MEDIAN, MODEL_SIZE, P90, Growth, Metric
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.summary import CellSummary
from dgcloud.schema.verdict import BudgetUse

_SCATTER_SDS = 4


def budget(metric: Metric, evidence: Evidence) -> Iterator[Finding]:
    bound = getattr(evidence.settings, str(metric.budget))
    is_default = bound is None and evidence.cell.kind == "paced"
    if is_default:
        bound = evidence.settings.default_budgets().get(metric)
    if bound is None or (evidence.cell.sustains_generation and metric in (MEDIAN, P90)):
        return
    value = evidence.cell.figure(metric)
    if value is None and evidence.cell.kind not in metric.kinds:
        return
    if value is None and metric is ENERGY and (refusal := evidence.cell.energy_refusal):
        yield Finding("inconclusive", f"{metric.budget} could not be checked. {refusal}")
        return
    if value is None:
        yield Finding("incomplete", f"{metric.budget} is set, but the results state no {metric.title}.")
        return
    jobs = evidence.cell.series_of(metric).values
    if metric.fastest:
        value = median(jobs)
    is_broken = metric.is_worse(value, than=bound)
    side = wording.side(is_broken, is_maximum=metric.better == "lower")
    measured = wording.amount(wording.beside(value, bound), metric.unit)
    message = f"The {metric.title} of {measured} is {side} {metric.budget} = {bound:g}"
    message += ", the default for a feature with an `fps`." if is_default else "."
    finding = Finding.of(message, failed=is_broken)
    finding.row = metric.row
    spare = bound - value if metric.better == "lower" else value - bound
    margin_percent = 100 * spare / (abs(bound) or metric.span or 1)
    finding.budget = BudgetUse(key=str(metric.budget), bound=bound, value=value, margin_percent=margin_percent)
    if is_broken and metric.fastest:
        fastest = evidence.cell.series_of(metric.fastest).values
        if not fastest or min(fastest) <= bound:
            finding = _once_confirmed(finding, len(jobs))
    yield finding


def growth(metric: Metric, rule: Growth, evidence: Evidence) -> Iterator[Finding]:
    """Compares a figure whose change must be large to matter, so that one run is baseline enough."""
    if rule.is_noisy and metric.name not in evidence.cell.series:
        return
    for baseline in evidence.baselines.compared:
        is_unchanged = baseline.kind != "paired" and evidence.is_unchanged_from(baseline)
        if rule.is_noisy and is_unchanged:
            continue
        finding: Finding | None
        if not rule.is_noisy and _lacks_a_side(metric, evidence, baseline):
            message = f"The model changed, but there is no {metric.title} to compare with that in {baseline.title}."
            finding = Finding("inconclusive", message, baseline=baseline)
        elif baseline.kind == "paired":
            finding = _against_model(metric, _for_weights_of(evidence.cell, rule), evidence, baseline)
        else:
            finding = _against_runs(metric, rule, evidence, baseline, is_unchanged=is_unchanged)
        if finding:
            yield finding


def has_shrunk(
    metric: Metric, rule: Growth, cell: CellSummary, runs: Sequence[CellSummary], settings: GateSettings
) -> bool:
    """Whether a figure fell by more than the gate lets it grow."""
    if rule.is_noisy:
        return False
    befores, value = cell.values_in(runs, metric), cell.figure(metric)
    if not befores or value is None or value >= median(befores):
        return False
    return median(befores) - value > allowance(befores, value, rule, settings)


def _for_weights_of(cell: CellSummary, rule: Growth) -> Growth:
    contrast = cell.match.contrast if cell.match else None
    if rule.trained_percent is not None and contrast and contrast.is_more_than_rounding:
        return replace(rule, percent=rule.trained_percent)
    return rule


def _lacks_a_side(metric: Metric, evidence: Evidence, baseline: Baseline) -> bool:
    """Whether a changed model goes uncompared in a figure that its device is known to give."""
    series = evidence.cell.series_of(metric)
    if baseline.kind == "paired":
        return bool(series.values) and not series.pairs and evidence.is_changed
    if series.values or not baseline.comparable:
        return False
    before = baseline.comparable[-1]
    return before.figure(metric) is not None and evidence.cell.is_changed_since(before)


def _against_model(metric: Metric, rule: Growth, evidence: Evidence, baseline: Baseline) -> Finding | None:
    cell = evidence.cell
    jobs = cell.series_of(metric).pairs
    if not jobs or cell.pair is None or cell.pair.is_self:
        return None
    if rule.is_noisy:
        least = min(jobs, key=lambda job: job.candidate - job.baseline)
        befores, after = [least.baseline], least.candidate
    else:
        befores, after = [job.baseline for job in jobs], median(job.candidate for job in jobs)
    medians = cell.series_of(MEDIAN).pairs
    slow_down = median(job.candidate / job.baseline for job in medians) if medians else 1
    finding = _judged(metric, rule, evidence, baseline, befores, after, slow_down)
    if finding.outcome == "pass" or not rule.is_noisy:
        return finding
    # A job that saw no sign of it took no such figure.
    return _once_confirmed(finding, len(jobs)) if len(jobs) == cell.pair.jobs else None


def _against_runs(
    metric: Metric, rule: Growth, evidence: Evidence, baseline: Baseline, *, is_unchanged: bool
) -> Finding | None:
    cell = evidence.cell
    # A file's size does not depend on the phone, and a larger input does not excuse it.
    runs = [baseline.latest] if metric is MODEL_SIZE and baseline.latest else baseline.comparable
    befores, afters = cell.values_in(runs, metric), cell.series_of(metric).values
    if not afters:
        return None
    if not befores:
        if any(run.figure(metric) is not None for run in runs):
            return Finding.note(f"{metric.title.capitalize()} was measured in another way in {baseline.title}")
        return None
    medians = cell.values_in(runs, MEDIAN) if rule.follows_latency else []
    slow_down = (cell.figure(MEDIAN) or 0) / median(medians) if medians and min(medians) > 0 else 1
    after = min(afters)
    if rule.is_noisy:
        # A job has one reading, which a disturbance may multiply. So the best of them must exceed the worst before.
        befores = [max(befores)]
        after = min([after, *(job.candidate for job in cell.series_of(metric).pairs)])
    finding = _judged(metric, rule, evidence, baseline, befores, after, slow_down)
    if finding.outcome == "pass":
        return finding
    if rule.is_noisy:
        # Among many cells, some will have three disturbed readings after ten quiet ones.
        remedy = "Measure it beside the earlier model, with --against REF or --baseline FILE."
        return _once_confirmed(replace(finding, outcome="inconclusive", remedy=remedy), len(afters))
    if is_unchanged:  # The same model cannot have grown, unless its phone has changed. Further jobs may clear it.
        finding.more_jobs = max(0, JOBS_TO_BLOCK - len(afters))
    return finding


def _judged(
    metric: Metric,
    rule: Growth,
    evidence: Evidence,
    baseline: Baseline,
    befores: Sequence[float],
    after: float,
    slow_down: float,
) -> Finding:
    before = max(median(befores), 0)
    expected = before * max(1, slow_down) if rule.follows_latency else before
    has_grown = after > expected and after - expected > allowance(befores, expected, rule, evidence.settings)
    stated_before = median(befores) if metric.span else before
    message = f"{metric.title.capitalize()} {_moved(metric, stated_before, after)} in {baseline.title}"
    percent = _percent(rule, evidence.settings)
    if has_grown and rule.percent_key:
        message += f", over {rule.percent_key} = {percent:g}"
    elif has_grown and metric.span:  # A share of nothing would say little.
        message += f", and may grow by {percent:g}% or by {rule.floor:g}{' points' * (metric.unit == '%')}"
    elif has_grown:
        message += f", and may grow by {percent:g}%"
    return Finding("regression" if has_grown else "pass", f"{message}.", baseline=baseline)


def _once_confirmed(finding: Finding, jobs: int) -> Finding:
    """Makes a finding wait until enough jobs have all shown it."""
    if jobs >= JOBS_TO_BLOCK:
        return finding
    remedy = f"It needs {wording.count(JOBS_TO_BLOCK - jobs, 'more job')}, which `dgcloud submit --gate` runs."
    return replace(finding, outcome="inconclusive", more_jobs=1, is_suspected=True, remedy=remedy)


def _percent(rule: Growth, settings: GateSettings) -> float:
    written: float | None = getattr(settings, rule.percent_key) if rule.percent_key else None
    return rule.percent if written is None else written


def allowance(befores: Sequence[float], base: float, rule: Growth, settings: GateSettings) -> float:
    floor: float = getattr(settings, rule.floor_key) if rule.floor_key else rule.floor
    if rule.percent_key and not rule.floor_key and getattr(settings, rule.percent_key) is not None:
        floor = 0  # The user's own share holds for the smallest model too.
    scatter = _SCATTER_SDS * robust_sd(befores) if len(befores) > 2 else 0
    return max(floor, scatter, base * _percent(rule, settings) / 100)


def _moved(metric: Metric, before: float, after: float) -> str:
    share = f" ({100 * (after / before - 1):+z.1f}%)" if before > 0 and not metric.span else ""
    now, then = (wording.amount(wording.figure(value), metric.unit) for value in (after, before))
    return f"is {now}{share} against {then}"
