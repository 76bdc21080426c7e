"""One model file under one scenario: its inputs, its loads, and single inferences."""

import gc
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from dgcloud.host.engines.port import Engine, Feed, LoadRequest, Model, Output
from dgcloud.host.errors import ModelError, Unsupported
from dgcloud.host.measure.timing import Timer
from dgcloud.host.measure.variety import Variety
from dgcloud.host.process import watchdog
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.generation import Pass
from dgcloud.schema.records import Backend
from dgcloud.schema.stored_tensors import Tensor
from dgcloud.schema.tensors import Array, decode
from dgcloud.schema.workloads import ModelFile, Step, Workload


class Answer(NamedTuple):
    """What the model gave at one step."""

    sequence: int
    step: Step
    outputs: list[Output]
    duration_ns: int


class TimedStep(NamedTuple):
    feeds: list[Feed]
    starts_sequence: bool


class Runner:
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
        first_feeds = self.feeds(workload.sequences[0][0].inputs)
        path = self._stage(self.file)
        source = LoadRequest(path, workload.method, workload.mmap, first_feeds, self.file.size_bytes)
        self._source = replace(source, companions=[path.parent / name for name in sorted(self.file.companions)])
        if workload.host_build:
            engine.use_build(workload.host_build)
        self._walk: list[TimedStep] = []

    def walk(self) -> list[TimedStep]:
        """The steps that are timed. The first call reads their inputs, so it must come before any memory is read."""
        if not self._walk:
            for place in self.workload.walk.sequences:
                for position, step in enumerate(self.workload.sequences[place]):
                    self._walk.append(TimedStep(self.feeds(step.inputs), starts_sequence=position == 0))
        return self._walk

    def array(self, tensor: Tensor) -> Array:
        return decode(tensor.dtype, tensor.shape, self._blobs.path(tensor.blob).read_bytes())

    def feeds(self, inputs: Sequence[Tensor]) -> list[Feed]:
        """Read afresh, because a model may write to its inputs."""
        return [Feed(tensor.name, self.array(tensor), tensor.scalar) for tensor in inputs]

    @contextmanager
    def load(
        self,
        *,
        cache_folder: Path | None = None,
        launch_cache: Path | None = None,
        profile_folder: Path | None = None,
        paired: bool = False,
    ) -> Iterator["Loaded"]:
        request = replace(
            self._source,
            cache_folder=cache_folder,
            launch_cache=launch_cache,
            profile_folder=profile_folder,
            paired=paired,
        )
        loaded = self._loaded(request)
        try:
            yield loaded
        finally:
            loaded.release()
            gc.collect()

    def _loaded(self, request: LoadRequest) -> "Loaded":
        return Loaded(self, request)

    def with_workload(self, workload: Workload) -> "Runner":
        if workload == self.workload:
            return self
        return Runner(self.engine, workload, self._blobs, self.scratch, self.timer, baseline=self._is_baseline)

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
        if not (file.companions or self.engine.reads_suffix):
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
    """One load of a model. Whatever the runtime raises comes out as a `ModelError`."""

    def __init__(self, runner: Runner, source: LoadRequest) -> None:
        self._runner, self._now_ns = runner, runner.timer.now_ns
        self.first_ns: int | None = None
        self.last_ns = 0
        self.passes: list[Pass] = []
        """The times of each generation, for a model that generates."""
        self.restarts = False
        """The model is started afresh between inferences, so the process's CPU time is not theirs alone."""
        self.rewind()
        try:
            runner.engine.prepare(source.path)
            runner.engine.activate()
            watchdog.beat()
            start_ns = self._now_ns()
            self.model = self._open(source)
            self.load_ns = self._now_ns() - start_ns
        except Exception as error:
            raise runner.explained(error) from error

    def _open(self, source: LoadRequest) -> Model:
        return self._runner.engine.load(source)

    def release(self) -> None:
        del self.model

    def rewind(self) -> None:
        """The next step is the walk's first."""
        self._place = 0
        self._carried: dict[str, Array] = {}

    def time_next(self) -> int:
        """Runs the next step of the walk, and returns its nanoseconds. State is carried outside the clock."""
        walk = self._runner.walk()
        feeds = walk[self._place].feeds
        if self._carried:
            feeds = _with_state(feeds, self._carried)
        self._place = (self._place + 1) % len(walk)
        if self._runner.workload.carry and not walk[self._place].starts_sequence:
            self._carried = self._state_in(self.outputs(feeds))
        else:
            self._infer(feeds)
            self._carried = {}
        return self.last_ns

    def outputs(self, feeds: Sequence[Feed]) -> list[Output]:
        result = self._infer(feeds)
        try:
            return self.model.read(result)
        except Exception as error:
            raise self._runner.explained(error) from error

    def follow(self, steps: Sequence[Step]) -> Iterator[tuple[Step, list[Output]]]:
        """Runs a sequence, carrying outputs over to the next step's inputs."""
        carried: dict[str, Array] = {}
        for step in steps:
            outputs = self.outputs(_with_state(self._runner.feeds(step.inputs), carried))
            carried = self._state_in(outputs)
            yield step, outputs

    def _state_in(self, outputs: Sequence[Output]) -> dict[str, Array]:
        """The outputs that `carry` names, by the inputs that they replace."""
        arrays = {output.name: output.array for output in outputs if output.array is not None}
        carried = {}
        for source, target in self._runner.workload.carry.items():
            if source not in arrays:
                raise ModelError(f"`carry` names the output '{source}'; the model gives {list(arrays)}.")
            carried[target] = arrays[source].copy()
        return carried

    def backend(self) -> Backend:
        """The back end as observed. Raises rather than let a CPU's time pass under another name."""
        scenario = self._runner.engine.scenario
        try:
            backend = self.model.backend().model_copy(update={"requested": scenario.backend})
            if scenario.may_take_no_node and backend.observed == "cpu":
                return backend.model_copy(update={"requested": "cpu"})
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
            raise self._runner.explained(error) from error
        return backend

    def _infer(self, feeds: Sequence[Feed]) -> object:
        now_ns = self._now_ns
        watchdog.beat()
        try:
            self._runner.engine.activate()
            infer = self.model.bind(feeds)
            start_ns = now_ns()
            result = infer()
            self.last_ns = now_ns() - start_ns
        except Exception as error:
            raise self._runner.explained(error) from error
        if self.first_ns is None:
            self.first_ns = self.last_ns
        return result


def _with_state(feeds: Sequence[Feed], carried: Mapping[str, Array]) -> list[Feed]:
    return [replace(feed, array=carried.get(feed.name, feed.array)) for feed in feeds]
