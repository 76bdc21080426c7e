"""A metric from run to run: what `history --json` prints."""

from dgcloud.schema.base import Document
from dgcloud.schema.cells import TitledCell
from dgcloud.schema.metrics import MEDIAN


class TrendPoint(Document):
    run_id: str
    created_at: str | None = None
    value: float
    """Of the history's metric, in its unit."""
    median_ms: float | None = None
    """The same figure, where that metric is the median latency."""
    step_percent: float | None = None
    """Set on the run where a step began: the new level relative to the old."""
    step_confirmed: bool | None = None
    """False for a step that too few runs have borne out yet."""
    changed: list[str] = []
    """What differs from the point before, of equal work if there is one, such as `runtime version 1.20.0 -> 1.21.0`."""
    other_work: list[str] = []
    """How the latest point's work differs from this one's. The two values are then not to be compared."""
    git_commit: str | None = None
    previous_commit: str | None = None
    """On a step, the last commit measured at the old level. The cause is after it, and no later than `git_commit`."""
    steady: bool = True
    """False where the run was throttled, covered or drifting. Such a point is in no baseline and begins no step."""


class Trend(TitledCell):
    points: list[TrendPoint]
    """Oldest first. A step is always between points of equal work."""

    @property
    def comparable(self) -> list[TrendPoint]:
        """Those that did the latest one's work."""
        return [point for point in self.points if not point.other_work]


class History(Document):
    format: int = 1
    metric: str = MEDIAN.name
    unit: str = MEDIAN.unit
    trends: list[Trend]
    skipped: list[str] = []
    """Why each unreadable run was left out."""
    runs_shown: int = 0
    runs_stored: int = 0


class Commit(Document):
    hash: str
    author: str
    subject: str


class Dashboard(Document):
    """What `history --out --json` prints."""

    format: int = 1
    index: str
    """The path of the page to open."""
    runs_shown: int
    red_cells: list[str]
    skipped: list[str] = []
