"""The farms' catalogues: the devices that `--devices` names, and those that `dgcloud devices` lists."""

from collections.abc import Mapping, Sequence
from contextlib import closing

from dgcloud.errors import InfrastructureError, UsageError, did_you_mean
from dgcloud.farms.port import Farm
from dgcloud.farms.registry import FARMS
from dgcloud.farms.settings import DeviceSet, FarmName
from dgcloud.progress import Progress
from dgcloud.runs.journal import Target
from dgcloud.runs.services import Farms, Services
from dgcloud.schema.base import Document
from dgcloud.schema.devices import Device
from dgcloud.schema.plan import MIN_SDK
from dgcloud.suite.config.reading import Config


def resolve_targets(
    sets: Mapping[str, DeviceSet], farms: Farms, progress: Progress, *, must_reach: bool = True
) -> list[Target]:
    """A device that two sets share is measured once. A dry run passes `must_reach=False`."""
    targets: list[Target] = []
    seen: set[tuple[str, str]] = set()
    for name, device_set in sets.items():
        devices = _resolve(name, device_set, farms[device_set.farm], progress, must_reach)
        for device in devices:
            _check(name, device, progress)
        fresh = [device for device in devices if (device_set.farm, device.id) not in seen]
        seen.update((device_set.farm, device.id) for device in fresh)
        if fresh or not devices:
            targets.append(Target(name=name, device_set=device_set, devices=fresh))
    return targets


def _resolve(name: str, device_set: DeviceSet, farm: Farm, progress: Progress, must_reach: bool) -> list[Device]:
    try:
        return farm.resolve(device_set)
    except UsageError as error:
        raise UsageError(f"devices.{name}: {error.cause}", error.remedy) from error
    except InfrastructureError as error:
        if must_reach:
            raise
        progress.warning(f"devices.{name} was not checked against the catalogue. {error.cause}")
        price = farm.traits.usd_per_hour
        return [Device(id=device_id, name=device_id, usd_per_hour=price) for device_id in device_set.devices]


def _check(name: str, device: Device, progress: Progress) -> None:
    remedy = f"Replace it in [devices.{name}]; `dgcloud devices` lists the others."
    if device.unavailable:
        raise UsageError(f"devices.{name}: {device.id} cannot be used: {device.unavailable}", remedy)
    if device.sdk is not None and device.sdk < MIN_SDK:
        raise UsageError(
            f"devices.{name}: {device.id} has API level {device.sdk}, and the harness needs {MIN_SDK} (Android 8.0).",
            remedy,
        )
    for warning in device.warnings:
        progress.warning(f"{device.id}: {warning}")


class ListedDevice(Device):
    farm: FarmName
    sets: list[str] = []


class Listing(Document):
    format: int = 1
    devices: list[ListedDevice]
    sets: dict[str, DeviceSet]


def list_devices(
    config: Config, services: Services, farm: str | None, set_name: str | None, words: Sequence[str]
) -> Listing:
    if farm is None and words and words[0].lower() in FARMS:  # `dgcloud devices firebase pixel`
        farm, words = words[0], words[1:]
    catalogues: dict[FarmName, list[Device]]
    with closing(Farms(services, config.farms)) as farms:
        if set_name:
            targets = resolve_targets({set_name: config.device_set(set_name)}, farms, services.progress)
            catalogues = {target.farm: target.devices for target in targets}
        else:
            catalogues = {name: farms[name].catalogue() for name in _farms_to_ask(config, farm)}
    devices = []
    for name, catalogue in catalogues.items():
        for device in catalogue:
            if _matches(device, words):
                devices.append(ListedDevice(**dict(device), farm=name, sets=_sets_with(device, name, config)))
    return Listing(devices=devices, sets=config.devices)


def _matches(device: Device, words: Sequence[str]) -> bool:
    text = f"{device.id} {device.name}".casefold()
    return all(word.casefold() in text for word in words)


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
    if farm.lower() not in FARMS:
        raise UsageError(f"There is no farm '{farm}'.", did_you_mean(farm, FARMS))
    return [farm.lower()]
