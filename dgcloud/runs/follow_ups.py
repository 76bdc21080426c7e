"""Decides on further jobs: after a crash or an infrastructure error, and to confirm a suspected regression."""

from collections import defaultdict
from collections.abc import Sequence

from dgcloud.runs.job_logs import JobLog, JobLogReader
from dgcloud.runs.journal import JobEntry, Journal, Purpose
from dgcloud.runs.schedule import Scheduler
from dgcloud.schema.devices import Device
from dgcloud.schema.verdict import Verdict

CONFIRMING_JOBS = 2


def plan_follow_ups(
    journal: Journal, job: JobEntry, reader: JobLogReader, scheduler: Scheduler, game_loop: bool
) -> None:
    """A log that is merely empty earns none: paying again would most likely buy another."""
    wanted: dict[tuple[int, ...], list[Device]] = defaultdict(list)
    for device in job.devices:
        if device.id in job.followed_up or device.id in job.rejected:
            continue
        cases = _left_over(job, reader.of(job, device.id), game_loop)
        if not cases:
            continue
        if job.follow_up_depth >= journal.budget.max_follow_ups:
            journal.warn(f"{device.id} has had its {journal.budget.max_follow_ups} follow-ups (budget.max_follow_ups).")
        else:
            wanted[cases].append(device)
    for cases, devices in wanted.items():
        purpose: Purpose = "confirm" if job.purpose == "confirm" else "follow_up"
        jobs = scheduler.jobs_for(job.target, job.runtime, cases, devices, purpose)
        for further in jobs:
            further.follow_up_depth = job.follow_up_depth + 1
        if scheduler.add_within_budget(jobs, f"a follow-up of job {job.name}"):
            job.followed_up += [device.id for device in devices]


def _left_over(job: JobEntry, evidence: Sequence[JobLog], game_loop: bool) -> tuple[int, ...]:
    if not evidence or evidence[-1].execution.alias:
        return ()
    last = evidence[-1]
    cases = tuple(case for case in job.cases if not any(log.has(case) for log in evidence))
    if last.execution.outcome == "infrastructure":
        return cases
    # A crash before the first case would only recur, and a game loop cannot skip the case that crashed.
    return cases if last.crashed and len(cases) < len(job.cases) and not game_loop else ()


def plan_confirmations(journal: Journal, verdict: Verdict, scheduler: Scheduler) -> None:
    """Once a run: repeating until the answer changes would make the error rates meaningless."""
    journal.confirmations_planned = True
    suspects = {(cell.model, cell.scenario, cell.device) for cell in verdict.cells if cell.confirm}
    for index, target in enumerate(journal.targets):
        for runtime, plan in journal.plans.items():
            wanted: dict[tuple[int, ...], list[Device]] = defaultdict(list)
            for device in target.devices:
                cases = (at for at, case in enumerate(plan.cases) if (case.model, case.scenario, device.id) in suspects)
                wanted[tuple(cases)].append(device)
            wanted.pop((), None)
            for suspect_cases, devices in wanted.items():
                jobs = [
                    job
                    for _ in range(CONFIRMING_JOBS)
                    for job in scheduler.jobs_for(index, runtime, suspect_cases, devices, "confirm")
                ]
                scheduler.add_within_budget(jobs, f"the confirming jobs on {', '.join(d.id for d in devices)}")
