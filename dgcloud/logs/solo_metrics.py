"""Figures of a timed loop that its median hides: the tail, the cost of every step, and a leak."""

from collections.abc import Sequence
from statistics import fmean, median

from dgcloud.logs.figures import percentile
from dgcloud.schema.metrics import ALL_STEPS, BYTES_PER_KB, LEAK, TAIL
from dgcloud.schema.results import Result, TimelinePoint

TAIL_PERCENTILE = 95
_FEWEST_TAIL_SAMPLES = 20
_FEWEST_LEAK_WINDOWS = 5


def solo_metrics(result: Result) -> dict[str, float]:
    """Computes the metrics that the result has enough samples for."""
    metrics = {}
    if len(result.samples_ms) >= _FEWEST_TAIL_SAMPLES:
        metrics[TAIL.name] = percentile(sorted(result.samples_ms), TAIL_PERCENTILE)
    if (all_steps_ms := _all_steps_ms(result)) is not None:
        metrics[ALL_STEPS.name] = all_steps_ms
    if (leak_bytes := _leak_bytes(result.timeline)) is not None:
        metrics[LEAK.name] = leak_bytes / BYTES_PER_KB
    return metrics


def _all_steps_ms(result: Result) -> float | None:
    """The mean of each step's median, which a slow step moves and a disturbance does not."""
    steps = result.work.timed_steps if result.work else 1
    if steps == 1 or len(result.samples_ms) < steps or result.latency_ms is None:
        return None
    if "sampled" in result.flags:  # The samples no longer follow the steps, and are very many.
        return result.latency_ms.mean
    return fmean(median(result.samples_ms[step::steps]) for step in range(steps))


def _leak_bytes(timeline: Sequence[TimelinePoint]) -> float | None:
    """The growth for each inference, in the half of the loop that grew less. A single jump is no leak."""
    if len(timeline) < _FEWEST_LEAK_WINDOWS or any(window.rss_bytes is None for window in timeline):
        return None
    middle = len(timeline) // 2
    return max(0, min(_growth_bytes(timeline[: middle + 1]), _growth_bytes(timeline[middle:])))


def _growth_bytes(windows: Sequence[TimelinePoint]) -> float:
    inferences = sum(window.count for window in windows[1:])
    return ((windows[-1].rss_bytes or 0) - (windows[0].rss_bytes or 0)) / max(1, inferences)
