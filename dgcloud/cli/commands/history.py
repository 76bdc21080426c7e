from typing import Annotated

import typer

from dgcloud.cli import options, output
from dgcloud.cli.progress import showing_progress

app = options.new_app()


@app.command(short_help="Show latency from run to run.")
def history(
    last: Annotated[int, typer.Option("--last", "-n", min=1, metavar="N", help="How many runs to show.")] = 30,
    every: Annotated[bool, typer.Option("--all", help="Show every stored run.")] = False,
    until: Annotated[str | None, typer.Option(metavar="RUN", help="End with this run instead of the latest.")] = None,
    filter: options.Filter = None,
    scenarios: options.OnlyScenarios = None,
    devices: options.OnlyDevices = None,
    as_json: options.Json = False,
) -> None:
    """Show the median latency of each model, scenario and device over the stored runs.

    Where latency stepped up or down, it marks the run and says what changed there.

    \b
    Examples:
      dgcloud history
      dgcloud history --filter 'classifier.*' --device shiba:34 --last 90
      dgcloud history --all --json
    """
    from dgcloud.runs.sharing import catch_up
    from dgcloud.store.history import Scope, trends
    from dgcloud.store.project import Project
    from dgcloud.store.runs import Store

    store = Store.at()
    chosen = Scope(filter, scenarios or (), devices or ())
    with showing_progress() as progress:
        catch_up(Project.of(store, None), progress).tell(progress)
    last_run_id = store.find(until) if until else None
    recent = trends(store, last=None if every else last, until=last_run_id, scope=chosen)
    with showing_progress() as progress:
        for reason in recent.skipped:
            progress.warning(reason)
    if as_json:
        output.print_json(recent)
    elif recent.trends:
        from dgcloud.report.trend_tables import draw_history

        draw_history(output.stdout_console(), recent)
    elif chosen.narrows and recent.runs_stored:
        print("No recent run has a cell that matches. --all reads every run.")
    else:
        print("No stored run has a measured cell. Start one with `dgcloud submit`.")
