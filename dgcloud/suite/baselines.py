"""A baseline with inputs and settings of its own, as a plan holds it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from dgcloud.host.errors import ModelError
from dgcloud.host.signature import TrialRun
from dgcloud.progress import Progress
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.plan import Side, Step, Tensor, Workload
from dgcloud.schema.records import FILE_CHANGE
from dgcloud.schema.work import work_changes
from dgcloud.suite.config.tables import SequenceTable, Tolerances
from dgcloud.suite.data import shapes
from dgcloud.suite.data.dimensions import fixed_sizes
from dgcloud.suite.data.tensors import Tensors
from dgcloud.suite.loading import Model
from dgcloud.suite.matching import under_names_of
from dgcloud.suite.models.inspection import Inspected, Inspector
from dgcloud.suite.models.preflight import Preflight
from dgcloud.suite.workloads import WorkloadMaker


@dataclass(frozen=True)
class BaselineWorkloads:
    timed: Workload
    shared: Workload | None
    """Its model on the candidate's samples."""
    trial: TrialRun | None


class BaselineMaker:
    """It says nothing, because its notices would repeat the candidate's."""

    def __init__(self, inspector: Inspector, blobs: BlobStore) -> None:
        self._inspector = replace(inspector, progress=Progress())
        self._tensors = Tensors(blobs, Progress())
        self._made: dict[int, tuple[Inspected, Workload, TrialRun | None]] = {}

    def make(self, baseline: Model, candidate: Workload) -> BaselineWorkloads:
        if id(baseline) not in self._made:  # One reference serves many sides.
            files = self._inspector.files_of(baseline)
            inspected = self._inspector.inspect(baseline, files, None, self._tensors.blobs)
            timed, trial = WorkloadMaker(_without_checks(inspected), self._inspector, self._tensors).make()
            self._made[id(baseline)] = inspected, timed, trial
        inspected, timed, trial = self._made[id(baseline)]
        if timed.generation or candidate.generation:
            alike = (
                timed.generation and candidate.generation and timed.generation.asks_the_same_as(candidate.generation)
            )
            return BaselineWorkloads(timed, timed if alike else None, trial)
        shared = _on_shared_samples(timed, inspected, candidate, self._inspector.preflight, self._tensors)
        if shared:  # One loader takes the steps of both.
            steps = [*timed.steps(), *shared.steps()]
            shared.dimensions = fixed_sizes(inspected.inputs, steps, timed.carry.values())
            timed = timed.model_copy(update={"dimensions": shared.dimensions})
        return BaselineWorkloads(timed, shared, trial)


def side_changes(baseline: Side, candidate: Side) -> list[str]:
    """Empty only for two sides that compute exactly the same."""
    before, after = baseline.workload, candidate.workload
    changes = work_changes(baseline.work(), candidate.work())
    if not changes and _data(before) != _data(after):
        changes.append("input data")
    if before.file.identity_sha256 != after.file.identity_sha256:
        changes.insert(0, f"{FILE_CHANGE} {before.file.identity_sha256[:8]} -> {after.file.identity_sha256[:8]}")
    return changes


def on_samples_of(
    candidate: Workload, baseline: Workload, adapt: Callable[[list[Tensor]], list[Tensor]], *, decodes_its_own: bool
) -> Workload:
    """`adapt` makes a step's inputs the baseline's. A photo or sound that both have, each side prepares its own way."""
    tensors = [tensor for step in baseline.steps() for tensor in step.inputs] if decodes_its_own else []
    own: dict[object, Tensor] = {(tensor.name, tensor.source): tensor for tensor in tensors if tensor.source}

    def step_of(step: Step) -> Step:
        return Step(inputs=[own.get((tensor.name, tensor.source), tensor) for tensor in adapt(step.inputs)])

    sequences = [list(map(step_of, steps)) for steps in candidate.sequences]
    begins_alike = sequences[0][0].inputs == baseline.sequences[0][0].inputs
    # Variations have the shapes of the first step.
    other_inputs = baseline.other_inputs if own and begins_alike else list(map(adapt, candidate.other_inputs))
    return baseline.model_copy(update={"baseline": None, "sequences": sequences, "other_inputs": other_inputs})


def _on_shared_samples(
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

    shared = on_samples_of(candidate, baseline, for_baseline, decodes_its_own=True)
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
    if generation := workload.generation:
        return generation.filler, generation.prompt, generation.encoder
    hashes = [[[tensor.blob.sha256 for tensor in step.inputs] for step in steps] for steps in workload.sequences]
    return hashes, workload.stateful, workload.carry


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


def _without_checks(inspected: Inspected) -> Inspected:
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
    return replace(inspected, model=model.with_keys(**changes))
