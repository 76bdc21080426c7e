"""Whether each failure of the run being judged is new or known. That never changes its outcome."""

from typing import TypedDict

from dgcloud.gate.judge import Judgement
from dgcloud.gate.past import RunContext
from dgcloud.gate.symptoms import MEASURED, CheckKey, Symptom, symptoms_of
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.summary import CellSummary
from dgcloud.schema.verdict import Novelty, RunMark


class Age(TypedDict, total=False):
    """Those fields of a `Check`."""

    failure: Novelty
    since: RunMark
    is_worse: bool


def ages_of(
    context: RunContext, cell: CellSummary, judgement: Judgement, settings: GateSettings
) -> dict[CheckKey, Age]:
    symptoms = symptoms_of(cell, judgement)
    return {key: _age(context, cell, key, symptom, settings) for key, symptom in symptoms.items()}


def age_of_absence(context: RunContext, cell: CellSummary) -> Age:
    return _age(context, cell, MEASURED, Symptom.missing(""), GateSettings())


def _age(context: RunContext, cell: CellSummary, key: CheckKey, symptom: Symptom, settings: GateSettings) -> Age:
    earlier = context.past.stored.failures.find(cell, key)
    if earlier is None or context.past.named is not None:  # No earlier run was held against the named ones.
        return Age(failure="new")
    novelty = earlier.novelty(symptom, cell, context.run, settings)
    return Age(failure=novelty, since=earlier.first, is_worse=novelty == "new" and earlier.was_told(cell, context.run))
