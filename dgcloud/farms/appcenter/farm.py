"""The adapter. Its ticket holds `run`, `selection`, `start`, `answer` and `exit_code`."""

import json
import re
from urllib.parse import unquote, urlsplit

from dgcloud.errors import InfrastructureError, UsageError
from dgcloud.farms.appcenter import results
from dgcloud.farms.appcenter.api import Api, upload_missing
from dgcloud.farms.appcenter.devices import Devices, named, same_device, slug
from dgcloud.farms.http.replies import Json, segment
from dgcloud.farms.http.retries import ONCE, HttpError
from dgcloud.farms.http.starts import as_refusal, may_have_started, start_once
from dgcloud.farms.port import Execution, FarmContext, Job, JobState, Refused, Started, Ticket, Traits
from dgcloud.farms.settings import DeviceSet
from dgcloud.schema.devices import Device

_POLL_SECS = 10.0
# The limit is 30 minutes a test, and the harness is one test.
_MAX_JOB_SECS = 30 * 60
_LOOKS_AT_A_DOUBTFUL_START = 6
_ALREADY_STARTED = re.compile(r"already (been )?(started|running)", re.I)
_ABOUT_SETTINGS = re.compile(r"device|selection|series|locale", re.I)


class AppCenter:
    def __init__(self, context: FarmContext) -> None:
        self._api = Api(context)
        self._devices = Devices(self._api)
        self._clock = context.clock

    @property
    def traits(self) -> Traits:
        return Traits(
            poll_secs=_POLL_SECS, max_job_secs=_MAX_JOB_SECS, max_apk_bytes=400 * 10**6, notice=self._api.retirement
        )

    def catalogue(self) -> list[Device]:
        return self._devices.catalogue()

    def resolve(self, device_set: DeviceSet) -> list[Device]:
        return self._devices.resolve(device_set)

    def start(self, job: Job, ticket: Ticket) -> Started:
        if not ticket.get("answer"):
            try:
                if not may_have_started(ticket):
                    self._prepare(job, ticket)
                answer = start_once(self._api, ticket, lambda: self._send(job, ticket), lambda: self._find(ticket))
            except HttpError as error:
                raise self._refusal(error) from error
            names = {
                "accepted": [name.prose for name in answer["accepted_devices"]],
                "rejected": [name.prose for name in answer["rejected_devices"]],
            }
            ticket.save(answer=json.dumps(names))
        accepted, rejected = _answer(ticket)
        devices = job.devices or [named(name) for name in dict.fromkeys(accepted + rejected)]
        reason = "App Center did not accept it for this app."
        return Started(
            farm_job_id=ticket.get("run") or "",
            url=self._portal_url(ticket),
            devices=[] if job.devices else devices,
            rejected={_id_of(name, devices): reason for name in rejected},
        )

    def poll(self, job: Job, ticket: Ticket) -> JobState:
        accepted, rejected = _answer(ticket)
        if job.devices and not accepted and len(rejected) >= len(job.devices):
            return JobState("ended", error=f"App Center rejected every device: {', '.join(rejected)}.\nChoose others.")
        try:
            state = self._api.json("GET", f"{self._run_url(ticket)}/state")
        except HttpError as error:
            raise as_refusal(error) from error
        message, exit_code = state["message"].prose, state["exit_code"].number
        words = {device.id: message for device in job.devices if message}
        if exit_code is None:
            return JobState(results.phase(state), words, wait_secs=state["wait_time"].number)
        ticket.save(exit_code=str(int(exit_code)))
        if exit_code not in (results.PASSED, results.TESTS_FAILED):
            report = results.fetch_report(self._api, self._run_url(ticket))
            reached_a_device = list(report["device_logs"]) or list(report["snapshot_fatal_errors"])
            if not reached_a_device:
                why = report["errorMessage"].prose or message or "it gave no reason"
                cause = f"App Center did not complete the run (code {exit_code:g}): {why}"
                return JobState("ended", words, error=f"{cause}\n{self._api.retirement or 'See its portal.'}")
        return JobState("ended", words)

    def collect(self, job: Job, ticket: Ticket) -> list[Execution]:
        report = results.fetch_report(self._api, self._run_url(ticket))
        exit_code = ticket.get("exit_code")
        _, rejected = _answer(ticket)
        return results.executions(self._api, job, report, int(exit_code) if exit_code else None, len(rejected))

    def cancel(self, job: Job, ticket: Ticket) -> None:
        if not may_have_started(ticket) or ticket.get("exit_code"):
            return
        try:
            self._api.send("PUT", f"{self._run_url(ticket)}/stop")
        except HttpError as error:
            if not error.faults_request or self._is_live(ticket):
                raise

    def close(self) -> None:
        self._api.close()

    def _run_url(self, ticket: Ticket) -> str:
        return self._api.run_url(ticket.get("run") or "")

    def _prepare(self, job: Job, ticket: Ticket) -> None:
        """Creates the test run and uploads its files.

        All of it is free and can be repeated: a run that is created but never started uses no device.
        """
        assert job.apks
        selection = ticket.get("selection") or self._devices.selection(job)
        if not ticket.get("run"):
            ticket.save(run=self._api.retry(self._create), selection=selection)
        upload_missing(self._api, self._run_url(ticket), job.apks)

    def _create(self) -> str:
        try:
            location = self._api.send("POST", f"{self._api.app_url}/test_runs", attempts=ONCE).location
        except HttpError as error:
            if error.status == 404 and not self._api.retirement:
                raise UsageError(
                    f"App Center has no app '{self._api.settings.app}', or the token cannot see it.",
                    "Correct farms.appcenter.app: it is OWNER/APP, as in the portal's address.",
                ) from error
            raise
        path = urlsplit(location).path.rstrip("/")
        run_id = unquote(path.rpartition("/")[2])
        if not run_id:
            raise self._api.failure("did not name the new test run")
        return run_id

    def _send(self, job: Job, ticket: Ticket, *, may_add_series: bool = True) -> Json:
        series = self._api.settings.test_series
        options = {
            "test_framework": "espresso",
            "device_selection": ticket.get("selection"),
            "locale": self._api.settings.locale,
            "test_parameters": {"test_env": "|".join(f"{key}={value}" for key, value in job.arguments.items())},
        }
        if series:
            options["test_series"] = series
        try:
            return self._api.json("POST", f"{self._run_url(ticket)}/start", json=options, attempts=ONCE)
        except HttpError as error:
            if _ALREADY_STARTED.search(error.complaint) or (error.status == 409 and self._is_live(ticket)):
                return Json({})
            series_is_unknown = series and error.refused and "series" in error.complaint.casefold()
            if not (series_is_unknown and may_add_series):
                raise
        self._api.send("POST", f"{self._api.app_url}/test_series", json={"name": series})
        return self._send(job, ticket, may_add_series=False)

    def _find(self, ticket: Ticket) -> Json | None:
        """Looks for an earlier start.

        None if the run has not started. Otherwise an empty answer, as App Center does not repeat the real one.
        """
        run_url, first_message = self._run_url(ticket), None
        for _ in range(_LOOKS_AT_A_DOUBTFUL_START):
            try:
                state = self._api.json("GET", f"{run_url}/state")
            except HttpError as error:
                if error.faults_request:
                    return None  # Only a started run has a state.
                raise
            started = results.has_started(state, self._api.optional(run_url))
            if first_message is None:
                first_message = state["message"].prose
            if started is False:
                return None
            if started or state["message"].prose != first_message:
                return Json({})
            asked_secs = state["wait_time"].number or _POLL_SECS
            self._clock.sleep(min(max(asked_secs, 1), _POLL_SECS))
        raise InfrastructureError(
            f"App Center's answer to the start of test run {ticket.get('run')} was lost, and its state does not say "
            "whether it began. It was not started again, as that might be paid for twice.",
            "`dgcloud resume` looks again; `dgcloud cancel` stops it, and then a new submit is safe.",
        )

    def _is_live(self, ticket: Ticket) -> bool:
        state = self._api.optional(f"{self._run_url(ticket)}/state")
        return bool(results.has_started(state, Json())) and results.phase(state) != "ended"

    def _refusal(self, error: HttpError) -> Exception:
        if self._api.retirement:
            return Refused(error.cause, error.remedy) if error.refused else error
        if error.faults_request and _ABOUT_SETTINGS.search(error.complaint):
            return UsageError(error.cause, "Check the set's `selection` or `devices`, and [farms.appcenter].")
        return as_refusal(error, "Nothing was started.")

    def _portal_url(self, ticket: Ticket) -> str | None:
        owner, app = self._api.owner_and_app
        try:
            details = self._api.json("GET", self._api.app_url, attempts=ONCE)
        except HttpError:
            return None
        kind = "orgs" if details["owner"]["type"].text == "org" else "users"
        series, run_id = slug(self._api.settings.test_series or "master"), segment(ticket.get("run") or "")
        return f"https://appcenter.ms/{kind}/{owner}/apps/{app}/test/series/{series}/runs/{run_id}"


def _id_of(name: str, devices: list[Device]) -> str:
    for device in devices:
        if same_device(device.name, name):
            return device.id
    return name


def _answer(ticket: Ticket) -> tuple[list[str], list[str]]:
    """The names of the accepted devices and of the rejected."""
    answer = json.loads(ticket.get("answer") or "{}")
    return answer.get("accepted", []), answer.get("rejected", [])
