"""Carries the ledger's failures through one more of the earlier runs."""

from dgcloud.gate.checks.execution import is_measured
from dgcloud.gate.coverage import Coverage
from dgcloud.gate.judge import Judgement
from dgcloud.gate.past import RunContext
from dgcloud.gate.symptoms import MEASURED, Symptom, symptoms_of, symptoms_of_run
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.summary import CellSummary


def follow_cell(
    context: RunContext, cell: CellSummary, settings: GateSettings, *, own: Judgement, strict: Judgement
) -> None:
    """Begins the failures of the run's `own` verdict, and ends those that the `strict` judgement is free of too.

    A run may pass against a baseline that has the same fault. `strict` is against the version that last passed.
    """
    record = context.past.stored.failures.of(cell)
    symptoms = symptoms_of(cell, own)
    record.add(symptoms, cell, context.run, settings)
    if is_measured(cell) or not symptoms:  # A lost night mends nothing.
        record.end(context.run, but=[*symptoms, *symptoms_of(cell, strict)])
        record.last_measured = context.run.mark


def follow_run(context: RunContext) -> None:
    """Begins a failure for each fault that no cell shows, and ends them at a run that has none."""
    run = context.run
    if not run.cells:
        return
    record = context.past.stored.failures.of_run(run)
    record.add(symptoms_of_run(run), None, run, GateSettings())
    if run.measured and not run.faults:
        # Another workflow's part of the suite may lack what spoils the run.
        untried = [each.key for each in record.open if run.narrowed and not each.was_told(None, run)]
        record.end(run, but=untried)
        record.last_measured = run.mark


def follow_pass(context: RunContext, cell: CellSummary) -> None:
    """For a cell that is known to have passed. Since it last did, a run may have lacked it."""
    record = context.past.stored.failures.of(cell)
    if record.open:
        record.end(context.run)
    record.last_measured = context.run.mark


def follow_absent_cells(context: RunContext) -> None:
    """Begins a failure for each cell that the run should have had, and ends those of cells that left the suite."""
    run, failures = context.run, context.past.stored.failures
    if not run.cells or any(pinned.supersedes(run.run_id, run.created_at) for pinned, _ in context.pinned_sets):
        return
    lacking = Coverage(context).lacking
    for cell, message in lacking:
        failures.of(cell).add({MEASURED: Symptom.missing(message)}, cell, run, GateSettings())
    if run.narrowed:
        return
    expected = {*context.by_key, *(cell.key for cell, _ in lacking)}
    for record in failures.cells:
        is_absent = record.open and record.key not in expected
        if is_absent and all(context.is_related(each.device_set, each.config, [record]) for each in record.open):
            record.end(run)
