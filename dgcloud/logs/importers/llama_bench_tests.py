"""One of llama-bench's tests, as a result. Its JSON and its CSV have the same fields."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from dgcloud.logs.figures import LARGEST_FIGURE, NS_PER_MS, drift_flags, latency_of
from dgcloud.logs.findings import UNNAMED
from dgcloud.logs.importers.tflite_run import scenario_name
from dgcloud.schema.base import Document
from dgcloud.schema.metrics import DECODE, PREFILL
from dgcloud.schema.records import Backend
from dgcloud.schema.results import Conditions, Latency, Result
from dgcloud.schema.work import Setting, Work

HARNESS = "llama-bench"

_CPU_LIBRARIES = re.compile(r"(?i)cpu|blas|zendnn|")
_NPU = re.compile(r"(?i)htp|hexagon|cann|qnn")
_EARLY_GPU_FLAGS = ("cuda", "opencl", "vulkan", "kompute", "metal", "sycl")
"""Before `backends`, a build had a flag for each."""
_NO_WORK = re.compile(r"build_\w+|model_\w+|\w+_info|(avg|stddev|samples)_\w+|test_time|n_(prompt|gen|depth|threads)")
_ONLY_FOR_ACCELERATORS = ("n_gpu_layers", "main_gpu", "split_mode", "tensor_split", "devices")

_Count = Annotated[int, Field(ge=0, lt=1 << 62)]
_Figure = Annotated[float, Field(ge=0, le=LARGEST_FIGURE)]


class Test(Document):
    """The fields that are no mere settings. A Markdown table states few of them."""

    model_filename: str = UNNAMED
    model_size: _Count | None = None
    build_commit: str | None = None
    backends: str = ""
    gpu_info: str | None = None
    devices: str = "auto"
    n_gpu_layers: int | None = None
    n_threads: _Count | None = None
    n_prompt: _Count
    n_gen: _Count
    n_depth: _Count = 0
    samples_ns: list[_Figure] = []
    avg_ns: _Figure | None = None
    avg_ts: _Figure

    @property
    def name(self) -> str:
        """As the tool's table has it."""
        parts = [f"{kind}{count}" for kind, count in (("pp", self.n_prompt), ("tg", self.n_gen)) if count]
        return "+".join(parts) + (f" @ d{self.n_depth}" if self.n_depth else "")


def result_of_fields(fields: Mapping[str, Any]) -> Result:
    """Raises `ValueError` for fields that the tool would not write. Any that is not known here counts as work."""
    flagged = [flag for flag in _EARLY_GPU_FLAGS if _setting(fields.get(flag)) == 1]
    test = Test.model_validate({"backends": ",".join(flagged), **fields})
    settings = {key: _setting(value) for key, value in fields.items() if not _NO_WORK.fullmatch(key)}
    if not _accelerators(test):
        settings = {key: value for key, value in settings.items() if key not in _ONLY_FOR_ACCELERATORS}
    return result_of(test, settings)


def result_of(test: Test, settings: Mapping[str, Setting]) -> Result:
    """Makes a test's result.

    The latency is for one token where the test only decodes, and otherwise for the whole test.
    """
    backend = _backend(test)
    ran_on = backend.presumed
    result = Result(
        model=test.model_filename or UNNAMED,
        scenario=f"{scenario_name(ran_on or 'accelerator', threads=test.n_threads, fp16=None)}:{test.name}",
        status="ok",
        backend=backend,
        model_size_bytes=test.model_size,
        conditions=Conditions(harness=HARNESS, runtime="llama.cpp", runtime_version=test.build_commit),
    )
    tokens = test.n_prompt + test.n_gen
    if not (tokens and test.avg_ts and all(test.samples_ns)) or test.avg_ns == 0:
        return result.model_copy(update={"status": "failed", "error": "It timed no token."})
    parts = 1 if test.n_prompt else test.n_gen
    if test.samples_ns:
        result.samples_ms = [sample_ns / parts / NS_PER_MS for sample_ns in test.samples_ns]
        result.latency_ms, result.flags = latency_of(result.samples_ms), drift_flags(result.samples_ms)
    elif test.avg_ns:
        result.latency_ms = Latency(mean=test.avg_ns / parts / NS_PER_MS)
    else:
        result.latency_ms = Latency(mean=1000 * tokens / parts / test.avg_ts)
    usual_ms = result.latency_ms.median or result.latency_ms.mean
    if usual_ms and not (test.n_prompt and test.n_gen):  # A test of both mixes the two rates.
        result.metrics[(PREFILL if test.n_prompt else DECODE).name] = 1000 * tokens / parts / usual_ms
    # A mean of rates is above the rate of the mean time, by a sixth in a noisy run.
    mean_of = "times" if test.avg_ns or test.samples_ns else "rates"
    result.work = Work(settings={**settings, "num_threads": test.n_threads, "mean_of": mean_of})
    return result


def _accelerators(test: Test) -> list[str]:
    return [name for name in test.backends.split(",") if not _CPU_LIBRARIES.fullmatch(name.strip())]


def _backend(test: Test) -> Backend:
    """Works out which back end ran.

    `backends` lists what the build has, and `n_gpu_layers` is 99 even in a build for the CPU alone.
    """
    accelerators = _accelerators(test)
    if not accelerators or test.n_gpu_layers == 0 or test.devices == "none":
        return Backend(requested="cpu", observed="cpu", detail=test.backends or None)
    is_named = test.devices != "auto"
    kinds = {_kind_of(name) for name in (test.devices.split("/") if is_named else accelerators)}
    requested = next(iter(kinds)) if len(kinds) == 1 else None
    if test.gpu_info == "" and not is_named and "rpc" not in kinds:  # It found no device.
        return Backend(requested=requested or "gpu", observed="cpu", detail=test.backends)
    is_shown = is_named or bool(test.gpu_info)  # The tool refuses a named device that is not there.
    observed = requested if requested and is_shown else "unverified"
    return Backend(requested=requested, observed=observed, detail=test.gpu_info or test.backends)


def _kind_of(name: str) -> str:
    if name.upper().startswith("RPC"):
        return "rpc"
    return "npu" if _NPU.search(name) else "gpu"


def _setting(value: object) -> Setting:
    """Gives a setting the same value in every format.

    The CSV has text for everything, and 1 where the JSON has true.
    """
    text = str(int(value) if isinstance(value, bool) else value)
    return int(text) if re.fullmatch(r"-?\d{1,15}", text) else text
