from pathlib import Path
from typing import Annotated

import typer

from dgcloud.cli import options, output

app = options.new_app()


@app.command(short_help="Measure models on this computer or on phones.")
def submit(
    context: typer.Context,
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
    profile: options.Profile = False,
    sustain: Annotated[
        float | None,
        typer.Option(
            metavar="SECS",
            help="Also run each model frame after frame for this many seconds, to see whether it keeps its speed.",
        ),
    ] = None,
    fps: Annotated[
        float | None,
        typer.Option(metavar="N", help="With --sustain, the frame rate to keep. [default: as fast as possible]"),
    ] = None,
    cold_start: Annotated[
        bool, typer.Option("--cold-start", help="Also time first and later launches, each in a fresh process.")
    ] = False,
    energy: Annotated[
        bool, typer.Option("--energy", help="Also measure each feature's energy, on phones with power rails.")
    ] = False,
    gate: Annotated[
        bool, typer.Option("--gate", help="Fail on a regression. A suspected slow-down starts more jobs to confirm it.")
    ] = False,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL", help="Compare with this model file or URL. The two take turns on the same device."
        ),
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="GIT_REF", help="Compare with the models, inputs and scenarios at this git revision."),
    ] = None,
    changed_only: Annotated[
        bool,
        typer.Option("--changed-only", help="With --against, skip the models and scenarios that have not changed."),
    ] = False,
    aa: Annotated[
        bool,
        typer.Option(
            "--aa", help="Compare each model with itself, to see how small a slow-down the gate can catch on a farm."
        ),
    ] = False,
    detach: options.Detach = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Measure the latency, memory and accuracy of models, and store the results as a run.

    For phones, it first tries each model on this computer. Then it builds and signs the APKs, sends them to the farm,
    and waits for the results.

    \b
    Examples:
      dgcloud submit model.onnx
      dgcloud submit model.onnx --scenario all --shape pixels=1,3,224,224
      dgcloud submit embedder.onnx --sweep sequence_length=16,128,256
      dgcloud submit model.tflite --sustain 600 --fps 30 --devices adb
      dgcloud submit --devices pixel-set --dry-run
      dgcloud submit --devices pixel-set --gate --against origin/main
      dgcloud submit --devices pixel-set --gate --against origin/main --changed-only

    Exit codes: 0 measured (and passed), 1 gate or golden output failed, 2 bad input, 3 infrastructure,
    4 incomplete, 5 inconclusive.
    """
    warm = options.early_start(context)

    from dgcloud.cli.submitting import measure
    from dgcloud.runs.submit import Submission
    from dgcloud.suite.request import SuiteRequest

    request = SuiteRequest(
        cwd=Path.cwd(),
        models=models or (),
        config=config,
        scenarios=scenario or (),
        filter=filter,
        shapes=shape or (),
        sweeps=sweep or (),
        against=against,
        baseline=baseline,
        aa=aa,
        profile=profile,
        sustain_secs=sustain,
        fps=fps,
        cold_start=cold_start,
        energy=energy,
        runtime=runtime,
        timing=options.timing(num_runs=num_runs, min_secs=min_secs, max_secs=max_secs),
    )
    submission = Submission(request, devices or ("host",), gate=gate, detach=detach, changed_only=changed_only)
    results = measure(submission, warm, dry_run=dry_run, as_json=as_json, verbose=verbose)
    output.end_with(results, as_json)
