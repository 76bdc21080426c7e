"""What a cell's interleaved jobs come to, for its verdict and for the ledger alike.

The fixed rule looks after one job and after three. With `detect_percent`, the sequential rule looks after each.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from dgcloud.gate import pooling
from dgcloud.gate.rule import JOBS_TO_CONFIRM, SUSPICION_RISK, Rule
from dgcloud.gate.statistics import Estimate
from dgcloud.schema.samples import PairedJob
from dgcloud.schema.verdict import Outcome

MAX_SEQUENTIAL_JOBS = 12
_SEQUENTIAL_PASS_RISK = 0.01
"""Less than the fixed rule's, because every look is another chance to pass by luck."""


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    reason: str
    estimate: Estimate
    strays: set[int]
    """The jobs that were left out."""
    confirm: bool = False
    fell_short: bool = False
    """The sequential rule had all its jobs, and could neither blame the cell nor rule out `detect_percent`."""


def decide(jobs: Sequence[PairedJob], rule: Rule) -> Decision:
    strays = pooling.strays(jobs, rule)
    kept = [job for index, job in enumerate(jobs) if index not in strays]
    estimate = pooling.pool(kept, rule.job_bias)
    if rule.detect_percent is None:
        outcome = rule.outcome(estimate, len(jobs))
        confirm = outcome != "pass" and len(jobs) < JOBS_TO_CONFIRM
        return Decision(outcome, rule.reason(estimate, outcome), estimate, strays, confirm)

    if len(jobs) >= JOBS_TO_CONFIRM or _are_far_apart(jobs, rule):
        estimate = pooling.widened_to_scatter(estimate, kept)
    # Strays do not count: among many cells, two of one cell's first three jobs will stray alike.
    may_blame = len(kept) >= JOBS_TO_CONFIRM
    if may_blame and rule.blames(estimate):
        return Decision("regression", rule.reason(estimate, "regression"), estimate, strays)

    sought = f"the {rule.detect_percent:g}% of detect_percent"
    suspected = rule.suspects(estimate)
    # A suspicion gets its three jobs, as under the fixed rule, however far above it `detect_percent` lies.
    if estimate.high_percent(_SEQUENTIAL_PASS_RISK) < rule.detect_percent and (may_blame or not suspected):
        # A disturbance of the baseline alone looks like a gain, and may hide a slow-down.
        lone_gain = len(jobs) == 1 and estimate.high_percent(SUSPICION_RISK) < -rule.tolerance_percent
        return Decision("pass", f"under {sought}", estimate, strays, confirm=lone_gain)
    if len(jobs) < MAX_SEQUENTIAL_JOBS:
        reason = "a suspected slow-down" if suspected else f"too noisy to rule out {sought}"
        return Decision("inconclusive", reason, estimate, strays, confirm=True)
    outcome = rule.outcome(estimate, len(jobs))
    return Decision(outcome, rule.reason(estimate, outcome), estimate, strays, fell_short=True)


def _are_far_apart(jobs: Sequence[PairedJob], rule: Rule) -> bool:
    """Of two jobs, nothing tells which is the stray."""
    if len(jobs) != 2:
        return False
    first, second = jobs
    return abs(first.log_change - second.log_change) > pooling.stray_distance(jobs, rule)
