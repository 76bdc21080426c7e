"""androidx.benchmark's benchmarkData.json, of microbenchmarks and macrobenchmarks."""

import re
from itertools import chain, islice
from typing import Annotated, Any

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from dgcloud.logs import json_text
from dgcloud.logs.figures import LARGEST_FIGURE, Unit, drift_flags, latency_of, overlay, stated_ms, to_ms
from dgcloud.logs.findings import Findings, ImportedResult, TestName
from dgcloud.logs.importers.androidx import measured, unit_of
from dgcloud.logs.lines import Cursor, Line, Needles
from dgcloud.schema.base import Document
from dgcloud.schema.results import Latency, Result
from dgcloud.schema.work import Setting, Work

Figure = Annotated[float, Field(ge=-LARGEST_FIGURE, le=LARGEST_FIGURE)]

_BENCHMARKS = re.compile(r'"benchmarks" ?: ?(\[.*)')
_CONTEXT = re.compile(r'"context" ?: ?(\{.*)', re.DOTALL)
_CONTEXT_LINES = 100


class _CamelCase(Document):
    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)


class _Metric(_CamelCase):
    minimum: Figure | None = None
    maximum: Figure | None = None
    median: Figure | None = None
    p50: Figure | None = Field(None, alias="P50")
    p90: Figure | None = Field(None, alias="P90")
    runs: list[Figure | list[Figure]] | None = None
    """A sampled metric has a list for each iteration."""


class _Benchmark(_CamelCase):
    name: str
    class_name: str
    params: dict[str, Any] | None = None
    metrics: dict[str, Any] | None = None
    sampled_metrics: dict[str, Any] | None = None
    thermal_throttle_sleep_seconds: Figure | None = None


class _Version(_CamelCase):
    sdk: int | None = None


class _Build(_CamelCase):
    brand: str | None = None
    model: str | None = None
    fingerprint: str | None = None
    version: _Version | None = None


class _Context(_CamelCase):
    build: _Build | None = None
    cpu_core_count: int | None = None
    compilation_mode: str | None = None
    cpu_locked: bool | None = None
    sustained_performance_mode_enabled: bool | None = None


class _Data(_CamelCase):
    context: _Context | None = None
    benchmarks: list[_Benchmark]


def is_benchmark_data(document: Any) -> bool:
    """Whether a document is androidx's.

    Google Benchmark and pytest-benchmark have `benchmarks` too, but name no class.
    """
    if not isinstance(document, dict) or not isinstance(document.get("benchmarks"), list):
        return False
    return any(isinstance(benchmark, dict) and "className" in benchmark for benchmark in document["benchmarks"])


def read_benchmark_data(document: Any, findings: Findings, line: int = 1) -> None:
    data = json_text.validate(_Data, document, findings.source)
    context = data.context or _Context()
    for benchmark in data.benchmarks:
        test = TestName(benchmark.class_name, benchmark.name)
        metrics = (benchmark.metrics or {}) | (benchmark.sampled_metrics or {})
        times = {name: unit for name in metrics if (unit := unit_of(name))}
        if not times:
            findings.warnings.append(f"{test.short} has no time among its metrics ({', '.join(metrics) or 'none'}).")
        for name, unit in times.items():
            metric = json_text.validate(_Metric, metrics[name], f"{name} of {test.short} in {findings.source}")
            result = _result(test, name, metric, unit)
            _add_conditions(result, benchmark, context)
            result.work = _work(benchmark, context)
            findings.add(ImportedResult(result, "json", line, test))


def _result(test: TestName, name: str, metric: _Metric, unit: Unit) -> Result:
    iterations = [run if isinstance(run, list) else [run] for run in metric.runs or []]
    samples_ms = [to_ms(sample, unit) for iteration in iterations for sample in iteration]
    median = metric.p50 if metric.median is None else metric.median
    stated = Latency(
        min=stated_ms(metric.minimum, unit),
        median=stated_ms(median, unit),
        p90=stated_ms(metric.p90, unit),
        max=stated_ms(metric.maximum, unit),
    )
    result = measured(test.short, name, overlay(latency_of(samples_ms), stated))
    if result.latency_ms == Latency():
        result.status = "missing"
        result.latency_ms = None
        result.error = "The metric has no figures."
        return result
    result.samples_ms = samples_ms
    if len(samples_ms) == len(iterations):  # Frames differ by what they draw, so their order shows no drift.
        result.flags += drift_flags(samples_ms)
    return result


def _add_conditions(result: Result, benchmark: _Benchmark, context: _Context) -> None:
    build = context.build or _Build()
    conditions = result.conditions
    result.device = conditions.model = build.model
    conditions.manufacturer = build.brand
    conditions.os_build = build.fingerprint
    conditions.sdk = build.version.sdk if build.version else None
    conditions.cpu_count = context.cpu_core_count
    conditions.waited_secs = benchmark.thermal_throttle_sleep_seconds
    if benchmark.params and "[" not in benchmark.name:  # A parameterised test has them in its name.
        result.scenario = ",".join(f"{key}={value}" for key, value in sorted(benchmark.params.items()))


def _work(benchmark: _Benchmark, context: _Context) -> Work | None:
    settings: dict[str, Setting] = {
        "compilation_mode": context.compilation_mode,
        "cpu_locked": context.cpu_locked,
        "sustained_performance_mode": context.sustained_performance_mode_enabled,
    }
    stated: dict[str, Setting] = {name: value for name, value in settings.items() if value is not None}
    for name, value in (benchmark.params or {}).items():
        stated[f"params.{name}"] = str(value)
    return Work(settings=stated) if stated else None


class PrintedDataReader:
    """The file as a script printed it into a log."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._cursor = Cursor()

    def needles(self) -> Needles:
        return {'"benchmarks"': self._read}

    def finish(self) -> None:
        """Each document was read when it was met."""

    def _read(self, line: Line) -> None:
        if line.number <= self._cursor.read_to or not (opening := _BENCHMARKS.search(line.entry.message)):
            return
        source = self._findings.source
        beginning = chain([line], islice(line.later(), _CONTEXT_LINES))
        if not any('"className"' in each.text for each in beginning):
            return
        messages = chain([opening[1]], map(self._cursor.take, line.later()))
        text = json_text.gather(messages, source)
        try:
            document = {"benchmarks": json_text.decode_start(text, source)[0], "context": self._context(line)}
        except ValueError:
            self._findings.report("cut_off", "A printed benchmarkData.json is cut off or garbled.", line.number)
            return
        if is_benchmark_data(document):
            self._findings.claim(line)
            read_benchmark_data(document, self._findings, line.number)

    def _context(self, line: Line) -> Any:
        text = line.entry.message
        for earlier in islice(line.earlier(), _CONTEXT_LINES):
            if _CONTEXT.search(text):
                break
            text = f"{earlier.message}\n{text}"
        if opening := _CONTEXT.search(text):
            return json_text.decode_start(opening[1], self._findings.source)[0]
        return None
