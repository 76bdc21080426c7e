"""A baseline's workloads: the one that is timed, and the one on which its outputs are compared."""

from dataclasses import dataclass, field, replace

from dgcloud.host.errors import ModelError
from dgcloud.progress import Progress
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.plan import Side, Tensor, Workload
from dgcloud.schema.records import FILE_CHANGE
from dgcloud.schema.work import work_changes
from dgcloud.suite.baseline_files import on_inputs_of
from dgcloud.suite.config.tables import SequenceTable, Tolerances
from dgcloud.suite.data import shapes
from dgcloud.suite.data.dimensions import fixed_sizes
from dgcloud.suite.data.tensors import Tensors
from dgcloud.suite.loading import Model
from dgcloud.suite.matching import on_samples_of, under_names_of
from dgcloud.suite.models.formats import format_of
from dgcloud.suite.models.formats.port import Scales
from dgcloud.suite.models.inspection import Inspected, Inspector
from dgcloud.suite.models.preflight import Preflight
from dgcloud.suite.quantised_pairs import in_baseline_units
from dgcloud.suite.workloads import Prepared, WorkloadMaker


@dataclass(frozen=True)
class PreparedBaseline:
    own: Prepared
    timed: Workload
    shared: Workload | None
    """Its model on the candidate's samples."""
    output_scales: Scales = field(default_factory=dict)
    candidate_output_scales: Scales = field(default_factory=dict)


class BaselineMaker:
    def __init__(self, inspector: Inspector, blobs: BlobStore) -> None:
        self._inspector, self._blobs = inspector, blobs
        self._tensors = Tensors(blobs, Progress())
        self._last: tuple[Model, Prepared] | None = None

    def make(self, baseline: Model, candidate: Prepared, *, is_file: bool) -> PreparedBaseline:
        """Prepares `baseline` to take turns with `candidate`. `is_file` is as in `Counterpart`."""
        generation = candidate.workload.generation
        if is_file and not generation:  # Another decoder may have another layout, and so other inputs.
            own = on_inputs_of(candidate, baseline, self._inspector, self._blobs)
            return self._with_scales(PreparedBaseline(own, own.workload, own.workload), candidate.workload)
        if is_file and not baseline.table.generate:  # The candidate turned out to be a decoder.
            baseline = baseline.with_keys(generate=candidate.model.table.generate)
        own = self._on_its_own_inputs(baseline)
        timed = own.workload
        if timed.generation or generation:
            alike = timed.generation and generation and timed.generation.asks_the_same_as(generation)
            return PreparedBaseline(own, timed, timed if alike else None)
        shared = _on_shared_samples(timed, own.inspected, candidate.workload, self._inspector.preflight, self._tensors)
        if shared:  # One loader takes the steps of both.
            steps = [*timed.steps(), *shared.steps()]
            shared.dimensions = fixed_sizes(own.inspected.inputs, steps, timed.carry.values())
            timed = timed.model_copy(update={"dimensions": shared.dimensions})
        return self._with_scales(PreparedBaseline(own, timed, shared), candidate.workload)

    def _on_its_own_inputs(self, baseline: Model) -> Prepared:
        if self._last is None or self._last[0] is not baseline:  # One reference serves many sides in a row.
            quiet = replace(self._inspector, progress=Progress())  # Its notices would repeat the candidate's.
            inspected = _without_checks(quiet.inspect(baseline, self._blobs))
            self._last = baseline, WorkloadMaker(inspected, quiet, self._tensors).make()
        return self._last[1]

    def _with_scales(self, baseline: PreparedBaseline, candidate: Workload) -> PreparedBaseline:
        """Adds both sides' output scales, and puts the shared samples in the baseline's units."""
        inputs_before, outputs_before = self._scales(baseline.timed)
        inputs_after, outputs_after = self._scales(candidate)
        shared = baseline.shared
        takes_the_shapes = shared is not None or _first_shapes(baseline.timed) == _first_shapes(candidate)
        if inputs_before != inputs_after and takes_the_shapes:
            shared = in_baseline_units(candidate, inputs_after, baseline.timed, inputs_before, self._blobs)
        return PreparedBaseline(baseline.own, baseline.timed, shared, outputs_before, outputs_after)

    def _scales(self, workload: Workload) -> tuple[Scales, Scales]:
        return format_of(workload.file).scales(self._blobs.path(workload.file.blob), workload)


def side_changes(baseline: Side, candidate: Side) -> list[str]:
    """Empty only for two sides that compute exactly the same."""
    before, after = baseline.workload, candidate.workload
    changes = work_changes(baseline.work(), candidate.work())
    if not changes and _data(before) != _data(after):
        changes.append("input data")
    if before.file.identity_sha256 != after.file.identity_sha256:
        changes.insert(0, f"{FILE_CHANGE} {before.file.identity_sha256[:8]} -> {after.file.identity_sha256[:8]}")
    return changes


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

    shared = on_samples_of(candidate, baseline, for_baseline)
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


def _first_shapes(workload: Workload) -> list[list[int]]:
    return [tensor.shape for tensor in workload.sequences[0][0].inputs]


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
    """Removes a baseline's golden outputs and labels: they may have changed, and only the candidate is checked."""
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
