"""A run cut down to what other runs are compared with: a few figures a cell, and the conditions behind them."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

from dgcloud.schema.base import Document
from dgcloud.schema.results import Result, Results, Status

Statistic = Literal["median", "mean", "min"]
STATISTICS: tuple[Statistic, ...] = ("median", "mean", "min")
"""In order of preference. Some tools print only a mean, or only a minimum."""

UNSTEADY_FLAGS = ("throttled", "drift")

_SETUP = {
    "farm": "farm",
    "harness": "harness",
    "harness_version": "harness version",
    "model": "device",
    "soc": "chip",
    "os_build": "OS build",
    "abi": "ABI",
    "emulator": "emulator",
    "debuggable": "debuggable",
    "runtime": "runtime",
}
_SUBJECT = {"runtime_version": "runtime version", "model_sha256": "model file"}
_LABELS = _SETUP | _SUBJECT | {"gpu_backend": "GPU back end"}


class CellKey(NamedTuple):
    model: str
    scenario: str | None
    device: str | None
    metric: str | None

    @property
    def case(self) -> str:
        return " / ".join(filter(None, (self.model, self.scenario, self.metric)))

    @property
    def label(self) -> str:
        return f"{self.case} on {self.device}" if self.device else self.case


class Figures(Document):
    """What a stored run and the pinned baseline both say of a cell."""

    model: str
    scenario: str | None = None
    device: str | None = None
    metric: str | None = None
    memory_bytes: int | None = None
    """The peak."""
    size_bytes: int | None = None
    backend: str | None = None
    """The one observed."""
    setup: dict[str, str] = {}
    """Runs that differ in any of these are not compared."""
    subject: dict[str, str] = {}
    """What is on trial: the model file and the runtime's version."""

    @property
    def cell(self) -> CellKey:
        return CellKey(self.model, self.scenario, self.device, self.metric)


class Sample(Figures):
    """One cell in one run."""

    status: Status = "ok"
    latency_ms: dict[Statistic, float] = {}
    """Only figures above zero, which alone have a ratio."""
    steady: bool = True


class RunSummary(Document):
    name: str
    """A stored run's folder, or the file that was named."""
    run_id: str | None = None
    created_at: str | None = None
    git_commit: str | None = None
    device_set: str | None = None
    narrowed: bool = False
    """Only a part of the suite was asked for."""
    samples: list[Sample]

    @property
    def cells(self) -> set[CellKey]:
        return {sample.cell for sample in self.samples}


def summarise(results: Results, name: str) -> RunSummary:
    selection = results.selection
    return RunSummary(
        name=name,
        run_id=results.run_id,
        created_at=results.created_at,
        git_commit=results.git_commit,
        device_set=selection.device_set if selection else None,
        narrowed=selection.narrowed if selection else False,
        samples=[_sample(result) for result in results.results],
    )


def covers(device_set: str | None, other_set: str | None, *, share_a_cell: bool) -> bool:
    """Whether a run on `device_set` should have all the devices of one on `other_set`. Imported results name none."""
    if device_set and other_set:
        return set(other_set.split("+")) <= set(device_set.split("+"))
    return share_a_cell


def is_duration(value: float) -> bool:
    return 0 < value < math.inf


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """Names each condition that changed. What only one side states is not known to have changed."""
    return [
        f"{_LABELS.get(key, key)} {_shown(key, before[key])} -> {_shown(key, value)}"
        for key, value in after.items()
        if before.get(key, value) != value
    ]


def _shown(key: str, value: str) -> str:
    return value[:8] if key == "model_sha256" else value


def _sample(result: Result) -> Sample:
    stated = {key: str(value) for key in _SETUP | _SUBJECT if (value := getattr(result.conditions, key)) is not None}
    setup = {key: stated[key] for key in _SETUP if key in stated}
    backend = result.backend
    if backend and backend.observed == "gpu" and backend.detail:
        setup["gpu_backend"] = backend.detail
    figures = {statistic: getattr(result.latency_ms, statistic, None) for statistic in STATISTICS}
    return Sample(
        model=result.model,
        scenario=result.scenario,
        device=result.device,
        metric=result.metric,
        status=result.status,
        latency_ms={key: value for key, value in figures.items() if value is not None and is_duration(value)},
        steady=not any(flag in UNSTEADY_FLAGS for flag in result.flags),
        memory_bytes=result.memory.peak_bytes if result.memory else None,
        size_bytes=result.model_size_bytes,
        backend=backend.observed if backend else None,
        setup=setup,
        subject={key: stated[key] for key in _SUBJECT if key in stated},
    )
