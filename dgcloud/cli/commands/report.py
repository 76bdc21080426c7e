import contextlib
from enum import StrEnum
from pathlib import Path
from typing import Annotated, cast

import typer

from dgcloud import atomic
from dgcloud.cli import options, output
from dgcloud.errors import UsageError

app = options.new_app()


class Format(StrEnum):
    TEXT = "text"
    HTML = "html"
    MARKDOWN = "markdown"
    JUNIT = "junit"
    CSV = "csv"
    PROFILE_CSV = "profile-csv"
    JSON = "json"


_BY_SUFFIX = {
    ".html": Format.HTML,
    ".md": Format.MARKDOWN,
    ".xml": Format.JUNIT,
    ".csv": Format.CSV,
    ".json": Format.JSON,
}


@app.command(short_help="Render a run as HTML, Markdown, JUnit, CSV or JSON.")
def report(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="[RUN_OR_FILE]", help="A run, or a file that extract reads. The default is the latest run."
        ),
    ] = None,
    form: Annotated[
        Format | None,
        typer.Option("--format", "-f", case_sensitive=False, help="The default follows --out's suffix, else text."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "--output", "-o", metavar="FILE", help="Write here instead of to stdout.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Render a run, with the verdict that it was given. The exit code says only whether that worked.

    \b
    Examples:
      dgcloud report --out report.html
      dgcloud report --format markdown >> "$GITHUB_STEP_SUMMARY"
      dgcloud report benchmarkData.json --format csv
    """
    from dgcloud.runs.gating import load_run_or_file
    from dgcloud.runs.reporting import ReportFormat, render
    from dgcloud.store.runs import Store

    form = form or _implied_format(out, as_json)
    if out and form is Format.TEXT:
        raise UsageError(f"It is not clear what to write to {out}.", "Add --format html, markdown, junit, csv or json.")
    store = Store.at()
    results = load_run_or_file(store, source)
    if form is Format.TEXT:
        output.show_results(results, as_json=False)
        return
    text = render(results, cast(ReportFormat, form.value), store)
    if out is None:
        output.print_document(text)
    elif out.exists() and not out.is_file():  # Such as /dev/stdout, which must not be replaced.
        with contextlib.suppress(BrokenPipeError):
            out.write_bytes(text.encode())
    else:
        atomic.write(out, text)
        typer.echo(f"Wrote {out}", err=True)


def _implied_format(out: Path | None, as_json: bool) -> Format:
    if as_json:
        return Format.JSON
    if out is None:
        return Format.TEXT
    return _BY_SUFFIX.get(out.suffix.lower(), Format.TEXT)
