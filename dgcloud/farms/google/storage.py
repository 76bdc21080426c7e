"""Cloud Storage, where APKs and large models go up and logs come down.

A file is named by its content and skipped when present. Its upload is resumable and checksummed.
"""

import base64
import hashlib
import json
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from dgcloud.background import in_background
from dgcloud.clock import DAY_SECS
from dgcloud.errors import UsageError
from dgcloud.farms.google.api import Api
from dgcloud.farms.http.replies import Json, Reply, segment
from dgcloud.farms.http.retries import BRIEF, ONCE, HttpError
from dgcloud.farms.http.transfers import APK_TYPE, Log, concurrently, open_upload, uploading
from dgcloud.farms.memo import Memo
from dgcloud.farms.port import Refused, Ticket
from dgcloud.schema.apks import ApkSet, BesideFile, LocalFile

log = logging.getLogger(__name__)

STORAGE = "https://storage.googleapis.com"
_BUCKETS = f"{STORAGE}/storage/v1/b"

# Test Lab's own bucket drops objects after 60 days, and one must not vanish while its job queues.
_MAX_AGE_SECS = 50 * DAY_SECS
_INCOMPLETE = 308
_MODEL_FILES_AT_ONCE = 8  # Each is held open, and external data may come in hundreds of files.
_WANTS_UNIFORM_ACCESS = re.compile(r"uniform.bucket.level.access", re.I)


@dataclass(frozen=True)
class Object:
    """An object or, if its name ends in a slash, a folder."""

    bucket: str
    name: str

    @classmethod
    def parse(cls, uri: str) -> Self:
        bucket, _, name = uri.removeprefix("gs://").partition("/")
        return cls(bucket, name)

    def __str__(self) -> str:
        return f"gs://{self.bucket}/{self.name}"

    def __truediv__(self, name: str) -> "Object":
        return Object(self.bucket, f"{self.name.rstrip('/')}/{name}")

    @property
    def url(self) -> str:
        return f"{_BUCKETS}/{segment(self.bucket)}/o/{segment(self.name)}"

    def as_log(self, path: Path) -> Log:
        return Log(f"{self.url}?alt=media", path)


def list_folder(api: Api, folder: Object, *, insist: bool = False) -> dict[str, float] | None:
    """Each object's age in seconds, by its name relative to the folder.

    None if the folder cannot be listed, as reading needs less permission. `insist` is as for `Api.optional`.
    """
    try:
        url = f"{_BUCKETS}/{segment(folder.bucket)}/o"
        items = api.pages(url, "items", {"prefix": folder.name}, attempts=BRIEF)
        ages_secs = {item["name"].text: _age_secs(api, item) for item in items}
    except HttpError as error:
        if error.status == 401 or not error.sent or (insist and error.transient):
            raise
        log.debug("going on without a listing: %s", error.cause)
        return None
    return {name.removeprefix(folder.name): secs for name, secs in ages_secs.items() if name.startswith(folder.name)}


def ensure_bucket(api: Api, bucket: str) -> None:
    """Creates the bucket, or checks that it is the project's own.

    Bucket names are global, so a stranger could have taken this one and be waiting for our models.
    """

    def is_ours() -> bool | None:
        try:
            listed = api.pages(_BUCKETS, "items", {"project": api.project, "prefix": bucket})
            return any(item["name"].text == bucket for item in listed)
        except HttpError as error:
            if error.status == 404:  # Only an emulator lacks the list.
                return None
            raise

    if is_ours():
        return
    # Workload identity without a service account can use no other kind of bucket.
    wanted = {"name": bucket, "iamConfiguration": {"uniformBucketLevelAccess": {"enabled": True}}}
    try:
        api.json("POST", _BUCKETS, params={"project": api.project}, json=wanted)
    except HttpError as error:
        if error.status not in (404, 409):
            raise
        if is_ours() is False:
            raise Refused(
                f"The bucket {bucket} does not belong to the project {api.project}, so nothing was put in it.",
                f"Name a bucket of your own in {api.table}.bucket.",
            ) from error
    else:
        api.context.progress.notice(f"Created the bucket {bucket}. Nothing in it expires by itself.")


def upload_apks(api: Api, bucket: str, apks: ApkSet) -> dict[str, str]:
    """Notes for the ticket: the gs:// paths of `app` and `test`, and what `beside_files` reads."""
    uploads = {}
    for role, apk in {"app": apks.app, "test": apks.test}.items():
        if apk:
            target = Object(bucket, f"dgcloud/apks/{apk.sha256}.apk")
            uploads[role] = _Upload(api, target, apk, f"dgcloud-{role}.apk", APK_TYPE)
    concurrently(lambda upload: api.retry(upload.attempt), uploads.values())
    notes = {role: str(upload.target) for role, upload in uploads.items()}
    if apks.beside:
        notes["beside"] = json.dumps(_upload_models(api, bucket, apks.beside))
    return notes


def beside_files(ticket: Ticket) -> dict[str, str]:
    """By its path on the phone, the gs:// path of each file that travels beside the APK."""
    files: dict[str, str] = json.loads(ticket.get("beside") or "{}")
    return files


def _upload_models(api: Api, bucket: str, files: Sequence[BesideFile]) -> dict[str, str]:
    uploads = {}
    for file in files:
        target = Object(bucket, f"dgcloud/models/{file.sha256}")
        uploads[file.sha256] = _Upload(api, target, file, f"model file {file.sha256[:8]}", "application/octet-stream")
    distinct = list(uploads.values())
    for at in range(0, len(distinct), _MODEL_FILES_AT_ONCE):
        concurrently(lambda upload: api.retry(upload.attempt), distinct[at : at + _MODEL_FILES_AT_ONCE])
    return {file.phone_path: str(uploads[file.sha256].target) for file in files}


class _Upload:
    def __init__(self, api: Api, target: Object, file: LocalFile, label: str, content_type: str) -> None:
        self.target = target
        self._api, self._file, self._label, self._type = api, file, label, content_type
        self._url = f"{STORAGE}/upload/storage/v1/b/{segment(target.bucket)}/o"
        self._memo = Memo("md5", file.sha256, _MAX_AGE_SECS, api.context.clock)
        self._md5 = self._memo.read()
        self._session = ""

    def attempt(self) -> None:
        """Carries on from where the attempt before it stopped."""
        if not self._md5:
            self._md5 = _md5(self._file)
            self._memo.write(self._md5)
        try:
            stored = self._resume(None) if self._session else self._begin()
        except HttpError as error:
            if error.status == 412 and _WANTS_UNIFORM_ACCESS.search(error.complaint):
                raise _lacks_uniform_access(self._api, self.target.bucket) from error
            session_expired = error.status in (404, 410) and bool(self._session)
            stored_by_another_process = error.status == 412
            damaged_on_the_way = error.status == 400 and re.search("md5|hash", error.complaint, re.I)
            if damaged_on_the_way:
                self._md5 = ""  # It may be the memo that is damaged.
            if session_expired or stored_by_another_process or damaged_on_the_way:
                self._session = ""
                error.transient = True
            elif error.status == 404:
                raise UsageError(
                    f"There is no bucket named {self.target.bucket}.",
                    f"Create it, or correct {self._api.table}.bucket.",
                ) from error
            raise
        if not self._matches(stored):
            self._session = self._md5 = ""
            raise self._api.failure(f"stored {self._label} with another size or checksum than was sent")

    def _begin(self) -> Json:
        existing = self._existing()
        if existing["size"] and self._matches(existing) and _age_secs(self._api, existing) < _MAX_AGE_SECS:
            return existing
        params = {"name": self.target.name}
        # Whatever is replaced is damaged or has the same bytes, so no other job's input changes.
        generation = existing["generation"].text if existing else "0"  # 0 means that there must be no such object.
        if generation:
            params["ifGenerationMatch"] = generation
        self._session = self._api.send(
            "POST",
            self._url,
            params={"uploadType": "resumable", **params},
            headers={"X-Upload-Content-Type": self._type, "X-Upload-Content-Length": str(self._file.size_bytes)},
            json={"name": self.target.name, "md5Hash": self._md5, "contentType": self._type},
            accept=(400, 501),
            attempts=ONCE,
        ).location
        if self._session:
            return self._resume(0)
        # Some emulators and gateways offer only the simple upload.
        params = {"uploadType": "media", "name": self.target.name}
        return self._send("POST", self._url, 0, {"X-Goog-Hash": f"md5={self._md5}"}, params=params).json

    def _existing(self) -> Json:
        try:
            return self._api.json("GET", self.target.url, attempts=ONCE)
        except HttpError as error:
            if error.status == 404:
                return Json()
            if error.status == 403:  # Permission to create objects does not bring permission to read them.
                return Json({})
            raise

    def _resume(self, offset: int | None) -> Json:
        """Sends the file from `offset`, or first asks for one. Only the server's Range header says what has arrived."""
        size = self._file.size_bytes
        options: dict[str, Any] = {"signed": True, "accept": (_INCOMPLETE,)}
        while True:
            if offset is None:
                asking = {"Content-Range": f"bytes */{size}"}
                reply = self._api.send("PUT", self._session, headers=asking, attempts=ONCE, **options)
            else:
                rest = {"Content-Range": f"bytes {offset}-{size - 1}/{size}"}
                reply = self._send("PUT", self._session, offset, rest, **options)
            if reply.status != _INCOMPLETE:
                if not reply.json:
                    raise self._api.failure(f"did not confirm the upload of {self._label}")
                return reply.json
            last_byte = re.fullmatch(r"bytes=0-(\d{1,15})", reply.headers.get("range", ""))
            stored_bytes = int(last_byte[1]) + 1 if last_byte else 0
            if stored_bytes >= size or (offset is not None and stored_bytes <= offset):
                raise self._api.failure(f"stopped taking {self._label} after {stored_bytes} of {size} bytes")
            offset = stored_bytes

    def _send(self, method: str, url: str, offset: int, headers: dict[str, str], **options: Any) -> Reply:
        headers = {"Content-Type": self._type, "Content-Length": str(self._file.size_bytes - offset), **headers}
        with uploading(self._api, self._file, self._label) as file:
            file.seek(offset)
            return self._api.send(method, url, content=file.chunks(), headers=headers, attempts=ONCE, **options)

    def _matches(self, stored: Json) -> bool:
        """Whether the stored object is this file.

        A size or a checksum that the server does not report counts as matching.
        """
        size_matches = stored["size"].number in (self._file.size_bytes, None)
        checksum_matches = stored["md5Hash"].text in (self._md5, "")
        return size_matches and checksum_matches


def _age_secs(api: Api, stored: Json) -> float:
    try:
        return api.context.clock.now_secs() - datetime.fromisoformat(stored["timeCreated"].text).timestamp()
    except ValueError:
        return 0


def _lacks_uniform_access(api: Api, bucket: str) -> Refused:
    return Refused(
        f"The bucket {bucket} lacks uniform access, which workload identity without a service account needs.",
        f"Run `gcloud storage buckets update gs://{bucket} --uniform-bucket-level-access`, "
        f"name another in {api.table}.bucket, or sign in through a service account.",
    )


def _md5(source: LocalFile) -> str:
    """Computes a file's MD5.

    Cloud Storage checks only MD5 and CRC-32C. Sent first, it keeps a damaged upload from being stored at all.
    """

    def digest(algorithm: str) -> bytes:
        with open_upload(source) as file:
            return hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False)).digest()

    sha256 = in_background(lambda: digest("sha256"))
    md5 = digest("md5")
    if sha256.result().hex() != source.sha256:  # The object and the memo are both named by it.
        raise Refused(f"{source.path} has changed since the run was made.", "Submit the run again.")
    return base64.b64encode(md5).decode()
