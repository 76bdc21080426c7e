"""What a check is given, and what it answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from dgcloud.gate.baselines import Baseline, Baselines
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.summary import CellSummary
from dgcloud.schema.verdict import BudgetUse, Change, Outcome


@dataclass(frozen=True)
class Evidence:
    cell: CellSummary
    baselines: Baselines
    settings: GateSettings

    def is_unchanged_from(self, baseline: Baseline) -> bool:
        """Whether the baseline is known to have run this very model."""
        latest = baseline.latest
        return latest is not None and self.cell.is_same_model_as(latest) and not self.cell.is_changed_since(latest)

    @cached_property
    def is_changed(self) -> bool:
        """Whether the model is known to differ from that of its sharpest baseline."""
        if self.cell.pair:
            return not self.cell.pair.is_self
        if self.cell.match:
            return self.cell.match.state in ("paired", "not_comparable")
        return self._previous is not None and self.cell.is_changed_since(self._previous)

    @property
    def is_known_unchanged(self) -> bool:
        if self.cell.match:
            return self.cell.is_unchanged_since_base
        return self.baselines.has_passed and not self.is_changed

    @property
    def has_another_model_file(self) -> bool:
        if self.cell.is_unchanged_since_base or self._previous is None:
            return False
        return self._previous.model_sha256 not in (None, self.cell.model_sha256)

    def needing_a_baseline_model(self, key: str) -> Iterator["Finding"]:
        """Holds a changed model for a key of [gate] that earlier runs cannot check."""
        if self.is_changed and not self.cell.has_baseline_model:
            message = f"{key} is set and the model has changed, but it had no baseline model."
            yield Finding(
                "inconclusive", message, remedy="Name the earlier model with `dgcloud submit --gate --baseline FILE`."
            )

    @property
    def _previous(self) -> CellSummary | None:
        return next((baseline.latest for baseline in self.baselines.compared if baseline.latest), None)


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
    remedy: str = ""
    """What the user can do about it."""
    change: Change | None = None
    budget: BudgetUse | None = None
    more_jobs: int = 0
    is_suspected: bool = False
    """It is inconclusive, and more than noise or too few runs may be the cause."""
    is_thin: bool = False
    """There were too few comparable runs for the statistical rule."""
    is_waived: bool = False
    """It passes only by an acceptance."""
    detectable_percent: float | None = None
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, message: str, *, failed: bool) -> Self:
        return cls("regression" if failed else "pass", message)

    @classmethod
    def note(cls, text: str) -> Self:
        return cls("pass", "", notes=[text])
