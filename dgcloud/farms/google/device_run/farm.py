"""The adapter.

Its ticket holds `project`, `app`, `test`, `beside`, `output`, `session`, `request`, `start` and `operation`.
"""

import re
import uuid
from typing import Any

from dgcloud.errors import UsageError
from dgcloud.farms.catalogue import pick
from dgcloud.farms.google.api import PHYSICAL_USD_PER_HOUR, QUOTA_HEADER, Api
from dgcloud.farms.google.device_run import results
from dgcloud.farms.google.device_run.catalogue import devices_in
from dgcloud.farms.google.settings import GoogleSettings
from dgcloud.farms.google.storage import Object, beside_files, ensure_bucket, upload_apks
from dgcloud.farms.http.replies import Json, segment
from dgcloud.farms.http.retries import ONCE, HttpError
from dgcloud.farms.http.starts import as_refusal, may_have_started, start_once
from dgcloud.farms.port import BesideLimits, Execution, FarmContext, Job, JobState, Refused, Started, Ticket, Traits
from dgcloud.farms.settings import DeviceSet
from dgcloud.schema.apks import RECORDS_FOLDER
from dgcloud.schema.devices import Device
from dgcloud.version import VERSION

_MIN_JOB_SECS, _MAX_JOB_SECS = 60, 3 * 3600
_CANCELLED = 1  # A code of google.rpc.Status.
_WORDS = {"PENDING": "queued", "RUNNING": "running", "SUSPENDED": "waiting for quota", "DONE": "ended"}
_ACCESS_ADVICE = (
    "Check farms.device-run.project, and enable billing and devicerun.googleapis.com in it. The account needs "
    "roles/devicerun.admin, roles/serviceusage.serviceUsageConsumer, and roles/storage.objectUser on "
    "farms.device-run.bucket; without that setting, it must be able to list and create buckets."
)


class DeviceRun:
    def __init__(self, context: FarmContext) -> None:
        settings = context.settings.table("device-run", GoogleSettings)
        self._api = Api(context, "device-run", settings, _ACCESS_ADVICE)

    @property
    def traits(self) -> Traits:
        return Traits(
            poll_secs=10,
            max_job_secs=_MAX_JOB_SECS,
            beside=BesideLimits(max_files=50),
            usd_per_hour=PHYSICAL_USD_PER_HOUR,
        )

    def catalogue(self) -> list[Device]:
        project = self._api.project
        return devices_in(self._api.pages(_url(project, "devices"), "devices", {}, headers=_billed_to(project)))

    def resolve(self, device_set: DeviceSet) -> list[Device]:
        self._api.check_settings()
        return pick(device_set, self.catalogue())

    def start(self, job: Job, ticket: Ticket) -> Started:
        if ticket.get("operation") is None:
            try:
                if not may_have_started(ticket):
                    self._prepare(job, ticket)
                operation = start_once(self._api, ticket, lambda: self._send(job, ticket), lambda: self._find(ticket))
            except HttpError as error:
                if error.faults_request and re.search(r"\bdevice\b(?! run)", error.complaint, re.I):
                    raise UsageError(error.cause, "Check the set's `devices`.") from error
                raise as_refusal(error, "Nothing was started. Check [farms.device-run].") from error
            if operation["error"] and not operation["response"]:
                raise Refused(f"Device Run refused the session: {operation.complaint}", "Fix that, and submit again.")
            # A name may carry the project's number in place of its id, so only its last part is kept.
            session = operation["metadata"]["target"].text.rpartition("/")[2] or ticket.get("session") or ""
            ticket.save(operation=operation["name"].text.rpartition("/")[2], session=session)
        output = _output(ticket)
        url = f"https://console.cloud.google.com/storage/browser/{output.bucket}/{output.name}"
        return Started(ticket.get("session") or "", url)

    def poll(self, job: Job, ticket: Ticket) -> JobState:
        try:
            report, error = self._report(ticket, view="SESSION_VIEW_BASIC")
        except HttpError as failure:
            raise as_refusal(failure, "The session may have been deleted.") from failure
        job_reports = results.by_device(job, report)
        statuses = {device_id: _status(job_report) for device_id, job_report in job_reports.items()}
        words = {device_id: _WORDS[status] for device_id, status in statuses.items() if status in _WORDS}
        if not error and _status(report) != "DONE":
            # The session's own status counts only while none of its jobs has one.
            known = set(filter(None, statuses.values())) or {_status(report)}
            has_begun = "RUNNING" in known or "DONE" in known
            return JobState("running" if has_begun else "queued", words)
        cancelled = error["code"].number == _CANCELLED or report["result"]["resultType"].text == "CANCELLED"
        if report["jobReports"] or cancelled:
            return JobState("ended", words)
        cause = error["message"].prose or report["result"]["cause"]["summary"]["message"].prose or "it gave no reason"
        return JobState("ended", error=f"Device Run ran none of the jobs: {cause}\nFix that, or submit again later.")

    def collect(self, job: Job, ticket: Ticket) -> list[Execution]:
        report, _ = self._report(ticket, view="SESSION_VIEW_FULL")
        return results.executions(self._api, job, report, _output(ticket))

    def cancel(self, job: Job, ticket: Ticket) -> None:
        if may_have_started(ticket):
            project = ticket.get("project") or ""
            url = _url(project, f"{_session(ticket)}:cancel")
            self._api.send("POST", url, json={}, headers=_billed_to(project), accept=(404,))

    def close(self) -> None:
        self._api.close()

    def _prepare(self, job: Job, ticket: Ticket) -> None:
        assert job.apks
        project, bucket = self._api.project, self._api.own_bucket
        if not bucket:  # gcloud's default, so that the two tools share a bucket. Its name may not hold "google".
            bucket = f"{re.sub('[:.]', '-', project).replace('google', 'elgoog')}-devicerun"
            ensure_bucket(self._api, bucket)
        ticket.save(
            **upload_apks(self._api, bucket, job.apks),
            project=project,
            output=str(Object(bucket, "dgcloud/sessions")),
            session=f"dgcloud-{job.token}",
            request=str(uuid.uuid4()),
        )

    def _send(self, job: Job, ticket: Ticket) -> Json:
        """Requests the session.

        Repeating this request is safe only with both ids, and only for an hour, so `_find` looks first.
        """
        ids = {"sessionId": ticket.get("session"), "requestId": ticket.get("request")}
        try:
            return self._call(ticket, "POST", "sessions", params=ids, json=_request(job, ticket), attempts=ONCE)
        except HttpError as error:
            if error.status == 409:  # No other job uses this id, so the existing session is ours.
                return Json({})
            raise

    def _find(self, ticket: Ticket) -> Json | None:
        return Json({}) if self._get(ticket, _session(ticket)) else None

    def _report(self, ticket: Ticket, view: str) -> tuple[Json, Json]:
        """The session's report and the operation's error. Early on there is neither, and perhaps no session."""
        session = self._get(ticket, _session(ticket), params={"view": view})
        if session["sessionReport"]:
            return session["sessionReport"], Json()
        name = ticket.get("operation")
        operation = self._get(ticket, f"operations/{segment(name)}") if name else Json()
        if not (session or operation):
            raise self._api.failure(f"has no session {ticket.get('session')}", status=404, transient=False)
        return operation["response"]["sessionReport"], operation["error"]

    def _get(self, ticket: Ticket, path: str, **options: Any) -> Json:
        try:
            return self._call(ticket, "GET", path, **options)
        except HttpError as error:
            if error.status == 404:
                return Json()
            raise

    def _call(self, ticket: Ticket, method: str, path: str, **options: Any) -> Json:
        project = ticket.get("project") or ""
        return self._api.json(method, _url(project, path), headers=_billed_to(project), **options)


def _url(project: str, path: str) -> str:
    return f"https://devicerun.googleapis.com/v1alpha/projects/{project}/locations/global/{path}"


def _billed_to(project: str) -> dict[str, str]:
    return {QUOTA_HEADER: project}


def _session(ticket: Ticket) -> str:
    return f"sessions/{segment(ticket.get('session') or '')}"


def _output(ticket: Ticket) -> Object:
    return Object.parse(f"{ticket.get('output')}/{ticket.get('session')}/")


def _status(report: Json) -> str:
    return report["status"]["statusType"].text


def _installable(gcs_path: str | None) -> dict[str, Any]:
    return {"files": [{"gcsInputFile": {"path": gcs_path}}]}


def _request(job: Job, ticket: Ticket) -> dict[str, Any]:
    test = {
        "testInstallable": _installable(ticket.get("test")),
        "additionalTestOptions": dict(job.arguments),
        "instrumentationTimeout": f"{min(max(job.timeout_secs, _MIN_JOB_SECS), _MAX_JOB_SECS)}s",
    }
    actions: list[dict[str, Any]] = [
        {"androidLogcat": {}},
        {"androidInstallPackages": {"targetApp": _installable(ticket.get("app"))}},
        {"androidPullFiles": {"paths": [RECORDS_FOLDER]}},
    ]
    if beside := beside_files(ticket):
        files = [
            {"sourceFile": {"gcsInputFile": {"path": source}}, "destinationPath": path}
            for path, source in beside.items()
        ]
        actions.append({"androidPushFiles": {"fileConfigs": files}})
    # Several devices in one job would be one test across all of them.
    jobs = [
        {
            "displayName": name,
            "action": {"androidInstrumentationTest": test},
            "allocationConfig": {"deviceConfigs": [{"requirement": {"deviceId": device_id}, "actions": actions}]},
        }
        for device_id, name in results.job_names(job).items()
    ]
    return {
        "sessionConfig": {
            "displayName": f"dgcloud {job.token}",
            "clientInfo": {"client": "dgcloud", "version": VERSION},
            "outputDirectoryConfig": {"gcsOutputDirectory": {"path": ticket.get("output")}},
            "jobConfigs": jobs,
        }
    }
