"""Chooses between a model's main graph and its signatures, where the user has not."""

from collections.abc import Callable, Sequence

from dgcloud.host.signature import Signature
from dgcloud.progress import Progress
from dgcloud.suite.config.entry import Entry
from dgcloud.suite.config.tables import ModelTable
from dgcloud.suite.data.axes import inputs_named_in
from dgcloud.suite.data.shapes import ShapeFlag
from dgcloud.suite.generation.layouts import litert_methods
from dgcloud.suite.model import Model


def with_chosen_signature(
    model: Model, flags: Sequence[ShapeFlag], describe: Callable[[str | None], Signature], progress: Progress
) -> Model:
    table = model.table
    if table.entry_point:
        return model
    main = describe(None)
    if model.entry.tentative_signature is not None:
        return model.with_table(with_settled_signature(model.entry, main.methods, describe))
    # Users know a model by its signature's names, while the main graph's are like serving_default_x:0.
    written = {key for key, tensor in (*table.all_inputs(), *table.all_outputs()) if tensor.position is None}
    written |= inputs_named_in(list(model.sizes))
    strangers = (written | {flag.name for flag in flags}) - _names(main)
    if len(main.methods) == 1 and strangers and strangers & _names(describe(main.methods[0])):
        return model.with_keys(signature=main.methods[0])
    if litert_methods(main.methods):
        progress.notice(
            f"{model.plain_name} is a decoder. To measure tokens a second, set `generate` on it, or run `dgcloud init`."
        )
    if len(main.methods) > 1:
        progress.notice(
            f"{model.plain_name}: the main graph is measured; `signature` chooses among {', '.join(main.methods)}."
        )
    return model


def with_settled_signature(entry: Entry, signatures: Sequence[str], describe: Callable[[str], Signature]) -> ModelTable:
    """Returns the entry's table, with its tentative signature if that can run.

    Its inputs' positions are the main graph's, and a signature may list the same inputs in another order.
    """
    table, signature = entry.table, entry.tentative_signature
    if not signature or signature not in signatures:
        return table
    if {spec.name for spec in describe(signature).inputs} == set(table.inputs):
        by_name = {name: tensor.model_copy(update={"position": None}) for name, tensor in table.inputs.items()}
        return table.model_copy(update={"signature": signature, "inputs": by_name})
    if len(signatures) == 1 and len(table.inputs) > 1:  # The main graph is the same, and keeps the positions.
        return table
    return table.model_copy(update={"signature": signature})


def _names(signature: Signature) -> set[str]:
    return {spec.name for spec in (*signature.inputs, *signature.outputs)}
