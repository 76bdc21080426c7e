"""Checks the `[[features]]` tables against the rest of the configuration."""

from collections.abc import Sequence

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.schema.contrast import AGREEMENT_FIGURES
from dgcloud.schema.metrics import FEATURES, METRICS
from dgcloud.schema.sweeps import plain_name
from dgcloud.suite.config.places import Place
from dgcloud.suite.config.tables import FeatureTable

_OUTPUT_KEYS = (
    *(figure.key for figure in AGREEMENT_FIGURES),
    "max_perplexity_growth_percent",
    "max_top1_drop",
    "allow_collapse",
)


def check_features(tables: Sequence[FeatureTable], model_names: Sequence[str], place: Place) -> None:
    taken = set(model_names)
    for index, table in enumerate(tables):
        at = place.at("features", index)
        if table.name in taken:
            raise UsageError(f"{at.at('name')}: a model or a feature is already called '{table.name}'.", "Rename one.")
        taken.add(table.name)
        for name in table.models:
            if name not in model_names and plain_name(name) not in model_names:
                remedy = did_you_mean(name, model_names) if model_names else "Add a [[models]] table of that name."
                raise UsageError(f"{at.at('models')}: there is no model '{name}'.", remedy)
        for name in table.scenarios:
            if name not in table.models:
                cause = f"{at.at('scenarios')}: '{name}' is not among its `models`."
                raise UsageError(cause, did_you_mean(name, table.models))
        _check_budgets(table, at)
        _check_output_keys(table, at)


def _check_output_keys(table: FeatureTable, at: Place) -> None:
    for key in _OUTPUT_KEYS:
        if key in table.gate.model_fields_set:
            cause = f"{at.at('gate', key)}: outputs are checked where each model runs by itself, not in a feature."
            raise UsageError(cause, "Set it in the `gate` of the model.")


def _check_budgets(table: FeatureTable, at: Place) -> None:
    """Refuses a budget of its own on a figure that it cannot have."""
    for metric in METRICS:
        if metric.budget not in table.gate.model_fields_set:
            continue
        where = at.at("gate", str(metric.budget))
        if set(FEATURES).isdisjoint(metric.kinds):
            raise UsageError(f"{where}: a feature has no {metric.title}.", "Set it in the `gate` of the model.")
        if table.fps is None and "flat_out" not in metric.kinds:
            raise UsageError(f"{where}: a feature without a frame rate has no {metric.title}.", "Give it an `fps`.")
