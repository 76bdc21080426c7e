"""Stored runs as history. Only a bounded number is read, and each through a small cached summary."""

import contextlib
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from dgcloud import atomic
from dgcloud.errors import UsageError
from dgcloud.gate.evidence import MIN_RUNS, WINDOW_RUNS
from dgcloud.gate.steps import to_trends
from dgcloud.schema.base import Document
from dgcloud.schema.samples import RunSummary, summarise
from dgcloud.schema.trends import History
from dgcloud.store.runs import RESULTS_FILE, Store, parse_results
from dgcloud.version import VERSION

_logger = logging.getLogger(__name__)

SEARCHED_RUNS = 200
"""How far back to look, among runs of other device sets and suites, for those that are wanted."""
_WANTED_SAMPLES = WINDOW_RUNS + MIN_RUNS
"""A full window before the first runs of a new model file."""


@dataclass(frozen=True)
class Scope:
    """The cells that a command was asked to look at. The default is all."""

    filter: str | None = None
    scenarios: Sequence[str] = ()
    devices: Sequence[str] = ()

    def __post_init__(self) -> None:
        try:
            re.compile(self.filter or "")
        except re.error as error:
            raise UsageError(
                f"--filter '{self.filter}' is not a regular expression ({error}).",
                "It must match a model's whole name, as in 'mobilenet.*'.",
            ) from error

    @property
    def narrows(self) -> bool:
        return self.filter is not None or bool(self.scenarios or self.devices)

    def has(self, model: str, scenario: str | None, device: str | None) -> bool:
        return (
            (self.filter is None or re.fullmatch(self.filter, model) is not None)
            and (not self.scenarios or scenario in self.scenarios)
            and (not self.devices or device in self.devices)
        )

    def of(self, run: RunSummary) -> RunSummary:
        if not self.narrows:
            return run
        samples = [sample for sample in run.samples if self.has(sample.model, sample.scenario, sample.device)]
        return run.model_copy(update={"samples": samples})


EVERYTHING = Scope()


class _CachedSummary(Document):
    key: str
    summary: RunSummary


@dataclass
class Summaries:
    """Reads stored runs. A cached summary that is stale, damaged or absent is made again from results.json."""

    store: Store
    skipped: list[str] = field(default_factory=list)

    def newest_first(self, run_ids: Sequence[str]) -> Iterator[RunSummary]:
        for run_id in reversed(run_ids):
            try:
                yield self._read(run_id)
            except FileNotFoundError:
                _logger.debug("run %s has no results yet", run_id)
            except OSError as error:
                self.skipped.append(f"Skipped run {run_id}: its results cannot be read ({error.strerror}).")
            except UsageError as error:
                self.skipped.append(f"Skipped run {run_id}: {error.cause} {error.remedy}")

    def _read(self, run_id: str) -> RunSummary:
        path = self.store.folder(run_id) / RESULTS_FILE
        status = path.stat()
        key = f"{VERSION} {status.st_size} {status.st_mtime_ns}"
        cache = summaries_folder(self.store) / f"{run_id}.json"
        with contextlib.suppress(OSError, ValidationError):
            cached = _CachedSummary.model_validate_json(cache.read_bytes())
            if cached.key == key and cached.summary.name == run_id:
                return cached.summary
        summary = summarise(parse_results(path.read_bytes(), RESULTS_FILE), run_id)
        with contextlib.suppress(OSError):  # A read-only store is still history.
            atomic.write(cache, _CachedSummary(key=key, summary=summary).model_dump_json(), durable=False)
        return summary


def summaries_folder(store: Store) -> Path:
    return store.root / "summaries"


def trends(store: Store, *, last: int | None = 30, until: str | None = None, scope: Scope = EVERYTHING) -> History:
    """The `last` runs that have a cell in `scope`, or all of them, up to and including the run `until`."""
    stored = store.run_ids()
    run_ids = [run_id for run_id in stored if until is None or run_id <= until]
    if last is not None:
        run_ids = run_ids[-(last + SEARCHED_RUNS) :]
    summaries = Summaries(store)
    runs = []
    for run in map(scope.of, summaries.newest_first(run_ids)):
        if run.samples:
            runs.append(run)
        if len(runs) == last:
            break
    return History(
        trends=to_trends(oldest_first(runs[::-1])),
        skipped=summaries.skipped,
        runs_shown=len(runs),
        runs_stored=len(stored),
    )


def earlier_runs(summaries: Summaries, candidate: RunSummary) -> list[RunSummary]:
    """Enough of the stored runs before `candidate` to judge it, oldest first."""
    run_ids = summaries.store.run_ids()
    if candidate.run_id in run_ids:
        run_ids = run_ids[: run_ids.index(candidate.run_id)]
    cells = candidate.cells
    seen = Counter(dict.fromkeys(cells, 0))
    runs = []
    for run in summaries.newest_first(run_ids[-SEARCHED_RUNS:] if cells else []):
        shared = cells & run.cells
        later = run.created_at and candidate.created_at and run.created_at > candidate.created_at
        if later or not shared or is_same_run(run, candidate):
            continue
        runs.append(run)
        seen.update(shared)
        counts = sorted(seen.values())
        # A cell that is new to the suite must not send every gate through the whole store.
        if counts[0] >= _WANTED_SAMPLES or counts[len(counts) // 4] >= _WANTED_SAMPLES + WINDOW_RUNS:
            break
    return oldest_first(runs[::-1])


def is_same_run(one: RunSummary, other: RunSummary) -> bool:
    """A copy of a run is the same run, wherever it lies."""
    return one.run_id == other.run_id and one.samples == other.samples


def oldest_first(runs: Sequence[RunSummary]) -> list[RunSummary]:
    """By when they began, where all say so; else as given."""
    if all(run.created_at for run in runs):
        return sorted(runs, key=lambda run: run.created_at or "")
    return list(runs)
