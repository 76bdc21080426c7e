"""Finds the budgets that a run's features could not meet, or would leave unchecked."""

from dgcloud.errors import UsageError
from dgcloud.gate import wording
from dgcloud.logs.curves import TREND_SECS
from dgcloud.progress import Progress
from dgcloud.schema.frames import STRETCHES, Pace
from dgcloud.schema.metrics import ACHIEVED_FPS, MEMORY_TREND, SLOWDOWN, STEADY_TIME, Metric
from dgcloud.schema.work import WorkKind
from dgcloud.suite.config.tables import FeatureTable
from dgcloud.suite.suite import Suite


def check_budgets(suite: Suite, progress: Progress) -> None:
    """Refuses a run that is sure to fail, before it is paid for."""
    for feature in suite.features:
        for settings in suite.gates_of_feature(feature):
            _check_within_reach(feature.table, settings.budgets())
    if idle := sorted(_idle_keys(suite)):
        progress.warning(f"Not checked, as this run has no feature that they apply to: {', '.join(idle)}.")


def _idle_keys(suite: Suite) -> set[str]:
    """Names the budgets that only a feature can be held to, and that reach none."""
    idle = set()
    for model in suite.models:
        budgets = {metric for settings in suite.gates_of(model) for metric in settings.budgets()}
        for metric in (metric for metric in budgets if "model" not in metric.kinds):
            features = [feature.name for feature in suite.features if _kind(feature.table) in metric.kinds]
            is_own = metric.budget in model.table.gate.model_fields_set
            if is_own and model.name not in features:  # A model's own `gate` reaches only its `--sustain`.
                idle.add(f"models.{model.plain_name}.gate.{metric.budget}")
            elif not features:
                idle.add(str(metric.budget))
    return idle


def _kind(table: FeatureTable) -> WorkKind:
    return "paced" if table.fps else "flat_out"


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
