"""Which comparisons of latency decide a cell, and which are too thin to count."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dgcloud.gate.evidence import MIN_RUNS, Reference
from dgcloud.gate.paired import compare_pairs
from dgcloud.gate.rule import Comparison, Rule
from dgcloud.gate.unpaired import Candidate, compare_runs
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.results import Result
from dgcloud.schema.samples import differences
from dgcloud.schema.verdict import Check

_SIGNED_METRICS = ("frameOverrunMs",)
"""Macrobenchmark's distance from a frame's deadline. The same frames' durations come with it, and are judged."""


@dataclass
class Latency:
    findings: list[Comparison] = field(default_factory=list)
    """The sharpest comparison first."""
    notes: list[str] = field(default_factory=list)

    @property
    def decisive(self) -> bool:
        return any(not finding.thin for finding in self.findings)


def judge_latency(
    result: Result,
    candidate: Candidate,
    references: Sequence[Reference],
    settings: GateSettings,
    *,
    cells: int,
    budgeted: bool,
    accepted: bool,
) -> Latency:
    """`budgeted`: the cell has an absolute budget. `accepted`: this very measurement is in the pinned baseline."""
    latency = Latency()
    if result.metric in _SIGNED_METRICS:
        latency.notes.append("Not compared, because a figure that may be negative has no ratio")
        return latency
    if result.pairs:
        latency.findings.append(compare_pairs(result, Rule(settings.tolerance_percent, settings.limit_percent, cells)))
    rule = Rule(settings.tolerance_percent, settings.history_limit_percent, cells)
    pinned = any(reference.source == "pinned" for reference in references)
    for reference in references:
        if reference.source == "pinned":
            _add_pinned(latency, candidate, reference, rule, budgeted=budgeted, accepted=accepted)
            continue
        finding = compare_runs(candidate, reference, rule)
        if reference.source == "named" or not finding.thin or not (pinned or budgeted):
            latency.findings.append(finding)
        elif not pinned:
            latency.notes.append(
                f"Only budgets were checked, with no baseline and under {MIN_RUNS} comparable earlier runs"
                + _changes(reference, candidate)
            )
    latency.notes += [note for finding in latency.findings for note in finding.notes]
    return latency


def _add_pinned(
    latency: Latency, candidate: Candidate, reference: Reference, rule: Rule, *, budgeted: bool, accepted: bool
) -> None:
    if accepted:
        check = Check(name="pinned_baseline", outcome="pass", message="This run was accepted as the baseline.")
        latency.findings.append(Comparison(check))
        return
    finding = compare_runs(candidate, reference, rule, backstop=latency.decisive)
    if not finding.thin:
        latency.findings.append(finding)
    elif finding.change is None and latency.decisive:
        latency.notes.append(
            f"Drift was not checked: the pinned baseline is not comparable{_changes(reference, candidate)}. "
            "Renew it with `dgcloud baseline accept`"
        )
    elif finding.change and finding.change.percent < rule.limit_percent and (latency.decisive or budgeted):
        latency.notes.append(
            f"Drift is under the {rule.limit_percent:g}% limit, but under {MIN_RUNS} runs are pinned or stored, "
            "so it has no interval"
        )
    else:
        latency.findings.append(finding)


def _changes(reference: Reference, candidate: Candidate) -> str:
    changed = differences(reference.samples[-1].setup, candidate.sample.setup) if reference.samples else []
    return f" ({'; '.join(changed)})" if changed else ""
