"""dgcloud-baseline.json: a release's figures, kept in a small file under version control."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from dgcloud.schema.acceptance import Signature
from dgcloud.schema.base import Document
from dgcloud.schema.cells import Cell
from dgcloud.schema.metrics import Metric, Statistic, row_metrics
from dgcloud.schema.work import DeclaredOutput, OutputType, Work

PIN_FORMAT = 1


class PinnedCell(Cell):
    """One line of the file. A metric with a row of its own has a line of its own."""

    statistic: Statistic = "median"
    runs_ms: list[Annotated[float, Field(allow_inf_nan=False)]] = []
    """One figure a steady run."""
    memory_bytes: int | None = None
    """The peak."""
    peak_reset: bool | None = None
    size_bytes: int | None = None
    backend: str | None = None
    """The one observed."""
    varies: bool | None = None
    setup: dict[str, str] = {}
    subject: dict[str, str] = {}
    """As `CellSummary.version`."""
    work: Work | None = None
    figures: dict[str, list[Annotated[float, Field(allow_inf_nan=False)]]] | None = None
    """The other compared metrics, by name: one figure a steady run."""
    methods: dict[str, str] | None = None
    """As `Series.method`, by metric."""
    outputs: dict[str, OutputType] | None = None
    declared_outputs: dict[str, DeclaredOutput] | None = None
    stated_settings: dict[str, str] | None = None
    scored_samples: int | None = None
    fingerprint: str | None = None
    known_acceptance: str | None = None

    @model_validator(mode="after")
    def _times_are_positive(self) -> Self:
        if self.metric is None and any(ms <= 0 for ms in self.runs_ms):
            raise ValueError("runs_ms must be greater than 0")
        return self

    @property
    def row_metric(self) -> Metric | None:
        """The metric that this line holds for another line's cell, if it does."""
        if self.work is None or not self.work.generates:
            return None
        return next((metric for metric in row_metrics() if metric.row == self.metric), None)


class PinnedSet(Signature):
    """One `dgcloud baseline accept`, for one configuration and device set."""

    device_set: str | None = None
    config: str | None = None
    """The configuration file, from the pin's folder."""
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
    acceptances: list[PinnedSet]
    """A cell is in one of them at most."""


def rounded(value: float) -> float:
    return float(f"{value:.5g}")
