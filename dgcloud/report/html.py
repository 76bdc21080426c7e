"""One HTML file that needs no network and no script."""

from collections.abc import Sequence
from dataclasses import dataclass

import jinja2

from dgcloud.gate.parts import FIRST_TOKEN_PART, is_part, whole_key
from dgcloud.gate.wording import figure
from dgcloud.printable import printable
from dgcloud.report import charts, operators, wording
from dgcloud.report.rows import Row, Standing, reasons_of, remarks, rows_of, worst_first
from dgcloud.report.sweep_charts import Point, against_size
from dgcloud.schema.metrics import FIRST_TOKEN, MEDIAN, METRICS
from dgcloud.schema.records import Accuracy, Memory
from dgcloud.schema.results import CompileTimes, Latency, Results
from dgcloud.schema.trends import Trend
from dgcloud.schema.work import Work

SIGNS: dict[Standing, str] = {
    "regression": "✕",
    "incomplete": "!",
    "inconclusive": "?",
    "unsupported": "∅",
    "pass": "✓",
    "measured": "",
}
CHANGE_WORDS = {"grew": "grew", "appeared": "new", "fell_back": "fell back to the CPU"}
GENERATION_TITLES = {
    "Median": "Median, a token",
    "p90": "p90 of the generations' means, a token",
    "Mean": "Mean, a token",
    "Deviation": "Deviation of the generations' means",
    "Inferences": "Generations",
    "Expected": "Expected, a token",
    "CPU time": "CPU time a generation",
}
"""A sample is one generation's mean time for a token."""
PART_TITLES = {"Inferences": "Generations", "CPU time": "CPU time a generation"}
OPEN_CELLS = 4
TOKENS_SHOWN = 32
FINDINGS_SHOWN = 8
OPERATORS_SHOWN = 12


@dataclass(frozen=True)
class _Cell:
    anchor: str
    row: Row
    headline: str
    facts: list[tuple[str, str]]
    charts: list[charts.Chart]
    other_work: str


def render(results: Results, trends: Sequence[Trend] = ()) -> str:
    by_cell = {(trend.key, trend.variant): trend for trend in trends}
    rows = rows_of(results)
    cells: dict[int, _Cell] = {}
    grid: dict[str, dict[str | None, list[_Cell]]] = {}
    for number, row in enumerate(rows, 1):
        result = row.result
        trend = by_cell.get((result.key, result.variant))
        drawn = (
            charts.distribution(result),
            charts.timeline(result),
            charts.speed_by_depth(result),
            charts.trend(trend),
        )
        shown = [chart for chart in drawn if chart]
        cell = _Cell(f"cell-{number}", row, _headline(row), _facts(row), shown, wording.other_work(trend))
        cells[id(row)] = cell
        grid.setdefault(row.case, {}).setdefault(result.device, []).append(cell)
    outcome, title = wording.headline(results)
    return template("report.html").render(
        results=results,
        outcome=outcome,
        title=title,
        summary=wording.summary(results),
        findings=reasons_of(rows),
        remarks=remarks(results),
        host_caveat=wording.host_caveat(results),
        devices=list(dict.fromkeys(row.result.device for row in rows)),
        grid=grid,
        sweeps=against_size(_swept_points(rows)),
        cells=[cells[id(row)] for row in worst_first(rows)],
        signs=SIGNS,
        change_words=CHANGE_WORDS,
        open_cells=OPEN_CELLS,
        findings_shown=FINDINGS_SHOWN,
        operators_shown=OPERATORS_SHOWN,
    )


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dgcloud.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters["figure"] = figure
    environment.filters["slowest_operators"] = operators.slowest
    environment.filters["operator_columns"] = operators.time_columns
    return environment.get_template(name)


def _swept_points(rows: Sequence[Row]) -> list[Point]:
    """With the times that the grid shows."""
    first_tokens_ms = {whole_key(row.result): _median_ms(row) for row in rows if row.result.metric == FIRST_TOKEN_PART}
    points = []
    for row in rows:
        result = row.result
        if result.sweep and not is_part(result):
            subject = " on ".join(filter(None, (result.sweep.model, result.device)))
            first_token_ms = first_tokens_ms.get(result.key, result.figure(FIRST_TOKEN))
            points.append(Point(subject, result.scenario or "", result.sweep.sizes, _median_ms(row), first_token_ms))
    return points


def _median_ms(row: Row) -> float | None:
    """The one that was judged, or else the cell's own."""
    return row.estimate.candidate_ms if row.result.pairs and row.estimate else row.result.figure(MEDIAN)


def _headline(row: Row) -> str:
    """The median, or whatever the source states instead, under its own name."""
    if shown := figure(_median_ms(row)):
        return f"{shown} ms"
    for name in ("mean", "min"):
        if shown := figure(getattr(row.result.latency_ms, name, None)):
            return f"{shown} ms ({name})"
    return ""


def _facts(row: Row) -> list[tuple[str, str]]:
    result, conditions = row.result, row.result.conditions
    latency, memory = result.latency_ms or Latency(), result.memory or Memory()
    accuracy, compiled = result.accuracy or Accuracy(passed=True), result.compile or CompileTimes()

    def ms(value: float | None) -> str:
        return wording.with_unit(value, "ms")

    def mb(size_bytes: int | None) -> str:
        return wording.megabytes(size_bytes) and f"{wording.megabytes(size_bytes)} MB"

    def error(value: float | None) -> str:
        return "" if value is None else f"{value:.3g}"

    work = result.work or Work()
    detectable = row.verdict.detectable_percent if row.verdict else None
    facts = {
        "Change": row.change,
        "Judged medians, ms": wording.judged_medians(row.estimate),
        "Detectable change": "" if detectable is None else f"{detectable:.1f}%",
        "Median": f"{ms(latency.median)} {wording.spread(result)}".strip(),
        "p90": ms(latency.p90),
        "Mean": ms(latency.mean),
        "Deviation": ms(latency.stddev),
        "Inferences": f"{latency.count:,}" if latency.count else "",
        "Expected": ms(result.expected_ms),
        "Load": ms(result.load_ms),
        "First inference": ms(result.first_ms),
        "Compile, no cache": ms(compiled.without_cache_ms),
        "Compile, saving": ms(compiled.save_to_cache_ms),
        "Compile, cached": ms(compiled.from_cache_ms),
        "Memory after load": mb(memory.loaded_bytes),
        "Peak memory": mb(memory.peak_bytes),
        "Model size": mb(result.model_size_bytes),
        **{
            each.title.capitalize(): wording.with_unit(result.figure(each), each.unit)
            for each in METRICS
            if not each.field
        },
        "Chosen tokens": " ".join(map(str, result.generation.token_ids[:TOKENS_SHOWN])) if result.generation else "",
        "Inputs": wording.tensors(work.inputs),
        "Outputs": wording.tensors(work.outputs),
        "Output": wording.accuracy(result),
        "Largest error": error(accuracy.max_abs_error),
        **{name: error(value) for name, value in accuracy.metrics.items()},
        "Back end": wording.backend(result),
        "Runtime": wording.runtime(conditions),
        "CPU time": ms(conditions.cpu_ms_per_inference),
        "Core clocks, MHz": ", ".join(map(str, conditions.cpu_frequencies_mhz or ())),
        "Battery": "" if conditions.battery_percent is None else f"{conditions.battery_percent}%",
        "Device": wording.device(conditions),
    }
    titles = GENERATION_TITLES if result.generation else PART_TITLES if is_part(result) else {}
    return [(titles.get(name, name), value) for name, value in facts.items() if value]
