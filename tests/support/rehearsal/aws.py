"""AWS Device Farm, with S3 as the files host and as much of STS as a web identity needs."""

import functools
import hashlib
import secrets
import time
import uuid
import zipfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl

from dgcloud.schema.apks import APP_PACKAGE, TEST_PACKAGE
from tests.support import needs
from tests.support.phone.output import PhoneOutput
from tests.support.rehearsal import aws_host, aws_protocol
from tests.support.rehearsal.adbd_android import Android
from tests.support.rehearsal.farm import Attempt, FarmJob, Rehearsal, route
from tests.support.rehearsal.server import Response

ARN = "arn:aws:devicefarm:us-west-2:111122223333"
PROJECT = f"{ARN}:project:{uuid.UUID(int=1)}"
ROLE = "arn:aws:iam::111122223333:role/bench"
_SUFFIXES = {
    "ANDROID_APP": ".apk",
    "INSTRUMENTATION_TEST_PACKAGE": ".apk",
    "INSTRUMENTATION_TEST_SPEC": ".yml",
    "EXTERNAL_DATA": ".zip",
}
_ROLE_REPLY = """<AssumeRoleWithWebIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">
<AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>{}</AccessKeyId><SecretAccessKey>{}</SecretAccessKey>
<SessionToken>{}</SessionToken><Expiration>{}</Expiration></Credentials></AssumeRoleWithWebIdentityResult>
</AssumeRoleWithWebIdentityResponse>"""


def error(kind, message=""):
    return Response(400, {"__type": f"com.amazonaws.devicefarm#{kind}", "message": message})


def operation(name):
    """Marks a method as an operation's handler; it gets the request's fields."""

    def mark(handler):
        handler.operation = name
        return handler

    return mark


@dataclass
class Upload:
    fields: dict
    file: Path | None = None
    polls: int = 0


class AwsRehearsal(Rehearsal):
    """Also settable: `page_size`, `projects` (ARN -> name), `stored` (ARN -> Upload), `refuses` (an upload's type),
    `unlisted_turns` (how many listings miss a new run), `unique_names`, and `role_secs` (a role's keys' life).
    """

    farm = "aws"

    def __init__(self, phone=None, **options):
        super().__init__(phone, **options)
        self.key_id = f"REHEARSAL{secrets.token_hex(6).upper()}"
        self.keys = {self.key_id: (self.token, None)}
        self.identity_token = f"identity-{secrets.token_hex(12)}"
        self.projects = {f"{ARN}:project:{uuid.UUID(int=2)}": "bench-ios", PROJECT: "bench"}
        self.page_size, self.stored, self.refuses = 2, {}, None
        self.unlisted_turns, self.unique_names, self.role_secs = 0, False, 3600
        self.hosts = {}
        """By an attempt's id: what its test host left."""
        self._operations = {
            method.operation: getattr(self, name)
            for name, method in vars(AwsRehearsal).items()
            if hasattr(method, "operation")
        }

    def __enter__(self):
        needs.programs("bash", "timeout")
        super().__enter__()
        aws_host.PhoneLink.install_adb(self.folder)
        return self

    @property
    def secrets(self):
        keys = [secret for key_id, pair in self.keys.items() for secret in (key_id, *pair) if secret]
        return [*super().secrets, *keys, self.identity_token, f"{self.files_url}/s3/"]

    def variables(self):
        names = ("DGCLOUD_AWS_ENDPOINT", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
        return dict(zip(names, (self.url, self.key_id, self.token), strict=True))

    def settings_toml(self):
        return '[farms.aws]\nproject = "bench"\nparallel_devices = 50\n'

    def device_id(self, model):
        return f"{_device(model)['name']}:{model.release}"

    def screen(self, request):
        if request.route == "assume_role":
            return None
        kind = aws_protocol.signing_error(request, self.keys)
        return kind and error(kind, "The request's signature or security token is invalid.")

    def _handler(self, request):
        if request.host != "api" or request.path != "/":
            return super()._handler(request)
        name = request.headers["X-Amz-Target"].removeprefix("DeviceFarm_20150623.")
        request.route = self._operations[name].__name__
        return functools.partial(self._call, name, request)

    def _call(self, name, request):
        assert (request.method, request.headers["Content-Type"]) == ("POST", "application/x-amz-json-1.1")
        aws_protocol.check_request(name, request.json)
        reply = self._operations[name](**request.json)
        if isinstance(reply, Response):
            return reply
        aws_protocol.check_reply(name, reply)
        return Response(200, reply, {"Content-Type": "application/x-amz-json-1.1"})

    def _page(self, key, items, nextToken=None):
        start = int(nextToken.removeprefix("page")) if nextToken else 0
        end = start + self.page_size
        return {key: items[start:end]} | ({"nextToken": f"page{end}"} if end < len(items) else {})

    def _presigned(self, path):
        return f"{self.files_url}/s3/{path}?X-Amz-Expires=86400&X-Amz-Signature={self.signature}"

    @route("POST", "/sts/?")
    def assume_role(self, request):
        form = dict(parse_qsl(request.body.decode()))
        if (form["RoleArn"], form["WebIdentityToken"]) != (ROLE, self.identity_token):
            refusal = "<Error><Code>AccessDenied</Code><Message>Not authorized</Message></Error>"
            return Response(403, f"<ErrorResponse>{refusal}</ErrorResponse>")
        key_id = f"ROLE{secrets.token_hex(8).upper()}"
        self.keys[key_id] = (f"role-{secrets.token_hex(12)}", f"session/{secrets.token_hex(12)}+=")
        expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + self.role_secs))
        return Response(200, _ROLE_REPLY.format(key_id, *self.keys[key_id], expiry))

    @operation("ListProjects")
    def list_projects(self, **page):
        return self._page("projects", [{"arn": arn, "name": name} for arn, name in self.projects.items()], **page)

    @operation("GetProject")
    def get_project(self, arn):
        if arn not in self.projects:
            return error("NotFoundException", "No such project.")
        return {"project": {"arn": arn, "name": self.projects[arn]}}

    @operation("ListDevices")
    def catalogue(self, filters=(), **page):
        assert list(filters) in ([], [{"attribute": "PLATFORM", "operator": "EQUALS", "values": ["ANDROID"]}])
        iphone = {"arn": f"{ARN}:device:{'F' * 32}", "name": "Apple iPhone 16", "platform": "IOS", "os": "18.0"}
        phones = [_device(model) | {"cpu": {"architecture": self.abi}} for model in self.models]
        return self._page("devices", [*([] if filters else [iphone]), *phones], **page)

    @operation("CreateUpload")
    def create_upload(self, projectArn, name, type, contentType=None):
        assert projectArn in self.projects and "/" not in name and name.endswith(_SUFFIXES[type])
        upload_id = uuid.uuid4()
        fields = {"arn": f"{ARN}:upload:{upload_id}", "name": name, "type": type, "status": "INITIALIZED"}
        fields |= {"created": time.time(), "url": self._presigned(f"uploads/{upload_id}")}
        self.stored[fields["arn"]] = Upload(fields | ({"contentType": contentType} if contentType else {}))
        return {"upload": fields}

    @route("PUT", "/s3/uploads/([^/]+)", host="files")
    def upload(self, request, upload_id):
        upload = self.stored[f"{ARN}:upload:{upload_id}"]
        if not request.headers["Content-Length"]:
            return Response(501, "<Error><Code>NotImplemented</Code></Error>")
        is_signed = request.query["X-Amz-Signature"] == self.signature
        if not is_signed or request.headers["Content-Type"] != upload.fields.get("contentType"):
            return Response(403, "<Error><Code>SignatureDoesNotMatch</Code></Error>")
        upload.file, upload.fields["status"] = self.keep(request.body), "PROCESSING"
        return Response(200)

    @operation("GetUpload")
    def get_upload(self, arn):
        upload = self.stored[arn]
        upload.polls += 1
        if upload.file and upload.fields["type"] == self.refuses:
            metadata = '{"errorCode":"APP_UNZIP_FAILED"}'
            upload.fields |= {"status": "FAILED", "message": "We could not open your file.", "metadata": metadata}
        elif upload.file and upload.polls >= self.polls:
            upload.fields["status"] = "SUCCEEDED"
        return {"upload": dict(upload.fields)}

    @operation("ListUploads")
    def list_uploads(self, arn, type, **page):
        uploads = [dict(upload.fields) for upload in self.stored.copy().values() if upload.fields["type"] == type]
        return self._page("uploads", uploads, **page)

    @operation("ScheduleRun")
    def start(self, **run):
        if self.unique_names and any(job.request["name"] == run["name"] for job in self.jobs):
            return error("IdempotencyException", "An entity with the same name already exists.")
        arns = (run["appArn"], run["test"]["testPackageArn"], run["test"]["testSpecArn"])
        app, test, spec = uploads = [self.stored[arn] for arn in arns]
        assert [upload.fields["type"] for upload in uploads] == list(_SUFFIXES)[:3]
        assert all(upload.fields["status"] == "SUCCEEDED" for upload in uploads), "an upload is not ready"
        assert run["projectArn"] in self.projects and run["test"]["type"] == "INSTRUMENTATION"
        assert 5 <= run["executionConfiguration"]["jobTimeoutMinutes"] <= 150
        variables = _variables(run)
        assert not any(name.startswith("DEVICEFARM_") for name in variables)
        aws_host.read_spec(spec.file.read_text())
        selection = run["deviceSelectionConfiguration"]
        (chosen,) = selection["filters"]
        assert (chosen["attribute"], chosen["operator"]) == ("ARN", "IN")
        models = [model for model in self.models if _device(model)["arn"] in chosen["values"]]
        if not models:
            return error("ArgumentException", "No device matches the filters.")
        attempts = [Attempt(model) for model in models[: selection["maxDevices"]]]
        job = self.accept(FarmJob(f"{ARN}:run:{uuid.uuid4()}", run, app.file, test.file, {}, attempts))
        return {"run": self._run(job, "queued")}

    @operation("ListRuns")
    def list_builds(self, arn, **page):
        """Oldest first, so that a new run is on the last page."""
        self.unlisted_turns -= "nextToken" not in page
        jobs = self.jobs[:-1] if self.unlisted_turns >= 0 else self.jobs
        return self._page("runs", [self._run(job, _phase(job)) for job in jobs], **page)

    @operation("GetRun")
    def state(self, arn):
        if not (job := self.job(arn)):
            return error("NotFoundException", "No such run.")
        return {"run": self._run(job, self.advance(job))}

    @operation("ListJobs")
    def list_jobs(self, arn, **page):
        job = self.job(arn)
        status = "PENDING_DEVICE" if self.stuck and not job.ended else _STATUSES[_phase(job)]
        jobs = [
            {"arn": f"{ARN}:job:{attempt.id}", "device": _device(attempt.model), "status": status}
            | self._result(job, attempt)
            for attempt in job.attempts
        ]
        return self._page("jobs", jobs, **page)

    @operation("ListArtifacts")
    def list_artifacts(self, arn, type, **page):
        attempt_id = arn.rpartition(":")[2]
        kinds = {"FILE": ["TESTSPEC_OUTPUT", "DEVICE_LOG", "CUSTOMER_ARTIFACT"], "LOG": ["MESSAGE_LOG"]}[type]
        artifacts = [
            {"name": "../Output", "type": kind, "extension": "txt", "url": self._presigned(f"{attempt_id}/{kind}")}
            for kind in (kinds if attempt_id in self.hosts else ())
        ]
        return self._page("artifacts", artifacts, **page)

    @route("GET", "/s3/([^/]+)/([A-Z_]+)", host="files")
    def log(self, request, attempt_id, kind):
        assert request.query["X-Amz-Signature"] == self.signature
        host = self.hosts[attempt_id]
        output = next(attempt.output for attempt in self.executions if attempt.id == attempt_id)
        contents = {"TESTSPEC_OUTPUT": host.console, "DEVICE_LOG": output.logcat(), "CUSTOMER_ARTIFACT": host.archive}
        return self.serve_log(request, contents[kind])

    @operation("StopRun")
    def stop(self, arn):
        job = self.job(arn)
        if job.ended:
            return error("ArgumentException", "The run has already completed.")
        job.cancelled = True
        return {"run": self._run(job, _phase(job)) | {"status": "STOPPING"}}

    def _run(self, job, phase):
        results = {self._result(job, attempt)["result"] for attempt in job.attempts}
        worst = next(name for name in ("PENDING", "STOPPED", "ERRORED", "FAILED", "PASSED") if name in results)
        url = f"https://us-west-2.console.aws.amazon.com/devicefarm/home#/runs/{job.id.rpartition(':')[2]}"
        return {"arn": job.id, "name": job.request["name"], "status": _STATUSES[phase], "result": worst, "webUrl": url}

    def _result(self, job, attempt):
        if not job.ended:
            return {"result": "PENDING"}
        if job.cancelled:
            return {"result": "STOPPED"}
        if attempt.id not in self.hosts:
            return {"result": "ERRORED", "message": "Failed to set up the device."}
        return {"result": "PASSED" if self.hosts[attempt.id].passed else "FAILED"}

    def _execute(self, job, model):
        """Only what the test spec's commands do reaches the phone."""
        if self.broken[model.name] > 0:
            self.broken[model.name] -= 1
            return None
        attempt = next(attempt for attempt in job.attempts if attempt.model == model)
        android = Android(self, model, serial=f"UDID{attempt.id}")
        android.installed = {APP_PACKAGE: job.app, TEST_PACKAGE: job.test}
        if extra_data := job.request["configuration"].get("extraDataPackageArn"):
            upload = self.stored[extra_data]
            assert (upload.fields["type"], upload.fields["status"]) == ("EXTERNAL_DATA", "SUCCEEDED")
            with zipfile.ZipFile(upload.file) as archive:
                android.files |= {f"/sdcard/{name}": archive.read(name) for name in archive.namelist()}
        spec = self.stored[job.request["test"]["testSpecArn"]].file.read_text()
        with aws_host.PhoneLink(self, android) as link:
            self.hosts[attempt.id] = aws_host.run_spec(spec, android.serial, _variables(job.request) | link.variables)
        return attempt.output or PhoneOutput()

    def execute(self, android, arguments):
        """The phone's `am instrument`."""
        job, attempt = next(
            (job, attempt) for job in self.jobs for attempt in job.attempts if android.serial.endswith(attempt.id)
        )
        job.arguments = {name: value for name, value in arguments.items() if name != "class"}
        job.pushed = android.storage.readable(self)
        attempt.output = super()._execute(job, android.model)
        return attempt.output


_STATUSES = {"queued": "SCHEDULING", "running": "RUNNING", "ended": "COMPLETED"}


def _phase(job):
    if job.ended:
        return "ended"
    return "queued" if job.polls <= 1 else "running"


def _variables(run):
    return {pair["name"]: pair["value"] for pair in run["configuration"].get("environmentVariables", ())}


def _device(model):
    return {
        "arn": f"arn:aws:devicefarm:us-west-2::device:{hashlib.md5(repr(model).encode()).hexdigest().upper()}",
        "name": f"{model.maker} {model.name}",
        "manufacturer": model.maker,
        "model": f"{model.maker} {model.name}",
        "platform": "ANDROID",
        "os": model.release,
        "formFactor": "PHONE",
        "type": "PHYSICAL",
        "fleetType": "PUBLIC",
        "cpu": {"architecture": "arm64-v8a"},
        "memory": 128_000_000_000,
        "availability": "HIGHLY_AVAILABLE",
    }
