"""Device Run. Its names carry the project's number, and its reports leave some files out."""

import re
import uuid

from dgcloud.schema.apks import RECORDS_FILE, RECORDS_FOLDER
from tests.support.rehearsal.farm import Attempt, FarmJob, route
from tests.support.rehearsal.google import PROJECT, GoogleRehearsal, error
from tests.support.rehearsal.server import Response

PARENT = f"/v1alpha/projects/{PROJECT}/locations/global"
_NAME = "projects/123456789/locations/global"


class DeviceRunRehearsal(GoogleRehearsal):
    """Also settable: `request_ids` (clear it to forget them)."""

    farm = "device-run"

    def __init__(self, phone=None, **options):
        super().__init__(phone, **options)
        self.request_ids = {}

    def device_id(self, model):
        return f"{model.codename.lower()}-{model.sdk}"

    def check(self, request, response):
        super().check(request, response)
        assert not request.path.startswith(PARENT) or request.headers["X-Goog-User-Project"] == PROJECT

    @route("GET", PARENT + "/devices")
    def catalogue(self, request):
        devices = [
            {
                "name": f"{_NAME}/devices/{self.device_id(model)}",
                "displayName": model.name,
                "platform": "ANDROID",
                "osVersion": str(model.sdk),
                "manufacturer": model.maker,
                "modelCode": model.codename,
                "formFactor": "PHONE",
                "hardwareType": "PHYSICAL",
                "androidDetails": {"supportedAbis": [self.abi]},
                "lifecycle": {"state": "ACTIVE"},
                "availability": {"capacity": "CAPACITY_HIGH", "available": "AVAILABILITY_HIGH"},
                "supportedProducts": [{"deviceStreaming": {}}, {"automation": {}}],
            }
            for model in self.models
        ]
        return self.page(request, "devices", [*devices, {"name": f"{_NAME}/devices/iphone16-18", "platform": "IOS"}])

    @route("POST", PARENT + "/sessions")
    def start(self, request):
        session_id, request_id = request.query["sessionId"], uuid.UUID(request.query["requestId"])
        assert re.fullmatch(r"[a-z][a-z0-9-]{2,61}[a-z0-9]", session_id)
        if self.request_ids.get(request_id) != session_id:
            if self.job(session_id):
                return error(409, "The session already exists.")
            self._new_job(session_id, request.json["sessionConfig"])
            self.request_ids[request_id] = session_id
        return Response(200, self._operation(session_id))

    @route("GET", PARENT + "/operations/operation-([^/:]+)")
    def operation(self, request, session_id):
        return Response(200, self._operation(session_id))

    @route("GET", PARENT + "/sessions/([^/:]+)")
    def state(self, request, session_id):
        if not (job := self.job(session_id)):
            return error(404, "No such session.")
        session, phase = {"name": f"{_NAME}/sessions/{session_id}", "sessionConfig": job.request}, self.advance(job)
        if job.polls == 1 and phase != "ended":
            return Response(200, session)
        status = {"status": {"statusType": {"queued": "PENDING", "running": "RUNNING", "ended": "DONE"}[phase]}}
        with_files = request.query.get("view") != "SESSION_VIEW_BASIC"
        reports = [self._job_report(job, index, status, with_files) for index in range(len(job.attempts))]
        return Response(200, session | {"sessionReport": {"id": str(uuid.uuid4()), "jobReports": reports, **status}})

    @route("POST", PARENT + "/sessions/([^/:]+):cancel")
    def stop(self, request, session_id):
        if not (job := self.job(session_id)):
            return error(404, "No such session.")
        job.cancelled = job.cancelled or not job.ended
        return Response(200, {"cancelResult": "SESSION_FINISHED" if job.ended else "SESSION_MARKED_AS_CANCELLED"})

    def publish(self, job):
        for index, attempt in enumerate(job.attempts):
            if not (output := attempt.output):
                continue
            actions, files = _actions(job.request["jobConfigs"][index]), {"instrument.log": output.instrumentation}
            if "androidLogcat" in actions:
                files["logcat.txt"] = output.logcat()
            if RECORDS_FOLDER in actions.get("androidPullFiles", {}).get("paths", []) and output.records_file:
                files[f"artifacts{RECORDS_FOLDER}/{RECORDS_FILE}"] = output.records_file
            for name, text in files.items():
                self.write(f"{self.execution_folder(job, index)}/{name}", text)

    def execution_folder(self, job, index):
        output = job.request["outputDirectoryConfig"]["gcsOutputDirectory"]["path"]
        return f"{output}/{job.id}/{_job_name(job, index)}/execution-000"

    def _new_job(self, session_id, config):
        bucket = config["outputDirectoryConfig"]["gcsOutputDirectory"]["path"].split("/")[2]
        assert bucket in self.buckets, "the output bucket must exist"
        for name in (config["displayName"], *(each["displayName"] for each in config["jobConfigs"])):
            assert re.fullmatch(r"[A-Za-z0-9][\w -]{0,62}", name)
        models, attempts = {self.device_id(model): model for model in self.models}, []
        for each in config["jobConfigs"]:
            (device,) = each["allocationConfig"]["deviceConfigs"]
            attempts.append(Attempt(models[device["requirement"]["deviceId"]]))
        first = config["jobConfigs"][0]
        test = first["action"]["androidInstrumentationTest"]
        assert 60 <= int(test["instrumentationTimeout"][:-1]) <= 10800
        app, bench = (
            self.stored(installable["files"][0]["gcsInputFile"]["path"]).content
            for installable in (_actions(first)["androidInstallPackages"]["targetApp"], test["testInstallable"])
        )
        files = _actions(first).get("androidPushFiles", {}).get("fileConfigs", [])
        assert len(files) <= 50
        sources = {file["destinationPath"]: file["sourceFile"]["gcsInputFile"]["path"] for file in files}
        pushed = {path: self.stored(source).content for path, source in sources.items()}
        arguments = test.get("additionalTestOptions", {})
        self.accept(FarmJob(session_id, config, app, bench, arguments, attempts, pushed=pushed))

    def _operation(self, session_id):
        name = f"{_NAME}/operations/operation-{session_id}"
        return {"name": name, "metadata": {"target": f"{_NAME}/sessions/{session_id}"}}

    def _job_report(self, job, index, status, with_files):
        report, output = {"displayName": _job_name(job, index), **status}, job.attempts[index].output
        if not job.ended:
            return report
        if job.cancelled:
            return report | {"result": {"resultType": "CANCELLED"}}
        if not output:
            result = _result("ERROR", "INFRA", "The device went offline.")
        elif output.crashed:
            result = _result("FAILED", "CUSTOMER", "Process crashed.")
        else:
            result = {"resultType": "PASSED"}
        execution = {"displayName": "all", "result": result, **status}
        if output and with_files:
            names = ("logcat.txt", "instrument.log")
            paths = (f"{self.execution_folder(job, index)}/{name}" for name in names)
            execution["outputFiles"] = [{"gcsOutputFile": {"path": path}} for path in paths]
        return report | {"result": result, "executionReports": [execution]}


def _job_name(job, index):
    return job.request["jobConfigs"][index]["displayName"]


def _actions(job_config):
    actions = job_config["allocationConfig"]["deviceConfigs"][0]["actions"]
    return {kind: options for action in actions for kind, options in action.items()}


def _result(result_type, whose, message):
    return {"resultType": result_type, "cause": {"summary": {"type": whose, "message": message}}}
