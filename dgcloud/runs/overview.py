"""The team's runs for a script: brought up to date, and with a line for each."""

from dgcloud.errors import IncompleteError, UsageError
from dgcloud.progress import Progress
from dgcloud.runs.sharing import catch_up
from dgcloud.schema.base import Document
from dgcloud.schema.exit_codes import exit_code
from dgcloud.schema.results import Results, Selection
from dgcloud.schema.verdict import Novelty, Outcome
from dgcloud.store.project import Project
from dgcloud.store.runs import Store


class ListedRun(Document):
    run_id: str
    created_at: str | None = None
    git_commit: str | None = None
    branch: str | None = None
    device_set: str | None = None
    command: str | None = None
    """`compare` or `bisect`, where one of them chose the sides."""
    cells: int | None = None
    complete: bool = False
    outcome: Outcome | None = None
    """The verdict that it got at the time, if it was gated."""
    failure: Novelty | None = None
    exit_code: int | None = None
    problem: str | None = None
    """Why it has no results to read."""


def up_to_date(store: Store, progress: Progress) -> Store:
    """Fetches the shared runs. Raises if that fails, because a script would not notice that some are missing."""
    reading = catch_up(Project.of(store, None), progress)
    if reading.failure:
        raise reading.failure
    reading.tell(progress)
    return store


def listed_runs(store: Store, last: int | None) -> list[ListedRun]:
    """Oldest first, of every branch and command."""
    runs = []
    for run_id in store.run_ids()[-last if last else None :]:
        try:
            runs.append(_listed(run_id, store.load(run_id)))
        except (IncompleteError, UsageError) as error:
            runs.append(ListedRun(run_id=run_id, problem=error.cause))
    return runs


def _listed(run_id: str, results: Results) -> ListedRun:
    selection = results.selection or Selection(device_set="")
    return ListedRun(
        run_id=run_id,
        created_at=results.created_at,
        git_commit=results.git_commit,
        branch=selection.branch,
        device_set=selection.device_set or None,
        command=selection.experiment,
        cells=len(results.results),
        complete=results.complete,
        outcome=results.gate.outcome if results.gate else None,
        failure=results.gate.failure if results.gate else None,
        exit_code=int(exit_code(results)),
    )
