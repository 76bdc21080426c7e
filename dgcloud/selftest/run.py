"""Submits the self-test, and keeps what a bug report needs."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

from dgcloud import atomic
from dgcloud.errors import UsageError
from dgcloud.runs.run import Run
from dgcloud.runs.store_folder import writing_to
from dgcloud.runs.submit import Submission
from dgcloud.runtimes import readers_of
from dgcloud.schema.base import Document
from dgcloud.schema.results import Results
from dgcloud.selftest.checks import DeviceCheck, check_devices
from dgcloud.selftest.suite import known_suite
from dgcloud.store.runs import RESULTS_FILE, Store
from dgcloud.suite.config.reading import load_config
from dgcloud.suite.config.validation import spelled


class SelfTest(Document):
    """What `doctor --devices --json` prints."""

    format: int = 1
    ok: bool
    checks: list[DeviceCheck]
    bundle: str


def self_test(project: Path, config: Path | None, devices: Sequence[str], runtime: str) -> Submission:
    """It runs in a folder of its own, so that it is in no history and is nobody's latest run."""
    chosen = spelled(runtime, readers_of("tflite"))
    if chosen is None:
        raise UsageError(f"The self-test has no models for '{runtime}'.", f"Use {' or '.join(readers_of('tflite'))}.")
    users = load_config(config, project)
    farms = {users.device_set(name).farm for name in devices}
    folder = _folder(project)
    if run_id := _unfinished(project):
        raise UsageError(
            f"The self-test {run_id} still has a job on the farm.",
            f"Finish it with `dgcloud resume {run_id}`, or stop it with `dgcloud cancel {run_id}`.",
        )
    with writing_to(Store.at(project)):
        suite = known_suite(users, chosen, folder, on_phones=farms != {"host"})
    return Submission(suite.request, devices, loaded=suite)


def store_of(project: Path, run: str | None) -> Store:
    """The self-tests' store if `run` is one of them, or if none is named and the latest run is an unfinished one."""
    users, own = Store.at(project), own_store(project)
    if run is None or run == "latest":
        unfinished = _unfinished(project)
        if unfinished is None:
            return users
        return own if not users.own_run_ids() or users.find(None) < unfinished else users
    is_users, is_own = (any(run_id.startswith(run) for run_id in store.run_ids()) for store in (users, own))
    return own if is_own and not is_users else users


def own_store(project: Path) -> Store:
    return Store.at(_folder(project))


def _folder(project: Path) -> Path:
    return Store.at(project).root / "doctor"


def _unfinished(project: Path) -> str | None:
    store = own_store(project)
    if not store.run_ids():
        return None
    try:
        run = Run.open(store, None)
    except UsageError:  # A damaged one can be neither finished nor stopped.
        return None
    is_waiting = any(job.on_farm or job.state == "ended" for job in run.journal.jobs)
    return run.journal.run_id if is_waiting and not run.cancelled else None


def conclude(project: Path, results: Results) -> SelfTest:
    checks = check_devices(results)
    bundle = _folder(project) / "dgcloud-doctor.zip"
    outcome = SelfTest(ok=all(check.status != "problem" for check in checks), checks=checks, bundle=str(bundle))
    run = Run.open(own_store(project), results.run_id)
    logs = [name for job in run.journal.jobs for execution in job.executions for name in execution.files]
    # Not the journal, which names the user's project, bucket and folders.
    with atomic.replacing(bundle) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("checks.json", outcome.model_dump_json(indent=2, exclude={"bundle"}))
        for name in (RESULTS_FILE, *logs):
            archive.write(run.folder / name, name)
    return outcome
