"""The adapter. It runs each job in a detached worker."""

import os
import platform
import shutil
from functools import partial
from pathlib import Path

from dgcloud.farms import catalogue
from dgcloud.farms.port import Execution, FarmContext, Job, JobState, Outcome, Started, Ticket, Traits
from dgcloud.farms.settings import DeviceSet
from dgcloud.farms.worker import Worker
from dgcloud.schema.apks import RECORDS_FILE
from dgcloud.schema.devices import Device

DEVICE_ID = "host"


class HostFarm:
    """A job's state is all in its folder, so the ticket is not needed."""

    traits = Traits(poll_secs=0.05, paid=False, needs_apks=False)

    def __init__(self, context: FarmContext) -> None:
        self._context = context

    def catalogue(self) -> list[Device]:
        return [Device(id=DEVICE_ID, name=f"This computer ({platform.system()} {platform.machine()})")]

    def resolve(self, device_set: DeviceSet) -> list[Device]:
        if not device_set.devices:
            return self.catalogue()
        return catalogue.pick(device_set, self.catalogue())

    def start(self, job: Job, ticket: Ticket) -> Started:
        warm = self._context.warm
        warm.settle()
        _worker(job).start(
            "dgcloud.host.execution:write_records",
            {
                "bundle_folder": str(job.bundle_folder.absolute()),
                "records_path": str(_records_path(job).absolute()),
                "scratch": str(_scratch(job).absolute()),
                "run": job.arguments.get("run", "-"),
                "cases": job.arguments.get("cases"),
                "profile": job.arguments.get("profile"),
            },
            timeout_secs=job.timeout_secs,
            # A run's jobs would disturb each other's timing.
            turn=job.folder.parent / "host.lock",
            environ={**os.environ, **self._context.environ},
            copy=partial(warm.copy, job.runtime),
        )
        return Started(farm_job_id=job.token)

    def poll(self, job: Job, ticket: Ticket) -> JobState:
        phase = _worker(job).phase()
        return JobState(phase, devices={DEVICE_ID: phase}, live_logs={DEVICE_ID: _records_path(job)})

    def collect(self, job: Job, ticket: Ticket) -> list[Execution]:
        records = _records_path(job)
        files = [records] if records.exists() else []
        ending = _worker(job).ending()
        if ending is None:
            return [Execution(DEVICE_ID, files, "unknown", pending=True)]
        shutil.rmtree(_scratch(job), ignore_errors=True)
        outcome: Outcome = "infrastructure" if ending.outcome == "moved" else ending.outcome
        return [Execution(DEVICE_ID, files, outcome, ending.detail, error=ending.error)]

    def cancel(self, job: Job, ticket: Ticket) -> None:
        _worker(job).cancel()
        shutil.rmtree(_scratch(job), ignore_errors=True)

    def close(self) -> None:
        """Jobs outlive this process, and nothing else is held."""


def _worker(job: Job) -> Worker:
    return Worker(job.folder / "worker")


def _records_path(job: Job) -> Path:
    return job.folder / RECORDS_FILE


def _scratch(job: Job) -> Path:
    return job.folder / "scratch"
