"""The title and the body of a comparison: a table with a conclusion and notes for each device, and charts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from dgcloud.gate.ranking import input_changes
from dgcloud.gate.wording import figure, some
from dgcloud.logs.agreement import LARGEST_SNR_DB
from dgcloud.report import wording
from dgcloud.report.comparison import shipping
from dgcloud.report.comparison.names import heading_of, library_of, names_of
from dgcloud.report.plot import plot
from dgcloud.report.rows import Row
from dgcloud.report.sections import Charts, Column, Section, Table, Title, Tone
from dgcloud.report.sweep_charts import HEADING, Point, against_size
from dgcloud.report.tables import about_device
from dgcloud.schema.cells import device_title
from dgcloud.schema.comparison import ComparedSide
from dgcloud.schema.contrast import AGREEMENT_FIGURES, AgreementFigure
from dgcloud.schema.metrics import FIRST_TOKEN, METRICS
from dgcloud.schema.results import Results
from dgcloud.schema.sweeps import sizes_text
from dgcloud.schema.verdict import Change

NOT_INTERLEAVED = (
    "Not interleaved: the phone or its temperature may differ between the runs, so a change of 10% may be chance."
)


def title(results: Results) -> Title:
    """Gives a neutral title, unless a verdict was asked for or something went wrong."""
    outcome, headline = wording.headline(results)
    tone: Tone = "measured" if outcome == "pass" and not results.gate else outcome
    if not is_interleaved(results):
        return Title(tone, "Two runs, not interleaved")
    if tone == "measured":
        return Title(tone, "Comparison")
    return Title(tone, headline, wording.summary(results))


def what_to_ship(results: Results) -> Table | None:
    return shipping.table(list(_groups(results).values()))


def sections(results: Results, rows: Sequence[Row], *, with_charts: bool) -> Sequence[Section]:
    """Gives a table for each device, and in a sweep for each size."""
    groups = _groups(results)
    body: list[Section] = []
    if with_charts:
        body.append(Charts(HEADING, against_size(_swept_points(list(groups.values())))))
    for (device, sizes), sides in groups.items():
        own = [row for row in rows if row.result.device == device]
        if sizes:
            own = [row for row in own if row.result.sweep and row.result.sweep.sizes == sides[0].sizes]
        table = _table(heading_of(sides[0]), sides, own)
        body.append(table)
        if with_charts and (drawn := plot(sides, names_of(sides), table.tones, table.conclusion)):
            body.append(drawn)
    return body


def is_interleaved(results: Results) -> bool:
    return all(side.interleaved for side in results.comparison or ())


def _groups(results: Results) -> dict[tuple[str | None, str], list[ComparedSide]]:
    groups: dict[tuple[str | None, str], list[ComparedSide]] = defaultdict(list)
    for side in results.comparison or ():
        groups[side.device, sizes_text(side.sizes or {})].append(side)
    return groups


def _swept_points(groups: Sequence[Sequence[ComparedSide]]) -> list[Point]:
    points = []
    for sides in groups:
        if not sides[0].sizes:
            continue
        for side, name in zip(sides, names_of(sides), strict=True):
            first_token_ms = side.metrics.get(FIRST_TOKEN.name)
            device = device_title(side.device, side.device_name)
            points.append(Point(device, name, side.sizes or {}, side.median_ms, first_token_ms))
    return points


def _table(heading: str, sides: Sequence[ComparedSide], rows: Sequence[Row]) -> Table:
    names = names_of(sides)
    told_above = shipping.explained(sides)
    shared: dict[str, list[str]] = defaultdict(list)
    for place, (side, name) in enumerate(zip(sides, names, strict=True)):
        # An interleaved side has the result at the same place.
        own = _cell_notes(rows[place]) if side.interleaved else ()
        for note in dict.fromkeys(filter(None, (side.note, _obstacle(side), *own))):
            if not (place in told_above and note == side.why_not):
                shared[note].append(name)
    notes = [note if len(who) == len(sides) > 1 else f"{some(who)}: {note}" for note, who in shared.items()]
    if sides[0].interleaved:  # A generation's parts follow the sides' own rows.
        notes += [f"{row.case}: {reason}" for row in rows[len(sides) :] for reason in row.reasons]
    tones = [_tone(side) for side in sides]
    return Table(
        heading, _columns(sides), tones, about_device(rows), _conclusion(sides, names), notes, is_numbered=True
    )


def _obstacle(side: ComparedSide) -> str | None:
    """Why a side may not ship, where its row would not show that."""
    return side.why_not if side.status == "ok" and side.is_ranked and not side.eligible else None


def _conclusion(sides: Sequence[ComparedSide], names: Sequence[str]) -> str:
    if not sides[0].interleaved:
        return ""
    named = list(zip(sides, names, strict=True))
    ranking = _ranking([(side, name) for side, name in named if side.is_ranked])
    if faulty := [f"{name} ({_flaw(side)})" for side, name in named if not side.is_ranked]:
        return f"{ranking} Not ranked: {some(faulty, 4)}."
    return ranking


def _ranking(named: Sequence[tuple[ComparedSide, str]]) -> str:
    if tied := [name for side, name in named if side.tied]:
        return f"A tie between {some(tied, 4)}."
    if unclear := [name for side, name in named if side.too_noisy]:
        return f"Too noisy to tell between {some(unclear, 4)}. Use a quieter device, or raise paired_blocks."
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
        yield "Its outputs were not compared, because the reference cannot take its inputs or no output can be read."
    elif result.agreement and result.agreement.problem:
        yield result.agreement.problem
    elif result.agreement and result.agreement.samples == 1:
        yield "Its outputs were compared on one sample. Give a `dataset` of real samples to compare more."


def _change(side: ComparedSide) -> str:
    if side.reference and side.status == "ok":
        return "reference"
    if side.change_percent is None:
        return ""
    change = Change(percent=side.change_percent, low_percent=side.low_percent, high_percent=side.high_percent)
    return wording.change(change)


def _accuracy(side: ComparedSide) -> str:
    return "" if side.top1_accuracy is None else wording.score(side.top1_accuracy, side.scored_samples)


def _snr(side: ComparedSide) -> str:
    agreement = side.agreement
    if agreement is None:
        return ""
    if agreement.problem:
        return "not compared"
    if agreement.snr_db in (None, LARGEST_SNR_DB):
        return "" if agreement.max_abs_error else "equal"
    return f"{agreement.snr_db:z.1f}"


def _agreement(side: ComparedSide, shown: AgreementFigure) -> str:
    value = getattr(side.agreement, shown.name) if side.agreement and not side.agreement.problem else None
    return "" if value is None else format(value, shown.form)


def _tone(side: ComparedSide) -> Tone:
    if not side.is_ranked:
        return "regression"
    if _obstacle(side):
        return "inconclusive"
    is_best = side.recommended or (side.why_not is None and (side.fastest or side.tied))  # An earlier release's.
    return "pass" if is_best else "measured"


def _result(side: ComparedSide) -> str:
    if side.status != "ok":
        return side.status
    if not side.is_ranked:
        return _flaw(side).upper()
    words = {"too noisy": side.too_noisy, "tie": side.tied, "fastest": side.fastest}
    words |= {"ship": side.recommended, "unproven": _obstacle(side) is not None}
    return ", ".join(word for word, applies in words.items() if applies)


def _flaw(side: ComparedSide) -> str:
    return side.output_fault or "over budget"


def _name_column(heading: str, texts: Sequence[str], rank_if_shared: int) -> Column:
    """A narrow terminal loses the names that all sides share before it loses any figure."""
    return Column(heading, texts, rank=rank_if_shared if len(set(texts)) == 1 else 0)


def _columns(sides: Sequence[ComparedSide]) -> list[Column]:
    """Gives the columns that have something to show."""
    columns = [
        _name_column("model", [side.model for side in sides], rank_if_shared=6),
        _name_column("scenario", [side.scenario or "" for side in sides], rank_if_shared=7),
        _name_column("library", [library_of(side) for side in sides], rank_if_shared=8),
        Column("run", [side.run or "" for side in sides]),
        Column("result", [_result(side) for side in sides], "phrase"),
        Column("median ms", [figure(side.median_ms) for side in sides], "figure"),
        Column("change", [_change(side) for side in sides], "figure"),
    ]
    for metric in METRICS:
        if metric.column and not metric.field:
            columns.append(Column(metric.column, [figure(side.metrics.get(metric.name)) for side in sides], "figure"))
    columns += [
        Column("load ms", [figure(side.load_ms) for side in sides], "figure", rank=2),
        Column("peak MB", [figure(side.peak_memory_mb) for side in sides], "figure", rank=1),
        Column("size MB", [figure(side.model_size_mb) for side in sides], "figure", rank=4),
        Column("accuracy", [_accuracy(side) for side in sides], "figure"),
        Column("SNR dB", [_snr(side) for side in sides], "figure"),
    ]
    for each in AGREEMENT_FIGURES:
        if each.column:
            columns.append(Column(each.column, [_agreement(side, each) for side in sides], "figure", each.column_rank))
    return [column for column in columns if any(column.texts)]
