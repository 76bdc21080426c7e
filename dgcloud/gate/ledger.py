"""The earlier runs of every cell, and which cells each suite had."""

from functools import cached_property

from dgcloud.gate.cell_history import CellHistory
from dgcloud.gate.failures import Failures
from dgcloud.gate.job_bias import BiasRecord
from dgcloud.schema.base import Document
from dgcloud.schema.cells import CellKey
from dgcloud.schema.summary import CellSummary, RunSummary


class Roster(Document):
    """The cells that some runs measured, and the latest of those runs."""

    device_set: str | None
    config: str | None = None
    narrowed: bool
    cells: list[CellSummary]
    """Only their names and, to tell an import's variants apart, their work."""
    run_id: str | None
    created_at: str | None


class Ledger(Document):
    """All that later verdicts need of the runs so far. It grows with changes of level or set-up, not with each run."""

    cells: list[CellHistory] = []
    rosters: list[Roster] = []
    """The latest last."""
    biases: BiasRecord = BiasRecord()
    failures: Failures = Failures()

    @cached_property
    def histories(self) -> dict[CellKey, CellHistory]:
        return {history.key: history for history in self.cells}

    def keep(self, history: CellHistory) -> CellHistory:
        """Adds a cell's history, unless the ledger has one under that name. Gives the ledger's."""
        if history.key not in self.histories:
            self.histories[history.key] = history
            self.cells.append(history)
        return self.histories[history.key]

    def add_roster(self, run: RunSummary) -> None:
        names = (run.device_set, run.config, run.narrowed, {(cell.key, cell.variant) for cell in run.measured})
        for place, old in enumerate(self.rosters):
            if names == (old.device_set, old.config, old.narrowed, {(cell.key, cell.variant) for cell in old.cells}):
                cells = self.rosters.pop(place).cells
                break
        else:
            cells = [CellSummary(**cell.names(), work=cell.work if cell.variant else None) for cell in run.measured]
        roster = Roster(
            device_set=run.device_set,
            config=run.config,
            narrowed=run.narrowed,
            cells=cells,
            run_id=run.run_id,
            created_at=run.created_at,
        )
        self.rosters.append(roster)
