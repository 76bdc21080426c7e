"""The adapter. Its ticket holds `app`, `test`, `reused`, `earlier`, `start` and `build`."""

import re
from functools import cached_property

import tenacity

from dgcloud.errors import DgcloudError, InfrastructureError, UsageError
from dgcloud.farms.browserstack import builds, sessions
from dgcloud.farms.browserstack.api import AUTOMATE, DASHBOARD, ESPRESSO, Api, build_url
from dgcloud.farms.browserstack.uploads import upload_apks
from dgcloud.farms.catalogue import api_level, maker_in, pick
from dgcloud.farms.http.replies import segment
from dgcloud.farms.http.retries import HttpError, backoff
from dgcloud.farms.http.starts import as_refusal, may_have_started
from dgcloud.farms.port import Execution, FarmContext, Job, JobState, Refused, Started, Ticket, Traits
from dgcloud.farms.settings import DeviceSet
from dgcloud.schema.devices import Device

_WAIT_FOR_ROOM = backoff(first_secs=5, max_secs=120)  # Slots come free seconds after a build ends.
_ABOUT_DEVICES = re.compile(r"device", re.I)
_TABLET = re.compile(r"\b(Tab|Tablet)\b|Pad\b")


class _QueueFull(HttpError):
    """No build was started, and there may be room later."""


class BrowserStack:
    def __init__(self, context: FarmContext) -> None:
        self._api = Api(context)
        self._clock, self._progress = context.clock, context.progress
        self._open_builds_secs: dict[str, int] = {}
        """By token: the time-outs of our own builds that may still hold slots."""

    @property
    def traits(self) -> Traits:
        return Traits(poll_secs=10, max_job_secs=2 * 3600, max_apk_bytes=10**9)

    def session_limit(self) -> int | None:
        return self._parallels or None

    def catalogue(self) -> list[Device]:
        devices = {}
        for entry in self._api.json("GET", f"{AUTOMATE}/devices.json"):
            name, release = entry["device"].text, entry["os_version"].text
            if entry["os"].text.casefold() == "android" and name and release:
                device_id = f"{name}-{release}"
                form = "tablet" if _TABLET.search(name) else "phone"
                sdk, maker = api_level(release), maker_in(name)
                devices[device_id] = Device(id=device_id, name=name, sdk=sdk, maker=maker, form=form)
        return list(devices.values())

    def resolve(self, device_set: DeviceSet) -> list[Device]:
        devices = pick(device_set, self.catalogue())
        if self._parallels == 0:
            self._progress.warning("This BrowserStack account has no parallel sessions, so its builds may never start.")
        return devices

    def start(self, job: Job, ticket: Ticket) -> Started:
        if not ticket.get("build"):
            try:
                if not may_have_started(ticket):
                    self._upload(job, ticket, afresh=False)
                ticket.save(build=self._start_when_there_is_room(job, ticket))
            except HttpError as error:
                if error.faults_request and _ABOUT_DEVICES.search(error.complaint):
                    raise UsageError(error.cause, "`dgcloud devices --farm browserstack` lists the devices.") from error
                raise as_refusal(error, "Nothing was started.") from error
        self._open_builds_secs[job.token] = job.timeout_secs
        return Started(ticket.get("build") or "", _dashboard(ticket))

    def poll(self, job: Job, ticket: Ticket) -> JobState:
        try:
            build = self._api.json("GET", build_url(ticket.get("build") or ""))
        except HttpError as error:
            raise as_refusal(error, f"Look for the build at {_dashboard(ticket)}.") from error
        status = sessions.status_of(build)
        if not status and build["error"]:
            raise self._api.failure(f"gave no status for the build: {build.complaint}")
        device_sessions = list(sessions.sessions_of(job, build))
        words = {device_id: session["status"].prose for device_id, session in device_sessions if device_id}
        if sessions.is_unfinished(build):
            statuses = {sessions.status_of(session) for _, session in device_sessions} or {status}
            all_queued = statuses <= {"", "queued"}
            return JobState("queued" if all_queued else "running", words)
        self._open_builds_secs.pop(job.token, None)
        if not device_sessions and status not in ("passed", "failed", "stopped") and not sessions.looks_dropped(build):
            cause = f"BrowserStack ended the build as '{build['status'].prose}', on no device. {build.complaint}"
            return JobState("ended", error=f"{cause.strip()}\nSee {_dashboard(ticket)}, and submit again later.")
        return JobState("ended", words)

    def collect(self, job: Job, ticket: Ticket) -> list[Execution]:
        build_id = ticket.get("build") or ""
        return sessions.executions(self._api, job, build_id, self._api.json("GET", build_url(build_id)))

    def cancel(self, job: Job, ticket: Ticket) -> None:
        build_id = ticket.get("build")
        if not build_id and may_have_started(ticket):
            build_id = builds.find_build(self._api, job, ticket)
            if build_id:
                ticket.save(build=build_id)
        if not build_id:
            return
        # No stop route is documented for Espresso; these follow Maestro's. DELETE would erase the build instead.
        for api in (f"{AUTOMATE}/espresso", ESPRESSO):
            try:
                self._api.send("POST", f"{api}/builds/{segment(build_id)}/stop", json={})
            except HttpError as error:
                if error.status == 401:
                    raise
            else:
                return
        if sessions.is_unfinished(self._api.optional(build_url(build_id))):
            raise InfrastructureError(
                f"BrowserStack did not stop build {build_id}, which may still be running.",
                f"Stop it at {_dashboard(ticket)}.",
            )

    def close(self) -> None:
        self._api.close()

    @cached_property
    def _parallels(self) -> int | None:
        """The user's parallel sessions, or their team's if that has fewer."""
        try:
            plan = self._api.optional(f"{AUTOMATE}/plan.json")
        except DgcloudError:  # The network or the credentials, which the next request will report.
            return None
        own = plan["parallel_sessions_max_allowed"].number
        if own is None:
            return None
        team = plan["team_parallel_sessions_max_allowed"].number or own
        return max(0, int(min(own, team)))

    def _upload(self, job: Job, ticket: Ticket, *, afresh: bool) -> None:
        assert job.apks
        uploaded = upload_apks(self._api, job.apks, afresh=afresh)
        ticket.save(app=uploaded.app, test=uploaded.test, reused="yes" if uploaded.reused else "")

    def _start_when_there_is_room(self, job: Job, ticket: Ticket) -> str:
        # The time spent behind the run's own builds is no sign of trouble.
        own_builds_secs = sum(self._open_builds_secs.copy().values())
        deadline_secs = self._clock.now_secs() + job.queue_secs + own_builds_secs

        def left_secs() -> float:
            return deadline_secs - self._clock.now_secs()

        def announce(state: tenacity.RetryCallState) -> None:
            self._progress.step(f"BrowserStack's queue is full; trying again in {state.upcoming_sleep:.0f} s")

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_QueueFull),
            stop=lambda state: left_secs() <= 0,
            wait=lambda state: min(_WAIT_FOR_ROOM(state), left_secs()),
            sleep=self._clock.sleep,
            before_sleep=announce,
            reraise=True,
        )
        try:
            return retrying(self._start_build, job, ticket)
        except _QueueFull as error:
            raise Refused(
                f"BrowserStack's queue stayed full, and no build was started. {error.complaint}",
                "Try later, raise deadlines.queue_secs, or check that your team has parallel sessions assigned.",
            ) from error

    def _start_build(self, job: Job, ticket: Ticket) -> str:
        if not may_have_started(ticket):
            builds.note_earlier_builds(self._api, job, ticket)
            if job.may_exist and (build_id := builds.find_earlier_copy(self._api, job, ticket)):
                return build_id
        try:
            return builds.start_build(self._api, job, ticket)
        except HttpError as error:
            if builds.QUEUE_FULL.search(error.complaint):
                raise _QueueFull(
                    error.cause, complaint=error.complaint, retry_after_secs=error.retry_after_secs
                ) from error
            if not error.faults_request or not ticket.get("reused") or _ABOUT_DEVICES.search(error.complaint):
                raise
        # The upload that was reused may have been deleted. A fresh one clears `reused`, so this happens only once.
        self._upload(job, ticket, afresh=True)
        return self._start_build(job, ticket)


def _dashboard(ticket: Ticket) -> str:
    return f"{DASHBOARD}/builds/{segment(ticket.get('build') or '')}"
