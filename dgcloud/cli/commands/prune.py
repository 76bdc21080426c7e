import math
from typing import Annotated

import typer

from dgcloud.cli import options, output
from dgcloud.errors import UsageError
from dgcloud.printable import printable

app = options.new_app()


@app.command(short_help="Remove old runs' raw logs.")
def prune(
    older_than: Annotated[
        float, typer.Option(min=0, metavar="DAYS", help="Only runs at least this many days old.")
    ] = 30,
    keep: Annotated[
        int, typer.Option(min=0, metavar="N", help="Keep the logs of the latest N runs, whatever their age.")
    ] = 0,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be removed, and remove nothing.")] = False,
    as_json: options.Json = False,
) -> None:
    """Remove the raw logs of old, finished runs. Their results stay, so history, gate and report still work.

    It also removes the copies of models left by runs that were cancelled or stopped by their budget.

    \b
    Examples:
      dgcloud prune --dry-run
      dgcloud prune --older-than 0 --keep 5
    """
    from dgcloud.clock import Clock
    from dgcloud.gate import wording
    from dgcloud.report.wording import megabytes
    from dgcloud.runs import pruning
    from dgcloud.store.runs import Store

    if math.isnan(older_than):
        raise UsageError("--older-than is not a number.", "Give days, as in `--older-than 30`.")
    done = pruning.prune(
        Store.at(), older_than_days=older_than, keep=keep, now_secs=Clock().now_secs(), dry_run=dry_run
    )
    if as_json:
        output.print_json(done)
        return
    for reason in done.kept:
        print(printable(reason))
    removed = {"the logs": done.pruned, "the copied models": done.stripped}
    if parts := [f"{what} of {wording.count(len(runs), 'run')}" for what, runs in removed.items() if runs]:
        size = f"{megabytes(done.freed_bytes)} MB"
        print(f"{'Would remove' if dry_run else 'Removed'} {' and '.join(parts)}, {size}.")
    else:
        print("No logs to remove.")
