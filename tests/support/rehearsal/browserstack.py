"""BrowserStack's Espresso v2 API. Its logs need credentials, and device logs redirect to the files host."""

import base64
import re
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime

from tests.support.rehearsal.farm import Attempt, FarmJob, Rehearsal, route
from tests.support.rehearsal.server import Response

ESPRESSO = "/app-automate/espresso/v2"
QUEUE_FULL = Response(422, {"message": "[BROWSERSTACK_ALL_PARALLELS_IN_USE] All parallel tests are in use."})
_LOGS = "/app-automate/espresso/builds/[^/]+/sessions/tests/([^/]+)"
_LONGEST_QUEUE_SECS = 15 * 60


@dataclass(frozen=True)
class _Turn:
    begins_secs: float
    ends_secs: float
    dropped: bool = False


class BrowserStackRehearsal(Rehearsal):
    """Also settable: `parallels`, `team_parallels`, `echoes_request` (in `input_capabilities`), `stored` (clear it
    to delete), and `dropped_status` (BrowserStack does not say what it calls a session that queued too long).
    """

    farm = "browserstack"

    def __init__(self, phone=None, **options):
        super().__init__(phone, **options)
        self.user = f"user-{secrets.token_hex(6)}"
        self.parallels, self.echoes_request, self.stored = 50, True, {}
        self.team_parallels, self.dropped_status = None, "skipped"
        self._clock, self._turns = None, {}

    def keep_time(self, clock, session_secs, others_secs=0):
        """From now on sessions last that long and wait for a free slot. Other users hold all for `others_secs`."""
        self._clock, self._session_secs = clock, session_secs
        self._slots_free_secs = [clock.now_secs() + others_secs] * (self.team_parallels or self.parallels)

    @property
    def dropped(self):
        """The sessions that queued too long."""
        return [attempt for attempt in self.executions if self._is_dropped(attempt)]

    def advance(self, job):
        if self._clock and not job.cancelled:
            now_secs = self._clock.now_secs()
            turns = [self._turns[attempt.id] for attempt in job.attempts]
            if now_secs < min(turn.begins_secs for turn in turns):
                return "queued"
            if now_secs < max(turn.ends_secs for turn in turns):
                return "running"
        return super().advance(job)

    @property
    def secrets(self):
        return [*super().secrets, self._basic]

    @property
    def _basic(self):
        return base64.b64encode(f"{self.user}:{self.token}".encode()).decode()

    def variables(self):
        names = ("DGCLOUD_BROWSERSTACK_ENDPOINT", "BROWSERSTACK_USERNAME", "BROWSERSTACK_ACCESS_KEY")
        return dict(zip(names, (self.url, self.user, self.token), strict=True))

    def settings_toml(self):
        return '[farms.browserstack]\nproject = "bench"\n'

    def device_id(self, model):
        return f"{model.maker} {model.name}-{model.release}.0"

    def screen(self, request):
        if request.headers["Authorization"] != f"Basic {self._basic}":
            return Response(401, "<html><body>HTTP Basic: Access denied.</body></html>", {"Content-Type": "text/html"})
        return None

    @route("GET", "/app-automate/devices.json")
    def catalogue(self, request):
        iphone = {"os": "ios", "os_version": "18", "device": "iPhone 16", "realMobile": True}
        return Response(200, [iphone, *(_device(model) | {"realMobile": True} for model in self.models)])

    @route("GET", "/app-automate/plan.json")
    def plan(self, request):
        limits = {"parallel_sessions_max_allowed": self.parallels, "queued_sessions_max_allowed": self._queue}
        limits["team_parallel_sessions_max_allowed"] = self.team_parallels or self.parallels
        return Response(200, {"automate_plan": "App Automate", **limits})

    @route("POST", ESPRESSO + "/(app|test-suite)")
    def upload(self, request, kind):
        parts = {re.search(r' name="(\w+)"', headers)[1]: (headers, content) for headers, content in request.parts()}
        assert re.search(r'filename="[^".]+\.apk"', parts["file"][0]), "a file's name has one dot"
        custom_id = bytes(parts["custom_id"][1]).decode()
        assert re.fullmatch(r"[\w.-]{1,100}", custom_id)
        url = f"bs://{secrets.token_hex(20)}"
        upload = {f"{kind.replace('-', '_')}_url": url, "custom_id": custom_id}
        upload["uploaded_at"] = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"
        self.stored[url] = kind, self.keep(parts["file"][1]), upload
        return Response(200, dict(upload))

    @route("GET", ESPRESSO + "/(app|test-suite)s")
    def list_uploads(self, request, kind):
        uploads = [dict(upload) for its_kind, _, upload in self.stored.copy().values() if its_kind == kind]
        return Response(200, {f"{kind.replace('-', '_')}s": uploads})

    @route("POST", ESPRESSO + "/build")
    def start(self, request):
        build, models = request.json, {self.device_id(model): model for model in self.models}
        assert all(re.fullmatch(r"[\w.:\[\]/@&'-]+", build[key]) for key in ("project", "buildTag"))
        if not {build["app"], build["testSuite"]} <= set(self.stored):
            return Response(422, {"message": "[BROWSERSTACK_APP_DELETED] The app has been deleted."})
        if not set(build["devices"]) <= set(models):
            return Response(422, {"message": "[BROWSERSTACK_DEPRECATED_DEVICE_ERROR] That device is gone."})
        if not all(value.isalnum() for value in build["instrumentationOptions"].values()):
            return Response(422, {"message": "instrumentationOptions may hold only letters and digits."})
        busy = sum(len(job.attempts) for job in self.jobs if not (job.ended or job.cancelled))
        if busy + len(build["devices"]) > self.parallels + self._queue:
            return QUEUE_FULL
        app, test = (self.stored[build[key]][1] for key in ("app", "testSuite"))
        attempts, arguments = [Attempt(models[name]) for name in build["devices"]], build["instrumentationOptions"]
        job = self.accept(FarmJob(secrets.token_hex(20), build, app, test, arguments, attempts))
        if self._clock:
            self._turns |= {attempt.id: self._next_turn() for attempt in attempts}
        return Response(200, {"message": "Success", "build_id": job.id})

    @route("GET", ESPRESSO + "/builds")
    def list_builds(self, request):
        jobs = [job for job in reversed(self.jobs) if request.query.get("project") in (None, job.request["project"])]
        return Response(200, {"builds": [{"build_id": job.id, "start_time": "2026-12-01 10:00"} for job in jobs[:20]]})

    @route("GET", ESPRESSO + "/builds/([^/]+)")
    def state(self, request, build_id):
        if not (job := self.job(build_id)):
            return Response(404, {"error": "No such build."})
        phase = self.advance(job)
        statuses = [self._status(job, attempt) if phase == "ended" else phase for attempt in job.attempts]
        devices = [
            _device(attempt.model) | {"sessions": [{"id": attempt.id, "status": status}]}
            for attempt, status in zip(job.attempts, statuses, strict=True)
        ]
        worst = next((status for status in ("failed", "error") if status in statuses), statuses[0])
        asked = job.request if self.echoes_request else {}
        return Response(200, {"id": job.id, "status": worst, "input_capabilities": asked, "devices": devices})

    @route("GET", ESPRESSO + "/builds/([^/]+)/sessions/([^/]+)")
    def session(self, request, build_id, session_id):
        job = self.job(build_id)
        attempt = next(attempt for attempt in job.attempts if attempt.id == session_id)
        logs = f"https://api.browserstack.com/app-automate/espresso/builds/{build_id}/sessions/tests/{session_id}"
        test = {"id": session_id, "name": "benchmark", "instrumentation_log": f"{logs}/instrumentationlogs"}
        if job.request.get("deviceLogs"):
            test["device_log"] = f"{logs}/devicelogs"
        data = [{"class": "BenchmarkTest", "testcases": [test]}] if attempt.output else []
        testcases = {"count": len(data), "data": data}
        return Response(200, {"id": session_id, "status": self._status(job, attempt), "testcases": testcases})

    @route("GET", _LOGS + "/instrumentationlogs")
    def instrumentation_log(self, request, test_id):
        return self.serve_log(request, self._output(test_id).instrumentation)

    @route("GET", _LOGS + "/devicelogs")
    def device_log(self, request, test_id):
        return Response(302, headers={"Location": f"{self.files_url}/logs/{test_id}?X-Amz-Signature={self.signature}"})

    @route("GET", "/logs/([^/]+)", host="files")
    def log(self, request, test_id):
        return self.serve_log(request, self._output(test_id).logcat())

    @route("POST", "/app-automate/espresso/builds/([^/]+)/stop")
    def stop(self, request, build_id):
        job = self.job(build_id)
        if job.ended:
            return Response(422, {"message": "The build has already ended."})
        job.cancelled = True
        return Response(200, {"message": "Stopping."})

    @property
    def _queue(self):
        return max(self.parallels, 5)

    def _next_turn(self):
        now_secs = self._clock.now_secs()
        self._slots_free_secs.sort()
        begins_secs = max(now_secs, self._slots_free_secs[0])
        if begins_secs > now_secs + _LONGEST_QUEUE_SECS:
            return _Turn(now_secs + _LONGEST_QUEUE_SECS, now_secs + _LONGEST_QUEUE_SECS, dropped=True)
        self._slots_free_secs[0] = begins_secs + self._session_secs
        return _Turn(begins_secs, self._slots_free_secs[0])

    def _is_dropped(self, attempt):
        return attempt.id in self._turns and self._turns[attempt.id].dropped

    def _execute(self, job, model):
        if any(self._is_dropped(attempt) for attempt in job.attempts if attempt.model == model):
            return None
        return super()._execute(job, model)

    def _status(self, job, attempt):
        if job.cancelled:
            return "stopped"
        if self._is_dropped(attempt):
            return self.dropped_status
        if not attempt.output:
            return "error"
        return "failed" if attempt.output.crashed else "passed"

    def _output(self, test_id):
        return next(attempt.output for attempt in self.executions if attempt.id == test_id)


def _device(model):
    return {"os": "android", "os_version": f"{model.release}.0", "device": f"{model.maker} {model.name}"}
