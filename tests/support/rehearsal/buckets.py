"""Buckets on loopback, as fixtures: `s3` is a real SeaweedFS server, `gcs` is a stand-in, and `bucket` is each.

Each gives an empty bucket, and sets the variables that lead to it. `url` is its address, `put` and `contents` go behind
dgcloud's back, and `sign_in_as` takes "writer", "reader", "stranger" or None.
"""

import base64
import json
import os
import secrets
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import pytest

from tests.support import needs
from tests.support.ports import reserved_port
from tests.support.rehearsal.server import Response, Server

CLOSED_PORT = "http://127.0.0.1:1"
_START_SECS = 120
_TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "dgcloud-ci"
_RIGHTS = {"writer": ["Admin", "Read", "List", "Write"], "reader": ["Read", "List"]}


def _s3_client(endpoint):
    from botocore.config import Config
    from botocore.session import Session

    keys = {"aws_access_key_id": "writer-key", "aws_secret_access_key": "writer-secret"}
    config = Config(retries={"total_max_attempts": 1}, request_checksum_calculation="when_required")
    return Session().create_client("s3", "us-east-1", endpoint_url=endpoint, config=config, **keys)


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """SeaweedFS's address and a client of it. It listens on 127.0.0.1 alone, and reports to nobody."""
    from botocore.exceptions import BotoCoreError, ClientError

    weed = shutil.which("weed") or shutil.which("weed", path=_TOOLS / "seaweedfs/bin")
    if not weed:
        needs.lacking("the program weed, of SeaweedFS")
    folder = tmp_path_factory.mktemp("s3")
    identities = [
        {"name": name, "actions": rights, "credentials": [{"accessKey": f"{name}-key", "secretKey": f"{name}-secret"}]}
        for name, rights in _RIGHTS.items()
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = {name: reserved_port() for name in names}
    command = [weed, "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-dir=."]
    command += [
        "-s3",
        "-s3.config=s3.json",
        "-s3.port.iceberg=0",
        "-s3.localSocket=s3.sock",
        "-filer.localSocket=f.sock",
    ]
    command += ["-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=1000", "-volume.minFreeSpace=0"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    client = _s3_client(endpoint)
    with (folder / "log").open("wb") as log:
        server = subprocess.Popen(command, cwd=folder, env={"HOME": str(folder)}, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + _START_SECS
        while True:
            with suppress(BotoCoreError, ClientError):
                client.create_bucket(Bucket="ready")
            with suppress(BotoCoreError, ClientError):
                client.put_object(Bucket="ready", Key="ready", Body=b"ready")
                break
            assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()[-3000:]
            time.sleep(0.2)
        yield endpoint, client
    finally:
        server.kill()
        server.wait()
        for port in ports.values():  # It makes these of its own accord.
            for path in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                path.unlink()
        shutil.rmtree(folder)


class S3Bucket:
    endpoint_variable = "AWS_ENDPOINT_URL"

    def __init__(self, endpoint, client, monkeypatch):
        self.name = f"team-{secrets.token_hex(4)}"
        self.url, self.endpoint = f"s3://{self.name}", endpoint
        self._client, self._monkeypatch = client, monkeypatch
        client.create_bucket(Bucket=self.name)

    def sign_in_as(self, who):
        for variable, value in (("AWS_ACCESS_KEY_ID", f"{who}-key"), ("AWS_SECRET_ACCESS_KEY", f"{who}-secret")):
            self._monkeypatch.setenv(variable, value)
            if who is None:
                self._monkeypatch.delenv(variable)

    def put(self, key, content):
        self._client.put_object(Bucket=self.name, Key=key, Body=content)

    def delete(self, key):
        self._client.delete_object(Bucket=self.name, Key=key)

    def contents(self):
        pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        keys = [item["Key"] for page in pages for item in page.get("Contents", [])]
        return {key: self._client.get_object(Bucket=self.name, Key=key)["Body"].read() for key in keys}


class CloudStorage:
    """Cloud Storage's JSON API, as far as Google's library needs it to list, read and create objects."""

    endpoint_variable = "STORAGE_EMULATOR_HOST"
    name = "team"
    url = "gs://team"

    def __init__(self, monkeypatch):
        self.objects, self.requests, self.page_size = {}, [], 1000
        self._monkeypatch = monkeypatch
        self.server = Server("api", self._answer)
        self.endpoint = self.server.url

    def sign_in_as(self, who):
        self._monkeypatch.setenv("CLOUDSDK_AUTH_ACCESS_TOKEN", f"{who}-secret" if who else "")

    def put(self, key, content):
        self.objects[key] = content

    def delete(self, key):
        del self.objects[key]

    def contents(self):
        return dict(sorted(self.objects.items()))

    def _answer(self, request):
        self.requests.append(request)
        who = (request.headers["Authorization"] or "").removeprefix("Bearer ").removesuffix("-secret")
        if who not in _RIGHTS:
            return _error(401, "Invalid Credentials")
        bucket, _, rest = request.path.partition("/storage/v1/b/")[2].partition("/")
        if bucket != self.name:
            return _error(404, "The specified bucket does not exist.")
        if request.method == "POST":
            return self._create(request) if who == "writer" else _error(403, "No storage.objects.create access.")
        assert request.method == "GET" and rest.split("/")[0] == "o", request.target
        if rest == "o":
            return self._list(request.query)
        key = unquote(rest.removeprefix("o/"))
        if key not in self.objects:
            return _error(404, f"No such object: {bucket}/{key}")
        return Response(200, self.objects[key] if request.query.get("alt") == "media" else self._metadata(key))

    def _list(self, query):
        start = max(query.get("startOffset", ""), query.get("pageToken", ""))
        keys = [key for key in sorted(self.objects.copy()) if key >= start and key.startswith(query.get("prefix", ""))]
        page = {"items": [{"name": key} for key in keys[: self.page_size]]} if keys else {}
        if len(keys) > self.page_size:
            page["nextPageToken"] = keys[self.page_size]
        return Response(200, page)

    def _create(self, request):
        import google_crc32c

        assert request.query["uploadType"] == "multipart"
        metadata, content = (bytes(body) for _, body in request.parts())
        stated = json.loads(metadata)
        if stated["crc32c"] != base64.b64encode(google_crc32c.Checksum(content).digest()).decode():
            return _error(400, "Provided CRC32C doesn't match calculated CRC32C.")
        if stated["name"] in self.objects:
            if request.query.get("ifGenerationMatch") == "0":
                return _error(412, "At least one of the pre-conditions you specified did not hold.")
            return _error(403, "No storage.objects.delete access.")
        self.objects[stated["name"]] = content
        return Response(200, self._metadata(stated["name"]))

    def _metadata(self, key):
        return {"bucket": self.name, "name": key, "size": str(len(self.objects[key])), "generation": "1"}


class Folder:
    """A folder, with the same ways behind dgcloud's back."""

    def __init__(self, path):
        self.path, self.url = path, str(path)

    def put(self, key, content):
        (self.path / key).parent.mkdir(parents=True, exist_ok=True)
        (self.path / key).write_bytes(content)

    def delete(self, key):
        (self.path / key).unlink()

    def contents(self):
        files = filter(Path.is_file, sorted(self.path.rglob("*")))
        return {path.relative_to(self.path).as_posix(): path.read_bytes() for path in files}


def _error(status, message):
    return Response(status, {"error": {"code": status, "message": message}})


def _entered(bucket, monkeypatch):
    monkeypatch.setenv(bucket.endpoint_variable, bucket.endpoint)
    bucket.sign_in_as("writer")
    # So that a test of an outage does not wait for the libraries' pauses.
    monkeypatch.setattr("dgcloud.buckets._S3_ATTEMPTS", 1)
    monkeypatch.setattr("dgcloud.buckets._GOOGLE_RETRY_SECS", 0.0)
    return bucket


@pytest.fixture
def s3(s3_server, monkeypatch):
    return _entered(S3Bucket(*s3_server, monkeypatch), monkeypatch)


@pytest.fixture
def gcs(monkeypatch):
    needs.modules("google.cloud.storage")
    storage = CloudStorage(monkeypatch)
    yield _entered(storage, monkeypatch)
    storage.server.stop()


@pytest.fixture(params=["s3", "gcs"])
def bucket(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def shared_folder(tmp_path_factory):
    return Folder(tmp_path_factory.mktemp("drive") / "team")


@pytest.fixture(params=["shared_folder", "s3", "gcs"])
def any_store(request):
    return request.getfixturevalue(request.param)
