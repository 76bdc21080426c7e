"""Device Run's devices. They are filtered here, as the API's own filter is documented in two ways."""

from collections.abc import Iterable

from dgcloud.farms.catalogue import NONE_IS_FREE, form_named
from dgcloud.farms.google.api import describe
from dgcloud.farms.http.replies import Json
from dgcloud.schema.devices import Device


def devices_in(listed: Iterable[Json]) -> list[Device]:
    return [_device(entry) for entry in listed if entry["name"].text and entry["platform"].text != "IOS"]


def _device(entry: Json) -> Device:
    device_id = entry["name"].text.rpartition("/")[2]
    sdk = entry["osVersion"].number
    products = entry["supportedProducts"]
    automated = not products or any(product["automation"] for product in products)
    busy = entry["availability"]["available"].text == "AVAILABILITY_NONE"
    device = Device(
        id=device_id,
        name=entry["displayName"].prose or device_id,
        sdk=int(sdk) if sdk else None,
        abis=[abi.text for abi in entry["androidDetails"]["supportedAbis"]],
        virtual=entry["hardwareType"].text == "VIRTUAL",
        maker=entry["manufacturer"].prose or None,
        model_code=entry["modelCode"].prose or None,
        form=form_named(entry["formFactor"].prose),
        warnings=[NONE_IS_FREE] if busy else [],
        unavailable=None if automated else "it does not run automated tests.",
    )
    return describe(
        device,
        capacity=entry["availability"]["capacity"].text,
        deprecated=entry["lifecycle"]["state"].text == "DEPRECATED",
        preview=entry["lifecycle"]["state"].text == "PREVIEW",
        denied=entry["accessDeniedReasons"],
    )
