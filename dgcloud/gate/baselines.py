"""What one cell is compared with."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from dgcloud.gate.statistics import JOB_BIAS
from dgcloud.schema.acceptance import Acceptance
from dgcloud.schema.summary import CellSummary

MIN_RUNS = 5
"""Fewer say too little about how far runs differ by chance."""
WINDOW_RUNS = 10
"""The stored runs that make a baseline."""

Kind = Literal["paired", "named", "stored", "pinned", "rival"]

_TITLES: dict[Kind, str] = {
    "paired": "the baseline",
    "named": "the baseline runs",
    "stored": "earlier runs",
    "pinned": "the pinned baseline",
    "rival": "the most accurate side",
}


@dataclass(frozen=True)
class Baseline:
    kind: Kind
    runs: Sequence[CellSummary]
    """Oldest first. Some may not be comparable, so that a verdict can say why they did not count."""
    comparable: Sequence[CellSummary]
    held_out: Sequence[str] = ()
    """Why each of the latest runs that are in no baseline is not."""
    is_accepted_version: bool = False
    """Its runs stand in for a pin that is older than the model's acceptance."""

    @classmethod
    def of(cls, kind: Kind, runs: Sequence[CellSummary], candidate: CellSummary) -> Self:
        return cls(kind, runs, alike(runs, candidate))

    @property
    def title(self) -> str:
        return "the accepted version" if self.is_accepted_version else _TITLES[self.kind]

    @property
    def latest(self) -> CellSummary | None:
        """The last run that was measured, comparable or not."""
        for run in reversed(self.runs):
            if run.status == "ok":
                return run
        return None

    def is_older_than(self, acceptance: Acceptance) -> bool:
        """Whether it was made without the acceptance. Clocks would mislead: a branch is merged long after."""
        latest = self.latest
        if latest is None:
            return True
        if acceptance.with_pin and latest.fingerprint == acceptance.fingerprint:
            return False
        return acceptance.is_news_to(latest.known_acceptance)

    def work_changes(self, candidate: CellSummary) -> list[str]:
        """Names the changes since the latest run that did other work. An import's variants are cells of their own."""
        if len(self.comparable) == len(self.runs) or (candidate.variant and self.comparable):
            return []
        measured = [run for run in reversed(self.runs) if run.status == "ok"]
        return next(filter(None, map(candidate.work_changes_since, measured)), [])


_NO_HISTORY = Baseline("stored", (), ())


@dataclass(frozen=True)
class Baselines:
    """Everything outside a cell that bears on its verdict."""

    compared: Sequence[Baseline] = ()
    """The sharpest first."""
    stored: Baseline = _NO_HISTORY
    """The stored history, even where a sharper baseline takes its place in `compared`."""
    earlier: Sequence[CellSummary] = ()
    """The comparable stored runs, whether or not they are a baseline. They show the noise."""
    repeats: Sequence[CellSummary] = ()
    """The cell's other measurements in its own run, which imported results may have."""
    replaced: Sequence[str] = ()
    """The cases that left the suite as this one came."""
    is_new: bool = False
    """The suite had no such model."""
    has_passed: bool = False
    """This version of the model has passed before."""
    is_pinned: bool = False
    """This very measurement is in the pin."""
    pinned_commit: str | None = None
    acceptance: Acceptance | None = None
    """Of this very version."""
    job_bias: float = JOB_BIAS
    cells: int = 1
    """How many the run has, because they share the risk of a false alarm."""


def alike(runs: Iterable[CellSummary], candidate: CellSummary) -> list[CellSummary]:
    return [run for run in runs if run.status == "ok" and run.is_like(candidate)]


def of_same_version(runs: Sequence[CellSummary], candidate: CellSummary) -> list[CellSummary]:
    """The latest runs, as far back as they measured the candidate's own model file and library."""
    start = len(runs)
    while start and runs[start - 1].has_version_of(candidate):
        start -= 1
    return list(runs[start:])


def window(comparable: Sequence[CellSummary], candidate: CellSummary) -> list[CellSummary] | None:
    """Chooses the runs of a full baseline, if there are enough. A new version meets the old until it has its own."""
    own = of_same_version(comparable, candidate)
    older = comparable[: len(comparable) - len(own)]
    for group in (own, older, comparable):
        steady = [run for run in group if run.steady]
        if len(steady) >= MIN_RUNS:
            return steady[-WINDOW_RUNS:]
    return None
