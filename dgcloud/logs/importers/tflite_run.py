"""One run of TFLite's benchmark_model, and the result that its lines add up to."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from dgcloud.logs.delegation import DelegateLog, fell_back
from dgcloud.logs.figures import NUMBER, stated_ms, to_ms
from dgcloud.logs.findings import UNNAMED
from dgcloud.logs.importers import tflite_work
from dgcloud.schema.records import Backend, Memory
from dgcloud.schema.results import Conditions, Latency, OperatorTime, Result
from dgcloud.schema.work import Work

HARNESS = "benchmark_model"

Figures = Mapping[str, str]
"""A `count=` line: microseconds, as printed."""

_FIGURE = re.compile(rf"(\w+)=({NUMBER})")
_ERRORS_KEPT = 2
_BLOCK_ROUNDING_MS = 0.0051  # LiteRT's block has two decimals.
_MAIN_SIGNATURES = ("serving_default", "<placeholder signature>", "default")
"""These name no cell, so that a model keeps its history from builds that did not print them."""
_ACCELERATORS = {
    "use npu": "npu", "use gpu": "gpu", "use gpuv3": "gpu", "use hexagon": "hexagon", "use nnapi": "nnapi",
    "use legacy nnapi": "nnapi", "use coreml": "coreml",
}  # fmt: skip


class RunStage(IntEnum):
    """Lines come in this order, so a step back shows where the next run begins."""

    START = 0
    PARAMETERS = 1
    LOADED = 2
    TIMING = 3
    SUMMARY = 4


@dataclass
class BenchmarkRun:
    line: int = 0
    stage: RunStage = RunStage.START
    is_benchmark: bool = False
    """Something was read that only this tool prints. Any app may log "Loaded model"."""
    parameters: dict[str, str] = field(default_factory=dict)
    """By their labels, in lower case."""
    provider_parameters: dict[str, str] = field(default_factory=dict)
    """Those that a delegate prints with a label in lower case. Scenarios' names do not depend on them."""
    saw_start: bool = False
    ran_as: str | None = None
    """`app` or `shell`."""
    graph: str | None = None
    signature: str | None = None
    """The one that ran, where the results state it."""
    model_size_bytes: int | None = None
    delegate_log: DelegateLog = field(default_factory=DelegateLog)
    delegate_applied: bool | None = None
    """The tool's own word on the accelerator, which older builds give in place of the runtime's."""
    xnnpack_created: bool = False
    refused: set[str] = field(default_factory=set)
    """The delegates that took no part of the graph, in lower case."""
    loops: int = 0
    """How many it began: the warm-up, and then the timed one."""
    loop_figures: list[Figures] = field(default_factory=list)
    summary_ms: dict[str, float] = field(default_factory=dict)
    """`init`, `first` and `mean`."""
    block_ms: dict[str, float] = field(default_factory=dict)
    """LiteRT's block: those, and `count`, `min`, `max` and `stddev`."""
    memory: Memory | None = None
    profile: list[OperatorTime] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    has_failed: bool = False

    @property
    def has_summary(self) -> bool:
        return "mean" in self.summary_ms or "mean" in self.block_ms

    def note_error(self, message: str) -> None:
        """Keeps an error message. The first few say what went wrong, and the last few what it led to."""
        if message not in self.errors:
            self.errors.append(message)
            del self.errors[_ERRORS_KEPT:-_ERRORS_KEPT]

    def error(self) -> str:
        if self.errors:
            return " ".join(self.errors)
        return "It timed no inference." if self.stage == RunStage.SUMMARY else "The log ends before the run does."

    def result(self) -> Result:
        latency = None if self.has_failed else self._latency()
        backend = self._backend(is_measured=latency is not None)
        stated = self.block_ms | self.summary_ms
        result = Result(
            model=self.parameters.get("graph") or self.graph or UNNAMED,
            scenario=self._scenario(backend),
            device=None,
            status="ok" if latency else "failed",
            error=None if latency else self.error(),
            backend=backend,
            model_size_bytes=self.model_size_bytes,
            work=self._work(backend),
            conditions=Conditions(harness=HARNESS),
        )
        if latency:
            result.latency_ms = latency
            result.memory = self.memory
            result.profile = self.profile
            result.load_ms = stated.get("init")
            result.first_ms = stated.get("first", self._first_warm_up_ms())
        return result

    def printed_work(self, backend: Backend | None) -> Work:
        """Returns the work as printed: without defaults, and without the way that it ran."""
        return self._work_within(backend, has_start=False, has_end=False)

    def _work(self, backend: Backend | None) -> Work | None:
        has_first_label = any(label in self.parameters for label in tflite_work.FIRST_LABELS)
        has_start = has_first_label or (self.saw_start and "graph" in self.parameters)
        has_end = self.stage >= RunStage.LOADED or self.has_failed
        work = self._work_within(backend, has_start=has_start, has_end=has_end)
        if self.ran_as:
            work.settings["ran_as"] = self.ran_as
        return work if work.settings else None

    def _work_within(self, backend: Backend | None, *, has_start: bool, has_end: bool) -> Work:
        parameters = self.provider_parameters | self.parameters
        if signature := self._signature():
            parameters["signature to run"] = signature
        delegates = None if backend and fell_back(backend) else self._accelerators()
        settings = tflite_work.settings_of(parameters, delegates, has_start=has_start, has_end=has_end)
        if backend and backend.observed == "gpu" and backend.detail:  # It falls back from OpenCL to OpenGL unasked.
            settings["gpu_api"] = backend.detail
        return Work(inputs=tflite_work.inputs_of(parameters), settings=settings)

    def _first_warm_up_ms(self) -> float | None:
        if len(self.loop_figures) != 2:
            return None
        warm_up = self.loop_figures[0]
        return stated_ms(warm_up.get("first", warm_up.get("curr")), "us")

    def _latency(self) -> Latency | None:
        stated = self.block_ms | self.summary_ms
        last = loop_latency(self.loop_figures[-1]) if self.loop_figures else None
        if len(self.loop_figures) == 2 and last:
            return last
        if "mean" not in stated:
            return None
        rounding_ms = 0 if "mean" in self.summary_ms else _BLOCK_ROUNDING_MS
        # With only one of the two lines, the mean tells whether it is the warm-up's.
        if last and math.isclose(last.mean or 0, stated["mean"], rel_tol=1e-5, abs_tol=rounding_ms):
            return last
        return Latency.model_validate(stated) if stated.get("count") != 0 else None

    def _accelerators(self) -> list[str]:
        """Those that the parameters ask for."""
        accelerators = [name for label, name in _ACCELERATORS.items() if self._switch(label)]
        if self.parameters.get("external delegate path"):
            accelerators.append("external")
        return accelerators

    def _requested(self) -> str | None:
        if accelerators := self._accelerators():
            accepted = [name for name in accelerators if name not in self.refused]
            return accepted[0] if accepted and self.delegate_applied else accelerators[0]
        return "xnnpack" if self._switch("use xnnpack") else None

    def _backend(self, *, is_measured: bool) -> Backend | None:
        requested = self._requested()
        if not is_measured:
            return Backend(requested=requested) if requested else None
        logged = self.delegate_log.backend(requested)
        ran_xnnpack = self.xnnpack_created and "xnnpack" not in self.refused
        on_cpu = Backend(requested=requested, observed="xnnpack" if ran_xnnpack else "cpu")
        if self.delegate_applied is False:
            return logged if logged and fell_back(logged) else on_cpu
        if logged:
            return logged
        if requested == "xnnpack" and requested in self.refused:
            return on_cpu
        if requested:
            is_shown = self.delegate_applied or (requested == "xnnpack" and self.xnnpack_created)
            return Backend(requested=requested, observed=requested if is_shown else "unverified")
        return on_cpu if self.xnnpack_created else None

    def _scenario(self, backend: Backend | None) -> str | None:
        """dgcloud's name for these settings. After a fall-back, it names the back end that ran."""
        signature = self._signature()
        if backend is None and not self.parameters:
            return signature  # Nothing shows the back end.
        if backend is None:
            name = "cpu"
        elif backend.observed == "unverified":
            name = backend.requested or "cpu"
        else:
            name = backend.observed
        threads = self.parameters.get("#threads used for cpu inference", self.parameters.get("num threads", ""))
        scenario = scenario_name(
            name,
            threads=int(threads) if re.fullmatch(r"[1-9]\d{0,3}", threads) else None,
            fp16=self._switch("allow lower precision in gpu" if name == "gpu" else "allow fp16"),
            accelerator=self.parameters.get("nnapi accelerator name"),
        )
        return f"{scenario}:{signature}" if signature else scenario

    def _signature(self) -> str | None:
        stated = None if self.signature in _MAIN_SIGNATURES else self.signature
        return self.parameters.get("signature to run") or stated

    def _switch(self, label: str) -> bool | None:
        value = self.parameters.get(label)
        return None if value is None else tflite_work.is_on(value)


def scenario_name(backend: str, *, threads: int | None, fp16: bool | None, accelerator: str | None = None) -> str:
    """Leaves out what is not known."""
    if backend == "gpu":
        return {None: "gpu", False: "gpu_default", True: "gpu_fp16"}[fp16]
    if backend == "hexagon":
        return "dsp_hexagon"
    words = [backend]
    if backend == "nnapi" and accelerator:
        words.append(accelerator)
    if backend in ("cpu", "xnnpack") and threads:
        words.append("1thread" if threads == 1 else f"{threads}threads")
    if fp16:
        words.append("fp16")
    return "_".join(words)


def figures_in(text: str) -> Figures:
    return dict(_FIGURE.findall(text))


def loop_latency(figures: Figures) -> Latency | None:
    """Reads a loop's figures.

    Where all the times are the same, the tool prints only `curr`. Only recent builds print a median.
    """
    count = int(float(figures["count"]))
    if count <= 0 or "curr" not in figures:
        return None
    if "std" not in figures or ("p5" in figures and "p95" not in figures):
        if figures.keys() != {"count", "curr"}:  # The line was cut.
            return None
        only_ms = to_ms(figures["curr"], "us")
        return Latency(count=count, min=only_ms, mean=only_ms, max=only_ms)
    return Latency(
        count=count,
        min=stated_ms(figures.get("min"), "us"),
        median=stated_ms(figures.get("median"), "us"),
        mean=stated_ms(figures.get("avg"), "us"),
        max=stated_ms(figures.get("max"), "us"),
        stddev=stated_ms(figures.get("std"), "us"),
    )


def mib_to_bytes(figure: str) -> int:
    """The tool's memory figures say MB, and are KiB divided by 1,024."""
    return round(float(figure) * (1 << 20))


def mb_to_bytes(figure: str) -> int:
    """Its file sizes are in true megabytes."""
    return round(float(figure) * 1e6)
