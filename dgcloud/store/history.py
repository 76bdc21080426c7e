"""Stored runs as history, each read through a small cached summary."""

import contextlib
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from dgcloud import atomic
from dgcloud.errors import UsageError, did_you_mean
from dgcloud.gate import wording
from dgcloud.gate.steps import to_trends
from dgcloud.gate.summary import summarise
from dgcloud.schema.base import Document
from dgcloud.schema.cells import Cell
from dgcloud.schema.metrics import MEDIAN, RECORDED, Metric
from dgcloud.schema.summary import RunSummary
from dgcloud.schema.sweeps import passes_filter
from dgcloud.schema.trends import History
from dgcloud.store.ancestry import head_commit, place_commits
from dgcloud.store.neighbours import of_project
from dgcloud.store.runs import RESULTS_FILE, Store, read_results
from dgcloud.version import VERSION

_logger = logging.getLogger(__name__)

SEARCHED_RUNS = 200
"""How far `history` and `baseline accept --last` look, among runs of other device sets, suites and branches."""
CACHE_KEY = f"{VERSION}/20"
"""Raise the number when a summary gains a field, or the ledger judges differently."""


@dataclass(frozen=True)
class Scope:
    """The cells that a command was asked to look at. The default is all."""

    filter: str | None = None
    scenarios: Sequence[str] = ()
    devices: Sequence[str] = ()
    """As `scenarios`, each may be a list with commas."""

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

    def has(self, cell: Cell) -> bool:
        if self.filter is not None and not passes_filter(cell.model, self.filter):
            return False
        scenario_fits = not self.scenarios or _is_named(cell.scenario, self.scenarios, "all")
        return scenario_fits and (not self.devices or _is_named(cell.device, self.devices))

    def of(self, run: RunSummary) -> RunSummary:
        if not self.narrows:
            return run
        return run.model_copy(update={"cells": list(filter(self.has, run.cells))})

    def require_each(self, cells: Sequence[Cell]) -> None:
        """Refuses a name that no chosen cell has: the rest would pass in its place."""
        chosen = list(filter(self.has, cells))
        for flag, given, every in (("scenario", self.scenarios, "all"), ("device", self.devices, None)):
            known = [name for cell in cells if (name := getattr(cell, flag))]
            for name in _listed(given, known):
                if not any(_is_named(getattr(cell, flag), [name], every) for cell in chosen):
                    raise UsageError(
                        f"No cell of this run matches --{flag} '{name}'"
                        + (" together with the other flags." if name in known else "."),
                        f"Its first cell is {cells[0].label}." if name in known else did_you_mean(name, set(known)),
                    )
        if not chosen:
            raise UsageError(
                f"No cell of this run matches --filter '{self.filter}'.", f"Its first cell is {cells[0].label}."
            )


EVERYTHING = Scope()


def _listed(given: Sequence[str], known: Sequence[str]) -> list[str]:
    """A name that itself holds a comma stays whole."""
    return [name for text in given for name in ([text] if text in known else text.split(","))]


def _is_named(name: str | None, given: Sequence[str], every: str | None = None) -> bool:
    """Letter case, hyphens and underscores do not count, as in `submit`."""
    folded = {_folded(each) for each in (*given, *_listed(given, ()))}
    return every in folded or (name is not None and _folded(name) in folded)


def _folded(name: str) -> str:
    return re.sub(r"[-_\s]", "", name).casefold()


class _CachedSummary(Document):
    key: str
    summary: RunSummary


@dataclass
class Summaries:
    """Reads stored runs. A cached summary that is stale, damaged or absent is made again from results.json."""

    store: Store
    skipped: list[str] = field(default_factory=list)

    def read(self, run_ids: Iterable[str]) -> Iterator[RunSummary]:
        for run_id in run_ids:
            try:
                yield self._read(run_id)
            except FileNotFoundError:
                _logger.debug("run %s has no results yet", run_id)
            except OSError as error:
                self.skipped.append(f"Skipped run {run_id}: its results cannot be read ({error.strerror}).")
            except UsageError as error:
                self.skipped.append(f"Skipped run {run_id}: {error.cause} {error.remedy}")

    def newest_first(self, run_ids: Sequence[str], tip: str | None) -> Iterator[RunSummary]:
        """Without other projects' runs, or those of commits that are no ancestors of `tip`."""
        batch_runs = 10  # Few enough to stop soon, and enough that git is seldom asked.
        for end in range(len(run_ids), 0, -batch_runs):
            runs = list(self.read(reversed(run_ids[max(0, end - batch_runs) : end])))
            folder = self.store.root.parent
            places = place_commits(folder, tip, (run.git_commit for run in runs))
            yield from of_project(folder, [run for run in runs if run.git_commit not in places.foreign], places.unknown)

    def _read(self, run_id: str) -> RunSummary:
        path = self.store.folder(run_id) / RESULTS_FILE
        status = path.stat()
        key = f"{CACHE_KEY} {status.st_size} {status.st_mtime_ns}"
        cache = summaries_folder(self.store) / f"{run_id}.json"
        with contextlib.suppress(OSError, ValidationError):
            cached = _CachedSummary.model_validate_json(cache.read_bytes())
            if cached.key == key and cached.summary.name == run_id:
                return cached.summary
        results = read_results(path, RESULTS_FILE)
        summary = summarise(results, run_id)
        if results.purpose.chooses_sides:
            summary.cells = []
        with contextlib.suppress(OSError):  # A read-only store is still history.
            content = _CachedSummary(key=key, summary=summary).model_dump_json(exclude_defaults=True)
            atomic.write(cache, content, durable=False)
        return summary


def summaries_folder(store: Store) -> Path:
    return store.root / "summaries"


def recorded_metric(name: str) -> Metric:
    by_name = {metric.name: metric for metric in RECORDED}
    if name not in by_name:
        choices = f"Choose from: {', '.join(by_name)}."
        raise UsageError(f"There is no metric '{name}'.", did_you_mean(name, by_name, choices))
    return by_name[name]


def trends(
    store: Store, *, last: int | None = 30, until: str | None = None, scope: Scope = EVERYTHING, metric: Metric = MEDIAN
) -> History:
    """The `last` runs that have a cell in `scope`, or all of them, up to and including the run `until`."""
    stored = store.run_ids()
    run_ids = [run_id for run_id in stored if until is None or run_id <= until]
    if last is not None:
        run_ids = run_ids[-(last + SEARCHED_RUNS) :]
    if until:
        tip = next((run.git_commit for run in Summaries(store).read([until])), None)
    else:
        tip = head_commit(store.root.parent)
    summaries = Summaries(store)
    runs = []
    for run in map(scope.of, summaries.newest_first(run_ids, tip)):
        if run.cells:
            runs.append(run)
        if len(runs) == last:
            break
    return History(
        metric=metric.name,
        unit=metric.unit,
        trends=to_trends(oldest_first(runs[::-1]), metric),
        skipped=[*summaries.skipped, *(_undrawn(runs) if metric is MEDIAN else ())],
        runs_shown=len(runs),
        runs_stored=len(stored),
    )


def _undrawn(runs: Sequence[RunSummary]) -> list[str]:
    measured = [cell for run in runs for cell in run.measured]
    drawn = {cell.label for cell in measured if (cell.figure(MEDIAN) or 0) > 0}
    labels = sorted({cell.label for cell in measured} - drawn)
    if not labels:
        return []
    return [f"Not drawn, because no run states a median above zero: {wording.some(labels)}. `gate` still judges them."]


def oldest_first(runs: Sequence[RunSummary]) -> list[RunSummary]:
    """By when they began, where all say so; else as given."""
    if all(run.created_at for run in runs):
        return sorted(runs, key=lambda run: run.created_at or "")
    return list(runs)
