"""A baseline's workloads: the one that is timed, and the one on which its outputs are compared."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from dgcloud.errors import UsageError
from dgcloud.progress import Progress
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.plan import Scenario, Side
from dgcloud.schema.records import FILE_CHANGE
from dgcloud.schema.work import work_changes
from dgcloud.schema.workloads import Step, Workload
from dgcloud.suite import input_sizes
from dgcloud.suite.baseline_files import on_inputs_of
from dgcloud.suite.config.data_tables import DatasetTable, InputTable, SequenceTable, Tolerances
from dgcloud.suite.config.tables import ModelTable
from dgcloud.suite.conversions import Conversion
from dgcloud.suite.data.shapes import fixed_sizes
from dgcloud.suite.data.tensors import Tensors
from dgcloud.suite.fingerprint import scenario_digest
from dgcloud.suite.matching import counterpart_places
from dgcloud.suite.model import Counterpart, Model
from dgcloud.suite.models.formats import format_of
from dgcloud.suite.models.formats.port import Scales
from dgcloud.suite.models.graphs.input_ranges import Range
from dgcloud.suite.models.inspection import Inspected, Inspector
from dgcloud.suite.shared_samples import SampleSharer, SharedSamples
from dgcloud.suite.state import may_keep_state
from dgcloud.suite.workloads import Prepared, WorkloadMaker

_LENGTHS = ("prompt", "prompt_tokens", "new_tokens", "depth")


@dataclass(frozen=True)
class PreparedBaseline:
    own: Prepared
    sharing: SharedSamples
    output_scales: Scales = field(default_factory=dict)
    candidate_output_scales: Scales = field(default_factory=dict)


class BaselineMaker:
    def __init__(self, inspector: Inspector, blobs: BlobStore) -> None:
        self._inspector, self._blobs = inspector, blobs
        self._quiet = replace(inspector, progress=Progress())  # A baseline's notices would repeat the candidate's.
        self._tensors = Tensors(blobs, Progress(), for_phones=inspector.for_phones)
        self._last: tuple[Model, object, Prepared] | None = None

    def with_ranges_of(self, baseline: Model, candidate: Inspected) -> Inspected:
        """Adds the ranges that only the baseline's quantisation states, since both get the same random values."""
        with suppress(UsageError):  # Preparing the baseline will say what is wrong with it.
            if graph := self._inspector.files_of(baseline).graph(baseline.table.entry_point):
                ranges = self._inspector.input_ranges_of(baseline, baseline.table.entry_point)
                theirs = _renamed(ranges, graph.inputs, _input_names(candidate))
                return replace(candidate, input_ranges={**theirs, **candidate.input_ranges})
        return candidate

    def with_tokeniser_of(self, baseline: Model, candidate: Inspected) -> Inspected:
        """Lends the baseline's tokeniser to a decoder that has none, as a quantised copy in a new folder may not."""
        with suppress(UsageError):
            if candidate.decoder and not candidate.tokeniser and self._quiet.tokeniser_of(baseline):
                generating = baseline.with_keys(generate=baseline.table.generate or candidate.model.table.generate)
                return candidate.with_tokeniser_of(self._quiet.inspect(generating, self._blobs))
        return candidate

    def make(self, counterpart: Counterpart, candidate: Prepared) -> PreparedBaseline:
        """Prepares the counterpart's model to take turns with `candidate`."""
        baseline, is_file, generation = counterpart.model, counterpart.is_file, candidate.workload.generation
        assert baseline
        if is_file and not generation:  # Another decoder may have another layout, and so other inputs.
            own = on_inputs_of(candidate, baseline, self._inspector, self._blobs)
        else:
            if is_file and not baseline.table.generate:  # The candidate turned out to be a decoder.
                baseline = baseline.with_keys(generate=candidate.model.table.generate)
            own = self._on_its_own_inputs(baseline, candidate)
        if candidate.model.table.dataset and not own.workload.stateful:  # It takes the candidate's samples.
            own.workload.stateful = may_keep_state(own.inspected, own.workload, self._inspector, self._blobs)
        is_same_model = _is_same_model(own, candidate, counterpart.scenarios)
        if own.workload.generation or generation:
            return PreparedBaseline(own, self._shared_generation(own, candidate, is_same_model=is_same_model))
        inputs_before, outputs_before = self._scales(own.workload)
        inputs_after, outputs_after = self._scales(candidate.workload)
        if is_file and inputs_before == inputs_after:
            return PreparedBaseline(own, SharedSamples(own.workload, own.workload), outputs_before, outputs_after)
        first = own.workload.sequences[0][0].inputs
        conversion = Conversion(first, own.inspected.inputs, inputs_before, inputs_after, self._blobs)
        sharer = SampleSharer(own, candidate, self._inspector.preflight, self._tensors, is_same_model=is_same_model)
        if sharer.lacks_own_samples:
            sharer.add_own_samples(self._on_files_of(own, candidate))
        sharing = sharer.share(conversion)
        if self._ranks_sides:
            sharing = replace(sharing, timed=own.workload, does_less_work=False)
        return PreparedBaseline(own, _with_dimensions(sharing, own.inspected), outputs_before, outputs_after)

    @property
    def _ranks_sides(self) -> bool:
        """`compare` times each side as it would be shipped, on inputs of its own."""
        return self._inspector.suite.purpose.ranks_sides

    def _on_its_own_inputs(self, baseline: Model, candidate: Prepared) -> Prepared:
        ranges = candidate.inspected.input_ranges
        borrowed = ranges, candidate.inspected.tokeniser
        # One reference serves many sides in a row.
        if self._last is None or self._last[0] is not baseline or self._last[1] != borrowed:
            inspected = _without_checks(self._quiet.inspect(baseline, self._blobs, candidate.inspected))
            theirs = _renamed(ranges, _input_names(candidate.inspected), _input_names(inspected))
            inspected = replace(inspected, input_ranges={**inspected.input_ranges, **theirs})
            maker = WorkloadMaker(inspected, self._quiet, self._tensors, is_scored=False)
            self._last = baseline, borrowed, maker.make()
        return self._last[2]

    def _on_files_of(self, own: Prepared, candidate: Prepared) -> list[Step]:
        """Prepares the candidate's photos and recordings in the baseline's way. Gives none if that cannot be done."""
        ours, theirs = _with_files(own.model.table), _with_files(candidate.model.table)
        places = counterpart_places(list(ours), list(theirs))
        if places is None:
            return []
        files = [given.file for given in theirs.values()]
        moved = {name: ours[name].model_copy(update={"file": files[at]}) for name, at in zip(ours, places, strict=True)}
        others = {name: given for name, given in own.model.table.inputs.items() if name not in moved}
        steps = candidate.model.table.dataset.steps if candidate.model.table.dataset else None
        model = own.model.with_keys(inputs=others, sequences=[], dataset=DatasetTable(inputs=moved, steps=steps))
        with suppress(UsageError):
            maker = WorkloadMaker(replace(own.inspected, model=model), self._quiet, self._tensors, is_scored=False)
            return maker.make().workload.steps()
        return []

    def _shared_generation(self, own: Prepared, candidate: Prepared, *, is_same_model: bool) -> SharedSamples:
        """A generation's outputs are compared only on the tokens on which it is timed."""
        before, after = own.workload.generation, candidate.workload.generation
        if before is None or after is None:
            return SharedSamples(own.workload, None)
        if before.asks_the_same_as(after):
            return SharedSamples(own.workload, own.workload)
        resizing = input_sizes.of_generations(before, after, own.model.table, candidate.model.table)
        if not (self._ranks_sides or resizing.grew or (resizing.only_shrank and is_same_model)):
            with suppress(UsageError):  # Its vocabulary, its context or its encoder does not take them.
                timed = self._at_lengths_of(own, candidate)
                assert timed.generation
                return SharedSamples(timed, timed if timed.generation.asks_the_same_as(after) else None)
        does_less_work = resizing.shrank and not (is_same_model or self._ranks_sides)
        return SharedSamples(own.workload, None, "other", does_less_work)

    def _at_lengths_of(self, own: Prepared, candidate: Prepared) -> Workload:
        ours, theirs = own.model.table, candidate.model.table
        assert ours.generate
        generate = ours.generate.model_copy(update={key: getattr(theirs.generate, key) for key in _LENGTHS})
        model = own.model.with_keys(generate=generate, inputs=theirs.inputs, seed=theirs.seed)
        return WorkloadMaker(replace(own.inspected, model=model), self._quiet, self._tensors).make().workload

    def _scales(self, workload: Workload) -> tuple[Scales, Scales]:
        return format_of(workload.file).scales(self._blobs.path(workload.file.blob), workload)


def side_changes(baseline: Side, candidate: Side) -> list[str]:
    """Lists how the candidate differs from the baseline. Empty only for two sides that compute exactly the same."""
    before, after = baseline.workload, candidate.workload
    changes = work_changes(baseline.work(), candidate.work())
    if not changes and _data(before) != _data(after):
        changes.append("input data")
    if before.file.identity_sha256 != after.file.identity_sha256:
        changes.insert(0, f"{FILE_CHANGE} {before.file.identity_sha256[:8]} -> {after.file.identity_sha256[:8]}")
    return changes


def _with_files(table: ModelTable) -> dict[str, InputTable]:
    return {name: given for name, given in table.all_inputs() if given.file}


def _data(workload: Workload) -> object:
    if generation := workload.generation:
        return generation.filler, generation.prompt, generation.encoder
    hashes = [[[tensor.blob.sha256 for tensor in step.inputs] for step in steps] for steps in workload.sequences]
    return hashes, workload.stateful, workload.carry


def _is_same_model(baseline: Prepared, candidate: Prepared, scenarios: Mapping[str, Scenario]) -> bool:
    """Whether the two differ in nothing but their inputs. `scenarios` are the baseline's, by the candidate's names."""

    def parts(side: Prepared) -> tuple[object, ...]:
        model, workload = side.model, side.workload
        return (
            workload.file.identity_sha256,
            workload.method,
            model.runtime,
            model.library.identity,
            workload.host_build,
        )

    pairs = [(scenarios.get(each.name, each), each) for each in candidate.model.scenarios]
    has_same_settings = all(scenario_digest(before) == scenario_digest(after) for before, after in pairs)
    return has_same_settings and parts(baseline) == parts(candidate)


def _with_dimensions(sharing: SharedSamples, baseline: Inspected) -> SharedSamples:
    """Sets the baseline's fixed dimensions.

    One loader takes the steps of both workloads, so it may fix only the sizes that all of them have.
    """
    timed, shared = sharing.timed, sharing.shared
    if shared is None:
        return sharing
    sizes = {"dimensions": fixed_sizes(baseline.inputs, [*timed.steps(), *shared.steps()], timed.carry.values())}
    return replace(sharing, timed=timed.model_copy(update=sizes), shared=shared.model_copy(update=sizes))


def _input_names(inspected: Inspected) -> list[str]:
    return [spec.name for spec in inspected.inputs]


def _renamed(ranges: Mapping[str, Range], names: list[str], new_names: list[str]) -> dict[str, Range]:
    pairs = zip(new_names, counterpart_places(new_names, names) or [], strict=False)
    return {new_name: ranges[names[place]] for new_name, place in pairs if names[place] in ranges}


def _without_checks(inspected: Inspected) -> Inspected:
    """Removes a baseline's golden outputs and evaluator: they may have changed, and only the candidate is checked."""
    model, table = inspected.model, inspected.model.table

    def unchecked(part: SequenceTable) -> SequenceTable:
        return part.model_copy(update={"outputs": {}})

    changes: dict[str, object] = {
        **dict.fromkeys(Tolerances.model_fields),
        "outputs": {},
        "reference": "none",
        "evaluator": None,
        "sequences": [unchecked(sequence) for sequence in table.sequences],
        "dataset": table.dataset and unchecked(table.dataset),
    }
    return replace(inspected, model=model.with_keys(**changes))
