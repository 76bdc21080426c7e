from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from dgcloud.cli import options, output
from dgcloud.cli.progress import showing_progress
from dgcloud.errors import UsageError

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
    run: options.RunOrFile = None,
    baselines: Annotated[
        list[str] | None,
        typer.Option(
            _BASELINE,
            metavar="RUN_OR_FILE...",
            help="Runs or result files to compare with, instead of the stored runs. Give this option last.",
        ),
    ] = None,
    filter: options.Filter = None,
    scenarios: options.OnlyScenarios = None,
    devices: options.OnlyDevices = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Judge results that already exist. Nothing is measured, and no run is changed.

    Each result is compared with the baseline model that was measured with it, or else with earlier runs. The pinned
    baseline and the budgets in [gate] apply too.

    \b
    Examples:
      dgcloud gate
      dgcloud gate 20261225-0130 --json
      dgcloud gate tonight.json --baseline last-week/*.json

    Exit codes: 0 pass, 1 regression, 2 bad input, 4 a result is missing or failed, 5 inconclusive.
    """
    from dgcloud.runs.gating import gate_by_config, load_run_or_file, require_of_checkout
    from dgcloud.store.history import Scope
    from dgcloud.store.runs import Store

    store = Store.at()
    chosen = Scope(filter, scenarios or (), devices or ())
    if run is None and baselines and not store.own_run_ids():
        raise UsageError(
            "There is nothing to judge: every name after --baseline is a baseline, and no run is stored.",
            "Name the candidate first: `dgcloud gate CANDIDATE --baseline BASELINE...`.",
        )
    results = load_run_or_file(store, run, config)
    if run is None:
        require_of_checkout(results, store, config)
    with showing_progress() as progress:
        verdict = gate_by_config(results, store, config, baselines=baselines or (), scope=chosen, progress=progress)
    output.end_with_verdict(verdict, results, as_json)
