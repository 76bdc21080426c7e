"""Uploads files to the project, named by their content, or finds earlier uploads of the same bytes."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial

from dgcloud.clock import DAY_SECS
from dgcloud.errors import InfrastructureError
from dgcloud.farms.aws import extra_data
from dgcloud.farms.aws.api import Api
from dgcloud.farms.aws.host_script import script_file
from dgcloud.farms.http.replies import Json
from dgcloud.farms.http.retries import ONCE, HttpError
from dgcloud.farms.http.transfers import concurrently, uploading
from dgcloud.farms.port import Refused
from dgcloud.schema.apks import ApkSet, LocalFile

_CONTENT_TYPE = "application/octet-stream"
_MAX_AGE_SECS = 28 * DAY_SECS  # Uploads are deleted after 30 days, and a run may queue for one.
_PROCESSING_SECS = 600
_LONGEST_PAUSE_SECS = 5.0


@dataclass(frozen=True)
class _Upload:
    role: str
    upload_type: str
    suffix: str
    sha256: str
    open: Callable[[], AbstractContextManager[LocalFile]]
    """Called only if no earlier upload will do."""

    @property
    def name(self) -> str:
        return f"dgcloud-{self.sha256}{self.suffix}"

    @property
    def label(self) -> str:
        return f"dgcloud-{self.role}{self.suffix}"


def upload_all(api: Api, apks: ApkSet) -> dict[str, str]:
    """The ARNs of `app`, `test`, `script` and perhaps `models`, once Device Farm has accepted every file."""
    assert apks.test, "Device Farm has no game loops"
    uploads = [
        _of_file("app", "ANDROID_APP", ".apk", apks.app),
        _of_file("test", "INSTRUMENTATION_TEST_PACKAGE", ".apk", apks.test),
        _of_file("script", "INSTRUMENTATION_TEST_SPEC", ".yml", script_file()),
    ]
    if apks.beside:
        sha256 = extra_data.content_hash(apks.beside)
        uploads.append(_Upload("models", "EXTERNAL_DATA", ".zip", sha256, partial(extra_data.zipped, apks.beside)))
    project = api.project_arn
    arns = concurrently(lambda upload: _find(api, project, upload) or _send(api, project, upload), uploads)
    return {upload.role: arn for upload, arn in zip(uploads, arns, strict=True)}


def _of_file(role: str, upload_type: str, suffix: str, file: LocalFile) -> _Upload:
    return _Upload(role, upload_type, suffix, file.sha256, lambda: nullcontext(file))


def _find(api: Api, project: str, upload: _Upload) -> str | None:
    oldest_secs = api.context.clock.now_secs() - _MAX_AGE_SECS
    for earlier in api.pages("ListUploads", "uploads", arn=project, type=upload.upload_type):
        is_usable = earlier["status"].text == "SUCCEEDED" and (earlier["created"].number or 0) > oldest_secs
        if is_usable and earlier["name"].text == upload.name:
            return earlier["arn"].text
    return None


def _send(api: Api, project: str, upload: _Upload) -> str:
    """Uploads one file. A repeated `CreateUpload` leaves only an empty entry behind, which costs nothing."""
    created = api.call(
        "CreateUpload", projectArn=project, name=upload.name, type=upload.upload_type, contentType=_CONTENT_TYPE
    )["upload"]
    arn, url = created["arn"].text, created["url"].text
    if not (arn and url):
        raise api.failure(f"gave no address for {upload.label}")
    try:
        with upload.open() as file:
            api.retry(lambda: _put(api, url, file, upload.label))
    except HttpError as error:
        if not error.refused:
            raise
        raise Refused(
            f"Device Farm's storage refused {upload.label}. {error.cause}",
            "Nothing was started. Check that no proxy or firewall blocks Amazon S3, and submit again.",
        ) from error
    _await_acceptance(api, arn, upload)
    return arn


def _put(api: Api, url: str, source: LocalFile, label: str) -> None:
    headers = {"Content-Type": _CONTENT_TYPE, "Content-Length": str(source.size_bytes)}
    with uploading(api, source, label) as file:
        api.send("PUT", url, content=file.chunks(), headers=headers, anonymous=True, signed=True, attempts=ONCE)


def _await_acceptance(api: Api, arn: str, upload: _Upload) -> None:
    clock = api.context.clock
    waited_secs, pause_secs = 0.0, 0.5
    while waited_secs < _PROCESSING_SECS:
        state = api.call("GetUpload", arn=arn)["upload"]
        if state["status"].text == "SUCCEEDED":
            return
        if state["status"].text == "FAILED":
            raise Refused(
                f"Device Farm refused {upload.label}: {_reason(state)}",
                "Nothing was started. Look the error up under Troubleshooting in Device Farm's developer guide.",
            )
        clock.sleep(pause_secs)
        waited_secs += pause_secs
        pause_secs = min(2 * pause_secs, _LONGEST_PAUSE_SECS)
    raise InfrastructureError(
        f"Device Farm was still processing {upload.label} after {_PROCESSING_SECS // 60} minutes.",
        "Nothing was started. Try again later.",
    )


def _reason(state: Json) -> str:
    return " ".join(filter(None, (state["message"].prose, state["metadata"].prose))) or "it gave no reason."
