"""Takes each job of a run from planned to done: start, poll, collect, follow up."""

from dgcloud.errors import DgcloudError, InfrastructureError, UsageError
from dgcloud.farms.port import JobState, Refused, session_limit
from dgcloud.runs.collection import collect
from dgcloud.runs.device_rows import DeviceRows
from dgcloud.runs.follow_ups import plan_follow_ups
from dgcloud.runs.job_logs import JobLogReader
from dgcloud.runs.journal import JobEntry, JobPhase
from dgcloud.runs.packaging import lacking_apks, package
from dgcloud.runs.run import Run
from dgcloud.runs.schedule import Scheduler
from dgcloud.runs.services import Farms, Services

# A short job should not wait out a whole interval, so polls begin close together and spread out.
FIRST_POLL_SECS = 1.0
POLL_GROWTH = 1.5
LONGEST_WAIT_SECS = 300.0


class Driver:
    def __init__(self, run: Run, farms: Farms, services: Services) -> None:
        self._run = run
        self._journal = run.journal
        self._farms = farms
        self._services = services
        self._clock = services.clock
        self._progress = services.progress
        self.reader = JobLogReader(run)
        self.scheduler = Scheduler(run.journal, farms)
        self.failures: dict[int, DgcloudError] = {}
        """By job number: why this process gave up on a job. One that is not `done` is left for `resume`."""
        self._due_secs: dict[int, float] = {}
        self._interval_secs: dict[int, float] = {}
        self._silent_since_secs: dict[int, float] = {}
        self._rows = DeviceRows(run.journal)
        self._held_back: set[int] = set()

    @property
    def stalled(self) -> dict[int, str]:
        resume = f"`dgcloud resume {self._journal.run_id}` carries on without a second job."
        jobs = (job for job in self._journal.jobs if job.state != "done" and job.number in self.failures)
        return {job.number: f"{self.failures[job.number]}\n{resume}" for job in jobs}

    def start_jobs(self) -> None:
        """Returns once every job has been sent. It waits for room, since nobody would send a detached run's later."""
        self._start_those_with_room()
        while self._open_jobs("planned"):
            self._watch()
            self._start_those_with_room()

    def follow(self) -> None:
        while self._open_jobs("planned", "starting", "queued", "running", "ended"):
            self._start_those_with_room()
            self._watch()

    def plan_follow_ups(self, job: JobEntry) -> None:
        """For a job whose logs are in. A device that has had its follow-up gets no second."""
        if not (self._run.cancelled or job.error):
            game_loop = self._farms[self._journal.farm_of(job)].traits.game_loop
            plan_follow_ups(self._journal, job, self.reader, self.scheduler, game_loop)

    def _start_those_with_room(self) -> None:
        self._abandon_other_releases_jobs()
        self._restore_apks()
        broken: dict[str, DgcloudError] = {}
        for job in self._open_jobs("planned", "starting"):
            farm = self._journal.farm_of(job)
            if self._run.cancelled:
                self._abandon(job)
            elif farm in broken:
                self.failures[job.number] = broken[farm]
            elif job.state == "planned" and not self._has_room(job):
                self._hold_back(job)
            elif failure := self._start(job):
                broken[farm] = failure

    def _abandon_other_releases_jobs(self) -> None:
        for job in self._open_jobs("planned", "starting"):
            if self._journal.plans[job.runtime].is_executable:
                continue
            if job.state == "planned":
                self._journal.warn_of_other_release(f"Did not start job {job.name}")
            else:
                self._journal.warn_of_other_release(f"Gave up job {job.name}, whose start was cut short")
            self._abandon(job)

    def _watch(self) -> None:
        """Polls the jobs that are due and collects those that have ended. Then sleeps, unless another can start."""
        self._run.check_in_place()
        for job in self._open_jobs("queued", "running"):
            if self._clock.now_secs() >= self._due_secs.get(job.number, 0):
                self._poll(job)
        self._progress.devices(self._rows.at(self._clock.now_secs()))
        for job in self._open_jobs("ended"):
            self._collect(job)
        waiting = self._open_jobs("queued", "running")
        if waiting and not any(self._has_room(job) for job in self._open_jobs("planned")):
            next_secs = min(self._due_secs.get(job.number, 0) for job in waiting)
            self._clock.sleep(max(0.0, next_secs - self._clock.now_secs()))

    def _has_room(self, job: JobEntry) -> bool:
        """Whether the job would not have to queue behind the run's own."""
        farm = self._journal.farm_of(job)
        own = [other for other in self._open_jobs("queued", "running") if self._journal.farm_of(other) == farm]
        if not own:
            return True
        limit = session_limit(self._farms[farm])
        in_use = sum(len(other.devices) for other in own)
        return limit is None or in_use + len(job.devices) <= limit

    def _hold_back(self, job: JobEntry) -> None:
        if job.number not in self._held_back:
            self._held_back.add(job.number)
            farm = self._journal.farm_of(job)
            self._progress.notice(f"{job.name} waits for the run's own jobs to free parallel sessions on {farm}.")

    def _restore_apks(self) -> None:
        """A run may be resumed after the cache was cleared, or on another machine."""
        waiting = self._open_jobs("planned", "starting")
        if waiting and not self._run.cancelled and lacking_apks(self._run, self._farms):
            try:
                with self._services.packager(self._progress, self._services.environ) as packager:
                    package(self._run, self._farms, packager)
            except DgcloudError as error:
                self.failures.update({job.number: error for job in waiting})

    def _open_jobs(self, *states: JobPhase) -> list[JobEntry]:
        return [job for job in self._journal.jobs if job.state in states and job.number not in self.failures]

    def _move(self, job: JobEntry, state: JobPhase) -> None:
        if job.state != state:
            job.state, job.state_since_secs = state, self._clock.now_secs()
            self._run.save()

    def _start(self, job: JobEntry) -> DgcloudError | None:
        target = self._journal.targets[job.target]
        why = {"measure": "", "follow_up": ", a follow-up,", "confirm": ", to confirm a result,"}[job.purpose]
        self._progress.step(f"Starting {job.name} ({job.runtime}){why} on {target.farm}")
        self._move(job, "starting")
        try:
            started = self._farms[target.farm].start(*self._run.for_farm(job))
        except (Refused, UsageError) as error:
            self.failures[job.number], job.error = error, str(error)
            self._move(job, "done")
            return None
        except InfrastructureError as error:
            self.failures[job.number] = error
            return error
        job.farm_job_id, job.url, job.rejected = started.farm_job_id, started.url, dict(started.rejected)
        job.devices = job.devices or started.devices
        known = {device.id for device in target.devices}
        target.devices = [*target.devices, *(device for device in job.devices if device.id not in known)]
        for device, reason in job.rejected.items():
            self._progress.warning(f"{target.farm} rejected {device}: {reason}")
        self._move(job, "queued")
        if self._run.cancelled:  # `dgcloud cancel` came while the job was on its way.
            self._cancel(job)
        return None

    def _abandon(self, job: JobEntry) -> None:
        """Ends a job without starting it. One that may be on the farm stays open until the farm has stopped it."""
        if job.state == "starting":
            try:
                self._farms[self._journal.farm_of(job)].cancel(*self._run.for_farm(job))
            except DgcloudError as error:
                self.failures[job.number] = error
                return
        self._move(job, "done")

    def _cancel(self, job: JobEntry) -> bool:
        try:
            self._farms[self._journal.farm_of(job)].cancel(*self._run.for_farm(job))
        except DgcloudError as error:
            self._journal.warn(f"Job {job.name} could not be cancelled and may still be running: {error}")
            return False
        return True

    def _poll(self, job: JobEntry) -> None:
        farm = self._farms[self._journal.farm_of(job)]
        asked_secs = self._clock.now_secs()
        interval_secs = min(self._interval_secs.get(job.number, FIRST_POLL_SECS), farm.traits.poll_secs)
        self._interval_secs[job.number] = interval_secs * POLL_GROWTH
        try:
            state = farm.poll(*self._run.for_farm(job))
        except DgcloudError as error:
            silent_secs = self._clock.now_secs() - self._silent_since_secs.setdefault(job.number, asked_secs)
            if isinstance(error, Refused | UsageError) or silent_secs >= self._journal.deadlines.outage_secs:
                self.failures[job.number] = error
            else:
                self._progress.warning(f"{error.cause} Still trying.")
        else:
            self._silent_since_secs.pop(job.number, None)
            self._take(job, state)
            if state.wait_secs is not None:
                interval_secs = min(max(state.wait_secs, 0.1), LONGEST_WAIT_SECS)
        self._due_secs[job.number] = self._clock.now_secs() + interval_secs

    def _take(self, job: JobEntry, state: JobState) -> None:
        self._rows.take(job, state, self._clock.now_secs())
        job.url = state.url or job.url
        job.rejected.update(state.rejected)
        if state.error:
            job.error = state.error
            self._move(job, "done")
            return
        if state.phase != "queued":  # A job between two devices may look queued again.
            self._move(job, state.phase)
        if job.state != "ended" and (overdue := self._overdue(job)):
            cause, setting = overdue
            fate = "was cancelled" if self._cancel(job) else "could not be cancelled: stop it in the farm's console"
            job.error = f"{cause}, and {fate}.\nTry again later, or raise deadlines.{setting}."
            self._move(job, "ended")

    def _overdue(self, job: JobEntry) -> tuple[str, str] | None:
        """What took too long, and the key of [deadlines] that bounds it."""
        deadlines, farm, now_secs = self._journal.deadlines, self._journal.farm_of(job), self._clock.now_secs()
        if job.state == "queued":
            if any(other.state == "running" and self._journal.farm_of(other) == farm for other in self._journal.jobs):
                job.state_since_secs = now_secs  # It may only be waiting for our own job.
            limit_secs, what, setting = deadlines.queue_secs, "was still queued", "queue_secs"
        else:
            # A job counts as running from its first device, while others may still be queueing.
            limit_secs = deadlines.run_secs or job.timeout_secs + deadlines.queue_secs
            what, setting = "was still running", "run_secs"
        if now_secs - job.state_since_secs <= limit_secs:
            return None
        return f"Job {job.name} {what} on {farm} after {limit_secs:g} s", setting

    def _collect(self, job: JobEntry) -> None:
        farm = self._farms[self._journal.farm_of(job)]
        if farm.traits.paid:
            self._progress.step(f"Collecting the logs of {job.name}")
        try:
            collect(self._run, job, farm, self.reader, self._clock)
        except DgcloudError as error:
            self.failures[job.number] = error
            return
        self.plan_follow_ups(job)
        self._move(job, "done")  # One write, so that a follow-up is planned exactly once.
