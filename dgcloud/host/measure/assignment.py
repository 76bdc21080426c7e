"""One case's assignment, and the record of how it went."""

from dataclasses import dataclass
from typing import Literal

from dgcloud.host.errors import ModelError, Unsupported
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.plan import Case, Side
from dgcloud.schema.records import Backend, CellRecord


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
