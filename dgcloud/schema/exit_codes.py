"""The exit code that results and verdicts earn."""

from dgcloud.errors import ExitCode
from dgcloud.schema.results import Results
from dgcloud.schema.verdict import Outcome, Verdict

INFRASTRUCTURE = "infrastructure"
"""The kind of problem that makes an incomplete run the farm's fault."""

_BY_OUTCOME: dict[Outcome, ExitCode] = {
    "pass": ExitCode.OK,
    "inconclusive": ExitCode.INCONCLUSIVE,
    "incomplete": ExitCode.INCOMPLETE,
    "regression": ExitCode.GATE_FAILED,
}


def verdict_exit_code(verdict: Verdict) -> ExitCode:
    return _BY_OUTCOME[verdict.outcome]


def exit_code(results: Results) -> ExitCode:
    """A proven fault comes first, because running again would not cure it."""
    judged = verdict_exit_code(results.gate) if results.gate else ExitCode.OK
    if judged == ExitCode.GATE_FAILED or any(result.wrong for result in results.results):
        return ExitCode.GATE_FAILED
    if not results.complete:
        farms_fault = any(problem.kind == INFRASTRUCTURE for problem in results.problems)
        return ExitCode.INFRASTRUCTURE if farms_fault else ExitCode.INCOMPLETE
    return judged
