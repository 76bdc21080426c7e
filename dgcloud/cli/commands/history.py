from pathlib import Path
from typing import Annotated

import typer

from dgcloud.cli import options, output
from dgcloud.cli.progress import showing_progress
from dgcloud.errors import UsageError

_RECENT_RUNS = 30

app = options.new_app()


@app.command(short_help="Show a metric from run to run, or write a dashboard.")
def history(
    metric_name: Annotated[
        str, typer.Option("--metric", metavar="NAME", help="The figure to show, such as peak_memory_mb.")
    ] = "median_ms",
    out: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Write an HTML dashboard to this folder.")] = None,
    last: Annotated[
        int | None,
        typer.Option("--last", "-n", min=1, metavar="N", help="How many runs to show. [default: 30; with --out, all]"),
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Show every stored run.")] = False,
    until: Annotated[str | None, typer.Option(metavar="RUN", help="End with this run instead of the latest.")] = None,
    filter: options.Filter = None,
    scenarios: options.OnlyScenarios = None,
    devices: options.OnlyDevices = None,
    as_json: options.Json = False,
) -> None:
    """Show the median latency, or another metric, of each model, scenario and device over the stored runs.

    Where it stepped up or down, it marks the run and says what changed there. With --out, it writes HTML pages
    instead: what fails now and since when, every metric over time, and each run's report.

    \b
    Examples:
      dgcloud history
      dgcloud history --filter 'classifier.*' --device shiba:34 --last 90
      dgcloud history --metric peak_memory_mb --all --json
      dgcloud history --out site
    """
    from dgcloud.runs.sharing import catch_up
    from dgcloud.store.history import Scope, recorded_metric, trends
    from dgcloud.store.project import Project
    from dgcloud.store.runs import Store

    store = Store.at()
    chosen = Scope(filter, scenarios or (), devices or ())
    metric = recorded_metric(metric_name)
    if out is not None and until:
        raise UsageError("A dashboard shows how things stand now, so it takes no --until.", "Leave it out.")
    with showing_progress() as progress:
        reading = catch_up(Project.of(store, None), progress)
        if out is None:
            reading.tell(progress)
        elif reading.failure:  # A part of the history might look green.
            raise reading.failure
    if out is not None:
        from dgcloud.runs.dashboard import write_dashboard

        with showing_progress() as progress:
            written = write_dashboard(
                store, out, progress, last=None if every else last, scope=chosen, metric=metric, unread=reading.notes
            )
            for reason in written.skipped:
                progress.warning(reason)
        if as_json:
            output.print_json(written)
        else:
            print(f"Wrote {written.index}")
        return

    last_run_id = store.find(until) if until else None
    recent = trends(store, last=None if every else last or _RECENT_RUNS, until=last_run_id, scope=chosen, metric=metric)
    with showing_progress() as progress:
        for reason in recent.skipped:
            progress.warning(reason)
    if as_json:
        output.print_json(recent)
    elif recent.trends:
        from dgcloud.report.trend_tables import draw_history

        draw_history(output.stdout_console(), recent, metric)
    elif recent.runs_shown and metric_name != "median_ms":
        print(f"No recent run states a {metric.title}. --all reads every run.")
    elif chosen.narrows and recent.runs_stored:
        print("No recent run has a matching model, scenario and device. --all reads every run.")
    else:
        print("No stored run has any measurements. Start one with `dgcloud submit`.")
