"""Trends and the pinned baseline, drawn for a terminal."""

from collections.abc import Sequence
from itertools import groupby
from statistics import median

from rich.console import Console
from rich.table import Table
from rich.text import Text

from dgcloud.gate import wording
from dgcloud.gate.wording import figure
from dgcloud.printable import printable
from dgcloud.report.wording import megabytes, other_work, step
from dgcloud.schema.metrics import MEDIAN, Metric
from dgcloud.schema.pin import Pin, PinnedSet
from dgcloud.schema.trends import History, TrendPoint

_BLOCKS = "▁▂▃▄▅▆▇█"
_ASCII_BLOCKS = "_.-~=+*#"
_STEP_MARK = "|"
_UNSTEADY_MARK = "?"
_SMALLEST_SPAN = 0.2
"""A sparkline's height is at least this share of its lowest value, so that noise looks flat."""
_OTHER_COLUMNS = 48
_FEWEST_POINTS = 10


def draw_history(console: Console, history: History, metric: Metric = MEDIAN) -> None:
    title = metric.title.removesuffix(" latency")
    blocks = _ASCII_BLOCKS if console.options.ascii_only else _BLOCKS
    most_points = max(console.width - _OTHER_COLUMNS, _FEWEST_POINTS)
    by_device = sorted(history.trends, key=lambda trend: trend.device_title)
    for device, trends in groupby(by_device, key=lambda trend: trend.device_title):
        table = _table(printable(device), f"{title} by run", f"latest {metric.unit}", "change", words=(0, 1))
        for trend in trends:
            points = trend.comparable[-most_points:]
            line = sparkline(points, blocks, metric)
            table.add_row(printable(trend.case), line, figure(points[-1].value), _change(points, metric))
        table.columns[1].no_wrap = True
        console.print(table, "")

    steps = [
        f"  {trend.title}: {step(point)}"
        for trend in history.trends
        for point in trend.comparable
        if point.step_percent
    ]
    if steps:
        console.print(f"Steps ({_STEP_MARK} above):", style="bold")
        console.print(printable("\n".join(steps)), end="\n\n", soft_wrap=True)
    if left_out := [f"  {trend.title}: {said}" for trend in history.trends if (said := other_work(trend))]:
        console.print("Not drawn or compared:", style="bold")
        console.print(printable("\n".join(left_out)), end="\n\n", soft_wrap=True)
    stored = wording.count(history.runs_stored, "stored run")
    footer = f"{history.runs_shown} of {stored}; change is since the first run shown."
    if any(not point.steady for trend in history.trends for point in trend.comparable):
        footer += f" {_UNSTEADY_MARK} marks a run that was throttled, drifting or not in the foreground."
    console.print(footer, style="dim", soft_wrap=True)


def _change(points: Sequence[TrendPoint], metric: Metric) -> str:
    first, latest = points[0].value, points[-1].value
    if len(points) < 2:
        return "-"
    if first <= 0 or metric.span:  # It has no ratio.
        return f"{latest - first:+z.3g} {metric.unit}"
    return f"{100 * (latest / first - 1):+z.1f}%"


def sparkline(points: Sequence[TrendPoint], blocks: str = _BLOCKS, metric: Metric = MEDIAN) -> Text:
    values = [point.value for point in points if point.steady] or [1.0]
    low = min(values)
    span = max(max(values) - low, abs(low) * _SMALLEST_SPAN) or 1
    line = Text()
    for point in points:
        if point.step_percent:
            line.append(_STEP_MARK, "bold red" if metric.is_worse(point.step_percent, than=0) else "bold green")
        height = round((point.value - low) / span * (len(blocks) - 1))
        line.append(blocks[height] if point.steady else _UNSTEADY_MARK)
    return line


def draw_pin(console: Console, pin: Pin) -> None:
    for index, acceptance in enumerate(pin.acceptances):
        console.print(("\n" if index else "") + printable(_provenance(acceptance)), soft_wrap=True)
        table = _table("case", "device", "runs", "latency", "peak memory", "back end", words=(0, 1, 5))
        for pinned in acceptance.cells:
            table.add_row(
                printable(pinned.case),
                printable(pinned.device or "-"),
                str(len(pinned.runs_ms)),
                f"{pinned.statistic} {figure(median(pinned.runs_ms))} ms" if pinned.runs_ms else "-",
                "-" if pinned.memory_bytes is None else f"{megabytes(pinned.memory_bytes)} MB",
                printable(pinned.backend or "-"),
            )
        console.print(table)


def _table(*headers: str, words: Sequence[int]) -> Table:
    """Columns not listed in `words` hold figures. Nothing is cut short: a narrow terminal folds it."""
    table = Table(box=None, pad_edge=False)
    for index, header in enumerate(headers):
        table.add_column(header, justify="left" if index in words else "right", overflow="fold")
    return table


def _provenance(acceptance: PinnedSet) -> str:
    lines = [
        f"{acceptance.device_set or 'Results'}: accepted {acceptance.accepted_at}"
        + (f" by {acceptance.accepted_by}" if acceptance.accepted_by else "")
    ]
    if acceptance.reason:
        lines.append(f"Reason: {acceptance.reason}")
    if acceptance.runs:
        lines.append(f"Runs: {wording.some(acceptance.runs, 5)}")
    return "\n".join(lines)
