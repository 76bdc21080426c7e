"""The benchmark_results.json of ExecuTorch's benchmark app: a list with one entry for each figure."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from pydantic import Field, TypeAdapter

from dgcloud.logs import json_text
from dgcloud.logs.figures import LARGEST_FIGURE
from dgcloud.logs.findings import UNNAMED, Findings, ImportedResult
from dgcloud.logs.lines import Cursor, Line, Needles
from dgcloud.schema.base import Document
from dgcloud.schema.results import Conditions, Latency, Result
from dgcloud.schema.work import Work

HARNESS = "minibench"

_KEY = re.compile(r'"benchmarkModel"\s*:')
# Gson writes the keys in the order of reflection, which on Android is the alphabet's.
_OPENING = re.compile(r'\[\s*\{\s*"(?:actualValue|benchmarkModel|deviceInfo|metric|targetValue)"\s*:')
_ENTRY_LINES = 20
_OTHER_FIGURES = {
    "trimmean_inference_latency(ms)": "trimmed_mean_ms",
    "ram_pss_usage(mb)": "pss_growth_mib",
    "token_per_sec": "decode_tokens_per_sec",
}


class _Model(Document):
    """The parts of a file name such as mv2_xnnpack_q8.pte. They say nothing of what really ran."""

    name: str
    backend: str | None = None
    quantization: str | None = None


class _Device(Document):
    brand: str | None = Field(None, alias="device")
    model: str | None = Field(None, alias="arch")
    os: str | None = None


class _Entry(Document):
    model: _Model = Field(alias="benchmarkModel")
    device: _Device = Field(_Device(), alias="deviceInfo")
    metric: str
    value: float = Field(alias="actualValue", ge=-LARGEST_FIGURE, le=LARGEST_FIGURE)


_ENTRIES = TypeAdapter(list[_Entry])


class ExecuTorchAppReader:
    """The file itself, or as a script printed it into a log."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._cursor = Cursor()

    def needles(self) -> Needles:
        return {'"benchmarkModel"': self._read}

    def finish(self) -> None:
        """Each list was read when it was met."""

    def _read(self, line: Line) -> None:
        if line.number <= self._cursor.read_to or not _KEY.search(line.text) or not (start := _from_opening(line)):
            return
        source = self._findings.source
        self._cursor.read_to = line.number
        # The file ends with no line break, so `cat` puts several on one line.
        while start:
            text = json_text.gather(chain([start], map(self._cursor.take, line.later())), source)
            try:
                document, rest = json_text.decode_start(text, source)
                entries = _ENTRIES.validate_python(document)
            except ValueError:
                self._findings.report("cut_off", "A benchmark_results.json is cut off or garbled.", line.number)
                return
            for run in _runs(entries):
                self._add(_result(run), line)
            start = rest if _OPENING.match(rest) and self._cursor.read_to == line.number else None

    def _add(self, result: Result, line: Line) -> None:
        if result.error:
            message = f"ExecuTorch's benchmark app did not measure {result.label}: {result.error}"
            self._findings.report("benchmark_failed", message, line.number)
        self._findings.add(ImportedResult(result, "json", line.number))


def _from_opening(line: Line) -> str | None:
    """The list's text up to the end of this line. Indented JSON opens a few lines earlier."""
    text = line.entry.message
    earlier = islice(line.earlier(), _ENTRY_LINES)
    while not (opening := _OPENING.search(text)):
        if (above := next(earlier, None)) is None:
            return None
        text = f"{above.message}\n{text}"
    return text[opening.start() :]


def _runs(entries: Sequence[_Entry]) -> Iterator[list[_Entry]]:
    """Lists may have been joined. A figure that comes again for a model and a device begins another run."""
    open_runs: dict[str, list[_Entry]] = {}
    for entry in entries:
        key = entry.model_dump_json(include={"model", "device"})
        if any(other.metric == entry.metric for other in open_runs.get(key, ())):
            yield open_runs.pop(key)
        open_runs.setdefault(key, []).append(entry)
    yield from open_runs.values()


def _result(run: Sequence[_Entry]) -> Result:
    figures = {entry.metric: entry.value for entry in run}
    model, device = run[0].model, run[0].device
    result = Result(
        model=model.name or UNNAMED,
        scenario="_".join(filter(None, (model.backend, model.quantization))) or None,
        device=device.model or device.brand or None,
        status="failed",
        work=Work(settings={"ran_as": "app"}),
        conditions=Conditions(
            harness=HARNESS,
            runtime="executorch",
            manufacturer=device.brand,
            model=device.model,
            os_version=device.os and device.os.removeprefix("Android "),
        ),
    )
    mean_ms = figures.get("avg_inference_latency(ms)")
    if mean_ms is None and "generate_time(ms)" in figures:
        result.metric, mean_ms = "generate_time", figures["generate_time(ms)"]
    # Early releases go on to time the calls of a method that did not load.
    if status := figures.get("load_status"):
        result.error = f"The model did not load: ExecuTorch's error {status:g}."
    elif mean_ms is None or mean_ms <= 0 or figures.get("token_per_sec", 1) <= 0:
        result.error = "It timed no inference."
    else:
        result.status = "ok"
        result.latency_ms = Latency(mean=mean_ms)
        result.load_ms = figures.get("model_load_time(ms)", figures.get("llm_model_load_time(ms)"))
        result.metrics = {name: figures[key] for key, name in _OTHER_FIGURES.items() if key in figures}
    return result
