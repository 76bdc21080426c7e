"""Spares the judge those earlier runs of a cell that only repeat the runs before them.

Most of a long history is one model, in one set-up, passing night after night. Only its figures vary, so a check that
passed before can fail only if its own figure has moved. A streak knows how far each may move without doubt. It
never fails a run: whatever it cannot vouch for is judged.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from statistics import fmean

from dgcloud.gate.baselines import WINDOW_RUNS, Baseline, Baselines
from dgcloud.gate.between_runs import Gauge, gauge_for
from dgcloud.gate.cell_history import KEPT_RUNS, PastRun
from dgcloud.gate.checks.figures import allowance
from dgcloud.gate.checks.findings import Evidence
from dgcloud.gate.checks.table import CHECKS, CheckSpec
from dgcloud.gate.past import RunContext
from dgcloud.gate.statistics import to_percent
from dgcloud.schema.cells import CellKey
from dgcloud.schema.metrics import MEDIAN, Growth, Interval, Metric
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.summary import CellSummary

_Bound = Callable[[float, Sequence[float]], bool]
"""Whether a figure is sure to pass one check, given the streak's figures, oldest first."""


class Streak:
    """A cell's latest runs, which all passed and differ only in their figures."""

    def __init__(self, facts: object) -> None:
        self.facts = facts
        self.is_accepted = False
        self._runs: deque[PastRun] = deque(maxlen=KEPT_RUNS)
        self._figures: dict[str, deque[float]] = defaultdict(partial(deque, maxlen=KEPT_RUNS))
        self._bounds: list[tuple[str, _Bound]] | None = None

    @property
    def is_in_history(self) -> bool:
        """A clear gain supersedes the oldest runs first."""
        return self._runs[0].is_baseline

    def add(self, run: PastRun) -> None:
        self._runs.append(run)
        for name, series in run.cell.series.items():
            self._figures[name].append(series.values[0])

    def learn(self, baselines: Baselines, all_settings: Sequence[GateSettings]) -> None:
        """Takes its bounds from what the latest run passed against, once that is only the streak and its own pin."""
        if self._bounds is not None or len(self._runs) < KEPT_RUNS:
            return
        cell = self._runs[-1].cell
        every_evidence = [Evidence(cell, baselines, settings) for settings in all_settings]
        if not all(map(every_evidence[0].is_unchanged_from, baselines.compared)):
            return
        self.is_accepted = baselines.acceptance is not None
        self._bounds = []
        for evidence, check in product(every_evidence, CHECKS):
            if check.metric and check.metric.name in cell.series and (bound := _bound(check, check.metric, evidence)):
                self._bounds.append((check.metric.name, bound))

    def vouches_for(self, cell: CellSummary) -> bool:
        """Whether the judge would pass a cell with the same facts, and see no gain in it."""
        if self._bounds is None:
            return False
        return all(holds(cell.series[name].values[0], self._figures[name]) for name, holds in self._bounds)


class Streaks:
    def __init__(self) -> None:
        self._by_key: dict[CellKey, Streak] = {}

    def take(self, cell: CellSummary, context: RunContext) -> Streak | None:
        """Gives the streak that the cell would continue or begin. It is over, unless the cell is given to `keep`."""
        streak = self._by_key.pop(cell.key, None)
        if context.run.run_id is None or len(context.by_key[cell.key]) > 1 or not _is_plain(cell):
            return None
        facts = _facts_of(cell), context.pinned_key(cell)
        return streak if streak and streak.is_in_history and streak.facts == facts else Streak(facts)

    def keep(self, streak: Streak, run: PastRun) -> None:
        streak.add(run)
        self._by_key[run.cell.key] = streak


def _is_plain(cell: CellSummary) -> bool:
    """Whether it is one steady job of dgcloud's own, with no baseline model beside it."""
    if cell.pair or cell.imported or cell.metric or not cell.steady or MEDIAN.name not in cell.series:
        return False
    return all(len(series.values) == 1 for series in cell.series.values())


def _facts_of(cell: CellSummary) -> dict[str, object]:
    """All that a check can read, but for the figures and for what only a message names."""
    return vars(cell) | {
        "series": [(name, series.method) for name, series in cell.series.items()],
        "match": cell.match and vars(cell.match) | {"revision": None},
        "measurement_id": None,
    }


def _bound(check: CheckSpec, metric: Metric, evidence: Evidence) -> _Bound | None:
    """None where the check does not read its figure in an unchanged model."""
    cell, settings, rule = evidence.cell, evidence.settings, metric.compared
    pins = [baseline for baseline in evidence.baselines.compared if baseline.kind == "pinned"]
    if check.topic == "budget":
        is_set = metric in settings.budgets() or metric in settings.default_budgets()
        return partial(_is_no_worse, metric) if is_set else None
    if isinstance(rule, Interval):
        return _time_bound(gauge_for(metric, cell, [cell]), pins, settings)
    if isinstance(rule, Growth) and rule.is_noisy:
        return None
    if isinstance(rule, Growth):
        pinned = [value for pin in pins for value in cell.values_in(pin.runs, metric)]
        return partial(_is_within_allowance, rule, settings, pinned)
    return _is_constant


def _is_no_worse(metric: Metric, value: float, earlier: Sequence[float]) -> bool:
    return not all(metric.is_worse(value, than=each) for each in earlier)


def _is_constant(value: float, earlier: Sequence[float]) -> bool:
    return earlier.count(value) == len(earlier)


def _is_within_allowance(
    rule: Growth, settings: GateSettings, pinned: Sequence[float], value: float, earlier: Sequence[float]
) -> bool:
    values = [value, *earlier, *pinned]
    least = min(values)
    return least >= 0 and max(values) - least <= allowance((), least, rule, settings)


def _time_bound(gauge: Gauge, pins: Sequence[Baseline], settings: GateSettings) -> _Bound:
    """An unchanged model passes within the tolerance, whatever the noise. Within the limit, no run is an outlier."""
    pinned = [gauge.steady_levels(pin.comparable) for pin in pins]

    def is_near(level: float, levels: Sequence[float], baseline: Sequence[float]) -> bool:
        if not levels or to_percent(max(level, *levels) - min(level, *levels)) >= settings.history_limit_percent:
            return False
        return to_percent(level - fmean(baseline)) < settings.tolerance_percent

    def holds(value: float, earlier: Sequence[float]) -> bool:
        if min(value, *earlier) <= 0:
            return False
        level, *levels = map(gauge.scale.level, (value, *earlier))
        return is_near(level, levels, levels[-WINDOW_RUNS:]) and all(is_near(level, each, each) for each in pinned)

    return holds
