"""One run's folder, and the journal in it."""

import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import filelock

from dgcloud import atomic
from dgcloud.errors import DgcloudError, InfrastructureError, UsageError
from dgcloud.farms.port import Job, Ticket
from dgcloud.runs.journal import JobEntry, Journal, read_journal
from dgcloud.runtimes import Runtime
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.results import Results
from dgcloud.store.runs import JOURNAL_FILE, LOGS_FOLDER, PLANS_FOLDER, RESULTS_FILE, Store

_CANCELLED_FILE = "cancelled"
_LOCK_FILE = ".lock"


class Run:
    """Anyone may read a run; only the process that holds it writes the journal."""

    def __init__(self, store: Store, journal: Journal) -> None:
        self.store = store
        self.journal = journal
        self.folder = store.folder(journal.run_id)
        self.is_discarded = False
        self._held = False
        self._may_be_a_copy = False
        self._saving = threading.RLock()

    @classmethod
    def open(cls, store: Store, run: str | None) -> Self:
        run_id = store.find(run)
        path = store.folder(run_id) / JOURNAL_FILE
        if not path.exists():
            if not path.with_name(RESULTS_FILE).exists():
                raise UsageError(
                    f"Run {run_id} has neither a journal nor results.", f"Restore or delete {path.parent}."
                )
            raise UsageError(f"Run {run_id} was imported, and has no jobs.", f"`dgcloud report {run_id}` shows it.")
        opened = cls(store, read_journal(path))
        opened.folder = path.parent
        opened._may_be_a_copy = True  # As when CI restores a folder from its cache.
        return opened

    @classmethod
    def create(cls, store: Store, journal: Journal, draft: Path) -> Self:
        """Turns a draft folder, which has the plans, into a run in one step."""
        atomic.write(draft / JOURNAL_FILE, journal.model_dump_json(indent=1))
        store.runs_folder.mkdir(parents=True, exist_ok=True)
        atomic.patiently(lambda: draft.rename(store.folder(journal.run_id)))
        return cls(store, journal)

    @contextmanager
    def held(self) -> Iterator[Self]:
        """Keeps a second process from starting the same job. The system frees the lock if this one is killed."""
        lock = filelock.FileLock(self.folder / _LOCK_FILE)
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            raise InfrastructureError(
                f"Another dgcloud process is following run {self.journal.run_id}.",
                "Wait for it, or look with `dgcloud status`.",
            ) from None
        try:
            self.journal = read_journal(self.folder / JOURNAL_FILE)
            self._held = True
            yield self
        finally:
            self._held = False
            lock.release()

    def save(self) -> None:
        with self._saving:
            if self._held:
                self.check_in_place()
                atomic.write(self.folder / JOURNAL_FILE, self.journal.model_dump_json(indent=1))
                self.check_in_place()  # It may have moved just before the write.

    def save_results(self, results: Results) -> None:
        self.check_in_place()
        self.store.save(results)

    def check_in_place(self) -> None:
        """Stops a process whose run has moved away. It would pay for jobs of which the real journal knows nothing."""
        # Any write makes the folder again, but not its lock.
        if self._held and not (self.folder / _LOCK_FILE).exists():
            command = "the same `dgcloud bisect`" if self.journal.versions else f"`dgcloud resume {self.folder.name}`"
            raise DgcloudError(
                f"{self.folder} was moved or removed during the run.",
                f"In the project's new folder, {command} carries on without a second job.",
            )

    @property
    def cancelled(self) -> bool:
        """Whether that was asked for. A file of its own says so, because `dgcloud cancel` does not hold the run."""
        return (self.folder / _CANCELLED_FILE).exists()

    def mark_cancelled(self) -> None:
        (self.folder / _CANCELLED_FILE).touch()

    def unmark_cancelled(self) -> None:
        (self.folder / _CANCELLED_FILE).unlink(missing_ok=True)

    def mark_stopped(self, job: JobEntry) -> None:
        """The farm has taken the job's cancellation."""
        self._stopped_marker(job).touch()

    def is_stopped(self, job: JobEntry) -> bool:
        return self._stopped_marker(job).exists()

    def _stopped_marker(self, job: JobEntry) -> Path:
        return self.folder / f"{_CANCELLED_FILE}-{job.name}"

    def has_all_logs(self) -> bool:
        executions = [execution for job in self.journal.jobs for execution in job.executions]
        return all((self.folder / name).exists() for execution in executions for name in execution.files)

    def bundle_folder(self, runtime: Runtime) -> Path:
        return self.folder / PLANS_FOLDER / runtime

    def copies(self) -> Iterator[Path]:
        """The folders with copies of models and libraries, which are kept only while a job may need them."""
        for runtime in self.journal.plans:
            yield Bundle.blobs_in(self.bundle_folder(runtime)).folder
            yield Bundle.libraries_in(self.bundle_folder(runtime))

    def drop_blobs(self) -> None:
        for folder in self.copies():
            shutil.rmtree(folder, ignore_errors=True)

    def has_blobs(self) -> bool:
        return all(Bundle.blobs_in(self.bundle_folder(runtime)).folder.is_dir() for runtime in self.journal.plans)

    def discard(self) -> None:
        self.is_discarded = True
        shutil.rmtree(self.folder, ignore_errors=True)

    def for_farm(self, entry: JobEntry) -> tuple[Job, Ticket]:
        target = self.journal.targets[entry.target]
        cases = self.journal.plans[entry.runtime].cases
        token = self.journal.token(entry)
        arguments = {"run": token, "cases": case_ranges(entry.cases)}
        if entry.purpose == "confirm":
            arguments["profile"] = "pairs"
        job = Job(
            token=token,
            devices=entry.devices,
            device_set=target.device_set,
            arguments=arguments,
            loops=sorted({cases[index].loop for index in entry.cases}),
            timeout_secs=entry.timeout_secs,
            runtime=entry.runtime,
            bundle_folder=self.bundle_folder(entry.runtime),
            apks=target.apks.get(entry.runtime),
            folder=self.folder / LOGS_FOLDER / entry.name,
            queue_secs=self.journal.deadlines.queue_secs,
            may_exist=self._may_be_a_copy and entry.purpose != "measure",
        )
        return job, _JournalTicket(self, entry)


class _JournalTicket:
    def __init__(self, run: Run, entry: JobEntry) -> None:
        self._run = run
        self._entry = entry

    def get(self, key: str) -> str | None:
        return self._entry.ticket.get(key)

    def save(self, **notes: str) -> None:
        with self._run._saving:  # An adapter may upload on several threads.
            self._entry.ticket.update(notes)
            self._run.save()


def case_ranges(cases: Sequence[int]) -> str:
    """[0, 1, 2, 7] as `0-2_7`, the form of the harness's `cases` argument."""
    stretches: list[list[int]] = []
    for case in sorted(cases):
        if stretches and stretches[-1][-1] == case - 1:
            stretches[-1].append(case)
        else:
            stretches.append([case])
    return "_".join(f"{stretch[0]}-{stretch[-1]}" if len(stretch) > 1 else str(stretch[0]) for stretch in stretches)
