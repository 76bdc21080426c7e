"""Tells apart the results that share a name but did different work."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

from dgcloud.schema.cells import CellKey
from dgcloud.schema.results import Result
from dgcloud.schema.work import Setting, Work, shown_setting, work_changes


def name_variants(results: Sequence[Result]) -> None:
    """Sets `variant` on each result of a cell whose results differ in their work."""
    by_key: dict[CellKey, list[Result]] = defaultdict(list)
    for result in results:
        by_key[result.key].append(result)
    for namesakes in by_key.values():
        if len(namesakes) > 1:
            _name_each(namesakes)


def _name_each(results: Sequence[Result]) -> None:
    works = [result.work for result in results if result.work]
    input_names = _differing_inputs(works)
    setting_names = _differing_settings(works)
    if not input_names and not setting_names:
        return
    for result in results:
        result.variant = _describe(result.work or Work(), input_names, setting_names)


def _differing_inputs(works: Sequence[Work]) -> set[str]:
    """The names of the inputs that are not the same in all."""
    distinct = {repr(work.inputs): Work(inputs=work.inputs) for work in works if work.inputs}
    if not any(work_changes(one, other) for one, other in combinations(distinct.values(), 2)):
        return set()
    first, *others = (work.inputs for work in distinct.values())
    names = set()
    for inputs in others:
        names |= {name for name in first.keys() | inputs.keys() if first.get(name) != inputs.get(name)}
    return names


def _differing_settings(works: Sequence[Work]) -> list[str]:
    values: dict[str, set[Setting]] = defaultdict(set)
    for work in works:
        for name, value in work.settings.items():
            values[name].add(value)
    return [name for name in values if len(values[name]) > 1]


def _describe(work: Work, input_names: set[str], setting_names: Sequence[str]) -> str:
    if not input_names and "input_shapes" in setting_names:
        input_names = set(work.inputs)
    words = []
    for name, tensor in work.inputs.items():
        if name in input_names:
            words.append(f"{name if len(work.inputs) > 1 else 'input'} {tensor}")
    for name in setting_names:
        if name not in work.settings:
            continue
        if name != "input_shapes":
            words.append(f"{name} {shown_setting(work.settings[name])}")
        elif work.settings[name] == "model":
            words.append("the model's own shapes")
    return ", ".join(words) or "other settings"
