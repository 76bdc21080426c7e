"""Attached phones as a farm. Each phone of a job has a detached worker, which waits for its turn on that phone."""

import getpass
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from dgcloud.errors import InfrastructureError, UsageError, did_you_mean
from dgcloud.farms.adb import installing, program
from dgcloud.farms.adb.attached import attached, describe
from dgcloud.farms.adb.program import Adb
from dgcloud.farms.adb.session import FIRST_OUTPUT_SECS, Session
from dgcloud.farms.adb.settings import AdbSettings
from dgcloud.farms.catalogue import safe_name
from dgcloud.farms.port import (
    BesideLimits,
    Execution,
    FarmContext,
    Job,
    JobState,
    Outcome,
    Phase,
    Started,
    Ticket,
    Traits,
)
from dgcloud.farms.settings import DeviceSet
from dgcloud.farms.worker import Worker
from dgcloud.schema.apks import BESIDE_FOLDER
from dgcloud.schema.devices import Device

_T = TypeVar("_T")
_SHORT_COMMANDS_SECS = 300
_HOW_TO_ATTACH = "Plug a phone in with USB debugging on, or run `adb connect HOST:PORT`."


class AdbFarm:
    """A job's state is all in its folder, so the ticket is not needed."""

    traits = Traits(poll_secs=0.2, paid=False, beside=BesideLimits())

    def __init__(self, context: FarmContext) -> None:
        self._context = context
        self._settings = context.settings.table("adb", AdbSettings)

    @cached_property
    def _adb(self) -> Adb:
        environ = {**os.environ, **self._context.environ}
        return Adb(program.find(environ), environ)

    def catalogue(self) -> list[Device]:
        return describe(self._adb, attached(self._adb), self._settings.allow_play_protect)

    def resolve(self, device_set: DeviceSet) -> list[Device]:
        phones = {phone.serial: phone for phone in attached(self._adb)}
        if not phones:
            wanted = f" The set needs {', '.join(device_set.devices)}." if device_set.devices else ""
            raise InfrastructureError(f"No phone is attached.{wanted}", _HOW_TO_ATTACH)
        for serial in device_set.devices:
            if serial not in phones:
                raise UsageError(
                    f"The phone '{serial}' is not attached.", f"{did_you_mean(serial, phones)} {_HOW_TO_ATTACH}"
                )
        serials = dict.fromkeys(device_set.devices or phones)
        devices = describe(self._adb, [phones[serial] for serial in serials], self._settings.allow_play_protect)
        unusable = [device for device in devices if device.unavailable]
        if unusable:
            cause = "\n".join(f"{device.id} cannot be used: {device.unavailable}" for device in unusable)
            remedy = None
            if len(unusable) < len(devices):
                remedy = "To run on the other phones alone, name them in a device set's `devices`."
            raise InfrastructureError(cause, remedy)
        return devices

    def start(self, job: Job, ticket: Ticket) -> Started:
        assert job.apks is not None and job.apks.test is not None
        app, test = job.apks.app, job.apks.test
        installs_secs = sum(2 * installing.time_limit_secs(apk.size_bytes) for apk in (app, test, *job.apks.beside))
        order = {
            "program": self._adb.program,
            "settings": self._settings.model_dump(),
            "app": str(app.path.absolute()),
            "test": str(test.path.absolute()),
            "beside": [file.model_dump(mode="json") for file in job.apks.beside],
            "arguments": dict(job.arguments),
            "timeout_secs": job.timeout_secs,
            "first_output_secs": FIRST_OUTPUT_SECS,
        }

        if job.apks.beside:
            self._context.progress.notice(f"Large models stay on the phones for later jobs, in {BESIDE_FOLDER}.")

        def start_on(device: Device) -> None:
            _worker(job, device).start(
                "dgcloud.farms.adb.session:run_session",
                order | {"serial": device.id, "folder": str(_folder(job, device).absolute())},
                # A last resort: the session has time limits of its own, after which it can still tidy up.
                timeout_secs=job.timeout_secs + installs_secs + _SHORT_COMMANDS_SECS,
                turn=_turn(device),
                environ=self._adb.environ,
            )

        _for_each(job, start_on)
        return Started(farm_job_id=job.token)

    def poll(self, job: Job, ticket: Ticket) -> JobState:
        phases = {device.id: _worker(job, device).phase() for device in job.devices}
        # Queued while any phone waits, so that the wait never counts against the run's deadline.
        earliest_first: list[Phase] = ["queued", "running", "ended"]
        phase = min(phases.values(), key=earliest_first.index)
        statuses = {device.id: self._status(job, device, phases[device.id]) for device in job.devices}
        rejected = {}
        for device in job.devices:
            if refusal := self._session(job, device).refusal:
                rejected[device.id] = refusal
        live_logs = {device.id: self._session(job, device).logcat for device in job.devices}
        return JobState(phase, statuses, rejected=rejected, live_logs=live_logs)

    def collect(self, job: Job, ticket: Ticket) -> list[Execution]:
        return _for_each(job, lambda device: self._collect(job, device))

    def cancel(self, job: Job, ticket: Ticket) -> None:
        def stop(device: Device) -> None:
            _worker(job, device).cancel()
            self._tidy_after_worker(job, device)

        _for_each(job, stop)

    def close(self) -> None:
        """Jobs outlive this process, and adb's server is the user's."""

    def _status(self, job: Job, device: Device, phase: Phase) -> str:
        """A few words for the progress table."""
        if phase == "queued":
            return "waiting for the phone"
        if phase == "ended":
            return "ended"
        session = self._session(job, device)
        if session.ending:
            return "tidying up"
        return session.stage or "starting"

    def _collect(self, job: Job, device: Device) -> Execution:
        session = self._session(job, device)
        worker_ending = _worker(job, device).ending()
        if worker_ending is None:
            return Execution(device.id, session.logs, "unknown", pending=True)
        self._tidy_after_worker(job, device)
        if ending := session.ending:
            return Execution(device.id, session.logs, *ending)
        # The worker's own death says nothing about the model.
        outcomes: dict[str, Outcome] = {"passed": "unknown", "cancelled": "cancelled"}
        outcome = outcomes.get(worker_ending.outcome, "infrastructure")
        return Execution(device.id, session.logs, outcome, worker_ending.detail, error=worker_ending.error)

    def _tidy_after_worker(self, job: Job, device: Device) -> None:
        """Cleans up the phone.

        A killed worker leaves the benchmark running. If another job has the phone by now, it has stopped it.
        """
        session = self._session(job, device)
        if session.stage:
            with suppress(Timeout), FileLock(_turn(device), timeout=1):
                session.tidy_up()

    def _session(self, job: Job, device: Device) -> Session:
        return Session(self._adb.on(device.id), _folder(job, device), self._settings)


def _for_each(job: Job, action: Callable[[Device], _T]) -> list[_T]:
    with ThreadPoolExecutor(max(1, len(job.devices))) as pool:
        return list(pool.map(action, job.devices))


def _worker(job: Job, device: Device) -> Worker:
    return Worker(_folder(job, device) / "worker")


def _folder(job: Job, device: Device) -> Path:
    return job.folder / safe_name(device.id)


def _turn(device: Device) -> Path:
    """The phone's lock file. It is not in the cache or the project, which CI jobs on one phone seldom share."""
    return Path(tempfile.gettempdir(), f"dgcloud-{safe_name(_user())}-{safe_name(device.ref or device.id)}.lock")


def _user() -> str:
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return getpass.getuser()
    return "user"
