"""Turns on the measurements that cost device minutes of their own: launches and energy.

A key or a flag asks for each, and so does a budget on its figure.
"""

from collections.abc import Sequence

from dgcloud.errors import UsageError
from dgcloud.schema.base_rules import BaseRules
from dgcloud.schema.energy import LEAST_WORK_SECS
from dgcloud.schema.metrics import ENERGY, FIRST_RESULT, LATER_RESULT, Metric
from dgcloud.schema.plan import Plan
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.sweeps import plain_name
from dgcloud.suite.features.choosing import Feature
from dgcloud.suite.suite import Suite

_LAUNCH_METRICS = {FIRST_RESULT, LATER_RESULT}


def add_extras(plan: Plan, suite: Suite, base: BaseRules | None) -> None:
    """Turns on launches and energy for the cases that ask for them.

    The keys and budgets of the base count too, because they judge a branch that removes them.
    """
    models = {model.name: model for model in suite.models}
    features = {feature.name: feature for feature in suite.features}
    for case in plan.cases:
        feature = features[case.model] if case.frames else None
        model = models[feature.members[0][0] if feature else case.model]
        gates = suite.gates_of_feature(feature) if feature else suite.gates_of(model)
        earlier_gates = suite.gates_under(base.policy, case.model, suite.device_sets) if base else []
        bounded = _bounded([*gates, *earlier_gates])

        table = feature.written if feature and feature.written else model.table
        was_launched = base is not None and plain_name(case.model) in base.launched
        if table.cold_start or was_launched or suite.request.cold_start or bounded & _LAUNCH_METRICS:
            case.launches = model.table.timing.launch_runs
        if feature and case.frames:
            is_asked = feature.table.energy or suite.request.energy or ENERGY in _bounded(gates)
            if is_asked:
                _check_length(feature)
            case.frames.energy = is_asked or ENERGY in bounded
            case.frames.needs_rails = feature.needs_rails


def _bounded(gates: Sequence[GateSettings]) -> set[Metric]:
    return {metric for settings in gates for metric in settings.budgets()}


def _check_length(feature: Feature) -> None:
    if feature.table.secs < LEAST_WORK_SECS:
        raise UsageError(
            f"{feature.name} runs for {feature.table.secs:g} s, and its energy needs {LEAST_WORK_SECS}.",
            f"Run it for longer, or do without `energy` and {ENERGY.budget}.",
        )
