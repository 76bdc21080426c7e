"""Reads a matrix: how each device fared, and where its logs are."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain

from dgcloud.farms.catalogue import safe_name
from dgcloud.farms.google.api import Api
from dgcloud.farms.google.storage import Object, list_folder
from dgcloud.farms.http.replies import Json, segment
from dgcloud.farms.http.transfers import Log, concurrently, download
from dgcloud.farms.port import OUTCOMES_WITHOUT_LOGS, Execution, Job, Outcome
from dgcloud.schema.apks import RECORDS_FILE

TOOL_RESULTS = "https://toolresults.googleapis.com/toolresults/v1beta3"

_Verdict = tuple[Outcome, str | None]
_BY_STATE: dict[str, _Verdict] = {
    "ERROR": ("infrastructure", "Test Lab had an infrastructure error."),
    "CANCELLED": ("cancelled", "The execution was cancelled."),
    "INVALID": ("skipped", "Test Lab found the execution invalid."),
    "UNSUPPORTED_ENVIRONMENT": ("skipped", "Test Lab does not offer this model with this version of Android."),
    "INCOMPATIBLE_ENVIRONMENT": ("skipped", "The device's Android is older than the APKs' minSdk."),
    "INCOMPATIBLE_ARCHITECTURE": ("skipped", "The APKs have no native libraries for the device's ABI."),
}
_BY_DETAIL: dict[tuple[str, str], _Verdict] = {
    ("failureDetail", "notInstalled"): ("failed", "The APKs could not be installed."),
    ("failureDetail", "deviceOutOfMemory"): ("crashed", "The device ran out of memory."),
    ("failureDetail", "crashed"): ("crashed", "The benchmark crashed."),
    ("failureDetail", "timedOut"): ("timed_out", "The benchmark ran out of time."),
    ("failureDetail", "otherNativeCrash"): ("failed", "Another process on the device crashed."),
    ("inconclusiveDetail", "abortedByUser"): ("cancelled", "The execution was cancelled."),
    ("inconclusiveDetail", "infrastructureFailure"): ("infrastructure", "Test Lab had an infrastructure error."),
    ("skippedDetail", "pendingTimeout"): ("skipped", "No such device came free in time."),
    ("skippedDetail", "incompatibleArchitecture"): _BY_STATE["INCOMPATIBLE_ARCHITECTURE"],
    ("skippedDetail", "incompatibleAppVersion"): _BY_STATE["INCOMPATIBLE_ENVIRONMENT"],
    ("skippedDetail", "incompatibleDevice"): _BY_STATE["UNSUPPORTED_ENVIRONMENT"],
}
_BY_SUMMARY: dict[str, Outcome] = {"success": "passed", "flaky": "passed", "failure": "failed", "skipped": "skipped"}
_ATTEMPT_FOLDER = re.compile(r"(?P<device>.+?)([_-]shard_\d+)?([_-]rerun_(?P<rerun>\d{1,4}))?")
_MAIN_LOGS = {"logcat": "logcat.txt", "instrumentation.results": "instrumentation.txt"}


def by_device(matrix: Json) -> dict[str, Json]:
    """Each device's last execution."""
    latest = {}
    for execution in matrix["testExecutions"]:
        if device := execution["environment"]["androidDevice"]:
            latest[f"{device['androidModelId'].text}:{device['androidVersionId'].text}"] = execution
    return latest


def folder_of(device_id: str, locale: str) -> str:
    """The device's folder in the results. Such a name cannot be parsed back, as a model's id may hold hyphens."""
    model, _, version = device_id.rpartition(":")
    return f"{model}-{version}-{locale}-portrait"


def executions(api: Api, job: Job, matrix: Json, results: Object, locale: str) -> list[Execution]:
    stored = list_folder(api, results) or {}
    known = by_device(matrix)

    def collect(device_id: str) -> list[Execution]:
        folder = folder_of(device_id, locale)
        names_by_rerun = _names_by_rerun(stored, folder)
        if known and device_id not in known and not names_by_rerun:
            return [Execution(device_id, [], "skipped", "Test Lab left this device out of the matrix.")]
        outcome, detail = _verdict(api, matrix, known.get(device_id, Json()))
        expects_logs = outcome not in OUTCOMES_WITHOUT_LOGS
        lists_a_logcat = any(name.endswith("logcat") for name in chain.from_iterable(names_by_rerun.values()))
        if not lists_a_logcat:  # A listing can be forbidden, or lag behind the objects.
            first_attempt = names_by_rerun.setdefault(0, [])
            if expects_logs:
                first_attempt += [f"{folder}/{name}" for name in _usual_names(job)]
        attempts = []
        for rerun, names in sorted(names_by_rerun.items()):
            attempts.append(_logs(results, names, job, f"{device_id}-{rerun}" if rerun else device_id))
        fetched = download(api, chain.from_iterable(attempts))
        *earlier, last = attempts
        superseded = [
            Execution(device_id, fetched.files(logs), "unknown", "Test Lab ran it again.") for logs in earlier
        ]
        problem = fetched.problem(last) if expects_logs else None
        final = Execution(device_id, fetched.files(last), outcome, detail or problem, pending=problem is not None)
        return [*superseded, final]

    per_device = concurrently(collect, [device.id for device in job.devices])
    return list(chain.from_iterable(per_device))


def _names_by_rerun(stored: Iterable[str], folder: str) -> dict[int, list[str]]:
    """The objects of the device whose folder is `folder`. Its first attempt is rerun 0."""
    names: dict[int, list[str]] = {}
    for name in stored:
        match = _ATTEMPT_FOLDER.fullmatch(name.partition("/")[0])
        if match and match["device"] == folder:
            names.setdefault(int(match["rerun"] or 0), []).append(name)
    return names


def _usual_names(job: Job) -> list[str]:
    if job.apks and not job.apks.test:
        return ["logcat", *(f"game_loop_results/results_scenario_{loop}.json" for loop in job.loops)]
    return list(_MAIN_LOGS)


def _logs(results: Object, names: Sequence[str], job: Job, attempt: str) -> list[Log]:
    names_by_path = {name.partition("/")[2]: name for name in names}
    folder = job.folder / safe_name(attempt)
    logs = []
    for path, name in names_by_path.items():
        holds_records = path.endswith(f"/{RECORDS_FILE}") or re.search(r"results_scenario_\d+", path)
        # Each test's own logcat only repeats part of the whole one.
        replaces_logcat = path.endswith("_logcat") and "logcat" not in names_by_path
        if path in _MAIN_LOGS or holds_records or replaces_logcat:
            local_name = _MAIN_LOGS.get(path) or f"{safe_name(path)}.txt"
            logs.append((results / name).as_log(folder / local_name))
    return logs


def _verdict(api: Api, matrix: Json, execution: Json) -> _Verdict:
    message = execution["testDetails"]["errorMessage"].prose
    state = execution["state"].text
    if state in _BY_STATE:
        outcome, detail = _BY_STATE[state]
        return outcome, f"{detail} {message}".strip()
    if matrix["outcomeSummary"].text == "SUCCESS":
        return "passed", None
    if state in ("VALIDATING", "PENDING"):
        outcome = "infrastructure" if matrix["state"].text == "ERROR" else "skipped"
        return outcome, "It never reached a device."
    step_outcome = _step_outcome(api, execution["toolResultsStep"])
    for (group, flag), verdict in _BY_DETAIL.items():
        if step_outcome[group][flag].flag:
            return verdict
    return _BY_SUMMARY.get(step_outcome["summary"].text, "unknown"), message or None


def _step_outcome(api: Api, step: Json) -> Json:
    """Fetches an execution's outcome. Only the Tool Results API says why an execution failed."""
    project = step["projectId"].text or api.project
    history_id = segment(step["historyId"].text)
    execution_id = segment(step["executionId"].text)
    step_id = segment(step["stepId"].text)
    if not (history_id and execution_id and step_id):
        return Json()
    history = f"{TOOL_RESULTS}/projects/{segment(project)}/histories/{history_id}"
    url = f"{history}/executions/{execution_id}/steps/{step_id}"
    return api.optional(url, headers=api.quota_headers(project))["outcome"]
