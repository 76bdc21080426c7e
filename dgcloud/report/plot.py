"""The geometry of a device's plot of time against agreement. The template turns it into SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from dgcloud.logs.agreement import LARGEST_SNR_DB
from dgcloud.report.charts import Label
from dgcloud.schema.comparison import ComparedSide

WIDTH, NARROW_WIDTH = 720, 360
LEFT, _RIGHT_MARGIN = 96.0, 20.0
_LANE_HEIGHT = 44.0
_SCALE_HEIGHT = 190.0
_LABEL_WIDTH, _LABEL_HEIGHT = 16, 13
_MOST_TICKS, _MOST_NARROW_TICKS = 7, 5
_LEAST_MS = 1e-6
"""A logarithmic axis has no zero."""


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    left: float
    right: float
    """With `left`, the ends of its interval."""
    number: Label
    name: str
    style: str
    """Its CSS classes."""


@dataclass(frozen=True)
class Plot:
    conclusion: str
    width: float
    height: float
    grid: str
    axes: str
    labels: list[Label]
    points: list[Point]
    narrow: "Plot | None" = None
    """The same for a phone's screen, where this one's text would be too small."""


def plot(sides: Sequence[ComparedSide], names: Sequence[str], tones: Sequence[str], conclusion: str) -> Plot | None:
    wide, narrow = (_plot(sides, names, tones, conclusion, width) for width in (WIDTH, NARROW_WIDTH))
    return replace(wide, narrow=narrow) if wide else None


def _plot(
    sides: Sequence[ComparedSide], names: Sequence[str], tones: Sequence[str], conclusion: str, width: int
) -> Plot | None:
    right = width - _RIGHT_MARGIN
    timed = [(place, side, side.median_ms) for place, side in enumerate(sides) if side.median_ms]
    if len(timed) < 2 or not sides[0].interleaved:
        return None
    spans_ms = [_span_ms(side, median_ms) for _, side, median_ms in timed]
    x, time_ticks = _time_axis(min(low for low, _ in spans_ms), max(high for _, high in spans_ms), right)
    if width < WIDTH and len(time_ticks) > _MOST_NARROW_TICKS:
        time_ticks = time_ticks[:: math.ceil(len(time_ticks) / _MOST_NARROW_TICKS)]
    y, rows, bottom = _agreement_axis([_snr_db(side) for _, side, _ in timed])

    places = [(x(median_ms), y(_snr_db(side))) for _, side, median_ms in timed]
    taken = list(places)
    points = []
    for (place, side, _), at, (low_ms, high_ms) in zip(timed, places, spans_ms, strict=True):
        label_x, label_y = _free_spot(at, taken, width, bottom)
        taken.append((label_x, label_y))
        name = ": ".join(filter(None, (names[place], side.output_fault)))
        style = f"{tones[place]} reference" if side.reference else tones[place]
        points.append(Point(*at, x(low_ms), x(high_ms), Label(label_x, label_y, str(place + 1)), name, style))

    labels = [Label(x(tick), bottom + 16, f"{tick:g}") for tick in time_ticks]
    labels += [Label(LEFT - 8, level + 4, text, "end") for level, text in rows]
    labels.append(Label((LEFT + right) / 2, bottom + 34, "median time, ms"))
    grid = [f"M{x(tick)} 0V{bottom}" for tick in time_ticks] + [f"M{LEFT} {level}H{right}" for level, _ in rows]
    return Plot(conclusion, width, bottom + 42, "".join(grid), f"M{LEFT} 0V{bottom}H{right}", labels, points)


def _snr_db(side: ComparedSide) -> float | None:
    """None where its outputs were not compared."""
    if side.reference:
        return LARGEST_SNR_DB
    return None if side.agreement is None or side.agreement.problem else side.agreement.snr_db


def _span_ms(side: ComparedSide, median_ms: float) -> tuple[float, float]:
    if side.change_percent is None or side.low_percent is None or side.high_percent is None:
        return median_ms, median_ms
    reference_ms = median_ms / (1 + side.change_percent / 100)
    low_ms = max(reference_ms * (1 + side.low_percent / 100), _LEAST_MS)
    return low_ms, reference_ms * (1 + side.high_percent / 100)


def _time_axis(low_ms: float, high_ms: float, right: float) -> tuple[Callable[[float], float], list[float]]:
    """Logarithmic, so that equal ratios are equal distances."""
    padding = max(0.08 * math.log(high_ms / low_ms), 0.05)
    low, high = math.log(low_ms) - padding, math.log(high_ms) + padding

    def x(time_ms: float) -> float:
        return round(LEFT + (math.log(time_ms) - low) / (high - low) * (right - LEFT), 1)

    if high - low < math.log(8):
        return x, _round_numbers(math.exp(low), math.exp(high))
    decades = range(math.floor(low / math.log(10)), math.ceil(high / math.log(10)) + 1)
    steps = (1, 2, 5) if len(decades) <= _MOST_TICKS else (1,)
    ticks = [step * 10.0**decade for decade in decades[:: 1 + len(decades) // (2 * _MOST_TICKS)] for step in steps]
    return x, [tick for tick in ticks if low <= math.log(tick) <= high]


def _agreement_axis(
    snrs_db: Sequence[float | None],
) -> tuple[Callable[[float | None], float], list[tuple[float, str]], float]:
    """From the top: a lane for equal outputs, a scale of decibels, and a lane for outputs that were not compared."""
    scaled = [snr_db for snr_db in snrs_db if snr_db is not None and snr_db < LARGEST_SNR_DB]
    low_db, high_db = min([0, *scaled]), max([*scaled, 0]) + 10
    scale_top = 1.25 * _LANE_HEIGHT
    scale_bottom = scale_top + (_SCALE_HEIGHT if scaled else 0)
    bottom = scale_bottom + (1.25 * _LANE_HEIGHT if None in snrs_db else 14)

    def y(snr_db: float | None) -> float:
        if snr_db is None:
            return bottom - _LANE_HEIGHT / 2
        if snr_db >= LARGEST_SNR_DB:
            return 0.7 * _LANE_HEIGHT
        return round(scale_bottom - (snr_db - low_db) / (high_db - low_db) * _SCALE_HEIGHT, 1)

    rows = [(y(LARGEST_SNR_DB), "equal outputs")]
    if scaled:
        rows += [(y(tick), f"SNR {tick:g} dB") for tick in _round_numbers(low_db, high_db)]
    if None in snrs_db:
        rows.append((y(None), "not compared"))
    return y, rows, bottom


def _round_numbers(low: float, high: float) -> list[float]:
    least_step = (high - low) / _MOST_TICKS
    unit = 10.0 ** math.floor(math.log10(least_step))
    step = next(factor * unit for factor in (1, 2, 5, 10) if factor * unit >= least_step)
    return [count * step for count in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _free_spot(
    at: tuple[float, float], taken: Sequence[tuple[float, float]], width: int, bottom: float
) -> tuple[float, float]:
    """For a point's number: the nearest place that covers no point and no other number."""
    steps = [(across, down) for across in range(-6, 7) for down in range(-3, 4) if down]
    steps.sort(key=lambda step: (abs(step[0]) + 1.2 * abs(step[1]), step[1] > 0))
    spots = [
        (round(at[0] + across * (_LABEL_WIDTH + 1), 1), at[1] + down * (_LABEL_HEIGHT + 1)) for across, down in steps
    ]
    for x, y in spots:
        inside = LEFT + _LABEL_WIDTH / 2 < x < width - _LABEL_WIDTH / 2 and _LABEL_HEIGHT / 2 < y < bottom - 6
        if inside and all(abs(x - other[0]) >= _LABEL_WIDTH or abs(y - other[1]) >= _LABEL_HEIGHT for other in taken):
            return x, y
    return spots[0]
