"""A metric from run to run, and the runs at which it stepped to a new level."""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product
from statistics import median
from typing import NamedTuple

from dgcloud.gate.statistics import JOB_BIAS, to_log, to_percent
from dgcloud.schema.cells import CellKey
from dgcloud.schema.metrics import MEDIAN, Growth, Metric, row_metrics
from dgcloud.schema.summary import CellSummary, RunSummary, Series, differences
from dgcloud.schema.trends import Trend, TrendPoint
from dgcloud.schema.work import work_changes

_SMALLEST_STEP = to_log(5)
_SMALLEST_LONE_STEP = to_log(20)
"""The latest run has no later one to bear it out."""
_SHARE_OF_FLOOR = 0.2
"""Of the least growth that the gate blocks. A small figure's noise, such as a few pages of memory, is a large ratio."""
_LEVEL_RUNS = 5
_STEP_ERRORS = 5
_MEDIAN_MOVE_SDS = 0.954
"""The median distance between two normal draws."""


class _Reading(NamedTuple):
    run: RunSummary
    cell: CellSummary
    series: Series


def to_trends(runs: Sequence[RunSummary], asked: Metric = MEDIAN) -> list[Trend]:
    """A trend for each cell that has the metric in any of `runs`, which are oldest first."""
    by_row: dict[tuple[CellKey, str | None], list[_Reading]] = defaultdict(list)
    metrics = [MEDIAN, *row_metrics()] if asked is MEDIAN else [asked]
    for run in runs:
        for cell, metric in product(run.measured, metrics):
            series = cell.stated_series(metric)
            if not series.values or (asked is MEDIAN and series.values[0] <= 0):
                continue
            row = None if metric is asked else metric.row
            readings = by_row[cell.key._replace(metric=row or cell.metric), cell.variant]
            if not any(cell.is_copy_of(other.cell) for other in readings[-_LEVEL_RUNS:]):
                readings.append(_Reading(run, cell, series))
    names = {device: name for run in runs for device, name in run.device_names.items()}
    trends = [
        Trend(**key._asdict(), variant=variant, device_name=names.get(key.device), points=_points(readings, asked))
        for (key, variant), readings in by_row.items()
    ]
    return sorted(trends, key=lambda trend: (trend.model, trend.scenario or "", trend.metric or "", trend.device or ""))


def find_steps(values: Sequence[float]) -> dict[int, float]:
    """The index at which each new level begins, with its size in percent. A spike or a slope is not a step."""
    logs = [math.log(value) for value in values]
    if len(logs) < 4:
        return {}
    noise = max(JOB_BIAS, median(abs(after - before) for before, after in pairwise(logs)) / _MEDIAN_MOVE_SDS)
    starts: list[int] = []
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
            starts.append(index)
            start = index
    # Sized only now, because the runs just after a step may already hold the next one.
    levels = [logs[first:end] for first, end in pairwise([0, *starts, len(logs)])]
    return {
        index: to_percent(median(after[:_LEVEL_RUNS]) - median(before[-_LEVEL_RUNS:]))
        for index, (before, after) in zip(starts, pairwise(levels), strict=True)
    }


def find_unconfirmed_step(values: Sequence[float]) -> tuple[int, float] | None:
    """Where the last values, too few or too unsteady for `find_steps`, all left the level before them by far."""
    logs = [math.log(value) for value in values]
    for index in range(max(1, len(logs) - _LEVEL_RUNS), len(logs)):
        old = median(logs[max(0, index - _LEVEL_RUNS) : index])
        moves = [value - old for value in logs[index:]]
        jumped = abs(logs[index] - logs[index - 1]) >= _SMALLEST_LONE_STEP / 2
        if jumped and (min(moves) >= _SMALLEST_LONE_STEP or max(moves) <= -_SMALLEST_LONE_STEP):
            return index, to_percent(median(moves))
    return None


def changes_between(previous: CellSummary, cell: CellSummary) -> list[str]:
    """Names what differs between two runs of a cell: its model, its conditions and its work."""
    return [*differences(_conditions(previous), _conditions(cell)), *work_changes(previous.work, cell.work)]


def _points(readings: Sequence[_Reading], metric: Metric) -> list[TrendPoint]:
    cells = [reading.cell for reading in readings]
    points = [
        TrendPoint(
            run_id=run.name,
            created_at=run.created_at,
            value=series.values[0],
            median_ms=series.values[0] if metric is MEDIAN else None,
            git_commit=run.git_commit,
            steady=cell.steady,
        )
        for run, cell, series in readings
    ]
    series = _by_work(cells)
    for each in series:
        other_work = series[0].changes_since(each.kinds)
        for before, place in pairwise([max(0, each.places[0] - 1), *each.places]):
            points[place].changed = changes_between(cells[before], cells[place])
            if readings[before].series.method != readings[place].series.method:
                points[place].changed.append("measured in another way")
            points[place].other_work = other_work
        _mark_steps([points[place] for place in each.places], metric)
    return points


@dataclass
class _EqualWork:
    """A cell's runs of equal work."""

    places: deque[int] = field(default_factory=deque)
    """Oldest first."""
    kinds: list[CellSummary] = field(default_factory=list)
    """A run for each way in which they state it: one that states little is equal to two that differ."""

    def changes_since(self, earlier: Sequence[CellSummary]) -> list[str]:
        return next(filter(None, (ours.work_changes_since(theirs) for ours in self.kinds for theirs in earlier)), [])

    def prepend(self, place: int, cell: CellSummary) -> None:
        self.places.appendleft(place)
        stated = cell.work, cell.setup.get("runtime")
        if all((kind.work, kind.setup.get("runtime")) != stated for kind in self.kinds):
            self.kinds.append(cell)


def _by_work(cells: Sequence[CellSummary]) -> list[_EqualWork]:
    """The latest run's series first. A run that fits several joins that of the nearest run after it."""
    series: list[_EqualWork] = []
    for place, cell in reversed(list(enumerate(cells))):
        fitting = [each for each in series if not each.changes_since([cell])]
        if fitting:
            nearest = min(fitting, key=lambda each: each.places[0])
        else:
            nearest = _EqualWork()
            series.append(nearest)
        nearest.prepend(place, cell)
    return series


def _mark_steps(points: Sequence[TrendPoint], metric: Metric) -> None:
    if any(point.value <= 0 for point in points):  # A step is a ratio.
        return
    places = [place for place, point in enumerate(points) if point.steady]
    start = 0
    for index, percent in find_steps([points[place].value for place in places]).items():
        start = places[index]
        _mark(points[start], points[places[index - 1]], percent, metric, confirmed=index < len(places) - 1)
    if step := find_unconfirmed_step([point.value for point in points[start:]]):
        index, percent = step
        _mark(points[start + index], points[start + index - 1], percent, metric, confirmed=False)


def _mark(point: TrendPoint, before: TrendPoint, percent: float, metric: Metric, *, confirmed: bool) -> None:
    floor = metric.compared.floor if isinstance(metric.compared, Growth) else 0
    if abs(point.value - before.value) < _SHARE_OF_FLOOR * floor:
        return
    point.step_percent, point.step_confirmed, point.previous_commit = percent, confirmed, before.git_commit


def _conditions(cell: CellSummary) -> dict[str, str]:
    return cell.version | cell.setup | ({"back end": cell.ran_on} if cell.ran_on else {})
