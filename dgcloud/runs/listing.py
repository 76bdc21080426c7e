"""What `dgcloud devices` shows: the devices that meet some criteria, or a set's counterparts on another farm."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace

from dgcloud.errors import DgcloudError, UsageError, did_you_mean
from dgcloud.farms.counterparts import Counterpart, counterpart, from_id, is_usable
from dgcloud.farms.criteria import Criteria
from dgcloud.farms.registry import FARMS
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


class Listing(Document):
    format: int = 1
    devices: list[ListedDevice]
    sets: dict[str, DeviceSet]
    proposed: dict[str, DeviceSet] = {}
    """Sets of the usable devices that were chosen, to paste into the configuration."""
    unstated: dict[str, int] = {}
    """By a fact that was asked for: how many devices were left out because nothing states it."""
    counterparts: list[Counterpart] = []


def list_devices(
    config: Config, store: Store, services: Services, farm: str | None, set_name: str | None, criteria: Criteria
) -> Listing:
    if farm is None and criteria.words and criteria.words[0].lower() in FARMS:  # `dgcloud devices firebase pixel`
        farm, criteria = criteria.words[0], replace(criteria, words=criteria.words[1:])
    catalogues: dict[FarmName, list[Device]]
    with closing(Farms(services, config.farms)) as farms:
        if set_name:
            targets = resolve_targets({set_name: config.device_set(set_name)}, farms, services.progress)
            catalogues = {target.farm: target.devices for target in targets}
        else:
            catalogues = {name: farms[name].catalogue() for name in _farms_to_ask(config, farm)}
    chosen, unstated = [], Counter[str]()
    for device in _described(catalogues, config, store):
        verdicts = criteria.verdicts(device)
        if all(verdicts.values()):
            chosen.append(device)
        elif False not in verdicts.values():
            unstated.update(fact for fact, verdict in verdicts.items() if verdict is None)
    proposed = _sets_of(chosen) if criteria.narrow else {}
    return Listing(devices=chosen, sets=config.devices, proposed=proposed, unstated=unstated)


def list_counterparts(config: Config, store: Store, services: Services, farm: str, set_name: str) -> Listing:
    """The set's phones on `farm`. Its own farm may be out of reach, as when it has closed."""
    device_set, farm = config.device_set(set_name), _known_farm(farm)
    with closing(Farms(services, config.farms)) as farms:
        catalogue = _described({farm: farms[farm].catalogue()}, config, store)
        members = _members(set_name, device_set, farms, services.progress)
    counterparts = [counterpart(device, catalogue) for device in _described({device_set.farm: members}, config, store)]
    matches = list(dict.fromkeys(each.match for each in counterparts if each.match))
    return Listing(
        devices=[device for device in catalogue if device.id in matches],
        sets=config.devices,
        proposed={set_name: DeviceSet(farm=farm, devices=matches)} if matches else {},
        counterparts=counterparts,
    )


def _members(set_name: str, device_set: DeviceSet, farms: Farms, progress: Progress) -> list[Device]:
    if not device_set.devices:  # Only the farm knows them.
        if members := farms[device_set.farm].resolve(device_set):
            return members
        raise UsageError(f"{device_set.farm} does not say which devices '{set_name}' has.", "List them in `devices`.")
    try:
        listed = {device.id: device for device in farms[device_set.farm].catalogue()}
    except DgcloudError as error:
        progress.warning(f"Going by the ids of '{set_name}' and by stored runs. {error.cause}")
        listed = {}
    return [listed.get(device_id) or from_id(device_id) for device_id in dict.fromkeys(device_set.devices)]


def _described(catalogues: Mapping[FarmName, Sequence[Device]], config: Config, store: Store) -> list[ListedDevice]:
    facts = measured_facts(store, catalogues)
    devices = []
    for farm, catalogue in catalogues.items():
        for device in catalogue:
            fields = dict(with_facts(device, facts.get((farm, device.id))))
            devices.append(ListedDevice(**fields, farm=farm, sets=_sets_with(device, farm, config)))
    return devices


def _sets_of(devices: Sequence[ListedDevice]) -> dict[str, DeviceSet]:
    sets: dict[str, DeviceSet] = {}
    for device in filter(is_usable, devices):
        sets.setdefault(f"{device.farm}-set", DeviceSet(farm=device.farm)).devices.append(device.id)
    return sets


def _sets_with(device: Device, farm: FarmName, config: Config) -> list[str]:
    names = []
    for name, device_set in config.devices.items():
        if device_set.farm == farm and device.id in device_set.devices:
            names.append(name)
    return names


def _farms_to_ask(config: Config, farm: str | None) -> list[FarmName]:
    if farm is None:
        configured = [device_set.farm for device_set in config.devices.values()]
        return list(dict.fromkeys(configured)) or ["host"]
    return [_known_farm(farm)]


def _known_farm(farm: str) -> FarmName:
    if farm.lower() not in FARMS:
        raise UsageError(f"There is no farm '{farm}'.", did_you_mean(farm, FARMS))
    return farm.lower()
