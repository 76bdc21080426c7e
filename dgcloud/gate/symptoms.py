"""What is wrong with one cell in one run, check by check, and whether that is clearly worse than before."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple, Self

from dgcloud.gate import wording
from dgcloud.gate.checks.figures import allowance
from dgcloud.gate.checks.findings import Finding
from dgcloud.gate.checks.table import CheckSpec
from dgcloud.gate.judge import Judgement
from dgcloud.gate.statistics import to_log
from dgcloud.schema.base import Document
from dgcloud.schema.metrics import Growth, Metric
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.summary import CellSummary, RunSummary
from dgcloud.schema.verdict import Outcome, severity

_DEEPEST_FALL_PERCENT = -99
"""An interval of a figure that may be negative can reach below -100%, which has no logarithm."""


class CheckKey(NamedTuple):
    """A time has one, whichever baseline it fails against."""

    check: str
    row: str | None = None


MEASURED = CheckKey("measured")


class Extent(Document):
    """How bad a failure was in one run."""

    outcome: Outcome
    change_percent: float | None = None
    value: float | None = None
    """The figure that the check is about, where it has one."""
    is_lost: bool = False
    """The cell is missing, which says nothing of the model."""


@dataclass(frozen=True)
class Symptom:
    message: str
    extent: Extent
    metric: Metric | None = None
    low_percent: float | None = None
    """The least change that its interval allows."""

    @classmethod
    def missing(cls, message: str) -> Self:
        return cls(message, Extent(outcome="incomplete", is_lost=True))

    def is_clearly_worse(self, before: Extent, cell: CellSummary | None, settings: GateSettings) -> bool:
        """Whether the outcome is graver, or the figure has moved by as much again as the gate allows it."""
        if severity(self.extent.outcome) > severity(before.outcome):
            return True
        if before.is_lost and not self.extent.is_lost:  # Else an outage's alert would stand for a later crash.
            return True
        if cell is None:
            return False
        if self.low_percent is not None and before.change_percent is not None:
            now, then = (max(each, _DEEPEST_FALL_PERCENT) for each in (self.low_percent, before.change_percent))
            return to_log(now) - to_log(then) > to_log(settings.limit_percent)
        metric, value = self.metric, self.extent.value
        if metric is None or value is None or before.value is None or not metric.is_worse(value, than=before.value):
            return False
        moved = abs(value - before.value)
        if isinstance(metric.compared, Growth):
            return moved > allowance([before.value], before.value, metric.compared, settings)
        return cell.steady and moved > (metric.span or abs(before.value)) * settings.history_limit_percent / 100


def symptoms_of(cell: CellSummary, judgement: Judgement) -> dict[CheckKey, Symptom]:
    failed = defaultdict(list)
    for check, finding in judgement.findings:
        if finding.outcome != "pass":
            failed[CheckKey(check.name, finding.row)].append((check, finding))
    return {key: _symptom(cell, *max(found, key=lambda pair: _gravity(pair[1]))) for key, found in failed.items()}


def symptoms_of_run(run: RunSummary) -> dict[CheckKey, Symptom]:
    """Its faults are told apart by kind and device, because a message may name the night's job."""
    symptoms = {}
    for fault in run.faults:
        key = CheckKey("complete", f"{fault.kind} on {fault.device}" if fault.device else fault.kind)
        message = wording.incomplete_run(fault, run)
        symptoms[key] = Symptom(message, Extent(outcome="incomplete"))
    return symptoms


def _gravity(finding: Finding) -> tuple[int, float]:
    return severity(finding.outcome), finding.change.percent if finding.change else 0


def _symptom(cell: CellSummary, check: CheckSpec, finding: Finding) -> Symptom:
    values = cell.series_of(check.metric).values if check.metric else []
    extent = Extent(outcome=finding.outcome, value=median(values) if values else None, is_lost=cell.status == "missing")
    low_percent = None
    if change := finding.change:
        extent.change_percent, low_percent = change.percent, change.low_percent
    return Symptom(finding.message, extent, check.metric, low_percent)
