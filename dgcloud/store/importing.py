"""Results that are read from files, and stored as a run by `extract --save`."""

from collections.abc import Sequence
from pathlib import Path

from dgcloud.gate.summary import summarise
from dgcloud.schema.results import Results
from dgcloud.store.ancestry import head_commit
from dgcloud.store.history import SEARCHED_RUNS, Summaries
from dgcloud.store.runs import Store, is_run_id, new_run_id, timestamp
from dgcloud.store.upgrade import upgrade


def import_results(files: Sequence[Path], *, device: str | None = None, model: str | None = None) -> Results:
    from dgcloud.logs.extract import extract  # Its parsers are slow to import.

    return upgrade(extract(files, device=device, model=model))


def save_import(store: Store, results: Results, now_secs: float) -> tuple[Results, bool]:
    """The results under their stored id, and whether that run is new. A second copy would count twice in history."""
    run_ids = store.run_ids()
    if results.run_id in run_ids:
        return results, False
    summary = summarise(results, "")
    for other in Summaries(store).read(reversed(run_ids[-SEARCHED_RUNS:])):
        if summary.is_copy_of(other):
            return results.model_copy(update={"run_id": other.name, "created_at": other.created_at}), False
    # Another folder's run keeps its id and its time, so that it is still one run if the folders are merged.
    if not (results.run_id and is_run_id(results.run_id) and results.created_at):
        stamps = {
            "run_id": new_run_id(now_secs),
            "created_at": timestamp(now_secs),
            "git_commit": results.git_commit or head_commit(store.root.parent),
        }
        results = results.model_copy(update=stamps)
    store.save(results)
    store.mark_started(str(results.run_id))
    return results, True
