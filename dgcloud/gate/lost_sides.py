"""Spares `compare --gate` the confirming jobs for a side that has plainly lost."""

from collections.abc import Sequence
from dataclasses import replace

from dgcloud.gate import wording
from dgcloud.gate.checks.findings import Finding
from dgcloud.gate.contenders import PLAIN_LEAD_PERCENT
from dgcloud.gate.judge import Judgement
from dgcloud.gate.statistics import to_log
from dgcloud.schema.comparison import ComparedSide
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.summary import CellSummary

_UNSETTLED = "It cannot win, so no further job was paid for. For a verdict, compare it with the reference alone."


def without_needless_jobs(
    judgement: Judgement, cell: CellSummary, sides: Sequence[ComparedSide], all_settings: Sequence[GateSettings]
) -> Judgement:
    """Fails a side that is far slower than the reference at once. One that lost to another side stays undecided."""
    plain_percent = max(PLAIN_LEAD_PERCENT, min(settings.limit_percent for settings in all_settings))
    has_lost = any(side.lost and side.key == cell.key for side in sides)
    is_free = cell.setup.get("farm") == "host"
    is_self = cell.pair is not None and cell.pair.is_self  # Then the device is at fault.
    findings = []
    for check, finding in judgement.findings:
        if finding.more_jobs and _is_slower_by(finding, plain_percent) and not is_self:
            finding = _failed(finding, plain_percent)
        elif finding.more_jobs and _has_plainly_won(finding):
            finding = replace(finding, more_jobs=0)
        elif finding.more_jobs and has_lost and not is_free:
            finding = replace(finding, more_jobs=0, remedy=_UNSETTLED if finding.outcome != "pass" else "")
        findings.append((check, finding))
    return replace(judgement, findings=findings)


def _is_slower_by(finding: Finding, percent: float) -> bool:
    low_percent = finding.change.low_percent if finding.change else None
    return finding.is_suspected and low_percent is not None and low_percent > percent


def _has_plainly_won(finding: Finding) -> bool:
    """Whether it is the reference that has lost."""
    high_percent = finding.change.high_percent if finding.change else None
    return finding.outcome == "pass" and high_percent is not None and -to_log(high_percent) > to_log(PLAIN_LEAD_PERCENT)


def _failed(finding: Finding, plain_percent: float) -> Finding:
    assert finding.change
    message = (
        f"{wording.interval(finding.change)} against the reference, "
        f"which is clearly over {plain_percent:g}% and needs no confirming."
    )
    return replace(finding, outcome="regression", message=message, remedy="", more_jobs=0, is_suspected=False)
