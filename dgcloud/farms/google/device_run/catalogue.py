"""Device Run's devices. They are filtered here, as the API's own filter is documented in two ways."""

from collections.abc import Iterable

from dgcloud.farms.google.api import describe
from dgcloud.farms.http.replies import Json
from dgcloud.schema.devices import Device


def devices_in(listed: Iterable[Json]) -> list[Device]:
    return [_device(found) for found in listed if found["name"].text and found["platform"].text != "IOS"]


def _device(found: Json) -> Device:
    device_id, sdk = found["name"].text.rpartition("/")[2], found["osVersion"].number
    automated = not found["supportedProducts"] or any(product["automation"] for product in found["supportedProducts"])
    busy = found["availability"]["available"].text == "AVAILABILITY_NONE"
    device = Device(
        id=device_id,
        name=found["displayName"].prose or device_id,
        sdk=int(sdk) if sdk else None,
        abis=[abi.text for abi in found["androidDetails"]["supportedAbis"]],
        virtual=found["hardwareType"].text == "VIRTUAL",
        warnings=["None is free now, so the job will queue."] if busy else [],
        unavailable=None if automated else "it does not run automated tests.",
    )
    return describe(
        device,
        capacity=found["availability"]["capacity"].text,
        deprecated=found["lifecycle"]["state"].text == "DEPRECATED",
        preview=found["lifecycle"]["state"].text == "PREVIEW",
        denied=found["accessDeniedReasons"],
    )
