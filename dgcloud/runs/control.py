"""Takes a run from wherever its journal stands: to a verdict, to a status, or to its cancellation."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from dgcloud import signals
from dgcloud.errors import DgcloudError, IncompleteError, InfrastructureError, Terminated, UsageError
from dgcloud.progress import Progress
from dgcloud.runs import sharing
from dgcloud.runs.budget import take_up_raised_budget
from dgcloud.runs.driver import Driver
from dgcloud.runs.follow_ups import plan_confirmations, plan_repeats
from dgcloud.runs.job_logs import JobLogReader
from dgcloud.runs.journal import JobEntry
from dgcloud.runs.results import assemble
from dgcloud.runs.run import Run
from dgcloud.runs.schedule import Scheduler
from dgcloud.runs.services import Farms, Services
from dgcloud.runs.shared_store import as_allowed_now
from dgcloud.runs.status import JobSummary, RunStatus, job_summary
from dgcloud.schema.results import Results
from dgcloud.schema.settings import SharedStore
from dgcloud.schema.stored import NewerFormat
from dgcloud.store.runs import RESULTS_FILE, Store

MAX_KEPT_SAMPLES = 12_000_000
"""A printed sample takes up to 32 bytes, and results.json must stay within the size that dgcloud reads."""


def resume(store: Store, run_id: str | None, services: Services) -> Results:
    """A finished run goes on if logs never arrived or its budget was raised. Else: its results, rebuilt if lost."""
    run = Run.open(store, run_id)
    results = _resume(run, services)
    send_runs(run, services)
    return results


def _resume(run: Run, services: Services) -> Results:
    with run.held(), closing(Farms(services, run.journal.farms)) as farms:
        journal = run.journal
        # Results are made from the logs, so making them again after `prune` would lose cells.
        has_logs = run.has_all_logs()
        for job in journal.jobs:
            if job.state == "done" and job.logs_wanting and has_logs:
                job.state = "ended"
                journal.finished = False
        driver = Driver(run, farms, services)
        take_up_raised_budget(run, driver, services.progress)
        if journal.finished:
            return _stored_or_rebuilt(run, driver, services)
        with guarding_jobs(run, farms, services):
            return finish(run, driver, services)


def revive(store: Store, run_id: str, services: Services) -> None:
    """Lets a cancelled run start jobs again, once those that it stopped have ended."""
    run = Run.open(store, run_id)
    if not run.cancelled or run.journal.finished:
        return
    with run.held(), closing(Farms(services, run.journal.farms)) as farms:
        for job in run.journal.jobs:
            job.was_cancelled |= job.state not in ("ended", "done")
        driver = Driver(run, farms, services)
        driver.follow()
        run.save()
        if not driver.stalled:
            run.unmark_cancelled()


def repeat_lost_jobs(store: Store, run_id: str, services: Services) -> bool:
    """Opens a finished round of `bisect` again, for `resume` to redo only its lost jobs. False if there are none."""
    run = Run.open(store, run_id)
    if not run.journal.finished or run.cancelled or not (run.has_blobs() and run.has_all_logs()):
        return False
    with run.held(), closing(Farms(services, run.journal.farms)) as farms:
        has_repeats = plan_repeats(run.journal, JobLogReader(run), Scheduler(run.journal, farms))
        if has_repeats:
            run.journal.finished = False
            run.save()
        elif not run.journal.held_back:
            run.drop_blobs()
    return has_repeats


def _stored_or_rebuilt(run: Run, driver: Driver, services: Services) -> Results:
    run_id = run.folder.name
    try:
        return run.store.load(run_id)
    except NewerFormat:
        raise
    except IncompleteError:
        loss = f"Run {run_id} has lost its {RESULTS_FILE}."
    except UsageError as error:
        loss = error.cause
    if not run.has_all_logs():
        raise IncompleteError(
            f"{loss} The run's logs are gone too, so it cannot be rebuilt.", "Restore it from a copy, or submit again."
        )
    services.progress.notice(f"{loss} Rebuilding the run's results from its logs.")
    return _follow_and_judge(run, driver, services)  # Every job is done, so no farm is asked.


def status(store: Store, run_id: str | None, services: Services) -> RunStatus:
    """Asks the farms, and writes nothing."""
    run = Run.open(store, run_id)
    with closing(Farms(services, run.journal.farms)) as farms:
        jobs = [_asked(run, job, farms) for job in run.journal.jobs]
    summary = RunStatus(run_id=run.journal.run_id, state="in_progress", jobs=jobs, cancel_requested=run.cancelled)
    if run.cancelled:
        # A job whose start was cut short cannot be polled.
        in_doubt = any(job.state == "starting" and not run.is_stopped(job) for job in run.journal.jobs)
        if not in_doubt and not any(job.state in ("queued", "running") for job in jobs):
            summary.state = "cancelled"
    elif run.journal.finished and (run.folder / RESULTS_FILE).exists():
        summary.state = "finished"
    elif all(job.state in ("ended", "done") for job in jobs):
        summary.state = "ready_to_collect"
    return summary


def _asked(run: Run, job: JobEntry, farms: Farms) -> JobSummary:
    if job.state not in ("queued", "running"):
        return job_summary(run.journal, job)
    state = farms[run.journal.farm_of(job)].poll(*run.for_farm(job))
    now = job.model_copy(update={"state": state.phase, "url": state.url or job.url, "error": state.error})
    return job_summary(run.journal, now, state.devices)


def cancel(store: Store, run_id: str | None, services: Services) -> RunStatus:
    """Works while another process follows the run; that process then starts nothing more."""
    run = Run.open(store, run_id)
    journal = run.journal
    if not journal.finished:
        with closing(Farms(services, journal.farms)) as farms:
            cancellation = _Cancellation(run, farms)
            try:
                cancellation.carry_out()
            except (KeyboardInterrupt, Terminated):
                _warn_of_jobs(run, cancellation.jobs_left, services.progress)
                raise
        cancellation.warn_if_unrecorded(services.progress)
        if failures := cancellation.failures:
            raise InfrastructureError("\n".join(failure.cause for failure in failures), failures[0].remedy)
    jobs = [job_summary(journal, job) for job in journal.jobs]
    for job, entry in zip(jobs, journal.jobs, strict=True):
        if entry.on_farm or entry.state == "planned":
            job.state = "cancelled"
            job.devices = dict.fromkeys(job.devices, "cancelled")
    if journal.finished and not run.cancelled:
        return RunStatus(run_id=journal.run_id, state="finished", jobs=jobs)
    return RunStatus(run_id=journal.run_id, state="cancelled", jobs=jobs, cancel_requested=True)


def finish(run: Run, driver: Driver, services: Services) -> Results:
    journal = run.journal
    results = _follow_and_judge(run, driver, services)
    while not (driver.stalled or run.cancelled) and plan_confirmations(journal, results, driver.scheduler):
        run.save()  # Before any is started, so that a later process follows these jobs and plans no others.
        results = _follow_and_judge(run, driver, services)
    sharing.mark(run.store, journal.run_id, _shared_store(run, services) or journal.shared)
    journal.finished = not driver.stalled
    run.save()
    may_go_on = journal.held_back or (journal.versions and any(job.lost_devices for job in journal.jobs))
    if journal.finished and (run.cancelled or not may_go_on):
        run.drop_blobs()
    _warn_of_jobs(run, journal.jobs, services.progress)
    return results


def send_runs(run: Run, services: Services) -> None:
    """Shares it, with any that were kept. Call it outside `guarding_jobs`, where Ctrl-C would cancel the run."""
    sharing.send_kept(run.store, _shared_store(run, services), services.progress)


def _shared_store(run: Run, services: Services) -> SharedStore | None:
    return as_allowed_now(run.journal.shared, run.store.root.parent, services.environ)


def _follow_and_judge(run: Run, driver: Driver, services: Services) -> Results:
    driver.follow()
    results = _thinned(assemble(run, driver.reader, driver.stalled))
    run.save_results(results)  # Before the verdict, so that nothing in the gate can lose them.
    if run.journal.gate:
        from dgcloud.runs.gating import gate_run, project_of

        reading = sharing.fetch(run.store, _shared_store(run, services), services.progress)
        results.gate = gate_run(results, run.journal.gate, project_of(results, run.store), reading=reading)
        run.save_results(results)
    return results


def _thinned(results: Results) -> Results:
    sample_count = sum(len(result.samples_ms) for result in results.results)
    if sample_count > MAX_KEPT_SAMPLES:
        stride = math.ceil(sample_count / MAX_KEPT_SAMPLES)
        for result in results.results:
            result.samples_ms = result.samples_ms[::stride]
        results.warnings.append(f"`samples_ms` keeps one sample in {stride}. The figures and the logs have them all.")
    return results


class _Cancellation:
    """Asks the farms to stop every job. Neither a folder that cannot be written nor one job's failure holds it up."""

    def __init__(self, run: Run, farms: Farms) -> None:
        self._run = run
        self._farms = farms
        self._unrecorded: OSError | None = None
        self.jobs_left = [job for job in run.journal.jobs if job.on_farm]
        self.failures: list[DgcloudError] = []

    def carry_out(self) -> None:
        try:
            self._run.mark_cancelled()
        except OSError as error:
            self._unrecorded = error
        for job in list(self.jobs_left):
            try:
                self._farms[self._run.journal.farm_of(job)].cancel(*self._run.for_farm(job))
            except DgcloudError as error:
                self._note_failure(job, error.cause, error.remedy)
            except OSError as error:
                self._note_failure(job, f"{error}.", "Check the folder's permissions and free space.")
            else:
                self.jobs_left.remove(job)
                with contextlib.suppress(OSError):
                    self._run.mark_stopped(job)

    def warn_if_unrecorded(self, progress: Progress) -> None:
        if self._unrecorded:
            progress.warning(
                f"The cancellation could not be recorded in {self._run.folder} ({self._unrecorded.strerror}), "
                "so a process that follows the run may start further jobs."
            )

    def _note_failure(self, job: JobEntry, cause: str, remedy: str | None) -> None:
        where = f" See {job.url}" if job.url else ""
        self.failures.append(DgcloudError(f"Job {job.name} may still be running. {cause}{where}", remedy))


@contextmanager
def guarding_jobs(run: Run, farms: Farms, services: Services) -> Iterator[None]:
    """Ctrl-C and SIGTERM stop the paid work, unless the user detached the run. Any other failure names what goes on."""
    run_id = run.journal.run_id
    try:
        with signals.undisguised():
            yield
    except (KeyboardInterrupt, Terminated):
        if run.journal.detached:
            services.progress.notice(f"Run {run_id} is detached and goes on. `dgcloud cancel {run_id}` stops it.")
        elif not run.is_discarded:
            _cancel_after_signal(run, farms, services.progress)
        raise
    except Exception:
        if not run.is_discarded:
            _warn_of_jobs(run, run.journal.jobs, services.progress)
        raise


def _cancel_after_signal(run: Run, farms: Farms, progress: Progress) -> None:
    """Says nothing until the farms have been asked: Ctrl-C ends a whole pipeline, and the output's reader with it."""
    run_id = run.journal.run_id
    cancellation = _Cancellation(run, farms)
    try:
        cancellation.carry_out()
    finally:  # A second signal may cut that short.
        with contextlib.suppress(OSError):
            cancellation.warn_if_unrecorded(progress)
            for failure in cancellation.failures:
                progress.warning(failure.cause)
            _warn_of_jobs(run, cancellation.jobs_left, progress)
            if not cancellation.jobs_left:
                progress.notice(f"Run {run_id} is cancelled. `dgcloud resume {run_id}` collects what had finished.")
    with contextlib.suppress(DgcloudError, OSError):
        if any(job.executions for job in run.journal.jobs):
            run.save_results(_thinned(assemble(run, JobLogReader(run), {})))


def _warn_of_jobs(run: Run, jobs: Sequence[JobEntry], progress: Progress) -> None:
    """Names those of `jobs` that may be costing money."""
    run_id = run.journal.run_id
    names = [f"{job.name} on {run.journal.farm_of(job)}" for job in jobs if job.on_farm]
    if names:
        progress.warning(
            f"{', '.join(names)} may still be running. "
            f"`dgcloud cancel {run_id}` stops the run; `dgcloud resume {run_id}` waits for it."
        )
