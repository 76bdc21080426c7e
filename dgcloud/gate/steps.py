"""Latency from run to run, and the runs at which it stepped to a new level."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from dgcloud.gate.evidence import by_cell
from dgcloud.gate.statistics import JOB_BIAS, to_log, to_percent
from dgcloud.schema.samples import RunSummary, Sample, differences
from dgcloud.schema.trends import Trend, TrendPoint

_SMALLEST_STEP = to_log(5)
_SMALLEST_LONE_STEP = to_log(20)
"""The latest run has no later one to bear it out."""
_LEVEL_RUNS = 5
_STEP_ERRORS = 5
_MEDIAN_MOVE_SDS = 0.954
"""The median distance between two normal draws."""


def to_trends(runs: Sequence[RunSummary]) -> list[Trend]:
    """A trend for each cell that has a median in any of `runs`, which are oldest first."""
    trends = []
    for cell, entries in by_cell(runs).items():
        measured = [(run, sample) for run, sample in entries if sample.status == "ok" and "median" in sample.latency_ms]
        if measured:
            trends.append(Trend(**cell._asdict(), points=_points(measured)))
    return sorted(trends, key=lambda trend: (trend.model, trend.scenario or "", trend.metric or "", trend.device or ""))


def find_steps(values_ms: Sequence[float]) -> dict[int, float]:
    """The index at which each new level begins, with its size in percent. A spike or a slope is not a step."""
    logs = [math.log(value) for value in values_ms]
    if len(logs) < 4:
        return {}
    noise = max(JOB_BIAS, median(abs(after - before) for before, after in pairwise(logs)) / _MEDIAN_MOVE_SDS)
    steps: dict[int, float] = {}
    start = 0
    for index in range(2, len(logs)):
        before, after = logs[max(start, index - _LEVEL_RUNS) : index], logs[index : index + _LEVEL_RUNS]
        if len(before) < 2:
            continue
        old, new = median(before), median(after)
        smallest = _SMALLEST_STEP if len(after) > 1 else _SMALLEST_LONE_STEP
        if abs(new - old) < max(smallest, _STEP_ERRORS * noise * math.sqrt(1 / len(before) + 1 / len(after))):
            continue
        # Each as a share of the way from the old level to the new.
        last, *firsts = ((value - old) / (new - old) for value in (before[-1], *after[:2]))
        if last < 0.5 < min(firsts) and firsts[0] - last > 0.5:
            steps[index] = to_percent(new - old)
            start = index
    return steps


def _points(entries: Sequence[tuple[RunSummary, Sample]]) -> list[TrendPoint]:
    points = []
    previous = entries[0][1]
    for run, sample in entries:
        point = TrendPoint(
            run_id=run.name,
            created_at=run.created_at,
            median_ms=sample.latency_ms["median"],
            changed=differences(_conditions(previous), _conditions(sample)),
            git_commit=run.git_commit,
            steady=sample.steady,
        )
        points.append(point)
        previous = sample
    steady = [point for point in points if point.steady]
    for index, percent in find_steps([point.median_ms for point in steady]).items():
        steady[index].step_percent = percent
    return points


def _conditions(sample: Sample) -> dict[str, str]:
    return sample.subject | sample.setup | ({"back end": sample.backend} if sample.backend else {})
