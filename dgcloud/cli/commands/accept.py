from pathlib import Path
from typing import Annotated

import typer

from dgcloud.cli import options, output
from dgcloud.cli.progress import showing_progress
from dgcloud.printable import printable

app = options.new_app()


@app.command(short_help="Let the gate pass an intended change to a model.")
def accept(
    reason: Annotated[str, typer.Option("--reason", "-m", metavar="TEXT", help="Why the change is acceptable.")],
    models: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="MODEL",
            help="Model files, addresses, or names from the configuration. "
            "[default: those that differ from the default branch, or else all]",
        ),
    ] = None,
    config: options.ConfigFile = None,
    by: options.By = None,
    as_json: options.Json = False,
) -> None:
    """Record that a change to a model is intended, in a file under dgcloud-accepted/ that you commit.

    Nothing is measured. The gate then passes this version, and compares later ones with it. It still fails a model
    that breaks a budget, differs from its golden outputs, gives NaN or was not measured.

    \b
    Examples:
      dgcloud accept detector --reason "The larger backbone is worth 30%"
      dgcloud accept model.onnx -m "The output is now float16"
    """
    from dgcloud.clock import Clock
    from dgcloud.runs.accepting import accept_models

    with showing_progress() as progress:
        accepted = accept_models(
            Path.cwd(), models or (), config, reason=reason, by=by, now_secs=Clock().now_secs(), progress=progress
        )
    if as_json:
        output.print_json(accepted)
        return
    for acceptance, file in zip(accepted.acceptances, accepted.files, strict=True):
        print(printable(f"Accepted {acceptance.model}, in {file}."))
    print("Commit that with the change.")
