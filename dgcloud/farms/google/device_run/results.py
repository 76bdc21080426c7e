"""Reads a session's report: how each device fared, and where its logs are."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from dgcloud.farms.catalogue import safe_name
from dgcloud.farms.google.api import Api
from dgcloud.farms.google.storage import Object, list_folder
from dgcloud.farms.http.replies import Json
from dgcloud.farms.http.transfers import concurrently, download
from dgcloud.farms.port import OUTCOMES_WITHOUT_LOGS, Execution, Job, Outcome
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
    """Each device's job report: by its name, or by its position if the reports repeat none of our names."""
    names = job_names(job)
    job_reports = list(report["jobReports"])
    by_name = {job_report["displayName"].text: job_report for job_report in job_reports}
    repeats_our_names = any(name in by_name for name in names.values())
    if not repeats_our_names and len(job_reports) == len(names):
        return dict(zip(names, job_reports, strict=True))
    return {device_id: by_name.get(name, Json()) for device_id, name in names.items()}


@dataclass
class _Attempt:
    report: Json
    logs: dict[str, Object]
    """By the name that each is saved under."""


def executions(api: Api, job: Job, report: Json, output: Object) -> list[Execution]:
    """Collects each device's logs. A report may omit files, so the folder is listed too."""
    listed = list_folder(api, output) or {}
    names, job_reports = job_names(job), by_device(job, report)

    def collect(device_id: str) -> list[Execution]:
        job_report = job_reports[device_id]
        stored = [output / name for name in listed if name.startswith(f"{names[device_id]}/")]
        attempts = _attempts(job_report, stored)
        if not job_report["result"] and not job_report["executionReports"]:
            attempts[-1].report = report  # Whatever ended the session ended this job.
        collected = []
        for number, attempt in enumerate(attempts):
            folder_name = f"{device_id}-{number}" if number else device_id
            collected.append(_execution(api, device_id, attempt, job.folder / safe_name(folder_name)))
        return collected

    return list(chain.from_iterable(concurrently(collect, job_reports)))


def _execution(api: Api, device_id: str, attempt: _Attempt, folder: Path) -> Execution:
    logs = [stored.as_log(folder / name) for name, stored in attempt.logs.items()]
    fetched = download(api, logs)
    problem = fetched.problem(logs)
    if not problem and "logcat.txt" not in attempt.logs:
        problem = "Device Run has no logcat for it."
    outcome, detail = _verdict(attempt.report)
    if problem and outcome not in OUTCOMES_WITHOUT_LOGS:
        return Execution(device_id, fetched.files(logs), outcome, detail or problem, pending=True)
    return Execution(device_id, fetched.files(logs), outcome, detail)


def _attempts(job_report: Json, stored: list[Object]) -> list[_Attempt]:
    """Lists a job's attempts.

    Oldest first. After an infrastructure error Device Run makes a second attempt, even unasked.
    """
    reports = list(job_report["executionReports"]) or [job_report]
    objects = stored + _reported(job_report)
    for report in reports:
        objects += _reported(report)
    logs_by_folder = _by_folder(objects)
    named_folders = [_folder_named_in(report) for report in reports]
    unclaimed = sorted(set(logs_by_folder) - set(named_folders))
    # A report that names no folder takes the newest unclaimed one, so the newest report goes first.
    reported: list[_Attempt] = []
    for report, folder in zip(reversed(reports), reversed(named_folders), strict=True):
        if folder is None and unclaimed:
            folder = unclaimed.pop()
        logs = logs_by_folder.get(folder or "", {})
        reported.insert(0, _Attempt(report if report["result"] else job_report, logs))
    unreported = [_Attempt(Json(), logs_by_folder[folder]) for folder in unclaimed]
    return unreported + reported


def _folder_named_in(report: Json) -> str | None:
    folders = list(_by_folder(_reported(report)))
    return folders[0] if folders else None


def _reported(report: Json) -> list[Object]:
    return [Object.parse(file["gcsOutputFile"]["path"].text) for file in report["outputFiles"]]


def _by_folder(objects: Iterable[Object]) -> dict[str, dict[str, Object]]:
    folders: dict[str, dict[str, Object]] = defaultdict(dict)
    for stored in objects:
        parent, _, name = stored.name.rpartition("/")
        if name in _LOGS:
            attempt_folder = re.sub(r"/artifacts/.*", "", parent)
            folders[attempt_folder][_LOGS[name]] = stored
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
