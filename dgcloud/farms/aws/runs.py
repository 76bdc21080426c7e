"""Schedules a run, which has no idempotency key, and finds it by its name when the answer is lost."""

import math
from typing import Any

from dgcloud.errors import InfrastructureError
from dgcloud.farms.aws import host_script
from dgcloud.farms.aws.api import CONSOLE, NAME_TAKEN, Api
from dgcloud.farms.http.replies import Json
from dgcloud.farms.http.retries import ONCE, HttpError
from dgcloud.farms.http.starts import start_once
from dgcloud.farms.port import Job, Ticket

# AWS's time-out covers installing too, and must come after the script's own, which still saves the logs.
_TIMEOUT_MARGIN_SECS = 5 * 60
_MAX_TIMEOUT_MINUTES = 150
MAX_JOB_SECS = _MAX_TIMEOUT_MINUTES * 60 - _TIMEOUT_MARGIN_SECS
_SLOW_COPY_BYTES_PER_SEC = 5_000_000  # Assumed, for unpacking large models to the phone and moving them there.
# A new run may be slow to reach the list, and to take it for absent is to pay twice.
_PAUSES_SECS = (0, 2, 4, 9, 15, 30)


def schedule_run(api: Api, job: Job, ticket: Ticket, *, unmetered: bool) -> Json:
    request = _request(job, ticket, unmetered)
    return start_once(api, ticket, lambda: _send(api, job, request), lambda: await_run(api, job, request["projectArn"]))


def listed_run(api: Api, job: Job, project: str) -> Json | None:
    for run in api.pages("ListRuns", "runs", arn=project):
        if run["name"].text == job.token and run["arn"].text:
            return run
    return None


def await_run(api: Api, job: Job, project: str) -> Json | None:
    """The job's run, or None if it stays absent from the whole list for a minute."""
    for pause_secs in _PAUSES_SECS:
        api.context.clock.sleep(pause_secs)
        if run := listed_run(api, job, project):
            return run
    return None


def _send(api: Api, job: Job, request: dict[str, Any]) -> Json:
    try:
        run = api.call("ScheduleRun", attempts=ONCE, **request)["run"]
    except HttpError as error:
        if error.status != NAME_TAKEN:
            raise
        return _namesake(api, job, request["projectArn"])
    if not run["arn"].text:
        raise api.failure("did not name the new run")
    return run


def _namesake(api: Api, job: Job, project: str) -> Json:
    """Finds the run that has the job's name. No other job has this name, so the run that holds it is ours."""
    try:
        run = await_run(api, job, project)
    except HttpError as error:  # It must not pass for the answer to the start.
        raise InfrastructureError(f"The job has started. {error.cause}", error.remedy) from error
    if run is None:
        raise InfrastructureError(
            f"Device Farm says that a run named {job.token} exists, but does not list it.",
            f"Look for it at {CONSOLE}. `dgcloud resume` looks once more.",
        )
    return run


def _timeout_minutes(job: Job, limit_secs: int) -> int:
    assert job.apks
    copying_secs = sum(file.size_bytes for file in job.apks.beside) / _SLOW_COPY_BYTES_PER_SEC
    return min(math.ceil((limit_secs + _TIMEOUT_MARGIN_SECS + copying_secs) / 60), _MAX_TIMEOUT_MINUTES)


def _request(job: Job, ticket: Ticket, unmetered: bool) -> dict[str, Any]:
    limit_secs = min(job.timeout_secs, MAX_JOB_SECS)
    variables = host_script.variables(job, limit_secs)
    arns = [device.ref for device in job.devices]
    extra_data = {"extraDataPackageArn": ticket.get("models")} if ticket.get("models") else {}
    return {
        "projectArn": ticket.get("project"),
        "name": job.token,
        "appArn": ticket.get("app"),
        "test": {"type": "INSTRUMENTATION", "testPackageArn": ticket.get("test"), "testSpecArn": ticket.get("script")},
        "deviceSelectionConfiguration": {
            "filters": [{"attribute": "ARN", "operator": "IN", "values": arns}],
            "maxDevices": len(arns),
        },
        "configuration": {
            "billingMethod": "UNMETERED" if unmetered else "METERED",
            "environmentVariables": [{"name": name, "value": value} for name, value in variables.items()],
            "insightsTypes": ["NONE"],
            **extra_data,
        },
        "executionConfiguration": {
            "jobTimeoutMinutes": _timeout_minutes(job, limit_secs),
            "videoCapture": False,  # It would compete with the benchmark for the device.
        },
    }
