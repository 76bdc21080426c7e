"""Finds the same phone in another farm's catalogue. A near miss is named, and never proposed."""

import re
from collections.abc import Sequence

from dgcloud.farms.catalogue import maker_in, split_id
from dgcloud.schema.base import Document
from dgcloud.schema.devices import Device
from dgcloud.schema.workloads import MIN_SDK

_RELEASE_IN_NAME = re.compile(r" \(\d{1,2}(\.\d+)*\)$")


class DeviceCounterpart(Document):
    device: str
    """Its id in the set."""
    match: str | None = None
    """The id of the same model with the same Android version, on the other farm."""
    reason: str | None = None
    """Why there is none."""
    others: list[str] = []
    """The other farm's further entries for this model."""


def from_id(device_id: str, known: Sequence[Device] = ()) -> Device:
    """Describes a device that its farm lists no more, from its id and the model's other versions among `known`."""
    name, sdk = split_id(device_id)
    for other in known:
        if split_id(other.id)[0] == name:
            # Not its chip, because one name may be sold with several.
            model = other.model_dump(include={"name", "maker", "model_code", "virtual"})
            return Device(id=device_id, sdk=sdk, **model)
    return Device(id=device_id, name=name, sdk=sdk, maker=maker_in(name))


def counterpart(device: Device, catalogue: Sequence[Device]) -> DeviceCounterpart:
    models = [other for other in catalogue if _is_same_model(device, other)]
    # A shared code is the best evidence, because one name may be sold with different chips.
    models.sort(key=lambda other: (not _share_a_code(device, other), bool(other.warnings), other.id))
    same_android = [other for other in models if device.sdk and other.sdk == device.sdk]
    same_chip = [other for other in same_android if not _differ(device.chip, other.chip)]
    usable = [other for other in same_chip if is_usable(other)]
    if usable:
        others = [other.id for other in models if other is not usable[0]]
        return DeviceCounterpart(device=device.id, match=usable[0].id, others=others)
    if same_chip:
        reason = "it is listed, but cannot be used"
    elif same_android:
        reason = "that model has another chip there"
    elif models:
        reason = "that model runs another Android version there" if device.sdk else "its Android version is unknown"
    elif device.maker or device.model_code or " " in device.name or any(map(_goes_by_code, catalogue)):
        reason = "that model is not listed"
    else:
        reason = "nothing says which model it is: not its id, its farm's catalogue or a stored run"
    return DeviceCounterpart(device=device.id, reason=reason, others=[other.id for other in models])


def is_usable(device: Device) -> bool:
    return not device.unavailable and (device.sdk is None or device.sdk >= MIN_SDK)


def _is_same_model(device: Device, other: Device) -> bool:
    if device.virtual != other.virtual:
        return False
    if device.maker and other.maker and _first_word(device.maker) != _first_word(other.maker):
        return False
    maker = device.maker or other.maker or ""
    return bool(_names(device, maker) & _names(other, maker))


def _share_a_code(device: Device, other: Device) -> bool:
    return bool(device.model_code) and device.model_code == other.model_code


def _names(device: Device, maker: str) -> set[str]:
    """Its name and its code, because catalogues and phones give either for the other.

    Each stays whole but for the maker, so that a Pixel 8 is neither an 8a nor an 8 Pro.
    """
    noise = {_first_word(maker), "unlocked"}
    names = set()
    for text in (_RELEASE_IN_NAME.sub("", device.name), device.model_code or ""):
        words = re.findall(r"[^\W_]+", text.casefold().replace("+", "plus"))
        names.add("".join(word for word in words if word not in noise))
    return names - {""}


def _first_word(text: str) -> str:
    return text.casefold().strip().partition(" ")[0]


def _differ(fact: str | None, other_fact: str | None) -> bool:
    return bool(fact and other_fact) and fact != other_fact


def _goes_by_code(device: Device) -> bool:
    """Whether a bare code such as `shiba` is enough to find the model, as on Google's farms."""
    return split_id(device.id)[0] == device.model_code
