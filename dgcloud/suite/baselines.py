"""A baseline with inputs and settings of its own, as a plan holds it."""

from dataclasses import replace

from dgcloud.host.errors import ModelError
from dgcloud.schema.plan import Side, Step, Tensor, Workload
from dgcloud.schema.records import FILE_CHANGE
from dgcloud.schema.work import work_changes
from dgcloud.suite.config.tables import SequenceTable, Tolerances
from dgcloud.suite.data import shapes
from dgcloud.suite.data.tensors import Tensors
from dgcloud.suite.models.inspection import Inspected
from dgcloud.suite.models.preflight import Preflight


def side_changes(baseline: Side, candidate: Side) -> list[str]:
    """Empty only for two sides that compute exactly the same."""
    before, after = baseline.workload, candidate.workload
    changes = work_changes(baseline.work(), candidate.work())
    if not changes and _data(before) != _data(after):
        changes.append("input data")
    if before.file.identity_sha256 != after.file.identity_sha256:
        changes.insert(0, f"{FILE_CHANGE} {before.file.identity_sha256[:8]} -> {after.file.identity_sha256[:8]}")
    return changes


def on_shared_samples(
    baseline: Workload, inspected: Inspected, candidate: Workload, preflight: Preflight, tensors: Tensors
) -> Workload | None:
    """The baseline's model with the candidate's samples, or None if it cannot take them."""
    own, first = baseline.sequences[0][0].inputs, candidate.sequences[0][0].inputs
    if len(own) != len(first):
        return None
    # An argument such as a number of steps is part of what a branch changes, and no sample.
    kept = baseline.arguments if len(baseline.arguments) < len(own) else {}

    def for_baseline(inputs: list[Tensor]) -> list[Tensor]:
        pairs = zip(own, under_names_of(own, inputs), strict=True)
        return [ours if ours.name in kept else theirs for ours, theirs in pairs]

    changes = {
        "sequences": [[Step(inputs=for_baseline(step.inputs)) for step in steps] for steps in candidate.sequences],
        "other_inputs": [for_baseline(inputs) for inputs in candidate.other_inputs],
    }
    shared = baseline.model_copy(update=changes)
    if _types(shared) <= _types(baseline):
        return shared
    if inspected.unchecked or not _fits(shared, inspected):
        return None
    first_step = shared.model_copy(update={"sequences": [shared.sequences[0][:1]]})
    try:
        preflight.try_workload(inspected.model.runtime, first_step, tensors.blobs)
    except ModelError:  # An open dimension is no promise that every size works.
        return None
    return shared


def _data(workload: Workload) -> object:
    hashes = [[[tensor.blob.sha256 for tensor in step.inputs] for step in steps] for steps in workload.sequences]
    return hashes, workload.stateful, workload.carry


def under_names_of(own: list[Tensor], given: list[Tensor]) -> list[Tensor]:
    """An export may reorder its inputs, or rename them."""
    by_name = {tensor.name: tensor for tensor in given}
    if by_name.keys() == {tensor.name for tensor in own}:
        return [by_name[tensor.name] for tensor in own]
    return [tensor.model_copy(update={"name": slot.name}) for slot, tensor in zip(own, given, strict=True)]


def _types(workload: Workload) -> set[object]:
    return {
        (tensor.name, tensor.dtype, tuple(tensor.shape), tensor.scalar)
        for step in workload.steps()
        for tensor in step.inputs
    }


def _fits(workload: Workload, inspected: Inspected) -> bool:
    specs = {spec.name: spec for spec in inspected.inputs}
    return all(
        specs[tensor.name].dtype in (None, tensor.dtype) and shapes.fits(tensor.shape, specs[tensor.name].shape)
        for step in workload.steps()
        for tensor in step.inputs
    )


def without_checks(inspected: Inspected) -> Inspected:
    """A baseline is held to no golden outputs: they may have changed, and it is not on trial."""
    model, table = inspected.model, inspected.model.table

    def unchecked(part: SequenceTable) -> SequenceTable:
        return part.model_copy(update={"outputs": {}, "labels": None, "classes": None})

    changes: dict[str, object] = {
        **dict.fromkeys(Tolerances.model_fields),
        "outputs": {},
        "reference": "none",
        "evaluator": None,
        "sequences": [unchecked(sequence) for sequence in table.sequences],
        "dataset": table.dataset and unchecked(table.dataset),
    }
    entry = replace(model.entry, table=table.model_copy(update=changes))
    return replace(inspected, model=replace(model, entry=entry))
