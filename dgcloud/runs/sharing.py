"""Keeps a checkout in step with its shared store: fetches the team's runs, and sends its own."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from dgcloud import atomic, disk
from dgcloud.errors import DgcloudError, InfrastructureError, UsageError
from dgcloud.gate import wording
from dgcloud.progress import Progress
from dgcloud.runs.shared_store import READ_ONLY_VARIABLE, VARIABLE, as_allowed_now, shared_store
from dgcloud.schema.base import Document
from dgcloud.schema.results import Results
from dgcloud.schema.settings import SharedStore
from dgcloud.store.importing import save_import
from dgcloud.store.project import Project
from dgcloud.store.runs import JOURNAL_FILE, RESULTS_FILE, Store, is_run_id, read_results
from dgcloud.suite.config.paths import config_path

if TYPE_CHECKING:
    from dgcloud.runs.run import Run
    from dgcloud.store.shared.cache import SharedCache

_UNSENT_FILE = "unsent"
"""In a run's folder, with the address that it is bound for."""
_PULL_REQUEST_FILE = "pull-request"
"""In the folder of a run that no later command may send."""


@dataclass(frozen=True)
class Reading:
    """How the attempt to bring the cache up to date went."""

    failure: DgcloudError | None = None
    is_refusal: bool = False
    """Trying again will not help, unlike after an outage."""
    notes: list[str] = field(default_factory=list)

    def raise_refusal(self) -> None:
        if self.failure and self.is_refusal:
            raise self.failure

    def tell(self, progress: Progress) -> None:
        if self.failure:
            progress.warning(f"The shared history could not be read, so runs may be missing. {self.failure.cause}")
        for note in self.notes:
            progress.warning(note)


UP_TO_DATE = Reading()


class Sharing(Document):
    """What `share --json` prints."""

    format: int = 1
    store: str
    sent: list[str] = []
    """The runs that were sent now."""
    left_out: dict[str, str] = {}
    """By the id of a run that was made here, why it is not shared."""
    runs: int = 0
    """How many runs the store has."""


def fetch(store: Store, shared: SharedStore | None, progress: Progress, *, will_send: bool = False) -> Reading:
    """Brings the cache up to date. `will_send` also finds out whether the store will take a run."""
    if shared is None:
        return UP_TO_DATE
    from dgcloud.buckets import Unreachable

    try:
        with _opened(store, shared) as cache:
            cache.pull(progress)
            if will_send and shared.access == "write":
                _check_writing(cache)
            return Reading(notes=cache.notes())
    except DgcloudError as error:
        return Reading(error, is_refusal=not isinstance(error, Unreachable))


def catch_up(project: Project, progress: Progress, run_id: str | None = None) -> Reading:
    """For a command that reads runs: fetches the team's, and sends any that were kept. Raises for a refusal.

    If `run_id` is a pull request's run, its store is used, because only `submit` was told the base.
    """
    recorded = None
    if run_id in project.store.own_run_ids():
        with suppress(OSError, UsageError):
            recorded = _open_run(project.store, run_id).journal.shared
    if recorded and recorded.access == "pull_request":
        shared = as_allowed_now(recorded, project.folder, os.environ)
    else:
        shared = shared_store(project, os.environ, progress)
    reading = fetch(project.store, shared, progress)
    reading.raise_refusal()
    if not reading.failure:
        send_kept(project.store, shared, progress)
    return reading


def load_run(store: Store, run: str | None, config: Path | None = None) -> Results:
    """As `Store.load`, but asks the shared history for a run that is not here."""
    try:
        store.find(run)
    except UsageError:
        reading = catch_up(Project.of(store, config and config_path(config, store.root.parent)), Progress())
        if reading.failure and run:
            raise reading.failure from None
    return store.load(run)


def mark(store: Store, run_id: str, shared: SharedStore | None) -> None:
    """Notes whether a run is to be sent once it has finished, so that a later process can do it."""
    if shared and shared.access == "write":
        atomic.write(store.folder(run_id) / _UNSENT_FILE, shared.address)
    elif shared and shared.access == "pull_request":
        (store.folder(run_id) / _PULL_REQUEST_FILE).touch()


def is_unsent(store: Store, run_id: str) -> bool:
    return (store.runs_folder / run_id / _UNSENT_FILE).exists() and not _obstacle(store, run_id)


def send_kept(store: Store, shared: SharedStore | None, progress: Progress) -> None:
    """Sends the finished runs that are bound for this store. A failure only warns, and leaves them for later."""
    if shared is None or shared.access != "write":
        return
    waiting = [run_id for run_id in store.own_run_ids() if _is_bound_for(store, run_id, shared)]
    waiting = [run_id for run_id in waiting if not _obstacle(store, run_id)]
    if not waiting:
        return
    try:
        with _opened(store, shared) as cache:
            cache.log.refresh()
            while waiting:
                progress.step(f"Sending run {waiting[0]} to {shared.address}")
                _send(store, waiting[0], cache)
                del waiting[0]
    except DgcloudError as error:
        progress.warning(
            f"Not sent to the shared history: {wording.count(len(waiting), 'run')} ({wording.some(waiting)}). "
            f"{error.cause} What is kept in {store.root} goes with the next run, or with `dgcloud share`."
        )


def save_and_send(project: Project, results: Results, now_secs: float, progress: Progress) -> tuple[Results, bool]:
    """As `save_import`. The team's runs are fetched first, because one of them may be the same."""
    shared, store = shared_store(project, os.environ, progress), project.store
    fetch(store, shared, progress, will_send=True).raise_refusal()
    with store.writing():
        results, is_new = save_import(store, results, now_secs)
    if is_new:
        mark(store, str(results.run_id), shared)
    send_kept(store, shared, progress)
    return results, is_new


def share(project: Project, progress: Progress) -> Sharing:
    """Sends every finished run that the store lacks, and checks the whole cache against the store."""
    shared, store = shared_store(project, os.environ, progress), project.store
    if shared is None:
        raise UsageError("No shared history is set.", f"Set `store` in the table [history], or {VARIABLE}.")
    if shared.access == "pull_request":
        raise UsageError("A pull request never writes to the shared history.", "Run this on the main branch.")
    if shared.access == "read":
        raise UsageError(f"{READ_ONLY_VARIABLE} is set, so nothing is sent.", "Unset it.")
    sharing = Sharing(store=shared.address)
    with _opened(store, shared) as cache:
        cache.pull(progress, whole=True)
        _check_writing(cache)
        present = cache.sound_run_ids()
        for run_id in store.own_run_ids():
            if run_id in present and not _is_bound_for(store, run_id, shared):
                continue
            if obstacle := _obstacle(store, run_id):
                sharing.left_out[run_id] = obstacle
                continue
            progress.step(f"Sending run {run_id} to {shared.address}")
            _send(store, run_id, cache)
            sharing.sent.append(run_id)
        sharing.runs = len(cache.sound_run_ids())
        Reading(notes=cache.notes()).tell(progress)
    return sharing


@contextmanager
def _opened(store: Store, shared: SharedStore) -> Iterator["SharedCache"]:
    from dgcloud.store.shared.cache import SharedCache  # Slow to import.

    try:
        with store.writing(), SharedCache.opened(store, shared.address) as cache:
            yield cache
    except OSError as error:
        raise disk.explained(error) from error


def _open_run(store: Store, run_id: str) -> "Run":
    from dgcloud.runs.run import Run  # A journal brings in every farm's settings, and `history` seldom reads one.

    return Run.open(store, run_id)


def _check_writing(cache: "SharedCache") -> None:
    try:
        cache.log.check_writing()
    except InfrastructureError as error:
        if type(error) is InfrastructureError:
            error.remedy = f"{error.remedy} To only read the history, set {READ_ONLY_VARIABLE}=1."
        raise


def _is_bound_for(store: Store, run_id: str, shared: SharedStore) -> bool:
    try:
        return (store.runs_folder / run_id / _UNSENT_FILE).read_bytes() == shared.address.encode()
    except OSError:
        return False


def _obstacle(store: Store, run_id: str) -> str | None:
    """Why one of the checkout's own runs cannot be sent, if it cannot."""
    folder = store.folder(run_id)
    if (folder / _PULL_REQUEST_FILE).exists():
        return "it is a pull request's"
    try:
        run = _open_run(store, run_id) if (folder / JOURNAL_FILE).exists() else None
        if run and not run.journal.finished:
            return "it has not finished"
        results = read_results(folder / RESULTS_FILE, RESULTS_FILE)
    except (OSError, UsageError):
        return "it cannot be read"
    if run and run.cancelled and not results.complete:
        return "it was cancelled"
    if results.purpose.chooses_sides:
        return f"it was made by `{results.purpose.command}`"
    if results.selection and results.selection.departure:
        return results.selection.departure
    if results.run_id != run_id or not is_run_id(run_id):
        return "its folder is not named by its id"
    return None


def _send(store: Store, run_id: str, cache: "SharedCache") -> None:
    """Only the results go, with what an earlier release left to the plans. Logs, plans and models stay here."""
    folder = store.folder(run_id)
    cache.log.append(run_id, read_results(folder / RESULTS_FILE, RESULTS_FILE).model_dump_json().encode())
    (folder / _UNSENT_FILE).unlink(missing_ok=True)
