"""Results and verdicts for a terminal. Colour only repeats what the words say."""

import io
from collections.abc import Callable, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dgcloud.gate.wording import figure
from dgcloud.printable import printable
from dgcloud.report import operators, wording
from dgcloud.report.columns import Column, columns_for
from dgcloud.report.rows import Row, Standing, by_device, reasons_of, remarks, rows_of, rows_of_verdict
from dgcloud.schema.results import Result, Results
from dgcloud.schema.verdict import Verdict

STYLES: dict[Standing, str] = {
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
OPERATORS_SHOWN = 5
# A pipe has no width, and a CI log is better scrolled than wrapped.
PIPE_COLUMNS = 160


def say(console: Console, text: str, style: str = "") -> None:
    console.print(Text(printable(text), style), soft_wrap=True)


def new_table(*names: str, figures: Sequence[str] = ()) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for name in names:
        table.add_column(name, overflow="fold")
    for name in figures:
        table.add_column(name, justify="right", no_wrap=True)
    return table


def draw_results(console: Console, results: Results, *, stored: bool) -> None:
    rows = rows_of(results)
    _draw_cells(console, rows)
    for row in rows:
        _draw_extras(console, row)
    _draw_findings(console, rows, remarks(results))
    if caveat := wording.host_caveat(results):
        say(console, caveat, "dim")
    if results.run_id:
        say(console, f"Stored as run {results.run_id}." if stored else f"Run {results.run_id}.", "dim")
    outcome, title = wording.headline(results)
    say(console, f"{title}: {wording.summary(results)}", STYLES[outcome])


def render(results: Results, *, stored: bool) -> str:
    return captured(lambda console: draw_results(console, results, stored=stored))


def captured(draw: Callable[[Console], None]) -> str:
    """As it would be drawn for a pipe."""
    text = io.StringIO()
    console = Console(file=text, markup=False, highlight=False, emoji=False, color_system=None, width=PIPE_COLUMNS)
    draw(console)
    return text.getvalue()


def draw_verdict(console: Console, verdict: Verdict, judged: Sequence[Result] = ()) -> None:
    rows = rows_of_verdict(verdict, judged)
    _draw_cells(console, rows)
    _draw_findings(console, rows, verdict.notes)
    say(console, f"{wording.HEADLINES[verdict.outcome]}: {wording.in_brief(verdict.summary)}", STYLES[verdict.outcome])


def _draw_cells(console: Console, rows: Sequence[Row]) -> None:
    columns = _fitting(columns_for(rows), rows, console.width)
    for device, cells in by_device(rows).items():
        about = next(filter(None, (wording.device(row.result.conditions) for row in cells)), "")
        runtimes = dict.fromkeys(wording.runtime(row.result.conditions) for row in cells if row.result.status == "ok")
        details = printable(", ".join(part for part in (about, *runtimes) if part and part != device))
        if device or details:
            console.print(
                Text("  ").join([Text(printable(device or ""), "bold"), Text(details, "dim")]), soft_wrap=True
            )
        table = new_table()
        for column in columns:
            keep_whole = column.is_figure or column.title in ("result", "change")
            justify = "right" if column.is_figure else "left"
            table.add_column(column.title, justify=justify, overflow="fold", no_wrap=keep_whole)  # type: ignore[arg-type]
        for row in cells:
            table.add_row(
                *(Text(printable(c.text(row)), STYLES[row.standing] if c.title == "result" else "") for c in columns)
            )
        console.print(table)
        console.print()


def _fitting(columns: Sequence[Column[Row]], rows: Sequence[Row], width: int) -> list[Column[Row]]:
    def needs(column: Column[Row]) -> int:
        return GAP + min(NAME_COLUMNS, max(cell_len(text) for text in (column.title, *map(column.text, rows))))

    widths = {column.title: needs(column) for column in columns}
    kept = list(columns)
    while sum(widths[column.title] for column in kept) - GAP > width and any(column.rank for column in kept):
        kept.remove(max(kept, key=lambda column: column.rank))
    return kept


def _draw_extras(console: Console, row: Row) -> None:
    result = row.result
    if times := result.compile:
        steps = (
            ("without a cache", times.without_cache_ms),
            ("saving to it", times.save_to_cache_ms),
            ("from it", times.from_cache_ms),
        )
        told = ", ".join(f"{figure(took_ms)} ms {how}" for how, took_ms in steps if took_ms is not None)
        say(console, f"Compiling {result.label}: {told}\n")
    if result.profile:
        say(console, f"Slowest operators of {result.label}", "bold")
        columns = operators.time_columns(result)
        table = new_table("node", "type", figures=(*columns, "share"))
        for operator in operators.slowest(result)[:OPERATORS_SHOWN]:
            share = "" if operator.percent is None else f"{operator.percent:.1f}%"
            names = (printable(operator.name), printable(operator.op_type or ""))
            table.add_row(*names, *(figure(getattr(operator, field)) for field in columns.values()), share)
        console.print(table)
        console.print()


def _draw_findings(console: Console, rows: Sequence[Row], notes: Sequence[str]) -> None:
    for finding in reasons_of(rows):
        rest = Text(printable(f": {finding.where}: {finding.reason}"))
        console.print(Text.assemble((finding.word, STYLES[finding.standing]), rest), soft_wrap=True)
    for note in notes:
        say(console, note)
