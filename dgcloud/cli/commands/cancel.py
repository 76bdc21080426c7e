from pathlib import Path

from dgcloud.cli import options, output
from dgcloud.cli.progress import showing_progress

app = options.new_app()


@app.command(short_help="Stop a run's jobs on the farms.")
def cancel(run: options.Run = None, as_json: options.Json = False, verbose: options.Verbose = False) -> None:
    """Stop a run's jobs on the farms. `dgcloud resume` still collects what had finished.

    \b
    Examples:
      dgcloud cancel
      dgcloud cancel 20261225-0130
    """
    from dgcloud.runs import control
    from dgcloud.runs.services import Services
    from dgcloud.selftest.store import store_of

    with showing_progress(verbose) as progress:
        outcome = control.cancel(store_of(Path.cwd(), run), run, Services(progress))
    output.show_status(outcome, as_json)
