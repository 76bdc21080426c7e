"""What ONNX Runtime's onnxruntime_perf_test prints. It names neither the model nor the provider."""

import re
from itertools import chain, islice

from dgcloud.logs.causes import kind_of
from dgcloud.logs.crashes import SHELL_REPORT
from dgcloud.logs.figures import NUMBER, Unit, to_ms
from dgcloud.logs.findings import UNNAMED, Findings, ImportedResult, shorten
from dgcloud.logs.importers.onnx_perf_setup import COMMAND, NEEDLES, Setup
from dgcloud.logs.lines import Line, Needles
from dgcloud.schema.records import Memory
from dgcloud.schema.results import Conditions, Latency, Result
from dgcloud.schema.work import Work

HARNESS = "onnxruntime_perf_test"

_COMMAND_LINES = 40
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
_DEATH = re.compile(
    rf"{SHELL_REPORT}"
    r"|terminate called|libc\+\+abi: terminating|CANNOT LINK EXECUTABLE|\w+ is not supported in this build"
    r"|.*onnxruntime_perf_test: .*(?:not found|Permission denied|No such file|not executable|error while loading)"
)
"""What a shell, the linker or the C++ library says of a program that did not start or reach its end."""
_LINES_TO_DEATH = 2000
_CONTINUATIONS = (" \\", " ^", " `")
"""How a POSIX shell, cmd and PowerShell carry a command on to the next line."""


class PerfTestReader:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._read_to = 0
        self._setups: dict[int | str | None, Setup] = {}
        """Of each writer's next run."""
        self._in_doubt: dict[int | str | None, Result] = {}
        """Each writer's last result, if it followed several commands and took the last for its own."""
        self._failures: list[tuple[Result, int, bool]] = []

    def needles(self) -> Needles:
        return {" time cost": self._summary, "Run failed:": self._failure} | dict.fromkeys(NEEDLES, self._preamble)

    def finish(self) -> None:
        """Reports failures. Any program may say "Run failed", so it counts only where something shows this tool."""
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
        figures = self._figures_from(line)
        if not figures.keys() & {"load", "count"} and first[0] != "mean":
            return
        self._findings.claim(line)
        setup = self._take_setup(line)
        result = _result_of(setup)
        self._check_attribution(line, setup, result)
        if figures.get("mean", 0) > 0:
            _fill(result, figures)
        elif figures.get("count") == 0:
            result.error = "It timed no inference."
        else:
            result.error = "The log ends before the average time."
        self._add(result, line.number, "cut_off")

    def _check_attribution(self, line: Line, setup: Setup, result: Result) -> None:
        """Unnames the last result if this one has no command: a CI job prints all its commands before any runs."""
        earlier = self._in_doubt.pop(line.entry.writer, None)
        if earlier and setup.flags is None:
            earlier.model, earlier.scenario, earlier.backend, earlier.work = UNNAMED, None, None, None
        if setup.follows_another:
            self._in_doubt[line.entry.writer] = result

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
            setup = self._take_setup(line)
            self._read_to = line.number
            result = _result_of(setup)
            result.error = shorten(failure[1])
            self._failures.append((result, line.number, setup.flags is not None or "PerformanceRunner" in failure[1]))

    def _preamble(self, line: Line) -> None:
        writer = line.entry.writer
        if line.number <= self._read_to or _DEATH.match(line.message):  # A shell repeats the command that died.
            return
        if not COMMAND.search(line.message):
            self._setups.setdefault(writer, Setup()).read(line.message)
        elif setup := Setup.of_command(_with_continuations(line)):
            self._begin(line, setup)

    def _begin(self, line: Line, setup: Setup) -> None:
        unanswered = self._take_setup(line)
        if death := _death_after(line):
            self._read_to = death.number
            result = _result_of(setup)
            result.error = shorten(death.message)
            self._failures.append((result, death.number, True))
        else:
            setup.follows_another = unanswered.flags is not None and unanswered != setup
            self._setups[line.entry.writer] = setup

    def _take_setup(self, line: Line) -> Setup:
        return self._setups.pop(line.entry.writer, None) or Setup()

    def _add(self, result: Result, line: int, failure_kind: str) -> None:
        if result.error:
            self._findings.report(failure_kind, f"{HARNESS} did not measure {result.label}: {result.error}", line)
        elif result.backend and result.backend.observed not in ("unverified", result.backend.requested):
            place = "the CPU" if result.backend.observed == "cpu" else result.backend.observed
            warning = f"{result.backend.requested} was asked for, but the model ran on {place}: see {result.label}."
            self._findings.warnings.append(warning)
        self._findings.add(ImportedResult(result, "log", line))


def _death_after(command: Line) -> Line | None:
    """Returns the line that shows the command to have ended without a word of its own."""
    for line in islice(command.later(), _LINES_TO_DEATH):
        if _DEATH.match(line.message):
            return line
        if _figure(line.message) or _FAILURE.match(line.message) or COMMAND.search(line.message):
            break
    return None


def _with_continuations(line: Line) -> str:
    text = line.message
    for later in islice(line.later(), _COMMAND_LINES):
        if not text.endswith(_CONTINUATIONS):
            break
        text = text[:-1] + later.message.removeprefix("> ")  # The shell's second prompt.
    return text


def _result_of(setup: Setup) -> Result:
    return Result(
        model=setup.model,
        scenario=setup.scenario(),
        status="failed",
        backend=setup.backend(),
        work=Work(settings=setup.settings()),
        conditions=Conditions(harness=HARNESS, runtime="onnx"),
    )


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
