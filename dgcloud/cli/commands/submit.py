from pathlib import Path
from typing import Annotated

import typer

from dgcloud.cli import options, output
from dgcloud.cli.progress import showing_progress

app = options.new_app()


@app.command(short_help="Measure models on this computer or on phones.")
def submit(
    models: options.Models = None,
    devices: Annotated[
        list[str] | None,
        typer.Option(
            "--devices", "-d", metavar="SET", help="A set of dgcloud.toml, adb or host. Repeats. [default: host]"
        ),
    ] = None,
    config: options.ConfigFile = None,
    scenario: options.Scenarios = None,
    filter: options.Filter = None,
    shape: options.Shapes = None,
    runtime: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use this runtime instead of the one detected from the file.")
    ] = None,
    num_runs: Annotated[int | None, typer.Option(metavar="N", min=1, help="The fewest timed inferences.")] = None,
    min_secs: Annotated[float | None, typer.Option(metavar="S", min=0, help="The least time spent timing.")] = None,
    max_secs: Annotated[float | None, typer.Option(metavar="S", min=0, help="The most time spent timing.")] = None,
    profile: Annotated[bool, typer.Option("--profile", help="Also time each operator.")] = False,
    gate: Annotated[bool, typer.Option("--gate", help="Judge the results, and run confirming jobs as needed.")] = False,
    baseline: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Compare with this model, interleaved on the same device.")
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="GIT_REF", help="Compare with the models, inputs and scenarios at this revision."),
    ] = None,
    aa: Annotated[
        bool, typer.Option("--aa", help="Compare each model with itself, to measure a farm's noise.")
    ] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Stop once the farm has accepted the jobs.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show cells, jobs and cost, and send nothing.")] = False,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Check, build, sign, upload, poll, extract, store and print.

    \b
    Examples:
      dgcloud submit model.onnx
      dgcloud submit model.onnx --scenario all --shape pixels=1,3,224,224
      dgcloud submit --devices pixel-set --dry-run
      dgcloud submit --devices pixel-set --gate --against origin/main

    Exit codes: 0 measured (and passed), 1 gate or golden output failed, 2 bad input, 3 infrastructure,
    4 incomplete, 5 inconclusive.
    """
    from dgcloud.runs import submit as runs
    from dgcloud.runs.services import Services
    from dgcloud.runs.status import RunStatus
    from dgcloud.suite.loading import SuiteRequest

    timing = {"num_runs": num_runs, "min_secs": min_secs, "max_secs": max_secs}
    request = SuiteRequest(
        cwd=Path.cwd(),
        models=models or (),
        config=config,
        scenarios=scenario or (),
        filter=filter,
        shapes=shape or (),
        against=against,
        baseline=baseline,
        aa=aa,
        profile=profile,
        runtime=runtime,
        timing={key: value for key, value in timing.items() if value is not None},
    )
    submission = runs.Submission(request, devices or ("host",), gate=gate, detach=detach)
    if dry_run:
        with showing_progress(verbose) as progress:
            plan = runs.dry_run(submission, Services(progress))
        if not (as_json and plan.over_budget):  # The error is then the one JSON document.
            output.show_dry_run(plan, as_json)
        if plan.over_budget:
            raise runs.over_budget(plan.over_budget)
        return
    with showing_progress(verbose) as progress:
        outcome = runs.submit(submission, Services(progress))
    if isinstance(outcome, RunStatus):
        output.show_status(outcome, as_json)
    else:
        output.end_with(outcome, as_json)
