"""Device Farm's Android devices. An id is `NAME:RELEASE`, and a run asks for the device by its ARN."""

from collections import Counter
from collections.abc import Iterable

from dgcloud.farms.catalogue import NONE_IS_FREE, api_level, form_named
from dgcloud.farms.http.replies import Json
from dgcloud.schema.devices import Device

# Device Farm names one architecture. Beside a 32-bit one the phone may have others, so that says nothing.
_ABIS = ("arm64-v8a", "x86_64")
_ARN_SUFFIX_CHARS = 8


def devices_in(listed: Iterable[Json], usd_per_hour: float) -> list[Device]:
    usable = {}
    for entry in listed:
        if entry["platform"].text == "ANDROID" and entry["arn"].text and entry["name"].text:
            usable[entry["arn"].text] = _device(entry, usd_per_hour)
    counts = Counter(device.id for device in usable.values())
    devices = []
    for arn, device in usable.items():
        if counts[device.id] > 1:  # Results are filed under the id, so it must always mean the same hardware.
            device = device.model_copy(update={"id": f"{device.id}:{arn[-_ARN_SUFFIX_CHARS:]}"})
        devices.append(device)
    return sorted(devices, key=lambda device: device.id)


def _device(entry: Json, usd_per_hour: float) -> Device:
    name, release = entry["name"].prose, entry["os"].prose
    architecture = entry["cpu"]["architecture"].text
    availability = entry["availability"].text
    device_id = f"{name}:{release}"
    if entry["fleetType"].text == "PRIVATE":
        device_id += ":private"
    return Device(
        id=device_id,
        name=name,
        sdk=api_level(release),
        abis=[architecture] if architecture in _ABIS else [],
        first_abi_only=True,
        virtual=entry["type"].text == "VIRTUAL",
        maker=entry["manufacturer"].prose or None,
        model_code=entry["modelId"].prose or None,
        form=form_named(entry["formFactor"].prose),
        # No `ram_bytes`: in AWS's own example, `memory` is the phone's storage.
        usd_per_hour=usd_per_hour,
        warnings=[NONE_IS_FREE] if availability == "BUSY" else [],
        unavailable="AWS has none of them online." if availability == "TEMPORARY_NOT_AVAILABLE" else None,
        ref=entry["arn"].text,
    )
