"""The adapter.

Its ticket holds `project`, `app`, `test`, `beside`, `results`, `request`, `prepared_secs`, `start` and `matrix`.
"""

import re
import uuid
from typing import Any

from dgcloud.errors import InfrastructureError, UsageError
from dgcloud.farms.catalogue import pick
from dgcloud.farms.google.api import PHYSICAL_USD_PER_HOUR, Api
from dgcloud.farms.google.firebase import invalid, results
from dgcloud.farms.google.firebase.catalogue import devices_in
from dgcloud.farms.google.settings import FirebaseSettings
from dgcloud.farms.google.storage import Object, beside_files, list_folder, upload_apks
from dgcloud.farms.http.replies import Json, segment
from dgcloud.farms.http.retries import ONCE, HttpError
from dgcloud.farms.http.starts import as_refusal, may_have_started, start_once
from dgcloud.farms.port import BesideLimits, Execution, FarmContext, Job, JobState, Started, Ticket, Traits
from dgcloud.farms.settings import DeviceSet
from dgcloud.schema.apks import RECORDS_FOLDER
from dgcloud.schema.devices import Device
from dgcloud.version import VERSION

_TESTING = "https://testing.googleapis.com/v1"
_MAX_JOB_SECS = 45 * 60  # On a physical device.
# Google does not say for how long a requestId is remembered; its successor promises an hour.
_TRUSTED_REPLAY_SECS = 30 * 60
_UNNAMED = "unnamed"
"""In place of a matrix's id, where the matrix exists but its id was lost. Its logs can still be read."""
_SHUTDOWN = "Firebase Test Lab shuts down on 2027-09-30. Its successor is the farm device-run."
_ACCESS_ADVICE = (
    "Check farms.firebase.project, and enable testing.googleapis.com and toolresults.googleapis.com in it. "
    "The account needs roles/editor or, with a bucket of your own, roles/cloudtestservice.testAdmin, "
    "roles/firebase.analyticsViewer and roles/storage.objectUser. "
    "A person's login then also needs roles/serviceusage.serviceUsageConsumer."
)


class Firebase:
    def __init__(self, context: FarmContext) -> None:
        self._settings = context.settings.table("firebase", FirebaseSettings)
        self._api = Api(context, "firebase", self._settings, _ACCESS_ADVICE)
        self._clock = context.clock

    @property
    def traits(self) -> Traits:
        return Traits(
            poll_secs=10,
            max_job_secs=_MAX_JOB_SECS,
            beside=BesideLimits(),
            max_devices_per_job=200,
            usd_per_hour=PHYSICAL_USD_PER_HOUR,
            game_loop=self._settings.game_loop,
            notice=_SHUTDOWN,
        )

    def catalogue(self) -> list[Device]:
        return devices_in(self._catalogue())

    def resolve(self, device_set: DeviceSet) -> list[Device]:
        self._api.check_settings()
        return pick(device_set, self.catalogue())

    def start(self, job: Job, ticket: Ticket) -> Started:
        try:
            if not may_have_started(ticket):
                self._prepare(job, ticket)
            matrix = self._create(job, ticket)
        except HttpError as error:
            if may_have_started(ticket):
                raise
            if error.status == 400 and re.search("device|model|locale", error.complaint, re.I):
                raise UsageError(error.cause, "Check the set's `devices`, and [farms.firebase].") from error
            raise as_refusal(error, "Nothing was started. Check [farms.firebase].") from error
        return Started(ticket.get("matrix") or _UNNAMED, _console_url(matrix))

    def poll(self, job: Job, ticket: Ticket) -> JobState:
        if ticket.get("matrix") == _UNNAMED:
            stored = list_folder(self._api, _results(ticket)) or {}
            logcats = (f"{results.folder_of(device.id, self._settings.locale)}/logcat" for device in job.devices)
            is_long_quiet = min(stored.values(), default=0) > job.timeout_secs + job.queue_secs
            has_every_log = all(name in stored for name in logcats)
            return JobState("ended" if is_long_quiet or has_every_log else "running")
        try:
            matrix = self._matrix(ticket)
        except HttpError as error:
            raise as_refusal(error, "Look for the matrix in the Firebase console.") from error
        state, url = matrix["state"].text, _console_url(matrix)
        executions = results.by_device(matrix)
        words = {}
        for device_id, execution in executions.items():
            words[device_id] = execution["state"].prose.lower().replace("_", " ")
        if state == "INVALID":
            return JobState("ended", words, error=invalid.explain(matrix), url=url)
        if state == "ERROR" and not executions:
            return JobState("ended", error="Test Lab had an infrastructure error.\nSubmit again later.", url=url)
        if state in ("FINISHED", "ERROR", "CANCELLED"):
            return JobState("ended", words, url=url)
        # A matrix stays PENDING while its devices run.
        device_states = {execution["state"].text for execution in matrix["testExecutions"]}
        has_begun = state == "RUNNING" or device_states & {"RUNNING", "FINISHED"}
        return JobState("running" if has_begun else "queued", words, url=url)

    def collect(self, job: Job, ticket: Ticket) -> list[Execution]:
        matrix = Json() if ticket.get("matrix") == _UNNAMED else self._matrix(ticket)
        return results.executions(self._api, job, matrix, _results(ticket), self._settings.locale)

    def cancel(self, job: Job, ticket: Ticket) -> None:
        if not may_have_started(ticket):
            return
        # Matrices cannot be listed, so the only way to find ours is to send the request again. If that creates
        # the matrix after all, it is cancelled before it costs anything.
        try:
            self._create(job, ticket, to_cancel=True)
        except HttpError as error:
            if error.faults_request:
                return
            raise
        if ticket.get("matrix") != _UNNAMED:
            self._api.send("POST", f"{self._matrix_url(ticket)}:cancel", headers=self._quota_headers(ticket))
        elif self.poll(job, ticket).phase != "ended":
            raise InfrastructureError(
                f"The id of job {job.token}'s matrix was lost, so it may still be running.",
                "Cancel it in the Firebase console, under Test Lab.",
            )

    def close(self) -> None:
        self._api.close()

    def _catalogue(self) -> Json:
        url = f"{_TESTING}/testEnvironmentCatalog/ANDROID"
        project = self._api.project
        reply = self._api.json("GET", url, params={"projectId": project}, headers=self._api.quota_headers(project))
        catalogue = reply["androidDeviceCatalog"]
        if not catalogue["models"]:
            raise self._api.failure("sent a catalogue without any devices")
        return catalogue

    def _prepare(self, job: Job, ticket: Ticket) -> None:
        assert job.apks
        bucket = self._api.own_bucket or self._default_bucket()
        ticket.save(
            **upload_apks(self._api, bucket, job.apks),
            project=self._api.project,
            results=str(Object(bucket, f"dgcloud/results/{job.token}/")),
            # The same in every copy of the run, so that Test Lab answers a second one with the first's matrix.
            request=str(uuid.uuid5(uuid.NAMESPACE_URL, job.token)),
            prepared_secs=str(self._clock.now_secs()),
        )

    def _default_bucket(self) -> str:
        url = f"{results.TOOL_RESULTS}/projects/{self._api.project}:initializeSettings"
        settings = self._api.json("POST", url, headers=self._api.quota_headers(self._api.project))
        if bucket := settings["defaultBucket"].text:
            return bucket
        raise self._api.failure("named no default bucket", "Name one of your own in farms.firebase.bucket.")

    def _create(self, job: Job, ticket: Ticket, *, to_cancel: bool = False) -> Json:
        """Leaves `matrix` in the ticket."""
        if ticket.get("matrix"):
            return Json()
        has_old_results = self._has_old_results(job, ticket)
        if has_old_results is None and not to_cancel:
            raise InfrastructureError(
                f"Test Lab's answer to the start of job {job.token} was lost, and {_results(ticket)} cannot be listed "
                "to see whether it ran. It was not started again, as that might be paid for twice.",
                "`dgcloud resume` looks again; `dgcloud cancel` stops it, and then a new submit is safe.",
            )
        if has_old_results:
            matrix = Json({"testMatrixId": _UNNAMED})
        else:
            matrix = start_once(self._api, ticket, lambda: self._send(job, ticket), find=None)
        ticket.save(matrix=matrix["testMatrixId"].text)
        return matrix

    def _has_old_results(self, job: Job, ticket: Ticket) -> bool | None:
        """Whether the job ran so long ago that its request might now make a second matrix. None if it may have."""
        if not may_have_started(ticket):
            ages_secs = (job.may_exist and list_folder(self._api, _results(ticket), insist=True)) or {}
            return any(secs > _TRUSTED_REPLAY_SECS for secs in ages_secs.values())
        if self._clock.now_secs() - float(ticket.get("prepared_secs") or 0) <= _TRUSTED_REPLAY_SECS:
            return False
        stored = list_folder(self._api, _results(ticket))
        return None if stored is None else bool(stored)

    def _send(self, job: Job, ticket: Ticket) -> Json:
        url = f"{_TESTING}/projects/{ticket.get('project')}/testMatrices"
        params = {"requestId": ticket.get("request")}
        request = self._request(job, ticket)
        headers = self._quota_headers(ticket)
        try:
            matrix = self._api.json("POST", url, params=params, json=request, headers=headers, attempts=ONCE)
        except HttpError as error:
            if error.status != 409:
                raise
            # A replay may be refused, rather than answered with the original.
            named = re.search(r"\bmatrix-\w+", error.complaint)
            return Json({"testMatrixId": named[0] if named else _UNNAMED})
        if not matrix["testMatrixId"].text:
            raise self._api.failure("did not name the new matrix")
        return matrix

    def _request(self, job: Job, ticket: Ticket) -> dict[str, Any]:
        app = {"appApk": {"gcsPath": ticket.get("app")}}
        test: dict[str, Any] = {"androidTestLoop": {**app, "scenarios": job.loops}}
        if benchmark := ticket.get("test"):
            test = {
                "androidInstrumentationTest": {
                    **app,
                    "testApk": {"gcsPath": benchmark},
                    "orchestratorOption": "DO_NOT_USE_ORCHESTRATOR",
                },
                "testSetup": {
                    "environmentVariables": [{"key": key, "value": value} for key, value in job.arguments.items()],
                    "directoriesToPull": [RECORDS_FOLDER],
                },
            }
        if beside := beside_files(ticket):
            test.setdefault("testSetup", {})["filesToPush"] = [
                {"regularFile": {"content": {"gcsPath": source}, "devicePath": path}} for path, source in beside.items()
            ]
        devices = []
        for device in job.devices:
            model, _, version = device.id.rpartition(":")
            devices.append(
                {
                    "androidModelId": model,
                    "androidVersionId": version,
                    "locale": self._settings.locale,
                    "orientation": "portrait",
                }
            )
        details = [{"key": "version", "value": VERSION}, {"key": "matrixLabel", "value": job.token}]
        return {
            "clientInfo": {"name": "dgcloud", "clientInfoDetails": details},
            "environmentMatrix": {"androidDeviceList": {"androidDevices": devices}},
            "resultStorage": {"googleCloudStorage": {"gcsPath": ticket.get("results")}},
            "testSpecification": {
                "testTimeout": f"{min(job.timeout_secs, _MAX_JOB_SECS)}s",
                # Both would compete with the benchmark for the device.
                "disableVideoRecording": True,
                "disablePerformanceMetrics": True,
                **test,
            },
        }

    def _matrix_url(self, ticket: Ticket) -> str:
        return f"{_TESTING}/projects/{ticket.get('project')}/testMatrices/{segment(ticket.get('matrix') or '')}"

    def _matrix(self, ticket: Ticket) -> Json:
        return self._api.json("GET", self._matrix_url(ticket), headers=self._quota_headers(ticket))

    def _quota_headers(self, ticket: Ticket) -> dict[str, str]:
        return self._api.quota_headers(ticket.get("project") or "")


def _results(ticket: Ticket) -> Object:
    return Object.parse(ticket.get("results") or "")


def _console_url(matrix: Json) -> str | None:
    url = matrix["resultStorage"]["resultsUrl"].prose
    return url if url.startswith("https://") else None
