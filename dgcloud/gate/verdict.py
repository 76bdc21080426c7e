"""The gate: every check of every cell, and the worst outcome among them."""

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from dgcloud.gate import wording
from dgcloud.gate.base_rules import rule_changes, with_base_rules
from dgcloud.gate.baselines import Baselines
from dgcloud.gate.checks.findings import Finding
from dgcloud.gate.coverage import Coverage
from dgcloud.gate.judge import Judgement
from dgcloud.gate.lost_sides import without_needless_jobs
from dgcloud.gate.novelty import Age, age_of_absence, ages_of, checks_of_run
from dgcloud.gate.past import Past, RunContext
from dgcloud.gate.summary import summarise
from dgcloud.gate.symptoms import CheckKey
from dgcloud.gate.tiers import judge_on_sets, settings_of
from dgcloud.schema.base_rules import BaseRules, DroppedModel
from dgcloud.schema.cells import Cell
from dgcloud.schema.comparison import ComparedSide
from dgcloud.schema.metrics import row_metrics
from dgcloud.schema.policy import GatePolicy
from dgcloud.schema.results import Results
from dgcloud.schema.summary import CellSummary
from dgcloud.schema.verdict import CellVerdict, Check, Outcome, Verdict, newest, severity, worst

_STATES = {"regression": "failed", "incomplete": "incomplete", "inconclusive": "inconclusive"}


_REASON = '--reason "..."'


class _Judged(NamedTuple):
    cell: CellSummary
    baselines: Baselines
    judgement: Judgement
    ages: dict[CheckKey, Age]


def judge(results: Results, policy: GatePolicy, past: Past | None = None) -> Verdict:
    """The verdict's cells are the results', in order; then their further rows; then any that only a baseline has."""
    past = past or Past()
    run = summarise(results, results.run_id or "")
    context, rules = RunContext(run, past), results.base_rules
    judged = _judge_cells(context, policy, rules, results.comparison if results.purpose.ranks_sides else None)
    coverage = Coverage(context, results.left_out.cases if results.left_out else ())

    cells: list[CellVerdict] = []
    further_rows: list[CellVerdict] = []
    noted: dict[str, list[str]] = defaultdict(list)
    for cell, baselines, judgement, ages in judged:
        judgement = replace(judgement, has_free_jobs=cell.setup.get("farm") == "host")
        own, *others = _rows(cell, judgement, baselines, ages)
        cells.append(own)
        further_rows += others
        for note in _notes(judgement):
            noted[note].append(cell.title)
    cells += further_rows
    for lacking, message in coverage.lacking:
        check = Check(name="measured", outcome="incomplete", message=message, **age_of_absence(context, lacking))
        cells.append(_cell_verdict(lacking, [check]))
    to_accept = _models_to_accept(judged)
    for dropped in rules.dropped if rules else ():
        cells.append(_dropped_verdict(dropped, past))
        if cells[-1].outcome != "pass":
            to_accept.append(dropped.facts.argument)
    device_names = run.device_names
    for each in cells:
        each.device_name = device_names.get(each.device)

    measured = len(run.measured)
    outcome = worst(cell.outcome for cell in cells)
    summary = _summary(outcome, cells)
    # That a case is unchanged since a revision says nothing of it against named runs.
    left_out = results.left_out if past.named is None else None
    if left_out and not cells:
        summary = wording.nothing_changed(left_out)
    is_whole = results.complete and (measured or left_out)
    run_checks = checks_of_run(context)
    failure = newest([*(cell.failure for cell in cells), *(check.failure for check in run_checks)])
    if not is_whole and severity(outcome) < severity("incomplete"):
        outcome, failure = "incomplete", failure or "new"
        summary = wording.incomplete_run(next(iter(results.problems), None), run)
    notes = [f"{note}: {wording.some(labels)}." for note, labels in noted.items()]
    if results.left_out:
        notes.append(wording.left_out(results.left_out))
    notes += [*coverage.notes, *_sensitivity(cells), *past.notes]
    return Verdict(
        outcome=outcome,
        failure=failure,
        summary=summary,
        cells=cells,
        checks=run_checks,
        notes=notes,
        rule_changes=rule_changes(rules, policy) if rules else [],
        accept_command=_accept_command(to_accept, judged, results, past),
    )


def _judge_cells(
    context: RunContext, policy: GatePolicy, rules: BaseRules | None, sides: Sequence[ComparedSide] | None
) -> list[_Judged]:
    base_context = context
    if rules and rules.pin:
        base_context = RunContext(context.run, replace(context.past, pinned=rules.pin.acceptances))
    judged = []
    for cell in context.run.cells:
        history, all_settings = context.history_of(cell), settings_of(cell, policy)
        baselines = context.baselines(cell, history)
        judgement = judge_on_sets(cell, baselines, all_settings)
        if sides:
            judgement = without_needless_jobs(judgement, cell, sides, all_settings)
        if rules:
            judgement = with_base_rules(judgement, cell, base_context.baselines(cell, history), rules)
        judged.append(_Judged(cell, baselines, judgement, ages_of(context, cell, judgement, all_settings[0])))
    return judged


def _models_to_accept(judged: Sequence[_Judged]) -> list[str]:
    """The blocked models that an acceptance would pass in every cell, as a command line names them."""
    blocked = [each for each in judged if each.judgement.outcome != "pass" and each.cell.fingerprint]
    hopeless = {each.cell.facts.argument for each in blocked if each.cell.facts and not each.judgement.can_be_accepted}
    arguments = dict.fromkeys(each.cell.facts.argument for each in blocked if each.cell.facts)
    return [argument for argument in arguments if argument not in hopeless]


def _accept_command(models: Sequence[str], judged: Sequence[_Judged], results: Results, past: Past) -> str | None:
    if models:
        options = ["--config", past.config] if past.config else []
        if any(model.startswith("-") for model in models):
            return f"dgcloud accept {_REASON} {shlex.join([*options, '--', *models])}"
        return f"dgcloud accept {shlex.join([*models, *options])} {_REASON}"
    # A result that names no model of the project, as another tool's does, is accepted by pinning its run.
    blocked = [each for each in judged if each.judgement.outcome != "pass"]
    can_be_pinned = all(each.judgement.can_be_accepted and not each.cell.has_baseline_model for each in blocked)
    if blocked and can_be_pinned and past.run_name and past.named is None and results.complete:
        return f"dgcloud baseline accept {shlex.quote(past.run_name)} {_REASON}"
    return None


def _dropped_verdict(dropped: DroppedModel, past: Past) -> CellVerdict:
    check = Check(
        name="base_rules",
        failure="new",
        outcome="inconclusive",
        message="This branch changes the model, but drops it or lets it run on none of these devices.",
    )
    verdict = _cell_verdict(Cell(model=dropped.name), [check])
    for acceptance in past.acceptances.values():
        if acceptance.fingerprint == dropped.facts.fingerprint and acceptance.is_news_to(
            dropped.facts.known_acceptance
        ):
            verdict.outcome = check.outcome = "pass"
            verdict.failure = check.failure = None
            check.accepted = True
            verdict.accepted = acceptance.reason or ""
    return verdict


def _rows(
    cell: CellSummary, judgement: Judgement, baselines: Baselines, ages: Mapping[CheckKey, Age]
) -> list[CellVerdict]:
    """The cell's own row, and then one for each metric that has a row."""
    rows = []
    for row in dict.fromkeys([None, *(finding.row for _, finding in judgement.findings)]):
        found = [(check, finding) for check, finding in judgement.findings if finding.row == row]
        found.sort(key=lambda pair: (-severity(pair[1].outcome), not pair[1].is_waived))
        checks = [
            Check(
                name=finding.name or check.name,
                outcome=finding.outcome,
                message=_message(finding, judgement),
                accepted=finding.is_waived,
                budget=finding.budget,
                **(Age() if finding.outcome == "pass" else ages[CheckKey(check.name, row)]),
            )
            for check, finding in found
            if finding.message
        ]
        verdict = _cell_verdict(cell, checks)
        verdict.metric = row or cell.metric
        findings = [finding for _, finding in found]
        # The change shown is the one that decided.
        verdict.change = next((finding.change for finding in findings if finding.change), None)
        verdict.detectable_percent = next(filter(None, (finding.detectable_percent for finding in findings)), None)
        verdict.is_new = baselines.is_new
        if judgement.acceptance:
            verdict.accepted = judgement.acceptance.reason or ""
        if cell.pair:
            verdict.job_bias_percent = 100 * baselines.job_bias
        if not judgement.goes_without_jobs:
            verdict.more_jobs = max((finding.more_jobs for finding in findings), default=0)
            verdict.confirm = verdict.more_jobs > 0
        rows.append(verdict)
    return rows


def _message(finding: Finding, judgement: Judgement) -> str:
    """A cell that is blocked anyway gets no further job, so none is promised."""
    if finding.more_jobs and judgement.goes_without_jobs:
        return finding.message
    return f"{finding.message} {finding.remedy}".rstrip()


def _notes(judgement: Judgement) -> list[str]:
    notes = [note for _, finding in judgement.findings for note in finding.notes]
    if judgement.wants_jobs and judgement.goes_without_jobs:
        notes.append("No confirming job is run until the cell's other checks pass")
    return list(dict.fromkeys(notes))


def _cell_verdict(cell: Cell, checks: list[Check]) -> CellVerdict:
    outcome, failure = worst(check.outcome for check in checks), newest(check.failure for check in checks)
    return CellVerdict(**cell.names(), outcome=outcome, failure=failure, checks=checks)


def _summary(outcome: Outcome, cells: Sequence[CellVerdict]) -> str:
    total = wording.count(_distinct(cells), "cell")
    if outcome == "pass":
        accepted = _distinct([cell for cell in cells if cell.accepted is not None])
        return f"{total} passed, {accepted} by an acceptance." if accepted else f"{total} passed."
    blocking = [cell for cell in cells if cell.outcome == outcome]
    first = blocking[0]
    return f"{_distinct(blocking)} of {total} {_STATES[outcome]}. {first.title}: {first.checks[0].message}"


def _distinct(cells: Sequence[CellVerdict]) -> int:
    """A cell counts once, though it may have further rows, and a log may hold several runs of it."""
    rows = {metric.row for metric in row_metrics()}
    keys = (cell.key._replace(metric=None) if cell.metric in rows else cell.key for cell in cells)
    return len({(key, cell.variant) for key, cell in zip(keys, cells, strict=True)})


def _sensitivity(cells: Sequence[CellVerdict]) -> list[str]:
    known = [(cell.detectable_percent, cell.title) for cell in cells if cell.detectable_percent is not None]
    if not known:
        return []
    percent, label = max(known)
    return [f"A/A: the smallest detectable slow-down is {percent:.1f}% in the noisiest cell, {label}."]
