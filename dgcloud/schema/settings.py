"""The tables of dgcloud.toml that say where a suite runs, with which libraries, and at what cost.

Each farm's own table is in its folder, and `farms/settings.py` gathers them.
"""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from dgcloud.schema.base import Document, Section
from dgcloud.schema.marks import MEASURING, WORK

Abi = Literal["arm64-v8a", "armeabi-v7a", "x86_64", "x86"]
VERSION_PATTERN = r"^[\w.+-]+$"


class RuntimeSettings(Section):
    version: Annotated[str | None, WORK] = Field(None, pattern=VERSION_PATTERN)
    """A release of the runtime's Android library, in place of the default."""
    aar: Annotated[Path | None, WORK] = None
    """Your own build of that library. Give this or `version`."""
    archive: Annotated[Path | None, WORK] = None
    """For llama.cpp: an Android build, as an archive or a folder."""
    host: Annotated[Path | None, WORK] = None
    """For llama.cpp: the folder of a build for this computer."""
    libraries: Annotated[list[Path], WORK] = []
    """More AARs to pack, such as Hexagon's or an NPU vendor's."""
    abis: Annotated[list[Abi], MEASURING] = []
    """The ABIs to pack. The default is what the devices need."""


class Budget(Section):
    """What one run may spend, follow-up and confirming jobs included."""

    max_device_minutes: float | None = Field(None, ge=0)
    """The most paid device minutes, by the estimate."""
    max_cost_usd: float | None = Field(None, ge=0)
    """The most dollars, by the estimate. Only Google and AWS have a price by the minute."""
    max_follow_ups: int = Field(2, ge=0, le=20)
    """Further jobs for one device, after a crash or an infrastructure error."""


class Deadlines(Section):
    queue_secs: float = Field(1800, gt=0)
    """How long a job may wait for a device."""
    run_secs: float | None = Field(None, gt=0)
    """How long a job may run. The default is its time-out plus `queue_secs`."""
    logs_secs: float = Field(60, ge=0)
    """How long to wait for logs after a job has ended."""
    outage_secs: float = Field(120, ge=0)
    """How long the farm may fail to answer before dgcloud stops and leaves the run for `resume`."""


class HistorySettings(Section):
    store: str | None = Field(None, min_length=1)
    """Where a team shares its runs: s3://BUCKET/PATH, gs://BUCKET/PATH or a folder. DGCLOUD_HISTORY overrides it."""


class SharedStore(Document):
    """The store that a command uses."""

    address: str
    """A bucket's, or a folder's absolute path."""
    access: Literal["write", "read", "pull_request"]
