"""What `dgcloud devices` shows: the devices that meet some criteria, or a set's counterparts on another farm."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace

from dgcloud.errors import DgcloudError, UsageError, did_you_mean
from dgcloud.farms.counterparts import DeviceCounterpart, counterpart, from_id, is_usable
from dgcloud.farms.criteria import Criteria
from dgcloud.farms.registry import FARMS, spec_of
from dgcloud.farms.settings import DeviceSet, FarmName
from dgcloud.progress import Progress
from dgcloud.runs.services import Farms, Services
from dgcloud.runs.targets import resolve_targets
from dgcloud.schema.base import Document
from dgcloud.schema.devices import Device
from dgcloud.store.measured_devices import measured_facts, with_facts
from dgcloud.store.runs import Store
from dgcloud.suite.config.reading import Config


class ListedDevice(Device):
    farm: FarmName
    sets: list[str] = []


class ProposedSet(DeviceSet):
    gate: dict[str, bool | float | None] = {}
    """The keys of the set that it replaces."""


class Listing(Document):
    format: int = 1
    devices: list[ListedDevice]
    sets: dict[str, DeviceSet]
    proposed: dict[str, ProposedSet] = {}
    """Sets of the usable devices that were chosen, to paste into the configuration."""
    unstated: dict[str, int] = {}
    """By a fact that was asked for: how many devices were left out because nothing states it."""
    counterparts: list[DeviceCounterpart] = []
    farm_table: str | None = None
    """With --like: the new farm's `[farms.NAME]`, as TOML to complete, unless the configuration has one."""
    needs: list[str] = []
    """With --like: what else the new farm needs wherever a run is submitted."""


def list_devices(
    config: Config,
    store: Store,
    services: Services,
    farm_names: Sequence[str],
    set_names: Sequence[str],
    criteria: Criteria,
) -> Listing:
    if not farm_names and criteria.words and criteria.words[0].lower() in FARMS:  # `dgcloud devices firebase pixel`
        farm_names, criteria = criteria.words[:1], replace(criteria, words=criteria.words[1:])
    catalogues: dict[FarmName, list[Device]] = {}
    with closing(Farms(services, config.farms)) as farms:
        if set_names:
            sets = {name: config.device_set(name) for name in set_names}
            for target in resolve_targets(sets, farms, services.progress):
                catalogues.setdefault(target.farm, []).extend(target.devices)
        else:
            catalogues = {name: farms[name].catalogue() for name in _farms_to_ask(config, farm_names)}
    chosen, unstated = [], Counter[str]()
    for device in _described(catalogues, config, store):
        verdicts = criteria.verdicts(device)
        if all(verdicts.values()):
            chosen.append(device)
        elif False not in verdicts.values():
            unstated.update(fact for fact, verdict in verdicts.items() if verdict is None)
    proposed = _sets_of(chosen) if criteria.narrow else {}
    return Listing(devices=chosen, sets=config.devices, proposed=proposed, unstated=unstated)


def list_counterparts(config: Config, store: Store, services: Services, farm: str, set_names: Sequence[str]) -> Listing:
    """The sets' phones on `farm`. Their own farms may be out of reach, as when one has closed."""
    sets, farm = {name: config.device_set(name) for name in set_names}, _known_farm(farm)
    listing = Listing(devices=[], sets=config.devices)
    with closing(Farms(services, config.farms)) as farms:
        catalogue = _described({farm: farms[farm].catalogue()}, config, store)
        for name, device_set in sets.items():
            members = _described(
                {device_set.farm: _members(name, device_set, farms, store, services.progress)}, config, store
            )
            counterparts = [counterpart(device, catalogue) for device in members]
            listing.counterparts += [each for each in counterparts if each not in listing.counterparts]
            if matches := list(dict.fromkeys(each.match for each in counterparts if each.match)):
                listing.proposed[name] = ProposedSet(farm=farm, devices=matches, gate=device_set.set_gate().keys)
    if listing.proposed:
        is_configured = farm in config.farms.model_dump(exclude_unset=True)
        listing.farm_table = None if is_configured else spec_of(farm).settings_text or None
        listing.needs = _needs(farm)
    matched = {each.match for each in listing.counterparts}
    listing.devices = [device for device in catalogue if device.id in matched]
    return listing


def _needs(farm: FarmName) -> list[str]:
    spec = spec_of(farm)
    needs = []
    if spec.extra:
        needs.append(f"dgcloud's extra `{spec.extra.name}`, or `{spec.extra.command}`.")
    if spec.secrets:
        needs.append(f"{' and '.join(spec.secrets)} in the environment, or `dgcloud auth login {farm}`.")
    if sign_in := spec.external_sign_in:
        needs.append(f"{sign_in.description}. {sign_in.advice}")
    return needs


def _members(set_name: str, device_set: DeviceSet, farms: Farms, store: Store, progress: Progress) -> list[Device]:
    if not device_set.devices:  # Only the farm knows them.
        if members := farms[device_set.farm].resolve(device_set):
            return members
        raise UsageError(f"{device_set.farm} does not say which devices '{set_name}' has.", "List them in `devices`.")
    try:
        listed = {device.id: device for device in farms[device_set.farm].catalogue()}
    except DgcloudError as error:
        progress.warning(f"Using only the ids of '{set_name}' and the stored runs. {error.cause}")
        listed = {}
    known = list(listed.values())
    if not listed.keys() >= set(device_set.devices):
        measured = measured_facts(store, [device_set.farm])
        known += [with_facts(from_id(device_id), facts) for (_, device_id), facts in measured.items()]
    known.sort(key=lambda device: device.id not in device_set.devices)  # A device's own facts come first.
    return [listed.get(device_id) or from_id(device_id, known) for device_id in dict.fromkeys(device_set.devices)]


def _described(catalogues: Mapping[FarmName, Sequence[Device]], config: Config, store: Store) -> list[ListedDevice]:
    facts = measured_facts(store, catalogues)
    devices = []
    for farm, catalogue in catalogues.items():
        for device in catalogue:
            fields = dict(with_facts(device, facts.get((farm, device.id))))
            devices.append(ListedDevice(**fields, farm=farm, sets=_sets_with(device, farm, config)))
    return devices


def _sets_of(devices: Sequence[ListedDevice]) -> dict[str, ProposedSet]:
    sets: dict[str, ProposedSet] = {}
    for device in filter(is_usable, devices):
        sets.setdefault(f"{device.farm}-set", ProposedSet(farm=device.farm)).devices.append(device.id)
    return sets


def _sets_with(device: Device, farm: FarmName, config: Config) -> list[str]:
    names = []
    for name, device_set in config.devices.items():
        if device_set.farm == farm and device.id in device_set.devices:
            names.append(name)
    return names


def _farms_to_ask(config: Config, named: Sequence[str]) -> list[FarmName]:
    if not named:
        configured = [device_set.farm for device_set in config.devices.values()]
        return list(dict.fromkeys(configured)) or ["host"]
    return list(dict.fromkeys(map(_known_farm, named)))


def _known_farm(farm: str) -> FarmName:
    if farm.lower() not in FARMS:
        raise UsageError(f"There is no farm '{farm}'.", did_you_mean(farm, FARMS))
    return farm.lower()
