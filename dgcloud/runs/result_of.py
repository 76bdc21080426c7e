"""One cell's result, from its planned case and what each job recorded of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from dgcloud.report.operators import why_none_came
from dgcloud.runs.job_logs import JobLog
from dgcloud.runs.journal import JobEntry, PlannedCase
from dgcloud.schema.contrast import BaselineMatch
from dgcloud.schema.metrics import MEDIAN, row_metrics
from dgcloud.schema.results import Attempt, Conditions, Result


@dataclass(frozen=True)
class Try:
    """What one execution of one job recorded of a case."""

    job: JobEntry
    result: Result
    log: JobLog | None = None

    @property
    def confirming(self) -> bool:
        return self.job.purpose == "confirm"


def unmeasured(case: PlannedCase, known: Conditions, device: str) -> Result:
    return Result(model=case.model, scenario=case.scenario, device=device, status="missing", conditions=known)


def result_of(case: PlannedCase, known: Conditions, tries: Sequence[Try]) -> Result:
    """`known` holds the conditions that the plan and the run state. Confirming jobs add only their comparisons."""
    measured = _chosen(tries).result
    confirmed = {each.job.number: each.result for each in tries if each.confirming and each.result.status == "ok"}
    # A wrong output is wrong, whichever try gave it.
    checked = [each.result.accuracy for each in tries if each.result.accuracy]
    result = measured.model_copy(
        update={
            "conditions": measured.conditions.model_copy(
                update=known.model_dump(include={"farm", "runtime", "library"})
            ),
            "accuracy": next((accuracy for accuracy in checked if not accuracy.passed), measured.accuracy),
            "pairs": [pairs for each in (measured, *confirmed.values()) for pairs in each.pairs],
            "attempts": list(map(_attempt, tries)),
            "baseline": _baseline(case, measured),
            "facts": case.model_facts,
        }
    )
    if case.per_inference:
        result.add_rates(case.per_inference)
    if result.status == "ok":
        result.caveats = case.caveats
        if case.profile and not result.profile:
            result.no_profile_reason = why_none_came(result)
    return result


def is_whole(tries: Sequence[Try]) -> bool:
    """Whether the result's log has no flaw. One is expected after an infrastructure error, and whole records stand."""
    log = _chosen(tries).log
    return log is None or log.flaw is None or log.execution.outcome == "infrastructure"


def _chosen(tries: Sequence[Try]) -> Try:
    """The last that got as far as the case, apart from confirming jobs."""
    first_round = [each for each in tries if not each.confirming]
    reached = [each for each in first_round if each.result.status != "missing"]
    begun = [each for each in first_round if each.result.feature]
    return (reached or begun or first_round)[-1]


def _baseline(case: PlannedCase, measured: Result) -> BaselineMatch | None:
    if case.baseline and case.host_obstacle and measured.conditions.harness == "host":
        return BaselineMatch(revision=case.baseline.revision, state="not_comparable", reason=case.host_obstacle)
    return case.baseline


def _attempt(each: Try) -> Attempt:
    figures = each.result.figures()
    return Attempt(
        job=each.job.name,
        status=each.result.status,
        error=each.result.error,
        median_ms=figures.get(MEDIAN.name),
        part_medians_ms={str(metric.row): figures[metric.name] for metric in row_metrics() if metric.name in figures},
        metrics=figures,
        farm_outcome=each.log.execution.outcome if each.log else None,
    )
