"""The command tree. A command's module is imported only when it is asked for."""

import importlib
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.version import VERSION

COMMANDS = (
    "init", "submit", "compare", "bisect", "status", "resume", "cancel", "build", "extract", "gate", "accept",
    "baseline", "report", "history", "share", "prune", "devices", "hash", "auth", "keystore", "doctor",
)  # fmt: skip


class _LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:  # Typer suggests only commands already loaded.
            raise UsageError(f"There is no command '{args[0]}'.", did_you_mean(args[0], COMMANDS))
        return super().resolve_command(ctx, args)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        command = typer.main.get_command(importlib.import_module(f"dgcloud.cli.commands.{cmd_name}").app)
        command.name = cmd_name
        return command


app = typer.Typer(cls=_LazyGroup, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"dgcloud {VERSION}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Is this model slower, bigger or wrong on real phones?

    \b
      dgcloud submit model.onnx             measure on this computer
      dgcloud compare fp32.onnx int8.onnx   compare speed, memory and outputs
      dgcloud init model.onnx               write dgcloud.toml
      dgcloud submit --devices pixel-set    measure on phones
      dgcloud submit --gate --against main  fail if a model got worse
    """
