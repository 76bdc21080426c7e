"""What `status`, `cancel`, `--detach` and `--dry-run` tell about a run."""

from collections.abc import Mapping
from typing import Literal

from dgcloud.runs.device_rows import device_rows
from dgcloud.runs.estimate import Cost
from dgcloud.runs.journal import JobEntry, Journal, Purpose
from dgcloud.schema.base import Document
from dgcloud.schema.plan import UnsupportedCase
from dgcloud.schema.results import LeftOut


class JobSummary(Document):
    name: str
    farm: str
    runtime: str
    purpose: Purpose
    state: str
    cases: int
    devices: dict[str, str]
    """Each device's state."""
    estimate_secs: int
    timeout_secs: int
    farm_job_id: str | None = None
    url: str | None = None
    error: str | None = None


class RunStatus(Document):
    format: int = 1
    run_id: str
    state: Literal["in_progress", "ready_to_collect", "finished", "cancelled"]
    jobs: list[JobSummary]
    cancel_requested: bool = False
    """The state stays `in_progress` until the farms have stopped every job."""


class DryRun(Document):
    format: int = 1
    dry_run: Literal[True] = True
    cells: int
    jobs: list[JobSummary]
    unsupported: list[UnsupportedCase]
    cost: Cost
    confirmation: Cost | None = None
    """For a gated run: the most that confirming jobs could add to `cost`."""
    over_budget: str | None = None
    left_out: LeftOut | None = None


def job_summary(journal: Journal, job: JobEntry, device_states: Mapping[str, str] | None = None) -> JobSummary:
    return JobSummary(
        name=job.name,
        farm=journal.farm_of(job),
        runtime=job.runtime,
        purpose=job.purpose,
        state=job.state,
        cases=len(job.cases),
        devices={row.device: row.state for row in device_rows(job, device_states or {})},
        estimate_secs=round(job.estimate_secs),
        timeout_secs=job.timeout_secs,
        farm_job_id=job.farm_job_id,
        url=job.url,
        error=job.error,
    )
