"""Where the self-test's runs are kept, apart from the user's."""

from pathlib import Path

from dgcloud.errors import UsageError
from dgcloud.runs.run import Run
from dgcloud.store.runs import Store


def store_of(project: Path, run: str | None) -> Store:
    """The self-tests' store if `run` is one of them, or if none is named and the latest run is an unfinished one."""
    users, own = Store.at(project), own_store(project)
    if run is None or run == "latest":
        unfinished = unfinished_run(project)
        if unfinished is None:
            return users
        return own if not users.own_run_ids() or users.find(None) < unfinished else users
    is_users, is_own = (any(run_id.startswith(run) for run_id in store.run_ids()) for store in (users, own))
    return own if is_own and not is_users else users


def own_store(project: Path) -> Store:
    return Store.at(own_folder(project))


def own_folder(project: Path) -> Path:
    return Store.at(project).root / "doctor"


def unfinished_run(project: Path) -> str | None:
    store = own_store(project)
    if not store.run_ids():
        return None
    try:
        run = Run.open(store, None)
    except UsageError:  # A damaged one can be neither finished nor stopped.
        return None
    is_waiting = any(job.on_farm or job.state == "ended" for job in run.journal.jobs)
    return run.journal.run_id if is_waiting and not run.cancelled else None
