"""The child's side of `probe.Probe`."""

import itertools
import statistics
from pathlib import Path

from dgcloud.host.engines import engine_class
from dgcloud.host.engines.port import Engine, LoadRequest, Output
from dgcloud.host.measure.comparison import has_nan
from dgcloud.host.measure.subject import Subject
from dgcloud.host.measure.timing import Timer
from dgcloud.host.process.probe_noise import measure_noise
from dgcloud.host.signature import Signature, TrialRun
from dgcloud.runtimes import RUNTIMES, BackendName, Runtime
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.plan import Scenario, Tensor, Workload
from dgcloud.schema.tensors import encode, plan_dtype

_REPEATED_STEPS = 8


def describe(runtime: Runtime, path: Path, method: str | None) -> Signature:
    engine = _reference_engine(runtime)
    try:
        return engine.load(LoadRequest(path, method, mmap=True)).signature()
    except Exception as error:
        raise engine.explain(error) from error


def try_workload(runtime: Runtime, workload: Workload, blobs: BlobStore, scratch: Path) -> TrialRun:
    engine = _reference_engine(runtime)
    # A random output is no reference, and running the first steps again shows which those are.
    twice = workload.model_copy(update={"sequences": [*workload.sequences, workload.sequences[0][:_REPEATED_STEPS]]})
    stored: list[list[list[Tensor | None]]] = [[] for _ in twice.sequences]
    durations_ns = []
    for answer in Subject(engine, twice, blobs, scratch, Timer()).answers():
        stored[answer.sequence].append([_store(output, blobs) for output in answer.outputs])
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

    if workload.baseline:
        changes = {"file": workload.baseline, "sequences": [workload.sequences[0][:1]], "carry": {}}
        first_step = workload.model_copy(update=changes)
        list(Subject(engine, first_step, blobs, scratch, Timer(), baseline=True).answers())
    noise_rms = {}
    if workload.measures_noise:
        noise_rms = measure_noise(_reference_engines(runtime), workload, outputs, blobs, scratch)
    return TrialRun(outputs, statistics.median_low(durations_ns) / 1e6, noise_rms)


def _reference_engines(runtime: Runtime) -> list[Engine]:
    """One for each set of CPU kernels that the runtime has for the same file, the plainest first."""
    engines = [_reference_engine(runtime)]
    if "tflite" in RUNTIMES[runtime].formats:
        engines.append(_reference_engine(runtime, "xnnpack"))
    return engines


def _reference_engine(runtime: Runtime, backend: BackendName = "cpu") -> Engine:
    engine = engine_class(runtime)(Scenario(name="reference", backend=backend, num_threads=1))
    engine.as_reference = True
    return engine


def _store(output: Output, blobs: BlobStore) -> Tensor | None:
    array = output.array
    if array is None or output.scalar or plan_dtype(array.dtype) is None or has_nan(array):
        return None
    dtype, data = encode(array)
    return Tensor(name=output.name, dtype=dtype, shape=list(array.shape), blob=blobs.add_bytes(data))
