"""One cell's earlier runs, and whether each may be a baseline."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Literal

from dgcloud.gate.baselines import MIN_RUNS, WINDOW_RUNS, Baseline, Kind, alike, window
from dgcloud.gate.between_runs import is_far_better
from dgcloud.gate.checks.figures import has_shrunk
from dgcloud.gate.rule import JOBS_TO_BLOCK
from dgcloud.schema.base import Document
from dgcloud.schema.cells import CellKey
from dgcloud.schema.metrics import METRICS, Growth, Interval, Metric
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.summary import CellSummary

State = Literal["admitted", "superseded", "suspect", "rejected", "wrong"]
"""`superseded`: from before an acceptance or a new level. `suspect`: admitted if the next run like it is sound."""

_KEPT_RUNS = WINDOW_RUNS + MIN_RUNS
"""Of each kind: a full window before the first runs of a new model file."""
_REASONS: dict[State, str] = {
    "suspect": "a slow-down that was neither cleared nor accepted",
    "rejected": "figures that fail the gate",
    "wrong": "wrong outputs",
}


class PastRun(Document):
    cell: CellSummary
    state: State


class CellHistory(Document):
    key: CellKey
    runs: list[PastRun] = []
    """Oldest first."""
    failed_versions: list[dict[str, str]] = []

    def baseline(self, kind: Kind, candidate: CellSummary) -> Baseline:
        others = [run for run in self.runs if not run.cell.is_copy_of(candidate)]
        admitted = [run.cell for run in others if run.state == "admitted"]
        comparable = alike(admitted, candidate)
        if kind == "stored" and (chosen := window(comparable, candidate)):
            admitted = comparable = chosen
        recent = others[-WINDOW_RUNS:]
        held_out = [_REASONS[run.state] for run in recent if run.state in _REASONS and run.cell.is_like(candidate)]
        return Baseline(kind, admitted, comparable, held_out, candidate.version in self.failed_versions)

    def comparable_runs(self, candidate: CellSummary) -> list[CellSummary]:
        """Whether or not they are a baseline."""
        sound = [run.cell for run in self.runs if run.state != "wrong" and not run.cell.is_copy_of(candidate)]
        return alike(sound, candidate)

    def ends_with(self, cell: CellSummary) -> bool:
        latest = self.runs[-1].cell
        return latest.work is not None and latest.version == cell.version and latest.is_like(cell)

    def clear_suspects(self, cell: CellSummary) -> None:
        """Admits what looked slow just before a sound run. Without that noise, the device would seem quieter."""
        like = (run for run in reversed(self.runs) if run.cell.is_like(cell))
        streak = list(takewhile(lambda run: run.state != "admitted", like))
        if len(streak) >= JOBS_TO_BLOCK:  # That was no chance.
            return
        for run in streak:
            if run.state == "suspect" and run.cell.has_version_of(cell) and not run.cell.pair:
                run.state = "admitted"

    def supersede(self, cell: CellSummary) -> None:
        for run in self.runs:
            if run.state == "admitted" and run.cell.is_like(cell):
                run.state = "superseded"

    def follow_improvement(self, settings: GateSettings) -> None:
        """Makes a clear gain the baseline, so that losing it again fails. The same version must show it three times."""
        newest = self.runs[-1].cell
        if self.runs[-1].state != "admitted" or newest.status != "ok":
            return
        admitted = [run for run in self.runs if run.state == "admitted" and run.cell.status == "ok"]
        admitted = [run for run in admitted if run.cell.is_like(newest)]
        is_new_version = len(admitted) > 1 and not newest.has_version_of(admitted[-2].cell)
        count = 1 if is_new_version else JOBS_TO_BLOCK
        older, latest = admitted[:-count], admitted[-count:]
        if len(older) < (1 if is_new_version else MIN_RUNS):
            return
        before = [run.cell for run in older[-WINDOW_RUNS:]]
        if all(_outdoes(run.cell, before, settings) for run in reversed(latest)):
            for run in older:
                run.state = "superseded"

    def forget_oldest(self) -> None:
        """Drops only a run of the newest one's kind, so that no number of bad runs pushes out a good one."""
        newest = self.runs[-1]
        same_kind = [run for run in self.runs if _kind(run) == _kind(newest) and run.cell.is_like(newest.cell)]
        if len(same_kind) > _KEPT_RUNS:
            self.runs = [run for run in self.runs if run is not same_kind[0]]


def _kind(run: PastRun) -> tuple[State, str, bool]:
    return run.state, run.cell.status, run.cell.steady


def _outdoes(cell: CellSummary, before: Sequence[CellSummary], settings: GateSettings) -> bool:
    return any(_is_better(metric, cell, before, settings) for metric in METRICS if metric.compared)


def _is_better(metric: Metric, cell: CellSummary, before: Sequence[CellSummary], settings: GateSettings) -> bool:
    if isinstance(metric.compared, Growth):
        return has_shrunk(metric, metric.compared, cell, before, settings)
    return isinstance(metric.compared, Interval) and is_far_better(metric, cell, before, settings.history_limit_percent)
