"""What a run needs of a farm. Adapters raise only `DgcloudError`s, and retry what is safe to retry."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol, runtime_checkable

from dgcloud.clock import Clock
from dgcloud.errors import InfrastructureError
from dgcloud.farms.registry import spec_of
from dgcloud.farms.settings import DeviceSet, FarmSettings
from dgcloud.host.process.warm import WarmProcesses
from dgcloud.progress import Progress
from dgcloud.runtimes import Runtime
from dgcloud.schema.apks import ApkSet
from dgcloud.schema.devices import Device


class Refused(InfrastructureError):
    """The farm said no, and asking again will not help. From `start`, it means that no job exists."""


@dataclass(frozen=True)
class FarmContext:
    """Everything an adapter takes from outside."""

    settings: FarmSettings
    environ: Mapping[str, str]
    clock: Clock
    progress: Progress
    warm: WarmProcesses = field(default_factory=WarmProcesses)
    """For a job on this computer."""


@dataclass(frozen=True)
class BesideLimits:
    """Of the files that one job may put on a phone beside its APKs. None where no limit is known."""

    max_bytes: int | None = None
    max_files: int | None = None


@dataclass(frozen=True)
class Traits:
    poll_secs: float
    max_job_secs: float | None = None
    max_apk_bytes: int | None = None
    beside: BesideLimits | None = None
    """For a farm whose `start` delivers `ApkSet.beside`."""
    max_devices_per_job: int | None = None
    paid: bool = True
    usd_per_hour: float | None = None
    """A physical device's list price, for an estimate made without the catalogue."""
    setup_secs: float = 0
    """Billed for each device of each job, beside the benchmark's own time."""
    needs_apks: bool = True
    game_loop: bool = False
    """One APK and no arguments: records carry no run token, and cases can be chosen only by loop."""
    notice: str | None = None
    """Said once a run, before anything is built."""


@dataclass(frozen=True)
class Job:
    token: str
    """`<run id>-j<number>`: unique, the same in every process, at most 40 of `[a-z0-9-]`."""
    devices: list[Device]
    """Empty where the farm names them only at the start."""
    device_set: DeviceSet
    arguments: Mapping[str, str]
    """Instrumentation arguments: `run`, `cases` and, in a confirming job, `profile`."""
    loops: list[int]
    """The game loops that hold the job's cases."""
    timeout_secs: int
    runtime: Runtime
    bundle_folder: Path
    apks: ApkSet | None
    folder: Path
    """The job's own folder in the run, for its logs."""
    queue_secs: float = 1800
    """How long `start` may wait for room in a full queue."""
    may_exist: bool = False
    """A copy of the run, as in a CI job that is run again, may have started it. `start` should then adopt that job."""


class Ticket(Protocol):
    """An adapter's notes on one job, kept in the run's journal. Never put a secret or a signed URL here."""

    def get(self, key: str) -> str | None: ...

    def save(self, **notes: str) -> None:
        """Returns once the notes would survive a SIGKILL."""


@dataclass(frozen=True)
class Started:
    farm_job_id: str
    url: str | None = None
    devices: list[Device] = field(default_factory=list)
    """For a job that had none: every device of the selection, rejected ones included."""
    rejected: Mapping[str, str] = field(default_factory=dict)
    """Device id -> why the farm will not run it."""


Phase = Literal["queued", "running", "ended"]


@dataclass(frozen=True)
class JobState:
    phase: Phase
    devices: Mapping[str, str] = field(default_factory=dict)
    """Device id -> a few words for the progress table."""
    error: str | None = None
    """The farm refused or lost the whole job, and no device has logs: the cause and the remedy."""
    wait_secs: float | None = None
    """How long the farm asks us to wait before the next poll."""
    url: str | None = None
    rejected: Mapping[str, str] = field(default_factory=dict)
    """Device id -> why it cannot run the job until the user acts. It gets no follow-up."""
    live_logs: Mapping[str, Path] = field(default_factory=dict)
    """Device id -> the file to which its records are being written, on a farm that has one before the end."""


Outcome = Literal["passed", "failed", "crashed", "timed_out", "infrastructure", "skipped", "cancelled", "unknown"]
OUTCOMES_WITHOUT_LOGS: tuple[Outcome, ...] = ("infrastructure", "skipped", "cancelled")
"""After one of these a log may never have been written, so a missing one is not `pending`."""


@dataclass(frozen=True)
class Execution:
    """One attempt on one device. A farm's own rerun is another Execution, later in the list."""

    device_id: str | None
    """None where the farm does not say; the log's own start record then decides."""
    files: list[Path]
    """Logcat, instrumentation output and the records file, as far as they exist."""
    outcome: Outcome
    detail: str | None = None
    """The farm's own explanation."""
    pending: bool = False
    """A log that should exist has not arrived yet."""
    error: str | None = None
    """Why this computer could not carry the job out, as when its disk is full. No follow-up would fare better."""


class Farm(Protocol):
    @property
    def traits(self) -> Traits: ...

    def catalogue(self) -> list[Device]: ...

    def resolve(self, device_set: DeviceSet) -> list[Device]:
        """The set's devices, exactly. Raises `UsageError` for one that is unknown, and never substitutes."""

    def start(self, job: Job, ticket: Ticket) -> Started:
        """Uploads what is missing and starts the job. Called again with the same ticket, it starts no second one."""

    def poll(self, job: Job, ticket: Ticket) -> JobState: ...

    def collect(self, job: Job, ticket: Ticket) -> list[Execution]:
        """Downloads what exists now into `job.folder`, without waiting. May be called again."""

    def cancel(self, job: Job, ticket: Ticket) -> None:
        """Harmless for a job that has ended or never began; finds one whose start was cut short."""

    def close(self) -> None: ...


@runtime_checkable
class HasSessionLimit(Protocol):
    """For a farm that drops work which waits too long behind the account's other work."""

    def session_limit(self) -> int | None:
        """How many devices the account may use at once. Never raises: None if the farm does not say."""


def session_limit(farm: Farm) -> int | None:
    return farm.session_limit() if isinstance(farm, HasSessionLimit) else None


FarmFactory = Callable[[FarmContext], Farm]


def open_farm(name: str, context: FarmContext) -> Farm:
    """Makes the farm's adapter, which is imported only now to keep start-up short."""
    factory: FarmFactory = pkgutil.resolve_name(spec_of(name).adapter)
    return factory(context)
