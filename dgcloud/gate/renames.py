"""Finds the name that a cell had before, so that a rename neither loses its baselines nor escapes them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property

from dgcloud.schema.cells import CellKey
from dgcloud.schema.summary import CellSummary, RunSummary
from dgcloud.schema.sweeps import plain_name


class Renames:
    """From the cells of a history or a pin to those of one run."""

    def __init__(self, run: RunSummary, known: Mapping[CellKey, CellSummary], expected: Collection[CellKey]) -> None:
        """`known` has the latest run of each earlier cell. `expected` are those that the suite had last."""
        self._run, self._known, self._expected = run, known, expected

    def former_key(self, cell: CellSummary) -> CellKey | None:
        """For a cell whose own name is not known. Another tool's results name no file, and are never matched."""
        if cell.model_sha256 is None:
            return None
        return self._by_content(cell) or self._by_baseline(cell) or self._by_elimination.get(cell.key)

    @cached_property
    def _by_file(self) -> dict[tuple[str | None, str | None], list[CellSummary]]:
        cells = defaultdict(list)
        for cell in self._known.values():
            cells[cell.model_sha256, cell.device].append(cell)
        return cells

    @cached_property
    def _gone(self) -> list[CellKey]:
        """Those that left the suite, and that no cell of the run continues by its content."""
        if self._run.narrowed:
            return []
        continued = self._run.keys | {self._by_content(cell) for cell in self._added}
        return [key for key in self._expected if key not in continued and key in self._known]

    @cached_property
    def _added(self) -> list[CellSummary]:
        return [cell for cell in self._run.cells if cell.key not in self._known]

    def _by_content(self, cell: CellSummary) -> CellKey | None:
        for other in reversed(self._by_file.get((cell.model_sha256, cell.device), [])):
            if cell.work and other.work and not cell.work_changes_since(other):
                return other.key
        return None

    def _by_baseline(self, cell: CellSummary) -> CellKey | None:
        if cell.pair and cell.has_unproved_baseline:
            return self._by_content(cell.pair.baseline)
        if cell.match is None or cell.match.model is None:
            return None
        key = cell.key._replace(model=cell.match.model, scenario=cell.match.scenario or cell.scenario)
        return key if key in self._known else None

    @cached_property
    def _by_elimination(self) -> dict[CellKey, CellKey]:
        """Pairs a lone removal with a lone addition: of a model under one scenario, or of a scenario of one model."""
        unmatched = [each.key for each in self._added if not self._by_content(each)]
        former: dict[CellKey, CellKey] = {}
        for kept in (_model, _scenario_and_sizes):
            gone, added = _grouped(self._gone, kept), _grouped(unmatched, kept)
            former |= {keys[0]: gone[group][0] for group, keys in added.items() if len(keys) == len(gone[group]) == 1}
        return former


def _grouped(keys: Iterable[CellKey], group_of: Callable[[CellKey], object]) -> dict[object, list[CellKey]]:
    groups = defaultdict(list)
    for key in keys:
        groups[group_of(key)].append(key)
    return groups


def _scenario_and_sizes(key: CellKey) -> object:
    return key.device, key.scenario, key.model.removeprefix(plain_name(key.model))


def _model(key: CellKey) -> object:
    return key.device, key.model
