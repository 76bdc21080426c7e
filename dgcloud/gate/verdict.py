"""The gate: every check of every cell, and the worst outcome among them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import get_args

from dgcloud.gate import checks, wording
from dgcloud.gate.coverage import check_coverage
from dgcloud.gate.evidence import Evidence, alike, by_cell
from dgcloud.gate.latency import judge_latency
from dgcloud.gate.unpaired import Candidate
from dgcloud.schema.policy import GatePolicy, GateSettings
from dgcloud.schema.results import Result, Results
from dgcloud.schema.samples import CellKey, Sample, is_duration, summarise
from dgcloud.schema.verdict import CellVerdict, Check, Outcome, Verdict

_ORDER: tuple[Outcome, ...] = get_args(Outcome)
_UNLIKE_USERS = {"emulator": "Measured on an emulator", "debuggable": "Measured in a debuggable build"}


def judge(results: Results, policy: GatePolicy, evidence: Evidence | None = None) -> Verdict:
    """The verdict's cells are the results', in order, and then any that only a baseline has."""
    evidence = evidence or Evidence()
    run = summarise(results, results.run_id or "")
    repeated = by_cell([run])
    measured = sum(result.status == "ok" for result in results.results)
    cells = []
    noted: dict[str, list[str]] = defaultdict(list)
    for result, sample in zip(results.results, run.samples, strict=True):
        twins = alike((twin for _, twin in repeated[sample.cell]), sample)
        candidate = Candidate(sample, _sessions(result, sample, twins), evidence.earlier(sample))
        accepted = evidence.was_accepted(results.run_id, sample)
        verdict, notes = _judge_cell(
            result, candidate, evidence, policy.for_model(result.model), cells=measured, accepted=accepted
        )
        cells.append(verdict)
        for note in notes:
            noted[note].append(result.label)

    coverage = check_coverage(run, evidence)
    for cell, message in coverage.lacking.items():
        cells.append(_cell_verdict(cell, [Check(name="measured", outcome="incomplete", message=message)]))

    outcome = worst(cell.outcome for cell in cells)
    summary = _summary(outcome, cells)
    if (not results.complete or not measured) and _ORDER.index(outcome) < _ORDER.index("incomplete"):
        outcome, summary = "incomplete", _why_incomplete(results, measured)
    notes = [f"{note}: {wording.some(labels)}." for note, labels in noted.items()]
    notes += [*coverage.notes, *_sensitivity(cells), *evidence.notes]
    return Verdict(outcome=outcome, summary=summary, cells=cells, notes=notes)


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    return max(outcomes, key=_ORDER.index, default="pass")


def _sessions(result: Result, sample: Sample, twins: Sequence[Sample]) -> Sequence[Sample]:
    """Confirming jobs are listed as attempts; imported repeats come as results with the same name."""
    medians = {attempt.job: attempt.median_ms for attempt in result.attempts if attempt.status == "ok"}.values()
    sessions = [sample.model_copy(update={"latency_ms": {"median": ms}}) for ms in medians if ms and is_duration(ms)]
    return sessions if len(sessions) > 1 else [twin for twin in twins if twin.subject == sample.subject]


def _judge_cell(
    result: Result, candidate: Candidate, evidence: Evidence, settings: GateSettings, *, cells: int, accepted: bool
) -> tuple[CellVerdict, list[str]]:
    sample = candidate.sample
    references = evidence.references(sample, paired=bool(result.pairs))
    if result.status != "ok":
        found = [checks.unmeasured(result, references, settings), *checks.accuracy(result)]
        return _cell_verdict(sample.cell, found), []
    if result.latency_ms is None:
        check = Check(name="measured", outcome="incomplete", message="The results state no latency.")
        return _cell_verdict(sample.cell, [check, *checks.accuracy(result)]), []

    budgets = list(checks.budgets(result, settings))
    beside = [
        *checks.accuracy(result),
        *checks.backend(result, references),
        *budgets,
        *checks.paired_growth(result, settings),
        *checks.output_difference(result.pairs, settings.max_output_difference),
    ]
    for reference in references:
        beside += checks.growth(sample, reference, settings)
    latency = judge_latency(
        result, candidate, references, settings, cells=cells, budgeted=bool(budgets), accepted=accepted
    )
    verdict = _cell_verdict(sample.cell, [*(finding.check for finding in latency.findings), *beside])
    # The change shown is the one that decided.
    ranked = sorted(latency.findings, key=lambda finding: -_ORDER.index(finding.check.outcome))
    verdict.change = next((finding.change for finding in ranked if finding.change), None)
    verdict.detectable_percent = latency.findings[0].detectable_percent if latency.findings else None
    # No job is worth paying for once the cell has failed for another reason.
    verdict.confirm = any(finding.confirm for finding in ranked) and all(check.outcome == "pass" for check in beside)
    return verdict, [*latency.notes, *_unchecked(result, settings)]


def _unchecked(result: Result, settings: GateSettings) -> list[str]:
    notes = []
    if settings.max_output_difference is not None and not result.pairs:
        notes.append("max_output_difference was not checked, for want of a baseline model")
    backend = result.backend
    if backend and backend.observed == "unverified" and backend.requested not in (None, "cpu"):
        notes.append(f"The runtime gave no evidence that {backend.requested} was used")
    notes += [f"{note}, so its times are not a user's" for flag, note in _UNLIKE_USERS.items() if flag in result.flags]
    return notes


def _cell_verdict(cell: CellKey, found: Sequence[Check]) -> CellVerdict:
    ranked = sorted(found, key=lambda check: -_ORDER.index(check.outcome))
    return CellVerdict(**cell._asdict(), outcome=worst(check.outcome for check in found), checks=ranked)


def _label(cell: CellVerdict) -> str:
    return CellKey(cell.model, cell.scenario, cell.device, cell.metric).label


def _summary(outcome: Outcome, cells: Sequence[CellVerdict]) -> str:
    total = wording.count(len(cells), "cell")
    if outcome == "pass":
        return f"{total} passed."
    blocking = [cell for cell in cells if cell.outcome == outcome]
    state = {"regression": "failed", "incomplete": "incomplete", "inconclusive": "inconclusive"}[outcome]
    first = blocking[0]
    return f"{len(blocking)} of {total} {state}. {_label(first)}: {first.checks[0].message}"


def _why_incomplete(results: Results, measured: int) -> str:
    what = "The run is incomplete" if measured else "Nothing was measured"
    if not results.problems:
        return f"{what}."
    problem = results.problems[0]
    return f"{what}{f' on {problem.device}' if problem.device else ''}: {problem.message}"


def _sensitivity(cells: Sequence[CellVerdict]) -> list[str]:
    known = [(cell.detectable_percent, _label(cell)) for cell in cells if cell.detectable_percent is not None]
    if not known:
        return []
    percent, label = max(known)
    return [f"A/A: the smallest detectable slow-down is {percent:.1f}% in the noisiest cell, {label}."]
