"""Whether a judged run may be a baseline for later ones."""

from dgcloud.gate.baselines import MIN_RUNS, Baseline, Baselines
from dgcloud.gate.cell_history import CellHistory, State
from dgcloud.gate.checks.findings import Evidence, Finding
from dgcloud.gate.checks.table import CheckSpec
from dgcloud.gate.judge import judge_cell
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.summary import CellSummary


def admit(history: CellHistory, cell: CellSummary, baselines: Baselines, settings: GateSettings) -> State:
    """Judges a run as the gate does, and notes in `history` what follows for the runs before it."""
    stored = baselines.stored
    assert stored is not None
    judgement = judge_cell(cell, baselines, settings)
    failed = [(check, finding) for check, finding in judgement.findings if finding.outcome == "regression"]
    failed = [(check, finding) for check, finding in failed if not _was_never_met(check, stored, settings)]
    is_new_version = stored.latest is not None and not cell.has_version_of(stored.latest)

    if cell.wrong:
        return "wrong"
    if failed and all(_may_be_noise(check, finding, cell, is_new_version) for check, finding in failed):
        return "suspect"
    if failed:
        is_the_cause = cell.pair is not None or is_new_version
        if is_the_cause and cell.model_sha256 and cell.version not in history.failed_versions:
            history.failed_versions.append(cell.version)
        return "wrong" if any(check.topic == "outputs" for check, _ in failed) else "rejected"
    if cell.status != "ok":
        return "admitted"

    times = [finding for check, finding in judgement.findings if check.topic == "time"]
    if any(finding.is_suspected and not finding.is_thin for finding in times):
        return "suspect"
    thin = [finding for finding in times if finding.is_thin]
    if thin and stored.failed_before:
        return "suspect"
    if is_new_version and any(finding.is_suspected for finding in thin):
        if not settings.has_latency_budget:
            return "suspect"
        history.supersede(cell)  # Its budget passed it, and two levels would only look like noise.
    if judgement.outcome == "pass" and not thin and cell.version in history.failed_versions:
        history.failed_versions.remove(cell.version)
    history.clear_suspects(cell)
    return "admitted"


def _was_never_met(check: CheckSpec, stored: Baseline, settings: GateSettings) -> bool:
    """A budget that no run has met says nothing of which runs are the sound ones."""
    if check.topic != "budget":
        return False
    for run in stored.comparable:
        if all(finding.outcome != "regression" for finding in check.run(Evidence(run, Baselines(), settings))):
            return False
    return True


def _may_be_noise(check: CheckSpec, finding: Finding, cell: CellSummary, is_new_version: bool) -> bool:
    """Until its scatter is known, one model file's peak may seem to grow. Rejecting that would hide the scatter."""
    if check.topic != "growth" or is_new_version or not cell.model_sha256 or finding.baseline is None:
        return False
    return finding.baseline.kind == "stored" and len(finding.baseline.comparable) < MIN_RUNS
