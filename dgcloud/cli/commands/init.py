from pathlib import Path
from typing import Annotated

import typer

from dgcloud.cli import options
from dgcloud.cli.progress import showing_progress
from dgcloud.farms.registry import FARMS, spec_of
from dgcloud.farms.spec import NextStep
from dgcloud.printable import printable

app = options.new_app()


@app.command(short_help="Write a commented dgcloud.toml.")
def init(
    models: Annotated[
        list[str] | None, typer.Argument(metavar="MODEL", help="Model files, or URLs such as hf://OWNER/REPO/PATH.")
    ] = None,
    farm: Annotated[
        str, typer.Option(metavar="NAME", help=f"The farm for the device set: one of {', '.join(FARMS)}.")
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
      dgcloud init hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx
      dgcloud init --from depthgauger.json
    """
    from dgcloud.suite.init.first_config import write_config

    with showing_progress(verbose) as progress:
        written = write_config(
            Path.cwd(), models or (), farm=farm, source=source, shape_flags=shape or (), force=force, progress=progress
        )
    names = printable(", ".join(written.models)) or "no model yet"
    print(f"Wrote {written.path.name}, with {names}, and a pixel-set on {written.farm}.")
    _print_next_steps(written.farm, has_models=bool(written.models))


def _print_next_steps(farm: str, has_models: bool) -> None:
    submit = "dgcloud submit" if has_models else "dgcloud submit MODEL"
    steps = [NextStep(submit, "measure on this computer")]
    spec = spec_of(farm)
    if spec.extra and not spec.extra.is_installed:
        steps.append(NextStep(spec.extra.command, f"install what {spec.title} needs"))
    if spec.sign_in_step:
        steps.append(spec.sign_in_step)
    steps.append(NextStep(f"{submit} --devices pixel-set", "measure on the phones; --dry-run shows the cost"))
    width = max(len(step.command) for step in steps)
    print("\nNext:")
    for step in steps:
        print(f"  {step.command:<{width}}  # {step.purpose}")
