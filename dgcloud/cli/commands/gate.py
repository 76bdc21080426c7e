import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from dgcloud.cli import options, output
from dgcloud.printable import printable

app = options.new_app()

_BASELINE = "--baseline"


class _ManyBaselines(TyperCommand):
    """Reads `--baseline a b c`, which is what a shell makes of a glob, as the flag repeated."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelled: list[str] = []
        listing = False
        for argument in args:
            if argument.startswith("-") and argument != "-":
                listing = argument.partition("=")[0] == _BASELINE
            elif listing and spelled[-1] != _BASELINE:
                spelled.append(_BASELINE)
            spelled.append(argument)
        return super().parse_args(ctx, spelled)


@app.command(cls=_ManyBaselines, short_help="Judge a stored run, or imported results.")
def gate(
    run: Annotated[
        str | None,
        typer.Argument(
            metavar="[RUN_OR_FILE]",
            help="A run's id or folder, or anything that `extract` reads. The default is the latest run.",
        ),
    ] = None,
    baselines: Annotated[
        list[str] | None,
        typer.Option(
            _BASELINE,
            metavar="RUN_OR_FILE...",
            help="What to compare with, in place of the stored runs. Takes every name that follows it, and repeats.",
        ),
    ] = None,
    filter: options.Filter = None,
    scenarios: options.OnlyScenarios = None,
    devices: options.OnlyDevices = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Judge results by their interleaved baseline, earlier runs, the pinned baseline and the budgets in [gate].

    Nothing is run or changed. Exits 0 for a pass, 1 for a regression, 4 if a cell is missing or failed, and 5 if
    the evidence is inconclusive.

    \b
    Examples:
      dgcloud gate
      dgcloud gate 20261225-0130 --json
      dgcloud gate tonight.json --baseline last-week/*.json
    """
    from dgcloud.runs.gating import gate_run, load_run_or_file
    from dgcloud.schema.exit_codes import verdict_exit_code
    from dgcloud.store.history import Scope
    from dgcloud.store.runs import Store
    from dgcloud.suite.config.reading import load_config

    store = Store.at()
    chosen = Scope(filter, scenarios or (), devices or ())
    policy = load_config(config, Path.cwd()).gate_policy()
    if run is None and baselines and not store.run_ids():
        from dgcloud.errors import UsageError

        raise UsageError(
            "There is nothing to judge: every name after --baseline is a baseline, and no run is stored.",
            "Name the candidate first: `dgcloud gate CANDIDATE --baseline BASELINE...`.",
        )
    results = load_run_or_file(store, run)
    verdict = gate_run(results, policy, store, baselines=baselines or (), scope=chosen)
    output.show_verdict(verdict, results, as_json)
    if (code := verdict_exit_code(verdict)) and as_json:  # The person who reads the CI log needs the reason too.
        print(printable(verdict.summary), file=sys.stderr)
    raise typer.Exit(code)
