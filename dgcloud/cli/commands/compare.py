from pathlib import Path
from typing import Annotated

import typer

from dgcloud.cli import documents, options, output
from dgcloud.errors import UsageError

app = options.new_app()


@app.command(short_help="Compare models, scenarios or runtime versions.")
def compare(
    context: typer.Context,
    models: Annotated[
        list[Path] | None,
        typer.Argument(metavar="MODEL", help="Model files, or two stored runs. [default: the configuration's models]"),
    ] = None,
    scenario: options.Scenarios = None,
    library: Annotated[
        list[str] | None,
        typer.Option(
            metavar="RUNTIME=VERSION_OR_AAR", help="A version or an AAR of a runtime's Android library. Repeatable."
        ),
    ] = None,
    devices: options.DeviceSets = None,
    config: options.ConfigFile = None,
    filter: options.Filter = None,
    shape: options.Shapes = None,
    sweep: options.Sweeps = None,
    runtime: options.Runtime = None,
    num_runs: options.NumRuns = None,
    min_secs: options.MinSecs = None,
    max_secs: options.MaxSecs = None,
    profile: options.Profile = False,
    gate: Annotated[bool, typer.Option("--gate", help="Fail if any side is a regression from the first.")] = False,
    detach: options.Detach = False,
    dry_run: options.DryRun = False,
    form: documents.Form = None,
    out: documents.Out = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Compare speed, memory and outputs, and say what to ship on each device.

    Each combination of model, library and scenario is a side. On each device, every side is timed in turns with the
    first. Given two stored runs, it measures nothing and shows them side by side.

    \b
    Examples:
      dgcloud compare fp32.onnx int8.onnx --out comparison.html
      dgcloud compare model.tflite --scenario xnnpack_4threads --scenario gpu_fp16 --devices pixel-set
      dgcloud compare model.onnx --library onnx=1.28.0 --library onnx=1.29.0 --devices pixel-set
      dgcloud compare 20261224-0130 20261225-0130

    The exit codes are those of submit. A slower side is a failure only with --gate.
    """
    warm = options.early_start(context)

    from dgcloud.cli.submitting import measure
    from dgcloud.runs import side_by_side
    from dgcloud.runs.submit import Submission
    from dgcloud.store.runs import Store
    from dgcloud.suite.request import SuiteRequest

    destination = documents.Destination.of(form, out, as_json and not out)
    request = SuiteRequest(
        cwd=Path.cwd(),
        models=models or (),
        config=config,
        scenarios=scenario or (),
        filter=filter,
        shapes=shape or (),
        sweeps=sweep or (),
        profile=profile,
        runtime=runtime,
        timing=options.timing(num_runs=num_runs, min_secs=min_secs, max_secs=max_secs),
    )
    if side_by_side.names_runs(request.models, request.cwd):
        choices = scenario, library, devices, filter, shape, sweep, runtime
        if any((*choices, request.timing, profile, gate, detach, dry_run)):
            raise UsageError(
                "Two stored runs are only shown, so just --format, --out and --json apply.",
                "To judge one by the other, use `dgcloud gate RUN --baseline RUN`.",
            )
        stored = side_by_side.side_by_side(Store.at(), *map(str, request.models))
        if out and as_json:
            output.print_json(stored)
        destination.write(stored)
        return
    if out and (detach or dry_run):
        raise UsageError(
            "There are no results yet for --out.", "Once there are, `dgcloud report --out FILE` writes them."
        )

    submission = Submission(request, devices or ("host",), gate=gate, detach=detach, libraries=library or ())
    results = measure(submission, warm, dry_run=dry_run, as_json=as_json, verbose=verbose)
    if out:
        output.show_results(results, as_json)
    destination.write(results)
    output.exit_for(results, as_json=as_json if out else destination.form is documents.Format.JSON)
