"""Which earlier runs may be a baseline.

No verdict need have been stored: each run is judged again, in order, against the runs admitted before it. One that
fails is held out, so a slow-down stays red however often it is measured.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Literal

from dgcloud.gate import checks, outputs
from dgcloud.gate.paired import judge_paired_change
from dgcloud.gate.reference import MIN_RUNS, WINDOW_RUNS, Origin, Reference, alike, window
from dgcloud.gate.rule import JOBS_TO_CONFIRM, Rule
from dgcloud.gate.unpaired import Candidate, compare_runs, is_plainly_level, sessions_of
from dgcloud.schema.base import Document
from dgcloud.schema.cells import CellKey
from dgcloud.schema.pin import Acceptance
from dgcloud.schema.policy import GatePolicy, GateSettings
from dgcloud.schema.samples import Figures, RunSummary, Sample

Standing = Literal["admitted", "superseded", "suspect", "rejected", "wrong"]
"""`superseded` runs came before an acceptance. `suspect` ones are admitted once a later run like them passes."""

_KEPT_RUNS = WINDOW_RUNS + MIN_RUNS
"""Of each kind: a full window before the first runs of a new model file."""
_REASONS: dict[Standing, str] = {
    "suspect": "a slow-down that was neither cleared nor accepted",
    "rejected": "figures that fail the gate",
    "wrong": "wrong outputs",
}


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

    def candidate(self, sample: Sample, run: RunSummary) -> Candidate:
        others = [entry for entry in self.entries if entry.standing != "wrong" and not entry.sample.is_copy_of(sample)]
        return Candidate(sample, sessions_of(sample, run), alike((entry.sample for entry in others), sample))


class Lineup(Document):
    """The cells that some runs measured, and the latest of those runs."""

    device_set: str | None
    narrowed: bool
    cells: list[Figures]
    run_id: str | None
    created_at: str | None


class Ledger(Document):
    """All that later verdicts need of the runs so far. Its size does not grow with their number."""

    origin: Origin = "stored"
    cells: list[CellLedger] = []
    lineups: list[Lineup] = []
    """The latest last."""

    @cached_property
    def _by_key(self) -> dict[CellKey, CellLedger]:
        return {cell.key: cell for cell in self.cells}

    def of(self, key: CellKey) -> CellLedger:
        return self._by_key.get(key) or CellLedger(key=key)

    def add(self, runs: Iterable[RunSummary], policy: GatePolicy, acceptances: Sequence[Acceptance]) -> "Ledger":
        """`runs` are oldest first, and later than any added before."""
        accepted = {run_id for acceptance in acceptances for run_id in acceptance.runs}
        restarts = _restarts(acceptances) if self.origin == "stored" else {}
        for run in runs:
            measured = sum(sample.status == "ok" for sample in run.samples)
            for sample in run.samples:
                cell = self._open(sample.key)
                if any(entry.sample.is_copy_of(sample) for entry in cell.entries):
                    continue
                restart = restarts.get(sample.key) or restarts.get(sample.label)
                if run.run_id in accepted:
                    standing: Standing = "admitted"
                elif restart and restart.supersedes(run.run_id, run.created_at):
                    standing = "wrong" if sample.wrong else "superseded"
                else:
                    standing = _Trial(cell, sample, run, policy.for_model(sample.model), measured).standing()
                cell.entries.append(Entry(sample=sample, standing=standing))
                if self.origin == "stored":
                    _forget_oldest(cell.entries)
            self._add_lineup(run)
        return self

    def _open(self, key: CellKey) -> CellLedger:
        if key not in self._by_key:
            self._by_key[key] = CellLedger(key=key)
            self.cells.append(self._by_key[key])
        return self._by_key[key]

    def _add_lineup(self, run: RunSummary) -> None:
        measured = [sample for sample in run.samples if sample.status == "ok"]
        names = (run.device_set, run.narrowed, {(sample.key, sample.variant) for sample in measured})
        for place, old in enumerate(self.lineups):
            if names == (old.device_set, old.narrowed, {(cell.key, cell.variant) for cell in old.cells}):
                cells = self.lineups.pop(place).cells
                break
        else:
            cells = [Figures(**sample.names(), work=sample.work if sample.variant else None) for sample in measured]
        self.lineups.append(
            Lineup(
                device_set=run.device_set,
                narrowed=run.narrowed,
                cells=cells,
                run_id=run.run_id,
                created_at=run.created_at,
            )
        )


def _restarts(acceptances: Sequence[Acceptance]) -> dict[CellKey | str, Acceptance]:
    """Accepting a baseline starts a cell's history afresh; else an accepted slow-down would go on blocking."""
    restarts: dict[CellKey | str, Acceptance] = {}
    for acceptance in acceptances:
        restarts.update(dict.fromkeys(acceptance.unsupported, acceptance))
        restarts.update({pinned.key: acceptance for pinned in acceptance.cells})
    return restarts


def _forget_oldest(entries: list[Entry]) -> None:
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
class _Trial:
    """One sample of an earlier run, judged as the gate would have judged it."""

    cell: CellLedger
    sample: Sample
    run: RunSummary
    settings: GateSettings
    cells: int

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
        return any(check.outcome == "regression" for check in judged)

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
            paired_rule = Rule(settings.tolerance_percent, settings.limit_percent, self.cells)
            outcome, suspected = judge_paired_change(sample.paired, paired_rule)
            if outcome == "regression":
                return "rejected"
            if suspected:
                return "suspect"
        rule = Rule(settings.tolerance_percent, settings.history_limit_percent, self.cells)
        if is_plainly_level(sample, reference, rule):
            return self._cleared()
        comparison = compare_runs(self.cell.candidate(sample, self.run), reference, rule)
        past_limit = comparison.change is not None and comparison.change.percent >= rule.limit_percent
        if comparison.thin:
            # With no measure of the noise, only another model file or library can be suspected.
            suspected = past_limit and self._is_new_subject(reference) and not checks.has_latency_budget(settings)
            return "suspect" if suspected or reference.rejected_before else self._cleared()
        if comparison.check.outcome == "pass":
            return self._cleared()
        if comparison.check.outcome == "regression":
            return "rejected"
        return "suspect" if comparison.suspected or past_limit else "admitted"

    def _cleared(self) -> Standing:
        """What looked slow before this run was noise, and leaving it out would make the device seem quieter."""
        sample = self.sample
        if sample.subject in self.cell.rejected_subjects:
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
