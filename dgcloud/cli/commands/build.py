import os
from pathlib import Path
from typing import Annotated

import typer

from dgcloud.cli import options, output
from dgcloud.cli.progress import showing_progress
from dgcloud.printable import printable

app = options.new_app()


@app.command(short_help="Build the signed APKs, to run by hand.")
def build(
    out: Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="The folder for the APKs.")],
    models: options.Models = None,
    config: options.ConfigFile = None,
    scenario: options.Scenarios = None,
    filter: options.Filter = None,
    shape: options.Shapes = None,
    sweep: options.Sweeps = None,
    runtime: options.Runtime = None,
    abi: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Pack only this ABI. Repeatable. [default: arm64-v8a, armeabi-v7a, x86_64]"),
    ] = None,
    game_loop: Annotated[
        bool,
        typer.Option("--game-loop", help="Build Firebase game-loop APKs: one per runtime, with a loop per scenario."),
    ] = False,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Build a benchmark APK for each runtime and the empty app that hosts it, and print the adb commands that run them.

    It needs JDK 17 or later. A runtime's first build downloads its tools and takes minutes. Later builds take seconds.

    \b
    Examples:
      dgcloud build model.onnx --out apks
      dgcloud build --out apks --filter classifier --abi arm64-v8a
    """
    from dgcloud.cli.building import build_apks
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
    )
    with showing_progress(verbose) as progress:
        built = build_apks(request, out, abi or (), game_loop, progress, os.environ)
    if as_json:
        output.print_json_fields(builds=[each.model_dump(mode="json") for each in built])
        return
    sizes_bytes = {}  # By path, because the runtimes share one app.
    for each in built:
        for file in (each.app, each.test, *each.beside):
            if file:
                sizes_bytes[file.path] = file.size_bytes
    for path, size_bytes in sizes_bytes.items():
        print(printable(f"{path}  {size_bytes / 1e6:.2f} MB"))
    for each in built:
        print(printable("\n  ".join([f"\nTo run the {each.runtime} benchmark on a phone:", *each.commands])))
