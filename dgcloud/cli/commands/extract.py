from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dgcloud.cli import options, output

if TYPE_CHECKING:
    from dgcloud.schema.results import Results

app = options.new_app()


@app.command(short_help="Read results from logs and result files.")
def extract(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Files, folders, .gz, .zip or .tar; - is standard input.")
    ],
    save: Annotated[bool, typer.Option("--save", help="Store the results as a run, for gate and history.")] = False,
    device: Annotated[
        str | None, typer.Option("--device", metavar="NAME", help="The device of results whose source names none.")
    ] = None,
    model: Annotated[
        str | None, typer.Option("--model", metavar="NAME", help="The model of results whose source names none.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Read results from what dgcloud, androidx.benchmark, TFLite's benchmark_model or DepthGauger wrote.

    The content shows the format. A log with a failure in it, or with no results, exits 4 and gives the cause.

    \b
    Examples:
      dgcloud extract app-benchmarkData.json --save
      dgcloud extract logcat.txt.gz results/ --json
      adb logcat -d | dgcloud extract - --device pixel-8
    """
    from dgcloud.logs.extract import extract as extract_results

    results = extract_results(files, device=device, model=model)
    if save:
        results = _save(results)
    output.end_with(results, as_json)


def _save(results: "Results") -> "Results":
    from dgcloud.clock import Clock
    from dgcloud.store.runs import Store, new_run_id, timestamp

    store, now_secs = Store.at(), Clock().now_secs()
    if not results.results:
        typer.echo("Nothing was saved, because there are no results.", err=True)
    elif results.run_id in store.run_ids():  # A second copy would count twice in the history.
        typer.echo(f"Run {results.run_id} is already stored.", err=True)
    else:
        results = results.model_copy(update={"run_id": new_run_id(now_secs), "created_at": timestamp(now_secs)})
        store.save(results)
        typer.echo(f"Saved as run {results.run_id}.", err=True)
    return results
