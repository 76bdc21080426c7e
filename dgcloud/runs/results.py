"""Sets what the logs hold against the plan: one result for every planned cell, measured or not."""

from collections.abc import Iterator, Mapping, Sequence

from dgcloud.gate.ranking import ranked_sides
from dgcloud.logs.features import held_to_members
from dgcloud.runs.job_logs import JobLog, JobLogReader
from dgcloud.runs.journal import JobEntry, Journal, Target
from dgcloud.runs.result_of import Try, is_whole, result_of, unmeasured
from dgcloud.runs.run import Run
from dgcloud.runs.usage import usage_of
from dgcloud.schema.comparison import ComparedSide
from dgcloud.schema.devices import Device
from dgcloud.schema.exit_codes import INFRASTRUCTURE
from dgcloud.schema.results import Conditions, Problem, Result, Results
from dgcloud.store.runs import PLANS_FOLDER, pending_verdict
from dgcloud.store.upgrade import upgrade


def assemble(run: Run, reader: JobLogReader, stalled: Mapping[int, str]) -> Results:
    """`stalled` says, by job number, why this process could not take a job further."""
    results = upgrade(_Assembly(run.journal, reader, stalled).results(), run.folder / PLANS_FOLDER)
    if run.journal.selection.purpose.ranks_sides:
        results.comparison = ranked_sides(results.results, run.journal.sides, run.journal.floors)
        _describe_sides(results.comparison, run.journal)
    if run.journal.gate:
        results.gate = pending_verdict(results)
    return results


def _describe_sides(sides: Sequence[ComparedSide], journal: Journal) -> None:
    """Takes from the catalogue what a phone did not say of itself."""
    devices = {device.id: device for target in journal.targets for device in target.devices}
    for side in sides:
        if device := devices.get(side.device or ""):
            side.chip, side.ram_bytes = side.chip or device.chip, side.ram_bytes or device.ram_bytes


class _Assembly:
    def __init__(self, journal: Journal, reader: JobLogReader, stalled: Mapping[int, str]) -> None:
        self._journal = journal
        self._reader = reader
        self._errors = {job.number: error for job in journal.jobs if (error := job.error or stalled.get(job.number))}
        self._problems = [Problem(kind=INFRASTRUCTURE, message=error) for error in dict.fromkeys(self._errors.values())]
        self._warnings = list(journal.warnings)
        self._whole = not stalled

    def results(self) -> Results:
        journal = self._journal
        results = [
            result
            for index, target in enumerate(journal.targets)
            for device in target.devices or [Device(id=target.name, name=target.name)]
            for result in self._on_device(index, target, device)
        ]
        statuses = {result.status for result in results}
        if statuses == {"missing"} and all(
            execution.outcome == "infrastructure" for job in journal.jobs for execution in job.executions
        ):
            self._problems += [
                Problem(kind=INFRASTRUCTURE, message=f"Job {job.name} failed on the farm's side on every device.")
                for job in journal.jobs[-1:]
                if job.executions
            ]
        has_answer = "ok" in statuses or journal.selection.left_out is not None
        return Results(
            run_id=journal.run_id,
            complete=self._whole and has_answer and statuses <= {"ok", "unsupported"},
            results=results,
            created_at=journal.created_at,
            dgcloud_version=journal.dgcloud_version,
            git_commit=journal.git_commit,
            selection=journal.selection,
            base_rules=journal.base_rules,
            usage=usage_of(journal),
            problems=self._problems,
            warnings=list(dict.fromkeys(self._warnings)),
        )

    def _on_device(self, index: int, target: Target, device: Device) -> list[Result]:
        jobs = [
            (job, self._reader.of(job, device.id))
            for job in self._journal.jobs
            if job.target == index and (not job.devices or any(known.id == device.id for known in job.devices))
        ]
        by_name = {
            (case.model, case.scenario): Result(
                model=case.model,
                scenario=case.scenario,
                device=device.id,
                status="unsupported",
                error=case.reason,
                conditions=Conditions(runtime=case.runtime, farm=target.farm),
            )
            for case in self._journal.unsupported
        }
        for runtime, plan in self._journal.plans.items():
            for number, case in enumerate(plan.cases):
                if not self._journal.sets_of(case.model, target, device):
                    continue
                known = Conditions(
                    farm=target.farm,
                    runtime=case.runtime or runtime,
                    library=case.library or plan.library,
                    model_sha256=case.model_sha256,
                )
                tries = [
                    each
                    for job, logs in jobs
                    if job.runtime == runtime and number in job.cases
                    for each in self._tries(job, logs, number, unmeasured(case, known, device.id), device)
                ]
                by_name[case.model, case.scenario] = result_of(case, known, tries)
                self._whole &= is_whole(tries)
        for job, logs in jobs:
            self._disclose(job, logs, device)
        results = []
        for model, scenario in self._journal.order:
            if sets := self._journal.sets_of(model, target, device):
                result = held_to_members(by_name[model, scenario], by_name)
                results.append(result.model_copy(update={"device_sets": sets}))
        for result in results:  # A log that fits no device is filed under an alias.
            if result.device == device.id and device.name != device.id and target.farm != "host":
                result.device_name = device.name
        return results

    def _tries(
        self, job: JobEntry, logs: Sequence[JobLog], case: int, missing: Result, device: Device
    ) -> Iterator[Try]:
        for log in logs:
            if log.has(case):
                yield from (Try(job, attempt[case], log) for attempt in log.attempts if case in attempt)
            else:
                changes = {"status": "missing", "error": self._errors.get(job.number) or log.flaw}
                changes["device"] = log.execution.alias or device.id
                yield Try(job, log.cut_short.get(case, missing).model_copy(update=changes), log)
        if not logs:
            rejection = job.rejected.get(device.id)
            reason = f"the farm rejected this device: {rejection}" if rejection else self._errors.get(job.number)
            fallback = "the farm gave no log for this device" if job.farm_job_id else "the job was never started"
            yield Try(job, missing.model_copy(update={"error": reason or fallback}))

    def _disclose(self, job: JobEntry, logs: Sequence[JobLog], device: Device) -> None:
        for log in logs:
            execution, name = log.execution, log.execution.alias or device.id
            if log.flaw:
                source = execution.files[0] if execution.files else None
                self._problems += log.problems or [
                    Problem(kind="incomplete_log", message=log.flaw, device=name, source=source)
                ]
            elif execution.outcome not in ("passed", "unknown"):
                self._warnings.append(
                    f"The farm calls job {job.name} on {name} '{execution.outcome}'"
                    f"{f' ({execution.detail})' if execution.detail else ''}, but its records are whole."
                )
