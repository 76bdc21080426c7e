"""One cell's earlier runs, and whether each may be a baseline."""

from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import Literal, Self

from pydantic import model_validator

from dgcloud.gate.baselines import MIN_RUNS, WINDOW_RUNS, Baseline, Kind, alike, window
from dgcloud.gate.between_runs import is_far_better
from dgcloud.gate.checks.figures import has_shrunk
from dgcloud.gate.rule import JOBS_TO_BLOCK
from dgcloud.schema.acceptance import Acceptance
from dgcloud.schema.base import Document
from dgcloud.schema.cells import CellKey
from dgcloud.schema.metrics import MEDIAN, METRICS, Growth, Interval, Metric
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.summary import CellSummary, RunSummary

State = Literal["admitted", "superseded", "unexamined", "suspect", "rejected", "wrong"]
"""`superseded`: from before an acceptance or a new level. `unexamined`: of a change that has not passed yet.
`suspect`: admitted if the next run like it is sound.
"""

KEPT_RUNS = WINDOW_RUNS + MIN_RUNS
"""Of each kind: a full window before the first runs of a new model file."""
_REASONS: dict[State, str] = {
    "unexamined": "a change that has neither passed nor been accepted",
    "suspect": "a slow-down that was neither cleared nor accepted",
    "rejected": "figures that fail the gate",
    "wrong": "wrong outputs",
}


class PastRun(Document):
    cell: CellSummary
    state: State = "admitted"
    has_passed: bool = False
    """The first runs of a history are admitted with nothing to pass against."""
    git_commit: str | None = None
    """One that holds its model."""
    device_set: str | None = None
    run_id: str | None = None

    @classmethod
    def of(cls, cell: CellSummary, run: RunSummary) -> "PastRun":
        commit = None if run.uncommitted else run.git_commit
        return cls(cell=cell, git_commit=commit, device_set=run.device_set, run_id=run.run_id)

    @property
    def is_baseline(self) -> bool:
        return self.state == "admitted" and self.cell.status == "ok"


class CellHistory(Document):
    key: CellKey
    runs: list[PastRun] = []
    """Oldest first."""
    former_models: list[str] = []
    anchors: list[CellSummary] = []
    """The first runs of the version that was last accepted, which stand in for an older pin."""
    has_imports: bool = False
    """Only an imported run can be a copy of another."""

    @model_validator(mode="after")
    def _share_equal_work(self) -> Self:
        for before, after in pairwise(self.runs):
            _share_work(before.cell, after.cell)
        return self

    def share_work_with(self, cell: CellSummary) -> None:
        if self.runs:
            _share_work(self.runs[-1].cell, cell)

    def latest(self, cell: CellSummary) -> CellSummary | None:
        """The last run that is a baseline for the cell."""
        return next((run.cell for run in reversed(self._runs_before(cell)) if run.is_baseline), None)

    def _runs_before(self, cell: CellSummary) -> list[PastRun]:
        """Leaves out an import's other variants, which share the cell's name and are cells of their own."""
        if not cell.variant:
            return self.runs
        return [run for run in self.runs if not cell.work_changes_since(run.cell)]

    def renamed(self, key: CellKey) -> "CellHistory":
        copy = self.model_copy(update={"key": key}, deep=True)
        copy.former_models.append(self.key.model)
        return copy

    def is_changed(self, cell: CellSummary) -> bool:
        latest = self.latest(cell)
        return latest is not None and cell.is_changed_since(latest)

    def has_passed(self, cell: CellSummary) -> bool:
        """Whether this very model has passed, or has a full history of its own."""
        steady_runs = 0
        for run in reversed(self.runs):
            if run.is_baseline and cell.is_same_model_as(run.cell):
                steady_runs += run.cell.steady
                if run.has_passed or steady_runs >= MIN_RUNS:
                    return True
        return False

    def has_copy_of(self, cell: CellSummary) -> bool:
        if not (cell.imported or self.has_imports):
            return False
        return any(run.cell.is_copy_of(cell) for run in self.runs)

    def _without_copies(self, runs: list[PastRun], cell: CellSummary) -> list[PastRun]:
        if not self.has_copy_of(cell):
            return runs
        return [run for run in runs if not run.cell.is_copy_of(cell)]

    def runs_of(self, acceptance: Acceptance) -> list[CellSummary]:
        return [run for run in self.anchors if run.fingerprint == acceptance.fingerprint]

    def baseline(self, kind: Kind, candidate: CellSummary) -> Baseline:
        others = self._without_copies(self._runs_before(candidate), candidate)
        admitted = [run.cell for run in others if run.state == "admitted"]
        comparable = alike(admitted, candidate)
        if kind == "stored" and (chosen := window(comparable, candidate)):
            admitted = comparable = chosen
        recent = others[-WINDOW_RUNS:]
        held_out = [_REASONS[run.state] for run in recent if run.state in _REASONS and run.cell.is_like(candidate)]
        return Baseline(kind, admitted, comparable, held_out)

    def comparable_runs(self, candidate: CellSummary) -> list[CellSummary]:
        """Whether or not they are a baseline."""
        sound = [run.cell for run in self._without_copies(self.runs, candidate) if run.state != "wrong"]
        return alike(sound, candidate)

    def add(self, run: PastRun, *, is_new_level: bool = False, is_accepted: bool = False) -> None:
        if run.is_baseline and is_new_level:
            for earlier in self.runs:
                if earlier.state == "admitted":
                    earlier.state = "superseded"
        elif run.is_baseline:
            self._clear_doubts(run)
        if run.is_baseline and is_accepted:
            same = [anchor for anchor in self.anchors if anchor.fingerprint == run.cell.fingerprint]
            self.anchors = [*same, run.cell][:MIN_RUNS]
        if run.cell.imported:
            self.has_imports = True
        self.runs.append(run)

    def _clear_doubts(self, sound: PastRun) -> None:
        """Admits the runs of a sound run's version just before it. Without them, the device would seem too quiet."""
        like = (run for run in reversed(self.runs) if run.cell.is_like(sound.cell))
        streak = list(takewhile(lambda run: run.state != "admitted", like))
        may_be_chance = sum(run.state != "unexamined" for run in streak) < JOBS_TO_BLOCK
        for run in streak:
            is_same_version = not run.cell.is_changed_since(sound.cell) and not run.cell.pair
            is_in_doubt = run.state == "unexamined" or (run.state == "suspect" and may_be_chance)
            if is_same_version and is_in_doubt:
                run.state = "admitted"

    def follow_improvement(self, settings: GateSettings) -> None:
        """Makes a clear gain the baseline, so that losing it again fails. The same version must show it three times."""
        newest = self.runs[-1].cell
        if not self.runs[-1].is_baseline:
            return
        admitted = [run for run in self.runs if run.is_baseline and run.cell.is_like(newest)]
        is_new_version = len(admitted) > 1 and not newest.has_version_of(admitted[-2].cell)
        count = 1 if is_new_version else JOBS_TO_BLOCK
        older, latest = admitted[:-count], admitted[-count:]
        if len(older) < (1 if is_new_version else MIN_RUNS):
            return
        before = [run.cell for run in older[-WINDOW_RUNS:]]
        if all(_outdoes(run.cell, before, settings) for run in reversed(latest)):
            for run in older:
                run.state = "superseded"

    def forget_oldest(self, *, was_full: bool = False) -> None:
        """Drops only a run of the newest one's kind, so that no number of bad runs pushes out a good one.

        `was_full` says that enough of that kind are known to come before it, which spares counting them.
        """
        newest = self.runs[-1]
        kind = _kind(newest)
        places = (place for place, run in enumerate(self.runs) if _kind(run) == kind and run.cell.is_like(newest.cell))
        oldest = next(places)
        if was_full or len(list(places)) >= KEPT_RUNS:
            del self.runs[oldest]


def _share_work(before: CellSummary, after: CellSummary) -> None:
    """Makes equal work one object. A run is compared with dozens of others, and identity is far quicker to test."""
    if after.work is not before.work and after.work == before.work:
        after.work = before.work


def _kind(run: PastRun) -> tuple[State, str, bool]:
    return run.state, run.cell.status, run.cell.steady


def _outdoes(cell: CellSummary, before: Sequence[CellSummary], settings: GateSettings) -> bool:
    # Another statistic may stand in for the median.
    stated = [metric for metric in METRICS if metric.compared and (metric.name in cell.series or metric is MEDIAN)]
    return any(_is_better(metric, cell, before, settings) for metric in stated)


def _is_better(metric: Metric, cell: CellSummary, before: Sequence[CellSummary], settings: GateSettings) -> bool:
    if isinstance(metric.compared, Growth):
        return has_shrunk(metric, metric.compared, cell, before, settings)
    if not isinstance(metric.compared, Interval) or metric.compared.is_secondary:
        return False
    return is_far_better(metric, cell, before, settings.history_limit_percent)
