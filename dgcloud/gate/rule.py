"""The one rule for a change in latency, however it was estimated."""

from dataclasses import dataclass, field

from dgcloud.gate.statistics import JOB_BIAS, Estimate
from dgcloud.schema.verdict import Change, Check, Outcome

JOBS_TO_CONFIRM = 3
"""The first job and exactly two more. Running until the answer pleases would spoil the error rates."""

SUSPICION_RISK = 0.05
PASS_RISK = 0.025
FALSE_ALARM_RISK = 0.05
"""For the whole run, so it is shared among the cells."""


@dataclass(frozen=True)
class Rule:
    tolerance_percent: float
    limit_percent: float
    cells: int
    detect_percent: float | None = None
    """Judges interleaved jobs by the sequential rule."""
    job_bias: float = JOB_BIAS

    @property
    def blame_risk(self) -> float:
        """Never above the printed interval's own, so that a blamed cell's interval always clears the tolerance."""
        return min(FALSE_ALARM_RISK / self.cells, PASS_RISK)

    def suspects(self, estimate: Estimate) -> bool:
        return estimate.low_percent(SUSPICION_RISK) > self.tolerance_percent

    def blames(self, estimate: Estimate) -> bool:
        return estimate.low_percent(self.blame_risk) > self.tolerance_percent

    def outcome(self, estimate: Estimate, jobs: int) -> Outcome:
        within_limit = estimate.high_percent(PASS_RISK) < self.limit_percent
        if jobs < JOBS_TO_CONFIRM:
            return "pass" if within_limit and not self.suspects(estimate) else "inconclusive"
        if self.blames(estimate):
            return "regression"
        return "pass" if within_limit else "inconclusive"

    def reason(self, estimate: Estimate, outcome: Outcome) -> str:
        if outcome == "pass":
            return f"under the {self.limit_percent:g}% limit"
        if outcome == "regression":
            return f"beyond the {self.tolerance_percent:g}% tolerance"
        if self.suspects(estimate):
            return "a suspected slow-down"
        return f"too noisy to rule out the {self.limit_percent:g}% limit"


@dataclass(frozen=True)
class Comparison:
    """One comparison of latency."""

    check: Check
    change: Change | None = None
    confirm: bool = False
    detectable_percent: float | None = None
    job_bias_percent: float | None = None
    thin: bool = False
    """There were too few comparable runs to apply the rule."""
    suspected: bool = False
    """It did not pass, and more than noise may be the cause."""
    notes: list[str] = field(default_factory=list)

    @property
    def is_sequential(self) -> bool:
        return self.job_bias_percent is not None


def to_change(estimate: Estimate, baseline_ms: float, candidate_ms: float, jobs: int) -> Change:
    bounded = estimate.freedom > 0
    return Change(
        percent=estimate.percent,
        low_percent=estimate.low_percent(PASS_RISK) if bounded else None,
        high_percent=estimate.high_percent(PASS_RISK) if bounded else None,
        baseline_ms=baseline_ms,
        candidate_ms=candidate_ms,
        jobs=jobs,
    )
