"""The gate's answer: what `gate --json` prints, and the `gate` key of results.json."""

from collections.abc import Iterable
from typing import Literal, get_args

from dgcloud.schema.base import Document
from dgcloud.schema.cells import TitledCell
from dgcloud.schema.work import Setting

Outcome = Literal["pass", "inconclusive", "incomplete", "regression"]
"""From best to worst. A broken budget or a wrong output is a `regression` too."""

Novelty = Literal["new", "known"]
"""A failure is known if the same workflow has met it since the cell last passed, and it is not clearly worse."""

_SEVERITIES = {outcome: place for place, outcome in enumerate(get_args(Outcome))}


def severity(outcome: Outcome) -> int:
    return _SEVERITIES[outcome]


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    return max(outcomes, key=severity, default="pass")


def newest(novelties: Iterable[Novelty | None]) -> Novelty | None:
    stated = set(novelties)
    return "new" if "new" in stated else "known" if "known" in stated else None


class RunMark(Document):
    """Names a stored run."""

    run_id: str
    created_at: str | None = None
    git_commit: str | None = None


class Change(Document):
    """The candidate's latency relative to the baseline's: +15 is 15% slower."""

    percent: float
    low_percent: float | None = None
    high_percent: float | None = None
    baseline_ms: float | None = None
    candidate_ms: float | None = None
    """With `baseline_ms`, the medians that were judged."""
    jobs: int = 1
    unchanged: bool = False
    """The two sides are identical, so nothing was interleaved and the change is zero."""


class BudgetUse(Document):
    """A figure beside its budget."""

    key: str
    """Such as `max_median_ms`."""
    bound: float
    value: float
    margin_percent: float
    """What is left, as a share of the bound. Negative where the budget is broken."""


class Check(Document):
    name: str
    """Such as `latency`, `memory_growth`, `accuracy`, `backend` or `measured`."""
    outcome: Outcome
    message: str
    accepted: bool = False
    """It passes only because the model was accepted."""
    budget: BudgetUse | None = None
    failure: Novelty | None = None
    """Null for a pass."""
    since: RunMark | None = None
    """The earlier run from which it has not passed."""
    is_worse: bool = False
    """It is new because it is clearly worse than it was."""


class CellVerdict(TitledCell):
    outcome: Outcome
    failure: Novelty | None = None
    """`new` if any of its checks is."""
    change: Change | None = None
    checks: list[Check] = []
    confirm: bool = False
    """More jobs on this device would settle it, or would check a gain that rests on one job."""
    more_jobs: int = 0
    """How many of them to start now."""
    accepted: str | None = None
    """The reason, where an acceptance applied."""
    is_new: bool = False
    """The model is new, so it has no baseline."""
    detectable_percent: float | None = None
    """In an A/A run, the smallest change that the gate would catch here."""
    job_bias_percent: float | None = None
    """In paired mode, the bias of a whole job that was allowed for, as a standard deviation."""


class RuleChange(Document):
    """One way in which a branch loosens what judges it."""

    key: str
    """Such as `gate.tolerance_percent` or `models.detector.outputs.boxes.file`."""
    before: Setting
    after: Setting
    """Null for a key that is not set."""


class Verdict(Document):
    format: int = 1
    outcome: Outcome
    failure: Novelty | None = None
    """`known` if all that blocks is. Null for a pass."""
    summary: str
    cells: list[CellVerdict]
    checks: list[Check] = []
    """The faults of the whole run that no cell shows."""
    notes: list[str] = []
    rule_changes: list[RuleChange] = []
    accept_command: str | None = None
    """Accepts the blocked changes that can be accepted."""
