"""Estimates a change from other runs, each of which is one sample however many inferences it timed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, median

from dgcloud.gate.baselines import MIN_RUNS, Baseline, Baselines, of_same_version
from dgcloud.gate.rule import JOBS_TO_BLOCK, Schedule, to_change
from dgcloud.gate.statistics import JOB_BIAS, Estimate, Scale, outliers, squares, successive_variance, to_log
from dgcloud.schema.metrics import FRAME_MS, MEDIAN, STATISTICS, Metric, metric_named
from dgcloud.schema.summary import CellSummary
from dgcloud.schema.verdict import Change


@dataclass(frozen=True)
class Gauge:
    """Reads one metric of each run, as a level on which noise adds and more is worse."""

    metric: Metric
    method: str | None
    scale: Scale
    unit: str

    def job_levels(self, cell: CellSummary) -> list[float]:
        series = cell.series_of(self.metric)
        if series.method != self.method:
            return []
        return [self.scale.level(value) for value in series.values if self.scale.holds(value)]

    def steady_levels(self, runs: Sequence[CellSummary]) -> list[float]:
        """One for each run: its first job's."""
        levels = []
        for run in runs:
            series = run.series.get(self.metric.name)
            if series is None or series.method != self.method or not run.steady:
                continue
            for value in series.values:
                if self.scale.holds(value):
                    levels.append(self.scale.level(value))
                    break
        return levels


@dataclass
class RunComparison:
    gauge: Gauge
    estimate: Estimate
    """With too few runs to tell the noise, it has no degree of freedom."""
    before: float
    after: float
    """With `before`, the mean levels."""
    runs: int
    """The baseline's."""
    jobs: int
    """The candidate's, including earlier runs that count for it."""
    fresh_jobs: int
    """Those of `jobs` that were not chosen for being slow."""
    outliers_before: list[float] = field(default_factory=list)
    outliers_after: list[float] = field(default_factory=list)

    @cached_property
    def change(self) -> Change:
        scale = self.gauge.scale
        return to_change(self.estimate, scale.value(self.before), scale.value(self.after), self.jobs)


def gauge_for(metric: Metric, cell: CellSummary, runs: Sequence[CellSummary]) -> Gauge:
    """For latency, chooses the best statistic that both sides state: a mean is never held against a median."""
    if metric is MEDIAN:
        metric = _best_statistic(cell, runs)
    method = cell.series_of(metric).method
    if cell.metric is None:
        return Gauge(metric, method, Scale(metric.span, metric.better == "higher"), metric.unit)
    if imported := metric_named(cell.metric):
        return Gauge(metric, method, Scale(imported.span, imported.better == "higher"), imported.unit)
    has_no_ratio = any(value <= 0 for run in runs for value in run.series_of(metric).values)
    return Gauge(metric, method, Scale(FRAME_MS if has_no_ratio else None), "ms")


def compare_runs(
    gauge: Gauge, cell: CellSummary, baseline: Baseline, baselines: Baselines, schedule: Schedule
) -> RunComparison | None:
    """None where either side lacks the figure."""
    ours = [level for each in baselines.repeats or [cell] for level in gauge.job_levels(each)]
    theirs = gauge.steady_levels(baseline.comparable)
    if not ours or not theirs:
        return None
    runs, own_jobs = len(theirs), len(ours)
    limit = to_log(schedule.limit_percent)
    theirs, outliers_before = _without_outliers(theirs, limit, most=runs // MIN_RUNS)
    stored = []
    if runs < MIN_RUNS and baseline.kind != "named":
        stored = gauge.steady_levels(baselines.earlier)

    def estimate_of(levels: Sequence[float]) -> Estimate:
        variance, freedom = _variance(levels, theirs, runs, stored, limit)
        share = math.sqrt(1 / len(levels) + 1 / len(theirs))
        change = fmean(levels) - fmean(theirs)
        return Estimate(change, math.sqrt(variance) * share, freedom, JOB_BIAS * share, gauge.scale.is_linear)

    is_new_version = not any(map(cell.has_version_of, baseline.comparable))
    estimate = estimate_of(ours)
    if is_new_version or schedule.suspects(estimate):
        ours = [*_earlier_levels(gauge, cell, baseline, baselines.earlier, ours, limit), *ours]
    jobs = len(ours)
    fresh_jobs = jobs if is_new_version else own_jobs
    ours, outliers_after = _without_outliers(ours, limit, most=jobs // JOBS_TO_BLOCK)
    if jobs > own_jobs or outliers_after:
        estimate = estimate_of(ours)
    return RunComparison(
        gauge, estimate, fmean(theirs), fmean(ours), runs, jobs, fresh_jobs, outliers_before, outliers_after
    )


def is_far_better(metric: Metric, cell: CellSummary, runs: Sequence[CellSummary], limit_percent: float) -> bool:
    """Whether the cell beats the runs by more than the limit, and by far more than their scatter."""
    gauge = gauge_for(metric, cell, runs)
    ours, theirs = gauge.steady_levels([cell]), gauge.steady_levels(runs)
    if not ours or not theirs or ours[0] > median(theirs) - to_log(limit_percent):
        return False
    return len(theirs) < 2 or len(theirs) in outliers([*theirs, *ours], beyond=0)


def _best_statistic(cell: CellSummary, runs: Sequence[CellSummary]) -> Metric:
    if MEDIAN.name in cell.series and all(MEDIAN.name in run.series for run in runs[:MIN_RUNS]):
        return MEDIAN
    stated = [each for each in STATISTICS.values() if each.name in cell.series]
    return max(stated or [MEDIAN], key=lambda each: min(MIN_RUNS, sum(each.name in run.series for run in runs)))


def _earlier_levels(
    gauge: Gauge,
    cell: CellSummary,
    baseline: Baseline,
    earlier: Sequence[CellSummary],
    ours: Sequence[float],
    limit: float,
) -> list[float]:
    """Those of the runs just before the cell that measured the same thing, and are not in the baseline."""
    levels: list[float] = []
    for run in reversed(of_same_version(earlier, cell)):
        if len(levels) + len(ours) >= JOBS_TO_BLOCK or run in baseline.comparable:
            break
        for level in gauge.steady_levels([run]):
            if abs(level - fmean(ours)) > limit:  # Then something else has changed since.
                return levels
            levels.insert(0, level)
    return levels


def _without_outliers(levels: list[float], limit: float, *, most: int) -> tuple[list[float], list[float]]:
    """Also gives the outliers. If there are more than `most`, the device is simply noisy, and all are kept."""
    far = outliers(levels, beyond=limit) if most else set()
    if not far or len(far) > most:
        return levels, []
    kept = [level for place, level in enumerate(levels) if place not in far]
    return kept, [levels[place] for place in sorted(far)]


def _variance(
    ours: Sequence[float], theirs: Sequence[float], runs: int, stored: Sequence[float], limit: float
) -> tuple[float, int]:
    """From run to run, with its degrees of freedom. A baseline of few runs borrows it from the `stored` ones."""
    if runs >= MIN_RUNS:
        freedom = len(ours) + len(theirs) - 2
        return (squares(ours) + squares(theirs)) / freedom, freedom
    if len(stored) >= MIN_RUNS:
        return successive_variance(stored, step=limit)
    return 0, 0
