"""A comparison for a terminal, as Markdown and as HTML."""

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from dgcloud.printable import printable
from dgcloud.report import html, terminal
from dgcloud.report.columns import Column
from dgcloud.report.comparison.plot import WIDTH, plot
from dgcloud.report.comparison.tables import DeviceTable, footnotes, headline, tables_of
from dgcloud.report.markdown import escaped, table_lines
from dgcloud.report.sweep_charts import Point, against_size
from dgcloud.schema.metrics import FIRST_TOKEN
from dgcloud.schema.results import ComparedSide, Results

_LEAST_NEEDED_FIRST = ("same top-1", "size MB", "cosine", "load ms", "peak MB")


def draw(console: Console, results: Results, *, stored: bool) -> None:
    for table in tables_of(results):
        heading = [Text(printable(table.device), "bold"), Text(printable(table.about), "dim")]
        console.print(Text("  ").join(heading), soft_wrap=True)
        columns = _fitting(table, console.width)
        drawn = terminal.new_table()
        for column in columns:
            if column.is_figure:
                drawn.add_column(column.title, justify="right", no_wrap=True)
            else:
                drawn.add_column(column.title, overflow="fold")
        for side in table.sides:
            texts = (Text(printable(column.text(side))) for column in columns)
            drawn.add_row(*texts, style=_style(side))
        console.print(drawn)
        for note in table.notes:
            terminal.say(console, note)
        if table.conclusion:
            terminal.say(console, table.conclusion, "bold")
        console.print()
    for line in footnotes(results):
        terminal.say(console, line, "dim")
    if results.run_id and stored:
        terminal.say(console, f"Stored as run {results.run_id}.", "dim")
    outcome, title = headline(results)
    if results.gate or outcome != "pass":
        terminal.say(console, title, terminal.STYLES[outcome])


def as_markdown(results: Results) -> str:
    lines = [f"## dgcloud: {escaped(headline(results)[1])}", ""]
    for table in tables_of(results):
        lines += [f"### {escaped(', '.join(filter(None, (table.device, table.about))))}", ""]
        if table.conclusion:
            lines += [f"**{escaped(table.conclusion)}**", ""]
        lines += table_lines(table.columns, table.sides)
        lines += ["", *(f"- {escaped(note)}" for note in table.notes), ""] if table.notes else [""]
    footer = [*footnotes(results), *([f"Run {results.run_id}."] if results.run_id else [])]
    return "\n".join([*lines, " ".join(map(escaped, footer))]).rstrip() + "\n"


def as_html(results: Results) -> str:
    outcome, title = headline(results)
    sections = [(table, plot(table.sides, table.names)) for table in tables_of(results)]
    points = [
        Point(side.device or "", name, side.sizes or {}, side.median_ms, side.metrics.get(FIRST_TOKEN.name))
        for table, _ in sections
        if table.sides[0].sizes
        for side, name in zip(table.sides, sections[0][0].names, strict=True)  # Every table has the same sides.
    ]
    return html.template("comparison.html").render(
        results=results,
        outcome=outcome,
        title=title,
        sections=sections,
        sweeps=against_size(points),
        footnotes=footnotes(results),
        width=WIDTH,
    )


def _style(side: ComparedSide) -> str:
    if side.output_fault:
        return "red"
    return "green" if side.fastest or side.tied else ""


def _fitting(table: DeviceTable, width: int) -> list[Column[ComparedSide]]:
    """A narrow terminal loses first the names that all sides share, and then the lesser figures."""
    widths, shared = {}, []
    for column in table.columns:
        texts = [column.text(side) for side in table.sides]
        widths[column.title] = terminal.GAP + min(terminal.NAME_COLUMNS, max(map(cell_len, (column.title, *texts))))
        if column.title in ("model", "scenario", "library") and len(set(texts)) == 1:
            shared.append(column.title)
    for title in (*reversed(shared), *_LEAST_NEEDED_FIRST):
        if sum(widths.values()) - terminal.GAP > width:
            widths.pop(title, None)
    return [column for column in table.columns if column.title in widths]
