"""Decides on further jobs: after a crash or an infrastructure error, and to confirm a suspected regression."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from dgcloud.gate.rule import JOBS_TO_BLOCK, MAX_PAIRED_JOBS
from dgcloud.runs.job_logs import JobLog, JobLogReader
from dgcloud.runs.journal import JobEntry, Journal, Purpose
from dgcloud.runs.schedule import Scheduler
from dgcloud.runtimes import Runtime
from dgcloud.schema.cells import CellKey
from dgcloud.schema.devices import Device
from dgcloud.schema.results import Result, Results

CONFIRMING_JOBS = JOBS_TO_BLOCK - 1
MAX_FRUITLESS_JOBS = 2
"""A cell is given up once this many of its jobs have not measured it."""

_Round = tuple[tuple[int, ...], ...]
"""The cases of each job that a device is given."""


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


def plan_repeats(journal: Journal, reader: JobLogReader, scheduler: Scheduler) -> bool:
    """Plans again what failed or cancelled jobs left unmeasured, and nothing else. False if it added no job."""
    job_count = len(journal.jobs)
    for job in journal.jobs[:job_count]:
        wanted: dict[tuple[int, ...], list[Device]] = defaultdict(list)
        for device in job.lost_devices:
            wanted[_unmeasured(job, reader.of(job, device.id))].append(device)
        for cases, devices in wanted.items():
            jobs = scheduler.jobs_for(job.target, job.runtime, cases, devices, "follow_up") if cases else []
            if not jobs or scheduler.add_within_budget(jobs, f"a repeat of job {job.name}"):
                job.followed_up += [device.id for device in devices]
    return len(journal.jobs) > job_count


def _unmeasured(job: JobEntry, logs: Sequence[JobLog]) -> tuple[int, ...]:
    return tuple(case for case in job.cases if not any(log.has(case) for log in logs))


def _left_over(job: JobEntry, logs: Sequence[JobLog], game_loop: bool) -> tuple[int, ...]:
    if not logs or logs[-1].execution.alias:
        return ()
    last = logs[-1]
    cases = _unmeasured(job, logs)
    if last.execution.outcome == "infrastructure":
        return cases
    # A crash before the first case would only recur, and a game loop cannot skip the case that crashed.
    return cases if last.crashed and len(cases) < len(job.cases) and not game_loop else ()


def plan_confirmations(journal: Journal, results: Results, scheduler: Scheduler) -> bool:
    """Plans a round of jobs for the cells whose verdict asks for them. False if it added neither job nor warning."""
    verdicts = results.gate.cells if results.gate else []
    asking: dict[CellKey, int] = {}
    for cell in verdicts:
        if cell.more_jobs:
            key = cell.key._replace(metric=None)
            asking[key] = max(cell.more_jobs, asking.get(key, 0))
    if not asking:
        return False
    open_cells = {result.key: result for result in results.results if result.key in asking}
    before = (len(journal.jobs), len(journal.warnings))
    for index, target in enumerate(journal.targets):
        for runtime, plan in journal.plans.items():
            wanted: dict[_Round, list[Device]] = defaultdict(list)
            for device in target.devices:
                counts = {}
                for at, case in enumerate(plan.cases):
                    if result := open_cells.get(CellKey(case.model, case.scenario, device.id)):
                        planned = _confirming_jobs(journal, index, runtime, at, device)
                        counts[at] = _jobs_allowed(journal, result, planned, asking[result.key])
                wanted[_round_of(counts)].append(device)
            wanted.pop((), None)
            for cases_by_job, devices in wanted.items():
                jobs = [
                    job
                    for cases in cases_by_job
                    for job in scheduler.jobs_for(index, runtime, cases, devices, "confirm")
                ]
                scheduler.add_within_budget(jobs, f"the confirming jobs on {', '.join(d.id for d in devices)}")
    return (len(journal.jobs), len(journal.warnings)) != before


def possible_confirmations(
    journal: Journal, scheduler: Scheduler, most_rounds: int = MAX_PAIRED_JOBS - 1
) -> list[JobEntry]:
    """The jobs that the gate would add if every cell asked for all that it may have."""
    if journal.gate is None:
        return []
    jobs = []
    for runtime, plan in journal.plans.items():
        for index, target in enumerate(journal.targets):
            for own_cases, devices in journal.devices_by_cases(target, runtime).items():
                in_turns = [at for at in own_cases if plan.cases[at].paired and not plan.cases[at].is_feature]
                counts = dict.fromkeys(own_cases, CONFIRMING_JOBS) | dict.fromkeys(in_turns, most_rounds)
                for cases in _round_of(counts):
                    jobs += scheduler.jobs_for(index, runtime, cases, devices, "confirm")
    return jobs


def _jobs_allowed(journal: Journal, result: Result, planned: int, wanted: int) -> int:
    """`planned` counts the cell's confirming jobs so far. Each round adds to it, so the rounds must end."""
    if result.pairs:
        measured = sum(bool(job.blocks) for job in result.pairs)
    else:
        measured = len({attempt.job for attempt in result.attempts if attempt.status == "ok"})
    if 1 + planned - measured >= MAX_FRUITLESS_JOBS:
        journal.warn(f"{result.label} gets no further job: {MAX_FRUITLESS_JOBS} of its jobs brought no comparison.")
        return 0
    most = MAX_PAIRED_JOBS if result.pairs else JOBS_TO_BLOCK
    return max(0, min(wanted, most - measured))


def _confirming_jobs(journal: Journal, target: int, runtime: Runtime, case: int, device: Device) -> int:
    """Without their follow-ups, which only finish them."""
    jobs = [job for job in journal.jobs if job.purpose == "confirm" and not (job.follow_up_depth or job.was_cancelled)]
    jobs = [job for job in jobs if (job.target, job.runtime) == (target, runtime) and case in job.cases]
    return sum(any(known.id == device.id for known in job.devices) for job in jobs)


def _round_of(jobs_by_case: Mapping[int, int]) -> _Round:
    job_count = max(jobs_by_case.values(), default=0)
    return tuple(tuple(case for case, jobs in jobs_by_case.items() if jobs > place) for place in range(job_count))
