"""The columns of a table of cells, for the terminal and Markdown alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from dgcloud.gate.wording import figure
from dgcloud.report import wording
from dgcloud.report.rows import Row
from dgcloud.schema.metrics import MEDIAN, METRICS, Metric

Item = TypeVar("Item")


@dataclass(frozen=True)
class Column(Generic[Item]):
    title: str
    text: Callable[[Item], str]
    is_figure: bool = False
    rank: int = 0
    """Where room is short, the highest goes first; 0 always stays."""


def _latency(statistic: str) -> Callable[[Row], str]:
    return lambda row: figure(getattr(row.result.latency_ms, statistic, None))


def _in_place_of_median(statistic: str) -> Callable[[Row], str]:
    """Other tools often state only a mean or a minimum, which is shown under its own name."""
    return lambda row: "" if _latency("median")(row) else _latency(statistic)(row)


def _accelerator(row: Row) -> str:
    backend = row.result.backend
    plain = backend is None or backend.requested == backend.observed == "cpu"
    return "" if plain or row.result.status != "ok" else wording.backend(row.result)


def _against_expected(row: Row) -> str:
    result = row.result
    median_ms = result.latency_ms.median if result.latency_ms else None
    return f"{median_ms / result.expected_ms:.2f}x" if median_ms and result.expected_ms else ""


def _metric_column(metric: Metric) -> Column[Row]:
    return Column(str(metric.column), lambda row: figure(row.result.figure(metric)), True, metric.column_rank)


def _every_column() -> list[Column[Row]]:
    columns: list[Column[Row]] = [
        Column("model", lambda row: row.result.model),
        Column("scenario", lambda row: row.result.scenario or ""),
        Column("metric", lambda row: row.result.metric or ""),
        Column("variant", lambda row: row.result.variant or ""),
    ]
    for metric in METRICS:
        if metric.column:
            columns.append(_metric_column(metric))
        if metric is MEDIAN:
            columns.append(Column("mean ms", _in_place_of_median("mean"), True))
            columns.append(Column("min ms", _in_place_of_median("min"), True, 1))
            columns.append(Column("spread", lambda row: wording.spread(row.result), True, 3))
    return [
        *columns,
        Column("of expected", _against_expected, True, 9),
        Column("back end", _accelerator, rank=8),
        Column("output", lambda row: wording.accuracy(row.result), rank=6),
        Column("judged ms", lambda row: wording.judged_medians(row.estimate), True, 1),
        Column("change", lambda row: row.change, rank=1),
        Column("result", lambda row: "" if row.standing == "measured" else row.word),
    ]


def columns_for(rows: Sequence[Row]) -> list[Column[Row]]:
    """Those that have something to show."""
    return [column for column in _every_column() if any(column.text(row) for row in rows)]
