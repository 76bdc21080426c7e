"""Reads a run's jobs: how each device fared, and its logs."""

import re
import shutil
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from dgcloud import atomic
from dgcloud.farms.aws.api import Api
from dgcloud.farms.aws.host_script import INSTRUMENTATION_FILE, LOG_FILES, STATUS_FILE, TIMED_OUT_STATUS
from dgcloud.farms.catalogue import safe_name
from dgcloud.farms.http.replies import Json
from dgcloud.farms.http.retries import BRIEF, HttpError
from dgcloud.farms.http.transfers import MAX_LOG_BYTES, Log, concurrently, download
from dgcloud.farms.instrumentation import read_ending
from dgcloud.farms.port import OUTCOMES_WITHOUT_LOGS, Execution, Job, Outcome

_OUTCOMES: dict[str, Outcome] = {
    "PASSED": "passed",
    "WARNED": "passed",
    "FAILED": "failed",
    "ERRORED": "infrastructure",
    "SKIPPED": "skipped",
    "STOPPED": "cancelled",
}
# No result means "timed out", so only the message can say so.
_TIMED_OUT = re.compile(r"time[ds]?[ -]?out|time limit", re.I)
_LOG_FOLDER = "CUSTOMER_ARTIFACT"
# AWS's own logs, by their type. The records are in both, for when the log folder is lost.
_SPARE_LOGS = {"DEVICE_LOG": "aws-logcat", "TESTSPEC_OUTPUT": "aws-host-output"}


def by_device(job: Job, farm_jobs: Iterable[Json]) -> dict[str, Json]:
    """Leaves out a job on a device that was not asked for."""
    ids = {device.ref: device.id for device in job.devices}
    arns = ((farm_job["device"]["arn"].text, farm_job) for farm_job in farm_jobs)
    return {ids[arn]: farm_job for arn, farm_job in arns if arn in ids}


def executions(api: Api, job: Job, run: Json, farm_jobs: dict[str, Json]) -> list[Execution]:
    def execution(device_id: str) -> Execution:
        if device_id in farm_jobs:
            return _execution(api, device_id, farm_jobs[device_id], job.folder / safe_name(device_id))
        outcome: Outcome = "cancelled" if run["result"].text == "STOPPED" else "skipped"
        detail = "Device Farm ran no job on it: it may have left the fleet, or be unable to install the APKs."
        return Execution(device_id, [], outcome, detail)

    return concurrently(execution, [device.id for device in job.devices])


def _execution(api: Api, device_id: str, farm_job: Json, folder: Path) -> Execution:
    problem = None
    if not (folder / STATUS_FILE).exists():
        try:
            problem = _fetch(api, farm_job["arn"].text, folder)
        except HttpError as error:  # One device's trouble must not cost the others their logs.
            problem = error.cause
    files = [folder / name for name in LOG_FILES if (folder / name).exists()]
    if (folder / STATUS_FILE).exists():
        return Execution(device_id, files, *_script_ending(folder))
    files += sorted(folder.glob("aws-*.txt"))
    message = farm_job["message"].prose
    outcome = _OUTCOMES.get(farm_job["result"].text, "unknown")
    if outcome != "passed" and _TIMED_OUT.search(message):
        outcome = "timed_out"
    if outcome in OUTCOMES_WITHOUT_LOGS:
        return Execution(device_id, files, outcome, message or None)
    return Execution(device_id, files, outcome, " ".join(filter(None, (message, problem))) or None, pending=True)


def _script_ending(folder: Path) -> tuple[Outcome, str | None]:
    if (folder / STATUS_FILE).read_bytes().strip() == TIMED_OUT_STATUS.encode():
        return "timed_out", "The benchmark was stopped at its time limit."
    if not (folder / INSTRUMENTATION_FILE).exists():
        return "unknown", "Device Farm's archive lacks the instrumentation's output."
    return read_ending((folder / INSTRUMENTATION_FILE).read_text(encoding="utf-8", errors="replace"))


def _fetch(api: Api, job_arn: str, folder: Path) -> str | None:
    """Saves the script's log folder or, failing that, AWS's own logs. Returns why the first is missing."""
    artifacts = _artifacts(api, job_arn, "FILE")
    archives = _logs(artifacts, _LOG_FOLDER, folder / "artifacts.zip")
    fetched = download(api, archives, anonymous=True, signed=True)
    problem = fetched.problem(archives)
    for archive in fetched.files(archives):
        problem = _unpack(archive, folder) or problem
        archive.unlink()
    if (folder / STATUS_FILE).exists():
        return None
    artifacts += _artifacts(api, job_arn, "LOG")
    spares = [log for kind, stem in _SPARE_LOGS.items() for log in _logs(artifacts, kind, folder / f"{stem}.txt")]
    download(api, spares, anonymous=True, signed=True)
    return problem or "Device Farm has not listed the benchmark's logs."


def _artifacts(api: Api, job_arn: str, category: str) -> list[Json]:
    return list(api.pages("ListArtifacts", "artifacts", arn=job_arn, type=category, attempts=BRIEF))


def _logs(artifacts: list[Json], artifact_type: str, path: Path) -> list[Log]:
    """Lists the logs of one type. Numbered, because artifacts share their names: each suite of a job has a logcat."""
    urls = dict.fromkeys(artifact["url"].text for artifact in artifacts if artifact["type"].text == artifact_type)
    return [Log(url, path.with_stem(f"{path.stem}-{number}")) for number, url in enumerate(urls, 1)]


def _unpack(archive: Path, folder: Path) -> str | None:
    """Takes only the script's own files, wherever they lie, so no path in the archive is used. Returns a problem."""
    try:
        with zipfile.ZipFile(archive) as zipped:
            members = {PurePosixPath(member.filename).name: member for member in zipped.infolist()}
            for name in (*LOG_FILES, STATUS_FILE):  # The status last: it marks the folder as whole.
                member = members.get(name)
                if member and member.file_size <= MAX_LOG_BYTES:  # zipfile reads no more than that size.
                    with zipped.open(member) as source, atomic.replacing(folder / name, durable=False) as target:
                        shutil.copyfileobj(source, target)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        return "Device Farm's archive of the logs is damaged."
    return None
