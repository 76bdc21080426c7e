"""DepthGauger's `loads` and `calls`: one line of JSON each."""

import re
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from dgcloud.logs import json_text
from dgcloud.logs.figures import LARGEST_FIGURE, drift_flags, latency_of, median
from dgcloud.logs.findings import UNNAMED, Findings, ImportedResult
from dgcloud.logs.lines import Line, Needles
from dgcloud.schema.base import Document
from dgcloud.schema.results import Conditions, Result
from dgcloud.schema.work import Work

HARNESS = "DepthGauger"

_MARKER = "DepthGauger stats:"
_LOADS = "loads"
_NAME = re.compile(r'"name" ?: ?"([^"]*)"')
_RUNTIMES = {"OnnxBenchmark": "onnx", "PyTorchBenchmark": "pytorch", "TensorFlowBenchmark": "tflite"}


class _Stats(Document):
    """`stats_ms` is left unread, because its percentiles are biased low."""

    name: str
    n_warm_up_samples: Annotated[int, Field(ge=0)]
    ordered_times_ms: list[Annotated[float, Field(ge=-LARGEST_FIGURE, le=LARGEST_FIGURE)]]


@dataclass
class _Run:
    runtime: str | None
    line: int
    samples_ms: dict[str, list[float]] = field(default_factory=dict)
    """By series; empty where its line could not be read."""
    errors: dict[str, str] = field(default_factory=dict)


class DepthGaugerReader:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._runs: dict[int | None, _Run] = {}

    def needles(self) -> Needles:
        return {_MARKER: self._read}

    def finish(self) -> None:
        for run in self._runs.values():
            self._add(run)

    def _read(self, line: Line) -> None:
        text = line.text.partition(_MARKER)[2].strip()
        if not text.startswith("{"):
            return
        self._findings.claim(line)
        named = _NAME.search(text)
        name = named[1] if named else "calls"
        run = self._run_for(name, line)
        try:
            stats = _Stats.model_validate(json_text.decode_start(text, self._findings.source)[0])
        except ValueError:
            error = f"DepthGauger's line of {name} is cut off or garbled. Logcat cuts a line at about 4,000 bytes."
            samples_ms = []
        else:
            error = f"DepthGauger's line of {name} has only warm-up samples."
            samples_ms = stats.ordered_times_ms[stats.n_warm_up_samples :]
        run.samples_ms[name] = samples_ms
        if not samples_ms:
            run.errors[name] = error
            self._findings.report("damaged_record", error, line.number)

    def _run_for(self, name: str, line: Line) -> _Run:
        pid = line.entry.pid
        test = self._findings.running_tests.get(pid)
        runtime = _RUNTIMES.get(test.java_class.rpartition(".")[2]) if test else None
        run = self._runs.get(pid)
        if run is None or name in run.samples_ms or run.runtime != runtime:
            if run:
                self._add(run)
            run = self._runs[pid] = _Run(runtime, line.number)
        return run

    def _add(self, run: _Run) -> None:
        loads_ms = run.samples_ms.get(_LOADS, [])
        # Loads are a result of their own only where nothing else was timed.
        names = [name for name in run.samples_ms if name != _LOADS] or [_LOADS]
        for name in names:
            samples_ms = run.samples_ms[name]
            result = Result(
                model=UNNAMED,
                scenario=run.runtime,
                device=None,
                status="ok" if samples_ms else "failed",
                error=run.errors.get(name),
                metric=name,
                latency_ms=latency_of(samples_ms) if samples_ms else None,
                samples_ms=samples_ms,
                load_ms=median(loads_ms),
                load_samples_ms=loads_ms,
                conditions=Conditions(harness=HARNESS, runtime=run.runtime),
                work=Work(settings={"ran_as": "app"}),
                flags=drift_flags(samples_ms),
            )
            self._findings.add(ImportedResult(result, "stats", run.line))
