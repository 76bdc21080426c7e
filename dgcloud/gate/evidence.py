"""What a run is judged against, besides its own interleaved baselines."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from dgcloud.gate.ledger import Ledger
from dgcloud.gate.reference import Reference
from dgcloud.schema.cells import Cell, CellKey
from dgcloud.schema.pin import Acceptance, PinnedCell
from dgcloud.schema.samples import Sample


@dataclass(frozen=True)
class Evidence:
    named: Ledger | None = None
    """The runs given with --baseline, which take the place of the stored ones. None where none was given."""
    stored: Ledger = field(default_factory=Ledger)
    """The runs before the candidate."""
    acceptances: Sequence[Acceptance] = ()
    """The pinned baseline."""
    in_scope: Callable[[Cell], bool] = lambda cell: True
    """Whether the user asked for a cell to be judged."""
    notes: Sequence[str] = ()

    def references(self, candidate: Sample, *, has_own_baseline: bool) -> list[Reference]:
        """Stored runs would only add their noise to a paired comparison. The pin applies to every cell."""
        references = []
        if self.named is not None:
            references.append(self.named.of(candidate).reference("named", candidate))
        elif not has_own_baseline:
            references.append(self.stored.of(candidate).reference("stored", candidate))
        if pinned := self._pinned.get(candidate.key):
            references.append(Reference("pinned", [sample for _, cell in pinned for sample in cell.samples()]))
        return references

    def was_accepted(self, run_id: str | None, candidate: Sample) -> bool:
        return any(
            cell.holds(candidate) and (run_id is None or run_id in acceptance.runs)
            for acceptance, cell in self._pinned.get(candidate.key, ())
        )

    @cached_property
    def _pinned(self) -> dict[CellKey, list[tuple[Acceptance, PinnedCell]]]:
        pinned = defaultdict(list)
        for acceptance in self.acceptances:
            for cell in acceptance.cells:
                pinned[cell.key].append((acceptance, cell))
        return dict(pinned)
