"""`compare RUN RUN`: two stored runs in one table. They were not interleaved, so nothing is called faster."""

import re
from collections.abc import Sequence
from pathlib import Path

from dgcloud.errors import IncompleteError, UsageError
from dgcloud.gate.eligibility import output_fault
from dgcloud.gate.ranking import side_of
from dgcloud.gate.summary import summarise_cell
from dgcloud.runs.gating import load_run_or_file
from dgcloud.schema.comparison import ComparedSide
from dgcloud.schema.metrics import MEDIAN
from dgcloud.schema.results import Result, Results
from dgcloud.schema.summary import differences
from dgcloud.store.runs import Store
from dgcloud.suite.addresses.address import is_address
from dgcloud.suite.matching import match

_RESULT_SUFFIXES = (".json", ".txt", ".log", ".csv")


def names_runs(arguments: Sequence[Path | str], project: Path) -> bool:
    """Whether the arguments of `compare` are runs, and not models."""
    runs = [str(argument) for argument in arguments if _is_run(argument, project)]
    if runs and (len(runs), len(arguments)) != (2, 2):
        raise UsageError(
            f"{runs[0]} is a run, so exactly one other run must be named, and no model.",
            "Write `dgcloud compare RUN RUN`, or name only models.",
        )
    return bool(runs)


def side_by_side(store: Store, first_name: str, second_name: str) -> Results:
    first, second = (_measured(store, name) for name in (first_name, second_name))
    labels = first.run_id or first_name, second.run_id or second_name
    sides = []
    for device in dict.fromkeys(result.device for result in (*first.results, *second.results)):
        before = [result for result in first.results if result.device == device]
        after = [result for result in second.results if result.device == device]
        matching = match(before, after, [lambda result: result.case, lambda result: result.key])
        later = {id(earlier): after[place] for place, earlier in matching.earlier.items()}
        for result in before:
            sides.append(_side(result, labels[0]).model_copy(update={"reference": True}))
            if id(result) in later:
                sides.append(_against(result, later[id(result)], labels[1]))
        sides += [_side(result, labels[1]) for place, result in enumerate(after) if place not in matching.earlier]
    complete = first.complete and second.complete
    return Results(run_id=None, complete=complete, results=[*first.results, *second.results], comparison=sides)


def _is_run(argument: Path | str, project: Path) -> bool:
    if is_address(argument):
        return False
    path = project / argument
    if path.exists():
        return path.is_dir() or path.suffix.lower() in _RESULT_SUFFIXES
    return re.fullmatch(r"latest|\d{8}[-0-9a-f]*", str(argument)) is not None


def _measured(store: Store, name: str) -> Results:
    path = store.root.parent / name
    results = load_run_or_file(store, str(path) if path.exists() else name)
    if not results.results:
        raise IncompleteError(f"{name} holds no results.", "Name a run, or a file that `dgcloud extract` reads.")
    return results


def _side(result: Result, run: str) -> ComparedSide:
    side = side_of(result).model_copy(update={"run": run, "interleaved": False})
    side.model = " / ".join(filter(None, (result.model, result.metric, result.variant)))
    if result.status == "ok" and side.median_ms is None:
        side.note = "Its source states no median."
    return side


def _against(before: Result, after: Result, run: str) -> ComparedSide:
    side = _side(after, run)
    side.output_fault = output_fault(after, rivals=[before])
    old, new = summarise_cell(before), summarise_cell(after)
    old_ms = old.figure(MEDIAN) or 0
    if side.median_ms is not None and old_ms > 0:
        side.change_percent = 100 * (side.median_ms / old_ms - 1)
    changes = [*differences(old.setup, new.setup), *new.work_changes_since(old), *differences(old.version, new.version)]
    if changes and not side.note:
        side.note = f"Changed: {'; '.join(dict.fromkeys(changes))}."
    return side
