"""A feature's figures, from the windows of one sustained run."""

import itertools
import math
from collections.abc import Sequence
from statistics import fmean, median

from dgcloud.logs.figures import NS_PER_MS
from dgcloud.schema import metrics
from dgcloud.schema.curves import CurvePoint
from dgcloud.schema.frames import STRETCHES, FeatureFacts
from dgcloud.schema.records import FrameWindow, PhoneState
from dgcloud.schema.results import Latency

OPENING_SECS = 60
TREND_SECS = 60
"""In a shorter run, a few megabytes of garbage would read as a steep trend."""
LOSS_RATIO = 1.1
LOSS_WINDOWS = 3
"""A loss must last so many windows. A shorter one is a disturbance."""
_RATE_DIGITS = 4
"""A rate that is held must read as the asked one, though the last frame may end a moment late."""

_Bucket = tuple[float, int]
"""A mean frame time in milliseconds, and how many frames took about that long."""


def curve_of(windows: Sequence[FrameWindow]) -> list[CurvePoint]:
    points = []
    for window in windows:
        buckets = _buckets([window])
        points.append(
            CurvePoint(
                end_secs=window.end_ms / 1000,
                frames=sum(window.counts),
                missed=window.missed,
                median_ms=_percentile(buckets, 50),
                p99_ms=_percentile(buckets, 99),
                **window.model_dump(include=set(PhoneState.model_fields)),
            )
        )
    return points


def frame_times(windows: Sequence[FrameWindow]) -> Latency:
    """Summarises the frames' times. The count and the mean are exact. The rest are within a bucket's width."""
    buckets = _buckets(windows)
    count = sum(frames for _, frames in buckets)
    mean_ms = sum(time_ms * frames for time_ms, frames in buckets) / count
    squared_error = sum((time_ms - mean_ms) ** 2 * frames for time_ms, frames in buckets)
    return Latency(
        count=count,
        min=buckets[0][0],
        median=_percentile(buckets, 50),
        mean=mean_ms,
        p90=_percentile(buckets, 90),
        max=buckets[-1][0],
        stddev=math.sqrt(squared_error / (count - 1)) if count > 1 else None,
    )


def sustained_metrics(windows: Sequence[FrameWindow], facts: FeatureFacts) -> dict[str, float]:
    """Computes the metrics that a whole run has enough windows for."""
    curve = curve_of(windows)
    frames, missed = sum(point.frames for point in curve), sum(point.missed for point in curve)
    length_secs = curve[-1].end_secs
    figures = {
        metrics.P99.name: _percentile(_buckets(windows), 99),
        metrics.ACHIEVED_FPS.name: float(f"{frames / length_secs:.{_RATE_DIGITS}g}"),
    }
    if facts.fps:
        figures[metrics.MISSED_FRAMES.name] = 100 * missed / (frames + missed)
    if len(curve) < STRETCHES:
        return figures
    opening_secs = opening_of(facts.secs)
    opening_ms = level_ms(curve, 0, opening_secs)
    last_third_ms = level_ms(curve, length_secs * 2 / 3, length_secs)
    figures[metrics.SLOWDOWN.name] = 100 * (last_third_ms / opening_ms - 1)
    loss_secs = _loss_secs(curve, LOSS_RATIO * opening_ms)
    figures[metrics.STEADY_TIME.name] = facts.secs if loss_secs is None else loss_secs
    trend = _memory_trend([point for point in curve if point.end_secs >= opening_secs])
    if trend is not None and facts.secs >= TREND_SECS:
        figures[metrics.MEMORY_TREND.name] = trend
    return figures


def opening_of(secs: float) -> float:
    """The seconds that later frames are held against: the first minute, or the first third of a short run."""
    return min(OPENING_SECS, secs / 3)


def level_ms(curve: Sequence[CurvePoint], from_secs: float, to_secs: float) -> float:
    """Averages the windows' medians over a stretch of time, so that a step moves the level in proportion."""
    shares_secs = []
    for start_secs, point in zip(starts_secs(curve), curve, strict=True):
        shares_secs.append(max(0.0, min(point.end_secs, to_secs) - max(start_secs, from_secs)))
    return fmean(_without_spikes([point.median_ms for point in curve]), shares_secs)


def stretch_levels_ms(curve: Sequence[CurvePoint]) -> list[float]:
    """Cuts the run into equal stretches. Neighbouring windows are too alike to count as separate samples."""
    count = min(STRETCHES, len(curve))
    width_secs = curve[-1].end_secs / count
    return [level_ms(curve, place * width_secs, (place + 1) * width_secs) for place in range(count)]


def starts_secs(curve: Sequence[CurvePoint]) -> list[float]:
    return [0.0, *(point.end_secs for point in curve[:-1])]


def _without_spikes(values: Sequence[float]) -> Sequence[float]:
    """Takes the median of each three neighbours, which keeps a step. One long stall may be a window's only frame."""
    if len(values) < STRETCHES:
        return values
    inner = [median(values[place : place + 3]) for place in range(len(values) - 2)]
    return [inner[0], *inner, inner[-1]]


def _buckets(windows: Sequence[FrameWindow]) -> list[_Bucket]:
    buckets = []
    for window in windows:
        for count, sum_ns in zip(window.counts, window.sums_ns, strict=True):
            buckets.append((max(1, sum_ns / count) / NS_PER_MS, count))
    return sorted(buckets)


def _percentile(buckets: Sequence[_Bucket], percent: float) -> float:
    """The least time that so many percent of the frames kept to."""
    rank = percent * sum(frames for _, frames in buckets) / 100
    seen = 0
    for time_ms, frames in buckets:
        seen += frames
        if seen >= rank:
            return time_ms
    return buckets[-1][0]


def _loss_secs(curve: Sequence[CurvePoint], limit_ms: float) -> float | None:
    """When the first lasting loss began."""
    starts = starts_secs(curve)
    for place in range(len(curve) - LOSS_WINDOWS + 1):
        if all(point.median_ms >= limit_ms for point in curve[place : place + LOSS_WINDOWS]):
            return starts[place]
    return None


def _memory_trend(curve: Sequence[CurvePoint]) -> float | None:
    """MB a minute: the median slope between any two windows, which a collector's rises and falls hardly move."""
    readings = [(point.end_secs / 60, point.rss_bytes) for point in curve if point.rss_bytes is not None]
    slopes = []
    for (first_mins, first_bytes), (second_mins, second_bytes) in itertools.combinations(readings, 2):
        if second_mins > first_mins:
            slopes.append((second_bytes - first_bytes) / (second_mins - first_mins))
    return median(slopes) / metrics.BYTES_PER_MB if slopes else None
