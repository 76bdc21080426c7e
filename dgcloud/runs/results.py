"""Sets what the logs hold against the plan: one result for every planned cell, measured or not."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from dgcloud.gate.parts import parts_of
from dgcloud.gate.ranking import ranked_sides
from dgcloud.logs.agreement import agreement_of
from dgcloud.logs.operator_changes import operator_changes
from dgcloud.report.operators import why_none_came
from dgcloud.runs.job_logs import JobLog, JobLogReader
from dgcloud.runs.journal import JobEntry, Journal, PlannedCase, Target
from dgcloud.runs.run import Run
from dgcloud.runtimes import Runtime
from dgcloud.schema.devices import Device
from dgcloud.schema.exit_codes import INFRASTRUCTURE
from dgcloud.schema.plan import TOP_1_SLACK
from dgcloud.schema.results import Attempt, BaselineMatch, Conditions, Problem, Result, Results
from dgcloud.store.runs import add_planned_work, pending_verdict


@dataclass(frozen=True)
class _Attempt:
    job: JobEntry
    result: Result
    log: JobLog | None = None

    @property
    def confirming(self) -> bool:
        return self.job.purpose == "confirm"


def assemble(run: Run, reader: JobLogReader, stalled: Mapping[int, str]) -> Results:
    """`stalled` says, by job number, why this process could not take a job further."""
    results = _Assembly(run.journal, reader, stalled).results()
    add_planned_work(results, run.folder)
    if run.journal.selection.experiment == "compare":
        results.comparison = ranked_sides(results.results, run.journal.sides)
    if run.journal.gate:
        results.gate = pending_verdict(results)
    return results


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
                conditions=Conditions(runtime=case.runtime),
            )
            for case in self._journal.unsupported
        }
        for runtime, plan in self._journal.plans.items():
            for number, case in enumerate(plan.cases):
                attempts = [
                    attempt
                    for job, logs in jobs
                    if job.runtime == runtime and number in job.cases
                    for attempt in self._attempts(job, logs, number, _missing(case, runtime, device), device)
                ]
                result = by_name[case.model, case.scenario] = self._choose(attempts)
                result.baseline = _baseline(case, result)
                if result.status == "ok":
                    result.caveats = [*case.caveats, *_within_slack(result, case.expected_top1)]
                if case.per_inference:
                    result.add_rates(case.per_inference)
                library = {"runtime": case.runtime or runtime, "library": case.library or plan.library}
                result.conditions = result.conditions.model_copy(update=library)
                if case.profile and result.status == "ok" and not result.profile:
                    result.no_profile_reason = why_none_came(result)
        for job, logs in jobs:
            self._disclose(job, logs, device)
        for result in by_name.values():
            result.conditions = result.conditions.model_copy(update={"farm": target.farm})
        return [by_name[name] for name in self._journal.order]

    def _attempts(
        self, job: JobEntry, logs: Sequence[JobLog], case: int, missing: Result, device: Device
    ) -> Iterator[_Attempt]:
        for log in logs:
            if log.has(case):
                yield from (_Attempt(job, attempt[case], log) for attempt in log.attempts if case in attempt)
            else:
                changes = {"error": self._errors.get(job.number) or log.flaw}
                changes["device"] = log.execution.alias or device.id
                yield _Attempt(job, missing.model_copy(update=changes), log)
        if not logs:
            rejection = job.rejected.get(device.id)
            reason = f"the farm rejected this device: {rejection}" if rejection else self._errors.get(job.number)
            fallback = "the farm gave no log for this device" if job.farm_job_id else "the job was never started"
            yield _Attempt(job, missing.model_copy(update={"error": reason or fallback}))

    def _choose(self, attempts: Sequence[_Attempt]) -> Result:
        """The last attempt that got as far as the case. Confirming jobs add only their comparisons."""
        first_round = [attempt for attempt in attempts if not attempt.confirming]
        reached = [attempt for attempt in first_round if attempt.result.status != "missing"]
        chosen = (reached or first_round)[-1]
        confirmed = [attempt for attempt in attempts if attempt.confirming and attempt.result.status == "ok"]
        by_job = {attempt.job.number: attempt.result for attempt in confirmed}
        result = chosen.result.model_copy()
        result.pairs = [pairs for measured in (result, *by_job.values()) for pairs in measured.pairs]
        result.agreement = agreement_of(result.pairs)
        result.operator_changes = operator_changes(result.pairs)
        # A wrong output is wrong, whichever attempt gave it.
        checked = [attempt.result.accuracy for attempt in attempts if attempt.result.accuracy]
        result.accuracy = next((accuracy for accuracy in checked if not accuracy.passed), result.accuracy)
        result.attempts = [_listed(attempt) for attempt in attempts]
        source = chosen.log
        # After an infrastructure error a broken log is expected, and its whole records still stand.
        if source and source.flaw and source.execution.outcome != "infrastructure":
            self._whole = False
        return result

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


def _within_slack(result: Result, expected_top1: float | None) -> Iterator[str]:
    top_1 = result.accuracy.metrics.get("top_1") if result.accuracy and result.accuracy.passed else None
    if top_1 is not None and expected_top1 is not None and round(top_1, 3) < round(expected_top1, 3):
        yield (
            f"Top-1 accuracy of {top_1:.1%} is below expected_top1 = {expected_top1:g}, "
            f"and passes because up to {100 * TOP_1_SLACK:g} points less are allowed"
        )


def _baseline(case: PlannedCase, result: Result) -> BaselineMatch | None:
    if case.baseline and case.host_obstacle and result.conditions.harness == "host":
        return BaselineMatch(revision=case.baseline.revision, state="not_comparable", reason=case.host_obstacle)
    return case.baseline


def _missing(case: PlannedCase, runtime: Runtime, device: Device) -> Result:
    conditions = Conditions(runtime=runtime, model_sha256=case.model_sha256)
    return Result(model=case.model, scenario=case.scenario, device=device.id, status="missing", conditions=conditions)


def _listed(attempt: _Attempt) -> Attempt:
    latency = attempt.result.latency_ms
    return Attempt(
        job=attempt.job.name,
        status=attempt.result.status,
        error=attempt.result.error,
        median_ms=latency.median if latency else None,
        part_medians_ms={
            str(part.metric): part.latency_ms.median for part in parts_of(attempt.result) if part.latency_ms
        },
        farm_outcome=attempt.log.execution.outcome if attempt.log else None,
    )
