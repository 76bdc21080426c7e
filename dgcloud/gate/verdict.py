"""The gate: every check of every cell, and the worst outcome among them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, get_args

from dgcloud.gate import checks, outputs, wording
from dgcloud.gate.coverage import Coverage
from dgcloud.gate.evidence import Evidence
from dgcloud.gate.latency import LatencyJudgement
from dgcloud.gate.paired import other_work
from dgcloud.gate.parts import answers_for, is_part, whole_key, with_parts
from dgcloud.gate.reference import Reference
from dgcloud.gate.summary import summarise
from dgcloud.gate.unpaired import Candidate
from dgcloud.schema.cells import Cell
from dgcloud.schema.policy import GatePolicy, GateSettings
from dgcloud.schema.results import Result, Results
from dgcloud.schema.samples import Sample
from dgcloud.schema.verdict import CellVerdict, Check, Outcome, Verdict

_ORDER: tuple[Outcome, ...] = get_args(Outcome)


class _Judged(NamedTuple):
    verdict: CellVerdict
    notes: Sequence[str] = ()
    otherwise_sound: bool = False
    """It passed every check but those of latency."""


def judge(results: Results, policy: GatePolicy, evidence: Evidence | None = None) -> Verdict:
    """The verdict's cells are the results', in order; then their parts; and then any that only a baseline has."""
    evidence = evidence or Evidence()
    results = with_parts(results)
    run = summarise(results, results.run_id or "")
    measured = sum(result.status == "ok" for result in results.results)
    coverage = Coverage(run, evidence, results.left_out.cases if results.left_out else ())
    by_key = run.by_key()
    cells = []
    noted: dict[str, list[str]] = defaultdict(list)
    unsound = set()
    for result, sample in zip(results.results, run.samples, strict=True):
        candidate = evidence.stored.of(sample).candidate(sample, by_key[sample.key])
        settings = policy.for_model(result.model)
        judged = _judge_cell(result, candidate, run.run_id, evidence, coverage, settings, measured)
        cells.append(judged.verdict)
        for note in dict.fromkeys(judged.notes):
            noted[note].append(result.label)
        if not judged.otherwise_sound:
            unsound.add(whole_key(result))
    # No job is worth paying for once the cell, or a part of it, has failed for another reason.
    for result, verdict in zip(results.results, cells, strict=True):
        if verdict.confirm and whole_key(result) in unsound:
            verdict.confirm = False
            noted["No confirming job is run until the cell's other checks pass"].append(result.label)
    for cell, message in coverage.lacking:
        cells.append(_cell_verdict(cell, [Check(name="measured", outcome="incomplete", message=message)]))

    outcome = worst(cell.outcome for cell in cells)
    summary = _summary(outcome, cells)
    # That a case is unchanged since a revision says nothing of it against named runs.
    left_out = results.left_out if evidence.named is None else None
    if left_out and not cells:
        summary = wording.nothing_changed(left_out)
    if (not results.complete or not (measured or left_out)) and _ORDER.index(outcome) < _ORDER.index("incomplete"):
        outcome, summary = "incomplete", _why_incomplete(results, measured)
    notes = [f"{note}: {wording.some(labels)}." for note, labels in noted.items()]
    if results.left_out:
        notes.append(wording.left_out(results.left_out))
    notes += [*coverage.notes, *_sensitivity(cells), *evidence.notes]
    return Verdict(outcome=outcome, summary=summary, cells=cells, notes=notes)


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    return max(outcomes, key=_ORDER.index, default="pass")


def _judge_cell(
    result: Result,
    candidate: Candidate,
    run_id: str | None,
    evidence: Evidence,
    coverage: Coverage,
    settings: GateSettings,
    cells: int,
) -> _Judged:
    sample = candidate.sample
    references = evidence.references(sample, has_own_baseline=_has_own_baseline(result))
    if result.status != "ok":
        check = checks.unmeasured(result, references, settings)
        return _Judged(_cell_verdict(sample, [check, *outputs.accuracy(result.accuracy)]))
    if result.latency_ms is None:
        check = Check(name="measured", outcome="incomplete", message="The results state no latency.")
        return _Judged(_cell_verdict(sample, [check, *outputs.accuracy(result.accuracy)]))

    beside = _beside_latency(result, sample, evidence, references, settings)
    latency = LatencyJudgement(candidate, settings, cells)
    latency.add_own_baseline(result, evidence.stored.biases)
    accepted = evidence.was_accepted(run_id, sample)
    latency.add_runs(references, accepted=accepted, replaced=coverage.replaced_by(sample.key.case))

    verdict = _cell_verdict(sample, [*(comparison.check for comparison in latency.comparisons), *beside])
    # The change shown is the one that decided.
    ranked = sorted(latency.comparisons, key=lambda comparison: -_ORDER.index(comparison.check.outcome))
    verdict.change = next((comparison.change for comparison in ranked if comparison.change), None)
    if latency.comparisons:
        verdict.detectable_percent = latency.comparisons[0].detectable_percent
        verdict.job_bias_percent = latency.comparisons[0].job_bias_percent
    verdict.confirm = latency.wants_jobs
    notes = list(latency.notes)
    if not is_part(result):
        notes += [*checks.uncompared_peaks(sample, references), *_unchecked(result, settings)]
    return _Judged(verdict, notes, otherwise_sound=all(check.outcome == "pass" for check in beside))


def _beside_latency(
    result: Result, sample: Sample, evidence: Evidence, references: Sequence[Reference], settings: GateSettings
) -> list[Check]:
    bounds = {metric: bound for metric, bound in settings.budgets().items() if answers_for(result, metric.name)}
    budgets = list(checks.budgets(sample, bounds))
    if is_part(result):
        return budgets
    # An unchanged baseline says nothing of a collapse that came before it.
    witnesses = references if result.pairs else evidence.references(sample, has_own_baseline=False)
    beside = [
        *outputs.accuracy(result.accuracy),
        *outputs.collapse(sample, outputs.baseline_varies(result.pairs), witnesses, settings),
        *checks.backend(result, sample, references),
        *checks.timing(result),
        *budgets,
        *checks.paired_growth(sample, settings),
        *outputs.agreement(sample.agreement, settings),
        *outputs.top1_drop(result, settings),
        *other_work(result),
    ]
    for reference in references:
        beside += checks.growth(sample, reference, settings)
    return beside


def _has_own_baseline(result: Result) -> bool:
    return bool(result.pairs) or (result.baseline is not None and result.baseline.state != "new")


def _unchecked(result: Result, settings: GateSettings) -> list[str]:
    notes = list(result.caveats)
    if not _has_own_baseline(result):
        keys = list(outputs.thresholds_set(settings))
        keys += [key for key in ("max_top1_drop", "detect_percent") if getattr(settings, key) is not None]
        notes += [f"{key} was not checked, for want of a baseline model" for key in keys]
    if outputs.baseline_varies(result.pairs) and result.accuracy and result.accuracy.varies is None:
        notes.append("A collapse could not be checked: the outputs are random, or cannot all be read")
    if undecided := outputs.undecided(result.accuracy):
        notes.append(undecided)
    if excused := outputs.excused_drop(result, settings):
        notes.append(excused)
    backend = result.backend
    if backend and backend.observed == "unverified" and backend.requested not in (None, "cpu"):
        notes.append(f"The runtime gave no evidence that {backend.requested} was used")
    if backend and backend.precision == "fp32":
        notes.append("fp16 was allowed, but the outputs are fp32's: the GPU lacks it, or the CPU computed them")
    for flag, note in checks.UNLIKE_USERS.items():
        if flag in result.flags:
            notes.append(f"{note}, so its times are not a user's")
    return notes


def _cell_verdict(cell: Cell, judged: Sequence[Check]) -> CellVerdict:
    ranked = sorted(judged, key=lambda check: -_ORDER.index(check.outcome))
    return CellVerdict(**cell.names(), outcome=worst(check.outcome for check in judged), checks=ranked)


def _summary(outcome: Outcome, cells: Sequence[CellVerdict]) -> str:
    """A log may hold several runs of one cell, which counts once."""
    total = wording.count(_distinct(cells), "cell")
    if outcome == "pass":
        return f"{total} passed."
    blocking = [cell for cell in cells if cell.outcome == outcome]
    state = {"regression": "failed", "incomplete": "incomplete", "inconclusive": "inconclusive"}[outcome]
    first = blocking[0]
    return f"{_distinct(blocking)} of {total} {state}. {first.label}: {first.checks[0].message}"


def _distinct(cells: Sequence[CellVerdict]) -> int:
    return len({(cell.key, cell.variant) for cell in cells})


def _why_incomplete(results: Results, measured: int) -> str:
    what = "The run is incomplete" if measured else "Nothing was measured"
    if not results.problems:
        return f"{what}."
    problem = results.problems[0]
    return f"{what}{f' on {problem.device}' if problem.device else ''}: {problem.message}"


def _sensitivity(cells: Sequence[CellVerdict]) -> list[str]:
    known = [(cell.detectable_percent, cell.label) for cell in cells if cell.detectable_percent is not None]
    if not known:
        return []
    percent, label = max(known)
    return [f"A/A: the smallest detectable slow-down is {percent:.1f}% in the noisiest cell, {label}."]
