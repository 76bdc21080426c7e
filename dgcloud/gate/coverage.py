"""Cells that a baseline has and the candidate lacks.

Another device set or suite is none of this run's business, and nor is what --filter left out. A phone
that the same set used to have always is, until its absence is accepted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from dgcloud.gate import wording
from dgcloud.gate.evidence import Evidence
from dgcloud.gate.ledger import Lineup
from dgcloud.schema.samples import Figures, RunSummary, covers

_ACCEPT = "If that is intended, run `dgcloud baseline accept`."


@dataclass(frozen=True)
class _Expectation:
    title: str
    cells: Sequence[Figures]
    remedy: str
    binding: bool = True
    """False where the configuration may drop a case without anyone's acceptance."""
    recent: bool = True
    """A case that was dropped long ago needs no further note."""


class Coverage:
    def __init__(self, run: RunSummary, evidence: Evidence, unchanged: Sequence[str] = ()) -> None:
        """`unchanged` are the cases that --changed-only left out, which have a note of their own."""
        self._unchanged = set(unchanged)
        self._run, self._evidence = run, evidence
        self._by_key = run.by_key()
        self._cases = {key.case for key in self._by_key}
        self._acceptances = [each for each in evidence.acceptances if self._related(each.device_set, each.cells)]
        self._lineups = [each for each in evidence.stored.lineups if self._is_current(each)]
        self.lacking: list[tuple[Figures, str]] = []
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
        for lineup in reversed(self._lineups):
            if not lineup.narrowed:
                cases = {cell.key.case for cell in lineup.cells if self._evidence.in_scope(cell)}
                suites.append((cases, sorted(cases - self._cases)))
        return suites

    def _check(self) -> None:
        devices = {key.device for key in self._by_key}
        lacking: dict[str, tuple[Figures, str]] = {}
        unasked: set[str] = set()
        for expectation in self._expectations():
            for cell in sorted(expectation.cells, key=lambda cell: cell.label):
                if self._has(cell) or not self._evidence.in_scope(cell):
                    continue
                if cell.key.case not in self._cases and (self._run.narrowed or not expectation.binding):
                    if expectation.recent and cell.key._replace(metric=None).case not in self._unchanged:
                        unasked.add(cell.key.case)
                    continue
                what = "This cell" if cell.device in devices else f"The device {cell.device or '(unnamed)'}"
                message = f"{what} is in {expectation.title}, but missing from this run. {expectation.remedy}"
                lacking.setdefault(cell.label, (cell, message))
        self.lacking = list(lacking.values())
        if unasked:
            why = "which was only a part of the suite" if self._run.narrowed else "though earlier runs had them"
            self.notes.append(f"Not in this run, {why}: {wording.some(sorted(unasked))}.")
        named = [cell for lineup in self._named() for cell in lineup.cells if self._evidence.in_scope(cell)]
        if named and not any(cell.key in self._by_key for cell in named):
            labels = wording.some(sorted({cell.label for cell in named}))
            self.notes.append(f"Cells are matched by name, and this run has none of the baseline's: {labels}.")

    def _has(self, cell: Figures) -> bool:
        """Other work under the same name is no missing cell, unless the baseline had both."""
        namesakes = self._by_key.get(cell.key, ())
        return any(not (cell.variant and sample.work_changes_since(cell)) for sample in namesakes)

    def _expectations(self) -> Iterator[_Expectation]:
        for lineup in self._named():
            if self._related(lineup.device_set, lineup.cells):
                yield _Expectation(
                    "the baseline runs", lineup.cells, "To judge only a part, give --filter or --device."
                )
        for acceptance in self._acceptances:
            yield _Expectation("the pinned baseline", acceptance.cells, _ACCEPT)
        if self._evidence.named is None:
            binding = self._run.device_set is None
            for lineup in self._lineups:
                yield _Expectation("earlier runs", lineup.cells, _ACCEPT, binding, recent=lineup is self._lineups[-1])

    def _named(self) -> list[Lineup]:
        return self._evidence.named.lineups if self._evidence.named else []

    def _is_current(self, lineup: Lineup) -> bool:
        if any(acceptance.supersedes(lineup.run_id, lineup.created_at) for acceptance in self._acceptances):
            return False
        has_other_config = None not in (self._run.config, lineup.config) and self._run.config != lineup.config
        if has_other_config and not any(cell.key.case in self._cases for cell in lineup.cells):
            return False
        return self._related(lineup.device_set, lineup.cells)

    def _related(self, device_set: str | None, cells: Sequence[Figures]) -> bool:
        return covers(self._run.device_set, device_set, share_a_cell=any(cell.key in self._by_key for cell in cells))
