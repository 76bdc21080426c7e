"""dgcloud-baseline.json: a release's figures, kept in a small file under version control."""

from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field, model_validator

from dgcloud.schema.base import Document
from dgcloud.schema.cells import Cell, CellKey
from dgcloud.schema.metrics import BYTES_PER_MB, MODEL_SIZE, PEAK_MEMORY, STATISTICS, Metric, Statistic, row_metrics
from dgcloud.schema.records import Accuracy, Backend
from dgcloud.schema.summary import CellSummary, Series
from dgcloud.schema.work import Work

PIN_FORMAT = 1
PEAK_RESET = "peak reset"
"""The method of a peak that is known to be the case's own."""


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


class Signature(Document):
    accepted_at: str
    accepted_by: str | None = None
    reason: str | None = None


class PinnedSet(Signature):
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

    def summaries(self) -> list[list[CellSummary]]:
        """Each cell's runs. There is at least one, so that a cell with no steady run still holds its other figures."""
        rows: dict[CellKey, list[PinnedCell]] = {}
        for line in self.cells:
            if line.row_metric:
                rows.setdefault(line.key._replace(metric=None), []).append(line)
        return [_runs_of(line, rows.get(line.key, [])) for line in self.cells if not line.row_metric]


class Pin(Document):
    format: int = PIN_FORMAT
    acceptances: list[PinnedSet]
    """A cell is in one of them at most."""


def rounded(value: float) -> float:
    return float(f"{value:.5g}")


def _runs_of(line: PinnedCell, rows: Sequence[PinnedCell]) -> list[CellSummary]:
    shared = {}
    if line.memory_bytes is not None:
        method = PEAK_RESET if line.peak_reset else None
        shared[PEAK_MEMORY.name] = Series(values=[line.memory_bytes / BYTES_PER_MB], method=method)
    if line.size_bytes is not None:
        shared[MODEL_SIZE.name] = Series(values=[line.size_bytes / BYTES_PER_MB])
    times_ms = {row.row_metric.name: row.runs_ms for row in rows if row.row_metric}
    times_ms[STATISTICS[line.statistic].name] = line.runs_ms
    runs = []
    for place in range(max(1, len(line.runs_ms))):
        own = {name: Series(values=values[place : place + 1]) for name, values in times_ms.items()}
        summary = CellSummary(
            **line.names(),
            series=shared | own,
            backend=Backend(observed=line.backend) if line.backend else None,
            accuracy=Accuracy(passed=True, varies=line.varies),
            setup=line.setup,
            version=line.subject,
            work=line.work,
        )
        runs.append(summary)
    return runs
