from pathlib import Path
from typing import Annotated

import typer

from dgcloud.cli import options
from dgcloud.cli.progress import showing_progress
from dgcloud.printable import printable

app = options.new_app()

_GOOGLE = ("gcloud auth application-default login", "sign in to Google, once")
_SIGN_IN = {
    "firebase": _GOOGLE,
    "device-run": _GOOGLE,
    "browserstack": ("dgcloud auth login browserstack", "keep your access key in the keyring"),
    "appcenter": ("dgcloud auth login appcenter", "keep your token; also replace OWNER and APP in the file"),
}


@app.command(short_help="Write a commented dgcloud.toml.")
def init(
    models: Annotated[list[Path] | None, typer.Argument(metavar="[MODEL]...", help="Model files.")] = None,
    farm: Annotated[
        str,
        typer.Option(metavar="NAME", help="Where pixel-set runs: firebase, device-run, browserstack, appcenter, adb."),
    ] = "firebase",
    source: Annotated[
        Path | None, typer.Option("--from", metavar="FILE", help="Convert a DepthGauger config or an MLTS model list.")
    ] = None,
    shape: options.Shapes = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing dgcloud.toml.")] = False,
    verbose: options.Verbose = False,
) -> None:
    """Write a commented dgcloud.toml, with the inputs read from the models and a device set named pixel-set.

    \b
    Examples:
      dgcloud init model.onnx
      dgcloud init encoder.onnx --shape input_ids=1,64 --farm browserstack
      dgcloud init --from depthgauger.json
    """
    from dgcloud.suite.init.first_config import write_config

    with showing_progress(verbose) as progress:
        started = write_config(
            Path.cwd(), models or (), farm=farm, source=source, shape_flags=shape or (), force=force, progress=progress
        )
    names = printable(", ".join(started.models)) or "no model yet"
    print(f"Wrote {started.path.name}, with {names}, and a pixel-set on {started.farm}.")
    submit = "dgcloud submit" if started.models else "dgcloud submit MODEL"
    steps = [
        (submit, "measure on this computer"),
        *([_SIGN_IN[started.farm]] if started.farm in _SIGN_IN else []),
        (f"{submit} --devices pixel-set", "measure on the phones; --dry-run shows the cost"),
    ]
    width = max(len(command) for command, _ in steps)
    print("\nNext:", *(f"  {command:<{width}}  # {purpose}" for command, purpose in steps), sep="\n")
