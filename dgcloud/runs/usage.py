"""The minutes and the money that a run used."""

import contextlib
import math
import mmap
from collections.abc import Iterator, Sequence
from pathlib import Path

from dgcloud.farms.port import OUTCOMES_WITHOUT_LOGS
from dgcloud.logs.duration import harness_secs
from dgcloud.runs.estimate import priced
from dgcloud.runs.journal import JobEntry, Journal
from dgcloud.schema.devices import Device
from dgcloud.schema.results import Usage


def logged_secs(files: Sequence[Path], plan_hash: str, *, has_ended: bool) -> float | None:
    """Gives the longest time that any of an execution's logs shows."""
    found = []
    for path in files:
        # A file may be absent or empty, and is then no evidence.
        with (
            contextlib.suppress(OSError, ValueError),
            path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log,
        ):
            found.append(harness_secs(log, plan_hash, has_ended=has_ended))
    return max((secs for secs in found if secs is not None), default=None)


def usage_of(journal: Journal) -> Usage | None:
    """None for a run that an earlier release planned, which did not record what is paid for."""
    if any(job.paid is None for job in journal.jobs):
        return None
    started = [job for job in journal.jobs if job.farm_job_id]
    billed: list[tuple[int, float | None]] = []
    estimated_minutes = 0
    for job in started:
        for device in (job.devices or (None,)) if job.paid else ():
            for secs in _executions_secs(job, device):
                minutes = math.ceil((job.estimate_secs if secs is None else secs + job.setup_secs) / 60) or 1
                billed.append((minutes, device.usd_per_hour if device else None))
                estimated_minutes += minutes if secs is None else 0
    cost = priced(billed)
    return Usage(
        jobs=len(started), device_minutes=cost.device_minutes, usd=cost.usd, estimated_minutes=estimated_minutes
    )


def _executions_secs(job: JobEntry, device: Device | None) -> Iterator[float | None]:
    """Yields the time of each execution that ran, or None where that is unknown."""
    if device and device.id in job.rejected:
        return
    executions = [each for each in job.executions if device is None or each.device_id == device.id]
    if not executions and not job.error:  # It has not been collected, or the farm said nothing of it.
        yield None
    for execution in executions:
        if execution.secs is not None or execution.outcome not in OUTCOMES_WITHOUT_LOGS:
            yield execution.secs
