"""What `submit` and `compare` do once their flags are read."""

import typer

from dgcloud.cli import output
from dgcloud.cli.progress import showing_progress
from dgcloud.host.process.warm import WarmProcesses
from dgcloud.runs import submit as runs
from dgcloud.runs.services import Services
from dgcloud.runs.status import RunStatus
from dgcloud.schema.results import Results


def measure(
    submission: runs.Submission, warm: WarmProcesses, *, dry_run: bool, as_json: bool, verbose: bool
) -> Results:
    """A dry run or a detached one has no results, so it is shown here and ends the command."""
    if dry_run:
        with showing_progress(verbose) as progress:
            plan = runs.dry_run(submission, Services(progress, warm=warm))
        output.end_dry_run(plan, as_json)
    with showing_progress(verbose) as progress:
        outcome = runs.submit(submission, Services(progress, warm=warm))
    if isinstance(outcome, RunStatus):
        output.show_status(outcome, as_json)
        raise typer.Exit
    return outcome
