"""What ONNX Runtime's onnxruntime_perf_test prints. It names neither the model nor the provider."""

import re
from dataclasses import dataclass, field
from itertools import chain, islice, takewhile

from dgcloud.logs.causes import kind_of
from dgcloud.logs.figures import NUMBER, Unit, to_ms
from dgcloud.logs.findings import UNNAMED, Findings, ImportedResult, shorten
from dgcloud.logs.importers.tflite_run import scenario_name
from dgcloud.logs.lines import Line, Needles
from dgcloud.schema.records import Backend, Memory
from dgcloud.schema.results import Conditions, Latency, Result
from dgcloud.schema.work import Setting, Work

HARNESS = "onnxruntime_perf_test"

_PREAMBLE_LINES = 300
_MAX_UNKNOWN_LINES = 5
_CONCURRENT_RATIO = 1.5
"""Requests that ran one at a time cannot add up to more than the time that the loop took."""

# Releases before 2020 leave out "inference", the space after the colon, and the total's unit.
_LABELS = {
    "Session creation time cost": "load", "First inference time cost": "first", "Total inference time cost": "total",
    "Total time cost": "total", "Total inference requests": "count", "Total iterations": "count",
    "Average inference time cost": "mean", "Average inference time cost total": "mean", "Average time cost": "mean",
    "Total inference run time": "loop", "Total run time": "loop", "Peak working set size": "peak_bytes",
    "Min Latency": "min", "Max Latency": "max", "P50 Latency": "median", "P90 Latency": "p90",
}  # fmt: skip
_FIRST_FIGURES = ("load", "first", "total")
_FIGURE = re.compile(rf"(?P<label>[A-Z][\w ]{{5,40}}?)(?::| is) ?(?P<figure>{NUMBER}) ?(?P<unit>ms|s|sec|bytes)?$")
_FAILURE = re.compile(r"Run failed: ?(.+)")
_COMMAND = re.compile(r"onnxruntime_perf_test(?:\.exe)?[\"']? (.*)")
_MODEL = re.compile(r"[^\s\"']+\.(?:onnx|ort)\b")
_OPTION = re.compile(r"(?<!\S)-([eofFiC]) +(\"[^\"]*\"|'[^']*'|\S+)")
_OPTION_NAMES = {
    "o": "optimization_level", "f": "dimensions", "F": "dimensions", "i": "provider_options", "C": "session_config",
}  # fmt: skip
_THREADS = re.compile(r"Setting (intra|inter)_op_num_threads to (\d{1,4})")
_THREAD_NAMES = {"intra": "num_threads", "inter": "inter_op_threads"}
_NODES = re.compile(r"nodes in the graph: (\d{1,9}) number of nodes supported by \w+: (\d{1,9})")


@dataclass
class _Setup:
    """What the lines before a summary tell, the command among them if a script or a prompt echoed it."""

    model: str = UNNAMED
    provider: str | None = None
    settings: dict[str, Setting] = field(default_factory=lambda: {"ran_as": "shell", "num_threads": None})
    nodes: tuple[int, int] | None = None
    """How many the graph has, and how many the provider took."""

    def read(self, message: str) -> None:
        if threads := _THREADS.match(message):
            self.settings[_THREAD_NAMES[threads[1]]] = int(threads[2]) or None
        elif nodes := _NODES.search(message):
            self.nodes = self.nodes or (int(nodes[1]), int(nodes[2]))
        elif (command := _COMMAND.search(message)) and (model := _MODEL.search(command[1])):
            self.model, self.provider, self.nodes = model[0], "cpu", None
            self.settings = _Setup().settings | dict.fromkeys(_OPTION_NAMES.values())
            for letter, value in _OPTION.findall(command[1]):
                self._take_option(letter, value.strip("\"'"))

    def _take_option(self, letter: str, value: str) -> None:
        if letter == "e":
            self.provider = value.lower()
        else:
            name = _OPTION_NAMES[letter]
            self.settings[name] = f"{self.settings[name] or ''} {value}".strip()

    def backend(self) -> Backend | None:
        if self.provider in (None, "cpu"):
            return None
        if self.nodes is None:
            return Backend(requested=self.provider)
        total, taken = self.nodes
        observed = str(self.provider) if taken else "cpu"
        return Backend(requested=self.provider, observed=observed, delegated_nodes=taken, total_nodes=total)

    def result(self) -> Result:
        backend, threads = self.backend(), self.settings["num_threads"]
        ran_on = "cpu" if backend and backend.observed == "cpu" else self.provider
        return Result(
            model=self.model,
            scenario=ran_on and scenario_name(ran_on, threads=threads if isinstance(threads, int) else None, fp16=None),
            status="failed",
            backend=backend,
            work=Work(settings=self.settings),
            conditions=Conditions(harness=HARNESS, runtime="onnx"),
        )


class PerfTestReader:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._read_to = 0
        self._failures: list[tuple[Result, int, bool]] = []

    def needles(self) -> Needles:
        return {" time cost": self._summary, "Run failed:": self._failure}

    def finish(self) -> None:
        """Any program may say "Run failed", so it counts only where something shows this tool."""
        has_summaries = any(each.result.conditions.harness == HARNESS for each in self._findings.results)
        for result, line, is_evident in self._failures:
            if is_evident or has_summaries:
                self._add(result, line, kind_of(result.error or "", "benchmark_failed"))

    def _summary(self, line: Line) -> None:
        if line.number <= self._read_to or not (first := _figure(line.message)):
            return
        # Apps log "Total time cost" too, but never with the tool's count on the next line.
        if "inference" not in line.message and not any(_figure(each.message) for each in islice(line.later(), 1)):
            return
        setup = self._setup_before(line)
        figures = self._figures_from(line)
        if not figures.keys() & {"load", "count"} and first[0] != "mean":
            return
        self._findings.claim(line)
        result = setup.result()
        if figures.get("mean", 0) > 0:
            _fill(result, figures)
        elif figures.get("count") == 0:
            result.error = "It timed no inference."
        else:
            result.error = "The log ends before the average time."
        self._add(result, line.number, "cut_off")

    def _figures_from(self, line: Line) -> dict[str, float]:
        figures: dict[str, float] = {}
        unknown_lines = 0
        for each in chain([line], line.later()):
            found = _figure(each.message)
            begins_next_run = found and found[0] in _FIRST_FIGURES and (found[0] in figures or "mean" in figures)
            if begins_next_run or unknown_lines > _MAX_UNKNOWN_LINES or _FAILURE.match(each.message):
                break
            unknown_lines = 0 if found else unknown_lines + 1
            if found:
                figures.setdefault(*found)
                self._read_to = each.number
        return figures

    def _failure(self, line: Line) -> None:
        if failure := _FAILURE.match(line.message):
            setup = self._setup_before(line)
            self._read_to = line.number
            result = setup.result()
            result.error = shorten(failure[1])
            self._failures.append((result, line.number, bool(setup.provider) or "PerformanceRunner" in failure[1]))

    def _setup_before(self, line: Line) -> _Setup:
        earlier = takewhile(lambda each: each.number > self._read_to, islice(line.earlier(), _PREAMBLE_LINES))
        setup = _Setup()
        for message in reversed([each.message for each in earlier]):
            setup.read(message)
        return setup

    def _add(self, result: Result, line: int, failure_kind: str) -> None:
        if result.error:
            self._findings.report(failure_kind, f"{HARNESS} did not measure {result.label}: {result.error}", line)
        elif result.backend and result.backend.observed == "cpu":
            warning = f"{result.backend.requested} was asked for, but the model ran on the CPU: see {result.label}."
            self._findings.warnings.append(warning)
        self._findings.add(ImportedResult(result, "log", line))


def _figure(message: str) -> tuple[str, float] | None:
    """Its name, and its value: in milliseconds if it is a time."""
    found = _FIGURE.match(message)
    if not found or not (name := _LABELS.get(found["label"])):
        return None
    if name in ("count", "peak_bytes"):
        return name, float(found["figure"])
    if found["unit"] is None and name != "total":  # The line was cut, perhaps within the number.
        return None
    unit: Unit = "ms" if found["unit"] == "ms" else "s"
    return name, to_ms(found["figure"], unit)


def _fill(result: Result, figures: dict[str, float]) -> None:
    result.status = "ok"
    stated = {name: figures[name] for name in ("min", "median", "mean", "p90", "max") if name in figures}
    result.latency_ms = Latency(count=int(figures["count"]) if "count" in figures else None, **stated)
    result.load_ms = figures.get("load")
    result.first_ms = figures.get("first") or None  # It is cut down to whole milliseconds, so 0 says little.
    if "peak_bytes" in figures:
        result.memory = Memory(peak_bytes=int(figures["peak_bytes"]))
    if result.work and "total" in figures and "loop" in figures:
        result.work.settings["concurrent"] = figures["total"] > _CONCURRENT_RATIO * figures["loop"]
