"""A figure against its budget, and its growth over a baseline's."""

from collections.abc import Iterator, Sequence
from statistics import median

from dgcloud.gate import wording
from dgcloud.gate.baselines import Baseline
from dgcloud.gate.checks.findings import Evidence, Finding
from dgcloud.gate.statistics import robust_sd
from dgcloud.schema.metrics import Growth, Metric
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.summary import CellSummary

_SCATTER_SDS = 4


def budget(metric: Metric, evidence: Evidence) -> Iterator[Finding]:
    bound = getattr(evidence.settings, str(metric.budget))
    if bound is None:
        return
    value = evidence.cell.figure(metric)
    if value is None:
        yield Finding("incomplete", f"{metric.budget} is set, but the results state no {metric.title}.")
        return
    is_broken = metric.is_worse(value, than=bound)
    side = wording.side(is_broken, is_maximum=metric.better == "lower")
    message = (
        f"The {metric.title} of {wording.beside(value, bound)} {metric.unit} is {side} {metric.budget} = {bound:g}."
    )
    finding = Finding.of(message, failed=is_broken)
    finding.row = metric.row
    yield finding


def growth(metric: Metric, rule: Growth, evidence: Evidence) -> Iterator[Finding]:
    """Compares a figure that hardly varies with the phone or its temperature, so that one run is baseline enough."""
    percent = _percent(rule, evidence.settings)
    if percent is None:
        return
    for baseline in evidence.baselines.compared:
        befores, afters = _both_sides(metric, evidence.cell, baseline)
        if not befores:
            if afters and any(run.figure(metric) is not None for run in baseline.comparable):
                yield Finding.note(
                    f"{metric.title.capitalize()} was not compared with {baseline.title}, "
                    "because only one side's peak was reset first"
                )
            continue
        if not afters:
            continue
        before, after = max(median(befores), 0), median(afters)
        has_grown = after - before > _allowance(befores, before, rule, evidence.settings)
        message = f"{metric.title.capitalize()} {_moved(metric, before, after)} in {baseline.title}"
        if has_grown:
            message += f", over {rule.percent_key} = {percent:g}"
        finding = Finding.of(f"{message}.", failed=has_grown)
        finding.baseline = baseline
        yield finding


def has_shrunk(
    metric: Metric, rule: Growth, cell: CellSummary, runs: Sequence[CellSummary], settings: GateSettings
) -> bool:
    """Whether a figure fell by more than the gate lets it grow."""
    befores, value = cell.values_in(runs, metric), cell.figure(metric)
    if not befores or value is None or _percent(rule, settings) is None:
        return False
    return median(befores) - value > _allowance(befores, value, rule, settings)


def _both_sides(metric: Metric, cell: CellSummary, baseline: Baseline) -> tuple[list[float], list[float]]:
    series = cell.series_of(metric)
    if baseline.kind != "paired":
        return cell.values_in(baseline.comparable, metric), series.values[:1]
    if cell.pair and cell.pair.is_self:
        return [], []
    return [job.baseline for job in series.pairs], [job.candidate for job in series.pairs]


def _percent(rule: Growth, settings: GateSettings) -> float | None:
    written: float | None = getattr(settings, rule.percent_key) if rule.percent_key else None
    return rule.percent if written is None else written


def _allowance(befores: Sequence[float], base: float, rule: Growth, settings: GateSettings) -> float:
    floor: float = getattr(settings, rule.floor_key) if rule.floor_key else rule.floor
    scatter = _SCATTER_SDS * robust_sd(befores) if len(befores) > 2 else 0
    return max(floor, scatter, base * (_percent(rule, settings) or 0) / 100)


def _moved(metric: Metric, before: float, after: float) -> str:
    share = f" ({100 * (after / before - 1):+z.1f}%)" if before > 0 else ""
    return f"is {wording.figure(after)} {metric.unit}{share} against {wording.figure(before)} {metric.unit}"
