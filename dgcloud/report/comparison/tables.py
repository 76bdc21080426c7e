"""What every form of a comparison says: a table, a conclusion and notes for each device."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from dgcloud.gate.ranking import input_changes
from dgcloud.gate.wording import figure, some
from dgcloud.logs.agreement import LARGEST_SNR_DB
from dgcloud.report import wording
from dgcloud.report.columns import Column
from dgcloud.report.rows import Row, remarks, rows_of
from dgcloud.schema.metrics import METRICS, Metric
from dgcloud.schema.results import ComparedSide, Results
from dgcloud.schema.sweeps import sizes_text
from dgcloud.schema.verdict import Change, Outcome

NOT_INTERLEAVED = (
    "Not interleaved: the runs met other phones, or the same at another temperature, so a change of 10% may be chance."
)


@dataclass(frozen=True)
class DeviceTable:
    device: str
    about: str
    conclusion: str
    sides: Sequence[ComparedSide]
    names: list[str]
    """For each side, what sets it apart from the others."""
    columns: list[Column[ComparedSide]]
    notes: list[str]


def tables_of(results: Results) -> list[DeviceTable]:
    """One for each device, and in a sweep for each size."""
    contests: dict[tuple[str | None, str], list[ComparedSide]] = defaultdict(list)
    for side in results.comparison or ():
        contests[side.device, sizes_text(side.sizes or {})].append(side)
    rows = rows_of(results)
    tables = []
    for (device, sizes), sides in contests.items():
        own = [row for row in rows if row.result.device == device]
        if sizes:
            own = [row for row in own if row.result.sweep and row.result.sweep.sizes == sides[0].sizes]
        tables.append(_table(", ".join(filter(None, (device, sizes))), sides, own))
    return tables


def headline(results: Results) -> tuple[Outcome, str]:
    """A comparison is no verdict, unless one was asked for or something went wrong."""
    outcome, title = wording.headline(results)
    if not is_interleaved(results):
        return outcome, "Two runs, not interleaved"
    if outcome == "pass" and not results.gate:
        return outcome, "Comparison"
    return outcome, f"{title}: {wording.summary(results)}"


def footnotes(results: Results) -> list[str]:
    lines = remarks(results) if is_interleaved(results) else [NOT_INTERLEAVED]
    if caveat := wording.host_caveat(results):
        lines.append(caveat)
    return lines


def is_interleaved(results: Results) -> bool:
    return all(side.interleaved for side in results.comparison or ())


def _table(device: str | None, sides: Sequence[ComparedSide], rows: Sequence[Row]) -> DeviceTable:
    names = _names(sides)
    shared: dict[str, list[str]] = defaultdict(list)
    for place, (side, name) in enumerate(zip(sides, names, strict=True)):
        # An interleaved side has the result at the same place.
        own = _cell_notes(rows[place]) if side.interleaved else ()
        for note in dict.fromkeys(filter(None, (side.note, *own))):
            shared[note].append(name)
    notes = [note if len(who) == len(sides) > 1 else f"{some(who)}: {note}" for note, who in shared.items()]
    if sides[0].interleaved:  # A generation's parts follow the sides' own rows.
        notes += [f"{row.case}: {reason}" for row in rows[len(sides) :] for reason in row.reasons]
    about = next(filter(None, (wording.device(row.result.conditions) for row in rows)), "")
    columns = [column for column in _COLUMNS if any(map(column.text, sides))]
    return DeviceTable(device or "Unknown device", about, _conclusion(sides, names), sides, names, columns, notes)


def _names(sides: Sequence[ComparedSide]) -> list[str]:
    parts = [[side.model, side.scenario or "", _library(side), side.run or ""] for side in sides]
    telling = [place for place, values in enumerate(zip(*parts, strict=True)) if len(set(values)) > 1] or [0]
    names = [" / ".join(filter(None, (own[place] for place in telling))) for own in parts]
    if len(set(names)) == len(names):
        return names
    return [f"{name} (side {number})" for number, name in enumerate(names, 1)]


def _conclusion(sides: Sequence[ComparedSide], names: Sequence[str]) -> str:
    if not sides[0].interleaved:
        return ""
    named = list(zip(sides, names, strict=True))
    ranking = _ranking([(side, name) for side, name in named if not side.output_fault])
    if faulty := [f"{name} ({side.output_fault})" for side, name in named if side.output_fault]:
        return f"{ranking} Not ranked, for their outputs: {some(faulty, 4)}."
    return ranking


def _ranking(named: Sequence[tuple[ComparedSide, str]]) -> str:
    if tied := [name for side, name in named if side.tied]:
        return f"A tie between {some(tied, 4)}."
    if len(named) < 2:
        return "No side is named the fastest, because fewer than two can be ranked."
    if not any(side.fastest for side, _ in named):
        return "No side is named the fastest, because not every side was compared."
    timed = sorted(
        (pair for pair in named if pair[0].change_percent is not None), key=lambda pair: pair[0].median_ms or 0
    )
    (best, best_name), (second, second_name) = timed[:2]
    lead = (second.median_ms or 0) / (best.median_ms or 1)
    return f"Fastest: {best_name}. The next, {second_name}, takes {lead:.2f} times as long."


def _cell_notes(row: Row) -> Iterator[str]:
    result = row.result
    yield from (f"{reason.rstrip('.')}." for reason in row.reasons if reason != result.error)
    yield from (f"{wording.FLAGS[flag][:1].upper()}{wording.FLAGS[flag][1:]}." for flag in result.flags)
    if other_inputs := input_changes(result):
        yield f"It was timed on other inputs than the reference: {'; '.join(other_inputs)}."
    if result.agreement and result.agreement.samples == 0:
        yield "Its outputs were not compared, because the reference cannot take its inputs or none can be read."
    elif result.agreement and result.agreement.problem:
        yield result.agreement.problem
    elif result.agreement and result.agreement.samples == 1:
        yield "Its outputs were compared on one sample. A `dataset` of real ones would say more."


def _library(side: ComparedSide) -> str:
    return " ".join(filter(None, (side.runtime, side.library)))


def _change(side: ComparedSide) -> str:
    if side.reference and side.status == "ok":
        return "reference"
    if side.change_percent is None:
        return ""
    change = Change(percent=side.change_percent, low_percent=side.low_percent, high_percent=side.high_percent)
    return wording.change(change)


def _accuracy(side: ComparedSide) -> str:
    return "" if side.top1_accuracy is None else f"{side.top1_accuracy:.1%}"


def _snr(side: ComparedSide) -> str:
    agreement = side.agreement
    if agreement is None:
        return ""
    if agreement.problem:
        return "not compared"
    if agreement.snr_db in (None, LARGEST_SNR_DB):
        return "" if agreement.max_abs_error else "equal"
    return f"{agreement.snr_db:z.1f}"


def _agreement(field: str, form: str) -> Callable[[ComparedSide], str]:
    def text(side: ComparedSide) -> str:
        value = getattr(side.agreement, field) if side.agreement and not side.agreement.problem else None
        return "" if value is None else format(value, form)

    return text


def _metric_column(metric: Metric) -> Column[ComparedSide]:
    return Column(str(metric.column), lambda side: figure(side.metrics.get(metric.name)), is_figure=True)


def _standing(side: ComparedSide) -> str:
    if side.status != "ok":
        return side.status
    if side.output_fault:
        return side.output_fault.upper()
    if side.tied:
        return "tie"
    return "fastest" if side.fastest else ""


_COLUMNS: tuple[Column[ComparedSide], ...] = (
    Column("model", lambda side: side.model),
    Column("scenario", lambda side: side.scenario or ""),
    Column("library", _library),
    Column("run", lambda side: side.run or ""),
    Column("result", _standing),
    Column("median ms", lambda side: figure(side.median_ms), is_figure=True),
    Column("change", _change, is_figure=True),
    *(_metric_column(metric) for metric in METRICS if metric.column and not metric.field),
    Column("load ms", lambda side: figure(side.load_ms), is_figure=True),
    Column("peak MB", lambda side: figure(side.peak_memory_mb), is_figure=True),
    Column("size MB", lambda side: figure(side.model_size_mb), is_figure=True),
    Column("accuracy", _accuracy, is_figure=True),
    Column("SNR dB", _snr, is_figure=True),
    Column("cosine", _agreement("cosine", "z.4f"), is_figure=True),
    Column("same top-1", _agreement("top1", ".1%"), is_figure=True),
)
