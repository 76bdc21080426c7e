from pathlib import Path

from dgcloud.cli import options, output
from dgcloud.cli.progress import showing_progress
from dgcloud.printable import printable

app = options.new_app()


@app.command(short_help="Send this folder's runs to the shared history.")
def share(config: options.ConfigFile = None, as_json: options.Json = False) -> None:
    """Send every finished run in .dgcloud that the shared history lacks. It is safe to repeat.

    New runs are sent as they finish, so use it for older runs, or after an outage. To name the shared history, set
    `store` under [history] in dgcloud.toml, or DGCLOUD_HISTORY.

    \b
    Examples:
      dgcloud share
      DGCLOUD_HISTORY=s3://team/benchmarks dgcloud share --json
    """
    from dgcloud.gate import wording
    from dgcloud.runs import sharing
    from dgcloud.store.project import Project
    from dgcloud.store.runs import Store
    from dgcloud.suite.config.paths import config_path

    project = Project.of(Store.at(), config_path(config, Path.cwd()) if config else None)
    with showing_progress() as progress:
        done = sharing.share(project, progress)
    if as_json:
        output.print_json(done)
        return
    for run_id, reason in done.left_out.items():
        print(printable(f"Left out run {run_id}: {reason}."))
    print(printable(f"Sent {wording.count(len(done.sent), 'run')} to {done.store}, which now has {done.runs}."))
