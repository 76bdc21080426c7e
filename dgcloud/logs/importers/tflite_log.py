"""What TFLite's and LiteRT's benchmark_model print, from TensorFlow 1 to LiteRT 2."""

import re
from collections.abc import Callable

from dgcloud.logs import delegation
from dgcloud.logs.causes import kind_of
from dgcloud.logs.figures import NUMBER, to_ms
from dgcloud.logs.findings import Findings, ImportedResult, shorten
from dgcloud.logs.importers import tflite_sweep
from dgcloud.logs.importers.tflite_run import BenchmarkRun, RunStage, figures_in, mb_to_bytes, mib_to_bytes
from dgcloud.logs.importers.tflite_work import FIRST_LABELS
from dgcloud.logs.lines import Line, Needles
from dgcloud.schema.records import Memory
from dgcloud.schema.results import OperatorTime

_NEEDLES = (
    "STARTING!", "Log parameter values", "Num threads: [", "Graph: [", "Use gpu", "Loaded model ", "model file size",
    "Running benchmark for", " curr=", "timings in us", "Model initialization:", "Inference (", "emory footprint",
    "Run Order", "Benchmarking failed", "Failed to apply", "failed to prepare", "um runs: [", "Lite benchmark with",
    "Signature name:", *delegation.NEEDLES,
)  # fmt: skip
_TAGS = ("tflite", "litert")
_MAX_UNKNOWN_LINES = 40  # Reading goes on from a needle until this many lines in a row are not the tool's.
_LINE_CHARS = 4096

# The level, then LiteRT's `[file.cc:12]`; or the prefix of TensorFlow's and Abseil's logging.
_PREFIX = re.compile(
    r"(?:\S+ : )?(?:(?P<level>INFO|VERBOSE|WARN|WARNING|ERROR): *)*"
    r"(?:\[[\w./-]+:\d+\] *|(?P<letter>[IWEF])(?:\d{4} [\d:. ]+| )[\w./-]+:\d+\] *)?"
)
_SUMMARY_FIGURE = re.compile(rf"(Init|First inference|Inference \(avg\)|Inference|no stats): ({NUMBER})")
_SUMMARY_NAMES = {"Init": "init", "First inference": "first"}
_BLOCK_NAMES = {
    "Model initialization": "init", "Warmup (first)": "first", "Inference (avg)": "mean", "Inference (min)": "min",
    "Inference (max)": "max", "Inference (std)": "stddev", "Inference (median)": "median",
}  # fmt: skip
_DELEGATE_NAME = re.compile(r"(\w+) (?:delegate|acceleration)")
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
        unknown_lines = 0
        for later in line.later():
            self._read_to[writer] = later.number
            unknown_lines = 0 if transcript.read(later) else unknown_lines + 1
            if unknown_lines > _MAX_UNKNOWN_LINES:
                return


class _Transcript:
    """One process's lines, divided into runs."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._line = 0
        self._ran_as: str | None = None
        self._failed_scenarios: set[str | None] = set()
        self._in_run_order = self._in_initialisation = False
        self.run = BenchmarkRun()

    def read(self, line: Line) -> bool:
        """Whether the line was recognised."""
        self._line = line.number
        prefix = _PREFIX.match(line.message)
        assert prefix is not None
        message = line.message[prefix.end() : _LINE_CHARS]
        for pattern, rule in _RULES:
            if match := pattern.match(message):
                rule(self, match)
                self.run.line = self.run.line or line.number
                self._ran_as = self._ran_as or _infer_ran_as(line, prefix, message)
                return True
        if self.run.delegate_log.read(message):
            return True
        if self.run.is_benchmark and _is_error(line, prefix, message):
            self.run.note_error(message)
        return False

    def close(self) -> None:
        run, self.run = self.run, BenchmarkRun()
        self._in_run_order = self._in_initialisation = False
        if not run.is_benchmark:
            if run.errors:  # An app's own use of TFLite, which may well have recovered.
                self._findings.report(kind_of(run.errors[-1], "benchmark_failed"), run.error(), run.line, certain=False)
            return
        run.ran_as = self._ran_as
        result = run.result()
        if result.error:
            result.error = shorten(result.error)
            self._failed_scenarios.add(result.scenario)
            kind = kind_of(result.error, "benchmark_failed") if run.errors else "cut_off"
            self._findings.report(kind, f"benchmark_model did not measure {result.label}: {result.error}", run.line)
        elif not run.has_summary:
            self._findings.report("cut_off", f"The log ends before the summary of {result.label}.", run.line)
        elif result.backend and delegation.ran_elsewhere(result.backend):
            place = "the CPU without it" if result.backend.requested == "xnnpack" else "the CPU"
            warning = f"{result.backend.requested} was asked for, but the model ran on {place}: see {result.label}."
            self._findings.warnings.append(warning)
        self._findings.add(ImportedResult(result, "log", run.line, printed_work=run.printed_work(result.backend)))

    def _reach(self, stage: RunStage, *, repeats: bool = False, proves_benchmark: bool = True) -> BenchmarkRun:
        """Returns the run that a line of this stage belongs to, which may be a new one.

        `repeats`: the current run already has what the line gives.
        `proves_benchmark`: only the benchmark tool prints such a line.
        """
        follows_failure = self.run.has_failed and stage < RunStage.SUMMARY
        if repeats or stage < self.run.stage or follows_failure:
            self.close()
        self.run.stage = stage
        self.run.is_benchmark |= proves_benchmark
        return self.run

    def shell_start(self, match: re.Match[str]) -> None:
        """Notes that it ran from a shell. Only the binary's main() prints it."""
        app_has_just_started = self._ran_as == "app" and self.run.saw_start and self.run.stage == RunStage.START
        if not app_has_just_started:
            self._start("shell")

    def app_start(self, match: re.Match[str]) -> None:
        self._start("app")

    def _start(self, ran_as: str) -> None:
        self._reach(RunStage.START, repeats=True, proves_benchmark=False).saw_start = True
        self._ran_as = ran_as

    def parameter(self, match: re.Match[str]) -> None:
        label = match["label"].strip().lower()
        if label.startswith(("graph", "log parameter", "num threads", "num runs", "min num runs")):
            proves_benchmark = label != "graph" or self.run.line > 0 or match["value"].endswith(".tflite")
            self._reach(RunStage.PARAMETERS, repeats=label in self.run.parameters, proves_benchmark=proves_benchmark)
        if self.run.stage <= RunStage.LOADED:
            self.run.parameters.setdefault(label, match["value"])

    def provider_parameter(self, match: re.Match[str]) -> None:
        if self.run.stage <= RunStage.LOADED:
            self.run.provider_parameters.setdefault(match["label"].lower(), match["value"])

    def loaded(self, match: re.Match[str]) -> None:
        if not self.run.is_benchmark:  # An app that loads models of its own.
            self.close()
        self._reach(RunStage.LOADED, proves_benchmark=False).graph = match["path"]

    def file_size(self, match: re.Match[str]) -> None:
        self._reach(RunStage.LOADED).model_size_bytes = mb_to_bytes(match[1])

    def delegate_applied(self, match: re.Match[str]) -> None:
        if "XNNPACK" in match[0]:
            self.run.xnnpack_created = True
        else:
            self.run.delegate_applied = True

    def delegate_refused(self, match: re.Match[str]) -> None:
        """Notes that a delegate was not applied.

        Several delegates may be tried in turn, and a later one gets only what the earlier ones left.
        """
        self.run.refused.update(name.lower() for name in _DELEGATE_NAME.findall(match[0]))
        if "XNNPACK" not in match[0] and not self.run.delegate_applied:
            self.run.delegate_applied = False
        if match[0].startswith("Failed"):
            self.run.note_error(match[0])

    def node_failed(self, match: re.Match[str]) -> None:
        self.run.note_error(match[0])

    def loop(self, match: re.Match[str]) -> None:
        self._reach(RunStage.TIMING, repeats=self.run.loops == 2).loops += 1

    def loop_figures(self, match: re.Match[str]) -> None:
        run = self._reach(RunStage.TIMING, repeats=len(self.run.loop_figures) == 2)
        run.loop_figures.append(figures_in(match[0]))

    def summary(self, match: re.Match[str]) -> None:
        run = self._reach(RunStage.SUMMARY, repeats=bool(self.run.summary_ms))
        for label, figure in _SUMMARY_FIGURE.findall(match[0]):
            run.summary_ms[_SUMMARY_NAMES.get(label, "mean")] = to_ms(figure, "us")

    def signature(self, match: re.Match[str]) -> None:
        """Notes the signature. LiteRT states it at the head of its block."""
        if self.run.block_ms or self.run.signature:
            self.close()
        self.run.signature = match[1] or None

    def block(self, match: re.Match[str]) -> None:
        name = _BLOCK_NAMES[match["label"]]
        run = self._reach(
            RunStage.SUMMARY, repeats=name in self.run.block_ms, proves_benchmark=match["runs"] is not None
        )
        run.block_ms[name] = to_ms(match["figure"], "ms")
        if match["runs"]:
            run.block_ms["count"] = int(match["runs"])

    def memory(self, match: re.Match[str]) -> None:
        memory = self.run.memory = self.run.memory or Memory()
        figures = match.groupdict()
        if figures.get("init"):
            memory.loaded_bytes = mib_to_bytes(figures["init"])
        if figures.get("overall"):
            memory.peak_bytes = mib_to_bytes(figures["overall"])

    def profile_part(self, match: re.Match[str]) -> None:
        self._in_initialisation = "Initialization" in match[0]

    def profile_table(self, match: re.Match[str]) -> None:
        """Notes which table of the profile begins. The other tables repeat rows of the first."""
        self._in_run_order = "Run Order" in match[0] and not self._in_initialisation
        self.run.is_benchmark |= "Run Order" in match[0]

    def operator(self, match: re.Match[str]) -> None:
        if self._in_run_order:
            operator = OperatorTime(
                name=re.sub(r"^\[(.*)\](:\d+)?$", r"\1\2", match["name"]),
                op_type=match["type"],
                count=int(match["calls"]) or None,  # Early builds print 0 for every operator.
                mean_ms=float(match["mean"]),
                percent=float(match["percent"]),
            )
            self.run.profile.append(operator)

    def failure(self, match: re.Match[str]) -> None:
        self.run.is_benchmark = self.run.has_failed = True
        self.run.note_error(match[0])

    def sweep_row(self, match: re.Match[str]) -> None:
        self.close()
        result = tflite_sweep.result_of(match, self._ran_as)
        if result.latency_ms or result.scenario not in self._failed_scenarios:
            self._findings.add(ImportedResult(result, "sweep", self._line))


def _infer_ran_as(line: Line, prefix: re.Match[str], message: str) -> str | None:
    """Guesses `app` or `shell` for a process whose first line is not in the log."""
    label = message.partition(":")[0].lower()
    begins_parameters = label in FIRST_LABELS
    if prefix["level"] and (begins_parameters or label == "inference timings in us"):
        return "shell"  # The tool prints a level only on standard output, which nobody sees of an app.
    if begins_parameters and line.entry.tag == "tflite":
        return "app"  # The binary would have logged STARTING! under the same tag, just before.
    return None


def _is_error(line: Line, prefix: re.Match[str], message: str) -> bool:
    if prefix["level"] == "ERROR" or prefix["letter"] in ("E", "F") or _ERROR.match(message):
        return True
    # The Firebase app logs its report, which is JSON, as an error.
    is_prose = message[:1].isalpha()
    return line.entry.level == "E" and line.entry.tag in _TAGS and is_prose


_ERROR = re.compile(
    r"Failed to (?:load|mmap|construct|allocate|initialize|invoke)|Could not open '|Disallowed CPU|Aborting"
)
_RULES: list[tuple[re.Pattern[str], Callable[[_Transcript, re.Match[str]], None]]] = [
    (re.compile(pattern), rule)
    for pattern, rule in (
        (r".*STARTING!$", _Transcript.shell_start),
        (r"(?:\S+ ?: )?Running TensorFlow Lite benchmark with ", _Transcript.app_start),
        (r"(?P<label>[#A-Z][\w ()/#-]{2,70}): \[(?P<value>.*)\]$", _Transcript.parameter),
        (
            r"(?P<label>(?:xnnpack_|nnapi |disable_nnapi|model execution)[\w ]{2,40}): \[(?P<value>[^\]]*)\]",
            _Transcript.provider_parameter,
        ),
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
        (r"Signature name: *(.*)", _Transcript.signature),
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
        (tflite_sweep.ROW, _Transcript.sweep_row),
    )
]
