"""Runs as plain folders: `.dgcloud/runs/<run id>/`, with a journal, raw logs and results.json."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from dgcloud import atomic
from dgcloud.errors import IncompleteError, UsageError, did_you_mean
from dgcloud.schema.results import Results
from dgcloud.schema.stored import parse_stored

RESULTS_FILE = "results.json"
JOURNAL_FILE = "journal.json"
LOGS_FOLDER = "logs"


def new_run_id(now_secs: float) -> str:
    """Sorts by time, to the millisecond; the random end keeps two machines' runs apart when folders are merged."""
    moment = datetime.fromtimestamp(now_secs, UTC)
    return f"{moment:%Y%m%d-%H%M%S}-{moment.microsecond // 1000:03}{os.urandom(3).hex()}"


def timestamp(now_secs: float) -> str:
    return datetime.fromtimestamp(now_secs, UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Store:
    root: Path
    """The `.dgcloud` folder."""

    @classmethod
    def at(cls, project: Path | None = None) -> "Store":
        return cls((project or Path.cwd()).absolute() / ".dgcloud")

    @property
    def runs_folder(self) -> Path:
        return self.root / "runs"

    def folder(self, run_id: str) -> Path:
        return self.runs_folder / run_id

    def run_ids(self) -> list[str]:
        """Oldest first."""
        if not self.runs_folder.is_dir():
            return []
        with os.scandir(self.runs_folder) as entries:
            return sorted(entry.name for entry in entries if entry.is_dir() and not entry.name.startswith("."))

    def find(self, run: str | None) -> str:
        """The id for a full id, the start of one, or None for the latest run."""
        known = self.run_ids()
        if not known:
            raise UsageError(f"There are no runs in {self.runs_folder}.", "Start one with `dgcloud submit`.")
        if run is None or run == "latest":
            return known[-1]
        matches = [run] if run in known else [run_id for run_id in known if run_id.startswith(run)]
        if len(matches) > 1:
            raise UsageError(f"{len(matches)} runs begin with '{run}'.", "Give more of the id.")
        if not matches:
            raise UsageError(f"There is no run '{run}' in {self.runs_folder}.", did_you_mean(run, known[-20:]))
        return matches[0]

    def save(self, results: Results) -> None:
        assert results.run_id is not None
        atomic.write(self.folder(results.run_id) / RESULTS_FILE, results.model_dump_json() + "\n")

    def load(self, run: str | None) -> Results:
        run_id = self.find(run)
        path = self.folder(run_id) / RESULTS_FILE
        if not path.exists():
            raise IncompleteError(f"Run {run_id} has no results yet.", f"Finish it with `dgcloud resume {run_id}`.")
        return parse_results(path.read_bytes(), str(path))


def parse_results(content: str | bytes, source: str) -> Results:
    return parse_stored(Results, content, source, "Restore it from a copy, or delete it.")
