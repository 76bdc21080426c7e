"""What all of androidx.benchmark's outputs share: how metrics and warnings are named."""

import re

from dgcloud.logs.figures import Unit
from dgcloud.schema.results import Conditions, Flag, Latency, Result

HARNESS = "androidx.benchmark"
MICRO_METRIC = "timeNs"

# A suppressed error is put before the name of the test, and before each key of its bundle.
_WARNING = r"EMULATOR|DEBUGGABLE|LOW-BATTERY|ACTIVITY-MISSING|UNLOCKED|ENG-BUILD|CODE-COVERAGE|PROFILED|[A-Z]+-[A-Z-]+"
WARNINGS = re.compile(rf"(?<![^._])(?:(?:{_WARNING}|SIMPLEPERF)_)+")
_FLAGS: dict[str, Flag] = {
    "EMULATOR": "emulator",
    "DEBUGGABLE": "debuggable",
    "LOW-BATTERY": "low_battery",
    "ACTIVITY-MISSING": "background",
}
_UNITS: dict[str, Unit] = {"Ns": "ns", "Us": "us", "Ms": "ms"}


def unit_of(metric: str) -> Unit | None:
    """Returns a metric's unit of time. None for what is not a time, such as a count of allocations or frames."""
    return _UNITS.get(metric[-2:])


def measured(name: str, metric: str, latency: Latency) -> Result:
    """The result of a test, with a flag for each suppressed error in its name."""
    warnings = "".join(WARNINGS.findall(name))
    return Result(
        model=name,
        scenario=None,
        device=None,
        status="ok",
        metric=metric,
        latency_ms=latency,
        conditions=Conditions(harness=HARNESS),
        flags=[flag for warning, flag in _FLAGS.items() if warning in warnings],
    )


def comparable(name: str) -> str:
    """A test's or a metric's name without what differs between outputs, such as `=` that JSON writes as `_`."""
    return re.sub(r"[\W_]", "", WARNINGS.sub("", name)).casefold()
