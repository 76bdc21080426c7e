"""One model file under one scenario: its inputs, its loads, and single inferences."""

import gc
import itertools
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from dgcloud.host.engines.port import Engine, Feed, LoadRequest, Model, Output
from dgcloud.host.errors import ModelError, Unsupported
from dgcloud.host.measure.timing import Timer
from dgcloud.host.measure.variety import Variety
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.generation import Pass
from dgcloud.schema.plan import ModelFile, Step, Tensor, Workload
from dgcloud.schema.records import Backend
from dgcloud.schema.tensors import Array, decode


class Answer(NamedTuple):
    """What the model gave at one step."""

    sequence: int
    step: Step
    outputs: list[Output]
    duration_ns: int


class Subject:
    def __init__(
        self,
        engine: Engine,
        workload: Workload,
        blobs: BlobStore,
        scratch: Path,
        timer: Timer,
        *,
        baseline: bool = False,
    ) -> None:
        self.engine, self.workload, self.timer, self.scratch = engine, workload, timer, scratch
        self.file = workload.file
        self._blobs, self._is_baseline = blobs, baseline
        self.timed_steps = [self.feeds(step.inputs) for step in workload.sequences[0]]
        path = self._stage(self.file)
        self._source = LoadRequest(path, workload.method, workload.mmap, self.timed_steps[0], self.file.size_bytes)

    def array(self, tensor: Tensor) -> Array:
        return decode(tensor.dtype, tensor.shape, self._blobs.path(tensor.blob).read_bytes())

    def feeds(self, inputs: Sequence[Tensor]) -> list[Feed]:
        """Read afresh, because a model may write to its inputs."""
        return [Feed(tensor.name, self.array(tensor), tensor.scalar) for tensor in inputs]

    @contextmanager
    def load(
        self, *, cache_folder: Path | None = None, profile_folder: Path | None = None, paired: bool = False
    ) -> Iterator["Loaded"]:
        request = replace(self._source, cache_folder=cache_folder, profile_folder=profile_folder, paired=paired)
        loaded = self._loaded(request)
        try:
            yield loaded
        finally:
            loaded.release()
            gc.collect()

    def _loaded(self, request: LoadRequest) -> "Loaded":
        return Loaded(self, request)

    def with_workload(self, workload: Workload) -> "Subject":
        if workload == self.workload:
            return self
        return Subject(self.engine, workload, self._blobs, self.scratch, self.timer, baseline=self._is_baseline)

    def answers(self, variety: Variety | None = None) -> Iterator[Answer]:
        """Runs every step once, from a fresh load. `variety` learns whether the outputs depend on the inputs."""
        numbered = list(enumerate(self.workload.sequences))
        workload = self.workload
        remembers = workload.stateful or bool(workload.carry)
        for group in [[sequence] for sequence in numbered] if workload.stateful else [numbered]:
            with self.load() as loaded:
                for number, steps in group:
                    for position, (step, outputs) in enumerate(loaded.follow(steps)):
                        if variety and (position == 0 or not remembers):  # Later outputs change with the state too.
                            variety.add(step.inputs, outputs)
                        yield Answer(number, step, outputs, loaded.last_ns)
                if variety and not workload.stateful:
                    self._settle(variety, partial(self._outputs_of, loaded))
        if variety and workload.stateful:
            self._settle(variety, self._on_fresh_load)

    def _on_fresh_load(self, inputs: Sequence[Tensor]) -> list[Output]:
        with self.load() as loaded:
            return self._outputs_of(loaded, inputs)

    def _outputs_of(self, loaded: "Loaded", inputs: Sequence[Tensor]) -> list[Output]:
        return loaded.outputs(self.feeds(inputs))

    def _settle(self, variety: Variety, run: Callable[[Sequence[Tensor]], list[Output]]) -> None:
        # The user never promised that the model takes the variations, so a refusal only ends the search.
        with suppress(ModelError):
            for inputs in self.workload.other_inputs:
                if not variety.differed:
                    variety.add(inputs, run(inputs))
            if variety.differed:
                variety.add_repeat(run(self.workload.sequences[0][0].inputs))

    def explained(self, error: Exception) -> ModelError:
        explained = self.engine.explain(error)
        if self._is_baseline:
            explained.name_baseline()
        return explained

    def _stage(self, file: ModelFile) -> Path:
        """A model with external data needs it alongside, under its own names; symbolic links are refused there."""
        if not file.companions:
            return self._blobs.path(file.blob)
        folder = Path(tempfile.mkdtemp(dir=self.scratch)).resolve()
        for name, blob in {**file.companions, file.file_name: file.blob}.items():
            target = (folder / name).resolve()
            if not target.is_relative_to(folder):
                raise ModelError(f"The external data '{name}' lies outside the model's folder.")
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                target.hardlink_to(self._blobs.path(blob))
            except OSError:
                shutil.copyfile(self._blobs.path(blob), target)
        return folder / file.file_name


class Loaded:
    """One load of a subject. Whatever the runtime raises comes out as a `ModelError`."""

    def __init__(self, subject: Subject, source: LoadRequest) -> None:
        self._subject, self._now_ns = subject, subject.timer.now_ns
        self.first_ns: int | None = None
        self.last_ns = 0
        self.passes: list[Pass] = []
        """The times of each generation, for a model that generates."""
        self.rewind()
        try:
            subject.engine.prepare(source.path)
            subject.engine.activate()
            start_ns = self._now_ns()
            self.model = self._open(source)
            self.load_ns = self._now_ns() - start_ns
        except Exception as error:
            raise subject.explained(error) from error

    def _open(self, source: LoadRequest) -> Model:
        return self._subject.engine.load(source)

    def release(self) -> None:
        del self.model

    def rewind(self, share: float = 0) -> None:
        """The next step is the one that far through the sequence."""
        steps = self._subject.timed_steps
        self._steps = itertools.islice(itertools.cycle(steps), int(share * len(steps)), None)

    def time_next(self) -> int:
        """Runs the next step of the first sequence, and returns its nanoseconds."""
        self._infer(next(self._steps))
        return self.last_ns

    def outputs(self, feeds: Sequence[Feed]) -> list[Output]:
        result = self._infer(feeds)
        try:
            return self.model.read(result)
        except Exception as error:
            raise self._subject.explained(error) from error

    def follow(self, steps: Sequence[Step]) -> Iterator[tuple[Step, list[Output]]]:
        """Runs a sequence, carrying outputs over to the next step's inputs."""
        carried: dict[str, Array] = {}
        for step in steps:
            feeds = [
                replace(feed, array=carried.get(feed.name, feed.array)) for feed in self._subject.feeds(step.inputs)
            ]
            outputs = self.outputs(feeds)
            arrays = {output.name: output.array for output in outputs if output.array is not None}
            for source, target in self._subject.workload.carry.items():
                if source not in arrays:
                    raise ModelError(f"`carry` names the output '{source}'; the model gives {list(arrays)}.")
                carried[target] = arrays[source].copy()
            yield step, outputs

    def backend(self) -> Backend:
        """The back end as observed. Raises rather than let a CPU's time pass under another name."""
        scenario = self._subject.engine.scenario
        try:
            backend = self.model.backend().model_copy(update={"requested": scenario.backend})
            if scenario.backend != "cpu" and backend.observed not in (scenario.backend, "unverified"):
                raise Unsupported(
                    f"{scenario.backend} took none of the model's nodes; it would have run on {backend.observed}.",
                    backend=backend,
                )
            if scenario.require_full_delegation and backend.delegated_nodes != backend.total_nodes:
                raise ModelError(
                    f"{scenario.backend} took {backend.delegated_nodes} of {backend.total_nodes} nodes, "
                    "and the scenario has `require_full_delegation`."
                )
        except Exception as error:
            raise self._subject.explained(error) from error
        return backend

    def _infer(self, feeds: Sequence[Feed]) -> object:
        now_ns = self._now_ns
        try:
            self._subject.engine.activate()
            infer = self.model.bind(feeds)
            start_ns = now_ns()
            result = infer()
            self.last_ns = now_ns() - start_ns
        except Exception as error:
            raise self._subject.explained(error) from error
        if self.first_ns is None:
            self.first_ns = self.last_ns
        return result
