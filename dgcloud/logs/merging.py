"""One result for each measurement, however many of a tool's outputs tell of it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from dgcloud.logs.delegation import fell_back
from dgcloud.logs.figures import overlay
from dgcloud.logs.findings import UNNAMED, ImportedResult
from dgcloud.logs.importers.androidx import comparable
from dgcloud.schema.results import Result

_MOST_EXACT_FIRST = ("json", "bundle", "logcat", "console", "log", "csv", "sweep", "report", "stats")
_NAME_SCENARIOS = ("csv", "sweep", "report")
_FLOAT_ERROR = 1e-9


@dataclass
class _Measurement:
    best: ImportedResult
    order: int
    channels: set[str]
    java_class: str | None


def merge(findings: Sequence[ImportedResult]) -> list[Result]:
    """In the order of `findings`. Nothing is pooled: findings are one only where their figures agree."""
    by_subject: dict[tuple[str | None, str], list[_Measurement]] = defaultdict(list)
    ranked = sorted(enumerate(findings), key=lambda each: _MOST_EXACT_FIRST.index(each[1].channel))
    for order, finding in ranked:
        known = by_subject[finding.result.conditions.harness, comparable(finding.result.metric or "")]
        java_class = finding.test.java_class if finding.test else None
        has_rivals = bool(known) and known[0].best.channel != finding.channel
        same = next((each for each in known if _is_same(each, finding)), None) if has_rivals else None
        if same:
            _absorb(same.best.result, finding)
            same.channels.add(finding.channel)
            same.java_class = same.java_class or java_class
        else:
            known.append(_Measurement(finding, order, {finding.channel}, java_class))
    measurements = sorted((each for known in by_subject.values() for each in known), key=lambda each: each.order)
    _tell_packages_apart(measurements)
    return [each.best.result for each in measurements]


def _is_same(measurement: _Measurement, finding: ImportedResult) -> bool:
    if finding.channel in measurement.channels:
        return False
    one, other = measurement.best.result, finding.result
    if one.latency_ms is None or other.latency_ms is None:
        return one.status == other.status and one.source == other.source and _same_backend(one, other)
    rounding_ms = max(measurement.best.rounding_ms, finding.rounding_ms)
    shared = [
        (first, second)
        for name in (("min", "median") if one.metric else ("mean",))
        if (first := getattr(one.latency_ms, name)) is not None
        and (second := getattr(other.latency_ms, name)) is not None
    ]
    if not shared or any(abs(first - second) > rounding_ms + _FLOAT_ERROR * abs(first) for first, second in shared):
        return False
    return UNNAMED in (one.model, other.model) or comparable(one.model) == comparable(other.model)


def _same_backend(one: Result, other: Result) -> bool:
    """A log may not show all of the settings that a report's scenario names."""
    backends = {result.scenario.partition("_")[0] for result in (one, other) if result.scenario}
    return len(backends) < 2


def _absorb(result: Result, finding: ImportedResult) -> None:
    other = finding.result
    if result.latency_ms and other.latency_ms:
        result.latency_ms = overlay(other.latency_ms, result.latency_ms)
    if result.model == UNNAMED:
        result.model = other.model
    if finding.channel in _NAME_SCENARIOS and not (result.backend and fell_back(result.backend)):
        result.scenario = other.scenario
    for name in ("device", "samples_ms", "memory", "model_size_bytes", "load_ms"):
        if getattr(result, name) in (None, []):
            setattr(result, name, getattr(other, name))
    result.flags = list(dict.fromkeys(result.flags + other.flags))


def _tell_packages_apart(measurements: Sequence[_Measurement]) -> None:
    """A name has its package only where it needs it, because the console never shows one."""
    classes: dict[str, set[str]] = defaultdict(set)
    for each in measurements:
        if each.java_class:
            classes[each.best.result.model].add(each.java_class)
    for each in measurements:
        result = each.best.result
        if each.java_class and len(classes[result.model]) > 1 and (package := each.java_class.rpartition(".")[0]):
            result.model = f"{package}.{result.model}"
