"""Brings results of any release or tool to today's shape, so that the gate and the reports see no other."""

import contextlib
from pathlib import Path

from dgcloud.gate.summary import with_comparison
from dgcloud.logs.generation import generation_metrics
from dgcloud.logs.solo_metrics import solo_metrics
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.metrics import MEDIAN, TAIL, row_metrics
from dgcloud.schema.results import Attempt, Result, Results
from dgcloud.schema.work import Difference, DifferenceKind, Work, kind_of_setting

_Works = dict[tuple[str, str | None], Work]
_KINDS_BY_START: dict[str, DifferenceKind] = {
    "model file ": "file",
    "input data": "data",
    "input ": "input",
    "inputs ": "input",
    "library ": "library",
}


def upgrade(results: Results, plans_folder: Path | None = None) -> Results:
    """Adds what an earlier release did not write, as far as it follows from the rest or from the run's plans."""
    lacks_work = any(result.status == "ok" and not result.work for result in results.results)
    works = planned_works(plans_folder) if plans_folder and lacks_work else {}
    return results.model_copy(update={"results": [_upgraded(result, works) for result in results.results]})


def planned_works(plans_folder: Path) -> _Works:
    """By model and scenario. Without a plan, the gate says that the work is unknown."""
    works: _Works = {}
    for path in plans_folder.glob("*/plan.json"):
        with contextlib.suppress(OSError, ValueError):
            plan = Bundle.open(path.parent).plan
            for case in plan.cases:
                works[case.model, case.scenario.name] = case.work or plan.sides(case)[-1].work()
    return works


def _upgraded(result: Result, works: _Works) -> Result:
    added: dict[str, object] = {}
    if result.status == "ok" and not result.work:
        added["work"] = works.get((result.model, result.scenario))
    if result.generation or (result.source is None and TAIL.name not in result.metrics):
        derived = solo_metrics(result)
        if result.generation:
            derived |= generation_metrics(result.generation, result.figure(MEDIAN) or 0)
        added["metrics"] = derived | result.metrics
    if not all(attempt.metrics for attempt in result.attempts):
        added["attempts"] = list(map(_with_metrics, result.attempts))
    if result.pairs and not result.differences:
        added["differences"] = _differences(result)
    if added:
        result = result.model_copy(update=added)
    return result if result.changes else with_comparison(result)


def _with_metrics(attempt: Attempt) -> Attempt:
    stated = {metric.name: attempt.part_medians_ms.get(str(metric.row)) for metric in row_metrics()}
    stated[MEDIAN.name] = attempt.median_ms
    metrics = {name: value for name, value in stated.items() if value is not None}
    return attempt.model_copy(update={"metrics": metrics | attempt.metrics})


def _differences(result: Result) -> list[Difference]:
    """Earlier releases kept only sentences, and so does a phone's log."""
    differences = []
    match = result.baseline
    if match and match.model not in (None, result.model):
        differences.append(Difference(kind="name", text=f"name {match.model} -> {result.model}"))
    if match and match.scenario not in (None, result.scenario):
        differences.append(Difference(kind="name", text=f"scenario {match.scenario} -> {result.scenario}"))
    for text in result.pairs[0].changes or ():
        kinds = (kind for start, kind in _KINDS_BY_START.items() if text.startswith(start))
        differences.append(Difference(kind=next(kinds, kind_of_setting(text.partition(" ")[0])), text=text))
    return differences
