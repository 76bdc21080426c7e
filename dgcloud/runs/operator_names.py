"""Puts the user's own names on a cell's profiles, from the run's copies of its models."""

import struct
from collections.abc import Sequence
from pathlib import Path

from dgcloud.schema.bundle import Bundle
from dgcloud.schema.records import CellRecord, Operator
from dgcloud.schema.workloads import ModelFile
from dgcloud.suite.models.formats import format_of
from dgcloud.suite.models.formats.port import OperatorNames


class OperatorNamer:
    """Reads each plan and model once, and only for a cell that has a profile."""

    def __init__(self) -> None:
        self._bundles: dict[Path, Bundle] = {}
        self._names: dict[str, OperatorNames | None] = {}

    def named(self, cell: CellRecord, bundle_folder: Path) -> CellRecord:
        """Where the plan or a model is gone, the runtime's names stay."""
        pairs = cell.pairs
        if not cell.profile and not (pairs and (pairs.baseline_profile or pairs.candidate_profile)):
            return cell
        try:
            bundle = self._bundles.get(bundle_folder) or Bundle.open(bundle_folder)
        except (OSError, ValueError):
            return cell
        self._bundles[bundle_folder] = bundle
        sides = bundle.plan.sides(bundle.plan.cases[cell.case])
        baseline = self._names_in(sides[0].workload.file, bundle)
        candidate = self._names_in(sides[-1].workload.file, bundle)
        named = cell.model_copy(update={"profile": rename(cell.profile, candidate)})
        if pairs and len(sides) > 1:  # A plan of format 1 may lack the baseline.
            named.pairs = pairs.model_copy()
            named.pairs.baseline_profile = rename(pairs.baseline_profile, baseline)
            named.pairs.candidate_profile = rename(pairs.candidate_profile, candidate)
        return named

    def _names_in(self, file: ModelFile, bundle: Bundle) -> OperatorNames | None:
        if file.blob.sha256 not in self._names:
            try:
                names = format_of(file).operator_names(bundle.blobs.path(file.blob))
            except (OSError, ValueError, IndexError, struct.error):
                names = None
            self._names[file.blob.sha256] = names
        return self._names[file.blob.sha256]


def rename(operators: Sequence[Operator], names: OperatorNames | None) -> list[Operator]:
    """The slowest first. A `place` has then served its purpose, and is not stored."""
    if names is None:
        return list(operators)
    placed = [operator for operator in operators if operator.place]
    placed.sort(key=lambda operator: operator.place.position if operator.place else 0)
    renamed = [operator.model_copy(update={"place": None}) for operator in names.rename(placed)]
    renamed += [operator for operator in operators if not operator.place]
    return sorted(renamed, key=lambda operator: -operator.total_ns)
