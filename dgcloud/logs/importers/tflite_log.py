"""What TFLite's and LiteRT's benchmark_model print, from TensorFlow 1 to LiteRT 2."""

import re
from collections.abc import Callable

from dgcloud.logs import delegation
from dgcloud.logs.causes import kind_of
from dgcloud.logs.figures import NUMBER, to_ms
from dgcloud.logs.findings import UNNAMED, Findings, ImportedResult, shorten
from dgcloud.logs.importers.tflite_run import (
    HARNESS,
    Run,
    Stage,
    loop_latency,
    mb_to_bytes,
    mib_to_bytes,
    scenario_name,
)
from dgcloud.logs.lines import Line, Needles
from dgcloud.schema.records import Memory
from dgcloud.schema.results import Conditions, OperatorTime, Result

_NEEDLES = (
    "STARTING!", "Log parameter values", "Num threads: [", "Graph: [", "Use gpu", "Loaded model ", "model file size",
    "Running benchmark for", " curr=", "timings in us", "Model initialization:", "Inference (", "emory footprint",
    "Run Order", "Benchmarking failed", "Failed to apply", "failed to prepare", *delegation.NEEDLES,
)  # fmt: skip
_TAGS = ("tflite", "litert")
_PATIENCE_LINES = 40  # Reading goes on from a needle until this many lines in a row mean nothing.
_LINE_CHARS = 4096

# The level, then LiteRT's `[file.cc:12]`; or the prefix of TensorFlow's and Abseil's logging.
_PREFIX = re.compile(
    r"(?:\S+ : )?(?:(?P<level>INFO|VERBOSE|WARN|WARNING|ERROR): *)*"
    r"(?:\[[\w./-]+:\d+\] *|(?P<letter>[IWEF])(?:\d{4} [\d:. ]+| )[\w./-]+:\d+\] *)?"
)
_FIGURE = re.compile(rf"(\w+)=({NUMBER})")
_SUMMARY_FIGURE = re.compile(rf"(Init|First inference|Inference \(avg\)|Inference|no stats): ({NUMBER})")
_SUMMARY_NAMES = {"Init": "init", "First inference": "first"}
_BLOCK_NAMES = {
    "Model initialization": "init", "Warmup (first)": "first", "Inference (avg)": "mean", "Inference (min)": "min",
    "Inference (max)": "max", "Inference (std)": "stddev",
}  # fmt: skip
_OPTION = (
    r"cpu w/ (?P<threads>\d{1,4}) threads?(?: \((?P<xnnpack>xnnpack).*\))?|gpu-\w+|nnapi\(.*\)|dsp w/ hexagon|coreml"
)
_GAP = r"[\s,]++"
_ROW = (
    rf"(?P<type>\S.{{0,200}}?){_GAP}(?:{NUMBER}{_GAP}){{1,2}}(?P<mean>{NUMBER}){_GAP}(?P<percent>{NUMBER})%{_GAP}"
    rf"{NUMBER}%{_GAP}{NUMBER}{_GAP}(?P<calls>\d{{1,9}}){_GAP}(?P<name>.*)"
)


class TfliteLogReader:
    """The tool's lines have no word in common, so it reads on from each needle for as long as lines make sense."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._transcripts: dict[int | None, _Transcript] = {}
        self._read_to: dict[int | str | None, int] = {}

    def needles(self) -> Needles:
        return dict.fromkeys(_NEEDLES, self._read_from)

    def finish(self) -> None:
        for transcript in self._transcripts.values():
            transcript.close()

    def _read_from(self, line: Line) -> None:
        pid, writer = line.entry.pid, line.entry.writer
        if line.number <= self._read_to.get(writer, 0):
            return
        transcript = self._transcripts.get(pid) or _Transcript(self._findings)
        if not transcript.read(line):
            return
        self._transcripts[pid] = transcript
        if transcript.run.is_benchmark:
            self._findings.claim(line)
        elif not transcript.run.block_ms:
            return
        meaningless = 0
        for later in line.later():
            self._read_to[writer] = later.number
            meaningless = 0 if transcript.read(later) else meaningless + 1
            if meaningless > _PATIENCE_LINES:
                return


class _Transcript:
    """One process's lines, divided into runs."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._line = 0
        self._failed_scenarios: set[str | None] = set()
        self._in_run_order = self._in_initialisation = False
        self.run = Run()

    def read(self, line: Line) -> bool:
        """Whether the line meant anything."""
        self._line = line.number
        prefix = _PREFIX.match(line.message)
        assert prefix is not None
        message = line.message[prefix.end() : _LINE_CHARS]
        for pattern, rule in _RULES:
            if found := pattern.match(message):
                rule(self, found)
                self.run.line = self.run.line or line.number
                return True
        if self.run.evidence.read(message):
            return True
        is_error = prefix["level"] == "ERROR" or prefix["letter"] in ("E", "F") or _ERROR.match(message)
        # The Firebase app logs its report, which is JSON, as an error.
        is_error = is_error or (line.entry.level == "E" and line.entry.tag in _TAGS and message[:1].isalpha())
        if is_error and self.run.is_benchmark:
            self.run.note_error(message)
        return False

    def close(self) -> None:
        run, self.run = self.run, Run()
        self._in_run_order = self._in_initialisation = False
        if not run.is_benchmark:
            if run.errors:  # An app's own use of TFLite, which may well have recovered.
                self._findings.report(kind_of(run.errors[-1], "benchmark_failed"), run.error(), run.line, certain=False)
            return
        result = run.result()
        if result.error:
            result.error = shorten(result.error)
            self._failed_scenarios.add(result.scenario)
            kind = kind_of(result.error, "benchmark_failed") if run.errors else "cut_off"
            self._findings.report(kind, f"benchmark_model did not measure {result.label}: {result.error}", run.line)
        elif not run.has_summary:
            self._findings.report("cut_off", f"The log ends before the summary of {result.label}.", run.line)
        elif result.backend and delegation.fell_back(result.backend):
            warning = f"{result.backend.requested} was asked for, but the model ran on the CPU: see {result.label}."
            self._findings.warnings.append(warning)
        self._findings.add(ImportedResult(result, "log", run.line))

    def _reach(self, stage: Stage, *, again: bool = False, is_proof: bool = True) -> Run:
        """`again` says that this run already has what the line gives."""
        if again or stage < self.run.stage or (self.run.has_failed and stage < Stage.SUMMARY):
            self.close()
        self.run.stage = stage
        self.run.is_benchmark |= is_proof
        return self.run

    def start(self, found: re.Match[str]) -> None:
        self._reach(Stage.START, again=True, is_proof=False)

    def parameter(self, found: re.Match[str]) -> None:
        label = found["label"].strip().lower()
        if label.startswith(("graph", "log parameter", "num threads", "num runs", "min num runs")):
            is_proof = label != "graph" or self.run.line > 0 or found["value"].endswith(".tflite")
            self._reach(Stage.PARAMETERS, again=label in self.run.parameters, is_proof=is_proof)
        if self.run.stage <= Stage.LOADED:
            self.run.parameters.setdefault(label, found["value"])

    def loaded(self, found: re.Match[str]) -> None:
        if not self.run.is_benchmark:  # An app that loads models of its own.
            self.close()
        self._reach(Stage.LOADED, is_proof=False).graph = found["path"]

    def file_size(self, found: re.Match[str]) -> None:
        self._reach(Stage.LOADED).model_size_bytes = mb_to_bytes(found[1])

    def delegate_applied(self, found: re.Match[str]) -> None:
        if "XNNPACK" in found[0]:
            self.run.xnnpack_created = True
        else:
            self.run.delegate_applied = True

    def delegate_refused(self, found: re.Match[str]) -> None:
        if "XNNPACK" not in found[0]:
            self.run.delegate_applied = False
        if found[0].startswith("Failed"):
            self.run.note_error(found[0])

    def node_failed(self, found: re.Match[str]) -> None:
        self.run.note_error(found[0])

    def loop(self, found: re.Match[str]) -> None:
        self._reach(Stage.TIMING, again=self.run.loops == 2).loops += 1

    def loop_figures(self, found: re.Match[str]) -> None:
        run = self._reach(Stage.TIMING, again=len(self.run.loop_figures) == 2)
        run.loop_figures.append(dict(_FIGURE.findall(found[0])))

    def summary(self, found: re.Match[str]) -> None:
        run = self._reach(Stage.SUMMARY, again=bool(self.run.summary_ms))
        for label, figure in _SUMMARY_FIGURE.findall(found[0]):
            run.summary_ms[_SUMMARY_NAMES.get(label, "mean")] = to_ms(figure, "us")

    def block(self, found: re.Match[str]) -> None:
        name = _BLOCK_NAMES[found["label"]]
        run = self._reach(Stage.SUMMARY, again=name in self.run.block_ms, is_proof=found["runs"] is not None)
        run.block_ms[name] = to_ms(found["figure"], "ms")
        if found["runs"]:
            run.block_ms["count"] = int(found["runs"])

    def memory(self, found: re.Match[str]) -> None:
        memory = self.run.memory = self.run.memory or Memory()
        figures = found.groupdict()
        if figures.get("init"):
            memory.loaded_bytes = mib_to_bytes(figures["init"])
        if figures.get("overall"):
            memory.peak_bytes = mib_to_bytes(figures["overall"])

    def profile_part(self, found: re.Match[str]) -> None:
        self._in_initialisation = "Initialization" in found[0]

    def profile_table(self, found: re.Match[str]) -> None:
        """The other tables repeat rows of the first."""
        self._in_run_order = "Run Order" in found[0] and not self._in_initialisation
        self.run.is_benchmark |= "Run Order" in found[0]

    def operator(self, found: re.Match[str]) -> None:
        if self._in_run_order:
            operator = OperatorTime(
                name=re.sub(r"^\[(.*)\](:\d+)?$", r"\1\2", found["name"]),
                op_type=found["type"],
                count=int(found["calls"]) or None,  # Early builds print 0 for every operator.
                mean_ms=float(found["mean"]),
                percent=float(found["percent"]),
            )
            self.run.profile.append(operator)

    def failure(self, found: re.Match[str]) -> None:
        self.run.is_benchmark = self.run.has_failed = True
        self.run.note_error(found[0])

    def option(self, found: re.Match[str]) -> None:
        """A row of the table that ends a sweep of the performance options."""
        self.close()
        latency = loop_latency(dict(_FIGURE.findall(found["figures"]))) if found["figures"] else None
        scenario = _option_scenario(found)
        if latency or scenario not in self._failed_scenarios:
            result = Result(
                model=UNNAMED,
                scenario=scenario,
                device=None,
                status="ok" if latency else "failed",
                error=None if latency else "The sweep's summary says that it failed.",
                latency_ms=latency,
                conditions=Conditions(harness=HARNESS),
            )
            self._findings.add(ImportedResult(result, "sweep", self._line))


def _option_scenario(found: re.Match[str]) -> str:
    option = found["option"]
    backend = "hexagon" if option.startswith("dsp") else found["xnnpack"] or re.split(r"\W", option)[0]
    accelerator = option.partition("(")[2].removesuffix(")")
    return scenario_name(
        backend,
        threads=int(found["threads"] or 0),
        fp16="fp16" in option,
        accelerator=None if accelerator.startswith("w/o") else accelerator,
    )


_ERROR = re.compile(
    r"Failed to (?:load|mmap|construct|allocate|initialize|invoke)|Could not open '|Disallowed CPU|Aborting"
)
_COUNT = r"count=\d{1,9}(?: (?:first|curr)=.*)?"
_RULES: list[tuple[re.Pattern[str], Callable[[_Transcript, re.Match[str]], None]]] = [
    (re.compile(pattern), rule)
    for pattern, rule in (
        (r".*STARTING!$", _Transcript.start),
        (r"(?P<label>[#A-Z][\w ()/#-]{2,70}): \[(?P<value>.*)\]$", _Transcript.parameter),
        (r"(?:Loaded model|Loading model from:) (?P<path>.+)", _Transcript.loaded),
        (rf"The input model file size \(MB\): ({NUMBER})", _Transcript.file_size),
        (
            r"Created TensorFlow Lite XNNPACK delegate|(?:Explicitly a|A)pplied \w+ delegate",
            _Transcript.delegate_applied,
        ),
        (r"Failed to apply .*|Though .* will not be executed by the delegate", _Transcript.delegate_refused),
        (r"\w+ acceleration is unsupported|Could not create \w+ delegate", _Transcript.delegate_refused),
        (r"Node number \d+ .* failed to .*", _Transcript.node_failed),
        (r"Running benchmark for (?:at least )?\d+ iterations", _Transcript.loop),
        (r"count=\d{1,9} (?:first=\S+ )?curr=.*", _Transcript.loop_figures),
        (r".*[Ii]nference timings in us: .*", _Transcript.summary),
        (
            rf"(?P<label>{'|'.join(map(re.escape, _BLOCK_NAMES))}): +(?P<figure>{NUMBER})"
            r"(?: ms(?: \((?P<runs>\d{1,9}) runs\))?)?$",
            _Transcript.block,
        ),
        (rf".*emory footprint.*\(MB\): init=(?P<init>{NUMBER}) overall=(?P<overall>{NUMBER})", _Transcript.memory),
        (rf"Init footprint: +(?P<init>{NUMBER}) MB", _Transcript.memory),
        (rf"Overall footprint: +(?P<overall>{NUMBER}) MB", _Transcript.memory),
        (r".*Profiling Info for .*", _Transcript.profile_part),
        (r"={10,} [\w ]+ ={10,}", _Transcript.profile_table),
        (rf"(?=.*%.*%){_ROW}", _Transcript.operator),
        (r"Benchmarking failed.*", _Transcript.failure),
        (rf"(?P<option>{_OPTION}): +(?:failed!|(?P<figures>{_COUNT}))", _Transcript.option),
    )
]
