"""The child's side of `probe.Probe`."""

import itertools
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar, cast

import numpy as np

from dgcloud.host.engines import engine_class
from dgcloud.host.engines.port import Engine, Feed, LoadRequest, Output
from dgcloud.host.errors import ModelError
from dgcloud.host.measure.accuracy_pass import check_accuracy
from dgcloud.host.measure.comparison import has_nan
from dgcloud.host.measure.generating import GeneratingRunner, likeliest
from dgcloud.host.measure.runner import Runner
from dgcloud.host.measure.text_checks import continuations_of
from dgcloud.host.measure.timing import Timer
from dgcloud.host.process import watchdog
from dgcloud.host.process.probe_noise import measure_noise
from dgcloud.host.signature import HostRun, Signature, TensorSpec
from dgcloud.runtimes import RUNTIMES, BackendName, Runtime
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.plan import Scenario
from dgcloud.schema.records import Accuracy
from dgcloud.schema.stored_tensors import Tensor
from dgcloud.schema.tensors import encode, numpy_dtype, plan_dtype
from dgcloud.schema.workloads import Workload

Answer = TypeVar("Answer", Signature, HostRun)

_REPEATED_STEPS = 8


def describe(runtime: Runtime, path: Path, method: str | None) -> Signature:
    return _on_cpu_or_xnnpack(runtime, lambda engine: _describe(engine, path, method))


def xnnpack_takes(runtime: Runtime, path: Path, inputs: Sequence[TensorSpec]) -> bool:
    feeds = [
        Feed(spec.name, np.zeros(cast(list[int], spec.shape), numpy_dtype(spec.dtype or "float32"))) for spec in inputs
    ]
    try:
        engine = _reference_engine(runtime, "xnnpack")
        watchdog.beat()
        model = engine.load(LoadRequest(path, mmap=True, feeds=feeds))
    except (RuntimeError, ValueError, MemoryError, ModelError):
        return False
    return model.backend().observed == "xnnpack"


def tokenise(runtime: Runtime, build: str, files: Sequence[Path], text: str) -> tuple[list[int], list[int]]:
    engine = _reference_engine(runtime, "cpu")
    engine.use_build(build)
    watchdog.beat()
    model = engine.load(LoadRequest(files[0], mmap=True, companions=files[1:]))
    return model.tokenise(text, marked=False), model.tokenise(text, marked=True)


def try_workload(runtime: Runtime, workload: Workload, blobs: BlobStore, scratch: Path) -> HostRun:
    host_run = _on_cpu_or_xnnpack(runtime, lambda engine: _try_workload(engine, workload, blobs, scratch))
    if not workload.measures_noise:
        return host_run
    backends: list[BackendName] = ["xnnpack"] if host_run.cpu_failure else ["cpu"]
    if RUNTIMES[runtime].has_optional_xnnpack and not host_run.cpu_failure:
        backends.append("xnnpack")
    engines = [_reference_engine(runtime, backend) for backend in backends]
    return replace(host_run, noise_rms=measure_noise(engines, workload, host_run.outputs, blobs, scratch))


def check(runtime: Runtime, workload: Workload, blobs: BlobStore, scratch: Path) -> Accuracy:
    return check_accuracy(Runner(_reference_engine(runtime, "cpu"), workload, blobs, scratch, Timer()))[0]


def _on_cpu_or_xnnpack(runtime: Runtime, ask: Callable[[Engine], Answer]) -> Answer:
    """XNNPACK has a few operators that the runtime's own kernels lack, such as MediaPipe's."""
    try:
        return ask(_reference_engine(runtime, "cpu"))
    except ModelError as error:
        if not (error.unknown_operator and RUNTIMES[runtime].has_optional_xnnpack):
            raise
        cpu_failure = error.cause
    return replace(ask(_reference_engine(runtime, "xnnpack")), cpu_failure=cpu_failure)


def _describe(engine: Engine, path: Path, method: str | None) -> Signature:
    try:
        engine.prepare(path)
        watchdog.beat()
        return engine.load(LoadRequest(path, method, mmap=True)).signature()
    except Exception as error:
        raise engine.explain(error, has_inputs=False) from error


def _try_workload(engine: Engine, workload: Workload, blobs: BlobStore, scratch: Path) -> HostRun:
    if workload.generation:
        return _try_generation(GeneratingRunner(engine, workload, blobs, scratch, Timer()))
    # A random output is no reference, and running the first steps again shows which those are.
    twice = workload.model_copy(update={"sequences": [*workload.sequences, workload.sequences[0][:_REPEATED_STEPS]]})
    stored: list[list[list[Tensor | None]]] = [[] for _ in twice.sequences]
    durations_ns: list[int] = []
    first_shapes = {}
    for answer in Runner(engine, twice, blobs, scratch, Timer()).answers():
        stored[answer.sequence].append([_store(output, blobs) for output in answer.outputs])
        if not durations_ns:
            first_shapes = {each.name: list(each.array.shape) for each in answer.outputs if each.array is not None}
        durations_ns.append(answer.duration_ns)
    again = stored.pop()
    unsteady = {
        position
        for steps in zip(stored[0], again, strict=False)
        for position, (first, second) in enumerate(itertools.zip_longest(*steps))
        if first != second
    }
    outputs = [
        [[None if position in unsteady else tensor for position, tensor in enumerate(step)] for step in sequence]
        for sequence in stored
    ]
    return HostRun(outputs, inference_ms=statistics.median_low(durations_ns) / 1e6, first_shapes=first_shapes)


def _try_generation(runner: GeneratingRunner) -> HostRun:
    """Its time is that of a decode step."""
    if text := runner.generation.text:
        with runner.text_generator() as generator:
            stream = generator.whole_stream()
            continuations = continuations_of(generator, text.prompt, stream.pieces)
        step_ms = (stream.end_ns - stream.arrivals_ns[0]) / (stream.new_tokens - 1) / 1e6
        return HostRun([], inference_ms=step_ms, continuations=continuations)
    choices: list[list[int]] = []
    times_ns = []
    for logits in runner.each_logits():
        times_ns.append(runner.timer.now_ns())
        if has_nan(logits):
            raise ModelError(f"The logits of token {len(choices) + 1} hold NaN.", "Check the export, and the inputs.")
        choices.append(likeliest(logits))
    step_ns = statistics.median_low(after - before for before, after in itertools.pairwise(times_ns))
    return HostRun([], inference_ms=step_ns / 1e6, token_choices=choices)


def _reference_engine(runtime: Runtime, backend: BackendName) -> Engine:
    engine = engine_class(runtime)(Scenario(name="reference", backend=backend, num_threads=1))
    engine.as_reference = True
    return engine


def _store(output: Output, blobs: BlobStore) -> Tensor | None:
    array = output.array
    if array is None or output.scalar or plan_dtype(array.dtype) is None or has_nan(array):
        return None
    dtype, data = encode(array)
    return Tensor(name=output.name, dtype=dtype, shape=list(array.shape), blob=blobs.add_bytes(data))
