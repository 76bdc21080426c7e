"""The tables of a run: its cells, and a cell's operators."""

from collections.abc import Sequence

from dgcloud.gate.wording import figure
from dgcloud.report import operators, wording
from dgcloud.report.columns import columns_for
from dgcloud.report.rows import Row, by_device, worst_first
from dgcloud.report.sections import Column, Notes, Table
from dgcloud.schema.curves import FeatureResult
from dgcloud.schema.results import OperatorChange, Result

OPERATORS_IN_A_TERMINAL = 5
_CHANGE_WORDS = {"grew": "grew", "appeared": "new", "fell_back": "fell back to the CPU"}


def for_each_device(rows: Sequence[Row]) -> list[Table]:
    tables = []
    for device, own in by_device(rows).items():
        runtimes = dict.fromkeys(wording.runtime(row.result.conditions) for row in own if row.result.status == "ok")
        about = ", ".join(part for part in (about_device(own), *runtimes) if part and part != device)
        tables.append(Table(own[0].device_title, columns_for(own), [row.state for row in own], about))
    return tables


def for_all_devices(rows: Sequence[Row]) -> Table:
    rows = worst_first(rows)
    columns = columns_for(rows)
    devices = [row.device_title for row in rows]
    if any(devices):
        columns.insert(1, Column("device", devices))
    return Table("", columns, [row.state for row in rows])


def about_device(rows: Sequence[Row]) -> str:
    """Describes the device of these cells, from the first that says anything of it."""
    descriptions = (wording.device(row.result.conditions, beside=row.device_title) for row in rows)
    return next(filter(None, descriptions), "")


def extras(result: Result) -> list[Notes | Table]:
    """Gives a cell's compile times and its profile, which have no column."""
    sections: list[Notes | Table] = []
    if times := result.compile:
        steps = {
            "without a cache": times.without_cache_ms,
            "saving to it": times.save_to_cache_ms,
            "from it": times.from_cache_ms,
        }
        told = ", ".join(f"{figure(took_ms)} ms {how}" for how, took_ms in steps.items() if took_ms is not None)
        sections.append(Notes("", [f"Compiling {result.label}: {told}"]))
    if result.profile:
        sections.append(slowest_operators(f"Slowest operators of {result.label}", result, OPERATORS_IN_A_TERMINAL))
    return sections


def members(feature: FeatureResult) -> Table:
    """Lists a feature's models, with the time that each took."""
    each = feature.members
    times = [figure(member.mean_ms) + " a token" * bool(member.generates and member.mean_ms) for member in each]
    columns = [
        Column("model", [member.model for member in each]),
        Column("scenario", [member.scenario for member in each]),
        Column("back end", [member.backend.observed if member.backend else "" for member in each]),
        Column("mean ms", times, "figure"),
    ]
    return Table("In each frame", [column for column in columns if any(column.texts)])


def slowest_operators(heading: str, result: Result, most: int) -> Table:
    shown = operators.slowest(result)[:most]
    columns = [Column("node", [each.name for each in shown]), Column("type", [each.op_type or "" for each in shown])]
    for title, field in operators.time_columns(result).items():
        columns.append(Column(title, [figure(getattr(each, field)) for each in shown], "figure"))
    shares_percent = [each.percent for each in shown]
    shares = ["" if percent is None else f"{percent:.1f}%" for percent in shares_percent]
    columns.append(Column("share", shares, "figure", bars_percent=shares_percent))
    return Table(heading, columns)


def changed_operators(changes: Sequence[OperatorChange]) -> Table:
    columns = [
        Column("node", [each.name for each in changes]),
        Column("type", [each.type or "" for each in changes]),
        Column("before ms", [figure(each.baseline_ms or None) for each in changes], "figure"),
        Column("after ms", [figure(each.candidate_ms) for each in changes], "figure"),
        Column("change", [_CHANGE_WORDS[each.kind] for each in changes], "phrase"),
    ]
    return Table("Operators that changed", columns)
