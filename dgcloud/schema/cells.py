"""How a cell is named: a model under a scenario on a device."""

from typing import Any, Literal, NamedTuple

from dgcloud.schema.base import Document

Status = Literal["ok", "failed", "unsupported", "missing"]


class CellKey(NamedTuple):
    """What results, verdicts and trends of one cell share from run to run."""

    model: str
    scenario: str | None
    device: str | None
    metric: str | None = None

    @property
    def case(self) -> str:
        return " / ".join(filter(None, (self.model, self.scenario, self.metric)))


class Cell(Document):
    """The names with which every document about a cell begins."""

    model: str
    scenario: str | None = None
    device: str | None = None
    metric: str | None = None
    """For another tool's results, which of its metrics this is."""
    variant: str | None = None
    """Where imported results of one name did different work, what sets this one apart. For display only."""

    @property
    def key(self) -> CellKey:
        return CellKey(self.model, self.scenario, self.device, self.metric)

    @property
    def case(self) -> str:
        return f"{self.key.case} ({self.variant})" if self.variant else self.key.case

    @property
    def label(self) -> str:
        return f"{self.case} on {self.device}" if self.device else self.case

    def names(self) -> dict[str, Any]:
        """The arguments with which to make another document about the same cell."""
        return {name: getattr(self, name) for name in _NAMES}


_NAMES = tuple(Cell.model_fields)
