"""Units, and the statistics of a series of times."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Literal

from dgcloud.schema.results import Flag, Latency

Unit = Literal["ns", "us", "ms", "s"]

# A figure as C++ and Java print it. It is bounded so that it stays finite, even when squared.
NUMBER = r"-?\d{1,20}(?:\.\d{1,30})?(?:[eE][-+]?\d{1,2})?(?!\d)"
LARGEST_FIGURE = 1e120
NS_PER_MS = 1e6

# A hot phone doubles its latency, while the ends of a steady series lie within a few percent.
DRIFT_RATIO = 1.25
_DRIFT_MIN_SAMPLES = 8

_EXPONENTS = {"ns": -6, "us": -3, "ms": 0, "s": 3}


def to_ms(figure: str | float, unit: Unit) -> float:
    """Moves the decimal point, because dividing a float would turn 24077.3 us into 24.077299999999997 ms."""
    return float(Decimal(str(figure)).scaleb(_EXPONENTS[unit]))


def stated_ms(figure: str | float | None, unit: Unit) -> float | None:
    return None if figure is None else to_ms(figure, unit)


def percentile(ordered: Sequence[float], percent: float) -> float:
    """Interpolates linearly between neighbours, as numpy and androidx do."""
    index, fraction = divmod((len(ordered) - 1) * percent / 100, 1)
    low = ordered[int(index)]
    if not fraction:
        return low
    high = ordered[int(index) + 1]
    return low + (high - low) * fraction


def median(values: Sequence[float]) -> float | None:
    return percentile(sorted(values), 50) if values else None


def latency_of(samples_ms: Sequence[float]) -> Latency:
    if not samples_ms:
        return Latency()
    ordered = sorted(samples_ms)
    count = len(ordered)
    mean = math.fsum(ordered) / count
    squared_error = math.fsum((sample - mean) ** 2 for sample in ordered)
    return Latency(
        count=count,
        min=ordered[0],
        median=percentile(ordered, 50),
        mean=mean,
        p90=percentile(ordered, 90),
        max=ordered[-1],
        stddev=math.sqrt(squared_error / (count - 1)) if count > 1 else None,
    )


def overlay(latency: Latency, better: Latency) -> Latency:
    """`latency`, but with every figure that `better` has."""
    return latency.model_copy(update=better.model_dump(exclude_none=True))


def drift_flags(samples_ms: Sequence[float]) -> list[Flag]:
    """Compares the first and the last quarter: their medians must be far apart, and their middle halves too."""
    if len(samples_ms) < _DRIFT_MIN_SAMPLES:
        return []
    quarter = max(3, len(samples_ms) // 4)
    ends = sorted(samples_ms[:quarter]), sorted(samples_ms[-quarter:])
    fast, slow = sorted(ends, key=lambda end: percentile(end, 50))
    # Whole milliseconds, as DepthGauger has, step by a large ratio when they barely change.
    resolution_ms = 1 if all(sample % 1 == 0 for sample in samples_ms) else 0
    threshold_ms = percentile(fast, 50) * DRIFT_RATIO
    medians_are_far = threshold_ms > 0 and percentile(slow, 50) - resolution_ms > threshold_ms
    middles_are_apart = percentile(slow, 25) > percentile(fast, 75)
    return ["drift"] if medians_are_far and middles_are_apart else []
