from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dgcloud.cli import options, output
from dgcloud.cli.progress import showing_progress
from dgcloud.errors import UsageError
from dgcloud.printable import printable

if TYPE_CHECKING:
    from dgcloud.schema.pin import Pin

app = options.new_app(
    """Pin a release's figures, so that the gate catches small slow-downs that add up over time.

    \b
    Examples:
      dgcloud baseline accept --last 5 --reason "Release 2.4"
      dgcloud baseline show
    """
)


@app.command(short_help="Pin runs as the baseline.")
def accept(
    runs: Annotated[
        list[str] | None,
        typer.Argument(metavar="RUN_OR_FILE", help="The runs or result files to pin. [default: the latest run]"),
    ] = None,
    last: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Pin the latest N runs of the same models on the same device set."),
    ] = None,
    reason: Annotated[
        str | None, typer.Option("--reason", "-m", metavar="TEXT", help="A reason to record in the file.")
    ] = None,
    by: options.By = None,
    as_json: options.Json = False,
) -> None:
    """Write the runs' figures to dgcloud-baseline.json. Commit that file: every later gate compares with it.

    It also accepts the runs' models, as `dgcloud accept` does. The figures pinned for other device sets and
    configurations are kept. Older stored runs no longer count as a baseline.

    \b
    Examples:
      dgcloud baseline accept --last 5 --reason "Release 2.4"
      dgcloud baseline accept 20261225-0130 -m "The larger encoder is worth 12%"
    """
    from dgcloud.clock import Clock
    from dgcloud.runs.accepting import signature
    from dgcloud.runs.pinning import accept_runs, latest_runs
    from dgcloud.runs.sharing import catch_up
    from dgcloud.store.project import Project
    from dgcloud.store.runs import Store
    from dgcloud.suite.config.paths import shown

    if runs and last:
        raise UsageError("Both runs and --last were given.", "Give one or the other.")
    store = Store.at()
    signed = signature(store.root.parent, reason, by, Clock().now_secs())
    with showing_progress() as progress:
        if not runs:
            catch_up(Project.of(store, None), progress).tell(progress)
        pin, written = accept_runs(store, runs or latest_runs(store, last or 1), signed, progress)
    _show(pin, as_json)
    if not as_json:
        print(printable(f"\nWrote {' and '.join(map(shown, written))}. Commit {'them' if written[1:] else 'it'}."))


@app.command(short_help="Show what is pinned.")
def show(config: options.ConfigFile = None, as_json: options.Json = False) -> None:
    """Show the pinned figures, and who accepted them, when and why.

    \b
    Examples:
      dgcloud baseline show
      dgcloud baseline show --json
    """
    from dgcloud.store.pin import pin_path, read_pin_file
    from dgcloud.store.project import Project
    from dgcloud.store.runs import Store
    from dgcloud.suite.config.paths import config_path

    project = Project.of(Store.at(), config_path(config, Path.cwd()) if config else None)
    _show(read_pin_file(pin_path(project)), as_json)


def _show(pin: "Pin", as_json: bool) -> None:
    if as_json:
        output.print_json(pin)
    elif pin.acceptances:
        from dgcloud.report.trend_tables import draw_pin

        draw_pin(output.stdout_console(), pin)
    else:
        print("Nothing is pinned. `dgcloud baseline accept` pins the latest run.")
