"""What the farms share about devices: picking a set's from a catalogue, API levels, makers, and file names."""

import hashlib
import re
from collections.abc import Sequence

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.farms.settings import DeviceSet
from dgcloud.schema.devices import Device

NONE_IS_FREE = "None is free now, so the job will queue."
"""A device's warning."""

_API_LEVELS = {
    "4.4": 19, "5": 21, "5.1": 22, "6": 23, "7": 24, "7.1": 25, "8": 26, "8.1": 27,
    "9": 28, "10": 29, "11": 30, "12": 31, "12.1": 32, "13": 33, "14": 34, "15": 35, "16": 36, "17": 37,
}  # fmt: skip
_FIRST_API_LEVEL = 21  # A number from here on is no release of Android.
# By the first word of a device's name.
_MAKERS = {
    "google": "Google", "pixel": "Google", "nexus": "Google", "samsung": "Samsung", "galaxy": "Samsung",
    "motorola": "Motorola", "moto": "Motorola", "xiaomi": "Xiaomi", "redmi": "Xiaomi", "poco": "Xiaomi",
    "oneplus": "OnePlus", "oppo": "Oppo", "vivo": "Vivo", "realme": "Realme", "huawei": "Huawei", "honor": "Honor",
    "sony": "Sony", "nothing": "Nothing",
}  # fmt: skip

# As in `shiba:34`, `shiba-34`, `Google Pixel 8-14.0` and `Google Pixel 8 (14)`.
_ID = re.compile(r"(?P<name>.+?)(?:[-:]| \()(?P<version>\d{1,2}(?:\.\d+)*)\)?(?::\w+)*")
_PLAIN_NAME = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,63}")


def pick(device_set: DeviceSet, catalogue: Sequence[Device]) -> list[Device]:
    listing = f"`dgcloud devices --farm {device_set.farm}` lists them."
    if not device_set.devices:
        raise UsageError(f"The {device_set.farm} device set names no `devices`.", f"Add their ids; {listing}")
    by_id = {device.id: device for device in catalogue}
    for wanted in device_set.devices:
        if wanted not in by_id:
            remedy = _instead_of(wanted, list(by_id), device_set.farm, listing)
            raise UsageError(f"{device_set.farm} has no device '{wanted}'.", remedy)
    return [by_id[wanted] for wanted in dict.fromkeys(device_set.devices)]


def _instead_of(wanted: str, known: Sequence[str], farm: str, listing: str) -> str:
    """Suggests what to use for an unknown id.

    The same model with another Android is nearer than another model whose id is spelt more alike.
    """
    name, sdk = split_id(wanted)

    def sdk_distance(device_id: str) -> int:
        _, other_sdk = split_id(device_id)
        return abs((other_sdk or 0) - (sdk or 0))

    versions = [each for each in known if split_id(each)[0].casefold() == name.casefold()]
    if versions:
        versions.sort(key=sdk_distance)
        return f"Did you mean {' or '.join(map(repr, versions))}? {listing}"
    remedy = f"{did_you_mean(wanted, known)} {listing}"
    if name != wanted:
        remedy += (
            " If the id is another farm's, name that farm in the set: "
            f"`dgcloud devices --like SET --farm {farm}` then finds the same phones."
        )
    return remedy


def split_id(device_id: str) -> tuple[str, int | None]:
    """The part that names the model, and the API level."""
    parts = _ID.fullmatch(device_id)
    return (parts["name"], api_level_of(parts["version"])) if parts else (device_id, None)


def api_level(release: str) -> int | None:
    """Converts Android's release number to an API level, for catalogues that give only the release."""
    parts = release.split(".")
    return _API_LEVELS.get(".".join(parts[:2])) or _API_LEVELS.get(parts[0])


def api_level_of(version: str) -> int | None:
    """Returns the API level for text that may be a release or an API level."""
    if version.isdecimal() and int(version) >= _FIRST_API_LEVEL:
        return int(version)
    return api_level(version)


def maker_in(name: str) -> str | None:
    """Finds the maker in a device's name, for catalogues that give only a name."""
    return _MAKERS.get(name.casefold().partition(" ")[0])


def form_named(form_factor: str) -> str | None:
    """A catalogue's word, such as `PHONE`, as `Device.form`."""
    return None if "UNSPECIFIED" in form_factor else form_factor.lower() or None


def safe_name(name: str) -> str:
    """Any text from a farm as a file name that is valid everywhere. Names that differ only in case stay apart."""
    if _PLAIN_NAME.fullmatch(name):
        return name
    stem = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:48]
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()
    return f"{stem or 'x'}-{digest[:8]}"
