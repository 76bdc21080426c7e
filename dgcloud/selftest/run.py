"""Submits the self-test, and keeps what a bug report needs."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

from dgcloud import atomic
from dgcloud.errors import UsageError
from dgcloud.runs.run import Run
from dgcloud.runs.submit import Submission
from dgcloud.runtimes import readers_of
from dgcloud.schema.base import Document
from dgcloud.schema.results import Results
from dgcloud.selftest.checks import DeviceCheck, check_devices
from dgcloud.selftest.store import own_folder, own_store, unfinished_run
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
    folder = own_folder(project)
    if run_id := unfinished_run(project):
        raise UsageError(
            f"The self-test {run_id} still has a job on the farm.",
            f"Finish it with `dgcloud resume {run_id}`, or stop it with `dgcloud cancel {run_id}`.",
        )
    with Store.at(project).writing():
        suite = known_suite(users, chosen, folder, on_phones=farms != {"host"})
    return Submission(suite.request, devices, loaded=suite)


def conclude(project: Path, results: Results) -> SelfTest:
    checks = check_devices(results)
    bundle = own_folder(project) / "dgcloud-doctor.zip"
    outcome = SelfTest(ok=all(check.status != "problem" for check in checks), checks=checks, bundle=str(bundle))
    run = Run.open(own_store(project), results.run_id)
    logs = [name for job in run.journal.jobs for execution in job.executions for name in execution.files]
    # Not the journal, which names the user's project, bucket and folders.
    with atomic.replacing(bundle) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("checks.json", outcome.model_dump_json(indent=2, exclude={"bundle"}))
        for name in (RESULTS_FILE, *logs):
            archive.write(run.folder / name, name)
    return outcome
