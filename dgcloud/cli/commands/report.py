from pathlib import Path

from dgcloud.cli import documents, options

app = options.new_app()


@app.command(short_help="Write a run as HTML, Markdown, JUnit, CSV or JSON.")
def report(
    source: options.RunOrFile = None,
    form: documents.Form = None,
    out: documents.Out = None,
    as_json: options.Json = False,
) -> None:
    """Write a report of a run, with its stored verdict. It exits 0 if the report was written, whatever the verdict.

    \b
    Examples:
      dgcloud report --out report.html
      dgcloud report --format markdown >> "$GITHUB_STEP_SUMMARY"
      dgcloud report benchmarkData.json --format csv
    """
    from dgcloud.runs.gating import load_run_or_file
    from dgcloud.selftest.store import store_of
    from dgcloud.store.runs import Store

    destination = documents.Destination.of(form, out, as_json)
    store = store_of(Path.cwd(), source) if source and source != "latest" else Store.at()
    destination.write(load_run_or_file(store, source))
