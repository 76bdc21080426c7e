"""Judges a cell by the `gate` of each device set that it ran for."""

from collections.abc import Sequence

from dgcloud.gate.baselines import Baselines
from dgcloud.gate.checks.findings import Finding
from dgcloud.gate.checks.table import CheckSpec
from dgcloud.gate.judge import Found, Judgement, judge_cell
from dgcloud.schema.policy import GatePolicy, GateSettings
from dgcloud.schema.summary import CellSummary
from dgcloud.schema.verdict import severity


def settings_of(cell: CellSummary, policy: GatePolicy) -> list[GateSettings]:
    """Lists all that the cell must meet. There is more than one only for a device that is in several sets."""
    return policy.on_sets(cell.model, policy.sets_of(cell.device, cell.device_sets, cell.setup.get("farm")))


def judge_on_sets(cell: CellSummary, baselines: Baselines, all_settings: Sequence[GateSettings]) -> Judgement:
    """Keeps each check's worst findings.

    Merging the settings would not do, because a threshold on the outputs replaces a check that the others may need.
    """
    judgements = [judge_cell(cell, baselines, settings) for settings in all_settings]
    if len(judgements) == 1:
        return judgements[0]
    worst = worst_by_identity([found for judgement in judgements for found in judgement.findings])
    kept: dict[object, Found] = {}
    for judgement in judgements:
        worst_here = worst_by_identity(judgement.findings)
        for check, finding in judgement.findings:
            key = identity(check, finding)
            if worst_here[key] == worst[key]:
                kept.setdefault((key, finding.message, finding.more_jobs, *finding.notes), (check, finding))
    acceptance = next((judgement.acceptance for judgement in judgements if judgement.acceptance), None)
    return Judgement(list(kept.values()), acceptance)


def identity(check: CheckSpec, finding: Finding) -> object:
    """Stands for what a finding is about, whatever settings it was judged by."""
    return finding.name or check.name, finding.row, finding.baseline.kind if finding.baseline else None


def worst_by_identity(findings: Sequence[Found]) -> dict[object, int]:
    """Gives the severity of the worst finding of each identity."""
    worst: dict[object, int] = {}
    for check, finding in findings:
        key = identity(check, finding)
        worst[key] = max(worst.get(key, 0), severity(finding.outcome))
    return worst
