"""What androidx.benchmark's microbenchmarks write to logcat: their samples, and in some releases a summary."""

import re
from dataclasses import dataclass, field

from dgcloud.logs.figures import NUMBER, drift_flags, latency_of, overlay, to_ms
from dgcloud.logs.findings import UNNAMED, Findings, ImportedResult, TestName
from dgcloud.logs.importers.androidx import MICRO_METRIC, comparable, measured
from dgcloud.logs.lines import Line, Needles
from dgcloud.schema.results import Latency

_ROUNDING_MS = to_ms(1, "ns")  # Samples are logged as whole numbers.

_SAMPLES = re.compile(rf"(?<!\w){MICRO_METRIC}\[ *(\d{{1,6}}): *\d+\]: ((?:\d{{1,20}}(?: |$))+)$")
_SUMMARY = re.compile(
    rf"(?:Summary: (?=median={NUMBER}ns)|(?:Metric \({MICRO_METRIC}\) results|Stats for {MICRO_METRIC}): )"
    rf"(?P<figures>(?:\w+(?:=|:? ){NUMBER}(?:ns)?(?:, )?)+)"
)
_FIGURE = re.compile(rf"(min|median|mean|max|stddev|standardDeviation)(?:=|:? )({NUMBER})")
_NAME = re.compile(r"[\w$-]+\.\S.*?(?=[ \[]*(?:Summary: |Metric \(|Stats for ))")


@dataclass
class _Series:
    test: TestName | None
    line: int
    samples_ms: list[float] = field(default_factory=list)
    is_whole: bool = True


class LogcatReader:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._series: dict[int | None, _Series] = {}

    def needles(self) -> Needles:
        return {f"{MICRO_METRIC}[": self._samples, "median ": self._summary, "Summary: median=": self._summary}

    def finish(self) -> None:
        for series in self._series.values():
            self._add(series)

    def _samples(self, line: Line) -> None:
        if not (match := _SAMPLES.search(line.message)):
            return
        self._findings.claim(line)
        first_index, samples_ns = int(match[1]), match[2].split()
        pid = line.entry.pid
        test = self._findings.running_tests.get(pid)
        series = self._series.get(pid)
        if series is None or series.test is not test or first_index == 0:
            # The same test starts again when the phone was throttled, and androidx discards the first try.
            if series and (test is None or series.test is not test):
                self._add(series)
            series = self._series[pid] = _Series(test, line.number)
        if first_index < len(series.samples_ms):  # The line is there twice.
            return
        if first_index > len(series.samples_ms):
            series.is_whole = False
        series.samples_ms += [to_ms(sample, "ns") for sample in samples_ns]

    def _summary(self, line: Line) -> None:
        if not (summary := _SUMMARY.search(line.message)):
            return
        self._findings.claim(line)
        figures = {name: to_ms(figure, "ns") for name, figure in _FIGURE.findall(summary["figures"])}
        if not figures.keys() & {"stddev", "standardDeviation"}:  # It comes last, so the line was cut.
            return
        stated = Latency.model_validate({"stddev": figures.pop("standardDeviation", None)} | figures)
        test = self._findings.running_tests.get(line.entry.pid)
        series = self._series.pop(line.entry.pid, None)
        if series and series.test is not test:
            self._add(series)
            series = None
        if series is None or not series.is_whole or not _agree(series.samples_ms, stated):
            series = _Series(test, line.number)
        named = _NAME.match(line.message)
        self._add(series, stated, named[0] if named else None)

    def _add(self, series: _Series, stated: Latency | None = None, name: str | None = None) -> None:
        test = series.test
        name = name or (test.short if test else UNNAMED)
        if not series.is_whole:
            message = f"Logcat dropped some of the samples of {name}."
            self._findings.report("damaged_record", message, series.line)
            return
        result = measured(name, MICRO_METRIC, overlay(latency_of(series.samples_ms), stated or Latency()))
        result.samples_ms = series.samples_ms
        result.flags += drift_flags(series.samples_ms)
        if test and comparable(test.short) != comparable(name):
            test = None
        self._findings.add(ImportedResult(result, "logcat", series.line, test, _ROUNDING_MS))


def _agree(samples_ms: list[float], stated: Latency) -> bool:
    """Whether the samples fit the stated figures.

    False where the last lines of samples were dropped, which their numbering cannot show.
    """
    own = latency_of(samples_ms)
    for computed, logged in (own.min, stated.min), (own.median, stated.median), (own.max, stated.max):
        if computed is not None and logged is not None and abs(computed - logged) > _ROUNDING_MS:
            return False
    return True
