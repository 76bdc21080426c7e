"""Cloud Storage: where APKs go up and logs come down."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from dgcloud.farms.google.api import Api
from dgcloud.farms.http.replies import segment
from dgcloud.farms.http.retries import BRIEF, HttpError
from dgcloud.farms.http.transfers import Log
from dgcloud.farms.port import Refused

log = logging.getLogger(__name__)

STORAGE = "https://storage.googleapis.com"
_BUCKETS = f"{STORAGE}/storage/v1/b"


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


def list_folder(api: Api, folder: Object) -> list[str] | None:
    """Names relative to the folder; None if it cannot be listed, as reading needs less permission."""
    try:
        items = api.pages(f"{_BUCKETS}/{segment(folder.bucket)}/o", "items", {"prefix": folder.name}, attempts=BRIEF)
        names = [item["name"].text for item in items]
    except HttpError as error:
        if error.status == 401 or not error.sent:
            raise
        log.debug("going on without a listing: %s", error.cause)
        return None
    return [name.removeprefix(folder.name) for name in names if name.startswith(folder.name)]


def ensure_bucket(api: Api, bucket: str) -> None:
    """Bucket names are global, so a stranger could have taken this one and be waiting for our models."""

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
    try:
        api.json("POST", _BUCKETS, params={"project": api.project}, json={"name": bucket})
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
