"""Finds the budgets that a run's features could not meet, or would leave unchecked."""

from dgcloud.errors import UsageError
from dgcloud.logs.curves import TREND_SECS
from dgcloud.progress import Progress
from dgcloud.schema.metrics import ACHIEVED_FPS, MEMORY_TREND, STEADY_TIME, Metric
from dgcloud.schema.work import WorkKind
from dgcloud.suite.config.tables import FeatureTable
from dgcloud.suite.loading import Suite


def check_budgets(suite: Suite, progress: Progress) -> None:
    """Refuses a run that is sure to fail, before it is paid for."""
    kinds: set[WorkKind] = {"model"}
    for feature in suite.features:
        kinds.add("paced" if feature.table.fps else "flat_out")
        for settings in suite.gates_of_feature(feature):
            _check_within_reach(feature.table, settings.budgets())
    budgets = {metric for model in suite.models for settings in suite.gates_of(model) for metric in settings.budgets()}
    if idle := sorted(str(metric.budget) for metric in budgets if kinds.isdisjoint(metric.kinds)):
        progress.warning(f"Not checked, as this run has no feature that they apply to: {', '.join(idle)}.")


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
