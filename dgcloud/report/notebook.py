"""Writes a report, or rows, as a piece of HTML for a notebook, which styles it."""

from collections.abc import Sequence

from dgcloud.gate.wording import figure
from dgcloud.report.flat import FlatRow, Scalar
from dgcloud.report.html import environment
from dgcloud.report.layout import report_of
from dgcloud.report.sections import Column, Section, Table, Title
from dgcloud.schema.results import Results

ROWS_SHOWN = 60


def of_results(results: Results) -> str:
    report = report_of(results, "markdown")
    return _write(report.title, [*report.beside_verdict, *report.body], report.footer.caveats)


def of_rows(rows: Sequence[FlatRow], summary: str = "") -> str:
    """Leaves out the columns that are empty and, of many rows, the middle ones."""
    notes = [] if rows else ["There are no rows."]
    if len(rows) > ROWS_SHOWN:
        notes = [f"These are the first and last {ROWS_SHOWN // 2} of {len(rows):,} rows."]
        rows = [*rows[: ROWS_SHOWN // 2], *rows[-ROWS_SHOWN // 2 :]]
    names = dict.fromkeys(name for row in rows for name, value in row.items() if value is not None)
    columns = [
        Column(name, [_text(row.get(name)) for row in rows]) for name in (rows[0] if rows else ()) if name in names
    ]
    return _write(Title("measured", "", summary), [Table("", columns)] if columns else [], notes)


def _text(value: Scalar) -> str:
    if isinstance(value, float):
        return figure(value)
    return "" if value is None else str(value)


def _write(title: Title, sections: Sequence[Section], notes: Sequence[str]) -> str:
    return environment().get_template("notebook.html").render(title=title, body=sections, notes=notes)
