import os
from pathlib import Path
from typing import Annotated

import typer

from dgcloud.cli import options, output
from dgcloud.cli.progress import showing_progress
from dgcloud.errors import ExitCode, UsageError
from dgcloud.printable import printable

app = options.new_app()


@app.command(short_help="Check the set-up, and say what to install.")
def doctor(
    devices: Annotated[
        list[str] | None,
        typer.Option(
            "--devices", "-d", metavar="SET", help="Test this device set instead, with one short job. Repeatable."
        ),
    ] = None,
    runtime: Annotated[
        str, typer.Option(metavar="NAME", help="With --devices: the runtime to test, litert or tflite.")
    ] = "litert",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="With --devices: show the cost, and start nothing.")
    ] = False,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Check the configuration, runtimes, JDK, Gradle, SDK, cache, keyring, key, adb and credentials.

    Each check is reported as ok, as a note (something optional is missing), or as a problem (a build or one of your
    farms would fail). It uses no network.

    With --devices, it runs dgcloud's own test models on those devices instead, after showing the cost. It checks that
    timing, memory, accuracy, logs and each back end work there, and writes a file to attach to a bug report.

    \b
    Examples:
      dgcloud doctor
      dgcloud doctor --devices pixel-set

    Exit codes: 0 if there is no problem, 2 if only the configuration has a problem, 3 for any other problem.
    """
    if devices:
        _check_devices(devices, runtime, config, dry_run=dry_run, as_json=as_json, verbose=verbose)
    else:
        _check_computer(config, as_json)


def _check_devices(
    devices: list[str], runtime: str, config: Path | None, *, dry_run: bool, as_json: bool, verbose: bool
) -> None:
    from dgcloud.cli.asking import confirmed
    from dgcloud.cli.jobs import cost_sentence
    from dgcloud.cli.self_test import end_self_test
    from dgcloud.runs import submit as runs
    from dgcloud.runs.services import Services
    from dgcloud.schema.results import Results
    from dgcloud.selftest.run import conclude, self_test

    submission = self_test(Path.cwd(), config, devices, runtime)
    plan = runs.dry_run(submission, Services())
    if plan.over_budget:
        raise runs.over_budget(plan.over_budget)
    if dry_run:
        output.show_dry_run(plan, as_json)
        return
    typer.echo(cost_sentence(plan), err=True)
    if plan.cost.device_minutes and not confirmed("Start it?"):
        raise UsageError("The self-test was not started.", "Answer y to start it.")
    with showing_progress(verbose) as progress:
        results = runs.submit(submission, Services(progress))
    assert isinstance(results, Results)
    end_self_test(conclude(Path.cwd(), results), as_json)


def _check_computer(config: Path | None, as_json: bool) -> None:
    from dataclasses import asdict

    from dgcloud.cli.diagnosis import Diagnosis

    observations = []
    for observation in Diagnosis(config, Path.cwd(), os.environ).observations():
        observations.append(observation)
        if not as_json:
            label = f"{observation.status:9}{observation.check:14}"
            text = "\n".join(filter(None, (observation.detail, observation.remedy)))
            indented = text.replace("\n", "\n" + " " * len(label))
            print(printable(label + indented), flush=True)
    problems = [each.check for each in observations if each.status == "problem"]
    if as_json:
        output.print_json_fields(ok=not problems, findings=[asdict(each) for each in observations])
    elif problems:
        print(f"\nTo fix: {', '.join(problems)}.")
    else:
        print("\nNo problems.")
    if problems:
        raise typer.Exit(ExitCode.USAGE if problems == ["config"] else ExitCode.INFRASTRUCTURE)
