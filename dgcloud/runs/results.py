"""Sets the evidence against the plan: one result for every planned cell, measured or not."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from dgcloud.runs.job_logs import JobLog, JobLogReader
from dgcloud.runs.journal import JobEntry, Journal, PlannedCase, Target
from dgcloud.runtimes import Runtime
from dgcloud.schema.devices import Device
from dgcloud.schema.exit_codes import INFRASTRUCTURE
from dgcloud.schema.results import Attempt, Conditions, Problem, Result, Results


@dataclass(frozen=True)
class _Attempt:
    job: JobEntry
    result: Result
    evidence: JobLog | None = None


def assemble(journal: Journal, reader: JobLogReader, stalled: Mapping[int, str]) -> Results:
    """`stalled` says, by job number, why this process could not take a job further."""
    return _Assembly(journal, reader, stalled).results()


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
        return Results(
            run_id=journal.run_id,
            complete=self._whole and "ok" in statuses and statuses <= {"ok", "unsupported"},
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
                    found
                    for job, evidence in jobs
                    if job.runtime == runtime and number in job.cases
                    for found in self._attempts(job, evidence, number, _missing(case, runtime, device), device)
                ]
                by_name[case.model, case.scenario] = self._choose(attempts)
        for job, evidence in jobs:
            self._disclose(job, evidence, device)
        for result in by_name.values():
            result.conditions = result.conditions.model_copy(update={"farm": target.farm})
        return [by_name[name] for name in self._journal.order]

    def _attempts(
        self, job: JobEntry, evidence: Sequence[JobLog], case: int, missing: Result, device: Device
    ) -> Iterator[_Attempt]:
        for found in evidence:
            if found.has(case):
                yield from (_Attempt(job, attempt[case], found) for attempt in found.attempts if case in attempt)
            else:
                changes = {"error": self._errors.get(job.number) or found.flaw}
                changes["device"] = found.execution.alias or device.id
                yield _Attempt(job, missing.model_copy(update=changes), found)
        if not evidence:
            rejection = job.rejected.get(device.id)
            reason = f"the farm rejected this device: {rejection}" if rejection else self._errors.get(job.number)
            fallback = "the farm gave no log for this device" if job.farm_job_id else "the job was never started"
            yield _Attempt(job, missing.model_copy(update={"error": reason or fallback}))

    def _choose(self, attempts: Sequence[_Attempt]) -> Result:
        """The last attempt that got as far as the case. Confirming jobs add only their comparisons."""
        first_round = [found for found in attempts if found.job.purpose != "confirm"]
        chosen = next((found for found in reversed(first_round) if found.result.status != "missing"), first_round[-1])
        confirming = {
            f.job.number: f.result for f in attempts if f.job.purpose == "confirm" and f.result.status == "ok"
        }
        result = chosen.result.model_copy()
        result.pairs = [pairs for measured in (result, *confirming.values()) for pairs in measured.pairs]
        # A wrong output is wrong, whichever attempt gave it.
        checked = (found.result.accuracy for found in attempts)
        result.accuracy = next((found for found in checked if found and not found.passed), result.accuracy)
        result.attempts = [_listed(found) for found in attempts]
        source = chosen.evidence
        # After an infrastructure error a broken log is expected, and its whole records still stand.
        if source and source.flaw and source.execution.outcome != "infrastructure":
            self._whole = False
        return result

    def _disclose(self, job: JobEntry, evidence: Sequence[JobLog], device: Device) -> None:
        for found in evidence:
            execution, name = found.execution, found.execution.alias or device.id
            if found.flaw:
                source = execution.files[0] if execution.files else None
                self._problems += found.problems or [
                    Problem(kind="incomplete_log", message=found.flaw, device=name, source=source)
                ]
            elif execution.outcome not in ("passed", "unknown"):
                self._warnings.append(
                    f"The farm calls job {job.name} on {name} '{execution.outcome}'"
                    f"{f' ({execution.detail})' if execution.detail else ''}, but its records are whole."
                )


def _missing(case: PlannedCase, runtime: Runtime, device: Device) -> Result:
    conditions = Conditions(runtime=runtime, model_sha256=case.model_sha256)
    return Result(model=case.model, scenario=case.scenario, device=device.id, status="missing", conditions=conditions)


def _listed(found: _Attempt) -> Attempt:
    latency = found.result.latency_ms
    return Attempt(
        job=found.job.name,
        status=found.result.status,
        error=found.result.error,
        median_ms=latency.median if latency else None,
        farm_outcome=found.evidence.execution.outcome if found.evidence else None,
    )
