"""LiteRT-LM's benchmark: the BenchmarkInfo that litert_lm_main logs, and the summary of `litert-lm benchmark`.

Prefill and decode are a result each. Its time to first token is left out: it is only prefill plus the mean decode step.
"""

import re
from dataclasses import dataclass, field
from itertools import chain, islice

from dgcloud.logs.delegation import DelegateLog, fell_back
from dgcloud.logs.figures import NUMBER
from dgcloud.logs.findings import UNNAMED, Findings, ImportedResult
from dgcloud.logs.importers.tflite_run import scenario_name
from dgcloud.logs.lines import Line, Needles
from dgcloud.schema.metrics import DECODE, PREFILL
from dgcloud.schema.records import Backend
from dgcloud.schema.results import Conditions, Latency, Result
from dgcloud.schema.work import Setting, Work

HARNESS = "litert-lm benchmark"

_SETTINGS_LINES, _COMMAND_LINES, _BLOCK_LINES, _RUN_LINES = 300, 10, 200, 5000
_STATED = {
    "backend": re.compile(r"(?:Choose backend|^Backend *): (\w+)"),
    "model": re.compile(r"model_path(?:=|: )(\S+)|^Benchmarking model: .*\((.+)\)$"),
    "num_threads": re.compile(r"number_of_threads: (\d{1,4})"),
    "max_tokens": re.compile(r"(?:\bmax_tokens|^Max number of tokens *): (\d{1,9})"),
    "activation_type": re.compile(r"activation_data_type: (\w+)"),
    "speculative_decoding": re.compile(r"(?:enable_speculative_decoding|^Speculative decoding *): (\w+)"),
    "cache": re.compile(r"^Cache *: (\w+)"),
}
_TURN = re.compile(r"(Prefill|Decode) Turn (\d{1,6}): Processed (\d{1,9}) tokens in (\S+) duration")
_DURATION = re.compile(rf"({NUMBER})(h|ms|m|s|us|ns)")
_UNITS_MS = {"h": 3.6e6, "m": 6e4, "s": 1e3, "ms": 1, "us": 1e-3, "ns": 1e-6}
_LOAD_MS = re.compile(rf"(?:Init Total|Total init time): ({NUMBER}) ms")
_LOAD_SECS = re.compile(rf"Init time: +({NUMBER}) s")
_COUNT = re.compile(r"Number of tokens in (prefill|decode) *: (\d{1,9})$")
_SPEED = re.compile(rf"(Prefill|Decode) speed: +({NUMBER}) tokens/s")


@dataclass
class _Setup:
    stated: dict[str, str] = field(default_factory=dict)
    delegates: DelegateLog = field(default_factory=DelegateLog)
    has_run: bool = False

    def read(self, message: str) -> None:
        for name, pattern in _STATED.items():
            if found := pattern.search(message):
                self.stated.setdefault(name, found[found.lastindex or 1])

    def backend(self) -> Backend:
        requested = self.stated.get("backend", "").lower().removesuffix("_artisan") or None
        logged = self.delegates.backend(requested)
        if logged is None:
            return Backend(requested=requested, observed="cpu" if requested == "cpu" else "unverified")
        return logged.model_copy(update={"observed": "cpu"}) if logged.observed == "xnnpack" else logged


@dataclass
class _Turn:
    """The tokens and the milliseconds of its `prefill` and its `decode`."""

    counts: dict[str, int] = field(default_factory=dict)
    times_ms: dict[str, float] = field(default_factory=dict)


class LiteRtLmReader:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._setups: dict[int | str | None, _Setup] = {}
        """By process: the delegates and the figures are logged under different tags."""

    def needles(self) -> Needles:
        return {
            "Choose backend:": self._settings,
            "node(s) with delegate": self._delegate,
            "BenchmarkInfo:": self._block,
            "Benchmarking model:": self._summary,
        }

    def finish(self) -> None:
        """Each run was read when it was met."""

    def _settings(self, line: Line) -> None:
        setup = self._setups[line.entry.pid] = _Setup()
        setup.read(line.message)
        for each in islice(line.earlier(), _COMMAND_LINES):
            if "--model_path" in each.message:
                setup.read(each.message)
        for each in islice(line.later(), _SETTINGS_LINES):
            if "BenchmarkInfo:" in each.message or "Choose backend:" in each.message:
                break
            setup.read(each.message)

    def _delegate(self, line: Line) -> None:
        setup = self._setups.get(line.entry.pid)
        if setup is None or (setup.has_run and not setup.stated):  # Nothing else marks the next run's start.
            setup = self._setups[line.entry.pid] = _Setup()
        setup.delegates.read(line.message)

    def _block(self, line: Line) -> None:
        if not line.message.endswith("BenchmarkInfo:"):
            return
        turns: dict[int, _Turn] = {}
        load_ms = None
        for each in islice(line.later(), _BLOCK_LINES):
            if "BenchmarkInfo:" in each.message:
                break
            if found := _TURN.search(each.message):
                turn, part = turns.setdefault(int(found[2]), _Turn()), found[1].lower()
                turn.counts[part] = int(found[3])
                turn.times_ms[part] = sum(float(size) * _UNITS_MS[unit] for size, unit in _DURATION.findall(found[4]))
            elif load_ms is None and (found := _LOAD_MS.search(each.message)):
                load_ms = float(found[1])
        if turns or any("Init Phases" in each.message for each in islice(line.later(), 1)):
            self._add(self._setups.setdefault(line.entry.pid, _Setup()), turns or {1: _Turn()}, load_ms, line)

    def _summary(self, line: Line) -> None:
        setup, turn, load_ms = _Setup(), _Turn(), None
        for each in chain([line], islice(line.later(), _RUN_LINES)):
            message = each.message
            if message.startswith("Time to first token:") or (each is not line and "Benchmarking model:" in message):
                break
            setup.read(message)
            setup.delegates.read(message)
            if found := _COUNT.match(message):
                turn.counts[found[1]] = int(found[2])
            elif (found := _SPEED.match(message)) and float(found[2]) > 0:
                turn.times_ms[found[1].lower()] = 1000 * turn.counts.get(found[1].lower(), 0) / float(found[2])
            elif found := _LOAD_SECS.match(message):
                load_ms = 1000 * float(found[1])
        if turn.counts:
            self._add(setup, {1: turn}, load_ms, line)

    def _add(self, setup: _Setup, turns: dict[int, _Turn], load_ms: float | None, line: Line) -> None:
        self._findings.claim(line)
        for number, turn in turns.items():
            for part in ("prefill", "decode"):
                result = _result(setup, turn, part)
                if result.work:
                    result.work.settings["turn"] = number
                if not result.error:
                    result.load_ms = None if setup.has_run else load_ms  # Later iterations repeat the first's.
                elif number > 1:  # A conversation may prefill more often than it decodes.
                    continue
                else:
                    self._findings.report("benchmark_failed", f"{result.label}: {result.error}", line.number)
                self._findings.add(ImportedResult(result, "log", line.number))
        setup.has_run = True
        if fell_back(backend := setup.backend()):
            self._findings.warnings.append(f"{backend.requested} was asked for, but LiteRT-LM ran on the CPU.")


def _result(setup: _Setup, turn: _Turn, part: str) -> Result:
    """Makes one result. The latency is for the whole prefill, or for one decoded token."""
    backend = setup.backend()
    ran_on = backend.presumed
    settings: dict[str, Setting] = {
        name: int(value) if value.isdecimal() and len(value) < 10 else value
        for name, value in setup.stated.items()
        if name not in ("backend", "model")
    }
    settings["prefill_tokens"] = turn.counts.get("prefill")
    if part == "decode":
        settings["decode_tokens"] = turn.counts.get("decode")
    threads = settings.get("num_threads")
    result = Result(
        model=setup.stated.get("model", UNNAMED),
        scenario=ran_on and scenario_name(ran_on, threads=threads if isinstance(threads, int) else None, fp16=None),
        metric=part,
        status="failed",
        backend=backend,
        work=Work(settings=settings),
        conditions=Conditions(harness=HARNESS, runtime="litert-lm"),
    )
    tokens, time_ms = turn.counts.get(part), turn.times_ms.get(part, 0)
    if not tokens or time_ms <= 0:
        result.error = f"The log has no time for {part}: none ran, or it is cut off."
        return result
    result.status = "ok"
    result.latency_ms = Latency(mean=time_ms / tokens if part == "decode" else time_ms)
    result.metrics[(DECODE if part == "decode" else PREFILL).name] = 1000 * tokens / time_ms
    return result
