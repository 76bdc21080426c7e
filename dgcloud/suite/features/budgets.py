"""Finds the budgets that a run's features could not meet, or would leave unchecked."""

from collections.abc import Iterator
from typing import NamedTuple

from dgcloud.errors import UsageError
from dgcloud.gate import wording
from dgcloud.logs.curves import TREND_SECS
from dgcloud.schema.frames import STRETCHES, Pace
from dgcloud.schema.metrics import ACHIEVED_FPS, MEMORY_TREND, METRICS, SLOWDOWN, STEADY_TIME, Metric
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.work import WorkKind
from dgcloud.suite.config.tables import FeatureTable
from dgcloud.suite.suite import Suite


class _IdleBudget(NamedTuple):
    """One that only a feature can be held to, and that reaches none in this run."""

    name: str
    metric: Metric
    is_a_models: bool = False


def check_budgets(suite: Suite) -> None:
    """Refuses a run that is sure to fail, or to pass with a budget unread, before it is paid for."""
    for feature in suite.features:
        for settings in suite.gates_of_feature(feature):
            _check_within_reach(feature.table, settings.budgets())
    for budget in _idle_budgets(suite):
        if not _is_only_left_out(budget, suite):
            rate = "" if "flat_out" in budget.metric.kinds else " that have an `fps`"
            raise UsageError(
                f"{budget.name} is only for features{rate}, and none would be held to it.",
                "Move it to the `gate` of a [[features]] table, add --sustain SECS --fps N, or remove it.",
            )


def idle_budget_warnings(suite: Suite) -> Iterator[str]:
    if idle := sorted({budget.name for budget in _idle_budgets(suite)}):
        yield f"Not checked, as this run has no feature that they apply to: {', '.join(idle)}."
    compared = {model.plain_name for model in suite.models} if suite.purpose.ranks_sides else set()
    if names := [table.name for table in suite.config.tables.features if compared.intersection(table.models)]:
        yield (
            f"`compare` runs no feature, so its recommendation does not cover {wording.some(names)}. "
            "Put the chosen file in the model's place, and run `dgcloud submit --gate`."
        )


def _idle_budgets(suite: Suite) -> Iterator[_IdleBudget]:
    for metric in (metric for metric in METRICS if metric.budget and "model" not in metric.kinds):
        key = str(metric.budget)
        features = [feature for feature in suite.features if _kind(feature.table.fps) in metric.kinds]
        if _states(suite.config.tables.gate, key) and not features:
            yield _IdleBudget(key, metric)
        for model in suite.models:  # A model's own `gate` reaches only its `--sustain`.
            is_sustained = any(feature.name == model.name for feature in features)
            if model.entry.place and _states(model.table.gate, key) and not is_sustained:
                yield _IdleBudget(f"models.{model.plain_name}.gate.{key}", metric, is_a_models=True)
        for name in suite.config.set_names(suite.device_sets):
            has_feature = any(suite.sets_of_feature(feature, [name]) for feature in features)
            if _states(suite.config.device_set(name).gate, key) and not has_feature:
                yield _IdleBudget(f"devices.{name}.gate.{key}", metric)


def _is_only_left_out(budget: _IdleBudget, suite: Suite) -> bool:
    """Whether there is a feature for it, which this run's choice of models or devices does not include."""
    rates = [] if budget.is_a_models else [table.fps for table in suite.config.tables.features]
    if suite.request.sustain_secs is not None:
        rates.append(suite.request.fps)
    return any(_kind(fps) in budget.metric.kinds for fps in rates)


def _states(gate: GateSettings, key: str) -> bool:
    return key in gate.model_fields_set and getattr(gate, key) is not None


def _kind(fps: float | None) -> WorkKind:
    return "paced" if fps else "flat_out"


def _check_within_reach(table: FeatureTable, budgets: dict[Metric, float]) -> None:
    for metric, most in ((STEADY_TIME, table.secs), (ACHIEVED_FPS, table.fps)):
        if most and budgets.get(metric, 0) > most:
            raise UsageError(
                f"{table.name} is asked for {most:g} {metric.unit}, so it cannot meet "
                f"{metric.budget} = {budgets[metric]:g}.",
                "Ask for more, or lower the budget.",
            )
    if MEMORY_TREND in budgets and table.secs < TREND_SECS:
        raise UsageError(
            f"{table.name} runs for {table.secs:g} s, and {MEMORY_TREND.budget} needs {TREND_SECS}.",
            "Run it for longer, or remove the budget.",
        )
    frames = Pace.of(table.secs, table.fps).frames
    for metric in (SLOWDOWN, STEADY_TIME, MEMORY_TREND):
        if metric in budgets and table.fps and frames < STRETCHES:
            raise UsageError(
                f"{table.name} has {wording.count(frames, 'frame')} in all, and {metric.budget} needs {STRETCHES}.",
                "Run it for longer, or remove the budget.",
            )
