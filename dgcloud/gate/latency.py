"""Which comparisons of latency decide a cell, and which are too thin to count."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dgcloud.gate.checks import has_latency_budget
from dgcloud.gate.job_bias import BiasRecord
from dgcloud.gate.paired import compare_pairs, paired_rule
from dgcloud.gate.reference import MIN_RUNS, Reference
from dgcloud.gate.rule import Comparison, Rule
from dgcloud.gate.unpaired import Candidate, compare_runs
from dgcloud.gate.wording import some
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.results import Result
from dgcloud.schema.samples import differences
from dgcloud.schema.verdict import Change, Check


@dataclass
class LatencyJudgement:
    candidate: Candidate
    settings: GateSettings
    cells: int
    comparisons: list[Comparison] = field(default_factory=list)
    """The sharpest first."""
    notes: list[str] = field(default_factory=list)
    _sought_baseline: bool = False

    def add_own_baseline(self, result: Result, biases: BiasRecord) -> None:
        match = result.baseline
        self._sought_baseline = match is not None
        if result.pairs or (match and match.state == "paired"):
            self._add(compare_pairs(result, paired_rule(self.settings, self.cells, self.candidate.sample, biases)))
        elif match and match.state == "unchanged":
            message = f"Unchanged since {match.revision}: the same file, inputs, scenario and library."
            self._add(Comparison(Check(name="latency", outcome="pass", message=message), unchanged(result)))
        elif match and match.state == "reference":
            self._add(Comparison(Check(name="latency", outcome="pass", message="The others are held against it.")))
        elif match and match.state == "not_comparable":
            check = Check(name="latency", outcome="inconclusive", message=f"Not compared. {match.reason}")
            self._add(Comparison(check, thin=True))

    def add_runs(self, references: Sequence[Reference], *, accepted: bool, replaced: Sequence[str]) -> None:
        """`accepted`: this very measurement is pinned. `replaced`: the cases that vanished as this one appeared."""
        pinned = any(reference.origin == "pinned" for reference in references)
        for reference in references:
            if reference.origin == "pinned":
                self._add_pin(reference, accepted=accepted)
                continue
            comparison = compare_runs(self.candidate, reference, self._rule, remedies=self._remedies(replaced))
            if reference.origin == "named" or not comparison.thin:
                self._add(comparison)
            elif not pinned:
                self._add_thin_history(comparison, reference, replaced)

    @property
    def wants_jobs(self) -> bool:
        """The sequential rule's may be many, so they end once another comparison has blamed the cell for good."""
        blamed = any(each.check.outcome == "regression" and not each.confirm for each in self.comparisons)
        return any(each.confirm and not (blamed and each.is_sequential) for each in self.comparisons)

    @property
    def _rule(self) -> Rule:
        return Rule(self.settings.tolerance_percent, self.settings.history_limit_percent, self.cells)

    def _remedies(self, replaced: Sequence[str]) -> list[str]:
        """For thin history: only those that have not been tried, and that would help."""
        remedies = [] if self._sought_baseline else ["a baseline model (--against REF)"]
        if not (replaced or has_latency_budget(self.settings)):
            remedies.append("max_median_ms in [gate]")
        return remedies

    def _add(self, comparison: Comparison) -> None:
        self.comparisons.append(comparison)
        self.notes += comparison.notes

    def _add_thin_history(self, comparison: Comparison, reference: Reference, replaced: Sequence[str]) -> None:
        """A budget stands in for history that was never there, and not for history that a change has cut off."""
        if replaced:
            comparison.check.message += (
                f" It has taken the place of {some(replaced)}, so a budget alone cannot pass it."
                " If that is intended, run `dgcloud baseline accept`."
            )
        cut_off = replaced or reference.rejected_before or reference.work_changes(self.candidate.sample)
        if cut_off or not has_latency_budget(self.settings):
            self._add(comparison)
        else:
            self.notes.append(
                f"Only budgets were checked, with no baseline and under {MIN_RUNS} comparable earlier runs"
                + self._setup_changes(reference)
            )

    def _add_pin(self, reference: Reference, *, accepted: bool) -> None:
        if accepted:
            check = Check(name="pinned_baseline", outcome="pass", message="This run was accepted as the baseline.")
            self._add(Comparison(check))
            return
        decided = any(not comparison.thin for comparison in self.comparisons)
        comparison = compare_runs(self.candidate, reference, self._rule, backstop=decided)
        change, limit_percent = comparison.change, self._rule.limit_percent
        if not comparison.thin or reference.work_changes(self.candidate.sample):
            self._add(comparison)
        elif change is None and decided:
            self.notes.append(
                f"Drift was not checked: the pinned baseline is not comparable{self._setup_changes(reference)}. "
                "Renew it with `dgcloud baseline accept`"
            )
        elif change and change.percent < limit_percent and (decided or has_latency_budget(self.settings)):
            self.notes += comparison.notes
            self.notes.append(
                f"Drift is under the {limit_percent:g}% limit, but under {MIN_RUNS} runs are pinned or stored, "
                "so it has no interval"
            )
        else:
            self._add(comparison)

    def _setup_changes(self, reference: Reference) -> str:
        changes = differences(reference.samples[-1].setup, self.candidate.sample.setup) if reference.samples else []
        return f" ({'; '.join(changes)})" if changes else ""


def unjudged_change(result: Result) -> Change | None:
    """Against the interleaved baseline, where no verdict was asked for."""
    if not result.pairs:
        return None
    defaults = GateSettings()
    return compare_pairs(result, Rule(defaults.tolerance_percent, defaults.limit_percent, cells=1)).change


def unchanged(result: Result) -> Change:
    median_ms = result.latency_ms.median if result.latency_ms else None
    return Change(
        percent=0, low_percent=0, high_percent=0, baseline_ms=median_ms, candidate_ms=median_ms, unchanged=True
    )
