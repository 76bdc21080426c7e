"""Fetches an ended job's logs, waiting for those that are late."""

import re
from collections.abc import Sequence

from dgcloud.clock import Clock
from dgcloud.farms.port import Execution, Farm
from dgcloud.runs.job_logs import JobLogReader
from dgcloud.runs.journal import ExecutionEntry, JobEntry
from dgcloud.runs.run import Run
from dgcloud.runs.usage import logged_secs
from dgcloud.schema.devices import Device
from dgcloud.schema.records import DeviceFacts

# A log that is there but unfinished seldom grows, so it gets less patience than one that is absent.
UNFINISHED_LOG_SECS = 6.0
LONGEST_PAUSE_SECS = 15.0


def collect(run: Run, job: JobEntry, farm: Farm, reader: JobLogReader, clock: Clock) -> None:
    """Fills `job.executions`."""
    began_secs = clock.now_secs()
    pause_secs = 1.0
    patience_secs = run.journal.deadlines.logs_secs
    # Local farms have written all that they ever will, and a job that the farm lost has no more to come.
    if not farm.traits.paid or job.error or run.cancelled:
        patience_secs = 0.0
    while True:
        executions = farm.collect(*run.for_farm(job))
        job.error = job.error or next((execution.error for execution in executions if execution.error), None)
        job.executions = _entries(run, job, executions, reader)
        logs_by_device = [reader.of(job, device.id) for device in job.devices if device.id not in job.rejected]
        absent = not all(logs_by_device) or not executions or any(execution.pending for execution in executions)
        last_logs = [logs[-1] for logs in logs_by_device if logs]
        unfinished = not all(log.settled for log in last_logs)
        whole = bool(logs_by_device) and all(logs_by_device) and all(log.flaw is None for log in last_logs)
        job.logs_wanting = not whole and (absent or unfinished)
        limit_secs = patience_secs if absent else min(patience_secs, UNFINISHED_LOG_SECS)
        left_secs = began_secs + limit_secs - clock.now_secs()
        if not job.logs_wanting or left_secs <= 0:
            return
        clock.sleep(min(pause_secs, left_secs))
        pause_secs = min(2 * pause_secs, LONGEST_PAUSE_SECS)


def _entries(run: Run, job: JobEntry, executions: Sequence[Execution], reader: JobLogReader) -> list[ExecutionEntry]:
    def entry(execution: Execution, device_id: str, alias: str | None = None) -> ExecutionEntry:
        files = [path.relative_to(run.folder).as_posix() for path in execution.files]
        runs = reader.log(execution.files).executions
        plan_hash = run.journal.plans[job.runtime].plan_hash
        secs = logged_secs(execution.files, plan_hash, has_ended=bool(runs) and runs[-1].ended)
        return ExecutionEntry(
            device_id=device_id, files=files, outcome=execution.outcome, detail=execution.detail, alias=alias, secs=secs
        )

    def facts(execution: Execution) -> DeviceFacts | None:
        for harness_run in reader.log(execution.files).executions:
            if harness_run.start:
                return harness_run.start.device
        return None

    if not job.devices:  # The farm never named them, so its logs are all there is to count.
        names = [execution.device_id or f"device #{number}" for number, execution in enumerate(executions, 1)]
        job.devices = [Device(id=name, name=name) for name in dict.fromkeys(names)]
        run.journal.targets[job.target].devices = run.journal.targets[job.target].devices or job.devices
    expected = {device.id for device in job.devices}
    entries = [entry(execution, execution.device_id) for execution in executions if execution.device_id in expected]
    nameless = [execution for execution in executions if execution.device_id is None]
    taken = {known.device_id for known in entries} | set(job.rejected)
    free = [device for device in job.devices if device.id not in taken]
    answers = attribute([facts(execution) for execution in nameless], free)
    for execution, answer in zip(nameless, answers, strict=True):
        if answer:
            device, alias = answer
            entries.append(entry(execution, device.id, alias))
    if len(entries) < len(executions):
        run.journal.warn(f"Job {job.name} gave logs for devices that were not asked for; they are not used.")
    if any(known.alias for known in entries):
        run.journal.warn(f"The farm did not say which device each log of job {job.name} came from.")
    return entries


def attribute(logs: Sequence[DeviceFacts | None], devices: Sequence[Device]) -> list[tuple[Device, str | None] | None]:
    """For each log: its device, and an alias if that is only a stand-in; or None for a log too many.

    A log that fits no device, or several, still counts towards the set, but under an alias, so that
    its figures never enter another phone's history.
    """
    free = list(devices)
    identified: dict[int, Device] = {}
    for index, facts in enumerate(logs):
        fitting = [device for device in devices if facts and _fits(facts, device)]
        exact = [device for device in fitting if facts and _fits(facts, device, exactly=True)]
        best = exact or fitting
        if len(best) == 1 and best[0] in free:
            identified[index] = best[0]
            free.remove(best[0])
    certain = len(free) == 1 and len(logs) - len(identified) == 1
    answers: list[tuple[Device, str | None] | None] = []
    for index, facts in enumerate(logs):
        if index in identified:
            answers.append((identified[index], None))
        elif free:
            alias = f"unidentified {facts.model if facts and facts.model else 'device'} #{index + 1}"
            answers.append((free.pop(0), None if certain else alias))
        else:
            answers.append(None)
    return answers


def _fits(facts: DeviceFacts, device: Device, exactly: bool = False) -> bool:
    if facts.model in (device.id, device.name):
        return True
    if not facts.model or (facts.sdk and device.sdk and facts.sdk != device.sdk):
        return False
    model = _words(facts.model)
    if not exactly:
        return model in _words(device.name)
    # "Pixel 7" fits "Google Pixel 7 Pro (13)" too, but only "Google Pixel 7 (13)" exactly.
    without_version = re.sub(r"\(.*?\)", "", device.name)
    return _words(without_version).endswith(model)


def _words(text: str) -> str:
    return " " + " ".join(re.findall(r"[a-z0-9]+", text.casefold())) + " "
