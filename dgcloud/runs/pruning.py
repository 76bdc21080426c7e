"""Removes old raw logs, and copies of models that no job will need. Results and journals are small, and stay."""

import os
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from dgcloud.clock import DAY_SECS
from dgcloud.errors import UsageError
from dgcloud.runs.journal import read_journal
from dgcloud.runs.run import Run
from dgcloud.schema.base import Document
from dgcloud.store.history import summaries_folder
from dgcloud.store.runs import JOURNAL_FILE, LOGS_FOLDER, PLANS_FOLDER, RESULTS_FILE, Store, read_results


class Pruning(Document):
    """What `prune --json` prints."""

    format: int = 1
    dry_run: bool
    pruned: list[str] = []
    """The runs whose logs were removed."""
    stripped: list[str] = []
    """The runs whose copies of models were removed."""
    freed_bytes: int = 0
    kept: list[str] = []
    """Why each old run that still has logs kept them."""


def prune(store: Store, *, older_than_days: float, keep: int, now_secs: float, dry_run: bool) -> Pruning:
    """Spares the `keep` latest runs, whatever their age. Another `prune` may be removing the same files."""
    pruning = Pruning(dry_run=dry_run)
    run_ids = store.own_run_ids()
    for run_id in run_ids[: max(len(run_ids) - keep, 0)]:
        with suppress(FileNotFoundError):
            if now_secs - _began_secs(store.folder(run_id)) >= older_than_days * DAY_SECS:
                _prune_run(store, run_id, pruning)
    if not dry_run:
        known = set(store.run_ids())
        for summary in summaries_folder(store).glob("*.json"):
            if summary.stem not in known:
                summary.unlink(missing_ok=True)
    return pruning


def _prune_run(store: Store, run_id: str, pruning: Pruning) -> None:
    folder = store.folder(run_id)
    spare = []
    logs = folder / LOGS_FOLDER
    if _is_own_folder(logs):
        if reason := _still_needed(folder):
            pruning.kept.append(f"Kept the logs of run {run_id}: {reason}.")
        else:
            spare.append(logs)
            pruning.pruned.append(run_id)
    if copies := _spare_copies(store, run_id, loses_logs=bool(spare)):
        spare += copies
        pruning.stripped.append(run_id)
    for each in spare:
        pruning.freed_bytes += _size_bytes(each)
        if not pruning.dry_run:
            shutil.rmtree(each, ignore_errors=True)
            with suppress(FileNotFoundError):
                shutil.rmtree(each)  # Says why anything is left.


def _size_bytes(folder: Path) -> int:
    size_bytes = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                size_bytes += Path(parent, name).lstat().st_size
    return size_bytes


def _is_own_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _spare_copies(store: Store, run_id: str, *, loses_logs: bool) -> list[Path]:
    """Those of a run that will start no further job. Without its logs, not even a raised budget starts one."""
    if not any(store.folder(run_id).glob(f"{PLANS_FOLDER}/*/*/")):
        return []
    try:
        run = Run.open(store, run_id)
    except (OSError, UsageError):
        return []
    return list(filter(_is_own_folder, run.copies())) if loses_logs or run.cancelled else []


def _began_secs(folder: Path) -> float:
    """From the run's id, because copying a folder renews its file times."""
    try:
        return datetime.strptime(folder.name[:15], "%Y%m%d-%H%M%S").replace(tzinfo=UTC).timestamp()
    except ValueError:
        return folder.stat().st_mtime


def _still_needed(folder: Path) -> str | None:
    try:
        read_results(folder / RESULTS_FILE, RESULTS_FILE)
    except FileNotFoundError:
        return "it has no results yet"
    except (OSError, UsageError):
        return "its results cannot be read, so the logs may be the only copy"
    try:
        journal = read_journal(folder / JOURNAL_FILE)
    except (OSError, UsageError):
        return None  # Without a journal, nothing will build the results again.
    if not journal.finished or any(job.logs_wanting for job in journal.jobs):
        return "`dgcloud resume` may still need them"
    return None
