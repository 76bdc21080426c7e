"""The devices that `--devices` names, checked against the farms' catalogues."""

from collections.abc import Mapping

from dgcloud.errors import InfrastructureError, UsageError
from dgcloud.farms.port import Farm
from dgcloud.farms.settings import DeviceSet
from dgcloud.progress import Progress
from dgcloud.runs.journal import Target
from dgcloud.runs.services import Farms
from dgcloud.schema.devices import Device
from dgcloud.schema.workloads import MIN_SDK


def resolve_targets(
    sets: Mapping[str, DeviceSet], farms: Farms, progress: Progress, *, must_reach: bool = True
) -> list[Target]:
    """A device that two sets share is measured once. A dry run passes `must_reach=False`."""
    targets: list[Target] = []
    owners: dict[tuple[str, str], Target] = {}
    for name, device_set in sets.items():
        devices = _resolve(name, device_set, farms[device_set.farm], progress, must_reach)
        for device in devices:
            _check(name, device, progress)
        target = Target(name=name, device_set=device_set, devices=[])
        for device in devices:
            owner = owners.setdefault((device_set.farm, device.id), target)
            if owner is target:
                target.devices.append(device)
            else:
                owner.other_sets.setdefault(device.id, []).append(name)
        if target.devices or not devices:
            targets.append(target)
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
