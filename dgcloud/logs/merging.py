"""One result for each measurement, however many of a tool's outputs tell of it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from dgcloud.logs.delegation import ran_elsewhere
from dgcloud.logs.figures import overlay
from dgcloud.logs.findings import UNNAMED, ImportedResult
from dgcloud.logs.importers.androidx import comparable
from dgcloud.schema.results import Result
from dgcloud.schema.work import Work, work_changes

_MOST_EXACT_FIRST = ("json", "bundle", "logcat", "console", "log", "csv", "sweep", "report", "stats")
_CHANNELS_THAT_NAME_SCENARIOS = ("csv", "sweep", "report")
_FLOAT_ERROR = 1e-9


@dataclass
class _Measurement:
    best: ImportedResult
    """From the most exact channel. What the others add is copied into it."""
    position: int
    channels: set[str]
    java_class: str | None


def merge(imports: Sequence[ImportedResult]) -> list[Result]:
    """Merges copies of one measurement, keeping the order.

    Nothing is pooled: two are one only where their figures agree.
    """
    measurements = []
    by_tool_and_metric: dict[tuple[str | None, str], list[_Measurement]] = defaultdict(list)
    ranked = sorted(enumerate(imports), key=lambda numbered: _MOST_EXACT_FIRST.index(numbered[1].channel))
    for position, imported in ranked:
        result = imported.result
        known = by_tool_and_metric[result.conditions.harness, comparable(result.metric or "")]
        java_class = imported.test.java_class if imported.test else None
        if same := _find_same(known, imported):
            _absorb(same.best.result, imported)
            same.channels.add(imported.channel)
            same.java_class = same.java_class or java_class
        else:
            measurement = _Measurement(imported, position, {imported.channel}, java_class)
            known.append(measurement)
            measurements.append(measurement)
    measurements.sort(key=lambda measurement: measurement.position)
    _tell_packages_apart(measurements)
    return [measurement.best.result for measurement in measurements]


def _find_same(known: Sequence[_Measurement], imported: ImportedResult) -> _Measurement | None:
    # Channels come one after another, so if the first is of this channel, all are. This spares a long search.
    if not known or known[0].best.channel == imported.channel:
        return None
    for measurement in known:
        if imported.channel not in measurement.channels and _is_same(measurement.best, imported):
            return measurement
    return None


def _is_same(best: ImportedResult, imported: ImportedResult) -> bool:
    one, other = best.result, imported.result
    if one.latency_ms is None or other.latency_ms is None:
        is_same_failure = one.status == other.status and one.source == other.source
        return is_same_failure and _same_backend(one, other) and _same_work(best, imported)
    if not _figures_agree(one, other, max(best.rounding_ms, imported.rounding_ms)):
        return False
    if not _same_work(best, imported):
        return False
    return UNNAMED in (one.model, other.model) or comparable(one.model) == comparable(other.model)


def _figures_agree(one: Result, other: Result, rounding_ms: float) -> bool:
    """Whether they share at least one figure, and none that they share differs."""
    names = ("min", "median") if one.metric else ("mean",)
    share_one = False
    for name in names:
        first = getattr(one.latency_ms, name)
        second = getattr(other.latency_ms, name)
        if first is None or second is None:
            continue
        if abs(first - second) > rounding_ms + _FLOAT_ERROR * abs(first):
            return False
        share_one = True
    return share_one


def _same_backend(one: Result, other: Result) -> bool:
    """Whether two results may be from one back end.

    A log may not show all of the settings that a report's scenario names.
    """
    if not one.scenario or not other.scenario:
        return True
    return one.scenario.partition("_")[0] == other.scenario.partition("_")[0]


def _same_work(one: ImportedResult, other: ImportedResult) -> bool:
    """Whether two results may be of the same work.

    What a log leaves unsaid is no evidence against figures that agree, since logcat drops lines.
    """
    return not work_changes(one.printed_work or one.result.work, other.printed_work or other.result.work)


def _absorb(result: Result, imported: ImportedResult) -> None:
    other = imported.result
    if result.latency_ms and other.latency_ms:
        result.latency_ms = overlay(other.latency_ms, result.latency_ms)
    if result.model == UNNAMED:
        result.model = other.model
    ran_as_asked = result.backend is None or not ran_elsewhere(result.backend)
    if imported.channel in _CHANNELS_THAT_NAME_SCENARIOS and ran_as_asked:
        result.scenario = other.scenario
    if other.work:
        result.work = _combined_work(result.work or Work(), other.work, ran_as_asked=ran_as_asked)
    for name in ("device", "samples_ms", "memory", "model_size_bytes", "load_ms"):
        if getattr(result, name) in (None, []):
            setattr(result, name, getattr(other, name))
    result.flags = list(dict.fromkeys(result.flags + other.flags))


def _combined_work(own: Work, other: Work, *, ran_as_asked: bool) -> Work:
    """Joins two descriptions of the work.

    After a fall-back, the settings that a report's scenario names are not those that the model ran with.
    """
    settings = dict(own.settings)
    if ran_as_asked:
        settings |= other.settings
    elif "ran_as" in other.settings:
        settings["ran_as"] = other.settings["ran_as"]
    return Work(inputs=own.inputs or other.inputs, settings=settings)


def _tell_packages_apart(measurements: Sequence[_Measurement]) -> None:
    """Adds the package to names that clash.

    A name has its package only where it needs it, because the console never shows one.
    """
    classes: dict[str, set[str]] = defaultdict(set)
    for measurement in measurements:
        if measurement.java_class:
            classes[measurement.best.result.model].add(measurement.java_class)
    for measurement in measurements:
        result = measurement.best.result
        package = (measurement.java_class or "").rpartition(".")[0]
        if package and len(classes[result.model]) > 1:
            result.model = f"{package}.{result.model}"
