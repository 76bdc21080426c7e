"""Time against size, for the cells of a sweep."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from dgcloud.gate.wording import figure, some
from dgcloud.report.charts import BOTTOM, LEFT, RIGHT, TOP, Chart, Label, Scale
from dgcloud.schema.sweeps import sizes_text

HEADING = "Time against size"
LINES_A_CHART = 4
"""As many as the style sheet tells apart."""
_LOGARITHMIC_SPAN = 10
_DIGIT_WIDTH = 7


@dataclass(frozen=True)
class Point:
    title: str
    """Points with one title share a chart."""
    series: str
    sizes: dict[str, int]
    time_ms: float | None
    first_token_ms: float | None = None
    """For a generation, whose `time_ms` is a token's and says little of the prompt."""


_Line = dict[int, float | None]
"""Milliseconds by size."""


def against_size(points: Sequence[Point]) -> list[Chart]:
    """The name with the most sizes runs along the axis. Each size of any other name gets a line."""
    by_title: dict[tuple[str, frozenset[str]], list[Point]] = defaultdict(list)
    for point in points:
        by_title[point.title, frozenset(point.sizes)].append(point)
    charts = []
    for (title, names), own in by_title.items():
        counts = {name: len({point.sizes[name] for point in own}) for name in sorted(names)}
        along = max(counts, key=counts.__getitem__)
        if counts[along] < 2 or not any(point.time_ms for point in own):
            continue
        by_first_token = along == "prompt_tokens" and any(point.first_token_ms for point in own)
        lines: dict[str, _Line] = defaultdict(dict)
        for point in own:
            others = sizes_text({name: size for name, size in point.sizes.items() if name != along})
            line = lines[", ".join(filter(None, (point.series, others)))]
            line[point.sizes[along]] = point.first_token_ms if by_first_token else point.time_ms
        plotted = "First token" if by_first_token else "Median"
        charts += _charts(title, f"{plotted} ms against {along}", lines)
    return charts


def _charts(title: str, caption: str, lines: dict[str, _Line]) -> list[Chart]:
    """Lines that need several charts share their scales."""
    sizes = sorted({size for line in lines.values() for size in line})
    times_ms = [time_ms for line in lines.values() for time_ms in line.values() if time_ms]
    plane = _Plane(sizes, times_ms)
    names = list(lines)
    charts = []
    for start in range(0, len(names), LINES_A_CHART):
        chart = Chart(title, f"{caption}{plane.remark}.", plane.shapes(), plane.labels())
        lacking = []
        for number, name in enumerate(names[start : start + LINES_A_CHART], 1):
            line, dots = plane.paths(lines[name])
            chart.shapes += [(f"line series-{number}", line), (f"dots series-{number}", dots)]
            chart.legend.append((f"series-{number}", name))
            lacking += [f"{name} at {size:,}" for size, time_ms in lines[name].items() if not time_ms]
        if lacking:
            chart.caption += f" Not measured: {some(lacking)}."
        charts.append(chart)
    return charts


class _Plane:
    """Both axes are linear from zero or both logarithmic, so that time in proportion to size is a straight line."""

    def __init__(self, sizes: Sequence[int], times_ms: Sequence[float]) -> None:
        self._sizes = sizes
        self._is_logarithmic = sizes[0] > 0 and sizes[-1] >= _LOGARITHMIC_SPAN * sizes[0]
        self.remark = ", on logarithmic axes" if self._is_logarithmic else ""
        high_ms = max(times_ms)
        if self._is_logarithmic:
            low_ms = min(*times_ms, high_ms / 2)  # So that a flat line looks flat.
            self._ticks_ms = [low_ms, math.sqrt(low_ms * high_ms), high_ms]
        else:
            self._ticks_ms = [0, high_ms / 2, high_ms]
        first_size = sizes[0] if self._is_logarithmic else 0
        self._across = Scale(self._level(first_size), self._level(sizes[-1]), LEFT + 8, RIGHT - 12)
        self._up = Scale(self._level(self._ticks_ms[0]), self._level(high_ms), BOTTOM - 5, TOP - 6)

    def shapes(self) -> list[tuple[str, str]]:
        rulings = "".join(f"M{LEFT} {self._y(time_ms)}H{RIGHT}" for time_ms in self._ticks_ms)
        ticks = "".join(f"M{self._x(size)} {BOTTOM}v4" for size in self._sizes)
        return [("ruling", rulings), ("axis", f"M{LEFT} {TOP - 10}V{BOTTOM}H{RIGHT}{ticks}")]

    def labels(self) -> list[Label]:
        labels = [Label(LEFT - 4, self._y(time_ms) + 4, figure(time_ms), "end") for time_ms in self._ticks_ms]
        free_until = math.inf
        for size in reversed(self._sizes):
            half_width = len(f"{size:,}") * _DIGIT_WIDTH / 2
            middle = min(self._x(size), RIGHT + 10 - half_width)
            if middle + half_width < free_until:
                labels.append(Label(middle, 135, f"{size:,}"))
                free_until = middle - half_width - 3
        return labels

    def paths(self, line: _Line) -> tuple[str, str]:
        """The line, which breaks at a size that was not measured, and its dots."""
        strokes, dots, pen = "", "", "M"
        for size, time_ms in sorted(line.items()):
            if time_ms:
                place = f"{self._x(size)} {self._y(time_ms)}"
                strokes += pen + place
                dots += f"M{place}h0"
            pen = "L" if time_ms else "M"
        return strokes, dots

    def _level(self, value: float) -> float:
        return math.log(value) if self._is_logarithmic else value

    def _x(self, size: int) -> float:
        return self._across(self._level(size))

    def _y(self, time_ms: float) -> float:
        return self._up(self._level(time_ms))
