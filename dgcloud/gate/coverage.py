"""Cells that a baseline has and the candidate lacks.

Another device set or suite is none of this run's business, and nor is what --filter left out. A phone
that the same set used to have always is.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dgcloud.gate import wording
from dgcloud.gate.evidence import WINDOW_RUNS, Evidence, runs_since
from dgcloud.schema.pin import Acceptance
from dgcloud.schema.samples import CellKey, RunSummary, covers

_ACCEPT = "If that is intended, run `dgcloud baseline accept`."


@dataclass
class Coverage:
    lacking: dict[CellKey, str] = field(default_factory=dict)
    """Each cell that blocks, and why."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Expectation:
    title: str
    cells: set[CellKey]
    remedy: str
    binding: bool = True
    """False where the configuration may drop a case without anyone's acceptance."""


def check_coverage(run: RunSummary, evidence: Evidence) -> Coverage:
    coverage = Coverage()
    present = run.cells
    cases = {cell.case for cell in present}
    devices = {cell.device for cell in present}
    unasked: set[str] = set()
    for expectation in _expectations(run, evidence):
        for cell in sorted(expectation.cells - present, key=lambda cell: cell.label):
            if cell.case not in cases and (run.narrowed or not expectation.binding):
                unasked.add(cell.case)
                continue
            what = "This cell" if cell.device in devices else f"The device {cell.device or '(unnamed)'}"
            message = f"{what} is in {expectation.title}, but missing from this run. {expectation.remedy}"
            coverage.lacking.setdefault(cell, message)
    if unasked:
        why = "which was only a part of the suite" if run.narrowed else "though earlier runs had them"
        coverage.notes.append(f"Not in this run, {why}: {wording.some(sorted(unasked))}.")
    named = {cell for other in evidence.named or () for cell in other.cells}
    if named and named.isdisjoint(present):
        labels = wording.some(sorted(cell.label for cell in named))
        coverage.notes.append(f"Cells are matched by name, and this run has none of the baseline's: {labels}.")
    return coverage


def _expectations(run: RunSummary, evidence: Evidence) -> Iterator[_Expectation]:
    acceptances = [
        acceptance
        for acceptance in evidence.acceptances
        if _related(run, acceptance.device_set, {pinned.cell for pinned in acceptance.cells})
    ]
    if evidence.named is not None:
        related = [other for other in evidence.named if _related(run, other.device_set, other.cells)]
        cells = {cell for other in related for cell in _measured(other)}
        yield _Expectation("the baseline runs", cells, "To judge only a part, give --filter or --device.")
    for acceptance in acceptances:
        yield _Expectation("the pinned baseline", {pinned.cell for pinned in acceptance.cells}, _ACCEPT)
    if evidence.named is None:
        cells = _usual_cells(run, evidence.stored, acceptances)
        yield _Expectation("earlier runs", cells, _ACCEPT, binding=run.device_set is None)


def _usual_cells(run: RunSummary, stored: Sequence[RunSummary], acceptances: Sequence[Acceptance]) -> set[CellKey]:
    """Those of the last run, and of most recent ones, so that a phone's second night of absence blocks too."""
    if acceptances:
        stored = runs_since(acceptances[-1], stored)
    present = run.cells
    recent = [other for other in stored if present & other.cells and _related(run, other.device_set, other.cells)]
    recent = recent[-WINDOW_RUNS:]
    seen = Counter(cell for other in recent for cell in _measured(other))
    usual = {cell for cell, number in seen.items() if 2 * number >= len(recent)}
    return usual | _measured(recent[-1]) if recent else usual


def _related(run: RunSummary, device_set: str | None, cells: set[CellKey]) -> bool:
    return covers(run.device_set, device_set, share_a_cell=not cells.isdisjoint(run.cells))


def _measured(run: RunSummary) -> set[CellKey]:
    return {sample.cell for sample in run.samples if sample.status == "ok"}
