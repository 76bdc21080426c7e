from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dgcloud.cli import options, output
from dgcloud.cli.progress import showing_progress

if TYPE_CHECKING:
    from dgcloud.schema.results import Results

app = options.new_app()


@app.command(short_help="Read results from logs and result files.")
def extract(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE", help="Files, folders or archives (.gz, .zip, .tar). - is standard input."),
    ],
    save: Annotated[bool, typer.Option("--save", help="Store the results as a run, for gate and history.")] = False,
    device: Annotated[
        str | None,
        typer.Option("--device", metavar="NAME", help="The device's name, for results that do not state one."),
    ] = None,
    model: Annotated[
        str | None, typer.Option("--model", metavar="NAME", help="The model's name, for results that do not state one.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Read results from the logs and files of dgcloud, androidx.benchmark, benchmark_model and other tools.

    The format is detected from the content. If a log holds a failure or no results, it gives the cause and exits 4.

    \b
    Examples:
      dgcloud extract app-benchmarkData.json --save
      dgcloud extract logcat.txt.gz results/ --json
      adb logcat -d | dgcloud extract - --device pixel-8
    """
    from dgcloud.store.importing import import_results

    results = import_results(files, device=device, model=model)
    if save:
        results = _save(results)
    output.end_with(results, as_json)


def _save(results: "Results") -> "Results":
    from dgcloud.clock import Clock
    from dgcloud.runs.sharing import save_and_send
    from dgcloud.store.project import Project
    from dgcloud.store.runs import Store

    if not results.results:
        typer.echo("Nothing was saved, because there are no results.", err=True)
        return results
    with showing_progress() as progress:
        results, is_new = save_and_send(Project.of(Store.at(), None), results, Clock().now_secs(), progress)
    typer.echo(f"Saved as run {results.run_id}." if is_new else f"Run {results.run_id} is already stored.", err=True)
    return results
