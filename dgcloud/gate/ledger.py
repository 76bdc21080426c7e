"""Which earlier runs may be a baseline.

No verdict need have been stored: each run is judged again, in order, against the runs admitted before it. One that
fails is held out, so a slow-down stays red however often it is measured.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from dgcloud.gate.job_bias import BiasRecord
from dgcloud.gate.reference import Origin
from dgcloud.gate.standing import (
    CellLedger,
    Entry,
    Standing,
    Trial,
    follow_improvement,
    forget_oldest,
    hold_out_together,
)
from dgcloud.schema.base import Document
from dgcloud.schema.cells import CellKey
from dgcloud.schema.pin import Acceptance
from dgcloud.schema.policy import GatePolicy, GateSettings
from dgcloud.schema.samples import Figures, RunSummary, Sample

_FileOnDevice = tuple[str | None, str | None, str | None]


class Lineup(Document):
    """The cells that some runs measured, and the latest of those runs."""

    device_set: str | None
    config: str | None = None
    narrowed: bool
    cells: list[Figures]
    run_id: str | None
    created_at: str | None


class Ledger(Document):
    """All that later verdicts need of the runs so far. It grows with changes of level or set-up, not with each run."""

    origin: Origin = "stored"
    cells: list[CellLedger] = []
    lineups: list[Lineup] = []
    """The latest last."""
    biases: BiasRecord = BiasRecord()

    @cached_property
    def _places(self) -> dict[CellKey, int]:
        return {cell.key: place for place, cell in enumerate(self.cells)}

    @cached_property
    def _by_file(self) -> dict[_FileOnDevice, set[int]]:
        """The places of the cells whose latest run measured a file, and of some that have since moved on."""
        places = defaultdict(set)
        for place, cell in enumerate(self.cells):
            if cell.entries:
                places[_file_on_device(cell.entries[-1].sample)].add(place)
        return places

    def of(self, sample: Sample) -> CellLedger:
        """A cell under a new name carries on the history of the same file doing the same work on that device."""
        if sample.key in self._places:
            return self.cells[self._places[sample.key]]
        if sample.work and "model_sha256" in sample.subject:
            for place in sorted(self._by_file[_file_on_device(sample)], reverse=True):
                if self.cells[place].ends_with(sample):
                    return self.cells[place].model_copy(update={"key": sample.key}, deep=True)
        return CellLedger(key=sample.key)

    def add(self, runs: Iterable[RunSummary], policy: GatePolicy, acceptances: Sequence[Acceptance]) -> "Ledger":
        """`runs` are oldest first, and later than any added before."""
        accepted = {run_id for acceptance in acceptances for run_id in acceptance.runs}
        restarts = _restarts(acceptances) if self.origin == "stored" else {}
        for run in runs:
            measured = sum(sample.status == "ok" for sample in run.samples)
            by_key = run.by_key()
            generations: dict[CellKey, list[CellLedger]] = defaultdict(list)
            for sample in run.samples:
                settings = policy.for_model(sample.model)
                restart = restarts.get(sample.key) or restarts.get(sample.label)
                cell = self._open(sample, afresh=restart is not None)
                if any(entry.sample.is_copy_of(sample) for entry in cell.entries):
                    continue
                if run.run_id in accepted:
                    standing: Standing = "admitted"
                elif restart and restart.supersedes(run.run_id, run.created_at):
                    standing = "wrong" if sample.wrong else "superseded"
                else:
                    standing = Trial(cell, sample, by_key[sample.key], settings, measured, self.biases).standing()
                cell.entries.append(Entry(sample=sample, standing=standing))
                if sample.work and sample.work.generates:
                    generations[sample.key._replace(metric=None)].append(cell)
                else:
                    self._settle(cell, settings)
            for key, rows in generations.items():
                hold_out_together([row.entries[-1] for row in rows])
                for row in rows:
                    self._settle(row, policy.for_model(key.model))
            self._add_lineup(run)
            for sample in run.samples:
                self.biases.add(sample)
        return self

    def _settle(self, cell: CellLedger, settings: GateSettings) -> None:
        if self.origin == "stored":
            follow_improvement(cell.entries, settings)
            forget_oldest(cell.entries)

    def _open(self, sample: Sample, *, afresh: bool) -> CellLedger:
        if sample.key not in self._places:
            cell = CellLedger(key=sample.key) if afresh else self.of(sample)
            self._places[sample.key] = len(self.cells)
            self.cells.append(cell)
        place = self._places[sample.key]
        self._by_file[_file_on_device(sample)].add(place)
        return self.cells[place]

    def _add_lineup(self, run: RunSummary) -> None:
        measured = [sample for sample in run.samples if sample.status == "ok"]
        names = (run.device_set, run.narrowed, {(sample.key, sample.variant) for sample in measured})
        for place, old in enumerate(self.lineups):
            if names == (old.device_set, old.narrowed, {(cell.key, cell.variant) for cell in old.cells}):
                cells = self.lineups.pop(place).cells
                break
        else:
            cells = [Figures(**sample.names(), work=sample.work if sample.variant else None) for sample in measured]
        self.lineups.append(
            Lineup(
                device_set=run.device_set,
                config=run.config,
                narrowed=run.narrowed,
                cells=cells,
                run_id=run.run_id,
                created_at=run.created_at,
            )
        )


def _file_on_device(sample: Sample) -> _FileOnDevice:
    return sample.subject.get("model_sha256"), sample.device, sample.metric


def _restarts(acceptances: Sequence[Acceptance]) -> dict[CellKey | str, Acceptance]:
    """Accepting a baseline starts a cell's history afresh; else an accepted slow-down would go on blocking."""
    restarts: dict[CellKey | str, Acceptance] = {}
    for acceptance in acceptances:
        restarts.update(dict.fromkeys(acceptance.unsupported, acceptance))
        restarts.update({pinned.key: acceptance for pinned in acceptance.cells})
    return restarts
