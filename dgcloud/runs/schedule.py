"""Packs cases and devices into jobs that fit a farm's limits and the run's budget."""

import math
from collections.abc import Sequence
from itertools import groupby

from dgcloud.errors import UsageError
from dgcloud.farms.port import Traits, session_limit
from dgcloud.runs.estimate import Cost, cost_of
from dgcloud.runs.journal import JobEntry, Journal, PlannedCase, Purpose
from dgcloud.runs.services import Farms
from dgcloud.runtimes import Runtime
from dgcloud.schema.devices import Device
from dgcloud.schema.energy import may_have_rails

JOB_OVERHEAD_SECS = 15.0
TIMEOUT_MARGIN_SECS = 120.0
WATCHDOG_SLACK = 1.2
# The share of a farm's time limit that estimates may fill; the rest absorbs their error.
FILL = 0.6
# Where time is free, a time-out only has to end a hang.
UNPAID_TIMEOUT_FACTOR = 10


class Scheduler:
    def __init__(self, journal: Journal, farms: Farms) -> None:
        self._journal = journal
        self._farms = farms

    def jobs_for(
        self,
        target: int,
        runtime: Runtime,
        cases: Sequence[int],
        devices: Sequence[Device],
        purpose: Purpose,
    ) -> list[JobEntry]:
        """Not yet numbered: `add` does that."""
        farm = self._journal.targets[target].farm
        traits, planned = self._farms[farm].traits, self._journal.plans[runtime].cases
        limits = (traits.max_devices_per_job, session_limit(self._farms[farm]), len(devices))
        most = min(filter(None, limits), default=1)
        device_groups = [list(devices[at : at + most]) for at in range(0, len(devices), most)] or [[]]
        return [
            JobEntry(
                number=0,
                target=target,
                runtime=runtime,
                cases=batch,
                devices=group,
                purpose=purpose,
                paid=traits.paid,
                setup_secs=traits.setup_secs,
                estimate_secs=_estimate_secs(_executed(planned, batch, traits), traits, purpose, group),
                timeout_secs=_timeout_secs(_executed(planned, batch, traits), traits),
            )
            for batch in _batches(planned, cases, traits, farm)
            for group in device_groups
        ]

    def cost(self, further: Sequence[JobEntry] = ()) -> Cost:
        return self.cost_of([*self._journal.jobs, *further])

    def cost_of(self, jobs: Sequence[JobEntry]) -> Cost:
        return cost_of(job for job in jobs if self._farms[self._journal.farm_of(job)].traits.paid)

    def add(self, jobs: Sequence[JobEntry]) -> None:
        for job in jobs:
            job.number = len(self._journal.jobs) + 1
            self._journal.jobs.append(job)

    def add_within_budget(self, jobs: Sequence[JobEntry], what: str) -> bool:
        """Adds further jobs, or warns of why they cannot start. Returns whether they were added."""
        journal = self._journal
        if not all(journal.plans[job.runtime].is_executable for job in jobs):
            journal.warn_of_other_release(f"Did not start {what}")
            return False
        if excess := self.cost(jobs).over(journal.budget):
            warning = f"Did not start {what}: the run would take about {excess}."
            if journal.config_file:
                warning += f" Once that is raised, `dgcloud resume {journal.run_id}` carries on."
                if warning not in journal.held_back:
                    journal.held_back.append(warning)
            journal.warn(warning)
            return False
        self.add(jobs)
        return True


def _executed(planned: Sequence[PlannedCase], batch: Sequence[int], traits: Traits) -> list[PlannedCase]:
    if traits.game_loop:  # A loop runs whole, whichever of its cases are wanted.
        loops = {planned[index].loop for index in batch}
        return [case for case in planned if case.loop in loops]
    return [planned[index] for index in batch]


def _estimate_secs(cases: Sequence[PlannedCase], traits: Traits, purpose: Purpose, devices: Sequence[Device]) -> float:
    """Time-outs and batches allow for all the blocks, which only a passing cell is spared."""
    takes_all_blocks = purpose == "confirm" or traits.game_loop
    secs = traits.setup_secs + JOB_OVERHEAD_SECS + (_wait_secs(cases) if traits.paid else 0)
    for case in cases:
        secs += case.estimate_secs if takes_all_blocks else case.early_estimate_secs or case.estimate_secs
    if not may_have_rails(devices):
        secs -= sum(case.rails_secs for case in cases)
    return secs


def _wait_secs(cases: Sequence[PlannedCase]) -> float:
    return max((case.wait_secs for case in cases), default=0)


def _timeout_secs(cases: Sequence[PlannedCase], traits: Traits) -> int:
    secs = TIMEOUT_MARGIN_SECS + sum(case.limit_secs for case in cases)
    # The harness must notice a hang first, because after a time-out no job runs the other cases.
    hang_secs = max((case.hang_secs for case in cases), default=0)
    secs = max(secs, WATCHDOG_SLACK * hang_secs + JOB_OVERHEAD_SECS + sum(case.estimate_secs for case in cases))
    secs += _wait_secs(cases)
    return math.ceil(min(secs if traits.paid else secs * UNPAID_TIMEOUT_FACTOR, traits.max_job_secs or math.inf))


def _batches(planned: Sequence[PlannedCase], cases: Sequence[int], traits: Traits, farm: str) -> list[list[int]]:
    def unit_of(index: int) -> int:
        return planned[index].loop if traits.game_loop else index

    limit_secs = traits.max_job_secs or math.inf
    wait_secs = _wait_secs([planned[index] for index in cases])
    room_secs = limit_secs - JOB_OVERHEAD_SECS - wait_secs
    batches: list[list[int]] = []
    filled_secs = 0.0
    for _, grouped in groupby(sorted(cases, key=unit_of), unit_of):
        unit = list(grouped)
        secs = sum(planned[index].estimate_secs for index in unit)
        if secs > room_secs and (feature := next((planned[at] for at in unit if planned[at].is_feature), None)):
            raise _outlasting(feature, secs + wait_secs + JOB_OVERHEAD_SECS, farm, limit_secs)
        if secs + JOB_OVERHEAD_SECS > limit_secs:
            case = planned[unit[0]]
            raise UsageError(
                f"{case.model} / {case.scenario} needs about {secs / 60:.0f} minutes, "
                f"and {farm} ends a job after {limit_secs / 60:.0f}.",
                "Lower its timing.min_secs, num_runs or max_secs, or a language model's `new_tokens`. Set its "
                "`expected_ms` if it is faster than that, or run it on adb, which has no limit.",
            )
        if secs > room_secs:
            case = planned[unit[0]]
            raise UsageError(
                f"{case.model} / {case.scenario} would not fit after {wait_secs / 60:.3g} minutes of waiting, "
                f"as {farm} ends a job after {limit_secs / 60:.0f}.",
                "Lower timing.cool_down_max_secs and charge_max_secs.",
            )
        if not batches or filled_secs + secs > (limit_secs - wait_secs) * FILL:
            batches.append([])
            filled_secs = 0.0
        batches[-1] += unit
        filled_secs += secs
    return batches


def _outlasting(feature: PlannedCase, secs: float, farm: str, limit_secs: float) -> UsageError:
    runs = "both its versions and the rests before them" if feature.paired else "the rest before it"
    return UsageError(
        f"{feature.model} / {feature.scenario} needs about {math.ceil(secs / 60)} minutes with {runs}, "
        f"and {farm} ends a job after {limit_secs / 60:.0f}.",
        "Lower its `secs` or `rest_secs`, or --sustain; or run it on adb, which has no limit.",
    )
