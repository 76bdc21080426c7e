"""Writes a report as one HTML file that needs no network and no script."""

from collections.abc import Sequence
from functools import cache

import jinja2

from dgcloud.printable import printable
from dgcloud.report.layout import report_of
from dgcloud.report.sections import Report, Table, Tone
from dgcloud.schema.results import Results
from dgcloud.schema.trends import Trend

SIGNS: dict[Tone, str] = {
    "regression": "✕",
    "incomplete": "!",
    "inconclusive": "?",
    "unsupported": "∅",
    "pass": "✓",
    "measured": "",
}
FINDINGS_SHOWN = 8
TABLE_WIDTHS_REM = (22, 40, 58, 78, 999)
"""The page has a rule for each. It is never as wide as the last."""
_LETTER_REM, _CELL_PADDING_REM, _PAGE_PADDING_REM = 0.53, 0.9, 4
_FIRST_NAME_LETTERS = 19
"""The first column's names may be folded anywhere."""


def render(results: Results, trends: Sequence[Trend] = ()) -> str:
    return write(report_of(results, "html", trends=trends))


def _width_class(table: Table) -> str:
    """Estimates how wide a window the table needs, because a page without a script cannot measure that."""
    if any(column.bars_percent for column in table.columns):
        return ""
    needed_rem: float = _PAGE_PADDING_REM
    for column in table.columns:
        letters = max(map(_letters_on_two_lines, (column.title, *column.texts)))
        if column is table.columns[0] and column.kind == "name":
            letters = _FIRST_NAME_LETTERS
        needed_rem += letters * _LETTER_REM + _CELL_PADDING_REM
    return f"w{next((rem for rem in TABLE_WIDTHS_REM if rem >= needed_rem), TABLE_WIDTHS_REM[-1])}"


def _letters_on_two_lines(text: str) -> int:
    return max(len(text) // 2, *map(len, text.split()), 0)


def write(report: Report) -> str:
    return environment().get_template("report.html").render(report=report)


@cache
def environment() -> jinja2.Environment:
    made = jinja2.Environment(
        loader=jinja2.PackageLoader("dgcloud.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    made.globals.update(signs=SIGNS, findings_shown=FINDINGS_SHOWN, table_widths_rem=TABLE_WIDTHS_REM)
    made.filters["width_class"] = _width_class
    made.filters["kind"] = lambda section: type(section).__name__
    return made
