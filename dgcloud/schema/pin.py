"""dgcloud-baseline.json: figures that someone accepted, kept in a small file under version control."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from dgcloud.schema.base import Document
from dgcloud.schema.samples import Figures, Sample, Statistic

PIN_FORMAT = 1


class PinnedCell(Figures):
    statistic: Statistic = "median"
    runs_ms: list[Annotated[float, Field(allow_inf_nan=False)]] = []
    """One figure a steady run."""

    @model_validator(mode="after")
    def _times_are_positive(self) -> Self:
        if self.metric is None and any(ms <= 0 for ms in self.runs_ms):
            raise ValueError("runs_ms must be greater than 0")
        return self

    def samples(self) -> list[Sample]:
        """At least one, so that a cell with no steady run still holds memory, size and the back end."""
        shared = {name: getattr(self, name) for name in Figures.model_fields}
        return [Sample(**shared, latency_ms={self.statistic: ms}) for ms in self.runs_ms] or [Sample(**shared)]

    def holds(self, sample: Sample) -> bool:
        measured_ms = sample.latency_ms.get(self.statistic)
        return measured_ms is not None and rounded(measured_ms) in self.runs_ms and self.is_like(sample)


class Signature(Document):
    accepted_at: str
    accepted_by: str | None = None
    reason: str | None = None


class Acceptance(Signature):
    """One `dgcloud baseline accept`, for one device set."""

    device_set: str | None = None
    runs: list[str] = []
    """The ids of the accepted runs. Imported results have none."""
    measured_from: str | None = None
    """When the first of them began. Stored runs from before then are no longer a baseline."""
    git_commit: str | None = None
    cells: list[PinnedCell]
    unsupported: list[str] = []
    """The labels of cells that could not run, which is thereby accepted too."""

    def supersedes(self, run_id: str | None, created_at: str | None) -> bool:
        """Whether a run came before those accepted. Ids, which sort by time, order the runs of one second."""
        if run_id in self.runs:
            return False
        start = (self.measured_from or self.accepted_at, min(self.runs, default=""))
        return (created_at or "", run_id or "") < start


class Pin(Document):
    format: int = PIN_FORMAT
    acceptances: list[Acceptance]
    """A cell is in one of them at most."""


def rounded(value_ms: float) -> float:
    return float(f"{value_ms:.5g}")
