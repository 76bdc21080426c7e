"""Which comparisons of a time decide a cell, and what stands in for one that has too few runs."""

from collections.abc import Iterator
from dataclasses import replace

from dgcloud.gate.baselines import MIN_RUNS, Baseline
from dgcloud.gate.checks.findings import Evidence, Finding
from dgcloud.gate.checks.paired import against_model
from dgcloud.gate.checks.runs import against_runs
from dgcloud.schema.metrics import MEDIAN, Metric
from dgcloud.schema.summary import differences


def compare_time(metric: Metric, evidence: Evidence) -> Iterator[Finding]:
    """Compares one time with each baseline, the sharpest first."""
    if metric is not MEDIAN and metric.name not in evidence.cell.series:
        return
    findings = []
    if own := against_model(evidence, metric):
        findings.append(own)
        findings += _history_meanwhile(evidence, metric, own)
    for baseline in evidence.baselines.compared:
        is_decided = any(not finding.is_thin for finding in findings)
        if baseline.kind == "pinned":
            findings.append(_against_pin(evidence, metric, baseline, is_decided=is_decided))
        elif baseline.kind == "named":
            findings.append(against_runs(evidence, metric, baseline))
        elif baseline.kind == "stored":
            findings += _against_history(evidence, metric, baseline)
    for finding in findings:
        finding.row = metric.row
        yield finding


def compare_secondary(metric: Metric, evidence: Evidence) -> Iterator[Finding]:
    """Compares a time that only some cells have, and that is there to catch what the median misses."""
    series = evidence.cell.series_of(metric)
    findings = []
    if series.pairs and (own := against_model(evidence, metric)):
        findings.append(own)
    for baseline in evidence.baselines.compared:
        if series.values and baseline.kind != "paired" and not evidence.is_unchanged_from(baseline):
            findings.append(against_runs(evidence, metric, baseline, is_backstop=True))
    for finding in findings:
        if finding.is_suspected or not finding.is_thin:
            message = f"The {metric.title}: {finding.message}" if finding.baseline is None else finding.message
            yield replace(finding, name="", message=message, change=None, detectable_percent=None, notes=())


def finer_limit(evidence: Evidence) -> Iterator[Finding]:
    if evidence.settings.detect_percent:
        yield from evidence.needing_a_baseline_model("detect_percent")


def _history_meanwhile(evidence: Evidence, metric: Metric, own: Finding) -> Iterator[Finding]:
    """Lets the stored runs block a cell whose pair still waits for its jobs, where no baseline was asked for."""
    match = evidence.cell.match
    if match and match.chosen and own.is_suspected and own.more_jobs:
        finding = against_runs(evidence, metric, evidence.baselines.stored)
        if finding.outcome == "regression":
            yield replace(finding, more_jobs=own.more_jobs)


def _against_history(evidence: Evidence, metric: Metric, history: Baseline) -> Iterator[Finding]:
    cell, baselines = evidence.cell, evidence.baselines
    if baselines.is_new and not history.runs:
        yield Finding("pass", "It is new in the suite, so it has no baseline.", "history", is_thin=True)
        return
    finding = against_runs(evidence, metric, history)
    if not finding.is_thin:
        yield finding
        return
    is_changed = bool(baselines.replaced) or (history.latest is not None and cell.is_changed_since(history.latest))
    is_changed |= cell.has_unproved_baseline
    has_pin = any(baseline.kind == "pinned" for baseline in baselines.compared)
    if finding.is_suspected and (is_changed or not has_pin):
        yield finding
    elif has_pin:
        return
    elif baselines.has_passed and not is_changed:
        yield _passed(finding, f"It has not changed since it last passed{_why_thin(evidence, history, finding)}.")
    elif evidence.settings.has_latency_budget(cell.kind) and not is_changed:
        note = f"Only budgets were checked, with no baseline and under {MIN_RUNS} comparable earlier runs"
        yield Finding("pass", "", is_thin=True, notes=[note + _setup_changes(evidence, history)])
    else:
        yield finding


def _against_pin(evidence: Evidence, metric: Metric, pin: Baseline, *, is_decided: bool) -> Finding:
    cell = evidence.cell
    if evidence.baselines.is_pinned:
        return Finding("pass", "This run was accepted as the baseline.", "pinned_baseline")
    finding = against_runs(evidence, metric, pin, is_backstop=is_decided)
    if not finding.is_thin or finding.is_suspected:
        return finding
    if evidence.is_unchanged_from(pin):
        return _passed(finding, f"It is the same model as in {pin.title}{_why_thin(evidence, pin, finding)}.")
    has_budget = evidence.settings.has_latency_budget(cell.kind)
    has_budget_instead = has_budget and not cell.is_changed_since(pin.runs[-1])
    if finding.change and (is_decided or has_budget_instead or evidence.is_known_unchanged):
        limit = f"{evidence.settings.history_limit_percent:g}%"
        return _passed(finding, f"{finding.change.percent:+z.1f}% against {pin.title}, under the {limit} limit.")
    if is_decided and _is_only_measured_otherwise(evidence, pin):
        note = f"Its time was not compared with {pin.title}, which was measured in another way or was unsteady"
        return Finding.note(f"{note}. Renew it with `dgcloud baseline accept`")
    return finding


def _passed(thin: Finding, message: str) -> Finding:
    return replace(thin, outcome="pass", message=message, remedy="")


def _is_only_measured_otherwise(evidence: Evidence, pin: Baseline) -> bool:
    """Whether nothing but dgcloud's way of measuring sets the pin apart, for which no model should be blocked."""
    cell, pinned = evidence.cell, pin.runs[-1]
    setup = {key: value for key, value in pinned.setup.items() if key != "harness_version"}
    return not differences(setup, cell.setup) and not cell.work_changes_since(pinned)


def _why_thin(evidence: Evidence, baseline: Baseline, thin: Finding) -> str:
    if thin.change:
        return f", and measured {thin.change.percent:+z.1f}% against it"
    return f", and no earlier time is comparable{_setup_changes(evidence, baseline)}"


def _setup_changes(evidence: Evidence, baseline: Baseline) -> str:
    changes = differences(baseline.runs[-1].setup, evidence.cell.setup) if baseline.runs else []
    return f" ({'; '.join(changes)})" if changes else ""
