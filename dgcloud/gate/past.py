"""What runs are judged against, besides their own baseline models: earlier runs, the pin and the acceptances."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from dgcloud.gate.baselines import Baseline, Baselines, alike
from dgcloud.gate.cell_history import CellHistory
from dgcloud.gate.ledger import Ledger, Roster
from dgcloud.gate.pinning import pinned_runs
from dgcloud.gate.renames import Renames
from dgcloud.schema.acceptance import Acceptance
from dgcloud.schema.cells import Cell, CellKey
from dgcloud.schema.metrics import STATISTICS
from dgcloud.schema.pin import PinnedSet, rounded
from dgcloud.schema.summary import CellSummary, RunSummary, covers
from dgcloud.schema.sweeps import plain_name


@dataclass(frozen=True)
class Past:
    named: Ledger | None = None
    """The runs given with --baseline, which take the place of the stored ones. None where none was given."""
    stored: Ledger = field(default_factory=Ledger)
    """The runs before the candidate."""
    pinned: Sequence[PinnedSet] = ()
    acceptances: Mapping[str, Acceptance] = field(default_factory=dict)
    """By the model's name."""
    in_scope: Callable[[Cell], bool] = lambda cell: True
    """Whether the user asked for a cell to be judged."""
    notes: Sequence[str] = ()
    config: str | None = None
    """What --config must be given, to name the run's configuration."""
    run_name: str | None = None
    """What names the candidate on a command line."""

    @cached_property
    def pinned_cells(self) -> list[tuple[PinnedSet, list[list[CellSummary]]]]:
        return [(each, pinned_runs(each)) for each in self.pinned]

    @cached_property
    def pinned_commits(self) -> dict[CellKey, str | None]:
        return {line.key: each.git_commit for each in self.pinned for line in each.cells}

    @cached_property
    def pinned_by_key(self) -> dict[CellKey, list[CellSummary]]:
        by_key: dict[CellKey, list[CellSummary]] = defaultdict(list)
        for _, cells in self.pinned_cells:
            for runs in cells:
                by_key[runs[0].key] += runs
        return dict(by_key)


class RunContext:
    """The past as it bears on one run."""

    def __init__(self, run: RunSummary, past: Past) -> None:
        self.run, self.past = run, past
        self.by_key = run.by_key()
        self.cases = {key.case for key in self.by_key}
        self._cell_count = len(run.measured)

    @cached_property
    def pinned_sets(self) -> list[tuple[PinnedSet, list[CellSummary]]]:
        """Those whose cells this run should have, each with its cells."""
        sets = [(each, [runs[0] for runs in cells]) for each, cells in self.past.pinned_cells]
        return [(each, cells) for each, cells in sets if self.is_related(each.device_set, each.config, cells)]

    @cached_property
    def rosters(self) -> list[Roster]:
        """Those of this suite on these devices, since it was last pinned."""
        rosters = [
            each for each in self.past.stored.rosters if self.is_related(each.device_set, each.config, each.cells)
        ]
        for pinned, _ in self.pinned_sets:
            rosters = [each for each in rosters if not pinned.supersedes(each.run_id, each.created_at)]
        return rosters

    def is_related(self, device_set: str | None, config: str | None, cells: Sequence[Cell]) -> bool:
        """Whether earlier cells are of this run's suite and devices."""
        has_other_config = None not in (self.run.config, config) and self.run.config != config
        if has_other_config and not any(cell.key.case in self.cases for cell in cells):
            return False
        return covers(self.run.device_set, device_set, share_a_cell=any(cell.key in self.by_key for cell in cells))

    def history_of(self, cell: CellSummary) -> CellHistory:
        """The cell's own or, under a new name, a copy of the one that it continues."""
        histories = self.past.stored.histories
        if cell.key in histories:
            return histories[cell.key]
        if former := self._stored_renames.former_key(cell):
            return histories[former].renamed(cell.key)
        return CellHistory(key=cell.key)

    def pinned_key(self, cell: CellSummary) -> CellKey | None:
        """The name under which the pin has the cell."""
        if cell.key in self.past.pinned_by_key:
            return cell.key
        if not self.past.pinned:
            return None
        history = self.past.stored.histories.get(cell.key)
        for model in reversed(history.former_models if history else []):
            key = cell.key._replace(model=model)
            if key in self.past.pinned_by_key and key not in self.by_key:
                return key
        return self._pinned_renames.former_key(cell)

    def baselines(self, cell: CellSummary, history: CellHistory, *, with_history: bool = False) -> Baselines:
        """Stored runs would only add their noise to a baseline model, so they join one only `with_history`."""
        history.share_work_with(cell)
        stored = history.baseline("stored", cell)
        acceptance = self._acceptance(cell, history)
        compared = []
        if cell.pair:
            compared.append(Baseline("paired", [cell.pair.baseline], [cell.pair.baseline]))
        if self.past.named is not None:
            compared.append(self._named.history_of(cell).baseline("named", cell))
        elif with_history or self._needs_stored_runs(cell, stored):
            compared.append(stored)
        if pinned := self._pinned(cell, history, acceptance):
            compared.append(pinned)
        earlier_versions = [each for each in compared if not (each.kind == "paired" and cell.has_unproved_baseline)]
        has_baseline = stored.runs or any(baseline.runs for baseline in earlier_versions)
        replaced = [] if has_baseline else self._replaced_by(cell)
        return Baselines(
            compared=compared,
            stored=stored,
            earlier=history.comparable_runs(cell),
            repeats=_repeats_of(cell, self.by_key[cell.key]),
            replaced=replaced,
            is_new=self._is_new(cell, has_predecessor=bool(has_baseline or replaced)),
            has_passed=history.has_passed(cell),
            is_pinned=pinned is not None and self._is_pinned(cell, pinned),
            pinned_commit=self.past.pinned_commits.get(pinned.runs[-1].key) if pinned else None,
            acceptance=acceptance if acceptance and acceptance.fingerprint == cell.fingerprint else None,
            job_bias=self.past.stored.biases.for_cell(cell),
            cells=self._cell_count,
        )

    def _needs_stored_runs(self, cell: CellSummary, stored: Baseline) -> bool:
        """Whether no baseline model shows all that has changed since the cell last passed."""
        if (cell.match is None and cell.pair is None) or _has_unseen_library(cell, stored):
            return True
        if not (cell.pair and cell.has_unproved_baseline):
            return False
        return stored.latest is None or not cell.pair.baseline.is_same_model_as(stored.latest)

    @cached_property
    def _named(self) -> "RunContext":
        assert self.past.named is not None
        return RunContext(self.run, Past(stored=self.past.named))

    @cached_property
    def _whole_rosters(self) -> list[Roster]:
        return [roster for roster in self.rosters if not roster.narrowed and roster.cells]

    @cached_property
    def _stored_renames(self) -> Renames:
        known = {key: history.runs[-1].cell for key, history in self.past.stored.histories.items() if history.runs}
        expected = [cell.key for roster in self._whole_rosters[-1:] for cell in roster.cells]
        return Renames(self.run, known, expected)

    @cached_property
    def _pinned_renames(self) -> Renames:
        known = {key: runs[-1] for key, runs in self.past.pinned_by_key.items()}
        return Renames(self.run, known, [cell.key for _, cells in self.pinned_sets for cell in cells])

    def _acceptance(self, cell: CellSummary, history: CellHistory) -> Acceptance | None:
        """The model's, under its own name or a former one."""
        if not self.past.acceptances:
            return None
        facts = [cell.facts, cell.match.facts if cell.match else None]
        names = [each.argument for each in facts if each] + list(map(plain_name, reversed(history.former_models)))
        found = map(self.past.acceptances.get, names)
        return next(filter(None, found), None)

    def _pinned(self, cell: CellSummary, history: CellHistory, acceptance: Acceptance | None) -> Baseline | None:
        key = self.pinned_key(cell)
        if key is None:
            return None
        runs = self.past.pinned_by_key[key]
        pinned = Baseline.of("pinned", runs, cell)
        if cell.is_same_model_as(runs[-1]):
            # A branch answers for no model that it did not change.
            return None if cell.is_unchanged_since_base else pinned
        if cell.pair and cell.pair.baseline.is_same_model_as(runs[-1]):
            return None  # The pair is the same comparison, with less noise.
        if acceptance is None or acceptance.fingerprint == cell.fingerprint or not pinned.is_older_than(acceptance):
            return pinned
        if accepted := history.runs_of(acceptance):
            return replace(Baseline.of("pinned", accepted, cell), is_accepted_version=True)
        # The pin is out of date, and what took its place was never stored. Another baseline must stand in.
        return None if cell.has_baseline_model or history.latest(cell) else pinned

    def _is_pinned(self, cell: CellSummary, pinned: Baseline) -> bool:
        run_id = self.run.run_id
        if run_id is not None and not any(run_id in each.runs for each in self.past.pinned):
            return False
        for metric in STATISTICS.values():
            value = cell.figure(metric)
            if value is not None and rounded(value) in cell.values_in(pinned.comparable, metric):
                return True
        return False

    def _replaced_by(self, cell: CellSummary) -> list[str]:
        """The cases that left the suite as this one came, any of which may be the same model under a new name."""
        if self.run.narrowed:
            return []
        for cases, gone in zip(reversed(self._earlier_suites), reversed(self._gone_cases), strict=True):
            if cell.key.case not in cases:
                return gone
        return []

    def _is_new(self, cell: CellSummary, *, has_predecessor: bool) -> bool:
        if cell.match and not cell.has_unproved_baseline:
            return cell.match.state == "new"
        if has_predecessor or self.run.narrowed or cell.model_sha256 is None or self.past.named is not None:
            return False
        return any(cell.key.case not in cases for cases in self._earlier_suites)

    @cached_property
    def _earlier_suites(self) -> list[set[str]]:
        """The cases of each, the latest last."""
        suites = [cells for _, cells in self.pinned_sets] + [roster.cells for roster in self._whole_rosters]
        return [{cell.key.case for cell in cells if self.past.in_scope(cell)} for cells in suites]

    @cached_property
    def _gone_cases(self) -> list[list[str]]:
        return [sorted(cases - self.cases - self._continued_cases) for cases in self._earlier_suites]

    @cached_property
    def _continued_cases(self) -> set[str]:
        """Those that a cell of this run continues under another name."""
        keys = [self.pinned_key(cell) for cell in self.run.cells]
        histories = self.past.stored.histories
        keys += [self._stored_renames.former_key(cell) for cell in self.run.cells if cell.key not in histories]
        return {key.case for key in keys if key}


def _has_unseen_library(cell: CellSummary, stored: Baseline) -> bool:
    """Whether its library has changed since it last passed, in a way that git cannot show."""
    if cell.match is None or not cell.match.library_not_in_git or stored.latest is None:
        return False
    # Leaving the default takes an edit to the configuration, which git does show.
    return stored.latest.version.get("library") not in (None, "default", cell.version.get("library"))


def _repeats_of(cell: CellSummary, namesakes: Sequence[CellSummary]) -> list[CellSummary]:
    """The distinct measurements of a cell among the results of its run that have its name."""
    if len(namesakes) == 1:
        return []
    repeats: list[CellSummary] = []
    for twin in alike(namesakes, cell):
        if twin.version == cell.version and not any(map(twin.is_copy_of, repeats)):
            repeats.append(twin)
    return repeats
