"""Starts a build, which has no idempotency key, and finds it again when the answer is lost."""

import json
import re

from dgcloud.errors import InfrastructureError
from dgcloud.farms.browserstack.api import DASHBOARD, ESPRESSO, Api, build_url
from dgcloud.farms.http.replies import Json
from dgcloud.farms.http.retries import ONCE, HttpError
from dgcloud.farms.http.starts import start_once
from dgcloud.farms.http.transfers import concurrently
from dgcloud.farms.port import Job, Ticket

_LISTED_BUILDS = 20
# A new build may be slow to reach the list, and to take it for absent is to pay twice.
_PAUSES_SECS = (0, 2, 4, 9)
# Codes are inside the message, and come with any status.
QUEUE_FULL = re.compile(r"BROWSERSTACK_(ALL_PARALLELS_IN_USE|TIER_LIMIT_EXCEEDED)")
_OTHER_REFUSAL = re.compile(r"BROWSERSTACK_(APP_DELETED|INVALID_APP_CAP|DEPRECATED_DEVICE_ERROR)")


def start_build(api: Api, job: Job, ticket: Ticket) -> str:
    return start_once(api, ticket, lambda: _send(api, job, ticket), lambda: find_build(api, job, ticket))


def note_earlier_builds(api: Api, job: Job, ticket: Ticket) -> None:
    """Remembers the builds that exist before ours is sent, so that `find_build` can rule them out."""
    listed = api.optional(f"{ESPRESSO}/builds", insist=job.may_exist, params={"project": api.project})
    ticket.save(earlier=json.dumps(list(_by_id(listed))))


def find_earlier_copy(api: Api, job: Job, ticket: Ticket) -> str | None:
    """The build that another copy of the run has already started for this job."""
    build_ids = json.loads(ticket.get("earlier") or "[]")
    verdicts = concurrently(lambda build_id: _is_ours(api, job, ticket, build_id, Json()), build_ids)
    return build_ids[verdicts.index(True)] if True in verdicts else None


def find_build(api: Api, job: Job, ticket: Ticket) -> str | None:
    """The id of the job's build, or None if there is certainly none. Raises if the list of builds cannot tell."""
    earlier = set(json.loads(ticket.get("earlier") or "[]"))
    in_doubt = True
    for pause_secs in _PAUSES_SECS:
        api.context.clock.sleep(pause_secs)
        try:
            listed = api.json("GET", f"{ESPRESSO}/builds", params={"project": api.project})
        except HttpError as error:
            if error.faults_request:
                break
            raise
        new = {build_id: build for build_id, build in _by_id(listed).items() if build_id not in earlier}
        verdicts = concurrently(lambda item: _is_ours(api, job, ticket, *item), new.items())
        if True in verdicts:
            return list(new)[verdicts.index(True)]
        may_be_cut_off = len(new) >= _LISTED_BUILDS  # Newer builds may have pushed ours off the list's end.
        is_a_list = isinstance(_builds(listed).value, list)
        in_doubt = None in verdicts or may_be_cut_off or not is_a_list
    if not in_doubt:
        return None
    raise InfrastructureError(
        "BrowserStack's answer to the start was lost, and its list of builds does not show whether one began. "
        "None was started again, as that might be paid for twice.",
        f"Look for the build tagged {job.token} at {DASHBOARD}, and stop it there before you submit again. "
        "`dgcloud resume` looks once more.",
    )


def _send(api: Api, job: Job, ticket: Ticket) -> str:
    request = {
        "app": ticket.get("app"),
        "testSuite": ticket.get("test"),
        "devices": [device.id for device in job.devices],
        "project": api.project,
        "buildTag": job.token,
        "instrumentationOptions": _in_letters_and_digits(job),
        "deviceLogs": True,
        "singleRunnerInvocation": True,
        "idleTimeout": 900,
        # Both would compete with the benchmark for the device.
        "video": False,
        "networkLogs": False,
    }
    try:
        reply = api.json("POST", f"{ESPRESSO}/build", json=request, attempts=ONCE)
    except HttpError as error:
        if QUEUE_FULL.search(error.complaint) or _OTHER_REFUSAL.search(error.complaint):
            error.status, error.transient = 422, False
        raise
    if build_id := reply["build_id"].text:
        return build_id
    if reply.complaint.casefold() in ("", "success"):
        raise api.failure("did not name the new build")
    raise api.failure(f"refused the build: {reply.complaint}", status=422, complaint=reply.complaint, transient=False)


def _in_letters_and_digits(job: Job) -> dict[str, str]:
    """Encodes the job's arguments.

    BrowserStack is reported to refuse any other character in an option. The harness reads both forms.
    """
    return {f"{name}Hex": value.encode().hex() for name, value in job.arguments.items()}


def _builds(listed: Json) -> Json:
    return listed["builds"] or listed


def _by_id(listed: Json) -> dict[str, Json]:
    builds = {build["build_id"].text or build["id"].text: build for build in _builds(listed)}
    builds.pop("", None)
    return builds


def _is_ours(api: Api, job: Job, ticket: Ticket, build_id: str, summary: Json) -> bool | None:
    """Whether a build is this job's. None where the build does not repeat enough of its request to tell."""
    token = re.compile(rf"{re.escape(job.token)}\b")
    if token.search(json.dumps(summary.value)):
        return True
    build = api.optional(build_url(build_id), insist=job.may_exist)
    if token.search(json.dumps(build.value)):
        return True
    asked = build["input_capabilities"]
    suite = asked["testSuite"].text
    has_another_tag = asked["buildTag"].text or summary["buildTag"].text
    has_another_suite = suite.startswith("bs://") and suite != ticket.get("test")
    if has_another_tag or has_another_suite:
        return False
    return None
