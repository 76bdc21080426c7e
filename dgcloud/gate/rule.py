"""The one statistical rule: what an estimated change comes to, and how many more jobs it needs."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

from dgcloud.gate.statistics import Estimate, to_log
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.timing import MIN_BLOCKS
from dgcloud.schema.verdict import Change, Outcome

JOBS_TO_BLOCK = 3
MAX_PAIRED_JOBS = 12
SUSPICION_RISK = 0.05
INTERVAL_RISK = 0.025
"""On each side of the interval that is printed."""
_PAIRED_PASS_RISK = 0.01
"""Less than the interval's, because every further job is another chance to pass by luck."""
_CLOSE_PASS_RISK = 0.0025
"""For an estimate over the tolerance. A slow-down that noise has half hidden looks so, and few sound cells do."""
_FALSE_ALARM_RISK = 0.05
"""For the whole run, so it is shared among the cells."""
_EQUAL_PAIR_RISK = 0.0001
"""The same, that equal models are told apart. In a noisy cell, the tolerance alone does not keep that rare."""
_BETWEEN_RUNS_RISK = 0.0005
"""The same, between runs. Nothing else keeps false alarms rare there, because phones differ so widely."""

Reason = Literal["within", "slower", "past_limit", "no_drift", "suspected", "noisy", "few_blocks"]


class Jobs(NamedTuple):
    run: int
    kept: int
    """Without the outliers."""
    blocks: int | None = None
    """In all the kept jobs, where they are interleaved."""
    outliers_past_limit: int = 0


@dataclass(frozen=True)
class Schedule:
    """The thresholds and risks of one kind of comparison."""

    tolerance_percent: float
    limit_percent: float
    """The slow-down that a pass must rule out."""
    cells: int
    max_jobs: int
    pass_risk: float
    close_pass_risk: float
    """Takes the place of `pass_risk` where the estimate is over the tolerance."""
    equal_risk: float | None = None
    """A regression must also rule out no change at all, at this risk for the whole run."""
    checks_gains: bool = False
    """A clear gain in one job gets a second. A disturbed baseline looks like a gain, and may hide a slow-down."""
    is_between_runs: bool = False
    """The sides ran in different jobs, and so on different phones."""
    is_backstop: bool = False
    """A sharper comparison has been made, so this one blocks on signs of a slow-down but not on noise."""
    is_unchanged: bool = False
    """The baseline ran this very model, so only the device can have changed."""
    is_steady: bool = True
    """The device was neither throttled nor drifting."""

    @classmethod
    def paired(cls, settings: GateSettings, cells: int) -> Self:
        limit_percent = settings.detect_percent or settings.limit_percent
        return cls(
            settings.tolerance_percent,
            limit_percent,
            cells,
            MAX_PAIRED_JOBS,
            _PAIRED_PASS_RISK,
            _CLOSE_PASS_RISK,
            equal_risk=_EQUAL_PAIR_RISK,
            checks_gains=True,
        )

    @classmethod
    def between_runs(
        cls, settings: GateSettings, cells: int, *, steady: bool, is_backstop: bool, is_unchanged: bool
    ) -> Self:
        return cls(
            settings.tolerance_percent,
            settings.history_limit_percent,
            cells,
            JOBS_TO_BLOCK,
            INTERVAL_RISK,
            INTERVAL_RISK,
            is_between_runs=True,
            is_backstop=is_backstop,
            is_unchanged=is_unchanged,
            is_steady=steady,
        )

    def for_runs_apart(self) -> Self:
        """For a feature. Its jobs are long, and its models have taken turns with their baselines in their own cells."""
        return replace(self, max_jobs=JOBS_TO_BLOCK, is_backstop=True, checks_gains=False)

    @property
    def block_risk(self) -> float:
        """Never above the printed interval's, so that a blocked cell's interval always clears the tolerance."""
        return min(_FALSE_ALARM_RISK / self.cells, INTERVAL_RISK)

    def suspects(self, estimate: Estimate) -> bool:
        return estimate.low_percent(SUSPICION_RISK) > self.tolerance_percent

    def proves(self, estimate: Estimate) -> bool:
        if self.equal_risk and estimate.low_percent(self.equal_risk / self.cells) <= 0:
            return False
        return estimate.low_percent(self.block_risk) > self.tolerance_percent

    def least_proved(self, estimate: Estimate) -> float:
        """The logarithm of the least slow-down that `proves` would accept, at this estimate's noise."""
        over_zero = estimate.margin(self.equal_risk / self.cells) if self.equal_risk else 0
        return max(over_zero, to_log(self.tolerance_percent) + estimate.margin(self.block_risk))

    def doubts(self, estimate: Estimate) -> bool:
        """Whether the device is a likelier cause than the model, of a slow-down that would otherwise be proved."""
        if not self.is_between_runs:
            return False
        return not self.is_steady or estimate.low_percent(_BETWEEN_RUNS_RISK / self.cells) <= self.tolerance_percent

    def rules_out_limit(self, estimate: Estimate) -> bool:
        risk = self.close_pass_risk if estimate.percent > self.tolerance_percent else self.pass_risk
        return estimate.high_percent(risk) < self.limit_percent


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    reason: Reason
    more_jobs: int = 0


def decide(estimate: Estimate, jobs: Jobs, schedule: Schedule) -> Decision:
    # Outliers do not count: among many cells, two of one cell's first three jobs will be disturbed alike.
    lacking_jobs = max(0, JOBS_TO_BLOCK - jobs.kept)
    jobs_left = max(0, schedule.max_jobs - jobs.run)
    if not jobs_left:  # No job can take an outlier's place, and one that is itself far slower agrees with the rest.
        lacking_jobs = max(0, lacking_jobs - jobs.outliers_past_limit)
    is_suspected = schedule.suspects(estimate)
    is_proved = is_suspected and schedule.proves(estimate)
    is_past_limit = estimate.percent >= schedule.limit_percent

    if jobs.blocks is not None and jobs.blocks < MIN_BLOCKS:
        return Decision("inconclusive", "few_blocks", min(1, jobs_left))
    if is_proved and schedule.doubts(estimate):
        return Decision("inconclusive", "suspected", min(lacking_jobs, jobs_left))
    if is_proved and not lacking_jobs:
        return Decision("regression", "slower")
    # Stored and imported runs cannot be confirmed, so one job may block.
    if is_proved and is_past_limit and schedule.is_between_runs and schedule.is_steady:
        return Decision("regression", "past_limit", min(lacking_jobs, jobs_left))

    if schedule.rules_out_limit(estimate) and not (is_suspected and lacking_jobs):
        is_gain = schedule.checks_gains and estimate.high_percent(SUSPICION_RISK) < -schedule.tolerance_percent
        return Decision("pass", "within", 1 if is_gain and jobs.run == 1 else 0)
    # Noise alone does not block a model that a sharper comparison has passed, or that has not changed.
    is_looked_into = estimate.percent <= schedule.tolerance_percent or not jobs_left
    may_be_noisy = schedule.is_backstop or (schedule.is_unchanged and is_looked_into)
    if may_be_noisy and not (is_proved or is_past_limit):
        return Decision("pass", "no_drift")

    # Jobs that a regression will need anyway start together, which saves a wait in the farm's queue.
    wanted_jobs = lacking_jobs if is_proved else 1
    return Decision("inconclusive", "suspected" if is_suspected else "noisy", min(wanted_jobs, jobs_left))


def to_change(estimate: Estimate, baseline_ms: float, candidate_ms: float, jobs: int) -> Change:
    has_interval = estimate.freedom > 0
    return Change(
        percent=estimate.percent,
        low_percent=estimate.low_percent(INTERVAL_RISK) if has_interval else None,
        high_percent=estimate.high_percent(INTERVAL_RISK) if has_interval else None,
        baseline_ms=baseline_ms,
        candidate_ms=candidate_ms,
        jobs=jobs,
    )
