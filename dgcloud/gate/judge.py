"""Judges one cell. The gate's verdict and the history's baselines both come from here."""

from dataclasses import dataclass, replace

from dgcloud.gate.baselines import Baselines
from dgcloud.gate.checks.execution import is_measured
from dgcloud.gate.checks.findings import Evidence, Finding
from dgcloud.gate.checks.table import CHECKS, CheckSpec
from dgcloud.schema.acceptance import Acceptance
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.summary import CellSummary
from dgcloud.schema.verdict import Outcome, worst

Found = tuple[CheckSpec, Finding]


@dataclass(frozen=True)
class Judgement:
    findings: list[Found]
    acceptance: Acceptance | None = None
    """The one that is newer than a baseline, and so applied."""
    has_free_jobs: bool = False

    @property
    def outcome(self) -> Outcome:
        return worst(finding.outcome for _, finding in self.findings)

    @property
    def was_waived(self) -> bool:
        return any(finding.is_waived for _, finding in self.findings)

    @property
    def can_be_accepted(self) -> bool:
        """Whether an acceptance would leave nothing that blocks."""
        return all(check.acceptable for check, finding in self.findings if finding.outcome != "pass")

    @property
    def wants_jobs(self) -> bool:
        return any(finding.more_jobs for _, finding in self.findings)

    @property
    def goes_without_jobs(self) -> bool:
        """Whether no further job could change the cell's outcome. A free one may still settle a slow-down."""
        if self.has_free_jobs and any(finding.more_jobs and finding.is_suspected for _, finding in self.findings):
            return False
        settled = [finding for _, finding in self.findings if not finding.more_jobs]
        return any(finding.outcome in ("regression", "incomplete") for finding in settled)


def judge_cell(cell: CellSummary, baselines: Baselines, settings: GateSettings) -> Judgement:
    evidence = Evidence(cell, baselines, settings)
    has_figures, is_feature = is_measured(cell), cell.is_feature
    findings = []
    for check in CHECKS:
        if is_feature and check.topic == "outputs":
            continue  # Its models' own cells answer for those.
        if has_figures or not check.needs_figures:
            for finding in check.run(evidence):
                findings.append((check, finding))
    return with_acceptance(findings, cell, baselines)


def with_acceptance(findings: list[Found], cell: CellSummary, baselines: Baselines) -> Judgement:
    """Passes what the cell's acceptance covers: each acceptable finding against a baseline that is older."""
    acceptance = baselines.acceptance
    if acceptance is None:
        return Judgement(findings)
    if cell.match:
        is_first_older = cell.match.facts is None or acceptance.is_news_to(cell.match.facts.known_acceptance)
    else:
        is_first_older = all(baseline.is_older_than(acceptance) for baseline in baselines.compared[:1])

    kept = []
    applies = is_first_older and not cell.is_unchanged_since_base
    for check, finding in findings:
        is_older = finding.baseline.is_older_than(acceptance) if finding.baseline else is_first_older
        if check.acceptable and is_older:
            applies |= finding.outcome != "pass"
            finding = _waived(finding)
        kept.append((check, finding))
    return Judgement(kept, acceptance if applies else None)


def _waived(finding: Finding) -> Finding:
    if finding.outcome == "pass":
        return replace(finding, more_jobs=0)
    return replace(finding, outcome="pass", more_jobs=0, remedy="", is_waived=True)
