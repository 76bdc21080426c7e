"""What a branch no longer measures, or measures less well, than the revision of `--against` did."""

import contextlib
from collections.abc import Iterator, Sequence

from dgcloud.errors import UsageError
from dgcloud.gate import wording
from dgcloud.schema.plan import Scenario
from dgcloud.schema.sweeps import plain_name
from dgcloud.schema.verdict import RuleChange
from dgcloud.schema.workloads import MIN_SDK
from dgcloud.suite.against import Against
from dgcloud.suite.config.reading import Config, Entry
from dgcloud.suite.config.scenarios import obstacle
from dgcloud.suite.config.tables import FeatureTable, ModelTable
from dgcloud.suite.data.labels import Labels
from dgcloud.suite.model import Model
from dgcloud.suite.suite import Suite

_AMOUNTS = {"audio_secs": "max_real_time_factor", "items": "min_items_per_sec"}
"""The keys that a budget's figure is worked out from."""
_LOOP_KEYS = ("num_runs", "min_secs", "max_secs", "max_samples")
"""Those of [timing] that decide how many samples there are."""


def lost_devices(suite: Suite, base: Against) -> Iterator[RuleChange]:
    for name, earlier in base.config.devices.items():
        today = suite.config.devices.get(name)
        if today is None or not any(today is suite.config.device_set(each) for each in suite.device_sets):
            continue
        key = f"devices.{name}"
        if today.farm != earlier.farm:
            yield RuleChange(key=f"{key}.farm", before=earlier.farm, after=today.farm)
        if earlier.selection not in (None, today.selection):
            yield RuleChange(key=f"{key}.selection", before=earlier.selection, after=today.selection)
        if not set(earlier.devices) <= set(today.devices):
            yield _listing(f"{key}.devices", earlier.devices, today.devices)


def lost_sets(earlier: Entry, then: Config, entry: Entry, today: Config) -> Iterator[RuleChange]:
    """Lists a model that was taken off a device set, or off a device that has moved to a set without it."""
    if entry.table.devices is None:
        return
    before, after = then.sets_with(earlier, list(then.all_sets)), today.sets_with(entry, list(today.all_sets))
    has_left_a_set = any(name in today.all_sets and name not in after for name in before)
    if has_left_a_set or not _devices_in(before, then) <= _devices_in(after, today):
        yield RuleChange(key=f"models.{entry.name}.devices", before=_sets(earlier, then), after=_sets(entry, today))


def _devices_in(set_names: Sequence[str], config: Config) -> set[tuple[str, str | None]]:
    sets = map(config.device_set, set_names)
    return {(each.farm, device) for each in sets for device in each.devices or (each.selection,)}


def _sets(entry: Entry, config: Config) -> str:
    """Names a model's sets with their devices, which may be all that has changed."""
    if entry.table.devices is None:
        return "every set"
    described = []
    for name in config.set_names(entry.table.devices):
        devices = config.device_set(name).devices
        described.append(f"{name} ({wording.some(devices)})" if devices else name)
    return ", ".join(described)


def lost_features(base: Against, of_model: str | None = None) -> Iterator[RuleChange]:
    """Lists the revision's features that are gone: all of them, or those that ran one of its models."""
    for table in base.removed_features:
        if of_model in (None, *map(plain_name, table.models)):
            yield _listing(f"features.{table.name}", table.models, [])


def weakened_features(suite: Suite, base: Against, of_model: str) -> Iterator[RuleChange]:
    """Lists the changes to any of their models that may keep one model's features from running on a device."""
    config = suite.config
    for table in config.tables.features:
        earlier = base.earlier_feature(table)
        if earlier is None or of_model not in map(plain_name, table.models):
            continue
        gates = config.gate_policy().on_sets(table.name, config.set_names(suite.device_sets))
        for name in table.models:
            entry = config.entry_named(name)
            former = base.earlier_entry(entry)
            if former is None:
                continue
            yield from lost_sets(former, base.config, entry, config)
            if not any(settings.allow_unsupported for settings in gates):
                continue  # A feature that a device cannot run blocks anyway.
            yield from lost_android_versions(former, entry)
            before, after = _written_scenario(earlier, former), _written_scenario(table, entry)
            if before != after:
                yield RuleChange(key=f"features.{table.name}.scenarios.{name}", before=before, after=after)


def _written_scenario(table: FeatureTable, entry: Entry) -> str:
    chosen = [scenario for name, scenario in table.scenarios.items() if plain_name(name) == entry.name]
    return (chosen or entry.table.scenarios or ["default"])[0]


def lost_launches(suite: Suite, base: Against) -> dict[str, RuleChange]:
    """Gives each `cold_start` that is gone, by today's name of its model or feature."""
    lost = {}
    for entry in suite.config.entries:
        former = base.earlier_entry(entry)
        if former and former.table.cold_start and not entry.table.cold_start:
            lost[entry.name] = RuleChange(key=f"models.{entry.name}.cold_start", before=True, after=False)
    for table in suite.config.tables.features:
        earlier = base.earlier_feature(table)
        if earlier and earlier.cold_start and not table.cold_start:
            lost[table.name] = RuleChange(key=f"features.{table.name}.cold_start", before=True, after=False)
    return lost


def lost_cases(earlier: Entry, entry: Entry, against: Against) -> Iterator[RuleChange]:
    """Lists the scenarios and sizes that a model has lost."""
    before, after = earlier.table, entry.table
    key = f"models.{entry.name}"
    if against.removed_scenarios(earlier, entry):
        yield _listing(f"{key}.scenarios", before.scenarios or ["default"], after.scenarios or ["default"])
    for name, sizes in before.sweep.items():
        kept = after.sweep.get(name, [])
        if not set(sizes) <= set(kept) and sizes not in after.sweep.values():
            yield _listing(f"{key}.sweep.{name}", sizes, kept)


def weakened_scenarios(model: Model, against: Against) -> Iterator[RuleChange]:
    """Lists those that no device can run any longer, and those that may now leave nodes to the CPU."""
    unsupported = [each.name for each in model.scenarios if obstacle(model.runtime, each, model.library.settings)]
    if not unsupported and not any(each.require_full_delegation for each in against.config.tables.scenarios.values()):
        return
    runnable_then: dict[str, Scenario] = {}
    with contextlib.suppress(UsageError):  # Planning reports it, if the model is to run at all.
        runnable_then = against.counterpart(model).scenarios
    for scenario in model.scenarios:
        before = runnable_then.get(scenario.name)
        if before and scenario.name in unsupported:
            key = f"models.{model.plain_name}.scenarios"
            yield RuleChange(key=key, before=before.name, after=f"{scenario.name}, unsupported")
        elif before and before.require_full_delegation and not scenario.require_full_delegation:
            yield RuleChange(key=f"scenarios.{scenario.name}.require_full_delegation", before=True, after=False)


def lost_checks(earlier: Entry, entry: Entry, against: Against) -> Iterator[RuleChange]:
    """Lists the keys that weaken a check without naming it."""
    before, after = earlier.table, entry.table
    key = f"models.{entry.name}"
    if before.preflight and not after.preflight and _has_host_by_default(before):
        yield RuleChange(key=f"{key}.preflight", before=True, after=False)
    if _has_other_class_folders(earlier, entry, against):
        yield RuleChange(key=f"{key}.dataset.labels", before="folders", after="folders, changed")
    yield from _lost_labels(earlier, entry, against)
    gates = against.config.gate_policy().on_sets(earlier.name, list(against.config.all_sets))
    for amount, budget in _AMOUNTS.items():
        old, new = getattr(before, amount), getattr(after, amount)
        is_smaller = isinstance(old, float) and isinstance(new, float) and new < old
        has_budget = any(getattr(gate, budget) is not None for gate in gates)
        if old is not None and old != new and not is_smaller and has_budget:
            yield RuleChange(key=f"{key}.{amount}", before=old, after=new)


def _lost_labels(earlier: Entry, entry: Entry, against: Against) -> Iterator[RuleChange]:
    """Lists samples that were picked out of a labelled set or relabelled, and names that give numbers another class."""
    if earlier.table.dataset is None or entry.table.dataset is None:
        return
    key = f"models.{entry.name}.dataset"
    try:
        then = against.model_with_checks(earlier).table
        assert then.dataset
        before, after = Labels(then, then.dataset, "dataset"), Labels(entry.table, entry.table.dataset, "dataset")
        if not before.exist:
            return
        samples_before, samples_after = before.sample_hashes(), after.sample_hashes()
        has_new_names = then.dataset.classes is None and after.classes(()).has_numeric_names
    except (UsageError, OSError):  # The revision had no score to lose, or planning reports it.
        return
    kept = samples_before & samples_after
    if 0 < len(kept) < len(samples_before):  # With none kept it is another set, as for a new task.
        yield RuleChange(key=f"{key}.samples", before=len(samples_before), after=f"{len(kept)} of them")
    if samples_after != samples_before and _are_relabelled(before, after):  # Otherwise, the key itself is listed.
        yield RuleChange(key=f"{key}.labels", before="written", after="written, changed")
    if has_new_names:
        yield RuleChange(key=f"{key}.classes", before=None, after="names that are numbers")


def _are_relabelled(before: Labels, after: Labels) -> bool:
    try:
        then, now = before.written_by_content(), after.written_by_content()
    except (UsageError, OSError):
        return False
    return any(then[sample] != now[sample] for sample in then.keys() & now.keys())


def _has_other_class_folders(earlier: Entry, entry: Entry, against: Against) -> bool:
    """Whether a sample that was labelled by its folder has moved to another, or is no longer labelled so."""
    if earlier.table.dataset is None or earlier.table.dataset.labels:
        return False
    try:
        before = _class_folders(against.model_with_checks(earlier).table)
    except (UsageError, OSError):  # The revision had no score to lose.
        return False
    if not before:
        return False
    after = _class_folders(entry.table)
    return not after or any(before[sample] != after[sample] for sample in before.keys() & after.keys())


def _class_folders(table: ModelTable) -> dict[str, set[str | None]]:
    return Labels(table, table.dataset, "dataset").folders_by_content() if table.dataset else {}


def lost_android_versions(earlier: Entry, entry: Entry) -> Iterator[RuleChange]:
    before, after = earlier.table.min_sdk, entry.table.min_sdk
    if after > max(before, MIN_SDK):
        yield RuleChange(key=f"models.{entry.name}.min_sdk", before=before, after=after)


def shortened_loop(earlier: Entry, then: Config, entry: Entry, today: Config) -> Iterator[RuleChange]:
    for key in _LOOP_KEYS:
        before, after = _timing(key, earlier, then), _timing(key, entry, today)
        if after < before:
            is_own = key in earlier.table.timing.model_fields_set | entry.table.timing.model_fields_set
            table = f"models.{entry.name}.timing" if is_own else "timing"
            yield RuleChange(key=f"{table}.{key}", before=before, after=after)


def _timing(key: str, entry: Entry, config: Config) -> float:
    own = entry.table.timing
    value: float = getattr(own if key in own.model_fields_set else config.tables.timing, key)
    return value


def _has_host_by_default(table: ModelTable) -> bool:
    """Whether the phones' outputs are held to the pre-flight's, though nothing asks for that."""
    return table.reference == "auto" and not (table.has_goldens or table.dataset or table.asks_for_host)


def _listing(key: str, before: Sequence[object], after: Sequence[object]) -> RuleChange:
    return RuleChange(key=key, before=", ".join(map(str, before)), after=", ".join(map(str, after)) or None)
