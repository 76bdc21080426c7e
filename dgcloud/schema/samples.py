"""A run cut down to what other runs are compared with: a few figures a cell, and the conditions behind them."""

from collections.abc import Mapping
from typing import Literal

from dgcloud.schema.base import Document
from dgcloud.schema.cells import Cell, CellKey
from dgcloud.schema.results import Agreement, Status
from dgcloud.schema.work import Work, work_changes

Statistic = Literal["median", "mean", "min"]
STATISTICS: tuple[Statistic, ...] = ("median", "mean", "min")
"""In order of preference. Some tools print only a mean, or only a minimum."""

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
SUBJECT = {"runtime_version": "runtime version", "library": "library", "model_sha256": "model file"}
_TITLES = SETUP | SUBJECT | {"gpu_backend": "GPU back end"}


class Figures(Cell):
    """What a stored run and the pinned baseline both say of a cell."""

    memory_bytes: int | None = None
    """The peak."""
    peak_reset: bool | None = None
    """True where the peak is known to be the case's own. Peaks that differ in this are not compared."""
    size_bytes: int | None = None
    backend: str | None = None
    """The one observed."""
    varies: bool | None = None
    """Whether its outputs depended on its inputs."""
    setup: dict[str, str] = {}
    """Runs that differ in any of these are not compared."""
    subject: dict[str, str] = {}
    """What is on trial: the model file and the runtime's library."""
    work: Work | None = None

    def work_changes_since(self, before: "Figures") -> list[str]:
        runtimes = [{"runtime": each.setup["runtime"]} if "runtime" in each.setup else {} for each in (before, self)]
        return [*differences(*runtimes), *work_changes(before.work, self.work)]

    def is_like(self, other: "Figures") -> bool:
        """Whether the two did equal work in equal conditions, and so may be compared."""
        if self.setup != other.setup and differences(other.setup, self.setup):
            return False
        return not work_changes(other.work, self.work)

    def has_subject_of(self, other: "Figures") -> bool:
        return not differences(other.subject, self.subject)


class PairedJob(Document):
    """One job's blocks. A block's change is the candidate's log latency minus the baseline's."""

    blocks: int
    log_change: float
    """The mean of the changes."""
    squares: float
    """The sum of their squared distances from it."""


class PairedChange(Document):
    """What an interleaved comparison measured, so that it can be judged again without its samples."""

    jobs: list[PairedJob]
    job_bias: float | None = None
    """What its stored verdict allowed for, if the sequential rule gave that."""
    memory_bytes: tuple[list[int], float] | None = None
    """The baseline's peaks, and the candidate's median peak."""
    baseline_size_bytes: int


class Sample(Figures):
    """One cell in one run."""

    status: Status = "ok"
    latency_ms: dict[Statistic, float] = {}
    """An inference's time is here only if it is above zero. Another tool's metric may have any sign."""
    steady: bool = True
    jobs_ms: list[float] = []
    """Each job's median, where confirming jobs were run."""
    metrics: dict[str, float] = {}
    agreement: Agreement | None = None
    paired: PairedChange | None = None
    self_paired: list[PairedJob] = []
    """An A/A cell's jobs. It has no `paired`, because it can be blamed for nothing."""
    wrong: bool = False
    """Its outputs failed their check."""
    blamed_for: list[str] = []
    """The checks that it failed in its stored verdict, or that its own record shows it to fail."""
    fingerprint: str | None = None
    """Equal for two copies of one measurement."""
    imported: bool = False

    def is_copy_of(self, other: "Sample") -> bool:
        """dgcloud's own runs are told apart by their ids."""
        known = self.fingerprint is not None and (self.imported or other.imported)
        return known and self.fingerprint == other.fingerprint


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
    uncommitted: bool = False
    samples: list[Sample]

    @property
    def keys(self) -> set[CellKey]:
        return {sample.key for sample in self.samples}

    def by_key(self) -> dict[CellKey, list[Sample]]:
        """Imported results may have several of one name."""
        grouped: dict[CellKey, list[Sample]] = {}
        for sample in self.samples:
            grouped.setdefault(sample.key, []).append(sample)
        return grouped

    @property
    def model_hashes(self) -> set[str]:
        return {sample.subject["model_sha256"] for sample in self.samples if "model_sha256" in sample.subject}

    def is_copy_of(self, other: "RunSummary") -> bool:
        """A copy of a run is the same run, wherever it lies."""
        if self.run_id == other.run_id and self.samples == other.samples:
            return True
        pairs = zip(self.samples, other.samples, strict=False)
        same_count = 0 < len(self.samples) == len(other.samples)
        return same_count and all(ours.key == theirs.key and ours.is_copy_of(theirs) for ours, theirs in pairs)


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
