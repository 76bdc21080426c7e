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
from dgcloud.farms.port import Execution, Job, Outcome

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
    "skipped": "BrowserStack skipped the session, as it does when one has queued too long.",
    "timed_out": "BrowserStack ended the session: it allows 2 hours, and 15 minutes without output.",
}


def status_of(part: Json) -> str:
    """A time-out is spelt in four ways."""
    return re.sub(r"[^a-z]", "", part["status"].text.lower())


def is_unfinished(part: Json) -> bool:
    return status_of(part) in ("", "queued", "running")


def sessions_of(job: Job, build: Json) -> Iterator[tuple[str | None, Json]]:
    """With each session, its device's id, if that is one of the job's."""
    ids = {_loosely(device.id): device.id for device in job.devices}
    for device in build["devices"]:
        device_id = ids.get(_loosely(f"{device['device'].text}-{device['os_version'].text}"))
        for session in device["sessions"]:
            yield device_id, session


def executions(api: Api, job: Job, build_id: str, build: Json) -> list[Execution]:
    attempts, sessions = Counter[str](), []
    for device_id, session in sessions_of(job, build):
        name = device_id or "device"
        folder = job.folder / safe_name(f"{name}-{attempts[name]}" if attempts[name] else name)
        attempts[name] += 1
        sessions.append((device_id, session, folder))
    found = concurrently(lambda session: _execution(api, build_id, *session), sessions)
    outcome = _OUTCOMES.get(status_of(build), "unknown")
    absent = [device.id for device in job.devices if device.id not in attempts and "device" not in attempts]
    detail = f"BrowserStack ran no session on it. {build.complaint}".strip()
    # A build's `passed` or `failed` is about its other devices.
    outcome = "unknown" if outcome in ("passed", "failed") else outcome
    return found + [Execution(device_id, [], outcome, detail, pending=outcome == "unknown") for device_id in absent]


def _execution(api: Api, build_id: str, device_id: str | None, session: Json, folder: Path) -> Execution:
    outcome, problem = _OUTCOMES.get(status_of(session), "unknown"), None
    try:
        details = api.json("GET", f"{build_url(build_id)}/sessions/{segment(session['id'].text)}", attempts=BRIEF)
    except HttpError as error:  # One session's trouble must not cost the others their logs.
        details, problem = Json(), error.cause
    tests = [test for group in details["testcases"]["data"] for test in group["testcases"]]
    named = _logs(folder, "instrumentation", [test["instrumentation_log"].text for test in tests])
    logcats = _logs(folder, "logcat", [test["device_log"].text for test in tests])
    # The key `device_log` is not documented for this version of the API, but the address beside the other is known.
    beside = [
        re.sub("/instrumentationlogs", "/devicelogs", log.url) for log in named if "/instrumentationlogs" in log.url
    ]
    guessed = [] if logcats else _logs(folder, "logcat", beside)
    fetched = download(api, [*logcats, *guessed, *named])
    files = fetched.files([*logcats, *guessed, *named])
    problem = problem or fetched.problem([*logcats, *named])
    if not problem and len(tests) < (details["testcases"]["count"].number or 1):
        problem = "BrowserStack lists fewer tests than ran."
    if not problem and not any(path.stat().st_size for path in files):
        problem = "BrowserStack's logs are empty."
    late = problem is not None and outcome not in ("infrastructure", "skipped", "cancelled")
    said = details["error"].complaint or details["error"].prose or session["error"].complaint or session["error"].prose
    return Execution(device_id, files, outcome, said or _DETAILS.get(outcome) or (problem if late else None), late)


def _logs(folder: Path, kind: str, urls: list[str]) -> list[Log]:
    """Every test of a session may link the same log."""
    distinct = dict.fromkeys(filter(None, urls))
    return [Log(url, folder / f"{kind}{f'-{index}' if index else ''}.txt") for index, url in enumerate(distinct)]


def _loosely(device_id: str) -> str:
    return device_id.casefold().removesuffix(".0")
