"""A run reduced to what the gate judges: a series for each metric of each cell, and the conditions behind them."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property

from pydantic import Field

from dgcloud.schema.base import Document
from dgcloud.schema.cells import CellKey, Status, TitledCell
from dgcloud.schema.contrast import Agreement, BaselineMatch, ModelFacts
from dgcloud.schema.metrics import MEDIAN, Metric
from dgcloud.schema.records import Accuracy, Backend
from dgcloud.schema.results import Checkout, Flag, Problem
from dgcloud.schema.verdict import RunMark
from dgcloud.schema.work import Difference, OutputType, Work, WorkKind, work_changes

# Fields of `Conditions`, and what a sentence calls them.
SETUP = {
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
VERSION = {"runtime_version": "runtime version", "library": "library", "model_sha256": "model file"}
_TITLES = SETUP | VERSION | {"gpu_backend": "GPU back end"}
UNSTEADY_FLAGS = {
    "throttled": "the device was throttled",
    "capped": "the device lowered its maximum clock speed",
    "background": "the app was not in the foreground",
    "drift": "latency drifted",
    "unfinished": "the clock stopped early",
    "warm_start": "the device started warm",
}


class PairedJob(Document):
    """Both sides' figures from one job, in the metric's unit."""

    baseline: float
    candidate: float
    blocks: int = 0
    """How many blocks they rest on."""
    squares: float = 0
    """The sum of the squared distances of the blocks' log ratios from their mean."""

    @property
    def log_change(self) -> float:
        return math.log(self.candidate / self.baseline)


class Series(Document):
    """One metric's measurements in one cell."""

    values: list[float] = Field(default_factory=list)
    """Of the model alone, one for each job."""
    method: str | None = None
    """How `values` were taken, where there is more than one way. Series that differ in it are not compared."""
    pairs: list[PairedJob] = Field(default_factory=list)


_NO_SERIES = Series.model_construct(values=[], pairs=[])


class CellSummary(TitledCell):
    """One cell in one run.

    Fields that are often empty have factories, because pydantic deep-copies a plain default, which is slow.
    """

    status: Status = "ok"
    error: str | None = None
    series: dict[str, Series] = {}
    """By the metric's name."""
    flags: list[Flag] = Field(default_factory=list)
    caveats: list[str] = Field(default_factory=list)
    energy_refusal: str | None = None
    backend: Backend | None = None
    accuracy: Accuracy | None = None
    """Without the figures of each output."""
    setup: dict[str, str] = {}
    """Runs that differ in any of these are not compared."""
    version: dict[str, str] = {}
    """What is being judged: the model file and the runtime's library."""
    work: Work | None = None
    outputs: dict[str, OutputType] = Field(default_factory=dict)
    facts: ModelFacts | None = None
    match: BaselineMatch | None = None
    pair: "Pair | None" = None
    measurement_id: str | None = None
    """Equal for two copies of one measurement."""
    imported: bool = False
    sustains_generation: bool = False
    """It is a language model under `--sustain`: it has that model's gate, but its times are of whole generations."""
    device_sets: list[str] = []

    def series_of(self, metric: Metric) -> Series:
        return self.series.get(metric.name, _NO_SERIES)

    def stated_series(self, metric: Metric) -> Series:
        """As `series_of`, but it knows that another tool's metric is a cell of its own, stored as a latency."""
        return self.series_of(MEDIAN if self.metric == metric.name else metric)

    def figure(self, metric: Metric) -> float | None:
        """The first job's value."""
        values = self.series_of(metric).values
        return values[0] if values else None

    def values_in(self, runs: Iterable["CellSummary"], metric: Metric) -> list[float]:
        """Each run's first value of a metric, where it was taken in the same way as this cell's."""
        method = self.series_of(metric).method
        every_series = [run.series.get(metric.name) for run in runs]
        return [series.values[0] for series in every_series if series and series.values and series.method == method]

    @property
    def kind(self) -> WorkKind:
        return self.work.kind if self.work else "model"

    @property
    def is_feature(self) -> bool:
        return self.kind != "model"

    @property
    def steady(self) -> bool:
        return UNSTEADY_FLAGS.keys().isdisjoint(self.flags)

    @property
    def unsteadiness(self) -> str:
        """Why it is not `steady`."""
        return " and ".join(cause for flag, cause in UNSTEADY_FLAGS.items() if flag in self.flags)

    @property
    def wrong(self) -> bool:
        """Whether its outputs failed their check."""
        return self.accuracy is not None and not self.accuracy.passed

    @property
    def varies(self) -> bool | None:
        """Whether its outputs depend on its inputs."""
        return self.accuracy.varies if self.accuracy else None

    @property
    def ran_on(self) -> str | None:
        """The back end that was observed."""
        if self.backend is None:
            return None
        return "cpu" if self.backend.delegated_nodes == 0 else self.backend.observed

    @property
    def model_sha256(self) -> str | None:
        return self.version.get("model_sha256")

    @property
    def has_baseline_model(self) -> bool:
        """Whether one was found for it, even one that is identical or that could not be compared."""
        return self.pair is not None or (self.match is not None and self.match.state != "new")

    @property
    def has_unproved_baseline(self) -> bool:
        return self.match is not None and self.match.standing == "unproved"

    @property
    def is_unchanged_since_base(self) -> bool:
        return self.match is not None and self.match.state == "unchanged"

    @property
    def fingerprint(self) -> str | None:
        return self.facts.fingerprint if self.facts else None

    @property
    def known_acceptance(self) -> str | None:
        return self.facts.known_acceptance if self.facts else None

    def is_changed_since(self, before: "CellSummary") -> bool:
        """Whether its file, library, work or data is known to differ."""
        ours, theirs = self.fingerprint, before.fingerprint
        if self.facts and before.facts and self.facts.work_digest and before.facts.work_digest:
            ours, theirs = self.facts.work_digest, before.facts.work_digest  # Other scenarios are other cells.
        if ours and theirs and ours != theirs:
            return True
        return not self.has_version_of(before) or bool(self.work_changes_since(before))

    def is_same_model_as(self, other: "CellSummary") -> bool:
        """Whether both are known to have one file, library and work. Another tool's results name no file."""
        if self.model_sha256 is None or other.model_sha256 is None:
            return False
        return self.has_version_of(other) and not self.work_changes_since(other)

    def work_changes_since(self, before: "CellSummary") -> list[str]:
        if self.work is before.work and self.setup == before.setup:
            return []
        return [*differences(_runtime(before), _runtime(self)), *work_changes(before.work, self.work)]

    def is_like(self, other: "CellSummary") -> bool:
        """Whether the two did equal work in equal conditions, and so may be compared."""
        if self.setup != other.setup and differences(other.setup, self.setup):
            return False
        return self.work is other.work or not work_changes(other.work, self.work)

    def has_version_of(self, other: "CellSummary") -> bool:
        return self.version == other.version or not differences(other.version, self.version)

    def is_copy_of(self, other: "CellSummary") -> bool:
        """Whether both were read from one measurement. dgcloud's own runs are told apart by their ids."""
        if self.measurement_id is None or not (self.imported or other.imported):
            return False
        return self.measurement_id == other.measurement_id


class Pair(Document):
    """What is known of the baseline that took turns with a cell. The figures of both are in the cell's series."""

    baseline: CellSummary
    differences: list[Difference] = []
    agreement: Agreement | None = None
    disputed_samples: int | None = None
    jobs: int = 1
    is_self: bool = False
    """An A/A cell: the baseline is the model's own file, with the same inputs and scenario."""


class RunSummary(Document):
    name: str
    """A stored run's folder, or the file that was named."""
    run_id: str | None = None
    created_at: str | None = None
    git_commit: str | None = None
    device_set: str | None = None
    config: str | None = None
    narrowed: bool = False
    """Only a part of the suite was asked for."""
    limited: list[str] = []
    """The models that ran on only some of its device sets."""
    uncommitted: bool = False
    branch: str | None = None
    follows: str | None = None
    workflow: str | None = None
    checkout: Checkout | None = None
    cells: list[CellSummary]
    faults: list[Problem] = []
    """What left it incomplete although no cell failed or is missing: the first of each kind on each device."""

    @cached_property
    def mark(self) -> RunMark:
        return RunMark(run_id=self.name, created_at=self.created_at, git_commit=self.git_commit)

    @property
    def keys(self) -> set[CellKey]:
        return {cell.key for cell in self.cells}

    @property
    def measured(self) -> list[CellSummary]:
        return [cell for cell in self.cells if cell.status == "ok"]

    @property
    def device_names(self) -> dict[str | None, str]:
        """A cell that never ran may not know its device's name, so it takes that of any other."""
        return {cell.device: cell.device_name for cell in self.cells if cell.device_name}

    @property
    def model_hashes(self) -> set[str]:
        return {cell.model_sha256 for cell in self.cells if cell.model_sha256 and not cell.is_feature}

    def by_key(self) -> dict[CellKey, list[CellSummary]]:
        """Groups the cells by name. Imported results may have several of one name."""
        grouped: dict[CellKey, list[CellSummary]] = {}
        for cell in self.cells:
            grouped.setdefault(cell.key, []).append(cell)
        return grouped

    def is_copy_of(self, other: "RunSummary") -> bool:
        """Whether both are the same run, wherever each lies."""
        if self.run_id == other.run_id and self.cells == other.cells:
            return True
        if not self.cells or len(self.cells) != len(other.cells):
            return False
        pairs = zip(self.cells, other.cells, strict=True)
        return all(ours.key == theirs.key and ours.is_copy_of(theirs) for ours, theirs in pairs)


def covers(device_set: str | None, other_set: str | None, *, share_a_cell: bool) -> bool:
    """Whether a run on `device_set` should have all the devices of one on `other_set`. Imported results name none."""
    if device_set and other_set:
        return set(other_set.split("+")) <= set(device_set.split("+"))
    return share_a_cell


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """Names each condition that changed. What only one side states is not known to have changed."""
    return [
        f"{_TITLES.get(key, key)} {_shown(key, before[key])} -> {_shown(key, value)}"
        for key, value in after.items()
        if before.get(key, value) != value
    ]


def _shown(key: str, value: str) -> str:
    return value[:8] if key == "model_sha256" else value


def _runtime(cell: CellSummary) -> dict[str, str]:
    return {"runtime": cell.setup["runtime"]} if "runtime" in cell.setup else {}
