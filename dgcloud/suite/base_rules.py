"""The rules at the revision of `--against`, and what a branch has loosened, dropped or deleted of them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from dgcloud.errors import UsageError
from dgcloud.gate import wording
from dgcloud.host.errors import ModelError
from dgcloud.progress import Progress
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.marks import CHECK, WORK, Mark, mark_of
from dgcloud.schema.policy import GatePolicy
from dgcloud.schema.results import BaseRules, DroppedModel, ModelFacts
from dgcloud.schema.verdict import Check, RuleChange
from dgcloud.schema.work import Setting
from dgcloud.suite.against import Against
from dgcloud.suite.config.reading import Entry
from dgcloud.suite.config.tables import ModelTable, Tolerances
from dgcloud.suite.counterparts import Counterparts
from dgcloud.suite.data.tensors import Tensors
from dgcloud.suite.identity import argument_for, known_fingerprint
from dgcloud.suite.loading import Model, Suite
from dgcloud.suite.models.inspection import Inspector
from dgcloud.suite.workloads import WorkloadMaker

_CHECK_NAME = "base_rules"
_AMOUNTS = {"audio_secs": "max_real_time_factor", "items": "min_items_per_sec"}
"""The keys that a budget's figure is worked out from."""
_LABEL_KEYS = ("labels", "classes")
_Keys = tuple[str, ...]


def base_rules(
    suite: Suite, counterparts: Counterparts, changed: Collection[str], inspector: Inspector, blobs: BlobStore
) -> BaseRules | None:
    """None without `--against`, or where the revision has no configuration. `changed` are names of models."""
    base = counterparts.base
    if base is None or not base.has_config:
        return None
    rules = BaseRules(revision=base.ref, policy=GatePolicy(suite=base.config.tables.gate))
    lost_devices = list(_lost_devices(suite, base))
    rules.changes += lost_devices
    for entry in suite.config.entries:
        if earlier := base.earlier_entry(entry):
            rules.policy.models[entry.name] = base.config.gate_policy().for_model(earlier.name)
    for model in {model.plain_name: model for model in suite.models}.values():
        against = counterparts.rules_for(model) or base
        earlier = against.earlier_entry(model.written)
        if earlier is None:
            continue
        rules.policy.models[model.plain_name] = against.config.gate_policy().for_model(earlier.name)
        checks = list(_loosened_checks(earlier, model.written, against, suite))
        lost = list(_lost_coverage(earlier, model.written, against, suite))
        rules.changes += [*checks, *lost]
        if model.plain_name in changed:
            unchecked = [*lost_devices, *lost, *filter(_cannot_be_tried, checks)]
            found = list(_unchecked(unchecked, base.ref))
            if checks and not found:
                found += _tried(earlier, model, against, inspector, blobs)
            rules.checks[model.plain_name] = found
    _add_dropped(rules, suite, base)
    return rules


def _add_dropped(rules: BaseRules, suite: Suite, base: Against) -> None:
    used = {entry.table.file for entry in suite.config.entries} | {model.table.file for model in suite.models}
    for entry in base.removed_entries:
        rules.changes.append(RuleChange(key=f"models.{entry.name}", before=_shown(entry.table.file, suite), after=None))
        file = entry.table.file
        if file.is_file() and file not in used and base.has_changed(file):
            alone = Entry(entry.name, ModelTable(file=file))
            argument = argument_for(alone, suite.config, suite.request.cwd)
            facts = ModelFacts(argument=argument, fingerprint=known_fingerprint(alone, suite.config))
            facts.known_acceptance = suite.base_acceptances.get(argument)
            rules.dropped.append(DroppedModel(name=entry.name, facts=facts))


def _lost_devices(suite: Suite, base: Against) -> Iterator[RuleChange]:
    for name, earlier in base.config.devices.items():
        today = suite.config.devices.get(name)
        is_in_use = today is not None and any(today is suite.config.device_set(each) for each in suite.device_sets)
        if today and is_in_use and not set(earlier.devices) <= set(today.devices):
            yield _listing(f"devices.{name}.devices", earlier.devices, today.devices)


def _lost_coverage(earlier: Entry, entry: Entry, against: Against, suite: Suite) -> Iterator[RuleChange]:
    """What the branch no longer measures of a model, or works a budget's figure out from in another way."""
    before, after = earlier.table, entry.table
    key = f"models.{entry.name}"
    if against.removed_scenarios(earlier, entry):
        yield _listing(f"{key}.scenarios", before.scenarios, after.scenarios)
    for name, sizes in before.sweep.items():
        kept = after.sweep.get(name, [])
        if not set(sizes) <= set(kept) and sizes not in after.sweep.values():
            yield _listing(f"{key}.sweep.{name}", sizes, kept)
    settings = against.config.gate_policy().for_model(earlier.name)
    for amount, budget in _AMOUNTS.items():
        old, new = getattr(before, amount), getattr(after, amount)
        is_smaller = isinstance(old, float) and isinstance(new, float) and new < old
        if old is not None and old != new and not is_smaller and getattr(settings, budget) is not None:
            yield RuleChange(key=f"{key}.{amount}", before=old, after=new)


def _loosened_checks(earlier: Entry, entry: Entry, against: Against, suite: Suite) -> Iterator[RuleChange]:
    before, after = dict(_checks_in(earlier.table)), dict(_checks_in(entry.table))
    for keys in dict.fromkeys([*before, *after]):
        old, new = before.get(keys), after.get(keys)
        if not _is_loosened(keys[-1], old, new, against.has_changed):
            continue
        change = RuleChange(key=".".join(["models", entry.name, *keys]), before=_shown(old, suite), after=None)
        if new is not None:
            change.after = f"{_shown(new, suite)}, changed" if old == new else _shown(new, suite)
        yield change


def _checks_in(table: BaseModel, outer: Mark = WORK, keys: _Keys = ()) -> Iterator[tuple[_Keys, Any]]:
    """Each value that is set, and that says what the outputs should be."""
    for key, field in type(table).model_fields.items():
        value, mark = getattr(table, key), mark_of(field, outer)
        if isinstance(value, list) and value and isinstance(value[0], BaseModel):
            value = dict(enumerate(value))
        if isinstance(value, BaseModel):
            yield from _checks_in(value, mark, (*keys, key))
        elif isinstance(value, Mapping) and all(isinstance(item, BaseModel) for item in value.values()):
            for name, item in value.items():
                yield from _checks_in(item, mark, (*keys, key, str(name)))
        elif mark is CHECK and value != field.get_default(call_default_factory=True):
            yield (*keys, key), value


def _is_loosened(key: str, old: Any, new: Any, has_changed: Callable[[Path, Path], bool]) -> bool:
    if key == "reference":
        return bool(old != new and (old == "host" or new == "none"))
    if key in Tolerances.model_fields:  # Without one, the default applies, which may be either.
        return bool(old != new and (old is None or new is None or new > old))
    if old is None:
        return False
    if new is None:
        return True
    if key in _LABEL_KEYS:  # Both sides are scored on the new ones.
        return False
    if key == "expected_top1":
        return bool(new < old)
    return has_changed(old, new) if isinstance(old, Path) else bool(old != new)


def _cannot_be_tried(change: RuleChange) -> bool:
    """Whether only the phones, or both sides' scores, could show what the old check would have found."""
    key = change.key.rpartition(".")[2]
    return key in ("reference", "labels") or key.startswith("fp16_")


def _unchecked(changes: Sequence[RuleChange], revision: str) -> Iterator[Check]:
    if changes:
        keys = wording.some([change.key for change in changes])
        message = f"The model changed, and so did {keys}, so it was not checked as {revision} checks it."
        yield Check(name=_CHECK_NAME, outcome="inconclusive", message=message)


def _tried(earlier: Entry, model: Model, against: Against, inspector: Inspector, blobs: BlobStore) -> Iterator[Check]:
    """Runs today's file on this computer, with the inputs and the checks that it had at the revision."""
    rules = f"the checks of {against.ref}, which this branch changes"
    quiet = replace(inspector, progress=Progress())
    try:
        then = against.model_with_checks(earlier)
        if not (then.table.has_goldens or then.table.evaluator):
            yield Check(
                name=_CHECK_NAME, outcome="inconclusive", message=f"The model changed, and only phones run {rules}."
            )
            return
        then = then.with_keys(file=model.table.file)
        then = replace(then, format=model.format, runtime=model.runtime, scenarios=model.scenarios)
        if then.table.sweep:
            then = then.at(model.sizes)
        prepared = WorkloadMaker(quiet.inspect(then, blobs), quiet, Tensors(blobs, Progress())).make()
        accuracy = inspector.preflight.check(model.runtime, prepared.workload, blobs)
    except (UsageError, ModelError) as error:
        message = f"The model could not be held to {rules}. {error.cause}"
        yield Check(name=_CHECK_NAME, outcome="inconclusive", message=message)
        return
    if not accuracy.passed:
        message = f"It fails {rules}: {(accuracy.problem or '').rstrip('.')}."
        yield Check(name=_CHECK_NAME, outcome="regression", message=message)


def _listing(key: str, before: Sequence[object], after: Sequence[object]) -> RuleChange:
    return RuleChange(key=key, before=", ".join(map(str, before)), after=", ".join(map(str, after)) or None)


def _shown(value: Any, suite: Suite) -> Setting:
    if isinstance(value, Path):
        cwd = suite.request.cwd.absolute()
        return (value.relative_to(cwd) if value.is_relative_to(cwd) else Path(value.name)).as_posix()
    if isinstance(value, list):
        return wording.some(list(map(str, value)))[:80]
    return None if value is None else value if isinstance(value, bool | int | float) else str(value)
