"""Which comparisons of a time decide a cell, and which are too thin to count."""

from collections.abc import Iterator

from dgcloud.gate import wording
from dgcloud.gate.baselines import MIN_RUNS, Baseline
from dgcloud.gate.checks.findings import Evidence, Finding
from dgcloud.gate.checks.paired import against_model
from dgcloud.gate.checks.runs import against_runs
from dgcloud.schema.metrics import MEDIAN, Metric
from dgcloud.schema.summary import CellSummary, differences


def compare_time(metric: Metric, evidence: Evidence) -> Iterator[Finding]:
    """Compares one time with each baseline, the sharpest first."""
    if metric is not MEDIAN and metric.name not in evidence.cell.series:
        return
    findings = []
    if own := against_model(evidence, metric):
        findings.append(own)
    elif evidence.settings.detect_percent:
        yield Finding.note("detect_percent was not checked, for want of a baseline model")
    for baseline in evidence.baselines.compared:
        is_decided = any(finding.message and not finding.is_thin for finding in findings)
        if baseline.kind == "pinned":
            findings.append(_against_pin(evidence, metric, baseline, is_decided=is_decided))
        elif baseline.kind == "named":
            findings.append(against_runs(evidence, metric, baseline))
        elif baseline.kind == "stored":
            findings.append(_against_history(evidence, metric, baseline))
    for finding in findings:
        finding.row = metric.row
        yield finding


def _against_history(evidence: Evidence, metric: Metric, history: Baseline) -> Finding:
    finding = against_runs(evidence, metric, history)
    if not finding.is_thin:
        return finding
    if any(baseline.kind == "pinned" for baseline in evidence.baselines.compared):
        return Finding("pass", "")
    if replaced := evidence.baselines.replaced:
        finding.message += (
            f" It has taken the place of {wording.some(replaced)}, so a budget alone cannot pass it."
            " If that is intended, run `dgcloud baseline accept`."
        )
    # A budget stands in for history that was never there, and not for history that a change has cut off.
    is_cut_off = replaced or history.failed_before or history.work_changes(evidence.cell)
    if is_cut_off or not evidence.settings.has_latency_budget:
        return finding
    changes = _setup_changes(evidence.cell, history)
    waived = Finding.note(
        f"Only budgets were checked, with no baseline and under {MIN_RUNS} comparable earlier runs{changes}"
    )
    waived.is_thin, waived.is_suspected = True, finding.is_suspected
    return waived


def _against_pin(evidence: Evidence, metric: Metric, pin: Baseline, *, is_decided: bool) -> Finding:
    if evidence.baselines.is_pinned:
        return Finding("pass", "This run was accepted as the baseline.", "pinned_baseline")
    finding = against_runs(evidence, metric, pin, is_backstop=is_decided)
    if not finding.is_thin or pin.work_changes(evidence.cell):
        return finding
    if finding.change is None and is_decided:
        return Finding.note(
            f"Drift was not checked: the pinned baseline is not comparable{_setup_changes(evidence.cell, pin)}. "
            "Renew it with `dgcloud baseline accept`"
        )
    if finding.change and not finding.is_suspected and (is_decided or evidence.settings.has_latency_budget):
        note = (
            f"Drift is under the {evidence.settings.history_limit_percent:g}% limit, "
            f"but under {MIN_RUNS} runs are pinned or stored, so it has no interval"
        )
        return Finding("pass", "", notes=[*finding.notes, note])
    return finding


def _setup_changes(cell: CellSummary, baseline: Baseline) -> str:
    changes = differences(baseline.runs[-1].setup, cell.setup) if baseline.runs else []
    return f" ({'; '.join(changes)})" if changes else ""
