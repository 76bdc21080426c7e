"""The reasoning of `bisect`: what a run shows of each version, and which versions are still worth a job."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import TypeVar, get_args

from dgcloud.gate.rule import JOBS_TO_BLOCK
from dgcloud.gate.wording import some
from dgcloud.schema.bisection import Finding, State, TriedVersion
from dgcloud.schema.policy import GatePolicy
from dgcloud.schema.results import Result, Results
from dgcloud.schema.sweeps import plain_name
from dgcloud.schema.verdict import CellVerdict, Verdict

Item = TypeVar("Item")

_ORDER: tuple[State, ...] = get_args(State)
_CONFIRMED_SUSPECTS = 2
"""The second saves a round of jobs where the first was a fluke."""


def confirm_only_the_earliest(verdict: Verdict, policy: GatePolicy) -> None:
    """Every version after a slow-down is slow too, and confirming those would tell nothing."""
    by_version: dict[str, list[CellVerdict]] = defaultdict(list)
    for cell in verdict.cells:
        by_version[plain_name(cell.model)].append(cell)
    suspects = 0
    for model, cells in by_version.items():
        if suspects >= _CONFIRMED_SUSPECTS:
            for cell in cells:
                cell.confirm, cell.more_jobs = False, 0
        elif any(cell.outcome == "regression" for cell in cells):
            suspects = _CONFIRMED_SUSPECTS
        else:
            tolerance_percent = policy.for_model(model).tolerance_percent
            suspects += any(cell.confirm and _lowest_percent(cell) > tolerance_percent for cell in cells)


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
    """The places after the last version that passed, and before the first that is blocked."""
    end = states.index("blocked") if "blocked" in states else len(states)
    passed = [place for place in range(end) if states[place] == "pass"]
    return range(passed[-1] + 1 if passed else 0, end)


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
    if places.stop == len(versions):
        if not before:
            return None, "The gate would block no commit: the last version passes against the good one.", []
        return None, f"No commit was blocked, but {_listed(before)} could not be judged.", []
    blocked = versions[places.stop]
    if undecided:
        return None, f"{_listed([blocked])} is blocked, but before it {_listed(undecided)} could not be judged.", []
    notes = [f"The cause may lie in {_listed(before)}, just before it, which could not run."] if before else []
    if earlier := [version for version in versions[: places.start] if version.state in ("inconclusive", "suspected")]:
        notes.append(f"The gate could not judge {_listed(earlier)}, but a later version passed.")
    return blocked.commit, f"The first bad commit is {blocked.commit}: {blocked.subject}", notes


def _listed(versions: Sequence[TriedVersion]) -> str:
    return some([version.commit[:10] for version in versions])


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
