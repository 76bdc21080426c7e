"""Every check of the gate. Those of budgets and compared figures follow from the table of metrics."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from dgcloud.gate.checks import execution, figures, latency, outputs, paired
from dgcloud.gate.checks.findings import Evidence, Finding
from dgcloud.schema.metrics import METRICS, Growth, Interval, Metric
from dgcloud.schema.policy import GateSettings

Topic = Literal["execution", "time", "growth", "budget", "outputs"]


@dataclass(frozen=True)
class CheckSpec:
    name: str
    run: Callable[[Evidence], Iterable[Finding]]
    topic: Topic
    keys: tuple[str, ...] = ()
    """Those of [gate] that it reads."""
    needs_figures: bool = True
    """It applies only to a cell that was measured."""


_TIME_KEYS = ("tolerance_percent", "limit_percent", "detect_percent", "history_limit_percent")


def _of_metric(metric: Metric) -> Iterator[CheckSpec]:
    rule = metric.compared
    if isinstance(rule, Interval):
        yield CheckSpec("latency", partial(latency.compare_time, metric), "time", _TIME_KEYS)
    if isinstance(rule, Growth):
        keys = tuple(filter(None, (rule.percent_key, rule.floor_key)))
        yield CheckSpec(rule.check, partial(figures.growth, metric, rule), "growth", keys)
    if metric.budget:
        name = metric.check or f"{metric.budget.split('_')[1]}_budget"
        yield CheckSpec(name, partial(figures.budget, metric), "budget", (metric.budget,))


def _of_threshold(threshold: outputs.Threshold) -> CheckSpec:
    return CheckSpec(threshold.check, partial(outputs.threshold, threshold), "outputs", (threshold.key,))


def all_checks() -> list[CheckSpec]:
    """Of two findings with one outcome, a verdict gives the earlier check's first."""
    return [
        CheckSpec("measured", execution.measured, "execution", ("allow_unsupported",), needs_figures=False),
        CheckSpec("accuracy", outputs.accuracy, "outputs", needs_figures=False),
        CheckSpec("collapse", outputs.collapse, "outputs", ("allow_collapse",)),
        CheckSpec("backend", execution.fall_back, "execution"),
        CheckSpec("backend", execution.lost_backend, "execution", needs_figures=False),
        CheckSpec("timing", execution.timing, "execution"),
        *(check for metric in METRICS for check in _of_metric(metric)),
        CheckSpec("agreement", outputs.agreement, "outputs"),
        *map(_of_threshold, outputs.THRESHOLDS),
        CheckSpec("top1_drop", outputs.top1_drop, "outputs", ("max_top1_drop",)),
        CheckSpec("changes", paired.other_changes, "execution"),
    ]


CHECKS = all_checks()


def bounds_set(settings: GateSettings) -> set[str]:
    """The keys that are set and have no default, other than those of the statistical rule."""
    keys = {key for check in CHECKS if check.topic != "time" for key in check.keys}
    return {
        key for key in keys if GateSettings.model_fields[key].default is None and getattr(settings, key) is not None
    }
