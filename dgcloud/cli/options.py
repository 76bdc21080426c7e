"""What several commands share: how they are declared, and their common options."""

from pathlib import Path
from typing import Annotated

import typer


def new_app(help: str | None = None) -> typer.Typer:
    """Plain help, which needs no rich and so starts faster. Give `help` for a command with subcommands."""
    return typer.Typer(help=help, add_completion=False, rich_markup_mode=None, no_args_is_help=help is not None)


Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show each request and tool call, without secrets.")]
ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", "-c", metavar="FILE", help="A dgcloud.toml or DepthGauger JSON. [default: dgcloud.toml]"),
]
Models = Annotated[
    list[Path] | None, typer.Argument(metavar="[MODEL]...", help="Model files. The default is the configuration's.")
]
Scenarios = Annotated[
    list[str] | None,
    typer.Option(
        "--scenario", "-s", metavar="NAME", help="Runtime settings, such as xnnpack_4threads, or all. Repeats."
    ),
]
Filter = Annotated[
    str | None, typer.Option("--filter", metavar="REGEX", help="Only the models whose whole name matches.")
]
Shapes = Annotated[
    list[str] | None, typer.Option("--shape", metavar="INPUT=1,3,224,224", help="The shape of an open input. Repeats.")
]
Sweeps = Annotated[
    list[str] | None,
    typer.Option("--sweep", metavar="NAME=16,128,256", help="One case for each size of an open dimension. Repeats."),
]
Run = Annotated[str | None, typer.Argument(metavar="[RUN]", help="A run id or its start. The default is the latest.")]
OnlyScenarios = Annotated[
    list[str] | None, typer.Option("--scenario", "-s", metavar="NAME", help="Only these: a,b or repeated.")
]
OnlyDevices = Annotated[list[str] | None, typer.Option("--device", metavar="ID", help="Only these: a,b or repeated.")]
DeviceSets = Annotated[
    list[str] | None,
    typer.Option("--devices", "-d", metavar="SET", help="A set of dgcloud.toml, adb or host. Repeats. [default: host]"),
]
Runtime = Annotated[
    str | None, typer.Option(metavar="NAME", help="Use this runtime instead of the one detected from the file.")
]
NumRuns = Annotated[int | None, typer.Option(metavar="N", min=1, help="The fewest timed inferences.")]
MinSecs = Annotated[float | None, typer.Option(metavar="S", min=0, help="The least time spent timing.")]
MaxSecs = Annotated[float | None, typer.Option(metavar="S", min=0, help="The most time spent timing.")]
Profile = Annotated[bool, typer.Option("--profile", help="Also time each operator.")]
Detach = Annotated[bool, typer.Option("--detach", help="Stop once the farm has accepted the jobs.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show cells, jobs and cost, and send nothing.")]


def timing(**flags: float | None) -> dict[str, float]:
    """The keys of `[timing]` that were given."""
    return {key: value for key, value in flags.items() if value is not None}
