"""What a job's logs prove about each device. The farm's own status explains, and never decides."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dgcloud.logs.cells import to_result
from dgcloud.logs.device_log import CRASH_KINDS, DeviceLog, HarnessRun, read_device_log
from dgcloud.runs.journal import ExecutionEntry, JobEntry
from dgcloud.runs.operator_names import OperatorNamer
from dgcloud.runs.run import Run
from dgcloud.schema.results import Conditions, Problem, Result

NO_TOKEN = "-"

_FARM_SAYS = {
    "passed": "the farm says that the test passed",
    "failed": "the farm says that the test failed",
    "crashed": "the farm says that the process crashed",
    "timed_out": "the job timed out",
    "infrastructure": "the farm had an infrastructure error",
    "skipped": "the farm skipped the test",
    "cancelled": "the job was cancelled",
}


@dataclass
class JobLog:
    """One execution of one job on one device."""

    execution: ExecutionEntry
    attempts: list[dict[int, Result]] = field(default_factory=list)
    """By case, for each time that the harness started."""
    cut_short: dict[int, Result] = field(default_factory=dict)
    """By case, the features that the log ends in, each with its curve so far."""
    problems: list[Problem] = field(default_factory=list)
    crashed: bool = False
    flaw: str | None = None
    """Why the log cannot be taken as whole, and so why any case is missing from it."""

    @property
    def settled(self) -> bool:
        """Downloading the log again would add nothing."""
        return self.flaw is None or self.crashed or self.execution.outcome not in ("passed", "failed", "unknown")

    def has(self, case: int) -> bool:
        return any(case in attempt for attempt in self.attempts)


class JobLogReader:
    """Parses each log once, unless it changes."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._namer = OperatorNamer()
        self._logs: dict[tuple[tuple[Path, int, int], ...], DeviceLog] = {}

    def log(self, files: Sequence[Path]) -> DeviceLog:
        present = [path for path in files if path.is_file()]
        key = tuple((path, path.stat().st_size, path.stat().st_mtime_ns) for path in present)
        if key not in self._logs:
            self._logs[key] = read_device_log(present)
        return self._logs[key]

    def of(self, job: JobEntry, device_id: str) -> list[JobLog]:
        return [self._read(job, execution) for execution in job.executions if execution.device_id == device_id]

    def _read(self, job: JobEntry, execution: ExecutionEntry) -> JobLog:
        log = self.log([self._run.folder / name for name in execution.files])
        ours = self._own_runs(job, log)
        device = execution.alias or execution.device_id
        crash = next((problem.message for problem in log.problems if problem.kind in CRASH_KINDS), None)
        if crash is None and execution.outcome == "crashed":
            crash = execution.detail or _FARM_SAYS["crashed"]
        job_log = JobLog(execution, crashed=crash is not None)
        job_log.attempts = [self._results(job, harness_run, device, crash) for harness_run in ours]
        for run in ours:
            job_log.cut_short |= {case: to_result(cell, run.start, device) for case, cell in run.cut_short.items()}
        job_log.flaw = _flaw(log, ours, execution, crash, job.cases)
        if job_log.flaw:
            job_log.problems = [problem.model_copy(update={"device": device}) for problem in log.problems]
        return job_log

    def _own_runs(self, job: JobEntry, log: DeviceLog) -> list[HarnessRun]:
        journal = self._run.journal
        of_plan = [run for run in log.executions if run.plan_hash == journal.plans[job.runtime].plan_hash]
        if of_job := [run for run in of_plan if run.run == journal.token(job)]:
            return of_job
        # A game loop, or a farm that drops arguments, leaves only the plan hash to go by.
        return [run for run in of_plan if run.run == NO_TOKEN]

    def _results(self, job: JobEntry, run: HarnessRun, device: str, crash: str | None) -> dict[int, Result]:
        planned = self._run.journal.plans[job.runtime].cases
        folder = self._run.bundle_folder(job.runtime)
        results = {
            case: to_result(self._namer.named(cell, folder), run.start, device)
            for case, cell in run.cells.items()
            if case in job.cases
        }
        if not crash or run.ended or not run.begun:
            return results
        last = run.begun[-1]
        if last in job.cases and last in run.cut_short:
            results[last] = to_result(run.cut_short[last], run.start, device).model_copy(update={"error": crash})
        elif last in job.cases and last not in results:
            case = planned[last]
            conditions = Conditions(runtime=job.runtime, model_sha256=case.model_sha256)
            results[last] = Result(
                model=case.model,
                scenario=case.scenario,
                device=device,
                status="failed",
                error=crash,
                conditions=conditions,
            )
        return results


def _flaw(
    log: DeviceLog, ours: Sequence[HarnessRun], execution: ExecutionEntry, crash: str | None, cases: Sequence[int]
) -> str | None:
    farm_says = ": ".join(filter(None, (_FARM_SAYS.get(execution.outcome), execution.detail)))
    cause = crash or next((problem.message for problem in log.problems), None)

    def explained(finding: str) -> str:
        return "; ".join(filter(None, (finding, cause, farm_says)))

    if not ours:
        if log.executions:
            foreign = log.executions[-1]
            return explained(f"the log holds another run's records (run {foreign.run}, plan {foreign.plan_hash})")
        return explained("the log holds no records" if execution.files else "no log arrived")
    # Where the harness started twice, a case is taken from its last start, and only that must be whole.
    used = [next((run for run in reversed(ours) if case in run.cells), ours[-1]) for case in cases]
    if damaged := next((run.damaged[0] for run in used if run.damaged), None):
        return f"a record is damaged: {damaged}"
    if crash and len(ours) == 1:
        return f"the process died: {crash}"
    if not all(run.ended for run in used):
        return explained("the log stops before the end marker")
    if not all(case in run.cells for case, run in zip(cases, used, strict=True)):
        return explained("the harness ended without this case")
    return None
