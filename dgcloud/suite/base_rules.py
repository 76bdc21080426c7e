"""The rules at the revision of `--against`, and what a branch has loosened, dropped or deleted of them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from dgcloud.errors import UsageError
from dgcloud.gate import wording
from dgcloud.host.errors import ModelError
from dgcloud.progress import Progress
from dgcloud.schema.base_rules import BaseRules, DroppedModel
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.contrast import ModelFacts
from dgcloud.schema.marks import CHECK, WORK, Mark, mark_of
from dgcloud.schema.plan import UnsupportedCase
from dgcloud.schema.policy import GatePolicy, GateSettings
from dgcloud.schema.sweeps import plain_name
from dgcloud.schema.verdict import Check, RuleChange
from dgcloud.schema.work import Setting
from dgcloud.suite import lost_coverage
from dgcloud.suite.addresses.address import is_fetched
from dgcloud.suite.against import Against
from dgcloud.suite.config.data_tables import Tolerances
from dgcloud.suite.config.paths import shown
from dgcloud.suite.config.reading import Entry
from dgcloud.suite.config.tables import ModelTable
from dgcloud.suite.counterparts import Counterparts
from dgcloud.suite.data.tensors import Tensors
from dgcloud.suite.identity import argument_for, known_fingerprint
from dgcloud.suite.model import Model
from dgcloud.suite.models.inspection import Inspector
from dgcloud.suite.suite import Suite
from dgcloud.suite.workloads import WorkloadMaker

_CHECK_NAME = "base_rules"
_LABEL_KEYS = ("labels", "classes")
_SCORING_KEYS = ("output", "threshold")
_LISTED_APART = ("min_sdk",)
_Keys = tuple[str, ...]


def base_rules(
    suite: Suite,
    counterparts: Counterparts,
    changed: Collection[str],
    unsupported: Sequence[UnsupportedCase],
    inspector: Inspector,
    blobs: BlobStore,
) -> BaseRules | None:
    """Collects the rules of the base revision.

    None without `--against`, or where the revision has no configuration. `changed` are names of models.
    """
    base = counterparts.base
    if base is None or not base.has_config:
        return None
    maker = _RulesMaker(suite, base, changed, unsupported, inspector, blobs)
    for model in {model.plain_name: model for model in suite.models}.values():
        maker.add(model, counterparts.rules_for(model) or base)
    maker.add_removed_models()
    maker.add_models_of_other_sets()
    return maker.rules


class _RulesMaker:
    def __init__(
        self,
        suite: Suite,
        base: Against,
        changed: Collection[str],
        unsupported: Sequence[UnsupportedCase],
        inspector: Inspector,
        blobs: BlobStore,
    ) -> None:
        self._suite, self._base, self._changed, self._unsupported = suite, base, changed, unsupported
        self._inspector, self._blobs = inspector, blobs
        self._lost_devices = list(lost_coverage.lost_devices(suite, base))
        policy = base.config.gate_policy()
        self.rules = BaseRules(revision=base.ref, policy=GatePolicy(suite=policy.suite, sets=policy.sets))
        self._list(self._lost_devices)
        for entry in suite.config.entries:
            if earlier := base.earlier_entry(entry):
                self.rules.policy.take_model(entry.name, policy, earlier.name)
                self._list(self._lost_sets(earlier, entry, base))
        for table in suite.config.tables.features:
            self.rules.features.append(table.name)
            if former := base.earlier_feature(table):
                self.rules.policy.take_model(table.name, policy, former.name)
        self._list(list(lost_coverage.lost_features(base)))
        launches = lost_coverage.lost_launches(suite, base)
        self.rules.launched = list(launches)
        self._list(list(launches.values()))

    def add(self, model: Model, against: Against) -> None:
        name, earlier = model.plain_name, against.earlier_entry(model.written)
        lost: list[RuleChange] = []
        checks: list[RuleChange] = []
        if earlier:
            self.rules.policy.take_model(name, against.config.gate_policy(), earlier.name)
            checks = list(_loosened_checks(earlier, model.written, against, self._suite))
            self._list(checks)
            lost = self._add_losses(earlier, model, against)
        if against is not self._base:
            self._take_features(name, against)
        keys = [*(change.key for change in lost), *self._newly_allowed(model)]

        if self._runs_nowhere(model):
            if keys and (earlier is None or against.has_changed(earlier.table.file, model.written.table.file)):
                self._drop(model.written)
        elif name in self._changed:
            found: list[Check] = []
            if earlier and not all(map(_cannot_be_tried, checks)):
                found += _tried(earlier, model, against, self._inspector, self._blobs)
            keys += [change.key for change in checks if _cannot_be_tried(change)]
            if self._inspector.for_phones and not found:  # A phone's error is larger than this computer's.
                keys += [change.key for change in checks if _last_key(change) in Tolerances.model_fields]
            self.rules.checks[name] = [*found, *_unchecked(keys, self._base.ref)]

    def add_removed_models(self) -> None:
        suite = self._suite
        used = {entry.table.file for entry in suite.config.entries} | {model.table.file for model in suite.models}
        for entry in self._base.removed_entries:
            file = entry.table.file
            self._list([RuleChange(key=f"models.{entry.name}", before=_shown(file, suite), after=None)])
            if file.is_file() and file not in used and self._base.has_changed(file):
                self._drop(Entry(entry.name, ModelTable(file=file)))

    def add_models_of_other_sets(self) -> None:
        """Holds each changed model that the branch has taken off all of this run's sets."""
        suite, base = self._suite, self._base
        for entry in suite.config.entries:
            earlier = base.earlier_entry(entry)
            if earlier is None or not suite.device_sets or suite.config.sets_with(entry, suite.device_sets):
                continue
            if not self._lost_sets(earlier, entry, base):
                continue
            if known_fingerprint(entry, suite.config) != base.fingerprint_of(earlier):
                self._drop(entry)

    def _take_features(self, model_name: str, against: Against) -> None:
        """Holds a model's features to their rules at the revision."""
        for table in self._suite.config.tables.features:
            former = against.earlier_feature(table)
            if former and model_name in map(plain_name, table.models):
                self.rules.policy.take_model(table.name, against.config.gate_policy(), former.name)

    def _lost_sets(self, earlier: Entry, entry: Entry, against: Against) -> list[RuleChange]:
        return list(lost_coverage.lost_sets(earlier, against.config, entry, self._suite.config))

    def _add_losses(self, earlier: Entry, model: Model, against: Against) -> list[RuleChange]:
        """Lists what the model has lost. Returns the losses that leave a change of it unchecked."""
        entry = model.written
        lost = [
            *self._lost_devices,
            *self._lost_sets(earlier, entry, against),
            *lost_coverage.lost_features(against, earlier.name),
            *lost_coverage.weakened_features(self._suite, against, entry.name),
            *lost_coverage.lost_cases(earlier, entry, against),
            *lost_coverage.weakened_scenarios(model, against),
            *lost_coverage.lost_checks(earlier, entry, against),
        ]
        versions = list(lost_coverage.lost_android_versions(earlier, entry))
        shortened = list(lost_coverage.shortened_loop(earlier, against.config, entry, self._suite.config))
        self._list([*lost, *versions, *shortened])
        if shortened:
            self.rules.shortened[model.plain_name] = [change.key for change in shortened]
        # Otherwise, a phone that is too old blocks anyway.
        if any(settings.allow_unsupported for settings in self._earlier_gates(model)):
            lost += versions
        return lost

    def _newly_allowed(self, model: Model) -> list[str]:
        """Names `allow_unsupported`, where only the branch excuses a case of the model that is in no plan."""
        was_allowed = all(settings.allow_unsupported for settings in self._earlier_gates(model))
        is_allowed = all(settings.allow_unsupported for settings in self._suite.gates_of(model))
        return ["allow_unsupported"] if is_allowed and not was_allowed and self._unsupported_of(model) else []

    def _earlier_gates(self, model: Model) -> list[GateSettings]:
        """Lists the base's settings for the model on the devices of this run."""
        set_names = self._suite.config.sets_with(model.entry, self._suite.device_sets)
        return self._suite.gates_under(self.rules.policy, model.plain_name, set_names)

    def _runs_nowhere(self, model: Model) -> bool:
        return len(self._unsupported_of(model)) == len(model.scenarios)

    def _unsupported_of(self, model: Model) -> list[UnsupportedCase]:
        return [case for case in self._unsupported if case.model == model.name]

    def _drop(self, entry: Entry) -> None:
        suite = self._suite
        argument = argument_for(entry, suite.config, suite.request.cwd)
        facts = ModelFacts(argument=argument, fingerprint=known_fingerprint(entry, suite.config))
        facts.known_acceptance = suite.base_acceptances.get(argument)
        self.rules.dropped.append(DroppedModel(name=entry.name, facts=facts))

    def _list(self, changes: Sequence[RuleChange]) -> None:
        """Several models may share a change."""
        for change in changes:
            if change not in self.rules.changes:
                self.rules.changes.append(change)


def _loosened_checks(earlier: Entry, entry: Entry, against: Against, suite: Suite) -> Iterator[RuleChange]:
    before, after = dict(_checks_in(earlier.table)), dict(_checks_in(entry.table))
    for keys in dict.fromkeys([*before, *after]):
        old, new = before.get(keys), after.get(keys)
        if keys[-1] in _LISTED_APART or not _is_loosened(keys[-1], old, new, against.has_changed):
            continue
        if keys[-1] in _LABEL_KEYS and new is not None and _has_other_samples(earlier.table, entry.table, against):
            continue  # They need other labels, on which both sides are scored.
        change = RuleChange(key=".".join(["models", entry.name, *keys]), before=_shown(old, suite), after=None)
        if new is not None:
            is_named_alike = old == new or (isinstance(new, Path) and change.before == _shown(new, suite))
            change.after = f"{_shown(new, suite)}, changed" if is_named_alike else _shown(new, suite)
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
    if key in _SCORING_KEYS:
        return bool(old != new)
    if old is None:
        return False
    if new is None:
        return True
    if key == "expected_top1":
        return bool(new < old)
    return has_changed(old, new) if isinstance(old, Path) and isinstance(new, Path) else bool(old != new)


def _has_other_samples(before: ModelTable, after: ModelTable, against: Against) -> bool:
    def samples(table: ModelTable) -> list[Path | list[Any] | None]:
        if not table.dataset:
            return []
        return [given.file or given.values for given in table.dataset.inputs.values()]

    for old, new in zip_longest(samples(before), samples(after)):
        if isinstance(old, Path) and isinstance(new, Path):
            if against.has_changed(old, new):
                return True
        elif old != new:
            return True
    return False


def _cannot_be_tried(change: RuleChange) -> bool:
    """Whether only the phones, or both sides' scores, could show what the old check would have found."""
    key = _last_key(change)
    return key in ("reference", *_LABEL_KEYS, *_SCORING_KEYS) or key.startswith("fp16_")


def _last_key(change: RuleChange) -> str:
    return change.key.rpartition(".")[2]


def _unchecked(keys: Sequence[str], revision: str) -> Iterator[Check]:
    if keys:
        listed = wording.some(list(dict.fromkeys(keys)))
        message = f"The model changed, and so did {listed}, so it was not checked as {revision} checks it."
        yield Check(name=_CHECK_NAME, outcome="inconclusive", message=message)


def _tried(earlier: Entry, model: Model, against: Against, inspector: Inspector, blobs: BlobStore) -> Iterator[Check]:
    """Runs today's file on this computer, with the inputs and the checks that it had at the revision."""
    rules = f"the checks of {against.ref}, which this branch changes"
    quiet = replace(inspector, progress=Progress())
    try:
        then = against.model_with_checks(earlier)
        if not (then.table.has_goldens or then.table.evaluator):
            yield Check(
                name=_CHECK_NAME,
                outcome="inconclusive",
                message=f"The model changed, and {rules}, can run only on phones.",
            )
            return
        then = then.with_keys(file=model.table.file)
        then = replace(then, format=model.format, runtime=model.runtime, scenarios=model.scenarios)
        if then.table.sweep:
            then = then.at(model.sizes)
        prepared = WorkloadMaker(quiet.inspect(then, blobs), quiet, Tensors(blobs, Progress(), for_phones=False)).make()
        accuracy = inspector.preflight.check(model.runtime, prepared.workload, blobs)
    except (UsageError, ModelError) as error:
        message = f"The model could not be tested with {rules}. {error.cause}"
        yield Check(name=_CHECK_NAME, outcome="inconclusive", message=message)
        return
    if not accuracy.passed:
        message = f"It fails {rules}: {(accuracy.problem or '').rstrip('.')}."
        yield Check(name=_CHECK_NAME, outcome="regression", message=message)


def _shown(value: Any, suite: Suite) -> Setting:
    if isinstance(value, Path) and is_fetched(value):
        return shown(value)
    if isinstance(value, Path):
        cwd = suite.request.cwd.absolute()
        return (value.relative_to(cwd) if value.is_relative_to(cwd) else Path(value.name)).as_posix()
    if isinstance(value, list):
        return wording.some(list(map(str, value)))[:80]
    if value is None or isinstance(value, bool | int | float):
        return value
    return str(value)
