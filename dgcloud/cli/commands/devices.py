from pathlib import Path
from typing import Annotated

import typer

from dgcloud.cli import options, output
from dgcloud.cli.progress import showing_progress
from dgcloud.errors import UsageError
from dgcloud.farms.registry import FARMS

app = options.new_app()


@app.command(short_help="List and search the farms' devices.")
def devices(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="WORD", help="Only devices whose id or name contains every word.")
    ] = None,
    farms: Annotated[
        list[str] | None,
        typer.Option("--farm", metavar="NAME", help=f"The farm to list: one of {', '.join(FARMS)}. Repeatable."),
    ] = None,
    device_sets: Annotated[
        list[str] | None,
        typer.Option(
            "--devices",
            "--set",
            "-d",
            metavar="SET",
            help="List this device set, and check that its farm has every device. Repeatable.",
        ),
    ] = None,
    makers: Annotated[
        list[str] | None, typer.Option("--maker", metavar="NAME", help="Only devices from this maker. Repeatable.")
    ] = None,
    android: Annotated[
        list[str] | None,
        typer.Option(metavar="RANGE", help="Only these Android versions or API levels: 14, 13+ or 12-14. Repeatable."),
    ] = None,
    abis: Annotated[
        list[str] | None,
        typer.Option("--abi", metavar="ABI", help="Only devices with this ABI, such as arm64-v8a. Repeatable."),
    ] = None,
    forms: Annotated[
        list[str] | None,
        typer.Option(
            "--form", metavar="FORM", help="Only this form: phone, tablet, physical, virtual and others. Repeatable."
        ),
    ] = None,
    chips: Annotated[
        list[str] | None,
        typer.Option("--chip", metavar="TEXT", help="Only devices whose chip's name contains this. Repeatable."),
    ] = None,
    memory_gb: Annotated[
        list[str] | None,
        typer.Option(metavar="RANGE", help="Only devices with this much RAM: 8, 8+ or 4-6. Repeatable."),
    ] = None,
    like: Annotated[
        list[str] | None,
        typer.Option(metavar="SET", help="Find this device set's phones on the farm given by --farm. Repeatable."),
    ] = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """List the devices that a farm offers. Without --farm, list every farm that your device sets use.

    With words or filters, it also prints the matches as a device set to paste. A filter such as --chip leaves out
    a device if neither the farm nor a stored run states its chip.

    \b
    Examples:
      dgcloud devices --farm firebase pixel 8
      dgcloud devices --farm aws --maker samsung --android 13+ --form phone
      dgcloud devices --like pixel-set --farm aws
      dgcloud devices --farm adb
      dgcloud devices --devices pixel-set
    """
    from dgcloud.cli.catalogue import draw_listing
    from dgcloud.farms.criteria import Criteria
    from dgcloud.runs.listing import list_counterparts, list_devices
    from dgcloud.runs.services import Services
    from dgcloud.store.runs import Store
    from dgcloud.suite.config.reading import load_config

    criteria = Criteria.from_flags(
        words=words or (),
        makers=makers or (),
        android=android or (),
        abis=abis or (),
        forms=forms or (),
        chips=chips or (),
        memory_gb=memory_gb or (),
    )
    if like and len(set(farms or ())) != 1:
        raise UsageError("--like needs exactly one farm to search.", "Name it with --farm.")
    if like and (criteria.narrow or device_sets):
        raise UsageError("--like chooses the devices by itself.", "Leave out the words, the filters and --devices.")
    configuration = load_config(config, Path.cwd())
    with showing_progress(verbose) as progress:
        if like and farms:
            listing = list_counterparts(configuration, Store.at(), Services(progress), farms[0], like)
        else:
            listing = list_devices(
                configuration, Store.at(), Services(progress), farms or (), device_sets or (), criteria
            )
    if as_json:
        output.print_json(listing)
    else:
        draw_listing(output.stdout_console(), listing)
