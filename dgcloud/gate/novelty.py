"""Whether each failure of the run being judged is new or known. That never changes its outcome."""

from typing import TypedDict

from dgcloud.gate.failures import Failure
from dgcloud.gate.judge import Judgement
from dgcloud.gate.past import RunContext
from dgcloud.gate.symptoms import MEASURED, CheckKey, Symptom, symptoms_of, symptoms_of_run
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.summary import CellSummary
from dgcloud.schema.verdict import Check, Novelty, RunMark


class Age(TypedDict, total=False):
    """Those fields of a `Check`."""

    failure: Novelty
    since: RunMark
    is_worse: bool


def ages_of(
    context: RunContext, cell: CellSummary, judgement: Judgement, settings: GateSettings
) -> dict[CheckKey, Age]:
    symptoms = symptoms_of(cell, judgement)
    failures = context.past.stored.failures
    return {key: _age(context, cell, failures.find(cell, key), symptom, settings) for key, symptom in symptoms.items()}


def age_of_absence(context: RunContext, cell: CellSummary) -> Age:
    return _age(context, cell, context.past.stored.failures.find(cell, MEASURED), Symptom.missing(""), GateSettings())


def checks_of_run(context: RunContext) -> list[Check]:
    """One for each fault that no cell shows."""
    record = context.past.stored.failures.of_run(context.run)
    checks = []
    for key, symptom in symptoms_of_run(context.run).items():
        age = _age(context, None, record.find(key), symptom, GateSettings())
        checks.append(Check(name=key.check, outcome=symptom.extent.outcome, message=symptom.message, **age))
    return checks


def _age(
    context: RunContext, cell: CellSummary | None, earlier: Failure | None, symptom: Symptom, settings: GateSettings
) -> Age:
    if earlier is None or context.past.named is not None:  # No earlier run was held against the named ones.
        return Age(failure="new")
    novelty = earlier.novelty(symptom, cell, context.run, settings)
    return Age(failure=novelty, since=earlier.first, is_worse=novelty == "new" and earlier.was_told(cell, context.run))
