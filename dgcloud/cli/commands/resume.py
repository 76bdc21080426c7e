from pathlib import Path

from dgcloud.cli import options, output
from dgcloud.cli.progress import showing_progress

app = options.new_app()


@app.command(short_help="Finish a detached or interrupted run.")
def resume(run: options.Run = None, as_json: options.Json = False, verbose: options.Verbose = False) -> None:
    """Wait for a run's jobs, collect their logs, and print the results. No job is started twice.

    On a finished run, this asks again for any log that never arrived, and rebuilds a lost or damaged results.json.
    If you have raised [budget] since, it starts the jobs that the old budget held back.
    The exit codes are those of submit.

    \b
    Examples:
      dgcloud submit --devices pixel-set --detach
      dgcloud resume
    """
    from dgcloud.cli.self_test import end_self_test
    from dgcloud.runs import control
    from dgcloud.runs.services import Services
    from dgcloud.selftest.run import conclude
    from dgcloud.selftest.store import own_store, store_of

    store = store_of(Path.cwd(), run)
    with showing_progress(verbose) as progress:
        outcome = control.resume(store, run, Services(progress))
    if store == own_store(Path.cwd()):
        end_self_test(conclude(Path.cwd(), outcome), as_json)
    else:
        output.end_with(outcome, as_json)
