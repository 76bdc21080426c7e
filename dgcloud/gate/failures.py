"""Each failure from the run where it began to the one where it ended, so that a verdict can call it new or known.

Like the rest of the ledger, this comes from judging the earlier runs again, and never from their stored verdicts.
"""

from collections.abc import Collection, Mapping
from functools import cached_property

from dgcloud.gate.symptoms import CheckKey, Extent, Symptom
from dgcloud.schema.base import Document
from dgcloud.schema.cells import Cell, CellKey
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.summary import CellSummary, RunSummary
from dgcloud.schema.verdict import Novelty, Outcome, RunMark, worst

_KEPT_ENDED = 10
_KEPT_AUDIENCES = 10


class Failure(Document):
    """One check that one cell did not pass, in one run after another. With no `cell`, it is a fault of the run."""

    key: CheckKey
    metric: str | None = None
    outcome: Outcome
    message: str
    """With `outcome`, as of `last`."""
    device_set: str | None = None
    config: str | None = None
    before: RunMark | None = None
    """The last run that measured the cell without it."""
    first: RunMark
    last: RunMark
    end: RunMark | None = None
    runs: int = 0
    told: dict[str, Extent] = {}
    """By audience, the latest last: how bad it was when it was last new to them."""

    def was_told(self, cell: CellSummary | None, run: RunSummary) -> bool:
        return self._last_told(cell, run) is not None

    def novelty(self, symptom: Symptom, cell: CellSummary | None, run: RunSummary, settings: GateSettings) -> Novelty:
        told = self._last_told(cell, run)
        return "new" if told is None or symptom.is_clearly_worse(told, cell, settings) else "known"

    def add(self, symptom: Symptom, cell: CellSummary | None, run: RunSummary, settings: GateSettings) -> None:
        if self.novelty(symptom, cell, run, settings) == "new":
            audience = _audience(cell, run)
            earlier = self._last_told(cell, run) or symptom.extent
            self.told.pop(audience, None)
            outcome = worst([earlier.outcome, symptom.extent.outcome])
            self.told[audience] = symptom.extent.model_copy(update={"outcome": outcome})
            self.told = dict(list(self.told.items())[-_KEPT_AUDIENCES:])
        self.outcome, self.message = symptom.extent.outcome, symptom.message
        self.device_set, self.config, self.last = run.device_set, run.config, run.mark
        self.runs += 1

    def _last_told(self, cell: CellSummary | None, run: RunSummary) -> Extent | None:
        audience = _audience(cell, run)
        return next((extent for name, extent in reversed(self.told.items()) if name.startswith(audience)), None)


class FailureRecord(Document):
    last_measured: RunMark | None = None
    open: list[Failure] = []
    ended: list[Failure] = []
    """The latest few, oldest first."""

    def find(self, key: CheckKey) -> Failure | None:
        return next((failure for failure in self.open if failure.key == key), None)

    def add(
        self, symptoms: Mapping[CheckKey, Symptom], cell: CellSummary | None, run: RunSummary, settings: GateSettings
    ) -> None:
        for key, symptom in symptoms.items():
            failure = self.find(key)
            if failure is None:
                failure = Failure(
                    key=key,
                    metric=symptom.metric.name if symptom.metric else None,
                    outcome=symptom.extent.outcome,
                    message=symptom.message,
                    before=self.last_measured,
                    first=run.mark,
                    last=run.mark,
                )
                self.open.append(failure)
            failure.add(symptom, cell, run, settings)

    def end(self, run: RunSummary, *, but: Collection[CheckKey] = ()) -> None:
        """Ends the open failures at this run."""
        for failure in self.open:
            if failure.key not in but:
                failure.end = run.mark
                self.ended = [*self.ended, failure][-_KEPT_ENDED:]
        self.open = [failure for failure in self.open if failure.end is None]


class CellFailures(FailureRecord, Cell):
    pass


class RunFailures(FailureRecord):
    """The faults that no cell shows, of one configuration's runs on the same device sets."""

    device_set: str | None = None
    config: str | None = None


class Failures(Document):
    cells: list[CellFailures] = []
    runs: list[RunFailures] = []

    @cached_property
    def _by_name(self) -> dict[tuple[CellKey, str | None], CellFailures]:
        return {(each.key, each.variant): each for each in self.cells}

    def of(self, cell: Cell) -> CellFailures:
        """The cell's record, which is made if there is none."""
        name = cell.key, cell.variant
        if name not in self._by_name:
            self._by_name[name] = CellFailures(**cell.names())
            self.cells.append(self._by_name[name])
        return self._by_name[name]

    def of_run(self, run: RunSummary) -> RunFailures:
        """The record of the runs like this one, which is made if there is none."""
        for record in self.runs:
            if (record.device_set, record.config) == (run.device_set, run.config):
                return record
        self.runs.append(RunFailures(device_set=run.device_set, config=run.config))
        return self.runs[-1]

    def find(self, cell: Cell, key: CheckKey) -> Failure | None:
        """The cell's open failure of that check."""
        record = self._by_name.get((cell.key, cell.variant))
        return record.find(key) if record else None


def _audience(cell: CellSummary | None, run: RunSummary) -> str:
    """Sets apart the runs that may have raised no alert for this one: another workflow's, or on other terms.

    Without a baseline model it is the start of the name with any, because going without one is no news.
    """
    acceptance = cell.known_acceptance if cell else None
    baseline_model = cell.pair.baseline.model_sha256 if cell and cell.pair else ""
    return f"{run.workflow} {acceptance} {baseline_model}"
