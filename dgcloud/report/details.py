"""The body of a run's HTML page: a grid of its cells, and all that is known of each."""

from collections.abc import Sequence

from dgcloud.gate.wording import figure
from dgcloud.report import budgets, charts, tables, wording
from dgcloud.report.curve_charts import curve_charts
from dgcloud.report.parts import is_part, whole_key
from dgcloud.report.rows import Row, worst_first
from dgcloud.report.sections import CellDetails, Charts, Details, Grid, Section
from dgcloud.report.sweep_charts import HEADING, Point, against_size
from dgcloud.schema.metrics import FIRST_TOKEN, MEDIAN, METRICS
from dgcloud.schema.records import Accuracy, Memory
from dgcloud.schema.results import CompileTimes, Latency, Result, Results
from dgcloud.schema.trends import Trend
from dgcloud.schema.work import Work

GENERATION_TITLES = {
    "Median": "Median per token",
    "p90": "p90 of the generations' means, per token",
    "Mean": "Mean per token",
    "Deviation": "Deviation of the generations' means",
    "Inferences": "Generations",
    "Expected": "Expected per token",
    "CPU time": "CPU time per generation",
}
"""A sample is one generation's mean time for a token."""
PART_TITLES = {"Inferences": "Generations", "CPU time": "CPU time per generation"}
FEATURE_TITLES = {"Median": "Median frame", "Inferences": "Frames", "First inference": "First frame"}
OPEN_CELLS = 4
TOKENS_SHOWN = 32
OPERATORS_SHOWN = 12


def sections(results: Results, rows: Sequence[Row], trends: Sequence[Trend]) -> list[Section]:
    by_cell = {(trend.key, trend.variant): trend for trend in trends}
    worst = worst_first(rows)
    opened = {id(row) for row in worst[:OPEN_CELLS] if row.reasons or len(rows) <= OPEN_CELLS}
    cells: dict[int, CellDetails] = {}
    grid: dict[tuple[str, str], dict[str, list[CellDetails]]] = {}
    devices = []
    for number, row in enumerate(rows, 1):
        result = row.result
        trend = by_cell.get((result.key, result.variant))
        cell = cells[id(row)] = _details(row, f"cell-{number}", trend, is_open=id(row) in opened)
        rest_of_name = " / ".join(filter(None, (result.scenario, result.metric, result.variant)))
        device = row.device_title or "Unknown device"
        devices.append(device)
        grid.setdefault((result.model, rest_of_name), {}).setdefault(device, []).append(cell)
    heading = "Cells, worst first" if results.gate or not results.complete else "Cells"
    return [
        Grid("Median latency by model and device", list(dict.fromkeys(devices)), grid),
        budgets.table(rows),
        Charts(HEADING, against_size(_swept_points(rows))),
        Details(heading, [cells[id(row)] for row in worst]),
    ]


def _details(row: Row, anchor: str, trend: Trend | None, *, is_open: bool) -> CellDetails:
    result = row.result
    drawn = [charts.distribution(result), charts.timeline(result), charts.speed_by_depth(result)]
    operator_tables = []
    if result.feature:
        uses = [check.budget for check in row.verdict.checks if check.budget] if row.verdict else []
        drawn = [*curve_charts(result.feature, {use.key: use.bound for use in uses})]
        operator_tables.append(tables.members(result.feature))
    drawn.append(charts.trend(trend))
    if row.operator_changes:
        operator_tables.append(tables.changed_operators(row.operator_changes))
    if result.profile:
        operator_tables.append(tables.slowest_operators("Slowest operators", result, OPERATORS_SHOWN))
    return CellDetails(
        anchor=anchor,
        label=row.label,
        tone=row.state,
        word=row.word,
        time=_time(row),
        brief=_brief(row),
        is_open=is_open,
        reasons=[*row.reasons, *(f"Note: {caution}." for caution in row.cautions)],
        facts=_facts(row),
        charts=[chart for chart in drawn if chart],
        other_work=wording.other_work(trend),
        tables=operator_tables,
    )


def _brief(row: Row) -> str:
    """Gives the change without its interval, after the result unless that is simply fine."""
    change = row.change.partition(" ")[0]
    if row.word == "measured" or (row.word == "pass" and change):
        return change
    if row.failed_checks:  # The change in latency is not why.
        return f"{row.word}: {', '.join(row.failed_checks)}"
    return f"{row.word} {change}".strip()


def _swept_points(rows: Sequence[Row]) -> list[Point]:
    """With the times that the grid shows."""
    first_tokens_ms = {whole_key(row.result): _median_ms(row) for row in rows if row.result.metric == FIRST_TOKEN.row}
    points = []
    for row in rows:
        result = row.result
        if result.sweep and not is_part(result):
            title = " on ".join(filter(None, (result.sweep.model, row.device_title)))
            first_token_ms = first_tokens_ms.get(result.key, result.figure(FIRST_TOKEN))
            points.append(Point(title, result.scenario or "", result.sweep.sizes, _median_ms(row), first_token_ms))
    return points


def _median_ms(row: Row) -> float | None:
    """The one that was judged, or else the cell's own."""
    return row.estimate.candidate_ms if row.result.pairs and row.estimate else row.result.figure(MEDIAN)


def _time(row: Row) -> str:
    """The median, or whatever the source states instead, under its own name."""
    if shown := figure(_median_ms(row)):
        return f"{shown} ms"
    for name in ("mean", "min"):
        if shown := figure(getattr(row.result.latency_ms, name, None)):
            return f"{shown} ms ({name})"
    return ""


def _launch_facts(result: Result) -> dict[str, str]:
    launches = result.launches
    if launches is None:
        return {}
    cache = f"{wording.megabytes(launches.cache_size_bytes)} MB" if launches.cache_size_bytes else "none"
    return {
        "Launches": f"{len(launches.first_samples_ms)} of each kind",
        "Runtime's caches": f"none: {launches.cache_error}" if launches.cache_error else cache,
    }


def _energy_facts(result: Result) -> dict[str, str]:
    energy = result.energy
    if energy is None:
        return {}
    if energy.refusal:
        return {"No energy figure": energy.refusal}
    return {
        "Energy is for": f"one {energy.per}",
        "Energy's noise": f"under {figure(energy.noise_mj)} mJ",
        "Idle power": wording.with_unit(energy.idle_watts, "W"),
        "Power rails": ", ".join(energy.rails),
    }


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
    before_ms, after_ms = wording.compared_medians_ms(row.estimate)
    detectable = row.verdict.detectable_percent if row.verdict else None
    facts = {
        "Change": row.change,
        "Before": ms(before_ms),
        "After": ms(after_ms),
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
        **_launch_facts(result),
        **_energy_facts(result),
        "Chosen tokens": " ".join(map(str, result.generation.token_ids[:TOKENS_SHOWN])) if result.generation else "",
        "Text": (result.generation and result.generation.text) or "",
        "Inputs": wording.tensors(work.inputs),
        "Outputs": wording.tensors(work.outputs),
        "Output": wording.accuracy(result),
        "Largest error": error(accuracy.max_abs_error),
        **{name: error(value) for name, value in accuracy.metrics.items()},
        "Scored samples": f"{accuracy.samples:,}" if accuracy.samples else "",
        "Back end": wording.backend(result),
        "Runtime": wording.runtime(conditions),
        "CPU time": ms(conditions.cpu_ms_per_inference),
        "Core clocks, MHz": ", ".join(map(str, conditions.cpu_frequencies_mhz or ())),
        "Battery": "" if conditions.battery_percent is None else f"{conditions.battery_percent}%",
        "Device": wording.device(conditions),
    }
    titles = GENERATION_TITLES if result.generation else PART_TITLES if is_part(result) else {}
    if result.feature:
        titles = FEATURE_TITLES
        del facts["Inputs"]
    return [(titles.get(name, name), value) for name, value in facts.items() if value]
