"""The columns of a table of cells, for the terminal, Markdown and JUnit alike."""

from collections.abc import Sequence

from dgcloud.gate.wording import figure
from dgcloud.report import wording
from dgcloud.report.rows import Row
from dgcloud.report.sections import Column
from dgcloud.schema.metrics import MEDIAN, METRICS
from dgcloud.schema.results import Result


def columns_for(rows: Sequence[Row]) -> list[Column]:
    """Gives the columns that have something to show."""
    results = [row.result for row in rows]
    columns = [
        Column("model", [result.model for result in results]),
        Column("scenario", [result.scenario or "" for result in results]),
        Column("metric", [result.metric or "" for result in results]),
        Column("variant", [result.variant or "" for result in results]),
    ]
    for metric in METRICS:
        if metric.column:
            figures = [figure(result.figure(metric)) for result in results]
            columns.append(Column(metric.column, figures, "figure", metric.column_rank))
        if metric is MEDIAN:
            columns += [
                Column("mean ms", [_in_place_of_median(result, "mean") for result in results], "figure"),
                Column("min ms", [_in_place_of_median(result, "min") for result in results], "figure", rank=1),
                Column("spread", [wording.spread(result) for result in results], "figure", rank=3),
            ]
    medians_ms = [wording.compared_medians_ms(row.estimate) for row in rows]
    columns += [
        Column("of expected", [_against_expected(result) for result in results], "figure", rank=9),
        Column("back end", [_accelerator(result) for result in results], rank=8),
        Column("output", [wording.accuracy(result) for result in results], rank=6),
        Column("before ms", [figure(before_ms) for before_ms, _ in medians_ms], "figure", rank=1),
        Column("after ms", [figure(after_ms) for _, after_ms in medians_ms], "figure", goes_with="before ms"),
        Column("change", [row.change for row in rows], "phrase", rank=1),
        Column("result", ["" if row.state == "measured" else row.word for row in rows], "phrase"),
    ]
    return [column for column in columns if any(column.texts)]


def _in_place_of_median(result: Result, statistic: str) -> str:
    """Other tools often state only a mean or a minimum, which is shown under its own name."""
    if result.figure(MEDIAN) is not None:
        return ""
    return figure(getattr(result.latency_ms, statistic, None))


def _accelerator(result: Result) -> str:
    backend = result.backend
    plain = backend is None or backend.requested == backend.observed == "cpu"
    return "" if plain or result.status != "ok" else wording.backend(result)


def _against_expected(result: Result) -> str:
    median_ms = result.figure(MEDIAN)
    return f"{median_ms / result.expected_ms:.2f}x" if median_ms and result.expected_ms else ""
