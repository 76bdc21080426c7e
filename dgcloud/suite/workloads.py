"""One model's workload: its steps, tried on the host, with what their outputs should be."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from dgcloud.errors import UsageError
from dgcloud.host.engines.onnx_domains import DECODERS, ENCODER
from dgcloud.host.errors import ModelError
from dgcloud.host.signature import HostRun, TensorSpec
from dgcloud.runtimes import RUNTIMES
from dgcloud.schema.stored_tensors import Tensor
from dgcloud.schema.sweeps import sized_name
from dgcloud.schema.workloads import MIN_SDK, Evaluator, Step, Workload
from dgcloud.suite.config.data_tables import SequenceTable
from dgcloud.suite.config.paths import shown
from dgcloud.suite.config.places import Keys, toml_key
from dgcloud.suite.data import binding, evaluation, limits, media, scores, shapes, steering
from dgcloud.suite.data.inputs import Inputs
from dgcloud.suite.data.labels import Labels
from dgcloud.suite.data.other_inputs import other_inputs
from dgcloud.suite.data.outputs import Outputs, output_specs
from dgcloud.suite.data.shapes import fixed_sizes
from dgcloud.suite.data.tensors import Tensors
from dgcloud.suite.data.walks import choose_walk
from dgcloud.suite.generation.workload import generation_workload
from dgcloud.suite.model import Model
from dgcloud.suite.models import consistency
from dgcloud.suite.models.formats.port import Precision
from dgcloud.suite.models.inspection import Inspected, Inspector
from dgcloud.suite.state import may_keep_state

MAX_UNASKED_REFERENCE_BYTES = 64 << 20
_MAX_LONE_GUESSES = 6


@dataclass(frozen=True)
class _Draft:
    """Inputs only, with a data set still as one sequence."""

    workload: Workload
    inputs: Inputs


@dataclass(frozen=True)
class Prepared:
    """A model that is ready to go into a plan."""

    inspected: Inspected
    workload: Workload
    host_run: HostRun | None
    """None where it was not tried on the host."""
    random_inputs: Sequence[str] = ()

    @property
    def model(self) -> Model:
        return self.inspected.model

    @property
    def cpu_failure(self) -> str | None:
        """As `Signature.cpu_failure`, whether opening it or running it showed that."""
        return self.inspected.cpu_failure or (self.host_run.cpu_failure if self.host_run else None)


class WorkloadMaker:
    def __init__(self, inspected: Inspected, inspector: Inspector, tensors: Tensors, *, is_scored: bool = True) -> None:
        """A baseline is not scored on labels of its own: it takes the candidate's samples."""
        self._is_scored = is_scored
        self._inspected, self._inspector, self._tensors = inspected, inspector, tensors
        self._model, self._table = inspected.model, inspected.model.table
        self._parts: list[tuple[SequenceTable, Keys]] = [
            (sequence, ("sequences", index)) for index, sequence in enumerate(self._table.sequences)
        ] or [(self._table.dataset, ("dataset",)) if self._table.dataset else (SequenceTable(), ())]

    def stated_bytes(self) -> dict[str, int]:
        """As `Inputs.stated_bytes`. What is wrong with the inputs is left for `make` to say."""
        sizes_bytes: dict[str, int] = {}
        if not self._inspected.decoder:
            with suppress(UsageError):
                for part in self._parts:
                    sizes_bytes |= self._inputs({}).stated_bytes(*part)
        return sizes_bytes

    def make(self) -> Prepared:
        if self._inspected.decoder:
            return Prepared(self._inspected, *generation_workload(self._inspected, self._inspector, self._tensors))
        table = self._table
        self._check_files_to_decode()
        draft = self._draft({})
        host_run = None
        if self._should_try(draft):
            draft, host_run = self._tried(draft)
        if table.dataset and not table.stateful and self._may_keep_state(draft):
            draft.workload.stateful = True
            host_run = host_run and self._try(draft)
        if table.asks_for_host and host_run is None:
            raise UsageError(
                f"{self._model.entry.where('reference')}: the outputs are to be compared with this computer's, "
                f"but it cannot run the model{f': {self._inspected.unchecked}' if self._inspected.unchecked else ''}.",
                'Give golden `outputs`, or remove the tolerances and `reference = "host"`.',
            )
        if table.has_goldens and draft.inputs.seeded:
            self._inspector.progress.warning(
                f"{self._model.name} has golden outputs, but {', '.join(map(repr, draft.inputs.seeded))} is random. "
                "Give the inputs that produced them."
            )
        elif arguments := self._random_arguments(draft):
            outputs = host_run.first_shapes if host_run else {}
            self._inspector.progress.warning(
                steering.warning(self._model.plain_name, arguments, outputs, self._tensors)
            )
        workload = self._completed(draft.workload, host_run)
        if not self._decoders:
            workload.other_inputs = other_inputs(workload, draft.inputs.seeded, self._tensors, str(table.seed))
        return Prepared(self._inspected, workload, host_run, list(draft.inputs.seeded))

    @cached_property
    def _labels(self) -> Labels | None:
        """None where the model is not scored on labels."""
        table = self._table
        if not (self._is_scored and table.dataset) or (table.evaluator and table.evaluator.kind != "top_k"):
            return None
        labels = Labels(table, table.dataset, self._model.entry.where("dataset"))
        if labels.may_be_folders and not labels.exist:
            self._tensors.notice(
                f"{self._model.plain_name} is not scored. If its samples' folders are classes, add `dataset.classes`."
            )
        return labels if labels.exist else None

    @property
    def _decoders(self) -> frozenset[str]:
        """Random or altered bytes are no photo, and some of these operators end the process on them."""
        return self._inspected.special_operators & DECODERS

    def _check_files_to_decode(self) -> None:
        decoders = self._decoders
        if not decoders or any(table.has_data for _, table in self._table.all_inputs()):
            return
        for spec in self._inspected.inputs:
            if example := media.example_file(decoders, spec):
                where = self._model.entry.where("inputs", spec.name)
                raise UsageError(
                    f"{where}: the model decodes a file, with {min(decoders)} of onnxruntime-extensions, "
                    f"so '{spec.name}' cannot be random.",
                    "Name a real one in the model's table in dgcloud.toml (`dgcloud init` writes one), with no "
                    f'`shape`:\n  inputs.{toml_key(spec.name)} = {{ file = "{example}" }}',
                )

    def _may_keep_state(self, draft: _Draft) -> bool:
        if not may_keep_state(self._inspected, draft.workload, self._inspector, self._tensors.blobs):
            return False
        self._tensors.notice(f"{self._model.plain_name} may keep state, so each sample is checked on a fresh load.")
        return True

    def _random_arguments(self, draft: _Draft) -> list[Tensor]:
        first = draft.workload.sequences[0][0].inputs
        return steering.random_arguments(first, draft.inputs.seeded, self._inspected.inputs, self._inspected.outputs)

    def _inputs(self, guesses: Mapping[str, int]) -> Inputs:
        inspected, flags = self._inspected, self._inspector.suite.shapes
        return Inputs(self._model, inspected.inputs, flags, self._tensors, guesses, inspected.input_ranges)

    def _draft(self, guesses: Mapping[str, int]) -> _Draft:
        inspected, table = self._inspected, self._table
        inputs = self._inputs(guesses)
        sequences = [[Step(inputs=step) for step in inputs.steps(*part)] for part in self._parts]
        limits.check_steps(sum(map(len, sequences)), self._model.entry.where("sequences"))
        workload = Workload(
            name=self._model.name,
            file=inspected.file,
            method=inspected.method,
            sequences=sequences,
            arguments=inputs.arguments,
            stateful=table.stateful,
            carry=consistency.checked_carry(inspected),
            measures_noise=self._needs_noise,
            mmap=table.mmap,
            min_sdk=max(table.min_sdk, MIN_SDK),
            expected_ms=table.expected_ms,
        )
        workload.dimensions = fixed_sizes(inspected.inputs, workload.steps(), workload.carry.values())
        return _Draft(workload, inputs)

    def _should_try(self, draft: _Draft) -> bool:
        """Whether to try the model before the run.

        The host farm is about to run the model anyway, so for it only an open question is worth a try.
        """
        if self._inspected.unchecked or not (self._table.preflight or self._table.asks_for_host):
            return False
        return (
            self._inspector.for_phones
            or self._table.asks_for_host
            or self._table.has_goldens
            or bool(draft.inputs.arbitrary_integers)
            or bool(self._random_arguments(draft))
            or any(spec.shape is None for spec in self._inspected.inputs)
            or self._may_hide_operators
            or self._has_unknown_scores
        )

    @property
    def _has_unknown_scores(self) -> bool:
        counts = list(map(scores.class_count, self._inspected.outputs))
        return self._labels is not None and (not counts or None in counts)

    @property
    def _may_hide_operators(self) -> bool:
        has_open_sizes = any(shapes.closed(spec.shape) is None for spec in self._inspected.inputs)
        return RUNTIMES[self._model.runtime].finds_operators_late and has_open_sizes

    @property
    def _host_is_reference(self) -> bool:
        table = self._table
        unasked = table.reference == "auto" and not (table.has_goldens or table.dataset)
        # One pixel that rounds the other way changes every later byte of a compressed image.
        is_comparable = ENCODER not in self._inspected.special_operators
        return table.asks_for_host or (unasked and is_comparable and self._inspector.for_phones)

    @property
    def _precision(self) -> Precision:
        return self._inspector.precision_of(self._model)

    @property
    def _needs_noise(self) -> bool:
        table = self._table
        has_reference = self._host_is_reference or table.has_goldens
        uses_defaults = table.atol is None and table.rtol is None
        return has_reference and uses_defaults and self._precision == "quantised" and not self._decoders

    def _try(self, draft: _Draft) -> HostRun:
        workload = draft.workload
        if not (self._host_is_reference or workload.measures_noise):
            workload = workload.model_copy(update={"sequences": [workload.sequences[0][:2]]})
        preflight, runtime, blobs = self._inspector.preflight, self._model.runtime, self._tensors.blobs
        if not (self._table.dataset and (workload.stateful or workload.carry)):
            return preflight.try_workload(runtime, workload, blobs)
        apart = workload.model_copy(update={"sequences": [[step] for step in workload.steps()]})
        host_run = preflight.try_workload(runtime, apart, blobs)
        return replace(host_run, outputs=[[outputs for (outputs,) in host_run.outputs]])

    def _tried(self, draft: _Draft) -> tuple[_Draft, HostRun | None]:
        """Tries the model on this computer.

        Random integers are often no valid index or size. If they fail, constants are tried in their place.
        """
        preflight, runtime = self._inspector.preflight, self._model.runtime
        known = preflight.known_guesses(runtime, draft.workload)
        failure = None
        for guesses in [known] if known else [{}, *_guesses(draft.inputs.arbitrary_integers)]:
            attempt = self._draft(guesses) if guesses else draft
            try:
                host_run = self._try(attempt)
            except ModelError as error:
                failure = failure or error
                if error.host_only or error.unknown_operator:
                    break
                continue
            if guesses:
                preflight.keep_guesses(runtime, draft.workload, guesses)
            for name, constant in guesses.items():
                self._inspector.progress.warning(
                    f"{self._model.plain_name} fails on random integers from 0 to 99, so '{name}' is all {constant}s. "
                    f"For realistic work, set inputs.{toml_key(name)} = {{ range = [LOW, HIGH] }}, or give a file."
                )
            return attempt, host_run
        assert failure
        if not self._inspector.excuses(self._model, failure):
            raise self._refusal(failure, draft) from failure
        self._inspector.warn_untried(self._model.name, failure.cause)
        return draft, None

    def _refusal(self, error: ModelError, draft: _Draft) -> UsageError:
        remedy, inputs = error.remedy or "", draft.inputs
        is_about_inputs = not (error.unknown_operator or error.host_only)
        if self._model.sizes and is_about_inputs:
            remedy += " A model may not accept every size of an open dimension. Try removing this size from the sweep."
        elif inputs.arbitrary_integers and is_about_inputs:
            first = toml_key(inputs.arbitrary_integers[0])
            remedy += (
                f" The likely cause is {' or '.join(map(repr, inputs.arbitrary_integers))}, which got random integers "
                f"from 0 to 99. Give valid ones in dgcloud.toml: inputs.{first} = {{ values = [...] }}, or a `range`."
            )
        if is_about_inputs and not self._model.sizes and (chosen := self._chosen_sizes(draft)):
            remedy += (
                f" {'Another' if inputs.arbitrary_integers else 'A'} likely cause is the shape of {', '.join(chosen)}: "
                "a model may not accept every size that it leaves open, and `dgcloud init` only guesses them."
            )
        label = sized_name(shown(self._table.file), self._model.sizes)
        return UsageError(f"{label}: {error.cause}", remedy.strip())

    def _chosen_sizes(self, draft: _Draft) -> list[str]:
        """Each input that leaves more open than its batch, with the shape that it got."""
        patterns = {spec.name: spec.shape for spec in self._inspected.inputs if spec.shape}
        return [
            f"'{tensor.name}' {tensor.shape}"
            for tensor in draft.workload.sequences[0][0].inputs
            if shapes.closed(shapes.with_batch_of_one(patterns.get(tensor.name, []))) is None
        ]

    def _completed(self, workload: Workload, host_run: HostRun | None) -> Workload:
        table = self._table
        seen = host_run.outputs if host_run else []
        one_step = sum(map(len, workload.sequences)) == 1
        specs = output_specs(self._inspected.outputs, seen[0][0] if seen else [], one_step=one_step)
        specs = specs or binding.assumed(dict(table.all_outputs()), "output")
        self._check_goldens_are_tensors()
        host = seen if self._host_is_reference and self._worth_packing(seen) else []
        if host or table.has_goldens:
            outputs = Outputs(
                self._model, specs, self._tensors, self._precision, host_run.noise_rms if host_run else {}
            )
            for index, (part, steps) in enumerate(zip(self._parts, workload.sequences, strict=True)):
                by_step = outputs.expected(*part, len(steps), host[index] if host else [])
                for step, expected in zip(steps, by_step, strict=True):
                    step.expected = expected
        if table.dataset:
            workload.sequences = [[step] for step in workload.sequences[0]]
        workload.walk = choose_walk(workload, is_dataset=table.dataset is not None)
        compared = any(step.expected for sequence in workload.sequences for step in sequence)
        if table.asks_for_host and not compared:
            raise UsageError(
                f"{self._model.entry.where('reference')}: no output of '{self._model.name}' can be a reference.",
                "Give golden `outputs`, or remove the tolerances and `reference`.",
            )
        workload.reference = ("golden" if table.has_goldens else "host") if compared else None
        workload.evaluator = self._evaluator(workload.steps(), specs, host_run)
        workload.accuracy_enforced = table.has_goldens or table.asks_for_host or workload.evaluator is not None
        return workload

    def _evaluator(self, steps: list[Step], specs: Sequence[TensorSpec], host_run: HostRun | None) -> Evaluator | None:
        dataset = self._table.dataset
        if dataset and self._labels:
            if host_run:
                specs = [_as_seen(spec, host_run) for spec in specs]
            sample_count = self._inputs({}).sample_count(dataset) if dataset.steps else len(steps)
            return evaluation.label(self._model, self._labels, steps, specs, sample_count)
        if self._table.evaluator:
            return evaluation.of_expected_values(self._model, steps, specs)
        return None

    def _check_goldens_are_tensors(self) -> None:
        specs = self._inspected.outputs
        if not RUNTIMES[self._model.runtime].states_types:
            return
        for key, table in self._table.all_outputs():
            position = binding.position_of(key, table, [spec.name for spec in specs])
            if table.has_data and position is not None and position < len(specs) and specs[position].dtype is None:
                raise UsageError(
                    f"{self._model.entry.where('outputs', key)}: '{specs[position].name}' is a sequence, a map or a "
                    "tensor of an unusual type. Comparing such outputs is unsupported.",
                    "Remove its golden value. The model is still timed, and its other outputs are compared.",
                )

    def _worth_packing(self, outputs: Sequence[Sequence[Sequence[Tensor | None]]]) -> bool:
        size_bytes = sum(tensor.blob.size_bytes for steps in outputs for step in steps for tensor in step if tensor)
        if size_bytes <= MAX_UNASKED_REFERENCE_BYTES or self._table.asks_for_host:
            return True
        self._tensors.notice(
            f"{self._model.name}: its {limits.mebibytes(size_bytes)} of outputs are not compared with this computer's; "
            '`reference = "host"` packs them all the same.'
        )
        return False


def _as_seen(output: TensorSpec, host_run: HostRun) -> TensorSpec:
    shape = host_run.first_shapes.get(output.name)
    return output if shape is None else replace(output, shape=[*shape])


def _guesses(names: Sequence[str]) -> Iterator[dict[str, int]]:
    """Yields constants to try for integer inputs.

    The smallest change first. 1 comes before 0, which as a count would leave no work to measure.
    """
    if len(names) > 1:
        yield from ({name: 1} for name in names[:_MAX_LONE_GUESSES])
    if names:
        yield from (dict.fromkeys(names, constant) for constant in (1, 0))
