"""Cells that a baseline has and the candidate lacks.

Another device set or suite is none of this run's business, and nor is what --filter left out. A phone
that the same set used to have always is, until its absence is accepted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dgcloud.gate import wording
from dgcloud.gate.ledger import Roster
from dgcloud.gate.past import RunContext
from dgcloud.schema.summary import CellSummary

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
    def __init__(self, context: RunContext, unchanged: Sequence[str] = ()) -> None:
        """`unchanged` are the cases that --changed-only left out, which have a note of their own."""
        self._context, self._run, self._past = context, context.run, context.past
        self._unchanged = set(unchanged)
        self._by_key, self._cases = context.by_key, context.cases
        self.lacking: list[tuple[CellSummary, str]] = []
        """Each cell that blocks, and why."""
        self.notes: list[str] = []
        self._check()

    def _check(self) -> None:
        devices = {key.device for key in self._by_key}
        lacking: dict[str, tuple[CellSummary, str]] = {}
        unasked: set[str] = set()
        for expectation in self._expectations():
            absent = [cell for cell in expectation.cells if not self._has(cell) and self._past.in_scope(cell)]
            for cell in sorted(absent, key=lambda cell: cell.label):
                if cell.key.case not in self._cases and (self._run.narrowed or not expectation.binding):
                    if expectation.recent and cell.key.case not in self._unchanged:
                        unasked.add(cell.key.case)
                    continue
                is_off_its_set = cell.model in self._run.limited and (cell.device in devices or self._run.narrowed)
                if is_off_its_set and not expectation.binding:
                    if expectation.recent:
                        unasked.add(cell.label)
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
        context = self._context
        for roster in self._named():
            if context.is_related(roster.device_set, None, roster.cells):
                remedy = "To judge only a part, give --filter or --device."
                yield _Expectation("the baseline runs", roster.cells, remedy)
        renamed = {context.pinned_key(cell) for cell in self._run.cells if cell.key not in self._past.pinned_by_key}
        for _, cells in context.pinned_sets:
            yield _Expectation("the pinned baseline", [cell for cell in cells if cell.key not in renamed], _ACCEPT)
        if self._past.named is None:
            binding = self._run.device_set is None
            for roster in context.rosters:
                yield _Expectation("earlier runs", roster.cells, _ACCEPT, binding, recent=roster is context.rosters[-1])

    def _named(self) -> list[Roster]:
        return self._past.named.rosters if self._past.named else []
