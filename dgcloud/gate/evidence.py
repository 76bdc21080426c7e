"""What a run is judged against, besides its own interleaved baselines, sorted out cell by cell."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from dgcloud.schema.pin import Acceptance, PinnedCell
from dgcloud.schema.samples import CellKey, RunSummary, Sample, differences

MIN_RUNS = 5
"""Fewer say too little about how far runs differ by chance."""
WINDOW_RUNS = 10
"""The stored runs that make a baseline."""

Origin = Literal["named", "stored", "pinned"]


@dataclass(frozen=True)
class Reference:
    """One cell's samples from one source, oldest first."""

    source: Origin
    samples: Sequence[Sample]

    @property
    def title(self) -> str:
        return {"named": "the baseline runs", "stored": "earlier runs", "pinned": "the pinned baseline"}[self.source]

    def like(self, candidate: Sample) -> list[Sample]:
        return alike(self.samples, candidate)


@dataclass(frozen=True)
class Evidence:
    named: Sequence[RunSummary] | None = None
    """The runs given with --baseline, which take the place of the stored ones. None where none was given."""
    stored: Sequence[RunSummary] = ()
    """Runs before the candidate, oldest first."""
    acceptances: Sequence[Acceptance] = ()
    """The pinned baseline."""
    notes: Sequence[str] = ()

    def references(self, candidate: Sample, *, paired: bool) -> list[Reference]:
        """Stored runs would only add their noise to a paired comparison. The pin applies to every cell."""
        cell = candidate.cell
        found = []
        if self.named is not None:
            found.append(Reference("named", [sample for _, sample in self._named.get(cell, ())]))
        elif not paired:
            found.append(Reference("stored", _window(self._since_acceptance(cell), candidate)))
        if cell in self._pinned:
            found.append(Reference("pinned", self._pinned[cell][1].samples()))
        return found

    def earlier(self, candidate: Sample) -> list[Sample]:
        """Every stored sample that is comparable, whether or not it is still a baseline."""
        return alike((sample for _, sample in self._stored.get(candidate.cell, ())), candidate)

    def was_accepted(self, run_id: str | None, candidate: Sample) -> bool:
        if candidate.cell not in self._pinned:
            return False
        acceptance, pinned = self._pinned[candidate.cell]
        return pinned.holds(candidate) and (run_id is None or run_id in acceptance.runs)

    def _since_acceptance(self, cell: CellKey) -> list[Sample]:
        entries = self._stored.get(cell, [])
        acceptance = self._pinned[cell][0] if cell in self._pinned else self._unsupported.get(cell.label)
        if acceptance:
            current = {run.name for run in runs_since(acceptance, [run for run, _ in entries])}
            entries = [(run, sample) for run, sample in entries if run.name in current]
        return [sample for _, sample in entries]

    @cached_property
    def _named(self) -> dict[CellKey, list[tuple[RunSummary, Sample]]]:
        return by_cell(self.named or ())

    @cached_property
    def _stored(self) -> dict[CellKey, list[tuple[RunSummary, Sample]]]:
        return by_cell(self.stored)

    @cached_property
    def _pinned(self) -> dict[CellKey, tuple[Acceptance, PinnedCell]]:
        return {pinned.cell: (acceptance, pinned) for acceptance in self.acceptances for pinned in acceptance.cells}

    @cached_property
    def _unsupported(self) -> dict[str, Acceptance]:
        return {label: acceptance for acceptance in self.acceptances for label in acceptance.unsupported}


def by_cell(runs: Iterable[RunSummary]) -> dict[CellKey, list[tuple[RunSummary, Sample]]]:
    index = defaultdict(list)
    for run in runs:
        for sample in run.samples:
            index[sample.cell].append((run, sample))
    return dict(index)


def alike(samples: Iterable[Sample], candidate: Sample) -> list[Sample]:
    return [one for one in samples if one.status == "ok" and not differences(one.setup, candidate.setup)]


def runs_since(acceptance: Acceptance, runs: Sequence[RunSummary]) -> Sequence[RunSummary]:
    """Accepting a baseline starts history afresh; else an accepted slow-down would go on blocking."""
    for index, run in enumerate(runs):
        if run.run_id in acceptance.runs:
            return runs[index:]
    start = acceptance.measured_from or acceptance.accepted_at
    return [run for run in runs if (run.created_at or "") >= start]


def repeats(samples: Sequence[Sample], candidate: Sample) -> list[Sample]:
    """The latest samples, as far back as they measured the candidate's own model file and runtime version."""
    start = len(samples)
    while candidate.subject and start and samples[start - 1].subject == candidate.subject:
        start -= 1
    return list(samples[start:])


def _window(samples: Sequence[Sample], candidate: Sample) -> list[Sample]:
    """A new model file or runtime is held against the old one until it has a history of its own."""
    comparable = alike(samples, candidate)
    own = repeats(comparable, candidate)
    older = comparable[: len(comparable) - len(own)]
    for group in (own, older):
        if len(steady := [sample for sample in group if sample.steady]) >= MIN_RUNS:
            return steady[-WINDOW_RUNS:]
    steady = [sample for sample in comparable if sample.steady]
    # Where there are too few, the rest are kept, so that the verdict can say why they did not count.
    return steady if len(steady) >= MIN_RUNS else list(samples)
