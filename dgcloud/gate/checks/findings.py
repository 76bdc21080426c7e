"""What a check is given, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from dgcloud.gate.baselines import Baseline, Baselines
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.summary import CellSummary
from dgcloud.schema.verdict import Change, Outcome


@dataclass(frozen=True)
class Evidence:
    cell: CellSummary
    baselines: Baselines
    settings: GateSettings


@dataclass
class Finding:
    outcome: Outcome
    message: str
    """Empty for a pass that has only notes."""
    name: str = ""
    """The default is its check's."""
    row: str | None = None
    """As `Metric.row`."""
    baseline: Baseline | None = None
    """What the cell was compared with, if anything."""
    change: Change | None = None
    more_jobs: int = 0
    is_suspected: bool = False
    """It is inconclusive, and more than noise or too few runs may be the cause."""
    is_thin: bool = False
    """There were too few comparable runs for the statistical rule."""
    detectable_percent: float | None = None
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, message: str, *, failed: bool) -> Self:
        return cls("regression" if failed else "pass", message)

    @classmethod
    def note(cls, text: str) -> Self:
        return cls("pass", "", notes=[text])
