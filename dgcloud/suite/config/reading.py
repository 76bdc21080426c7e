"""Reads dgcloud.toml, or a DepthGauger config. No model is opened here."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import ValidationError

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.farms.registry import all_specs, spec_of
from dgcloud.farms.settings import FarmSettings
from dgcloud.runtimes import RUNTIMES, Runtime
from dgcloud.schema.policy import GatePolicy, GateSettings
from dgcloud.schema.settings import Budget, Deadlines, RuntimeSettings
from dgcloud.schema.sweeps import plain_name
from dgcloud.suite.addresses.address import is_fetched, place_of
from dgcloud.suite.addresses.remote import Remote
from dgcloud.suite.config import depthgauger
from dgcloud.suite.config.device_sets import DeviceSetTable, built_in_sets
from dgcloud.suite.config.entry import Entry as Entry
from dgcloud.suite.config.features import check_features
from dgcloud.suite.config.paths import FILE_NAME, config_path, shown
from dgcloud.suite.config.places import ConfigText, Place
from dgcloud.suite.config.tables import ConfigFile, ModelTable, plain_text
from dgcloud.suite.config.validation import spelled, validated


@dataclass(frozen=True)
class Config:
    tables: ConfigFile
    entries: list[Entry]
    place: Place | None
    elsewhere: str | None = None
    """If there is no file here but one in a folder above, the remedy for whatever that leaves undefined."""

    @classmethod
    def empty(cls) -> "Config":
        return cls(ConfigFile(), [], None)

    @property
    def path(self) -> Path | None:
        return self.place.source.path if self.place else None

    @property
    def remotes(self) -> Mapping[Path, Remote]:
        """The paths that stand for addresses. The entries share them."""
        return self.entries[0].remotes if self.entries else {}

    @property
    def farms(self) -> FarmSettings:
        return self.tables.farms

    @property
    def runtimes(self) -> dict[Runtime, RuntimeSettings]:
        return self.tables.runtimes

    @property
    def budget(self) -> Budget:
        return self.tables.budget

    @property
    def deadlines(self) -> Deadlines:
        return self.tables.deadlines

    @property
    def devices(self) -> dict[str, DeviceSetTable]:
        return self.tables.devices

    @property
    def all_sets(self) -> dict[str, DeviceSetTable]:
        return built_in_sets() | self.devices

    def device_set(self, name: str) -> DeviceSetTable:
        return self.all_sets[self._set_name(name)]

    def set_names(self, names: Sequence[str]) -> list[str]:
        """Spells the sets as the configuration does, and lists each once."""
        return list(dict.fromkeys(map(self._set_name, names)))

    def sets_with(self, entry: Entry, names: Sequence[str]) -> list[str]:
        """Lists those of the sets on which the model runs."""
        own = self.set_names(entry.table.devices or names)
        return [name for name in self.set_names(names) if name in own]

    def _set_name(self, name: str) -> str:
        sets = self.all_sets
        if known := spelled(name, sets):
            return known
        if self.path is None:
            raise UsageError(
                f"There is no device set '{name}', and no {FILE_NAME} to define one.",
                self.elsewhere or f"{did_you_mean(name, sets)} `dgcloud init` writes a configuration with a pixel-set.",
            )
        remedy = did_you_mean(name, sets)
        if not self.devices:
            remedy += f" Or add a [devices.{name}] table with a `farm` and its `devices`."
        raise UsageError(f"{shown(self.path)} has no device set '{name}'.", remedy)

    @property
    def names(self) -> list[str]:
        """Those of its models and its features."""
        return [*(entry.name for entry in self.entries), *(table.name for table in self.tables.features)]

    def entry_named(self, name: str) -> Entry:
        """Finds a model that is known to be listed, by its name or that of one of its sizes."""
        entries = {entry.name: entry for entry in self.entries}
        return entries.get(name) or entries[plain_name(name)]

    def gate_policy(self) -> GatePolicy:
        own = {entry.name: entry.table.gate for entry in self.entries if entry.table.gate.model_fields_set}
        own |= {table.name: table.gate for table in self.tables.features if table.gate.model_fields_set}
        own_keys = {name: sorted(gate.model_fields_set) for name, gate in own.items()}
        for entry in self.entries:
            if plain_name(entry.name) in own:  # It may only look like a size of that model.
                own.setdefault(entry.name, self.tables.gate)
        policy = GatePolicy(suite=self.tables.gate, models=own, own_keys=own_keys)
        if any(device_set.gate.model_fields_set for device_set in self.devices.values()):
            policy.sets = {name: device_set.set_gate() for name, device_set in self.all_sets.items()}
        return policy


def load_config(path: Path | None, cwd: Path) -> Config:
    if path is None and not (cwd / FILE_NAME).exists():
        return replace(Config.empty(), elsewhere=_advice_to_go_up(cwd))
    return config_from(ConfigText.read(config_path(path, cwd)), beside=lambda: load_config(None, cwd))


def _advice_to_go_up(cwd: Path) -> str | None:
    for folder in cwd.absolute().parents:
        if os.path.isfile(folder / FILE_NAME):  # noqa: PTH113 - the method raises for a folder that may not be read.
            return f"Run dgcloud in {folder}, which has a {FILE_NAME}."
    return None


def config_from(text: ConfigText, beside: Callable[[], Config]) -> Config:
    """`beside` gives the working folder's dgcloud.toml, because a DepthGauger config names no devices or farms."""
    place = Place(text)
    return _from_depthgauger(place, beside) if text.is_json else from_toml(place)


def from_toml(place: Place) -> Config:
    remotes: dict[Path, Remote] = {}
    tables = validated(ConfigFile, place.source.parse(), place, remotes)
    config = Config(tables, _entries(tables.models, place, remotes), place)
    _check_across_tables(config, place)
    _check_sets_of_models(config)
    check_features(tables.features, [entry.name for entry in config.entries], place)
    return config


def default_names(files: Sequence[Path]) -> list[str]:
    """Each file's stem or, where two share one, as much more of the path as tells them apart."""
    files = [Path("/", place_of(file)) if is_fetched(file) else file for file in files]  # A name outlives a hash.
    names = [file.stem for file in files]
    for depth in range(1, max((len(file.parts) for file in files), default=0) + 1):
        counts = Counter(names)
        names = [
            name if counts[name] == 1 else "/".join(file.parts[1:][-depth:])
            for name, file in zip(names, files, strict=True)
        ]
    return list(map(plain_text, names))


def _from_depthgauger(place: Place, beside: Callable[[], Config]) -> Config:
    data = place.source.parse()
    if depthgauger.is_mlts_list(data):
        raise UsageError(
            f"{place} looks like an MLTS model list.", f"Convert it with `dgcloud init --from {place}`, and use that."
        )
    entry = depthgauger.convert(data, place)
    rest = beside()
    return Config(rest.tables.model_copy(update={"features": []}), [entry], rest.place or place)


def _entries(models: Sequence[ModelTable], place: Place, remotes: dict[Path, Remote]) -> list[Entry]:
    files = list(dict.fromkeys(model.file for model in models if model.name is None))
    defaults = dict(zip(files, default_names(files), strict=True))
    entries: dict[str, Entry] = {}
    for index, model in enumerate(models):
        entry = Entry(model.name or defaults[model.file], model, place.at("models", index), remotes=remotes)
        if entry.name in entries:
            raise UsageError(f"{entry.where('name')}: a second model is called '{entry.name}'.", "Give each a `name`.")
        entries[entry.name] = entry
    return list(entries.values())


def _check_across_tables(config: Config, place: Place) -> None:
    for runtime, settings in config.runtimes.items():
        needs_builds = RUNTIMES[runtime].needs_builds
        for key in ("aar", "version") if needs_builds else ("archive", "host"):
            if getattr(settings, key):
                others = "`archive` or `host`" if needs_builds else "`aar` or `version`"
                raise UsageError(f"{place.at('runtimes', runtime, key)} is not for {runtime}.", f"Use {others}.")
        if settings.aar and settings.version:
            raise UsageError(f"{place.at('runtimes', runtime)} has both `aar` and `version`.", "Keep one.")
    for name, device_set in config.devices.items():
        if device_set.selection and not spec_of(device_set.farm).takes_selection:
            titles = [spec.title for spec in all_specs().values() if spec.takes_selection]
            raise UsageError(
                f"{place.at('devices', name, 'selection')} is only for {' and '.join(titles)}.",
                f"List the ids in `devices`; `dgcloud devices --farm {device_set.farm}` shows them.",
            )


def _check_sets_of_models(config: Config) -> None:
    """Refuses a set that does not exist, and one whose `gate` contradicts a model's."""
    policy, sets = config.gate_policy(), config.all_sets
    for entry in config.entries:
        for name in entry.table.devices or ():
            if not spelled(name, sets):
                raise UsageError(
                    f"{entry.where('devices')}: there is no device set '{name}'.", did_you_mean(name, sets)
                )
        for name in config.sets_with(entry, list(policy.sets)) if entry.name in policy.own_keys else ():
            try:
                GateSettings.model_validate(dict(policy.on_set(entry.name, name)))
            except ValidationError as error:
                problem = error.errors()[0]["msg"].removeprefix("Value error, ").partition("; ")[0]
                cause = f"{entry.where('gate')} does not fit the `gate` of devices.{name}: {problem}."
                raise UsageError(cause, "Change one of the two.") from None
