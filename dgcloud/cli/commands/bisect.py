from pathlib import Path
from typing import Annotated

import typer

from dgcloud.cli import options, output
from dgcloud.cli.progress import showing_progress
from dgcloud.errors import ExitCode

app = options.new_app()


@app.command(short_help="Find the commit that made a model worse.")
def bisect(
    good: Annotated[str, typer.Argument(metavar="GOOD", help="A git revision from before the regression.")],
    bad: Annotated[str, typer.Argument(metavar="BAD", help="A later revision that has the regression.")],
    models: options.Models = None,
    devices: options.DeviceSets = None,
    config: options.ConfigFile = None,
    scenario: options.Scenarios = None,
    filter: options.Filter = None,
    shape: options.Shapes = None,
    sweep: options.Sweeps = None,
    runtime: options.Runtime = None,
    num_runs: options.NumRuns = None,
    min_secs: options.MinSecs = None,
    max_secs: options.MaxSecs = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the cost of the search's first round, and start nothing.")
    ] = False,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Find the first commit after GOOD that the gate would block.

    Each version of the models and their configuration is timed in turns with GOOD's, on the same device. Your working
    tree is not touched.

    \b
    Examples:
      dgcloud bisect v2.4 main
      dgcloud bisect v2.4 main --filter classifier --devices pixel-set

    Exit codes: 0 a commit was found, 2 bad input, 3 infrastructure, 5 no commit was found.
    """
    from dgcloud.report.bisection import draw_bisection
    from dgcloud.runs.bisecting import bisector
    from dgcloud.runs.services import Services
    from dgcloud.runs.submit import Submission
    from dgcloud.schema.bisection import Bisection
    from dgcloud.suite.request import SuiteRequest

    request = SuiteRequest(
        cwd=Path.cwd(),
        models=models or (),
        config=config,
        scenarios=scenario or (),
        filter=filter,
        shapes=shape or (),
        sweeps=sweep or (),
        runtime=runtime,
        timing=options.timing(num_runs=num_runs, min_secs=min_secs, max_secs=max_secs),
    )
    submission = Submission(request, devices or ("host",))
    with showing_progress(verbose) as progress, bisector(good, bad, submission, Services(progress)) as search:
        outcome = search.first_round() if dry_run else search.find()
    if not isinstance(outcome, Bisection):
        output.end_dry_run(outcome, as_json)
    if as_json:
        output.print_json(outcome)
    else:
        draw_bisection(output.stdout_console(), outcome)
    raise typer.Exit(ExitCode.OK if outcome.first_bad else ExitCode.INCONCLUSIVE)
