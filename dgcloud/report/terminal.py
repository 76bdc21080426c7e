"""Writes a report for a terminal. Colour only repeats what the words say."""

import io
from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.text import Text

from dgcloud.printable import printable
from dgcloud.report.console import PIPE_COLUMNS, new_table, say
from dgcloud.report.layout import report_of, report_of_verdict
from dgcloud.report.sections import Column, Command, Findings, Notes, Report, Section, Table, Tone
from dgcloud.schema.results import Result, Results
from dgcloud.schema.verdict import Verdict

STYLES: dict[Tone, str] = {
    "regression": "bold red",
    "incomplete": "bold red",
    "inconclusive": "bold yellow",
    "unsupported": "yellow",
    "pass": "green",
    "measured": "",
}
GAP = 2
# Longer names are folded before any figure is given up for them.
NAME_COLUMNS = 32


def draw_results(console: Console, results: Results, *, stored: bool) -> None:
    write(console, report_of(results, "terminal", stored=stored))


def draw_verdict(console: Console, verdict: Verdict, judged: Sequence[Result] = ()) -> None:
    write(console, report_of_verdict(verdict, judged))


def render(results: Results, *, stored: bool) -> str:
    """Gives the report as it would be drawn for a pipe."""
    text = io.StringIO()
    console = Console(file=text, markup=False, highlight=False, emoji=False, color_system=None, width=PIPE_COLUMNS)
    draw_results(console, results, stored=stored)
    return text.getvalue()


def write(console: Console, report: Report) -> None:
    title, footer = report.title, report.footer
    for section in report.body:
        _draw(console, section)
        console.print()
    for section in report.beside_verdict:
        _draw(console, section)
    for caveat in footer.caveats:
        say(console, caveat, "dim")
    if footer.run_id:
        say(console, f"Stored as run {footer.run_id}." if footer.is_stored else f"Run {footer.run_id}.", "dim")
    if title.tone != "measured":
        say(console, ": ".join(filter(None, (title.text, title.summary))), STYLES[title.tone])


def _draw(console: Console, section: Section) -> None:
    match section:
        case Findings(reasons, remarks):
            for each in reasons:
                rest = printable(f": {each.where}: {each.reason}")
                console.print(Text.assemble((each.word, STYLES[each.state]), rest), soft_wrap=True)
            for remark in remarks:
                say(console, remark)
        case Notes(heading, lines):
            _draw_heading(console, heading)
            for line in lines:
                say(console, line)
        case Command(heading, text):
            _draw_heading(console, heading)
            # As `Text`, its tabs would become spaces.
            console.print(Segments([Segment(printable(text)), Segment.line()]), crop=False)
        case Table():
            _draw_table(console, section)
        case _:
            raise TypeError(f"A terminal cannot show {type(section).__name__}.")


def _draw_heading(console: Console, heading: str, about: str = "") -> None:
    parts = [Text(printable(text), style) for text, style in ((heading, "bold"), (about, "dim")) if text]
    if parts:
        console.print(Text("  ").join(parts), soft_wrap=True)


def _draw_table(console: Console, table: Table) -> None:
    _draw_heading(console, table.heading, table.about)
    columns = _fitting(table.columns, console.width)
    drawn = new_table()
    for column in columns:
        drawn.add_column(
            column.title,
            justify="right" if column.kind == "figure" else "left",
            overflow="fold",
            no_wrap=column.kind != "name",
        )
    for row in range(len(table.rows)):
        styles = {"result": STYLES[table.tone_of(row)]}
        drawn.add_row(*(Text(printable(column.texts[row]), styles.get(column.title, "")) for column in columns))
    console.print(drawn)
    for note in table.notes:
        say(console, note)
    if table.conclusion:
        say(console, table.conclusion, "bold")


def _fitting(columns: Sequence[Column], width: int) -> list[Column]:
    """Drops columns, by their rank, until the rest fit."""
    widths = {column.title: min(NAME_COLUMNS, max(map(cell_len, (column.title, *column.texts)))) for column in columns}
    kept = list(columns)
    while sum(widths[column.title] + GAP for column in kept) - GAP > width:
        least_needed = max(kept, key=lambda column: column.rank)
        if not least_needed.rank:
            break
        kept = [column for column in kept if least_needed.title not in (column.title, column.goes_with)]
    return kept
