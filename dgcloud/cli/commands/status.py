from pathlib import Path

from dgcloud.cli import options, output
from dgcloud.cli.progress import showing_progress

app = options.new_app()


@app.command(short_help="Show the state of a run's jobs.")
def status(run: options.Run = None, as_json: options.Json = False, verbose: options.Verbose = False) -> None:
    """Ask the farms for the state of a run's jobs. Nothing is changed.

    \b
    Examples:
      dgcloud status
      dgcloud status 20261225-0130 --json
    """
    from dgcloud.runs import control
    from dgcloud.runs.services import Services
    from dgcloud.selftest.store import store_of

    with showing_progress(verbose) as progress:
        outcome = control.status(store_of(Path.cwd(), run), run, Services(progress))
    output.show_status(outcome, as_json)
