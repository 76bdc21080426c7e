"""Judges one cell. The gate's verdict and the history's baselines both come from here."""

from dataclasses import dataclass

from dgcloud.gate.baselines import Baselines
from dgcloud.gate.checks.execution import is_measured
from dgcloud.gate.checks.findings import Evidence, Finding
from dgcloud.gate.checks.table import CHECKS, CheckSpec
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.summary import CellSummary
from dgcloud.schema.verdict import Outcome, worst


@dataclass(frozen=True)
class Judgement:
    findings: list[tuple[CheckSpec, Finding]]

    @property
    def outcome(self) -> Outcome:
        return worst(finding.outcome for _, finding in self.findings)

    @property
    def wants_jobs(self) -> bool:
        return any(finding.more_jobs for _, finding in self.findings)

    @property
    def is_blocked_for_good(self) -> bool:
        """Whether the cell fails a check that no further job could settle, so that none is worth paying for."""
        for check, finding in self.findings:
            if finding.outcome == "pass" or finding.more_jobs:
                continue
            if check.topic != "time" or finding.outcome == "regression":
                return True
        return False


def judge_cell(cell: CellSummary, baselines: Baselines, settings: GateSettings) -> Judgement:
    evidence = Evidence(cell, baselines, settings)
    has_figures = is_measured(cell)
    findings = []
    for check in CHECKS:
        if has_figures or not check.needs_figures:
            findings += [(check, finding) for finding in check.run(evidence)]
    return Judgement(findings)
