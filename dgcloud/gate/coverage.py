"""Cells that a baseline has and the candidate lacks.

Another device set or suite is none of this run's business, and nor is what --filter left out. A phone
that the same set used to have always is, until its absence is accepted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from dgcloud.gate import wording
from dgcloud.gate.ledger import Roster
from dgcloud.gate.past import Past
from dgcloud.schema.cells import Cell
from dgcloud.schema.summary import CellSummary, RunSummary, covers

_ACCEPT = "If that is intended, run `dgcloud baseline accept`."


@dataclass(frozen=True)
class _Expectation:
    title: str
    cells: Sequence[CellSummary]
    remedy: str
    binding: bool = True
    """False where the configuration may drop a case without anyone's acceptance."""
    recent: bool = True
    """A case that was dropped long ago needs no further note."""


class Coverage:
    def __init__(self, run: RunSummary, past: Past, unchanged: Sequence[str] = ()) -> None:
        """`unchanged` are the cases that --changed-only left out, which have a note of their own."""
        self._unchanged = set(unchanged)
        self._run, self._past = run, past
        self._by_key = run.by_key()
        self._cases = {key.case for key in self._by_key}
        self._pinned = [each for each in past.pinned if self._related(each.device_set, each.cells)]
        self._rosters = [each for each in past.stored.rosters if self._is_current(each)]
        self.lacking: list[tuple[CellSummary, str]] = []
        """Each cell that blocks, and why."""
        self.notes: list[str] = []
        self._check()

    def replaced_by(self, case: str) -> list[str]:
        """The cases that left the suite as this one came, which may be the same model under a new name."""
        if self._run.narrowed:
            return []
        return next((gone for cases, gone in self._earlier_suites if case not in cases), [])

    @cached_property
    def _earlier_suites(self) -> list[tuple[set[str], list[str]]]:
        """The latest first: each one's cases, and those of them that this run lacks."""
        suites = []
        for roster in reversed(self._rosters):
            if not roster.narrowed:
                cases = {cell.key.case for cell in roster.cells if self._past.in_scope(cell)}
                suites.append((cases, sorted(cases - self._cases)))
        return suites

    def _check(self) -> None:
        devices = {key.device for key in self._by_key}
        lacking: dict[str, tuple[CellSummary, str]] = {}
        unasked: set[str] = set()
        for expectation in self._expectations():
            for cell in sorted(expectation.cells, key=lambda cell: cell.label):
                if self._has(cell) or not self._past.in_scope(cell):
                    continue
                if cell.key.case not in self._cases and (self._run.narrowed or not expectation.binding):
                    if expectation.recent and cell.key.case not in self._unchanged:
                        unasked.add(cell.key.case)
                    continue
                what = "This cell" if cell.device in devices else f"The device {cell.device or '(unnamed)'}"
                message = f"{what} is in {expectation.title}, but missing from this run. {expectation.remedy}"
                lacking.setdefault(cell.label, (cell, message))
        self.lacking = list(lacking.values())
        if unasked:
            why = "which was only a part of the suite" if self._run.narrowed else "though earlier runs had them"
            self.notes.append(f"Not in this run, {why}: {wording.some(sorted(unasked))}.")
        named = [cell for roster in self._named() for cell in roster.cells if self._past.in_scope(cell)]
        if named and not any(cell.key in self._by_key for cell in named):
            labels = wording.some(sorted({cell.label for cell in named}))
            self.notes.append(f"Cells are matched by name, and this run has none of the baseline's: {labels}.")

    def _has(self, cell: CellSummary) -> bool:
        """Other work under the same name is no missing cell, unless the baseline had both."""
        namesakes = self._by_key.get(cell.key, ())
        return any(not (cell.variant and own.work_changes_since(cell)) for own in namesakes)

    def _expectations(self) -> Iterator[_Expectation]:
        for roster in self._named():
            if self._related(roster.device_set, roster.cells):
                yield _Expectation(
                    "the baseline runs", roster.cells, "To judge only a part, give --filter or --device."
                )
        for pinned in self._pinned:
            yield _Expectation("the pinned baseline", [runs[0] for runs in pinned.summaries()], _ACCEPT)
        if self._past.named is None:
            binding = self._run.device_set is None
            for roster in self._rosters:
                yield _Expectation("earlier runs", roster.cells, _ACCEPT, binding, recent=roster is self._rosters[-1])

    def _named(self) -> list[Roster]:
        return self._past.named.rosters if self._past.named else []

    def _is_current(self, roster: Roster) -> bool:
        if any(pinned.supersedes(roster.run_id, roster.created_at) for pinned in self._pinned):
            return False
        has_other_config = None not in (self._run.config, roster.config) and self._run.config != roster.config
        if has_other_config and not any(cell.key.case in self._cases for cell in roster.cells):
            return False
        return self._related(roster.device_set, roster.cells)

    def _related(self, device_set: str | None, cells: Sequence[Cell]) -> bool:
        return covers(self._run.device_set, device_set, share_a_cell=any(cell.key in self._by_key for cell in cells))
