from typing import TYPE_CHECKING, Annotated

import typer

from dgcloud.cli import options, output
from dgcloud.cli.progress import showing_progress
from dgcloud.errors import UsageError

if TYPE_CHECKING:
    from dgcloud.schema.pin import Pin

app = options.new_app(
    """Pin a release's figures, so that the gate catches slow drift.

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
    by: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A name to record in the file. [default: the CI job's or git's user]"),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Write the runs' figures to dgcloud-baseline.json. Commit that file: every later gate compares with it.

    The figures pinned for other device sets are kept. Older stored runs no longer count as a baseline.

    \b
    Examples:
      dgcloud baseline accept --last 5 --reason "Release 2.4"
      dgcloud baseline accept 20261225-0130 -m "The larger encoder is worth 12%"
    """
    from dgcloud.clock import Clock
    from dgcloud.runs.acceptance import accept_runs, author, latest_runs
    from dgcloud.schema.pin import Signature
    from dgcloud.store.pin import PIN_FILE
    from dgcloud.store.runs import Store, timestamp

    if runs and last:
        raise UsageError("Both runs and --last were given.", "Give one or the other.")
    store = Store.at()
    signature = Signature(
        accepted_at=timestamp(Clock().now_secs()), accepted_by=by or author(store.root.parent), reason=reason
    )
    with showing_progress() as progress:
        pin = accept_runs(store, runs or latest_runs(store, last or 1), signature, progress)
    _show(pin, as_json)
    if not as_json:
        print(f"\nWrote {PIN_FILE}. Commit it.")


@app.command(short_help="Show what is pinned.")
def show(as_json: options.Json = False) -> None:
    """Show the pinned figures, and who accepted them, when and why.

    \b
    Examples:
      dgcloud baseline show
      dgcloud baseline show --json
    """
    from dgcloud.store.pin import read_pin
    from dgcloud.store.runs import Store

    _show(read_pin(Store.at()), as_json)


def _show(pin: "Pin", as_json: bool) -> None:
    if as_json:
        output.print_json(pin)
    elif pin.acceptances:
        from dgcloud.report.trend_tables import draw_pin

        draw_pin(output.stdout_console(), pin)
    else:
        print("Nothing is pinned. `dgcloud baseline accept` pins the latest run.")
