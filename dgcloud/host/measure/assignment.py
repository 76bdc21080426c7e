"""One case's assignment, and the record of how it went."""

from dataclasses import dataclass
from typing import Literal

from dgcloud.host.errors import ModelError, Unsupported
from dgcloud.runtimes import Runtime
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.plan import Case, Workload
from dgcloud.schema.records import Backend, CellRecord


@dataclass(frozen=True)
class Assignment:
    runtime: Runtime
    case: Case
    workload: Workload
    blobs: BlobStore

    def cell(self, status: Literal["ok", "failed", "unsupported"], backend: Backend | None = None) -> CellRecord:
        """With no measurements yet."""
        return CellRecord(
            case=self.case.index,
            model=self.case.model,
            scenario=self.case.scenario.name,
            model_sha256=self.workload.file.identity_sha256,
            model_size_bytes=self.workload.file.size_bytes,
            expected_ms=self.workload.expected_ms,
            status=status,
            backend=(backend or Backend()).model_copy(update={"requested": self.case.scenario.backend}),
        )

    def spoilt_cell(self, error: ModelError) -> CellRecord:
        cell = self.cell("unsupported", error.backend) if isinstance(error, Unsupported) else self.cell("failed")
        cell.error = " ".join(filter(None, [error.cause, error.remedy]))
        return cell
