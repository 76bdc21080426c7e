"""journal.json: all that a later process needs to finish or cancel a run. Written before each step that costs money."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from dgcloud.farms.port import Outcome
from dgcloud.farms.settings import DeviceSet, FarmName, FarmSettings
from dgcloud.runtimes import Runtime
from dgcloud.schema.apks import ApkSet
from dgcloud.schema.base import Document
from dgcloud.schema.base_rules import BaseRules
from dgcloud.schema.comparison import SideName
from dgcloud.schema.devices import Device
from dgcloud.schema.plan import Plan, UnsupportedCase
from dgcloud.schema.planned import CaseFacts
from dgcloud.schema.policy import GatePolicy
from dgcloud.schema.results import Selection
from dgcloud.schema.settings import Budget, Deadlines, RuntimeSettings, SharedStore
from dgcloud.schema.stored import read_stored

JOURNAL_FORMAT = 1

JobPhase = Literal["planned", "starting", "queued", "running", "ended", "done"]
"""`ended` is over on the farm; `done` has had its logs collected too."""
Purpose = Literal["measure", "follow_up", "confirm"]


class PlannedCase(CaseFacts):
    loop: int
    estimate_secs: float
    early_estimate_secs: float | None = None
    """In a job whose blocks may end early."""
    limit_secs: float
    """Its share of a job's time-out."""
    hang_secs: float = 0
    wait_secs: float = 0
    """How long its job may wait in all, for the phone to charge and to cool."""
    is_feature: bool = False
    rails_secs: float = 0
    """The part of `estimate_secs` that only a phone with power rails takes."""


class PlanEntry(Document):
    plan_hash: str
    format: int = 1
    """The plan's own `format`."""
    library: str | None = None
    cases: list[PlannedCase]

    @property
    def is_executable(self) -> bool:
        """Whether this release's harness reads the plan. If not, no further job may start from it."""
        current_format: int = Plan.model_fields["format"].default
        return self.format == current_format


class Target(Document):
    """A device set, resolved."""

    name: str
    device_set: DeviceSet
    devices: list[Device]
    apks: dict[Runtime, ApkSet] = {}
    other_sets: dict[str, list[str]] = {}
    """By device: the run's later sets that have it too."""

    @property
    def farm(self) -> FarmName:
        return self.device_set.farm

    @property
    def members(self) -> Sequence[Device | None]:
        """Its devices, or one None where only the farm knows them."""
        return self.devices or (None,)


class ExecutionEntry(Document):
    device_id: str
    files: list[str]
    """Relative to the run's folder."""
    outcome: Outcome
    detail: str | None = None
    alias: str | None = None
    """Set where neither the farm nor the log says which device this was: results are filed under it instead."""
    secs: float | None = None
    """How long the harness ran, where a log's own times show that."""


class JobEntry(Document):
    number: int
    target: int
    """An index into `Journal.targets`."""
    runtime: Runtime
    cases: list[int]
    devices: list[Device]
    purpose: Purpose
    estimate_secs: float
    timeout_secs: int
    paid: bool | None = None
    """None in an earlier release's journal."""
    setup_secs: float = 0
    """As `Traits.setup_secs`."""
    state: JobPhase = "planned"
    state_since_secs: float = 0
    ticket: dict[str, str] = {}
    farm_job_id: str | None = None
    url: str | None = None
    rejected: dict[str, str] = {}
    error: str | None = None
    """Why the farm did not carry the job through."""
    executions: list[ExecutionEntry] = []
    logs_wanting: bool = False
    """Some logs were absent or unfinished, so `resume` asks for them again."""
    was_cancelled: bool = False
    """The run has gone on since, so it does not count as a job that failed."""
    follow_up_depth: int = 0
    """How many follow-ups lead to this job."""
    followed_up: list[str] = []
    """The devices for which a follow-up job has been planned."""

    @property
    def name(self) -> str:
        return f"j{self.number}"

    @property
    def on_farm(self) -> bool:
        """It may be costing money."""
        return self.state in ("starting", "queued", "running")

    @property
    def lost_devices(self) -> list[Device]:
        """Where it failed or was cancelled, and no other job has taken over. The gate plans confirmations itself."""
        if self.purpose == "confirm" or not (self.error or self.was_cancelled):
            return []
        return [device for device in self.devices if device.id not in (*self.followed_up, *self.rejected)]


class Journal(Document):
    format: int = JOURNAL_FORMAT
    run_id: str
    created_at: str
    dgcloud_version: str
    git_commit: str | None = None
    selection: Selection
    gate: GatePolicy | None = None
    floors: GatePolicy = GatePolicy()
    """What a side of a comparison must meet to win it, with or without a verdict."""
    base_rules: BaseRules | None = None
    shared: SharedStore | None = None
    detached: bool = False
    farms: FarmSettings
    runtimes: dict[Runtime, RuntimeSettings]
    budget: Budget
    config_file: str | None = None
    """Where `resume` looks for a raised budget. None where the budget is not simply a file's."""
    held_back: list[str] = []
    """Those of `warnings` that tell of jobs which a raised budget would start."""
    deadlines: Deadlines
    plans: dict[Runtime, PlanEntry]
    unsupported: list[UnsupportedCase]
    order: list[tuple[str, str]]
    """Every (model, scenario) of the suite, as the results list them."""
    sides: dict[str, SideName] = {}
    """For `compare`, by the model's name in `order`."""
    versions: dict[str, str] = {}
    """For `bisect`, by the same names: a digest of all that a version's finding depends on."""
    targets: list[Target]
    jobs: list[JobEntry] = []
    finished: bool = False
    """results.json is final, verdict included."""
    warnings: list[str] = []

    def token(self, job: JobEntry) -> str:
        return f"{self.run_id}-{job.name}"

    def farm_of(self, job: JobEntry) -> FarmName:
        return self.targets[job.target].farm

    def sets_of(self, model: str, target: Target, device: Device | None) -> list[str]:
        """Lists the sets for which a model is measured on a device. With none, it does not run there."""
        names = [target.name, *(target.other_sets.get(device.id, ()) if device else ())]
        return [name for name in names if name in self.selection.limits.get(model, names)]

    def devices_by_cases(self, target: Target, runtime: Runtime) -> dict[tuple[int, ...], list[Device]]:
        """Groups a target's devices by the cases that they run. The list is empty where only the farm knows them."""
        groups: dict[tuple[int, ...], list[Device]] = {}
        planned = self.plans[runtime].cases
        for device in target.members:
            cases = tuple(at for at, case in enumerate(planned) if self.sets_of(case.model, target, device))
            if cases:
                groups.setdefault(cases, []).extend([device] if device else [])
        return groups

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    def warn_of_other_release(self, consequence: str) -> None:
        self.warn(f"{consequence}: another release of dgcloud planned this run. Submit it again to measure the rest.")


def read_journal(path: Path) -> Journal:
    return read_stored(Journal, path, path, "Restore it, or cancel the run's jobs in the farm's console.")
