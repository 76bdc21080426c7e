"""Reads a matrix: how each device fared, and where its logs are."""

import re
from collections import defaultdict
from collections.abc import Sequence

from dgcloud.farms.catalogue import safe_name
from dgcloud.farms.google.api import Api
from dgcloud.farms.google.storage import Object, list_folder
from dgcloud.farms.http.replies import Json, segment
from dgcloud.farms.http.transfers import Log, concurrently, download
from dgcloud.farms.port import Execution, Job, Outcome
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
    return {
        f"{device['androidModelId'].text}:{device['androidVersionId'].text}": found
        for found in matrix["testExecutions"]
        if (device := found["environment"]["androidDevice"])
    }


def folder_of(device_id: str, locale: str) -> str:
    """Built and never split, as a model's id may hold hyphens."""
    return "{0}-{2}-{locale}-portrait".format(*device_id.rpartition(":"), locale=locale)


def executions(api: Api, job: Job, matrix: Json, results: Object, locale: str) -> list[Execution]:
    listed, known = list_folder(api, results), by_device(matrix)
    stored: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name in listed or []:
        if folder := _ATTEMPT_FOLDER.fullmatch(name.partition("/")[0]):
            stored[folder["device"]][int(folder["rerun"] or 0)].append(name)

    def collect(device_id: str) -> list[Execution]:
        folder = folder_of(device_id, locale)
        if known and device_id not in known and not stored[folder]:
            return [Execution(device_id, [], "skipped", "Test Lab left this device out of the matrix.")]
        outcome, detail = _verdict(api, matrix, known.get(device_id, Json()))
        has_logs = outcome not in ("infrastructure", "skipped", "cancelled")
        if not any(name.endswith("logcat") for names in stored[folder].values() for name in names):
            # A listing can be forbidden, or lag behind the objects.
            stored[folder][0] += [f"{folder}/{name}" for name in _usual_names(job) if has_logs]
        attempts = [
            _logs(results, names, job, f"{device_id}-{rerun}" if rerun else device_id)
            for rerun, names in sorted(stored[folder].items())
        ]
        fetched = download(api, (log for logs in attempts for log in logs))
        *earlier, last = attempts
        problem = fetched.problem(last)
        late = has_logs and problem is not None
        return [
            *(Execution(device_id, fetched.files(logs), "unknown", "Test Lab ran it again.") for logs in earlier),
            Execution(device_id, fetched.files(last), outcome, detail or (problem if late else None), pending=late),
        ]

    return [found for listed in concurrently(collect, [device.id for device in job.devices]) for found in listed]


def _usual_names(job: Job) -> list[str]:
    if job.apks and not job.apks.test:
        return ["logcat", *(f"game_loop_results/results_scenario_{loop}.json" for loop in job.loops)]
    return list(_MAIN_LOGS)


def _logs(results: Object, names: Sequence[str], job: Job, attempt: str) -> list[Log]:
    inner = {name.partition("/")[2]: name for name in names}
    wanted = {
        name: _MAIN_LOGS.get(path) or f"{safe_name(path)}.txt"
        for path, name in inner.items()
        if path in _MAIN_LOGS
        or path.endswith(f"/{RECORDS_FILE}")
        or re.search(r"results_scenario_\d+", path)
        # Each test's own logcat only repeats part of the whole one.
        or (path.endswith("_logcat") and "logcat" not in inner)
    }
    folder = job.folder / safe_name(attempt)
    return [(results / name).as_log(folder / local) for name, local in wanted.items()]


def _verdict(api: Api, matrix: Json, execution: Json) -> _Verdict:
    message = execution["testDetails"]["errorMessage"].prose
    if (state := execution["state"].text) in _BY_STATE:
        outcome, detail = _BY_STATE[state]
        return outcome, f"{detail} {message}".strip()
    if matrix["outcomeSummary"].text == "SUCCESS":
        return "passed", None
    if state in ("VALIDATING", "PENDING"):
        return ("infrastructure" if matrix["state"].text == "ERROR" else "skipped"), "It never reached a device."
    ids = [segment(execution["toolResultsStep"][f"{kind}Id"].text) for kind in ("history", "execution", "step")]
    project = execution["toolResultsStep"]["projectId"].text or api.project
    url = "{}/projects/{}/histories/{}/executions/{}/steps/{}".format(TOOL_RESULTS, segment(project), *ids)
    step = api.optional(url)["outcome"] if all(ids) else Json()
    otherwise = _BY_SUMMARY.get(step["summary"].text, "unknown"), message or None
    return next((verdict for (group, flag), verdict in _BY_DETAIL.items() if step[group][flag].flag), otherwise)
