"""A generation's other times, such as its first token's, as rows to show beside its own."""

from collections.abc import Iterator

from dgcloud.logs.figures import latency_of
from dgcloud.logs.generation import part_times_ms
from dgcloud.schema.cells import CellKey
from dgcloud.schema.metrics import MEDIAN, METRICS, row_metrics
from dgcloud.schema.results import Result


def parts_of(result: Result) -> Iterator[Result]:
    if result.status != "ok" or result.generation is None:
        return
    times_ms = part_times_ms(result.generation.passes)
    for metric in row_metrics():
        if metric.name not in times_ms:
            continue
        own_figures = {each.name for each in METRICS if each.row == metric.row and each.column}
        yield Result(
            **result.names() | {"metric": metric.row},
            status="ok",
            latency_ms=latency_of(times_ms[metric.name]),
            samples_ms=times_ms[metric.name],
            metrics={name: value for name, value in result.metrics.items() if name in own_figures},
            changes={MEDIAN.name: result.changes[metric.name]} if metric.name in result.changes else {},
            conditions=result.conditions,
            flags=result.flags,
            work=result.work,
            pairs=result.pairs,
        )


def is_part(result: Result) -> bool:
    is_row = any(result.metric == metric.row for metric in row_metrics())
    return is_row and result.work is not None and result.work.generates


def whole_key(result: Result) -> CellKey:
    """What a cell and its parts share."""
    return result.key._replace(metric=None) if is_part(result) else result.key
