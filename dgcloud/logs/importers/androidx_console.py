"""androidx.benchmark's summaries for people, and the status bundles that carry them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from dgcloud.logs.figures import NUMBER, Unit, overlay, to_ms
from dgcloud.logs.findings import UNNAMED, Findings, ImportedResult, TestName
from dgcloud.logs.importers.androidx import MICRO_METRIC, WARNINGS, comparable, measured, unit_of
from dgcloud.logs.instrumentation import Bundle, InstrumentationReader
from dgcloud.logs.lines import Line, Needles
from dgcloud.schema.results import Latency

_METRICS_SHOWN = 100

# Early releases used the phone's locale. At most one decimal is shown, so three digits are always a group.
_SEPARATOR = "[,.' \u2019\u202f]"
_SHOWN = rf"[-\u2212]?\d{{1,20}}(?:{_SEPARATOR}\d{{3}}){{0,6}}(?:[.,]\d)?(?!\d)"
_MARGIN = re.compile(r"^(?:[/*#>]+ +)?(?:benchmark: *)?")  # People keep results in comments and quotations.
_LINK = re.compile(r"\[([^\[\]]*)\]\((?:file|uri)://(?:\\.|[^)\\])*+\)")
_MICRO = re.compile(
    rf"(?P<min>{_SHOWN}) +ns +(?:[\d,.]+ allocs +)?(?:(?:\w+ ){{0,2}}[Tt]race +)*"
    r"(?P<name>(?=[\w$.-]*[A-Z])[\w$-]+\.[^\s.].*)"
)
_SINGLE = re.compile(rf"min +(?P<min>{_SHOWN}), +median +(?P<median>{_SHOWN}), +max +(?P<max>{_SHOWN})$")
_SAMPLED = re.compile(rf"P50 +(?P<median>{_SHOWN}), +P90 +(?P<p90>{_SHOWN}), +P95 +{_SHOWN}, +P99 +{_SHOWN}$")
_TRACES = re.compile(r"Traces: Iteration((?: \d+)+)")
_TITLE = re.compile(r"[\w$-]+(?:[._]\S.*|\[.*)?")

_DISPLAY_KEYS = [f"android.studio.{version}display.benchmark" for version in ("", "v2", "v3")]
_KEY = re.compile(r"(?:(?P<metric>.+)_)?(?P<figure>min|median|mean|max|stddev|standardDeviation|p50|p90)")
_FIGURES = {"standardDeviation": "stddev", "p50": "median"}
_KEY_UNITS = {"_nanos": "Ns", "_micros": "Us", "_millis": "Ms"}


class ConsoleReader:
    """What Android Studio and Gradle show. It also reads the instrumentation, whose bundles hold the same text."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._read_to = 0
        self.instrumentation = InstrumentationReader(findings, self._bundle)

    def needles(self) -> Needles:
        return {" ns ": self._micro, "median ": self._macro, "P50 ": self._macro}

    def finish(self) -> None:
        """Each summary was read when it was met."""

    def _micro(self, line: Line) -> None:
        if _MICRO.fullmatch(_plain(line.message)) and not self.instrumentation.has_read(line):
            self._add([line.message], line)

    def _macro(self, line: Line) -> None:
        if line.number <= self._read_to or not _metric_line(line.message) or self.instrumentation.has_read(line):
            return
        messages = [line.message]
        if title := next(line.earlier(), None):
            messages.insert(0, title.message)
        for later in islice(line.later(), _METRICS_SHOWN):
            if not _metric_line(later.message) and not _TRACES.match(_plain(later.message)):
                break
            messages.append(later.message)
            self._read_to = later.number
        self._add(messages, line)

    def _add(self, messages: Sequence[str], line: Line) -> None:
        for imported in _summary(messages, line.number):
            self._findings.claim(line)
            self._findings.add(imported)

    def _bundle(self, bundle: Bundle, test: TestName | None, line: int) -> None:
        by_metric = {}
        for imported in _summary(_displayed(bundle), line):
            by_metric[comparable(imported.result.metric or "")] = imported
        exact = _exact_figures(bundle)
        has_median = any(latency.median is not None for latency in exact.values())
        if not by_metric and not has_median:
            return
        for metric, latency in exact.items():
            result = measured(test.short if test else UNNAMED, metric, Latency())
            imported = by_metric.setdefault(comparable(metric), ImportedResult(result, "bundle", line))
            imported.result.latency_ms = overlay(imported.result.latency_ms or Latency(), latency)
            imported.rounding_ms = 0.0
        for imported in by_metric.values():
            imported.channel = "bundle"
            if test and imported.result.model == UNNAMED:
                imported.result.model = test.short
            if test and comparable(imported.result.model) == comparable(test.short):
                imported.test = test
            self._findings.add(imported)


def _displayed(bundle: Bundle) -> list[str]:
    """The lines that the bundle gives Android Studio to show."""
    for key in _DISPLAY_KEYS:
        if any(bundle.get(key, [])):
            return bundle[key]
    return []


def _summary(messages: Sequence[str], line: int) -> Iterator[ImportedResult]:
    """Reads a console summary.

    A microbenchmark has one line, with its minimum. Others have a title, and then a line for each metric.
    """
    messages = [_plain(message) for message in messages]
    iterations = _iterations(messages)
    title = UNNAMED
    for message in messages:
        if micro := _MICRO.fullmatch(message):
            result = measured(micro["name"], MICRO_METRIC, Latency(min=_shown_ms(micro["min"], "ns")))
            yield ImportedResult(result, "console", line, rounding_ms=to_ms(1, "ns"))
        elif figures := _metric_line(message):
            metric = message[: figures.start()].strip()
            if unit := unit_of(metric):
                shown = {name: _shown_ms(figure, unit) for name, figure in figures.groupdict().items()}
                latency = Latency.model_validate(shown)
                if figures.re is _SINGLE:  # A sampled metric has many samples in each iteration.
                    latency.count = iterations
                yield ImportedResult(measured(title, metric, latency), "console", line, rounding_ms=to_ms(0.1, unit))
        elif _TITLE.fullmatch(message):
            title = message


def _iterations(messages: Sequence[str]) -> int | None:
    """Counts the iterations. A summary lists one trace for each."""
    for message in messages:
        if traces := _TRACES.match(message):
            return len(traces[1].split())
    return None


def _metric_line(text: str) -> re.Match[str] | None:
    text = _plain(text).rstrip()
    return _SINGLE.search(text) or _SAMPLED.search(text)


def _plain(text: str) -> str:
    if "://" in text:
        text = _LINK.sub(r"\1", text)
    return _MARGIN.sub("", text)


def _shown_ms(figure: str, unit: Unit) -> float:
    ungrouped = re.sub(rf"{_SEPARATOR}(?=\d{{3}})", "", figure)
    return to_ms(ungrouped.replace(",", ".").replace("\u2212", "-"), unit)


def _exact_figures(bundle: Bundle) -> dict[str, Latency]:
    """Reads a bundle's figures by metric. `count` is left out: it is the loops in one sample, not the samples."""
    latencies: dict[str, Latency] = defaultdict(Latency)
    has_display = any(key in bundle for key in _DISPLAY_KEYS)
    is_androidx = has_display or any(key.endswith("Deviation") for key in bundle)
    for key, (value, *_) in bundle.items():
        parts = _KEY.fullmatch(WARNINGS.sub("", key))
        if not parts or not re.fullmatch(NUMBER, value):
            continue
        if parts["metric"]:
            metric = _metric_name(parts["metric"])
        elif is_androidx:  # In 2019 the keys had no metric, and were always nanoseconds.
            metric = MICRO_METRIC
        else:
            continue
        if unit := unit_of(metric):
            figure = _FIGURES.get(parts["figure"], parts["figure"])
            setattr(latencies[metric], figure, to_ms(value, unit))
    return latencies


def _metric_name(key: str) -> str:
    """Converts a bundle's key to the usual name.

    `time_to_initial_display_millis` is `timeToInitialDisplayMs` everywhere else.
    """
    for suffix, unit in _KEY_UNITS.items():
        if key.endswith(suffix):
            key = key.removesuffix(suffix) + unit
    return re.sub(r"_(.)", lambda letter: letter[1].upper(), key)
