"""Energy: the power rails' raw readings, and what a result makes of them."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import model_validator

from dgcloud.schema.base import Document
from dgcloud.schema.devices import Device

IDLE_SECS = 60
LEAST_WORK_SECS = 60
CACHE_SECS = 30
"""Android repeats a reading for up to this long, so the harness waits for a new one before it idles."""
RAILS_SDK = 35


class RailReading(Document):
    """Every power rail's counter, from one request. It has none where the phone did not answer."""

    read_at_ms: int
    names: list[str]
    energies_uj: list[int]
    """Since the phone started, or -1."""
    timestamps_ms: list[int]
    """When each was really read, on the clock of `read_at_ms`."""
    foreground: bool | None = None

    @model_validator(mode="after")
    def _rails_are_whole(self) -> Self:
        if not len(self.names) == len(self.energies_uj) == len(self.timestamps_ms):
            raise ValueError("names, energies_uj and timestamps_ms differ in length")
        return self


class EnergyResult(Document):
    """It has either its figures or a refusal."""

    per: Literal["frame", "token"] = "frame"
    rails: list[str] = []
    above_idle_mj: float | None = None
    gross_mj: float | None = None
    """With `above_idle_mj`, the sum over the rails for one frame or token."""
    noise_mj: float | None = None
    """Android's random lowering of its readings moves `above_idle_mj` by less than this, 99 times in 100."""
    idle_watts: float | None = None
    refusal: str | None = None


def may_have_rails(devices: Sequence[Device]) -> bool:
    """Whether any of a farm's devices may. The list is empty where only the farm knows them."""
    return not devices or any(not device.virtual and (device.sdk or RAILS_SDK) >= RAILS_SDK for device in devices)
