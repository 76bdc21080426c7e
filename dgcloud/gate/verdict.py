"""The gate: every check of every cell, and the worst outcome among them."""

from collections import defaultdict
from collections.abc import Sequence

from dgcloud.gate import wording
from dgcloud.gate.baselines import Baselines
from dgcloud.gate.coverage import Coverage
from dgcloud.gate.judge import Judgement, judge_cell
from dgcloud.gate.past import Past
from dgcloud.gate.summary import summarise
from dgcloud.schema.cells import Cell
from dgcloud.schema.policy import GatePolicy
from dgcloud.schema.results import Results
from dgcloud.schema.summary import CellSummary
from dgcloud.schema.verdict import CellVerdict, Check, Outcome, Verdict, severity, worst

_STATES = {"regression": "failed", "incomplete": "incomplete", "inconclusive": "inconclusive"}


def judge(results: Results, policy: GatePolicy, past: Past | None = None) -> Verdict:
    """The verdict's cells are the results', in order; then their further rows; then any that only a baseline has."""
    past = past or Past()
    run = summarise(results, results.run_id or "")
    measured = len(run.measured)
    coverage = Coverage(run, past, results.left_out.cases if results.left_out else ())
    by_key = run.by_key()

    cells: list[CellVerdict] = []
    further_rows: list[CellVerdict] = []
    noted: dict[str, list[str]] = defaultdict(list)
    for cell in run.cells:
        baselines = past.baselines(cell, run, by_key[cell.key], measured, coverage.replaced_by(cell.key.case))
        judgement = judge_cell(cell, baselines, policy.for_model(cell.model))
        own, *others = _rows(cell, judgement, baselines)
        cells.append(own)
        further_rows += others
        for note in _notes(judgement):
            noted[note].append(cell.label)
    cells += further_rows
    for lacking, message in coverage.lacking:
        cells.append(_cell_verdict(lacking, [Check(name="measured", outcome="incomplete", message=message)]))

    outcome = worst(cell.outcome for cell in cells)
    summary = _summary(outcome, cells)
    # That a case is unchanged since a revision says nothing of it against named runs.
    left_out = results.left_out if past.named is None else None
    if left_out and not cells:
        summary = wording.nothing_changed(left_out)
    is_whole = results.complete and (measured or left_out)
    if not is_whole and severity(outcome) < severity("incomplete"):
        outcome, summary = "incomplete", _why_incomplete(results, measured)
    notes = [f"{note}: {wording.some(labels)}." for note, labels in noted.items()]
    if results.left_out:
        notes.append(wording.left_out(results.left_out))
    notes += [*coverage.notes, *_sensitivity(cells), *past.notes]
    return Verdict(outcome=outcome, summary=summary, cells=cells, notes=notes)


def _rows(cell: CellSummary, judgement: Judgement, baselines: Baselines) -> list[CellVerdict]:
    """The cell's own row, and then one for each metric that has a row."""
    rows = []
    for row in dict.fromkeys([None, *(finding.row for _, finding in judgement.findings)]):
        found = [(check, finding) for check, finding in judgement.findings if finding.row == row]
        found.sort(key=lambda pair: -severity(pair[1].outcome))
        checks = [
            Check(name=finding.name or check.name, outcome=finding.outcome, message=finding.message)
            for check, finding in found
            if finding.message
        ]
        verdict = _cell_verdict(cell, checks)
        verdict.metric = row or cell.metric
        findings = [finding for _, finding in found]
        # The change shown is the one that decided.
        verdict.change = next((finding.change for finding in findings if finding.change), None)
        verdict.detectable_percent = next(filter(None, (finding.detectable_percent for finding in findings)), None)
        if cell.pair:
            verdict.job_bias_percent = 100 * baselines.job_bias
        if not judgement.is_blocked_for_good:
            verdict.more_jobs = max((finding.more_jobs for finding in findings), default=0)
            verdict.confirm = verdict.more_jobs > 0
        rows.append(verdict)
    return rows


def _notes(judgement: Judgement) -> list[str]:
    notes = [note for _, finding in judgement.findings for note in finding.notes]
    if judgement.wants_jobs and judgement.is_blocked_for_good:
        notes.append("No confirming job is run until the cell's other checks pass")
    return list(dict.fromkeys(notes))


def _cell_verdict(cell: Cell, checks: list[Check]) -> CellVerdict:
    return CellVerdict(**cell.names(), outcome=worst(check.outcome for check in checks), checks=checks)


def _summary(outcome: Outcome, cells: Sequence[CellVerdict]) -> str:
    total = wording.count(_distinct(cells), "cell")
    if outcome == "pass":
        return f"{total} passed."
    blocking = [cell for cell in cells if cell.outcome == outcome]
    first = blocking[0]
    return f"{_distinct(blocking)} of {total} {_STATES[outcome]}. {first.label}: {first.checks[0].message}"


def _distinct(cells: Sequence[CellVerdict]) -> int:
    """A log may hold several runs of one cell, which counts once."""
    return len({(cell.key, cell.variant) for cell in cells})


def _why_incomplete(results: Results, measured: int) -> str:
    what = "The run is incomplete" if measured else "Nothing was measured"
    if not results.problems:
        return f"{what}."
    problem = results.problems[0]
    where = f" on {problem.device}" if problem.device else ""
    return f"{what}{where}: {problem.message}"


def _sensitivity(cells: Sequence[CellVerdict]) -> list[str]:
    known = [(cell.detectable_percent, cell.label) for cell in cells if cell.detectable_percent is not None]
    if not known:
        return []
    percent, label = max(known)
    return [f"A/A: the smallest detectable slow-down is {percent:.1f}% in the noisiest cell, {label}."]
