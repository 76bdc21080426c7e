"""Firebase Test Lab, with the Tool Results API."""

import secrets

from dgcloud.schema.apks import RECORDS_FILE, RECORDS_FOLDER
from tests.support.rehearsal.farm import Attempt, FarmJob, route
from tests.support.rehearsal.google import PROJECT, GoogleRehearsal, error
from tests.support.rehearsal.server import Response

MATRICES = f"/v1/projects/{PROJECT}/testMatrices"
_EXECUTION_IDS = {"projectId": PROJECT, "historyId": "bh.1", "executionId": "1"}


class FirebaseRehearsal(GoogleRehearsal):
    """Also settable: `invalid` (a reason for every matrix), and `request_ids` (clear it to forget them)."""

    farm = "firebase"

    def __init__(self, phone=None, *, game_loop=False, **options):
        super().__init__(phone, **options)
        self.game_loop, self.invalid, self.request_ids = game_loop, None, {}

    def settings_toml(self):
        return super().settings_toml() + ("game_loop = true\n" if self.game_loop else "")

    def device_id(self, model):
        return f"{model.codename}:{model.sdk}"

    @route("GET", "/v1/testEnvironmentCatalog/ANDROID")
    def catalogue(self, request):
        models = [
            {
                "id": model.codename,
                "name": model.name,
                "codename": model.codename,
                "manufacturer": model.maker,
                "form": "PHYSICAL",
                "formFactor": "PHONE",
                "supportedVersionIds": [str(model.sdk)],
                "supportedAbis": [self.abi],
                "perVersionInfo": [{"versionId": str(model.sdk), "deviceCapacity": "DEVICE_CAPACITY_HIGH"}],
            }
            for model in self.models
        ]
        default = {"tags": ["default"]}
        models[0] |= default
        sdks = dict.fromkeys(model.sdk for model in self.models)
        versions = [{"id": str(sdk), "apiLevel": sdk} for sdk in sdks]
        versions[0] |= default
        runtime = {"locales": [{"id": "en", **default}], "orientations": [{"id": "portrait", **default}]}
        catalogue = {"models": models, "versions": versions, "runtimeConfiguration": runtime}
        return Response(200, {"androidDeviceCatalog": catalogue})

    @route("POST", f"/toolresults/v1beta3/projects/{PROJECT}:initializeSettings")
    def initialize(self, request):
        return Response(200, {"defaultBucket": "test-lab-demo"})

    @route("POST", MATRICES)
    def start(self, request):
        if request.query["requestId"] not in self.request_ids:
            self.request_ids[request.query["requestId"]] = self._new_job(request.json)
        return Response(200, self._matrix(self.request_ids[request.query["requestId"]], "VALIDATING"))

    @route("GET", MATRICES + "/([^/:]+)")
    def state(self, request, matrix_id):
        if not (job := self.job(matrix_id)):
            return error(404, "No such matrix.")
        if self.invalid:
            details = [{"reason": self.invalid, "message": "What the validator said."}]
            reasons = {"invalidMatrixDetails": self.invalid, "extendedInvalidMatrixDetails": details}
            return Response(200, self._matrix(job, "INVALID") | reasons)
        phase = self.advance(job)
        executions = [self._execution(job, attempt, phase) for attempt in job.attempts]
        if phase != "ended":
            return Response(200, self._matrix(job, "PENDING") | {"testExecutions": executions})
        outputs = [attempt.output for attempt in job.attempts]
        summary = "INCONCLUSIVE" if None in outputs else "FAILURE" if any(o.crashed for o in outputs) else "SUCCESS"
        return Response(200, self._matrix(job, "FINISHED") | {"testExecutions": executions, "outcomeSummary": summary})

    @route("POST", MATRICES + "/([^/:]+):cancel")
    def stop(self, request, matrix_id):
        job = self.job(matrix_id)
        job.cancelled = job.cancelled or not job.ended
        return Response(200, {"testState": "FINISHED" if job.ended else "PENDING"})

    @route("GET", f"/toolresults/v1beta3/projects/{PROJECT}/histories/[^/]+/executions/[^/]+/steps/([^/]+)")
    def step(self, request, step_id):
        output = next(attempt.output for attempt in self.executions if attempt.id == step_id)
        crashed = {"summary": "failure", "failureDetail": {"crashed": True}}
        return Response(200, {"stepId": step_id, "outcome": crashed if output.crashed else {"summary": "success"}})

    def publish(self, job):
        pulled = job.request["testSpecification"].get("testSetup", {}).get("directoriesToPull", [])
        devices = job.request["environmentMatrix"]["androidDeviceList"]["androidDevices"]
        for attempt, device in zip(job.attempts, devices, strict=True):
            if not (output := attempt.output):
                continue
            files = {"logcat": output.logcat("testlab"), "video.mp4": "not wanted"}
            if job.test:
                files |= {"instrumentation.results": output.instrumentation, "test_cases/0000_logcat": files["logcat"]}
            for loop, text in getattr(output, "files", {}).items():
                files[f"game_loop_results/results_scenario_{loop}.json"] = text
            if RECORDS_FOLDER in pulled and output.records_file:
                files[f"artifacts{RECORDS_FOLDER}/{RECORDS_FILE}"] = output.records_file
            folder = "{androidModelId}-{androidVersionId}-{locale}-{orientation}".format(**device)
            for name, text in files.items():
                self.write(f"{_results_path(job.request)}{folder}/{name}", text)

    def _new_job(self, matrix):
        assert _results_path(matrix) not in (_results_path(job.request) for job in self.jobs) or not self.request_ids
        specification = matrix["testSpecification"]
        assert int(specification.get("testTimeout", "300s")[:-1]) <= 45 * 60
        test = specification.get("androidInstrumentationTest") or specification["androidTestLoop"]
        app, bench = (
            self.stored(test[key]["gcsPath"]).content if key in test else None for key in ("appApk", "testApk")
        )
        variables = specification.get("testSetup", {}).get("environmentVariables", [])
        models = {self.device_id(model): model for model in self.models}
        attempts = [
            Attempt(models["{androidModelId}:{androidVersionId}".format(**device)])
            for device in matrix["environmentMatrix"]["androidDeviceList"]["androidDevices"]
        ]
        arguments, loops = {pair["key"]: pair["value"] for pair in variables}, test.get("scenarios", [])
        files = [file["regularFile"] for file in specification.get("testSetup", {}).get("filesToPush", [])]
        pushed = {file["devicePath"]: self.stored(file["content"]["gcsPath"]).content for file in files}
        assert all(path.startswith(("/sdcard/", "/data/local/tmp/")) for path in pushed)
        matrix_id = f"matrix-{secrets.token_hex(6)}"
        return self.accept(FarmJob(matrix_id, matrix, app, bench, arguments, attempts, loops, pushed))

    def _matrix(self, job, state):
        url = f"https://console.firebase.google.com/project/{PROJECT}/testlab/histories/bh.1/matrices/1"
        storage = job.request["resultStorage"] | {"toolResultsExecution": _EXECUTION_IDS, "resultsUrl": url}
        return job.request | {"testMatrixId": job.id, "projectId": PROJECT, "state": state, "resultStorage": storage}

    def _execution(self, job, attempt, phase):
        ending = "CANCELLED" if job.cancelled else "FINISHED" if attempt.output else "ERROR"
        device = {"androidModelId": attempt.model.codename, "androidVersionId": str(attempt.model.sdk)}
        return {
            "id": attempt.id,
            "state": {"queued": "PENDING", "running": "RUNNING", "ended": ending}[phase],
            "environment": {"androidDevice": device},
            "toolResultsStep": _EXECUTION_IDS | {"stepId": attempt.id},
        }


def _results_path(matrix):
    return matrix["resultStorage"]["googleCloudStorage"]["gcsPath"]
