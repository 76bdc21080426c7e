"""In a comparison, a model that has no data of its own takes the inputs of the first that has some."""

from collections.abc import Mapping
from dataclasses import replace

from dgcloud.suite.config.data_tables import EvaluatorTable, InputTable, SequenceTable
from dgcloud.suite.data import binding
from dgcloud.suite.matching import counterpart_places
from dgcloud.suite.models.inspection import Inspected


def with_inputs_of(lender: Inspected, borrower: Inspected) -> Inspected | None:
    """Gives the borrower the lender's inputs.

    None where it has its own, or there is no telling which input is which. Labels are lent, goldens not.
    """
    lent, own = lender.model.table, borrower.model.table
    if own.all_inputs() or own.all_outputs() or own.evaluator:
        return None
    lender_names = [spec.name for spec in lender.inputs]
    names = [spec.name for spec in borrower.inputs]
    places = counterpart_places(names, lender_names)
    if places is None:
        return None

    def rebound(tables: Mapping[str, InputTable]) -> dict[str, InputTable]:
        bound = binding.bind(tables, lender_names, "input", str, lender.model.runtime)
        return {
            names[position] or str(position): bound[place][1].model_copy(update={"position": position})
            for position, place in enumerate(places)
            if place in bound
        }

    def part_of(part: SequenceTable) -> SequenceTable:
        return part.model_copy(update={"inputs": rebound(part.inputs), "outputs": {}})

    changes: dict[str, object] = {
        "inputs": rebound(lent.inputs),
        "sequences": [part_of(sequence) for sequence in lent.sequences],
        "dataset": lent.dataset and part_of(lent.dataset),
        "stateful": own.stateful or lent.stateful,
        "carry": own.carry or lent.carry,
    }
    if lent.evaluator and lent.evaluator.kind == "top_k":
        output = lent.evaluator.output
        has_output = isinstance(output, int) or output in [spec.name for spec in borrower.outputs]
        changes["evaluator"] = EvaluatorTable(
            kind="top_k", output=output if has_output else None, threshold=lent.evaluator.threshold
        )
    return replace(borrower, model=borrower.model.with_keys(**changes))
