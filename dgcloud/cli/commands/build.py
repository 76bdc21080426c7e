import json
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
        typer.Option(metavar="NAME", help="Pack only this ABI. Repeats. [default: arm64-v8a, armeabi-v7a, x86_64]"),
    ] = None,
    game_loop: Annotated[
        bool, typer.Option("--game-loop", help="One APK for each runtime, with the scenarios as game loops.")
    ] = False,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Build the dummy app and a benchmark APK for each runtime, and print the adb commands that run them.

    A JDK is all that it needs. The first build for a runtime takes minutes, and later ones seconds.

    \b
    Examples:
      dgcloud build model.onnx --out apks
      dgcloud build --out apks --filter classifier --abi arm64-v8a
    """
    from dgcloud.cli.building import build_apks
    from dgcloud.suite.loading import SuiteRequest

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
        document = {"format": 1, "builds": [each.model_dump(mode="json") for each in built]}
        output.print_document(json.dumps(document, indent=2) + "\n")
        return
    for apk in {apk.path: apk for each in built for apk in (each.app, each.test, *each.beside) if apk}.values():
        print(printable(f"{apk.path}  {apk.size_bytes / 1e6:.2f} MB"))
    for each in built:
        print(printable("\n  ".join([f"\nTo run the {each.runtime} benchmark on a phone:", *each.commands])))
