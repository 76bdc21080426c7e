"""Runs as plain folders: `.dgcloud/runs/<run id>/`, with a journal, raw logs and results.json.

Those fetched from a shared history are in `.dgcloud/shared/runs/`, and have only their results.
"""

import contextlib
import hashlib
import json
import os
import platform
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from dgcloud import atomic
from dgcloud.errors import IncompleteError, UsageError, did_you_mean
from dgcloud.schema.results import Results
from dgcloud.schema.stored import read_stored, stored_bytes
from dgcloud.schema.verdict import Verdict
from dgcloud.store.upgrade import upgrade

RESULTS_FILE = "results.json"
JOURNAL_FILE = "journal.json"
LOGS_FOLDER = "logs"
PLANS_FOLDER = "plans"


def new_run_id(now_secs: float) -> str:
    """Sorts by time, to the millisecond; the random end keeps two machines' runs apart when folders are merged."""
    moment = datetime.fromtimestamp(now_secs, UTC)
    return f"{moment:%Y%m%d-%H%M%S}-{moment.microsecond // 1000:03}{os.urandom(3).hex()}"


def is_run_id(name: str) -> bool:
    return re.fullmatch(r"\d{8}-\d{6}-[0-9a-f]+", name) is not None


def timestamp(now_secs: float) -> str:
    return datetime.fromtimestamp(now_secs, UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Store:
    root: Path
    """The `.dgcloud` folder."""

    @classmethod
    def at(cls, project: Path | None = None) -> "Store":
        return cls((project or Path.cwd()).absolute() / ".dgcloud")

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Makes the folder if need be, and removes a new one that got nothing.

        Git ignores a new one, because a pull request is refused once it is committed. One that is there already is
        left alone, since its owner may be keeping it in git on purpose.
        """
        ignore_file = self.root / ".gitignore"
        is_new = False
        with contextlib.suppress(OSError):  # If the folder cannot be written to, the caller's own write says so.
            self.root.mkdir()
            is_new = True
            ignore_file.write_text("*\n", encoding="utf-8")
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                if is_new and all(path == ignore_file for path in self.root.iterdir()):
                    ignore_file.unlink(missing_ok=True)
                    self.root.rmdir()

    @property
    def runs_folder(self) -> Path:
        return self.root / "runs"

    @cached_property
    def shared_folder(self) -> Path:
        return self.root / "shared"

    @cached_property
    def shared_runs_folder(self) -> Path:
        return self.shared_folder / "runs"

    def folder(self, run_id: str) -> Path:
        own, shared = self.runs_folder / run_id, self.shared_runs_folder / run_id
        return shared if not own.exists() and shared.exists() else own

    def run_ids(self) -> list[str]:
        """Oldest first, with the shared ones."""
        return sorted({*self.own_run_ids(), *self.shared_run_ids()})

    def own_run_ids(self) -> list[str]:
        return _folder_names(self.runs_folder)

    def shared_run_ids(self) -> list[str]:
        return _folder_names(self.shared_runs_folder)

    def has(self, run_id: str | None) -> bool:
        return run_id in self.run_ids()

    def find(self, run: str | None) -> str:
        """The id for a full id, the start of one, or None for the run last started in this folder."""
        known = self.run_ids()
        if not known:
            raise UsageError(f"There are no runs in {self.runs_folder}.", "Start one with `dgcloud submit`.")
        if run is None or run == "latest":
            # Never a shared run: after a submission that failed, its verdict would be taken for this folder's.
            if own := self.own_run_ids():
                return self._last_started(own)
            raise UsageError(
                "No run was made in this folder.",
                f"Start one with `dgcloud submit`, or name a shared run. The newest is {known[-1]}.",
            )
        matches = [run] if run in known else [run_id for run_id in known if run_id.startswith(run)]
        if len(matches) > 1:
            raise UsageError(f"{len(matches)} runs begin with '{run}'.", "Give more of the id.")
        if not matches:
            raise UsageError(f"There is no run '{run}' in {self.runs_folder}.", did_you_mean(run, known[-20:]))
        return matches[0]

    def mark_started(self, run_id: str) -> None:
        atomic.write(self._marker, run_id, durable=False)
        self._attempt_marker.unlink(missing_ok=True)

    def mark_attempt(self) -> None:
        """Notes that a run is on its way, so that an older one is not taken for it if it never starts."""
        if self.runs_folder.is_dir():
            with contextlib.suppress(OSError):
                atomic.write(self._attempt_marker, "", durable=False)

    @property
    def _attempt_marker(self) -> Path:
        return self._marker.with_suffix(".attempt")

    @property
    def _marker(self) -> Path:
        """Named for this computer and folder, so that merging in another's `.dgcloud` does not replace it."""
        place = os.fsencode(f"{platform.node()} {self.root.resolve()}")
        return self.root / "started" / hashlib.sha256(place).hexdigest()[:16]

    def _last_started(self, known: list[str]) -> str:
        with contextlib.suppress(OSError, ValueError):
            if (run_id := self._marker.read_text(encoding="utf-8")) in known:
                return run_id
        # The newest id may come from a machine whose clock is ahead.
        now = f"{datetime.now(UTC):%Y%m%d-%H%M%S}"
        return max((run_id for run_id in known if run_id[: len(now)] <= now), default=known[-1])

    def save(self, results: Results) -> None:
        assert results.run_id is not None
        atomic.write(self.folder(results.run_id) / RESULTS_FILE, results.model_dump_json() + "\n")

    def load(self, run: str | None) -> Results:
        run_id = self.find(run)
        if run in (None, "latest") and self._attempt_marker.exists():
            raise IncompleteError(
                f"The last submission here made no run, so the latest is an older one, {run_id}.",
                "Submit again, or name that run.",
            )
        path = self.folder(run_id) / RESULTS_FILE
        if not path.exists():
            raise IncompleteError(f"Run {run_id} has no results yet.", f"Finish it with `dgcloud resume {run_id}`.")
        return read_results(path, str(path))


def _folder_names(folder: Path) -> list[str]:
    if not folder.is_dir():
        return []
    with os.scandir(folder) as entries:
        return sorted(entry.name for entry in entries if entry.is_dir() and not entry.name.startswith("."))


def read_results(path: Path, source: str) -> Results:
    """With what the run's folder knows and an earlier release did not write into the results."""
    remedy = "Restore it from a copy, or delete it."
    if path.with_name(JOURNAL_FILE).exists():
        remedy = f"`dgcloud resume {path.parent.name}` rebuilds it from the logs."
    results = upgrade(read_stored(Results, path, source, remedy), path.parent / PLANS_FOLDER)
    if results.gate is None and _was_gated(path.parent):
        results.gate = pending_verdict(results)
    return results


def pending_verdict(results: Results) -> Verdict:
    """Stands until a gated run has been judged, so that no report of it is green before then."""
    summary = f"The run stopped before its verdict. `dgcloud resume {results.run_id}` finishes it."
    return Verdict(outcome="incomplete", summary=summary, cells=[])


def _was_gated(folder: Path) -> bool:
    with contextlib.suppress(OSError, ValueError, AttributeError, UsageError):
        return json.loads(stored_bytes(folder / JOURNAL_FILE, JOURNAL_FILE, "")).get("gate") is not None
    return False
