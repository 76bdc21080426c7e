"""What the rehearsal farms have in common: two hosts, uploaded APKs, jobs, and a phone to run them on."""

import functools
import hashlib
import re
import secrets
import subprocess
import tempfile
import threading
import time
import traceback
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

from dgcloud import atomic
from tests.support.phone.output import PhoneOutput
from tests.support.rehearsal.server import Response, Server, make_certificate


@dataclass(frozen=True)
class Model:
    name: str
    codename: str
    sdk: int
    release: str

    @property
    def maker(self):
        return "Samsung" if self.name.startswith("Galaxy") else "Google"


_PIXELS = (
    Model("Pixel 8", "shiba", 34, "14"),
    Model("Pixel 9", "tokay", 35, "15"),
    Model("Pixel 7", "panther", 33, "13"),
    Model("Pixel 7 Pro", "cheetah", 33, "13"),
    Model("Galaxy S24", "SC-51E", 34, "14"),
)


@dataclass
class Attempt:
    """One device's turn in a job."""

    model: Model
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    output: PhoneOutput | None = None
    """None until the job ends, and for good after an infrastructure error or a cancellation."""


@dataclass
class FarmJob:
    id: str
    request: dict
    app: Path
    test: Path | None
    arguments: dict
    attempts: list[Attempt]
    loops: list[int] = field(default_factory=list)
    pushed: dict = field(default_factory=dict)
    """By its path on the phone, each file that the farm puts there."""
    polls: int = 0
    cancelled: bool = False
    ended: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)


def route(method, pattern, host="api"):
    """Marks a method as a handler; it gets the request and the pattern's groups."""

    def mark(handler):
        handler.route = (host, method, re.compile(pattern))
        return handler

    return mark


class Rehearsal:
    """A context manager. It fails the test on leaving if a client broke the farm's rules.

    `phone=None` accepts jobs and runs nothing; `verify` checks APKs with apksigner. `abi` is what the catalogue
    states: by default that of a phone which executes APKs, and else a real phone's. Tests may set:
    `intercept(request, proceed)` to answer in the farm's place, `without` (routes that do not exist),
    `stuck` (jobs stay queued), `late_logs` (404s before each log), and `broken` (device name ->
    how many of its turns end in an infrastructure error).
    """

    farm: str

    def __init__(self, phone=None, *, devices=8, latency_secs=0.0, tls=False, verify=False, polls=2, abi=None):
        executing = getattr(phone, "_phone", phone)  # A ReplayPhone wraps it.
        self.abi = abi or getattr(executing, "abi", "arm64-v8a")
        self.phone, self.latency_secs, self.tls, self.verify, self.polls = phone, latency_secs, tls, verify, polls
        extras = (Model(f"Phone {number}", f"phone{number}", 34, "14") for number in range(len(_PIXELS), devices))
        self.models = [*_PIXELS, *extras][:devices]
        self.token = f"secret-{secrets.token_hex(12)}"
        self.signature = f"signed-{secrets.token_hex(12)}"
        self.jobs, self.requests, self.uploads, self.violations = [], [], [], []
        self.intercept = lambda request, proceed: proceed()
        self.without, self.stuck, self.late_logs, self.broken = set(), False, 0, Counter()
        self._log_requests = Counter()
        self._routes = [getattr(self, name) for name in dir(type(self)) if hasattr(getattr(type(self), name), "route")]

    def __enter__(self):
        self._scratch = tempfile.TemporaryDirectory(prefix="rehearsal-")
        self.folder = Path(self._scratch.name)
        self.certificate = make_certificate(self.folder / "certificate.pem") if self.tls else None
        self._servers = [Server(host, self._answer, self.certificate) for host in ("api", "files")]
        self.url, self.files_url = (server.url for server in self._servers)
        return self

    def __exit__(self, *error):
        for server in self._servers:
            server.stop()
        self._scratch.cleanup()
        assert not self.violations, "\n".join(self.violations)

    @property
    def environ(self):
        return self.variables() | ({"SSL_CERT_FILE": str(self.certificate)} if self.tls else {})

    @property
    def secrets(self):
        """What must turn up in no output and no file."""
        return [self.token, self.signature]

    @property
    def executions(self):
        """The devices' turns that were paid for."""
        return [attempt for job in self.jobs for attempt in job.attempts]

    def calls(self, name):
        return [request for request in self.requests if request.route == name]

    def device_ids(self, devices=2):
        return [self.device_id(model) for model in self.models[:devices]]

    def config_toml(self, devices=2):
        listed = ", ".join(f'"{device_id}"' for device_id in self.device_ids(devices))
        return f'[devices.pixel-set]\nfarm = "{self.farm}"\ndevices = [{listed}]\n\n{self.settings_toml()}'

    def variables(self):
        raise NotImplementedError

    def settings_toml(self):
        raise NotImplementedError

    def device_id(self, model):
        raise NotImplementedError

    def screen(self, request):
        """A refusal for a request to the API host that has bad credentials, else None."""
        raise NotImplementedError

    def check(self, request, response):
        """Compares an exchange with the vendor's specification, where there is one."""

    def keep(self, content):
        """Stores an uploaded file."""
        self.uploads.append(path := self.on_disk(content))
        return path

    def on_disk(self, content):
        """Named by its SHA-256."""
        path = self.folder / f"{hashlib.sha256(content).hexdigest()}.apk"
        if not path.exists():
            atomic.write(path, content, durable=False)
        return path

    def accept(self, job):
        if self.verify:
            signers = {_signers(apk.name, apk) for apk in (job.app, job.test) if apk}
            assert len(signers) == 1, "the APKs are signed with different keys"
        self.jobs.append(job)
        return job

    def job(self, job_id):
        return next((job for job in self.jobs if job.id == job_id), None)

    def advance(self, job):
        """Counts a poll, and gives the job's phase. The poll that ends it waits for the phone."""
        with job.lock:
            job.polls += 1
            if not job.ended and (job.cancelled or (job.polls > self.polls and not self.stuck)):
                for attempt in job.attempts if not job.cancelled else []:
                    attempt.output = self._execute(job, attempt.model)
                job.ended = True
                self.publish(job)
        return "ended" if job.ended else "queued" if job.polls == 1 or self.stuck else "running"

    def publish(self, job):
        """Called once, when the job has ended."""

    def serve_log(self, request, text):
        self._log_requests[request.path] += 1
        if self._log_requests[request.path] <= self.late_logs:
            return Response(404, "<html><body>No such log</body></html>")
        return Response(200, text, {"Content-Type": "text/plain"})

    def _execute(self, job, model):
        if self.broken[model.name] > 0:
            self.broken[model.name] -= 1
            return None
        if self.phone is None:
            return PhoneOutput()
        options = {"device": model.name} | ({"pushed": job.pushed} if job.pushed else {})
        if job.test:
            return self.phone.instrument(job.app, job.test, job.arguments, **options)
        loops = [self.phone.game_loop(job.app, loop, **options) for loop in job.loops]
        return LoopsOutput(
            entries=[entry for loop in loops for entry in loop.entries],
            crashed=any(loop.crashed for loop in loops),
            files=dict(zip(job.loops, (loop.records_file for loop in loops), strict=True)),
        )

    def _answer(self, request):
        handler = self._handler(request)
        self.requests.append(request if isinstance(request.body, bytes) else replace(request, body=b""))
        if request.host == "files" and (
            request.headers["Authorization"] or self.token in f"{request.headers}{request.target}"
        ):
            self.violations.append(f"credentials reached the files host with {request.method} {request.path}")
        time.sleep(self.latency_secs)
        try:
            return self.intercept(request, lambda: self._proceed(request, handler))
        except Exception:
            self.violations.append(f"{request.method} {request.path}: {traceback.format_exc()}")
            return Response(400, {"message": "The rehearsal farm could not make sense of this request."})

    def _handler(self, request):
        for handler in self._routes:
            host, method, pattern = handler.route
            if (host, method) == (request.host, request.method) and (found := pattern.fullmatch(request.path)):
                request.route = handler.__name__
                return functools.partial(handler, request, *map(unquote, found.groups()))
        return None

    def _proceed(self, request, handler):
        if request.host == "api" and (refusal := self.screen(request)):
            return refusal
        if handler is None or request.route in self.without:
            return Response(404, {"message": "No such route."})
        response = handler()
        self.check(request, response)
        return response


@dataclass
class LoopsOutput(PhoneOutput):
    files: dict[int, str] = field(default_factory=dict)


_verified = {}


def _signers(sha256, apk):
    """Both a v1 and a v2 signature must hold; apksigner checks v1 only when asked about an old Android."""
    if sha256 not in _verified:
        command = ["apksigner", "verify", "--verbose", "--print-certs", "--min-sdk-version", "21", str(apk)]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        for scheme in ("v1", "v2"):
            assert re.search(rf"using {scheme} scheme .*: true", done.stdout), f"no {scheme} signature"
        _verified[sha256] = frozenset(re.findall(r"certificate SHA-256 digest: (\w+)", done.stdout))
    return _verified[sha256]
