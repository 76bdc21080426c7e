"""CSV: a row for each cell, or for each operator of each profile."""

import csv
import io
from collections.abc import Iterable, Sequence
from functools import reduce

from dgcloud.printable import printable
from dgcloud.report.rows import Row, rows_of
from dgcloud.schema.comparison import ComparedSide
from dgcloud.schema.contrast import AGREEMENT_FIGURES
from dgcloud.schema.metrics import METRICS
from dgcloud.schema.results import Results

_IDENTITY = {name: f"result.{name}" for name in ("model", "scenario", "device", "metric")}
_CELL = {
    **_IDENTITY,
    "status": "result.status",
    "verdict": "verdict.outcome",
    "count": "result.latency_ms.count",
    **{f"{name}_ms": f"result.latency_ms.{name}" for name in ("min", "median", "mean", "p90", "max", "stddev")},
    **{name: f"result.{name}" for name in ("load_ms", "first_ms", "model_size_bytes")},
    **{f"memory_{name}": f"result.memory.{name}" for name in ("loaded_bytes", "peak_bytes")},
    "accuracy_passed": "result.accuracy.passed",
    **{name: f"result.accuracy.{name}" for name in ("max_abs_error", "mse")},
    **{f"backend_{name}": f"result.backend.{name}" for name in ("requested", "observed")},
    **{f"change_{name}": f"estimate.{name}" for name in ("percent", "low_percent", "high_percent")},
    **{
        name: f"result.conditions.{name}"
        for name in ("farm", "runtime", "runtime_version", "os_build", "thermal_status_max", "model_sha256")
    },
    "flags": "result.flags",
    "error": "result.error",
    "variant": "result.variant",
    **{f"judged_{name}": f"estimate.{name}" for name in ("baseline_ms", "candidate_ms")},
    **{f"agreement_{name}": f"agreement.{name}" for name in ("snr_db", "cosine", "top1", "max_abs_error")},
    **{f"accuracy_{name}": f"result.accuracy.{name}" for name in ("undecided", "varies")},
}
_LATER = {"accuracy_samples": "result.accuracy.samples"} | {
    f"agreement_{each.name}": f"agreement.{each.name}"
    for each in AGREEMENT_FIGURES
    if f"agreement_{each.name}" not in _CELL
}
_LATER["failure"] = "verdict.failure"
"""Columns that follow the metrics', so that those before them keep their places."""
_FOR_AN_APP = {
    "device_name": "result.known_device_name",
    "chip": "result.conditions.soc",
    "ram_bytes": "result.conditions.ram_bytes",
}
_SETTINGS = ("backend", "num_threads", "allow_fp16")
_OF_A_SIDE = {name: name for name in ("library", "eligible", "recommended", "why_not")} | {"turns_ms": "median_ms"}
_EVALUATED = (*(f"top_{k}" for k in range(1, 6)), "max_mel_cep_distortion", "max_log_f0_error", "max_phone_error_rate")
_OPERATOR = ("name", "op_type", "provider", "count", "mean_ms", "percent", "median_ms", "min_ms")


def render_cells(results: Results) -> str:
    return _csv(*_cell_table(results))


def cell_rows(results: Results) -> list[dict[str, object]]:
    """Gives the same figures, with nothing escaped."""
    header, lines = _cell_table(results)
    return [dict(zip(header, line, strict=True)) for line in lines]


def _cell_table(results: Results) -> tuple[list[str], list[list[object]]]:
    further = [metric for metric in METRICS if metric.column and not metric.field]
    sides = {side.key: side for side in results.comparison or () if side.interleaved}
    lines = []
    for row in rows_of(results):
        fields = [_at(row, path) for path in _CELL.values()]
        evaluated = row.result.accuracy.metrics if row.result.accuracy else {}
        figures = [*map(evaluated.get, _EVALUATED), *map(row.result.figure, further)]
        later = [_at(row, path) for path in _LATER.values()]
        lines.append([results.run_id, *fields, *figures, *later, *_for_an_app(row, sides.get(row.result.key))])
    header = ["run_id", *_CELL, *_EVALUATED, *(metric.name for metric in further), *_LATER]
    return [*header, *_FOR_AN_APP, *_SETTINGS, *_OF_A_SIDE], lines


def _for_an_app(row: Row, side: ComparedSide | None) -> list[object]:
    """Gives what an app needs to choose a model and its settings by the phone."""
    settings = row.result.work.settings if row.result.work else {}
    facts = [_at(side, name) or _at(row, path) for name, path in _FOR_AN_APP.items()]
    return [*facts, *map(settings.get, _SETTINGS), *(_at(side, path) for path in _OF_A_SIDE.values())]


def render_profiles(results: Results) -> str:
    rows = (
        [
            results.run_id,
            *(_at(row, path) for path in _IDENTITY.values()),
            *(getattr(operator, name) for name in _OPERATOR),
        ]
        for row in rows_of(results)
        for operator in row.result.profile
    )
    return _csv(["run_id", *_IDENTITY, "node", *_OPERATOR[1:]], rows)


def _at(start: object, path: str) -> object:
    return reduce(lambda value, name: None if value is None else getattr(value, name), path.split("."), start)


def _csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(header)
    writer.writerows([_field(value) for value in row] for row in rows)
    return buffer.getvalue()


def _field(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return " ".join(value)
    if isinstance(value, str):
        text = printable(value)
        # A spreadsheet runs text that begins so as a formula; the apostrophe keeps it text.
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith("\t") else text
    return value
