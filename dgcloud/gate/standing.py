"""One cell's earlier runs, and the standing that each earns: whether it may be a baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

from dgcloud.gate import checks, outputs
from dgcloud.gate.decision import decide
from dgcloud.gate.job_bias import BiasRecord
from dgcloud.gate.paired import paired_rule
from dgcloud.gate.reference import MIN_RUNS, WINDOW_RUNS, Origin, Reference, alike, window
from dgcloud.gate.rule import JOBS_TO_CONFIRM, Rule
from dgcloud.gate.unpaired import Candidate, compare_runs, is_far_faster, is_plainly_level, sessions_of
from dgcloud.schema.base import Document
from dgcloud.schema.cells import CellKey
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.samples import Sample

Standing = Literal["admitted", "superseded", "suspect", "rejected", "wrong"]
"""`superseded`: from before an acceptance or a new level. `suspect`: admitted if the next run like it is sound."""

_KEPT_RUNS = WINDOW_RUNS + MIN_RUNS
"""Of each kind: a full window before the first runs of a new model file."""
_REASONS: dict[Standing, str] = {
    "suspect": "a slow-down that was neither cleared nor accepted",
    "rejected": "figures that fail the gate",
    "wrong": "wrong outputs",
}
"""The standings that hold a run out, the worst last."""


class Entry(Document):
    sample: Sample
    standing: Standing


class CellLedger(Document):
    key: CellKey
    entries: list[Entry] = []
    """Oldest first."""
    rejected_subjects: list[dict[str, str]] = []

    def reference(self, origin: Origin, candidate: Sample) -> Reference:
        others = [entry for entry in self.entries if not entry.sample.is_copy_of(candidate)]
        admitted = [entry.sample for entry in others if entry.standing == "admitted"]
        held_out = [
            _REASONS[entry.standing]
            for entry in others[-WINDOW_RUNS:]
            if entry.standing in _REASONS and entry.sample.is_like(candidate)
        ]
        samples = admitted if origin == "named" else window(admitted, candidate)
        return Reference(origin, samples, held_out, rejected_before=candidate.subject in self.rejected_subjects)

    def ends_with(self, sample: Sample) -> bool:
        latest = self.entries[-1].sample
        return latest.work is not None and latest.subject == sample.subject and latest.is_like(sample)

    def candidate(self, sample: Sample, namesakes: Sequence[Sample]) -> Candidate:
        """`namesakes` are the samples of its run that have its key, itself among them."""
        others = [entry for entry in self.entries if entry.standing != "wrong" and not entry.sample.is_copy_of(sample)]
        return Candidate(sample, sessions_of(sample, namesakes), alike((entry.sample for entry in others), sample))


def hold_out_together(rows: Sequence[Entry]) -> None:
    """A generation's rows are one model's. Its gain in one is no baseline if it failed in another."""
    standings = {row.standing for row in rows}
    worst = next((standing for standing in reversed(_REASONS) if standing in standings), None)
    for row in rows:
        if worst and row.standing == "admitted":
            row.standing = worst


def follow_improvement(entries: list[Entry], settings: GateSettings) -> None:
    """A clear gain is the new baseline at once, so that losing it again fails. By chance alone, it takes three runs."""
    newest = entries[-1].sample
    if entries[-1].standing != "admitted" or newest.status != "ok":
        return
    admitted = [entry for entry in entries if entry.standing == "admitted" and entry.sample.status == "ok"]
    admitted = [entry for entry in admitted if entry.sample.is_like(newest)]
    is_new_subject = len(admitted) > 1 and not newest.has_subject_of(admitted[-2].sample)
    count = 1 if is_new_subject else JOBS_TO_CONFIRM
    older, latest = admitted[:-count], admitted[-count:]
    if len(older) < (1 if is_new_subject else MIN_RUNS):
        return
    before = [entry.sample for entry in older[-WINDOW_RUNS:]]
    if all(_outdoes(entry.sample, before, settings) for entry in reversed(latest)):
        for entry in older:
            entry.standing = "superseded"


def _outdoes(sample: Sample, before: Sequence[Sample], settings: GateSettings) -> bool:
    return is_far_faster(sample, before, settings.history_limit_percent) or checks.shrank(sample, before, settings)


def forget_oldest(entries: list[Entry]) -> None:
    """Only runs of the newest one's kind make way, so no number of bad runs pushes out a good one."""
    newest = entries[-1]
    kind = (newest.standing, newest.sample.status, newest.sample.steady)
    same_kind = [
        place
        for place, entry in enumerate(entries)
        if (entry.standing, entry.sample.status, entry.sample.steady) == kind and entry.sample.is_like(newest.sample)
    ]
    if len(same_kind) > _KEPT_RUNS:
        del entries[same_kind[0]]


@dataclass
class Trial:
    """One sample of an earlier run, judged as the gate would have judged it."""

    cell: CellLedger
    sample: Sample
    namesakes: Sequence[Sample]
    settings: GateSettings
    cells: int
    biases: BiasRecord

    def standing(self) -> Standing:
        sample = self.sample
        reference = self.cell.reference("stored", sample)
        if sample.status != "ok":
            lost = sample.status == "unsupported" and checks.usually_measured(reference)
            return "rejected" if lost else "admitted"
        if sample.wrong:
            return "wrong"
        if self._has_bad_outputs(reference):
            self._remember_subject(reference)
            return "wrong"
        if self._broke_a_budget(reference):
            return "rejected"
        if self._may_be_memory_noise(reference):
            return "suspect"
        standing = "rejected" if self._failed_beside_latency(reference) else self._by_latency(reference)
        if standing == "rejected":
            self._remember_subject(reference)
        return standing

    def _has_bad_outputs(self, reference: Reference) -> bool:
        sample, settings = self.sample, self.settings
        paired_varies = outputs.COLLAPSE in sample.blamed_for
        judged = [
            *outputs.collapse(sample, paired_varies, [reference], settings),
            *outputs.thresholds(sample.agreement, settings),
        ]
        return outputs.TOP1_DROP in sample.blamed_for or any(check.outcome == "regression" for check in judged)

    def _broke_a_budget(self, reference: Reference) -> bool:
        """A budget that no run has met says nothing of which runs are the sound ones."""
        broken = checks.broken_budgets(self.sample, self.settings)
        if not broken:
            return False
        return any(not broken <= checks.broken_budgets(other, self.settings) for other in reference.like(self.sample))

    def _may_be_memory_noise(self, reference: Reference) -> bool:
        """Until its scatter is known, one model file's peak may seem to grow. Rejecting that would hide the scatter."""
        sample, baseline = self.sample, reference.like(self.sample)
        if not 0 < len(baseline) < MIN_RUNS or "model_sha256" not in sample.subject or self._is_new_subject(reference):
            return False
        return any(check.outcome == "regression" for check in checks.growth(sample, reference, self.settings))

    def _failed_beside_latency(self, reference: Reference) -> bool:
        sample = self.sample
        if checks.COMPARISONS.intersection(sample.blamed_for) or checks.lost_backend(sample, [reference]):
            return True
        growth = [*checks.growth(sample, reference, self.settings), *checks.paired_growth(sample, self.settings)]
        return any(check.outcome == "regression" for check in growth)

    def _by_latency(self, reference: Reference) -> Standing:
        sample, settings = self.sample, self.settings
        if sample.paired:
            rule = paired_rule(settings, self.cells, sample, self.biases)
            decision = decide(sample.paired.jobs, rule)
            if decision.outcome == "regression":
                return "rejected"
            if decision.outcome != "pass" and rule.suspects(decision.estimate):
                return "suspect"
        rule = Rule(settings.tolerance_percent, settings.history_limit_percent, self.cells)
        if is_plainly_level(sample, reference, rule):
            return self._cleared()
        comparison = compare_runs(self.cell.candidate(sample, self.namesakes), reference, rule)
        past_limit = comparison.change is not None and comparison.change.percent >= rule.limit_percent
        if comparison.thin:
            return self._with_thin_history(reference, past_limit=past_limit)
        if comparison.check.outcome == "pass":
            return self._cleared()
        if comparison.check.outcome == "regression":
            return "rejected"
        return "suspect" if comparison.suspected or past_limit else self._cleared(passed=False)

    def _with_thin_history(self, reference: Reference, *, past_limit: bool) -> Standing:
        """With no measure of the noise, only another model file or library can be suspected."""
        if reference.rejected_before:
            return "suspect"
        if past_limit and self._is_new_subject(reference):
            if not checks.has_latency_budget(self.settings):
                return "suspect"
            for entry in self.cell.entries:  # Its budget passed it, and two levels would only look like noise.
                if entry.standing == "admitted" and entry.sample.is_like(self.sample):
                    entry.standing = "superseded"
        return self._cleared(passed=False)

    def _cleared(self, *, passed: bool = True) -> Standing:
        """What looked slow before this run was noise, and leaving it out would make the device seem quieter."""
        sample = self.sample
        if passed and sample.subject in self.cell.rejected_subjects:
            self.cell.rejected_subjects.remove(sample.subject)
        like = [entry for entry in reversed(self.cell.entries) if entry.sample.is_like(sample)]
        streak = list(takewhile(lambda entry: entry.standing != "admitted", like))
        if len(streak) < JOBS_TO_CONFIRM:  # A longer one was no chance.
            for entry in streak:
                if entry.standing == "suspect" and entry.sample.has_subject_of(sample) and not entry.sample.paired:
                    entry.standing = "admitted"
        return "admitted"

    def _is_new_subject(self, reference: Reference) -> bool:
        measured = [other for other in reference.samples if other.status == "ok"]
        return bool(measured) and not self.sample.has_subject_of(measured[-1])

    def _remember_subject(self, reference: Reference) -> None:
        """So that a change of OS, which starts history afresh, does not let it in."""
        subject = self.sample.subject
        to_blame = self.sample.paired is not None or self._is_new_subject(reference)
        if to_blame and "model_sha256" in subject and subject not in self.cell.rejected_subjects:
            self.cell.rejected_subjects.append(subject)
