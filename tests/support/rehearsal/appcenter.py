"""App Center Test. The device set `acme/first-N` holds the first N devices, and `acme/pixel-set` two."""

import re
import secrets
import uuid
from collections import defaultdict

from tests.support.rehearsal.farm import Attempt, FarmJob, Rehearsal, route
from tests.support.rehearsal.server import Response
from tests.support.rehearsal.specifications import check_swagger

APP = "/v0.1/apps/acme/bench"
RUN = APP + "/test_runs/([^/]+)"


def _error(status, message):
    return Response(status, {"status": "error", "message": message})


class AppCenterRehearsal(Rehearsal):
    """Also settable: `rejects` (device names), `snapshots_match` (configuration ids), `log_keys`, `exit_code`."""

    farm = "appcenter"

    def __init__(self, phone=None, **options):
        super().__init__(phone, **options)
        self.rejects, self.snapshots_match, self.exit_code = set(), True, None
        self.log_keys = ["device_log", "test_log"]
        self.series = {"master", "main"}
        self._files = defaultdict(dict)
        self._selections = {"acme/pixel-set": self.models[:2]}

    def variables(self):
        return {"DGCLOUD_APPCENTER_ENDPOINT": self.url, "APPCENTER_ACCESS_TOKEN": self.token}

    def settings_toml(self):
        return '[farms.appcenter]\napp = "acme/bench"\n'

    def config_toml(self, devices=2):
        selection = "acme/pixel-set" if devices == 2 else f"acme/first-{devices}"
        self._selections[selection] = self.models[:devices]
        return f'[devices.pixel-set]\nfarm = "appcenter"\nselection = "{selection}"\n\n{self.settings_toml()}'

    def device_id(self, model):
        return f"{model.maker} {model.name} ({model.release})"

    def screen(self, request):
        if request.headers["X-API-Token"] != self.token:
            return Response(401, {"error": {"code": "Unauthorized", "message": "Unauthorized."}})
        if request.method != "GET" and request.headers["Content-Length"] is None:
            return _error(411, "Length required.")
        return None

    def check(self, request, response):
        if request.host == "api" and request.route != "app":  # The swagger at hand has only the test routes.
            check_swagger(request, response)

    @route("GET", APP)
    def app(self, request):
        owner = {"id": "o1", "name": "acme", "display_name": "acme", "type": "org"}
        return Response(200, {"id": "a1", "name": "bench", "os": "Android", "platform": "Java", "owner": owner})

    @route("GET", APP + "/device_configurations")
    def device_configurations(self, request):
        return Response(200, [self._configuration(model) for model in self.models])

    @route("GET", APP + "/(owner|user)/device_sets")
    def device_sets(self, request, whose):
        slugs = {name.removeprefix("acme/"): models for name, models in self._selections.items() if "/" in name}
        owner = {"type": "organization", "id": "o1", "name": "acme"}
        sets = [
            {"id": slug, "name": slug.replace("-", " ").title(), "slug": slug, "owner": owner}
            | {"deviceConfigurations": [self._configuration(model) for model in models]}
            for slug, models in slugs.items()
        ]
        return Response(200, sets if whose == "owner" else [])

    @route("POST", APP + "/device_selection")
    def device_selection(self, request):
        models = {_configuration_id(model): model for model in self.models}
        if not set(request.json["devices"]) <= set(models):
            return _error(400, "Unknown device.")
        short_id = secrets.token_hex(4)
        self._selections[short_id] = [models[ref] for ref in request.json["devices"]]
        return Response(201, {"shortId": short_id})

    @route("POST", APP + "/test_series")
    def test_series(self, request):
        self.series.add(request.json["name"])
        return Response(200, {"slug": request.json["name"], "name": request.json["name"]})

    @route("POST", APP + "/test_runs")
    def create(self, request):
        return Response(201, headers={"Location": f"{APP}/test_runs/{uuid.uuid4()}"})

    @route("POST", RUN + "/hashes/batch")
    def hashes(self, request, run_id):
        answers = []
        for file in request.json:
            assert re.fullmatch("[0-9a-f]{64}", file["checksum"]), "a checksum is SHA-256 in lower-case hex"
            path = self._files[run_id][file["fileType"]] = self.folder / f"{file['checksum']}.apk"
            status = {"statusCode": 201} if path.exists() else {"statusCode": 412, "location": self._upload_url()}
            answers.append(file | {"uploadStatus": status})
        return Response(200, answers)

    @route("POST", RUN + "/files")
    def files(self, request, run_id):
        return Response(200, headers={"Location": self._upload_url()})

    @route("POST", "/v0.1/direct_uploads", host="files")
    def upload(self, request):
        assert self._upload_url().endswith(request.target), "the upload URL was encoded again"
        parts = {re.search(r' name="(\w+)"', headers)[1]: content for headers, content in request.parts()}
        assert list(parts) == ["relative_path", "file", "file_type"]
        assert bytes(parts["relative_path"]).endswith(b".apk")
        assert bytes(parts["file_type"]) in (b"app-file", b"test-file")
        self.keep(parts["file"])
        return Response(201)

    @route("POST", RUN + "/start")
    def start(self, request, run_id):
        """A second start is a second job, which is the worst that the real service might do."""
        options, files = request.json, self._files[run_id]
        if options["device_selection"] not in self._selections:
            return _error(400, "Unknown device selection.")
        if options.get("test_series", "master") not in self.series:
            return _error(400, "Unknown test series.")
        if not all(kind in files and files[kind].exists() for kind in ("app-file", "test-file")):
            return _error(400, "A file has not been uploaded.")
        models = self._selections[options["device_selection"]]
        accepted = [model for model in models if model.name not in self.rejects]
        pairs = options.get("test_parameters", {}).get("test_env", "").split("|")
        arguments = dict(pair.split("=", 1) for pair in pairs if pair)
        attempts = [Attempt(model) for model in accepted]
        self.accept(FarmJob(run_id, options, files["app-file"], files["test-file"], arguments, attempts))
        rejected = [self.device_id(model) for model in models if model not in accepted]
        return Response(200, {"accepted_devices": list(map(self.device_id, accepted)), "rejected_devices": rejected})

    @route("GET", RUN + "/state")
    def state(self, request, run_id):
        if not (job := self.job(run_id)):
            return Response(200, {"message": ["Not started"], "wait_time": 1, "exit_code": None})
        if (phase := self.advance(job)) != "ended":
            message = "Waiting for devices" if phase == "queued" else f"Running on {len(job.attempts)} devices"
            return Response(200, {"message": [message], "wait_time": 1, "exit_code": None})
        outputs = [attempt.output for attempt in job.attempts]
        exit_code = 2 if None in outputs else int(any(output.crashed for output in outputs))
        exit_code = exit_code if self.exit_code is None else self.exit_code
        return Response(200, {"message": ["Done!"], "wait_time": None, "exit_code": exit_code})

    @route("GET", RUN)
    def summary(self, request, run_id):
        job = self.job(run_id)
        return Response(200, {"id": run_id, "stats": {"devices": len(job.attempts) if job else 0}})

    @route("PUT", RUN + "/stop")
    def stop(self, request, run_id):
        if not (job := self.job(run_id)):
            return _error(404, "The test run has not started.")
        job.cancelled = not job.ended
        return Response(200, {"id": run_id})

    @route("GET", RUN + "/report")
    def report(self, request, run_id):
        job = self.job(run_id)
        if not (job and job.ended) or job.cancelled:
            return _error(404, "There is no report.")
        ran = [attempt for attempt in reversed(job.attempts) if attempt.output]
        counts = "os filesize totalDeviceMinutes devices_not_runned failed skipped passed total step_count"
        counts += " devices_finished devices_failed devices_skipped"
        report = dict.fromkeys(("app_upload_id", "id", "date", "date_finished", "testType", "platform"), "") | {
            "schema_version": 1,
            "revision": 1,
            "features": [],
            "stats": dict.fromkeys(counts.split(), 0) | {"devices": len(job.attempts)},
            "finished_device_snapshots": [self._snapshot(attempt) for attempt in ran],
            "device_logs": [
                {"device_snapshot_id": self._snapshot(attempt)}
                | {key: f"{self.files_url}/logs/{attempt.id}/{key}?sig={self.signature}%0A" for key in self.log_keys}
                for attempt in ran
            ],
            "snapshot_fatal_errors": [
                {"device_snapshot_id": self._snapshot(attempt), "error_title": "The device went offline"}
                for attempt in job.attempts
                if not attempt.output
            ],
        }
        return Response(200, report)

    @route("GET", r"/logs/(\w+)/(\w+)", host="files")
    def log(self, request, attempt_id, key):
        assert request.target.endswith(f"?sig={self.signature}%0A"), "the log URL was encoded again"
        output = next(attempt.output for attempt in self.executions if attempt.id == attempt_id)
        return self.serve_log(request, output.logcat() if key == "device_log" else output.instrumentation)

    def _upload_url(self):
        return f"{self.files_url}/v0.1/direct_uploads?token={self.signature}%0A%3D"

    def _snapshot(self, attempt):
        return _configuration_id(attempt.model) if self.snapshots_match else attempt.id

    def _configuration(self, model):
        return {
            "id": _configuration_id(model),
            "name": f"{model.maker} {model.name} Android {model.release}",
            "os": model.release,
            "osName": f"Android {model.release}",
            "model": {
                "name": f"{model.maker} {model.name}",
                "manufacturer": model.maker,
                "formFactor": "phone",
                "memory": {"formattedSize": "8 GB"},
                "platform": "android",
            },
        }


def _configuration_id(model):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, model.name))
