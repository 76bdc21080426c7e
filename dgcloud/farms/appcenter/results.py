"""Reads a test run: its state, which App Center gives as lines of prose, and its report and logs."""

import re
from itertools import chain

from dgcloud.farms.appcenter.api import Api
from dgcloud.farms.catalogue import safe_name
from dgcloud.farms.http.replies import Json
from dgcloud.farms.http.retries import HttpError
from dgcloud.farms.http.transfers import Log, download
from dgcloud.farms.port import Execution, Job, Outcome, Phase

_UNSTARTED = re.compile(
    r"(\bnot|n't|never)[ _]?(yet )?(been )?(yet )?started|\bunstarted"
    r"|wait(ing)? (for|to) (the |a |be )?(test |run |test run )?(start|upload|file)"
    r"|awaiting|^\W*((test )?run )?(new|created|draft|uploading)\W*$",
    re.I,
)
_QUEUED = re.compile(r"queue|waiting|validat|prepar|pending|schedul", re.I)
_RUNNING = re.compile(r"running|\bstarted|in.progress|process|finish|complete|\bdone", re.I)

PASSED, TESTS_FAILED = 0, 1
_CANCELLED = 25
_LOG_FILES = {"device_log": "logcat.txt", "test_log": "instrumentation.txt"}
_MAX_DEVICES = 1000  # A bound on the report's own count.
_OUTCOME_BY_WORD: dict[str, Outcome] = {
    "crash": "crashed",
    "timed out": "timed_out",
    "timeout": "timed_out",
    "install": "failed",
    "signature": "failed",
    "signing": "failed",
}


def phase(state: Json) -> Phase:
    if state["exit_code"].number is not None:
        return "ended"
    message = state["message"].prose
    return "queued" if _QUEUED.search(message) and not _RUNNING.search(message) else "running"


def has_started(state: Json, summary: Json) -> bool | None:
    """Whether the test run has started.

    None where neither document says. The specification lists no values, so only plain words count.
    """
    if state["exit_code"].number is not None:
        return True
    message = state["message"].prose
    if _RUNNING.search(message) and not _UNSTARTED.search(message):
        return True
    words = [message, *(summary[key].prose for key in ("runStatus", "state", "status"))]
    if any(_UNSTARTED.search(text) for text in words):
        return False
    if summary["stats"]["devices"].number or any(_QUEUED.search(text) or _RUNNING.search(text) for text in words):
        return True
    return None


def fetch_report(api: Api, run_url: str) -> Json:
    """Fetches the run's report. Empty while there is none: a run can end before its report is ready."""
    try:
        return api.json("GET", f"{run_url}/report")
    except HttpError as error:
        if error.faults_request:
            return Json()
        raise


def executions(api: Api, job: Job, report: Json, exit_code: int | None, rejected: int) -> list[Execution]:
    """Collects each device's logs.

    App Center calls each device of a run a snapshot. `rejected` counts the devices that it did not accept.
    """
    logs_by_snapshot, errors = _logs_by_snapshot(job, report), _errors_by_snapshot(report)
    fetched = download(api, chain.from_iterable(logs_by_snapshot.values()), anonymous=True, signed=True)
    # Nothing promises that a snapshot's id is its configuration's, so only a match is trusted.
    device_ids = {device.ref: device.id for device in job.devices}
    expected = len(job.devices) - rejected if job.devices else int(report["stats"]["devices"].number or 0)
    reported = []
    for snapshot in dict.fromkeys([*logs_by_snapshot, *filter(None, errors)]):
        logs, error = logs_by_snapshot.get(snapshot, []), errors.get(snapshot)
        files = fetched.files(logs)
        if error is None:
            outcome = _outcome(exit_code, alone=expected == 1)
            pending = not files or len(files) < len(logs)
        else:
            outcome, pending = _fatal_outcome(error), False
        reported.append(Execution(device_ids.get(snapshot), files, outcome, error or fetched.problem(logs), pending))
    detail = report["errorMessage"].prose or "App Center's report has no log for this device."
    unreported_count = max(0, min(expected, _MAX_DEVICES) - len(reported))
    return reported + [Execution(None, [], "unknown", detail, pending=True)] * unreported_count


def _logs_by_snapshot(job: Job, report: Json) -> dict[str, list[Log]]:
    logs: dict[str, list[Log]] = {}
    for number, item in enumerate(report["device_logs"], 1):
        snapshot = item["device_snapshot_id"].text
        if not snapshot or snapshot in logs:
            snapshot = f"{snapshot or 'device'}-{number}"
        folder = job.folder / safe_name(snapshot)
        logs[snapshot] = [Log(item[key].text, folder / name) for key, name in _LOG_FILES.items() if item[key].text]
    return logs


def _errors_by_snapshot(report: Json) -> dict[str, str]:
    errors = {}
    for error in report["snapshot_fatal_errors"]:
        parts = [error["error_title"].prose, error["error_message"].prose]
        errors[error["device_snapshot_id"].text] = ": ".join(filter(None, parts))
    return errors


def _outcome(exit_code: int | None, alone: bool) -> Outcome:
    """Turns the exit code into an outcome.

    The code is the whole run's, so a failure is put down to a device only when there is no other.
    """
    if exit_code == PASSED:
        return "passed"
    if exit_code == _CANCELLED:
        return "cancelled"
    return "failed" if exit_code is not None and alone else "unknown"


def _fatal_outcome(error: str) -> Outcome:
    """Errors that our own APKs cause would only recur, so they do not count as the farm's."""
    for word, outcome in _OUTCOME_BY_WORD.items():
        if word in error.casefold():
            return outcome
    return "infrastructure"
