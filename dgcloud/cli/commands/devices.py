from typing import Annotated

import typer

from dgcloud.cli import options, output
from dgcloud.cli.progress import showing_progress
from dgcloud.farms.registry import FARMS

app = options.new_app()


@app.command(short_help="List and search the farms' devices, and your sets.")
def devices(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[WORD]...", help="Only devices whose id or name has all of these.")
    ] = None,
    farm: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"The farm to list: one of {', '.join(FARMS)}.")
    ] = None,
    device_set: Annotated[
        str | None,
        typer.Option(
            "--devices",
            "--set",
            "-d",
            metavar="SET",
            help="List this device set, and check that its farm has every device.",
        ),
    ] = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """List the devices that a farm offers. Without --farm, list every farm that your device sets use.

    \b
    Examples:
      dgcloud devices --farm firebase pixel 8
      dgcloud devices --farm adb
      dgcloud devices --devices pixel-set
    """
    from pathlib import Path

    from dgcloud.cli.catalogue import draw_listing
    from dgcloud.runs.services import Services
    from dgcloud.runs.targets import list_devices
    from dgcloud.suite.config.reading import load_config

    with showing_progress(verbose) as progress:
        listing = list_devices(load_config(config, Path.cwd()), Services(progress), farm, device_set, words or ())
    if as_json:
        output.print_json(listing)
    else:
        draw_listing(output.stdout_console(), listing)
