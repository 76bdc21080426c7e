"""The earlier runs of every cell.

No stored verdict is used: each run is judged again, in order, against the runs admitted before it. One that fails is
held out, so a slow-down stays red however often it is measured.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from dgcloud.gate.admission import admit
from dgcloud.gate.baselines import Baseline, Baselines, alike
from dgcloud.gate.cell_history import CellHistory, PastRun, State
from dgcloud.gate.job_bias import BiasRecord
from dgcloud.schema.base import Document
from dgcloud.schema.cells import CellKey
from dgcloud.schema.pin import PinnedSet
from dgcloud.schema.policy import GatePolicy
from dgcloud.schema.summary import CellSummary, RunSummary

_FileOnDevice = tuple[str | None, str | None, str | None]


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

    is_named: bool = False
    """The user chose its runs, so all that are sound count, however old."""
    cells: list[CellHistory] = []
    rosters: list[Roster] = []
    """The latest last."""
    biases: BiasRecord = BiasRecord()

    @cached_property
    def _places(self) -> dict[CellKey, int]:
        return {history.key: place for place, history in enumerate(self.cells)}

    @cached_property
    def _by_file(self) -> dict[_FileOnDevice, set[int]]:
        """The places of the cells whose latest run measured a file, and of some that have since moved on."""
        places = defaultdict(set)
        for place, history in enumerate(self.cells):
            if history.runs:
                places[_file_on_device(history.runs[-1].cell)].add(place)
        return places

    def of(self, cell: CellSummary) -> CellHistory:
        """Finds a cell's history. Under a new name, it is that of the same file doing the same work on that device."""
        if cell.key in self._places:
            return self.cells[self._places[cell.key]]
        if cell.work and cell.model_sha256:
            for place in sorted(self._by_file[_file_on_device(cell)], reverse=True):
                if self.cells[place].ends_with(cell):
                    return self.cells[place].model_copy(update={"key": cell.key}, deep=True)
        return CellHistory(key=cell.key)

    def add(self, runs: Iterable[RunSummary], policy: GatePolicy, pinned: Sequence[PinnedSet]) -> "Ledger":
        """`runs` are oldest first, and later than any added before."""
        pinned_runs = {run_id for each in pinned for run_id in each.runs}
        restarts = {} if self.is_named else _restarts(pinned)
        for run in runs:
            by_key, cell_count = run.by_key(), len(run.measured)
            for cell in run.cells:
                settings = policy.for_model(cell.model)
                restart = restarts.get(cell.key) or restarts.get(cell.label)
                history = self._open(cell, afresh=restart is not None)
                if any(past.cell.is_copy_of(cell) for past in history.runs):
                    continue
                if run.run_id in pinned_runs:
                    state: State = "admitted"
                elif restart and restart.supersedes(run.run_id, run.created_at):
                    state = "wrong" if cell.wrong else "superseded"
                else:
                    state = admit(history, cell, self._baselines(history, cell, by_key[cell.key], cell_count), settings)
                history.runs.append(PastRun(cell=cell, state=state))
                if not self.is_named:
                    history.follow_improvement(settings)
                    history.forget_oldest()
            self._add_roster(run)
            for cell in run.cells:
                self.biases.add(cell)
        return self

    def _baselines(
        self, history: CellHistory, cell: CellSummary, namesakes: Sequence[CellSummary], cell_count: int
    ) -> Baselines:
        stored = history.baseline("stored", cell)
        return Baselines(
            compared=[*own_baseline(cell), stored],
            stored=stored,
            earlier=history.comparable_runs(cell),
            repeats=repeats_of(cell, namesakes),
            job_bias=self.biases.for_cell(cell),
            cells=cell_count,
        )

    def _open(self, cell: CellSummary, *, afresh: bool) -> CellHistory:
        if cell.key not in self._places:
            history = CellHistory(key=cell.key) if afresh else self.of(cell)
            self._places[cell.key] = len(self.cells)
            self.cells.append(history)
        place = self._places[cell.key]
        self._by_file[_file_on_device(cell)].add(place)
        return self.cells[place]

    def _add_roster(self, run: RunSummary) -> None:
        names = (run.device_set, run.narrowed, {(cell.key, cell.variant) for cell in run.measured})
        for place, old in enumerate(self.rosters):
            if names == (old.device_set, old.narrowed, {(cell.key, cell.variant) for cell in old.cells}):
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


def own_baseline(cell: CellSummary) -> list[Baseline]:
    if cell.pair is None:
        return []
    return [Baseline("paired", [cell.pair.baseline], [cell.pair.baseline])]


def repeats_of(cell: CellSummary, namesakes: Sequence[CellSummary]) -> list[CellSummary]:
    """The distinct measurements of a cell among the results of its run that have its name."""
    if len(namesakes) == 1:
        return []
    repeats: list[CellSummary] = []
    for twin in alike(namesakes, cell):
        if twin.version == cell.version and not any(map(twin.is_copy_of, repeats)):
            repeats.append(twin)
    return repeats


def _file_on_device(cell: CellSummary) -> _FileOnDevice:
    return cell.model_sha256, cell.device, cell.metric


def _restarts(pinned: Sequence[PinnedSet]) -> dict[CellKey | str, PinnedSet]:
    """Pinning a cell starts its history afresh; else an accepted slow-down would go on blocking."""
    restarts: dict[CellKey | str, PinnedSet] = {}
    for each in pinned:
        restarts.update(dict.fromkeys(each.unsupported, each))
        restarts.update({line.key: each for line in each.cells})
    return restarts
