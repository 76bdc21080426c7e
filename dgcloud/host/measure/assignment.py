"""One case's assignment, and the record of how it went."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from dgcloud.host.errors import ModelError, Unsupported
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.plan import Case, Side
from dgcloud.schema.records import Backend, CellRecord, Memory
from dgcloud.schema.timing import LeakCheck


class Measured(NamedTuple):
    cell: CellRecord
    footprints: list[Memory | None]
    """Each side's memory, or None where it has yet to be taken."""


@dataclass(frozen=True)
class Assignment:
    case: Case
    sides: list[Side]
    """The candidate is the last."""
    blobs: BlobStore
    confirming: bool = False
    """A confirming job profiles both sides of a pair, and takes all its blocks."""

    @property
    def candidate(self) -> Side:
        return self.sides[-1]

    def leak_check_after(self, timed: CellRecord) -> LeakCheck | None:
        """None outside a pair, and where the candidate's timed loop has shown that it does not leak."""
        if len(self.sides) == 1 or self.case.pairing is None:
            return None
        check = self.case.pairing.leak_check
        if timed.calls is None or timed.memory is None or timed.memory.leak_bytes is None:
            return check
        is_long_enough = timed.calls.count >= max(check.runs, len(self.candidate.workload.timed_steps()))
        return None if is_long_enough and timed.memory.leak_bytes <= check.min_growth_bytes else check

    def cell(self, status: Literal["ok", "failed", "unsupported"], backend: Backend | None = None) -> CellRecord:
        """With no measurements yet."""
        workload = self.candidate.workload
        backend = backend or Backend()
        return CellRecord(
            case=self.case.index,
            model=self.case.model,
            scenario=self.case.scenario.name,
            model_sha256=workload.file.identity_sha256,
            model_size_bytes=workload.file.size_bytes,
            expected_ms=workload.expected_ms,
            status=status,
            work=self.candidate.work(),
            backend=backend.model_copy(update={"requested": backend.requested or self.case.scenario.backend}),
        )

    def failed_cell(self, error: ModelError) -> CellRecord:
        cell = self.cell("unsupported", error.backend) if isinstance(error, Unsupported) else self.cell("failed")
        cell.error = " ".join(filter(None, [error.cause, error.remedy]))
        return cell
