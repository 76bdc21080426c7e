"""The reasoning of `bisect`: what a run shows of each version, and which versions are still worth a job."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import TypeVar, get_args

from dgcloud.gate.rule import JOBS_TO_BLOCK
from dgcloud.gate.wording import some
from dgcloud.schema.bisection import VERSION_MARK, Finding, State, TriedVersion
from dgcloud.schema.commits import short_commit
from dgcloud.schema.policy import GatePolicy, GateSettings
from dgcloud.schema.results import Result, Results
from dgcloud.schema.sweeps import plain_name
from dgcloud.schema.verdict import CellVerdict, Verdict

Item = TypeVar("Item")

_ORDER: tuple[State, ...] = get_args(State)
_CONFIRMED_SUSPECTS = 2
"""The second saves a round of jobs where the first was a fluke."""


def confirm_only_the_earliest(verdict: Verdict, policy: GatePolicy) -> None:
    """Confirms the first suspects after the last version that passed. The others would tell nothing."""
    by_version: dict[str, list[CellVerdict]] = defaultdict(list)
    for cell in verdict.cells:
        by_version[plain_name(cell.model)].append(cell)
    last_passed = {_model_of(name): place for place, name in enumerate(by_version) if _have_passed(by_version[name])}
    suspects = 0
    for place, (model, cells) in enumerate(by_version.items()):
        if suspects >= _CONFIRMED_SUSPECTS or place < last_passed.get(_model_of(model), 0):
            for cell in cells:
                cell.confirm, cell.more_jobs = False, 0
        elif any(cell.outcome == "regression" for cell in cells):
            suspects = _CONFIRMED_SUSPECTS
        else:
            tolerance_percent = min(each.tolerance_percent for each in _settings(cells, policy))
            suspects += any(cell.confirm and _lowest_percent(cell) > tolerance_percent for cell in cells)


def _settings(cells: Sequence[CellVerdict], policy: GatePolicy) -> list[GateSettings]:
    return [each for cell in cells for each in policy.on_sets(cell.model, policy.sets_of(cell.device, ()))]


def _model_of(version_name: str) -> str:
    return version_name.rpartition(VERSION_MARK)[0]


def _have_passed(cells: Sequence[CellVerdict]) -> bool:
    return all(cell.outcome == "pass" for cell in cells)


def findings_of(results: Results, never_supported: Collection[tuple[str | None, str | None]]) -> dict[str, Finding]:
    """By model. `never_supported` holds each scenario and device on which the good version could not run either."""
    assert results.gate
    by_model: dict[str, list[Finding]] = defaultdict(list)
    by_key = {result.key: result for result in results.results}
    for cell in results.gate.cells:
        result = by_key[cell.key._replace(metric=None)]
        findings = by_model[result.model]
        if result.status != "unsupported" or (result.scenario, result.device) not in never_supported:
            findings.append(_finding(result, cell))
    nowhere = Finding(state="skipped", reason="No device can run it.")
    return {model: worst(findings or [nowhere]) for model, findings in by_model.items()}


def worst(findings: Iterable[Finding]) -> Finding:
    return max(findings, key=lambda each: (_ORDER.index(each.state), each.change.percent if each.change else 0))


def doubtful(states: Sequence[State]) -> range:
    """The places after the last version that passed, up to the next that is blocked. What was mended is no cause."""
    start = max((place + 1 for place, state in enumerate(states) if state == "pass"), default=0)
    end = next((place for place in range(start, len(states)) if states[place] == "blocked"), len(states))
    return range(start, end)


def spread(items: Sequence[Item], count: int, *, with_last: bool) -> list[Item]:
    """`count` of them, which cut the rest into equal stretches."""
    if count >= len(items):
        return list(items)
    stretches, length = (count, len(items)) if with_last else (count + 1, len(items) + 1)
    return [items[number * length // stretches - 1] for number in range(1, count + 1)]


def conclude(versions: Sequence[TriedVersion], good_problem: str | None) -> tuple[str | None, str, list[str]]:
    """The first bad commit, if one can be named; a sentence that says so; and notes."""
    if good_problem:
        return None, f"The good revision does not pass the gate itself. {good_problem}", []
    if not versions:
        return None, "No commit changes a model that the good revision has, or its data, settings or library.", []
    places = doubtful([version.state for version in versions])
    before = [versions[place] for place in places]
    undecided = [version for version in before if version.state != "skipped"]
    notes = []
    if mended := [version for version in versions[: places.start] if version.state not in ("pass", "not_measured")]:
        notes.append(f"{_listed(mended)} did not pass, but a later version did.")
    if places.stop == len(versions):
        if not before:
            return None, "No commit is bad: the last version passes against the good one.", notes
        return None, f"No commit was blocked, but {_listed(before)} could not be judged.", []
    blocked = versions[places.stop]
    if undecided:
        return None, f"{_listed([blocked])} is blocked, but before it {_listed(undecided)} could not be judged.", []
    if before:
        summary = f"The first bad commit is {_listed(before)}, which could not run, or else {blocked.commit}"
    else:
        summary = f"The first bad commit is {blocked.commit}"
    return blocked.commit, f"{summary}: {blocked.subject}", notes


def _listed(versions: Sequence[TriedVersion]) -> str:
    return some([short_commit(version.commit) for version in versions])


def _lowest_percent(cell: CellVerdict) -> float:
    return (cell.change and cell.change.low_percent) or 0


def _finding(result: Result, cell: CellVerdict) -> Finding:
    state: State
    if cell.outcome == "regression":
        state = "blocked"
    elif result.status == "missing":
        state = "not_measured"
    elif result.status != "ok" or (result.baseline and result.baseline.state == "not_comparable"):
        state = "skipped"
    elif cell.outcome == "pass":
        state = "pass"
    elif cell.outcome == "inconclusive" and cell.change and cell.change.jobs < JOBS_TO_BLOCK:
        state = "suspected"
    else:
        state = "inconclusive"
    reason = None if state in ("pass", "suspected") else cell.checks[0].message
    operator_changes = result.operator_changes if state == "blocked" else []
    return Finding(state=state, cell=cell.label, change=cell.change, reason=reason, operator_changes=operator_changes)
