"""Checks that two parts of a model's entry agree: the baseline with the inputs, and what `carry` joins."""

from collections.abc import Sequence

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.host.signature import TensorSpec
from dgcloud.runtimes import RUNTIMES
from dgcloud.schema.stored_tensors import Tensor
from dgcloud.suite.data import shapes
from dgcloud.suite.models.inspection import Inspected


def check_baseline(inspected: Inspected, inputs: Sequence[Tensor], baseline_inputs: Sequence[TensorSpec]) -> None:
    """Refuses a baseline file that cannot take the `inputs` of the inspected model."""
    theirs = list(baseline_inputs)
    if RUNTIMES[inspected.model.runtime].takes_names(inspected.method):
        order = {tensor.name: position for position, tensor in enumerate(inputs)}
        theirs.sort(key=lambda spec: order.get(spec.name, len(order)))
        same_names = [spec.name for spec in theirs[: len(inputs)]] == list(order)
    else:
        _check_order(inspected, [spec.name for spec in theirs])
        same_names = len(theirs) >= len(inputs)
    same_tensors = all(
        spec.dtype in (None, tensor.dtype) and shapes.fits(tensor.shape, spec.shape)
        for spec, tensor in zip(theirs, inputs, strict=False)
    )
    if not (same_names and same_tensors and all(spec.optional for spec in theirs[len(inputs) :])):
        raise UsageError(
            f"The baseline of '{inspected.model.name}' takes other inputs.\n"
            f"  The model is given: {_listed(inputs)}\n  The baseline takes: {_listed(baseline_inputs)}",
            "Both must take the same bytes. `dgcloud compare` times each on inputs of its own.",
        )


def checked_carry(inspected: Inspected) -> dict[str, str]:
    inputs = {spec.name: spec for spec in inspected.inputs}
    outputs = {spec.name: spec for spec in inspected.outputs}
    for source, target in inspected.model.table.carry.items():
        where = inspected.model.entry.where("carry", source)
        if outputs and source not in outputs:
            raise UsageError(f"{where}: the model has no output '{source}'.", did_you_mean(source, outputs))
        if target not in inputs:
            raise UsageError(f"{where}: the model has no input '{target}'.", did_you_mean(target, inputs))
        ends = [inputs[target], outputs.get(source, inputs[target])]
        if len({spec.dtype for spec in ends} - {None}) > 1:
            raise UsageError(f"{where} joins two types: {_listed(ends)}.", "Carry an output to an input of its type.")
    return inspected.model.table.carry


def _check_order(inspected: Inspected, theirs: list[str]) -> None:
    """Refuses a baseline that takes its inputs in another order.

    TFLite's converter shuffles a main graph's inputs, and two of one shape would be swapped unnoticed.
    """
    ours = [spec.name for spec in inspected.inputs]
    if ours != theirs and sorted(ours) == sorted(theirs):
        raise UsageError(
            f"The baseline of '{inspected.model.name}' takes the same inputs in another order: {', '.join(theirs)}.",
            "Set the model's `signature`, which binds by name."
            if RUNTIMES[inspected.model.runtime].entry_point_key == "signature"
            else "Export both with their arguments in one order.",
        )


def _listed(tensors: Sequence[Tensor | TensorSpec]) -> str:
    described = (
        " ".join(
            [tensor.name, tensor.dtype or "", "" if tensor.shape is None else shapes.written(tensor.shape)]
        ).strip()
        for tensor in tensors
    )
    return "; ".join(described) or "nothing"
