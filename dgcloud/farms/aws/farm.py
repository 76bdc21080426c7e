"""The adapter. Its ticket holds `project`, `app`, `test`, `script`, `models`, `start`, `run` and `url`."""

from dgcloud.errors import UsageError
from dgcloud.farms.aws import results, runs
from dgcloud.farms.aws.api import CONSOLE, NOT_FOUND, Api
from dgcloud.farms.aws.catalogue import devices_in
from dgcloud.farms.aws.settings import AwsSettings
from dgcloud.farms.aws.uploads import upload_all
from dgcloud.farms.catalogue import pick
from dgcloud.farms.http.replies import Json
from dgcloud.farms.http.retries import HttpError
from dgcloud.farms.http.starts import as_refusal, may_have_started
from dgcloud.farms.port import BesideLimits, Execution, FarmContext, Job, JobState, Started, Ticket, Traits
from dgcloud.farms.settings import DeviceSet
from dgcloud.schema.devices import Device

_METERED_USD_PER_HOUR = 10.2
_SETUP_SECS = 180  # Assumed, not measured: AWS bills for preparing a device and for cleaning it.
_MAX_UPLOAD_BYTES = 4 * 10**9
_ZIP_OVERHEAD_BYTES = 10**6
_HAS_BEGUN = {"PREPARING", "RUNNING", "STOPPING", "COMPLETED"}
_WORDS = {
    "PENDING_CONCURRENCY": "waiting for the account's other jobs",
    "PENDING_DEVICE": "waiting for the device",
    "COMPLETED": "ended",
}


class DeviceFarm:
    def __init__(self, context: FarmContext) -> None:
        self._settings = context.settings.table("aws", AwsSettings)
        self._api = Api(context, self._settings)
        self._usd_per_hour = 0.0 if self._settings.unmetered else _METERED_USD_PER_HOUR

    @property
    def traits(self) -> Traits:
        return Traits(
            poll_secs=10,
            max_job_secs=runs.MAX_JOB_SECS,
            max_apk_bytes=_MAX_UPLOAD_BYTES,
            beside=BesideLimits(max_bytes=_MAX_UPLOAD_BYTES - _ZIP_OVERHEAD_BYTES),
            # Further devices get a run of their own, whose wait behind ours counts against no deadline.
            max_devices_per_job=self._settings.parallel_devices,
            usd_per_hour=self._usd_per_hour,
            setup_secs=_SETUP_SECS,
        )

    def catalogue(self) -> list[Device]:
        android = {"attribute": "PLATFORM", "operator": "EQUALS", "values": ["ANDROID"]}
        listed = list(self._api.pages("ListDevices", "devices", filters=[android]))
        return devices_in(listed, self._usd_per_hour)

    def resolve(self, device_set: DeviceSet) -> list[Device]:
        _ = self._api.project_arn  # An unknown project is refused now, rather than after the build.
        devices = pick(device_set, self.catalogue())
        if len({device.virtual for device in devices}) > 1:
            raise UsageError("Device Farm cannot mix physical and virtual devices.", "Give each kind a set of its own.")
        return devices

    def start(self, job: Job, ticket: Ticket) -> Started:
        if not ticket.get("run"):
            try:
                run = self._start(job, ticket)
            except HttpError as error:
                raise as_refusal(error, "Nothing was started. Check [farms.aws], and the set's devices.") from error
            _note(run, ticket)
        return Started(ticket.get("run") or "", ticket.get("url"))

    def poll(self, job: Job, ticket: Ticket) -> JobState:
        try:
            run = self._run(ticket)
            farm_jobs = self._jobs(job, ticket)
        except HttpError as error:
            raise as_refusal(error, f"Look for the run {job.token} at {CONSOLE}.") from error
        statuses = {device_id: farm_job["status"].prose for device_id, farm_job in farm_jobs.items()}
        words = {device_id: _WORDS.get(status, status.lower()) for device_id, status in statuses.items()}
        if run["status"].text != "COMPLETED":
            # A run may be called running while all its devices wait.
            has_begun = _HAS_BEGUN.intersection(statuses.values() or [run["status"].text])
            return JobState("running" if has_begun else "queued", words)
        if farm_jobs or run["result"].text == "STOPPED":
            return JobState("ended", words)
        reason = " ".join(filter(None, (run["resultCode"].prose, run["message"].prose))) or "it gave no reason"
        return JobState("ended", error=f"Device Farm ran none of the devices: {reason}\nSee the run at {CONSOLE}.")

    def collect(self, job: Job, ticket: Ticket) -> list[Execution]:
        return results.executions(self._api, job, self._run(ticket), self._jobs(job, ticket))

    def cancel(self, job: Job, ticket: Ticket) -> None:
        if not ticket.get("run") and may_have_started(ticket):
            run = runs.await_run(self._api, job, ticket.get("project") or "")
            if run:
                _note(run, ticket)
        if not ticket.get("run"):
            return
        try:
            self._api.call("StopRun", arn=ticket.get("run"))
        except HttpError as error:
            if error.status == NOT_FOUND:
                return
            if not error.faults_request or self._run(ticket)["status"].text not in ("STOPPING", "COMPLETED"):
                raise

    def close(self) -> None:
        self._api.close()

    def _start(self, job: Job, ticket: Ticket) -> Json:
        assert job.apks
        if not may_have_started(ticket):
            project = self._api.project_arn
            if job.may_exist and (run := runs.listed_run(self._api, job, project)):
                return run
            ticket.save(project=project, **upload_all(self._api, job.apks))
        return runs.schedule_run(self._api, job, ticket, unmetered=self._settings.unmetered)

    def _run(self, ticket: Ticket) -> Json:
        return self._api.call("GetRun", arn=ticket.get("run"))["run"]

    def _jobs(self, job: Job, ticket: Ticket) -> dict[str, Json]:
        return results.by_device(job, self._api.pages("ListJobs", "jobs", arn=ticket.get("run")))


def _note(run: Json, ticket: Ticket) -> None:
    url = run["webUrl"].prose
    ticket.save(run=run["arn"].text, url=url if url.startswith("https://") else CONSOLE)
