"""What Google's two farms share: bearer tokens, a token service, and Cloud Storage."""

import base64
import hashlib
import json
import re
import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import parse_qsl

from tests.support.rehearsal.farm import Rehearsal, route
from tests.support.rehearsal.server import Response
from tests.support.rehearsal.specifications import check_discovery

PROJECT = "demo-project"
CI_TOKEN = "the-token-of-the-ci-job"
_SIGN_IN_ROUTES = ("ci_token", "grant", "impersonate")
_IDENTITIES = {
    "refresh_token": "user",
    "urn:ietf:params:oauth:grant-type:jwt-bearer": "service account",
    "urn:ietf:params:oauth:grant-type:token-exchange": "federated",
}
_STORAGE_PATH = re.compile(r"(?:/resumable)?(?:/upload)?/storage/v1/b(?:/([^/]+)/o)?")
_STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 404: "NOT_FOUND", 409: "ALREADY_EXISTS"}


def error(status, message):
    return Response(status, {"error": {"code": status, "message": message, "status": _STATUSES.get(status, "UNKNOWN")}})


@dataclass
class Stored:
    content: Path | str
    """An upload's file, or a log's text."""
    md5: str = ""
    generation: int = 1
    created: datetime = field(default_factory=lambda: datetime.now(UTC))


@dataclass
class _Session:
    bucket: str
    name: str
    size_bytes: int
    md5: str | None
    generation: str | None
    path: Path
    done: bool = False


class GoogleRehearsal(Rehearsal):
    """Also settable: `page_size`, `bytes_per_put` (the most that one request stores), `buckets`, `token_secs`,
    `uniform_buckets`, and `quota_projects` (those that have enabled the APIs and let the caller use them).
    """

    def __init__(self, phone=None, **options):
        super().__init__(phone, **options)
        self.page_size, self.bytes_per_put, self.token_secs = 1000, None, 3600
        self.buckets = {"my-bucket": PROJECT, "test-lab-demo": "google"}
        self.objects, self.sessions = {}, {}
        self.uniform_buckets, self.quota_projects = {"test-lab-demo"}, {PROJECT}
        self.valid_tokens, self.grants = {self.token: "service account"}, []

    def variables(self):
        return {"DGCLOUD_GOOGLE_ENDPOINT": self.url, "CLOUDSDK_AUTH_ACCESS_TOKEN": self.token}

    def settings_toml(self):
        return f'[farms.{self.farm}]\nproject = "{PROJECT}"\n'

    def screen(self, request):
        if request.route in ("ci_token", "grant"):
            return None
        identity = self.valid_tokens.get((request.headers["Authorization"] or "").removeprefix("Bearer "))
        if not identity and request.route != "put":  # An upload's address is its own credential.
            return error(401, "Request had invalid authentication credentials.")
        quota_project = request.headers["X-Goog-User-Project"]
        if storage := _STORAGE_PATH.match(request.path):
            return self._screen_storage(identity, quota_project, bucket=storage[1])
        if identity == "user" and not quota_project:
            return error(403, "This API needs a quota project with end user credentials.")
        if quota_project and quota_project not in self.quota_projects:
            return error(403, f"This API is not enabled in project {quota_project}.")
        return None

    def _screen_storage(self, identity, quota_project, bucket):
        if quota_project:  # Storage bills the request to that project, and this one is on the free plan.
            return error(403, "The billing account for the owning project is disabled in state absent")
        if identity == "federated" and bucket in self.buckets and bucket not in self.uniform_buckets:
            return error(412, "This type of token requires that Uniform Bucket Level Access be enabled.")
        return None

    def check(self, request, response):
        if request.route not in (*_SIGN_IN_ROUTES, "put"):
            check_discovery(request, response)

    def stored(self, uri):
        bucket, _, name = uri.removeprefix("gs://").partition("/")
        return self.objects.get((bucket, name))

    def write(self, uri, text):
        bucket, _, name = uri.removeprefix("gs://").partition("/")
        assert (bucket, name) not in self.objects, f"{uri} is written twice"
        self.objects[bucket, name] = Stored(text)

    def page(self, request, key, items):
        start = int(request.query.get("pageToken", 0))
        more = {"nextPageToken": str(start + self.page_size)} if start + self.page_size < len(items) else {}
        return Response(200, {key: items[start : start + self.page_size], **more} if items else {})

    @route("POST", "/token")
    def grant(self, request):
        """Stands for both OAuth's token service and the one for workload identity."""
        self.grants.append(dict(parse_qsl(request.body.decode())))
        token = f"{self.token}-{len(self.grants)}"
        self.valid_tokens[token] = _IDENTITIES[self.grants[-1]["grant_type"]]
        return Response(200, {"access_token": token, "expires_in": self.token_secs, "token_type": "Bearer"})

    @route("GET", "/ci-token")
    def ci_token(self, request):
        """Stands for the CI system's own identity service."""
        return Response(200, {"value": CI_TOKEN})

    @route("POST", "/v1/projects/-/serviceAccounts/[^/]+:generateAccessToken")
    def impersonate(self, request):
        token = f"{self.token}-impersonated"
        self.valid_tokens[token] = "service account"
        expiry = datetime.now(UTC) + timedelta(seconds=self.token_secs)
        return Response(200, {"accessToken": token, "expireTime": f"{expiry:%Y-%m-%dT%H:%M:%SZ}"})

    @route("GET", "/storage/v1/b")
    def list_buckets(self, request):
        owned = [name for name, project in self.buckets.items() if project == request.query["project"]]
        return self.page(
            request, "items", [{"name": name} for name in owned if name.startswith(request.query["prefix"])]
        )

    @route("POST", "/storage/v1/b")
    def create_bucket(self, request):
        if request.json["name"] in self.buckets:
            return error(409, "The requested bucket name is not available.")
        self.buckets[request.json["name"]] = request.query["project"]
        if request.json.get("iamConfiguration", {}).get("uniformBucketLevelAccess", {}).get("enabled"):
            self.uniform_buckets.add(request.json["name"])
        return Response(200, {"name": request.json["name"]})

    @route("GET", "/storage/v1/b/([^/]+)")
    def bucket(self, request, name):
        return Response(200, {"name": name}) if name in self.buckets else error(404, "No such bucket.")

    @route("GET", "/storage/v1/b/([^/]+)/o")
    def list_objects(self, request, bucket):
        names = [name for where, name in sorted(self.objects) if where == bucket]
        listed = [self._metadata(bucket, name) for name in names if name.startswith(request.query.get("prefix", ""))]
        return self.page(request, "items", listed)

    @route("GET", "/storage/v1/b/([^/]+)/o/([^/]+)")
    def object(self, request, bucket, name):
        if (bucket, name) not in self.objects:
            return error(404, "No such object.")
        if request.query.get("alt") == "media":
            return self.serve_log(request, self.objects[bucket, name].content)
        return Response(200, self._metadata(bucket, name))

    @route("POST", "(?:/resumable)?/upload/storage/v1/b/([^/]+)/o")
    def begin_upload(self, request, bucket):
        if bucket not in self.buckets:
            return error(404, "The specified bucket does not exist.")
        name, kind = request.query["name"], request.query["uploadType"]
        if kind != "resumable":
            return self._store(bucket, name, request.body if kind == "media" else list(request.parts())[1][1])
        upload_id = f"{self.signature}-{secrets.token_hex(4)}"
        size_bytes, md5 = (
            int(request.headers["X-Upload-Content-Length"]),
            json.loads(request.body or "{}").get("md5Hash"),
        )
        session = _Session(
            bucket, name, size_bytes, md5, request.query.get("ifGenerationMatch"), self.folder / upload_id
        )
        self.sessions[upload_id] = session
        return Response(
            200, headers={"Location": f"{self.url}{request.path}?uploadType=resumable&upload_id={upload_id}"}
        )

    @route("PUT", "(?:/resumable)?/upload/storage/v1/b/[^/]+/o")
    def put(self, request):
        if not (session := self.sessions.get(request.query["upload_id"])):
            return error(410, "The upload has expired.")
        if session.done:
            return Response(200, self._metadata(session.bucket, session.name))
        first, last, total = re.fullmatch(r"bytes (?:(\d+)-(\d+)|\*)/(\d+)", request.headers["Content-Range"]).groups()
        assert int(total) == session.size_bytes
        with session.path.open("ab") as file:
            if first is not None:
                assert (int(first), int(last) + 1) == (file.tell(), file.tell() + len(request.body)), "a wrong range"
                file.write(memoryview(request.body)[: self.bytes_per_put])
            stored_bytes = file.tell()
        if stored_bytes < session.size_bytes:
            return Response(308, headers={"Range": f"bytes=0-{stored_bytes - 1}"} if stored_bytes else {})
        present = self.objects.get((session.bucket, session.name))
        if session.generation not in (None, str(present.generation if present else 0)):
            return error(412, "A precondition did not hold.")
        response = self._store(session.bucket, session.name, session.path.read_bytes(), session.md5)
        session.done = response.status == 200
        session.path.unlink()
        return response

    def _store(self, bucket, name, content, promised_md5=None):
        md5 = base64.b64encode(hashlib.md5(content).digest()).decode()
        if promised_md5 not in (None, md5):
            return error(400, "Provided MD5 hash doesn't match calculated MD5 hash.")
        earlier = self.objects.get((bucket, name))
        self.objects[bucket, name] = Stored(self.keep(content), md5, earlier.generation + 1 if earlier else 1)
        return Response(200, self._metadata(bucket, name))

    def _metadata(self, bucket, name):
        stored = self.objects[bucket, name]
        size = stored.content.stat().st_size if isinstance(stored.content, Path) else len(stored.content.encode())
        return {
            "bucket": bucket,
            "name": name,
            "size": str(size),
            "md5Hash": stored.md5,
            "generation": str(stored.generation),
            "timeCreated": f"{stored.created:%Y-%m-%dT%H:%M:%S}.000Z",
        }
