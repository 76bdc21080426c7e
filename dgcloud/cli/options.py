"""What several commands share: how they are declared, and their common options."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from dgcloud.host.process.warm import WarmProcesses


def new_app(help: str | None = None) -> typer.Typer:
    """Plain help, which needs no rich and so starts faster. Give `help` for a command with subcommands."""
    return typer.Typer(help=help, add_completion=False, rich_markup_mode=None, no_args_is_help=help is not None)


Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Log each request and tool call, without secrets.")]
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config", "-c", metavar="FILE", help="A configuration: TOML, or DepthGauger's JSON. [default: dgcloud.toml]"
    ),
]
Models = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="MODEL",
        help="Model files, URLs such as hf://..., or names from the configuration. [default: all of its models]",
    ),
]
Scenarios = Annotated[
    list[str] | None,
    typer.Option(
        "--scenario",
        "-s",
        metavar="NAME",
        help=("The back end and threads, such as xnnpack_4threads or gpu_fp16. `all` runs every scenario. Repeatable."),
    ),
]
Filter = Annotated[
    str | None,
    typer.Option("--filter", metavar="REGEX", help="Only the models whose whole name matches this regular expression."),
]
Shapes = Annotated[
    list[str] | None,
    typer.Option(
        "--shape", metavar="INPUT=1,3,224,224", help="The shape of an input with dynamic dimensions. Repeatable."
    ),
]
Sweeps = Annotated[
    list[str] | None,
    typer.Option(
        "--sweep", metavar="NAME=16,128,256", help="Measure each of these sizes of a dynamic dimension. Repeatable."
    ),
]
Run = Annotated[
    str | None, typer.Argument(metavar="RUN", help="A run's id, or a prefix of it. [default: the latest run]")
]
RunOrFile = Annotated[
    str | None,
    typer.Argument(
        metavar="RUN_OR_FILE", help="A run's id or folder, or a file that `extract` reads. [default: the latest run]"
    ),
]
OnlyScenarios = Annotated[
    list[str] | None,
    typer.Option("--scenario", "-s", metavar="NAME", help="Only these scenarios, separated by commas. Repeatable."),
]
OnlyDevices = Annotated[
    list[str] | None,
    typer.Option("--device", metavar="ID", help="Only these devices, separated by commas. Repeatable."),
]
DeviceSets = Annotated[
    list[str] | None,
    typer.Option(
        "--devices",
        "-d",
        metavar="SET",
        help="Where to run: a device set from dgcloud.toml, adb (attached phones) or host (this computer). "
        "Repeatable. [default: host]",
    ),
]
Runtime = Annotated[
    str | None, typer.Option(metavar="NAME", help="Use this runtime instead of the one detected from the file.")
]
NumRuns = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Time at least this many inferences. Overrides [timing].")
]
MinSecs = Annotated[
    float | None,
    typer.Option(metavar="S", min=0, help="Time inferences for at least this many seconds. Overrides [timing]."),
]
MaxSecs = Annotated[
    float | None, typer.Option(metavar="S", min=0, help="Stop timing after this many seconds. Overrides [timing].")
]
Profile = Annotated[bool, typer.Option("--profile", help="Also time each operator.")]
Detach = Annotated[
    bool, typer.Option("--detach", help="Exit once the farm has accepted the jobs. `dgcloud resume` gets the results.")
]
By = Annotated[
    str | None, typer.Option(metavar="NAME", help="A name to record in the file. [default: the CI job's or git's user]")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the jobs and their estimated cost, and start nothing.")]


def timing(**flags: float | None) -> dict[str, float]:
    """The keys of `[timing]` that were given."""
    return {key: value for key, value in flags.items() if value is not None}


def early_start(context: typer.Context) -> "WarmProcesses":
    """Call before any slow import, so that the models' process starts up meanwhile. It ends with the command."""
    from dgcloud.host.process.warm import WarmProcesses

    warm = context.with_resource(WarmProcesses())
    warm.start_spare()
    return warm
