"""What Google's two farms share: requests on behalf of one project, and what both say about a device."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from dgcloud.errors import UsageError
from dgcloud.farms.google.credentials import GoogleCredentials
from dgcloud.farms.google.settings import GoogleSettings
from dgcloud.farms.http.client import Client
from dgcloud.farms.http.credentials import Vendor
from dgcloud.farms.http.replies import Json
from dgcloud.farms.port import FarmContext
from dgcloud.schema.devices import Device

PHYSICAL_USD_PER_HOUR = 5.0
VIRTUAL_USD_PER_HOUR = 1.0

QUOTA_HEADER = "X-Goog-User-Project"
"""Never for Cloud Storage, which would bill the request to that project, and refuse one on the free plan."""

_HOSTS = tuple(f"{service}.googleapis.com" for service in ("testing", "toolresults", "devicerun", "storage"))
_PROJECT_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:-]*")


class Api(Client):
    def __init__(self, context: FarmContext, farm: str, settings: GoogleSettings, access_advice: str) -> None:
        self._google = GoogleCredentials(context)
        vendor = Vendor("Google", _HOSTS, "DGCLOUD_GOOGLE_ENDPOINT", self._google.advice, access_advice=access_advice)
        super().__init__(vendor, context, self._google)
        self.table = f"farms.{farm}"
        self._settings = settings

    @cached_property
    def project(self) -> str:
        environ = self.context.environ
        project = (
            self._settings.project
            or environ.get("GOOGLE_CLOUD_PROJECT")
            or environ.get("CLOUDSDK_CORE_PROJECT")
            or self._google.project
        )
        remedy = f'Give `project = "PROJECT_ID"` under [{self.table}].'
        if not project:
            raise UsageError(f"{self.table}.project is not set, and the credentials name no project.", remedy)
        if not _PROJECT_ID.fullmatch(project):
            raise UsageError(f"'{project}' is not the id of a Google Cloud project.", remedy)
        return project

    @property
    def own_bucket(self) -> str | None:
        if not self._settings.bucket:
            return None
        bucket = self._settings.bucket.removeprefix("gs://").rstrip("/")
        if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]*", bucket):
            raise UsageError(
                f"{self.table}.bucket: '{self._settings.bucket}' is not the name of a bucket.",
                "Give the name alone, without a folder.",
            )
        return bucket

    def check_settings(self) -> None:
        """Raises `UsageError` for a wrong bucket or project now, rather than after the build."""
        _ = self.own_bucket, self.project

    def quota_headers(self, project: str) -> dict[str, str]:
        """Returns the quota headers for a request to Test Lab or Tool Results about `project`."""
        quota_project = self._google.quota_project(project)
        if not quota_project:
            return {}
        if not _PROJECT_ID.fullmatch(quota_project):
            raise UsageError(
                "The quota project is not the id of a Google Cloud project.",
                "Check GOOGLE_CLOUD_QUOTA_PROJECT, and `quota_project_id` in the credentials' file.",
            )
        return {QUOTA_HEADER: quota_project}

    def pages(self, url: str, key: str, params: Mapping[str, str], **options: Any) -> Iterator[Json]:
        seen: set[str] = set()
        while True:
            page = self.json("GET", url, params=params, **options)
            yield from page[key]
            token = page["nextPageToken"].text
            if not token:
                return
            if token in seen:
                raise self.failure("answered with the same page twice")
            seen.add(token)
            params = {**params, "pageToken": token}

    def close(self) -> None:
        super().close()
        self._google.close()


def describe(device: Device, *, capacity: str, deprecated: bool, preview: bool, denied: Json) -> Device:
    """Adds the price, the warnings, and why the device cannot be used."""
    warnings = []
    if deprecated:
        warnings.append("It is deprecated, and will be removed.")
    if preview:
        warnings.append("It is in preview, and may be unreliable.")
    if capacity.endswith("CAPACITY_LOW"):
        warnings.append("Google has few of them, so jobs may queue for long.")
    unavailable = device.unavailable
    if capacity.endswith("CAPACITY_NONE"):
        unavailable = "Google has none of them online."
    if denied.prose:
        unavailable = f"the project has no access to it ({denied.prose})."
    return device.model_copy(
        update={
            "usd_per_hour": VIRTUAL_USD_PER_HOUR if device.virtual else PHYSICAL_USD_PER_HOUR,
            "warnings": warnings + device.warnings,
            "unavailable": unavailable,
        }
    )
