"""Writes a report as one HTML file that needs no network and no script."""

from collections.abc import Sequence

import jinja2

from dgcloud.printable import printable
from dgcloud.report.layout import report_of
from dgcloud.report.sections import Report, Tone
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


def render(results: Results, trends: Sequence[Trend] = ()) -> str:
    return write(report_of(results, "html", trends=trends))


def write(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dgcloud.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals.update(signs=SIGNS, findings_shown=FINDINGS_SHOWN)
    environment.filters["kind"] = lambda section: type(section).__name__
    return environment.get_template("report.html").render(report=report)
