"""The geometry of the HTML report's charts. The template turns it into SVG, and does all the escaping."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from dgcloud.gate.wording import figure
from dgcloud.logs.figures import NS_PER_MS, percentile
from dgcloud.report.wording import step
from dgcloud.schema.results import Result
from dgcloud.schema.trends import Trend

# Inside a view box of 320 by 140.
LEFT, RIGHT, TOP, BOTTOM = 44.0, 310.0, 16.0, 118.0
BINS = 30
THERMAL_NAMES = ("none", "light", "moderate", "severe", "critical", "emergency", "shutdown")


@dataclass(frozen=True)
class Label:
    x: float
    y: float
    text: str
    anchor: str = "middle"


@dataclass
class Chart:
    title: str
    caption: str
    shapes: list[tuple[str, str]] = field(default_factory=list)
    """A CSS class and a path, in drawing order."""
    labels: list[Label] = field(default_factory=list)
    legend: list[tuple[str, str]] = field(default_factory=list)
    """The CSS class and the name of each line, where a chart may have several."""


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(self.start + min(1.0, max(0.0, share)) * (self.end - self.start), 1)


def distribution(result: Result) -> Chart | None:
    """With a baseline, the two models' interleaved samples back to back; else the cell's own."""
    blocks = [block for pairs in result.pairs for block in pairs.blocks]
    baseline = sorted(took / NS_PER_MS for block in blocks for slot in block.baseline_ns for took in slot)
    candidate = sorted(took / NS_PER_MS for block in blocks for slot in block.candidate_ns for took in slot)
    candidate = candidate or sorted(result.samples_ms)
    if len(candidate) < 2:
        return None
    both = sorted(baseline + candidate)
    # One outlier would squeeze everything else into a single bar.
    x = Scale(both[0], max(percentile(series, 98) for series in (baseline, candidate) if series), 12, RIGHT)
    axis = (TOP + BOTTOM) / 2 if baseline else BOTTOM
    up, down = _histogram(candidate, x), _histogram(baseline, x)
    tallest = max(up + down)
    chart = Chart("Distribution", f"{len(candidate):,} samples. The slowest 2% are counted in the last bar.")
    chart.shapes = [("fill", _bars(up, tallest, x, axis, TOP)), ("axis", f"M{x.start} {axis}H{x.end}")]
    name = "candidate, median" if baseline else "median"
    chart.labels = [Label(x.end, 11, f"{name} {figure(percentile(candidate, 50))} ms", "end")]
    chart.shapes.append(("median", f"M{x(percentile(candidate, 50))} {TOP}V{axis}"))
    if baseline:
        chart.title = "Candidate (above) and baseline (below)"
        chart.shapes += [("outline", _bars(down, tallest, x, axis, BOTTOM - 8))]
        chart.shapes += [("median", f"M{x(percentile(baseline, 50))} {axis}V{BOTTOM - 8}")]
        chart.labels.append(Label(x.end, BOTTOM + 3, f"baseline, median {figure(percentile(baseline, 50))} ms", "end"))
    chart.labels += [
        Label(x.start, 135, f"{figure(x.low)} ms", "start"),
        Label(x.end, 135, f"{figure(x.high)} ms", "end"),
    ]
    return chart


def timeline(result: Result) -> Chart | None:
    points = result.timeline
    if len(points) < 2:
        return None
    x = Scale(0, points[-1].end_secs, LEFT, RIGHT)
    chart, y = _line_chart("Latency over time", [point.mean_ms for point in points])
    starts = [0.0, *(point.end_secs for point in points)]
    hot = [(x(start), x(point.end_secs)) for start, point in zip(starts, points, strict=False) if point.thermal_status]
    chart.shapes.insert(0, ("hot", "".join(f"M{left} {TOP}H{right}V{BOTTOM}H{left}z" for left, right in hot)))
    chart.shapes.append(("line", "M" + "L".join(f"{x(point.end_secs)} {y(point.mean_ms)}" for point in points)))
    chart.labels += [Label(LEFT, 135, "0 s", "start"), Label(RIGHT, 135, f"{figure(points[-1].end_secs)} s", "end")]
    chart.caption = heat_caption([point.thermal_status for point in points])
    return chart


def heat_caption(thermal_statuses: Sequence[int | None]) -> str:
    known = [status for status in thermal_statuses if status is not None]
    if any(known):
        return f"Hatched while throttled; the worst thermal status was {THERMAL_NAMES[min(max(known), 6)]}."
    return "Thermal status: none throughout." if known else "The thermal status is not known."


def speed_by_depth(result: Result) -> Chart | None:
    points = result.generation.speed_by_depth if result.generation else []
    if len(points) < 2:
        return None
    x = Scale(points[0].depth, points[-1].depth, LEFT + 4, RIGHT - 4)
    chart, y = _line_chart("Decode speed against depth", [point.tokens_per_sec for point in points], "tok/s")
    chart.shapes.append(("line", "M" + "L".join(f"{x(point.depth)} {y(point.tokens_per_sec)}" for point in points)))
    chart.labels += [Label(LEFT, 135, f"{x.low:.0f}", "start"), Label(RIGHT, 135, f"{x.high:.0f} tokens", "end")]
    chart.caption = "Depth is the number of tokens in the cache."
    return chart


def trend(history: Trend | None) -> Chart | None:
    points = history.comparable if history else []
    if len(points) < 2:
        return None
    x = Scale(0, len(points) - 1, LEFT + 4, RIGHT - 4)
    chart, y = _line_chart(f"Median over {len(points)} runs", [point.value for point in points])
    places = [f"{x(index)} {y(point.value)}" for index, point in enumerate(points)]
    steps = [(x(index), point) for index, point in enumerate(points) if point.step_percent is not None]
    chart.shapes += [("line", "M" + "L".join(places)), ("dots", "".join(f"M{place}h0" for place in places))]
    chart.shapes += [("median", f"M{at} {TOP}V{BOTTOM}") for at, _ in steps]
    chart.labels += [Label(min(at, RIGHT - 14), 11, f"{point.step_percent:+.0f}%") for at, point in steps]
    first, last = ((point.created_at or point.run_id)[:10] for point in (points[0], points[-1]))
    chart.labels += [Label(LEFT, 135, first, "start"), Label(RIGHT, 135, last, "end")]
    told = (f"A step of {step(point)}." for _, point in steps)
    chart.caption = " ".join(told) or "No step."
    return chart


def _line_chart(title: str, values: Sequence[float], unit: str = "ms") -> tuple[Chart, Scale]:
    # At least a tenth of the level is shown, so that a flat line looks flat.
    margin = max(0.0, 0.1 * max(values) - (max(values) - min(values))) / 2
    y = Scale(min(values) - margin, max(values) + margin, BOTTOM - 3, TOP + 3)
    labels = [Label(LEFT - 4, y(value) + 4, figure(value), "end") for value in (y.low, y.high)]
    labels.append(Label(LEFT - 4, (TOP + BOTTOM) / 2 + 4, unit, "end"))
    return Chart(title, "", [("axis", f"M{LEFT} {TOP}V{BOTTOM}H{RIGHT}")], labels), y


def _histogram(values: Sequence[float], x: Scale) -> list[float]:
    """The share of the sorted values in each bin."""
    if x.high <= x.low:
        return [float(bool(values) and index == BINS // 2) for index in range(BINS)]
    inner_edges = (x.low + (x.high - x.low) * index / BINS for index in range(1, BINS))
    places = [0, *(bisect_left(values, edge) for edge in inner_edges), len(values)]
    return [(end - start) / max(1, len(values)) for start, end in pairwise(places)]


def _bars(shares: Sequence[float], tallest: float, x: Scale, axis: float, reach: float) -> str:
    edges = [x.start + (x.end - x.start) * index / BINS for index in range(BINS + 1)]
    return "".join(
        f"M{left + 0.7:.1f} {axis}V{axis + (reach - axis) * share / tallest:.1f}H{right - 0.7:.1f}V{axis}z"
        for (left, right), share in zip(pairwise(edges), shares, strict=True)
        if share
    )
