"""A feature's curve as charts over one time axis: frame time, rate, clock ceiling and memory."""

from collections.abc import Callable, Mapping, Sequence

from dgcloud.gate.wording import figure
from dgcloud.logs.curves import level_ms, opening_of, starts_secs
from dgcloud.report.charts import BOTTOM, LEFT, RIGHT, TOP, Chart, Label, Scale, heat_caption
from dgcloud.schema import metrics
from dgcloud.schema.curves import CurvePoint, FeatureResult
from dgcloud.schema.metrics import Metric

_HEADROOM = 1.15
_STYLES = ("series-1", "series-2", "series-3", "series-4")
_LABEL_HEIGHT = 11

_Reading = Callable[[CurvePoint], float | None]


def curve_charts(feature: FeatureResult, bounds: Mapping[str, float]) -> list[Chart]:
    """`bounds` are the budgets that judged it, by their keys."""
    if not feature.curve:
        return []
    budgets = {metric: bounds[str(metric.budget)] for metric in metrics.METRICS if metric.budget in bounds}
    charts = (_frame_time(feature, budgets), _rate(feature, budgets), _ceiling(feature), _memory(feature))
    return [chart for chart in charts if chart]


def _frame_time(feature: FeatureResult, budgets: Mapping[Metric, float]) -> Chart:
    curve = feature.curve
    limits = {}
    if feature.fps:
        limits[f"{feature.fps:g} fps"] = 1000 / feature.fps
    for metric, name in ((metrics.MEDIAN, "median"), (metrics.P99, "p99")):
        if metric in budgets:
            limits[f"{name} budget"] = budgets[metric]
    if (percent := budgets.get(metrics.SLOWDOWN)) is not None:
        limits[f"{percent:+g}% budget"] = level_ms(curve, 0, opening_of(feature.secs)) * (1 + percent / 100)
    slowest_ms = max(point.median_ms for point in [*curve, *feature.baseline_curve])
    # One stall would flatten the rest, so the p99 may leave the chart.
    top_ms = max(slowest_ms, min(max(point.p99_ms for point in curve), 2 * slowest_ms))
    plot = _Plot("Frame time", feature, "ms", top_ms, limits)
    plot.line("p99", "series-2", curve, lambda point: point.p99_ms)
    plot.line("baseline", "series-3", feature.baseline_curve, lambda point: point.median_ms)
    plot.line("median", "series-1", curve, lambda point: point.median_ms)
    plot.chart.caption = heat_caption([point.thermal_status for point in curve])
    return plot.chart


def _rate(feature: FeatureResult, budgets: Mapping[Metric, float]) -> Chart:
    curve = feature.curve
    rates = {}
    for start_secs, point in zip(starts_secs(curve), curve, strict=True):
        rates[point.end_secs] = point.frames / (point.end_secs - start_secs) if point.end_secs > start_secs else 0
    least = budgets.get(metrics.ACHIEVED_FPS)
    plot = _Plot(
        "Achieved rate", feature, "fps", max(feature.fps or 0, *rates.values()), {"budget": least} if least else {}
    )
    plot.line("", "series-1", curve, lambda point: rates[point.end_secs])
    frames, missed = sum(point.frames for point in curve), sum(point.missed for point in curve)
    plot.chart.caption = "With no fps set, the frames ran flat out."
    if feature.fps:
        plot.chart.caption = f"{missed:,} of {frames + missed:,} frames were missed."
    if (most := budgets.get(metrics.MISSED_FRAMES)) is not None:
        plot.chart.caption += f" The budget is {most:g}%."
    return plot.chart


def _ceiling(feature: FeatureResult) -> Chart | None:
    clusters = max(len(point.clock_ceilings or ()) for point in feature.curve)
    if not clusters:
        return None
    plot = _Plot("Clock ceiling", feature, "%", 100, {})
    for cluster in range(clusters):
        plot.line(f"cluster {cluster + 1}", _STYLES[cluster % len(_STYLES)], feature.curve, _ceiling_of(cluster))
    plot.chart.caption = "The highest clock that each cluster of cores was allowed, as a share of its fastest."
    return plot.chart


def _ceiling_of(cluster: int) -> _Reading:
    def read(point: CurvePoint) -> float | None:
        ceilings = point.clock_ceilings or []
        return 100 * ceilings[cluster] if cluster < len(ceilings) else None

    return read


def _memory(feature: FeatureResult) -> Chart | None:
    def megabytes(point: CurvePoint) -> float | None:
        return point.rss_bytes and point.rss_bytes / metrics.BYTES_PER_MB

    most_mb = max(megabytes(point) or 0 for point in feature.curve)
    if not most_mb:
        return None
    plot = _Plot("Memory", feature, "MB", most_mb, {})
    plot.line("", "series-1", feature.curve, megabytes)
    plot.chart.caption = "The whole process's resident set."
    return plot.chart


class _Plot:
    """A chart from zero, over the length that was asked for, and hatched where the device was hot."""

    def __init__(self, title: str, feature: FeatureResult, unit: str, top: float, limits: Mapping[str, float]) -> None:
        """`limits` are level lines, by their labels. One that is far above the curve is left out."""
        curve = feature.curve
        limits = {name: value for name, value in limits.items() if value <= 4 * top}
        top = max([top, *limits.values()])
        self._x = Scale(0, max(feature.secs, curve[-1].end_secs), LEFT, RIGHT)
        self._y = Scale(0, top * _HEADROOM, BOTTOM, TOP)
        hot = [
            f"M{self._x(start_secs)} {TOP}H{self._x(point.end_secs)}V{BOTTOM}H{self._x(start_secs)}z"
            for start_secs, point in zip(starts_secs(curve), curve, strict=True)
            if point.thermal_status
        ]
        self.chart = Chart(title, "", [("hot", "".join(hot)), ("axis", f"M{LEFT} {TOP}V{BOTTOM}H{RIGHT}")])
        self.chart.labels = [
            Label(LEFT - 4, self._y(top) + 4, figure(top), "end"),
            Label(LEFT - 4, (self._y(top) + BOTTOM) / 2 + 4, unit, "end"),
            Label(LEFT - 4, BOTTOM + 2, "0", "end"),
            Label(LEFT, 135, "0 s", "start"),
            Label(RIGHT, 135, f"{feature.secs:g} s", "end"),
        ]
        self._add_limits(limits)

    def line(self, name: str, style: str, curve: Sequence[CurvePoint], read: _Reading) -> None:
        """Draws each window's value level across the window, so that a step looks like one."""
        places = []
        for start_secs, point in zip(starts_secs(curve), curve, strict=False):
            if (value := read(point)) is not None:
                places.append(f"{self._x(start_secs)} {self._y(value)}H{self._x(point.end_secs)}")
        if places:
            self.chart.shapes.append((f"line {style}", "M" + "L".join(places)))
            if name:
                self.chart.legend.append((style, name))

    def _add_limits(self, limits: Mapping[str, float]) -> None:
        """Labels that would overlap are moved along their lines."""
        last_y, column = None, 0
        for name, value in sorted(limits.items(), key=lambda item: item[1]):
            y = self._y(value)
            column = (column + 1) % 3 if last_y is not None and last_y - y < _LABEL_HEIGHT else 0
            self.chart.shapes.append(("limit", f"M{LEFT} {y}H{RIGHT}"))
            self.chart.labels.append(Label(LEFT + 4 + column * (RIGHT - LEFT) / 3, y - 3, name, "start"))
            last_y = y
