"""What a run is judged against, besides its own baseline models."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from dgcloud.gate.baselines import Baseline, Baselines
from dgcloud.gate.ledger import Ledger, own_baseline, repeats_of
from dgcloud.schema.cells import Cell, CellKey
from dgcloud.schema.metrics import STATISTICS
from dgcloud.schema.pin import PinnedSet, rounded
from dgcloud.schema.summary import CellSummary, RunSummary


@dataclass(frozen=True)
class Past:
    named: Ledger | None = None
    """The runs given with --baseline, which take the place of the stored ones. None where none was given."""
    stored: Ledger = field(default_factory=Ledger)
    """The runs before the candidate."""
    pinned: Sequence[PinnedSet] = ()
    in_scope: Callable[[Cell], bool] = lambda cell: True
    """Whether the user asked for a cell to be judged."""
    notes: Sequence[str] = ()

    def baselines(
        self, cell: CellSummary, run: RunSummary, namesakes: Sequence[CellSummary], cells: int, replaced: Sequence[str]
    ) -> Baselines:
        """Stored runs would only add their noise to a paired comparison. The pin applies to every cell."""
        history = self.stored.of(cell)
        stored = history.baseline("stored", cell)
        compared = own_baseline(cell)
        if self.named is not None:
            compared.append(self.named.of(cell).baseline("named", cell))
        elif not cell.has_baseline_model:
            compared.append(stored)
        if pinned := self._pinned.get(cell.key):
            compared.append(Baseline.of("pinned", [each for _, each in pinned], cell))
        return Baselines(
            compared=compared,
            stored=stored if self.named is None else None,
            earlier=history.comparable_runs(cell),
            repeats=repeats_of(cell, namesakes),
            replaced=replaced,
            is_pinned=self._is_pinned(run.run_id, cell),
            job_bias=self.stored.biases.for_cell(cell),
            cells=cells,
        )

    def _is_pinned(self, run_id: str | None, cell: CellSummary) -> bool:
        for pinned_set, pinned in self._pinned.get(cell.key, ()):
            if (run_id is None or run_id in pinned_set.runs) and pinned.is_like(cell):
                for metric in STATISTICS.values():
                    value = cell.figure(metric)
                    if value is not None and rounded(value) == pinned.figure(metric):
                        return True
        return False

    @cached_property
    def _pinned(self) -> dict[CellKey, list[tuple[PinnedSet, CellSummary]]]:
        pinned: dict[CellKey, list[tuple[PinnedSet, CellSummary]]] = defaultdict(list)
        for pinned_set in self.pinned:
            for runs in pinned_set.summaries():
                pinned[runs[0].key] += [(pinned_set, run) for run in runs]
        return dict(pinned)
