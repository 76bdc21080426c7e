"""Reads a build's sessions: how each device fared, and where its logs are."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from dgcloud.farms.browserstack.api import Api, build_url
from dgcloud.farms.catalogue import safe_name
from dgcloud.farms.http.replies import Json, segment
from dgcloud.farms.http.retries import BRIEF, HttpError
from dgcloud.farms.http.transfers import Log, concurrently, download
from dgcloud.farms.port import OUTCOMES_WITHOUT_LOGS, Execution, Job, Outcome

_UNKNOWN_DEVICE = "device"
_OUTCOMES: dict[str, Outcome] = {
    "passed": "passed",
    "failed": "failed",
    "error": "infrastructure",
    "skipped": "skipped",
    "timedout": "timed_out",
    "timeout": "timed_out",
    "stopped": "cancelled",
    "cancelled": "cancelled",
}
_DETAILS: dict[Outcome, str] = {
    "infrastructure": "BrowserStack had an infrastructure error.",
    "skipped": "BrowserStack skipped the rest of the session.",
    "timed_out": "BrowserStack ended the session: it allows 2 hours, and 15 minutes without output.",
}
_NEVER_STARTED = (
    "BrowserStack never started the session. It drops one that has queued for 15 minutes, "
    "as when others are using the account's parallel sessions."
)


def status_of(part: Json) -> str:
    """The status in lower-case letters alone, because BrowserStack spells "timed out" in four ways."""
    return re.sub(r"[^a-z]", "", part["status"].text.lower())


def is_unfinished(part: Json) -> bool:
    return status_of(part) in ("", "queued", "running")


def looks_dropped(part: Json) -> bool:
    """Whether it seems to have been dropped from the queue.

    For a build or session without logs. BrowserStack does not document the status of one that queued too long.

    "stopped" is somebody's decision, and a time-out after some time is a hang: neither should be run again.
    """
    status = status_of(part)
    if _OUTCOMES.get(status) == "timed_out":
        return not part["duration"].number
    return status in ("skipped", "cancelled")


def sessions_of(job: Job, build: Json) -> Iterator[tuple[str | None, Json]]:
    """With each session, its device's id, if that is one of the job's."""
    ids = {_loosely(device.id): device.id for device in job.devices}
    for device in build["devices"]:
        device_id = ids.get(_loosely(f"{device['device'].text}-{device['os_version'].text}"))
        for session in device["sessions"]:
            yield device_id, session


def executions(api: Api, job: Job, build_id: str, build: Json) -> list[Execution]:
    attempts = Counter[str]()
    sessions = []
    for device_id, session in sessions_of(job, build):
        name = device_id or _UNKNOWN_DEVICE
        folder_name = f"{name}-{attempts[name]}" if attempts[name] else name
        attempts[name] += 1
        sessions.append((device_id, session, job.folder / safe_name(folder_name)))
    collected = concurrently(lambda session: _execution(api, build_id, *session), sessions)
    if _UNKNOWN_DEVICE in attempts:  # That session could be any device's, so none can be called absent.
        return collected
    return collected + [_without_session(device.id, build) for device in job.devices if device.id not in attempts]


def _without_session(device_id: str, build: Json) -> Execution:
    if looks_dropped(build):
        return Execution(device_id, [], "infrastructure", f"{_NEVER_STARTED} {build.complaint}".strip())
    outcome = _OUTCOMES.get(status_of(build), "unknown")
    if outcome in ("passed", "failed"):  # That is about the build's other devices.
        outcome = "unknown"
    detail = f"BrowserStack ran no session on it. {build.complaint}".strip()
    return Execution(device_id, [], outcome, detail, pending=outcome == "unknown")


def _execution(api: Api, build_id: str, device_id: str | None, session: Json, folder: Path) -> Execution:
    problem = None
    try:
        details = api.json("GET", f"{build_url(build_id)}/sessions/{segment(session['id'].text)}", attempts=BRIEF)
    except HttpError as error:  # One session's trouble must not cost the others their logs.
        details, problem = Json(), error.cause
    tests = [test for group in details["testcases"]["data"] for test in group["testcases"]]
    instrumentation = _logs(folder, "instrumentation", [test["instrumentation_log"].text for test in tests])
    logcats = _logs(folder, "logcat", [test["device_log"].text for test in tests])
    wanted = (logcats or _guessed_logcats(folder, instrumentation)) + instrumentation
    fetched = download(api, wanted)
    files = fetched.files(wanted)
    has_output = any(path.stat().st_size for path in files)
    ran_tests = bool(tests and session["duration"].number)  # Tests may be listed before any has run.
    if details and looks_dropped(session) and not (has_output or ran_tests):
        return Execution(device_id, [], "infrastructure", f"{_NEVER_STARTED} {_error_of(details)}".strip())
    problem = problem or fetched.problem(logcats + instrumentation)
    if not problem and len(tests) < (details["testcases"]["count"].number or 1):
        problem = "BrowserStack lists fewer tests than ran."
    if not problem and not has_output:
        problem = "BrowserStack's logs are empty."
    outcome = _OUTCOMES.get(status_of(session), "unknown")
    detail = _error_of(details) or _error_of(session) or _DETAILS.get(outcome)
    if problem is not None and outcome not in OUTCOMES_WITHOUT_LOGS:
        return Execution(device_id, files, outcome, detail or problem, pending=True)
    return Execution(device_id, files, outcome, detail)


def _error_of(part: Json) -> str:
    return part["error"].complaint or part["error"].prose


def _guessed_logcats(folder: Path, instrumentation: list[Log]) -> list[Log]:
    """Guesses the logcats' addresses.

    This version of the API does not document `device_log`, but logcat lies beside the instrumentation's log.
    """
    urls = [log.url for log in instrumentation if "/instrumentationlogs" in log.url]
    return _logs(folder, "logcat", [url.replace("/instrumentationlogs", "/devicelogs") for url in urls])


def _logs(folder: Path, kind: str, urls: list[str]) -> list[Log]:
    """Lists logs without repeats. Every test of a session may link the same log."""
    logs = []
    for index, url in enumerate(dict.fromkeys(filter(None, urls))):
        name = f"{kind}-{index}.txt" if index else f"{kind}.txt"
        logs.append(Log(url, folder / name))
    return logs


def _loosely(device_id: str) -> str:
    return device_id.casefold().removesuffix(".0")
