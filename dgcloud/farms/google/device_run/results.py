"""Reads a session's report: how each device fared, and where its logs are."""

import re
from collections import defaultdict
from collections.abc import Iterable

from dgcloud.farms.catalogue import safe_name
from dgcloud.farms.google.api import Api
from dgcloud.farms.google.storage import Object, list_folder
from dgcloud.farms.http.replies import Json
from dgcloud.farms.http.transfers import concurrently, download
from dgcloud.farms.port import Execution, Job, Outcome
from dgcloud.schema.apks import RECORDS_FILE

_LOGS = {"logcat.txt": "logcat.txt", "instrument.log": "instrumentation.txt", RECORDS_FILE: "records.txt"}
_OUTCOMES: dict[str, Outcome] = {
    "PASSED": "passed",
    "FAILED": "failed",
    "ERROR": "infrastructure",
    "TIMED_OUT": "timed_out",
    "CANCELLED": "cancelled",
    "SKIPPED": "skipped",
}


def job_names(job: Job) -> dict[str, str]:
    """Device id -> the name of its job in the session, which is also its folder's."""
    return {device.id: f"job-{index:03}" for index, device in enumerate(job.devices)}


def by_device(job: Job, report: Json) -> dict[str, Json]:
    names, listed = job_names(job), list(report["jobReports"])
    named = {found["displayName"].text: found for found in listed}
    if not set(named) & set(names.values()) and len(listed) == len(names):
        return dict(zip(names, listed, strict=True))
    return {device_id: named.get(name, Json()) for device_id, name in names.items()}


def executions(api: Api, job: Job, report: Json, output: Object) -> list[Execution]:
    """A report may omit files, so the folder is listed too."""
    listed, reports = list_folder(api, output) or [], by_device(job, report)

    def collect(device_id: str) -> list[Execution]:
        stored = [output / name for name in listed if name.startswith(f"{job_names(job)[device_id]}/")]
        attempts = _attempts(reports[device_id], stored)
        if not reports[device_id]["result"] and not reports[device_id]["executionReports"]:
            attempts[-1] = report, attempts[-1][1]  # Whatever ended the session ended this job.
        found = []
        for number, (attempt, objects) in enumerate(attempts):
            folder = job.folder / safe_name(f"{device_id}-{number}" if number else device_id)
            logs = [stored.as_log(folder / local) for local, stored in objects.items()]
            fetched = download(api, logs)
            outcome, detail = _verdict(attempt)
            problem = fetched.problem(logs) or (None if "logcat.txt" in objects else "Device Run has no logcat for it.")
            late = problem is not None and outcome not in ("infrastructure", "skipped", "cancelled")
            found.append(
                Execution(device_id, fetched.files(logs), outcome, detail or (problem if late else None), late)
            )
        return found

    return [execution for found in concurrently(collect, reports) for execution in found]


def _attempts(job_report: Json, stored: list[Object]) -> list[tuple[Json, dict[str, Object]]]:
    """Each attempt's report and logs. An infrastructure error earns a second attempt, asked for or not."""
    reports = list(job_report["executionReports"]) or [job_report]
    own = [next(iter(_by_folder(_reported(report))), None) for report in reports]
    folders = _by_folder([*stored, *(file for report in (job_report, *reports) for file in _reported(report))])
    spare = sorted(set(folders) - set(own))
    attempts = []
    for report, folder in reversed(list(zip(reports, own, strict=True))):
        folder = spare.pop() if folder is None and spare else folder
        attempts.append((report if report["result"] else job_report, folders.get(folder or "", {})))
    return [*((Json(), folders[folder]) for folder in spare), *reversed(attempts)]


def _reported(report: Json) -> list[Object]:
    return [Object.parse(file["gcsOutputFile"]["path"].text) for file in report["outputFiles"]]


def _by_folder(objects: Iterable[Object]) -> dict[str, dict[str, Object]]:
    folders: dict[str, dict[str, Object]] = defaultdict(dict)
    for found in objects:
        parent, _, name = found.name.rpartition("/")
        if name in _LOGS:
            folders[re.sub(r"/artifacts/.*", "", parent)][_LOGS[name]] = found
    return folders


def _verdict(report: Json) -> tuple[Outcome, str | None]:
    summary = report["result"]["cause"]["summary"]
    outcome = _OUTCOMES.get(report["result"]["resultType"].text, "unknown")
    detail = summary["message"].prose or summary["reason"].prose
    if outcome in ("failed", "infrastructure") and summary["type"].text in ("INFRA", "CUSTOMER"):
        outcome = "infrastructure" if summary["type"].text == "INFRA" else "failed"
    if outcome == "failed" and "crash" in f"{detail} {summary['reason'].text}".casefold():
        outcome = "crashed"
    return outcome, detail or None
