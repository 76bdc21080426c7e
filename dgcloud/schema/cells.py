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


class TitledCell(Cell):
    """A cell that is shown to people. `label` stays what it is known by."""

    device_name: str | None = None
    """Such as `Pixel 8`."""

    @property
    def device_title(self) -> str:
        return device_title(self.device, self.device_name)

    @property
    def title(self) -> str:
        return f"{self.case} on {self.device_title}" if self.device else self.case


def device_title(device_id: str | None, name: str | None) -> str:
    """Such as `Pixel 8 (shiba:34)`. An id that already holds the name stands alone."""
    if not (device_id and name) or name.casefold() in device_id.casefold():
        return device_id or ""
    return f"{name} ({device_id})"


_NAMES = tuple(Cell.model_fields)
