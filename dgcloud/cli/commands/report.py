from typing import Annotated

import typer

from dgcloud.cli import documents, options

app = options.new_app()


@app.command(short_help="Render a run as HTML, Markdown, JUnit, CSV or JSON.")
def report(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="[RUN_OR_FILE]", help="A run, or a file that extract reads. The default is the latest run."
        ),
    ] = None,
    form: documents.Form = None,
    out: documents.Out = None,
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
    from dgcloud.store.runs import Store

    destination = documents.Destination.of(form, out, as_json)
    destination.write(load_run_or_file(Store.at(), source))
