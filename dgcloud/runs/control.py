"""Takes a run from wherever its journal stands: to a verdict, to a status, or to its cancellation."""

import contextlib
from collections.abc import Iterator
from contextlib import closing, contextmanager

from dgcloud.errors import DgcloudError, InfrastructureError, Terminated
from dgcloud.runs.driver import Driver
from dgcloud.runs.follow_ups import plan_confirmations
from dgcloud.runs.job_logs import JobLogReader
from dgcloud.runs.journal import JobEntry
from dgcloud.runs.results import assemble
from dgcloud.runs.run import Run
from dgcloud.runs.services import Farms, Services
from dgcloud.runs.status import JobSummary, RunStatus, job_summary
from dgcloud.schema.results import Results
from dgcloud.store.runs import RESULTS_FILE, Store


def resume(store: Store, run_id: str | None, services: Services) -> Results:
    """On a finished run, asks again for logs that never arrived, and otherwise gives the stored results."""
    run = Run.open(store, run_id)
    with run.held(), closing(Farms(services, run.journal.farms)) as farms:
        journal = run.journal
        # Results are made from the logs, so making them again after `prune` would lose cells.
        logs = (name for job in journal.jobs for execution in job.executions for name in execution.files)
        pruned = not all((run.folder / name).exists() for name in logs)
        for job in journal.jobs:
            if job.state == "done" and job.logs_wanting and not pruned:
                job.state, journal.finished = "ended", False
        if journal.finished:
            return store.load(run.folder.name)
        with cancelling_on_signal(run, farms, services):
            return finish(run, Driver(run, farms, services))


def status(store: Store, run_id: str | None, services: Services) -> RunStatus:
    """Asks the farms, and writes nothing."""
    run = Run.open(store, run_id)
    with closing(Farms(services, run.journal.farms)) as farms:
        jobs = [_asked(run, job, farms) for job in run.journal.jobs]
    summary = RunStatus(run_id=run.journal.run_id, state="in_progress", jobs=jobs)
    if run.cancelled:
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
    failures: list[DgcloudError] = []
    if not journal.finished:
        with closing(Farms(services, journal.farms)) as farms:
            failures = cancel_jobs(run, farms, services)
    if failures:
        raise InfrastructureError("\n".join(failure.cause for failure in failures), failures[0].remedy)
    jobs = [job_summary(journal, job) for job in journal.jobs]
    for job, entry in zip(jobs, journal.jobs, strict=True):
        if entry.on_farm or entry.state == "planned":
            job.state, job.devices = "cancelled", dict.fromkeys(job.devices, "cancelled")
    return RunStatus(run_id=journal.run_id, state="cancelled" if run.cancelled else "finished", jobs=jobs)


def finish(run: Run, driver: Driver) -> Results:
    journal = run.journal
    results = _follow_and_judge(run, driver)
    suspect = results.gate is not None and any(cell.confirm for cell in results.gate.cells)
    if results.gate and suspect and not (journal.confirmations_planned or driver.stalled or run.cancelled):
        plan_confirmations(journal, results.gate, driver.scheduler)
        run.save()
        results = _follow_and_judge(run, driver)
    journal.finished = not driver.stalled
    run.save()
    if journal.finished:
        run.drop_blobs()
    return results


def _follow_and_judge(run: Run, driver: Driver) -> Results:
    driver.follow()
    results = assemble(run, driver.reader, driver.stalled)
    run.store.save(results)  # Before the verdict, so that nothing in the gate can lose them.
    if run.journal.gate:
        from dgcloud.runs.gating import gate_run

        results.gate = gate_run(results, run.journal.gate, run.store)
        run.store.save(results)
    return results


def cancel_jobs(run: Run, farms: Farms, services: Services) -> list[DgcloudError]:
    """Tries every job, and returns what failed."""
    run.mark_cancelled()
    failures: list[DgcloudError] = []
    for job in run.journal.jobs:
        if job.on_farm:
            services.progress.step(f"Cancelling {job.name} on {run.journal.farm_of(job)}")
            try:
                farms[run.journal.farm_of(job)].cancel(*run.for_farm(job))
            except DgcloudError as error:
                where = f" See {job.url}" if job.url else ""
                failures.append(
                    DgcloudError(f"Job {job.name} may still be running. {error.cause}{where}", error.remedy)
                )
    return failures


@contextmanager
def cancelling_on_signal(run: Run, farms: Farms, services: Services) -> Iterator[None]:
    """Ctrl-C and SIGTERM stop the paid work, unless the user detached the run."""
    run_id = run.journal.run_id
    try:
        yield
    except (KeyboardInterrupt, Terminated):
        if run.journal.detached:
            services.progress.notice(f"Run {run_id} is detached and goes on. `dgcloud cancel {run_id}` stops it.")
            raise
        if not run.folder.exists():  # Discarded before anything was sent.
            raise
        for failure in cancel_jobs(run, farms, services):
            services.progress.warning(f"{failure.cause} Try `dgcloud cancel {run_id}`.")
        with contextlib.suppress(DgcloudError, OSError):
            if any(job.executions for job in run.journal.jobs):
                run.store.save(assemble(run, JobLogReader(run), {}))
        services.progress.notice(f"Run {run_id} is cancelled. `dgcloud resume {run_id}` collects what had finished.")
        raise
