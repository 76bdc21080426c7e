"""App Center's device configurations, sets and selections. A run can do without any of these look-ups."""

import re
from collections.abc import Sequence
from functools import cached_property

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.farms.appcenter.api import Api
from dgcloud.farms.catalogue import NONE_IS_FREE, api_level, form_named, pick
from dgcloud.farms.http.replies import Json
from dgcloud.farms.http.retries import HttpError
from dgcloud.farms.http.transfers import concurrently
from dgcloud.farms.port import Job
from dgcloud.farms.settings import DeviceSet
from dgcloud.schema.devices import Device


class Devices:
    def __init__(self, api: Api) -> None:
        self._api = api

    def catalogue(self) -> list[Device]:
        return _devices(self._api.json("GET", f"{self._api.app_url}/device_configurations"))

    def resolve(self, device_set: DeviceSet) -> list[Device]:
        if device_set.selection:
            return self._members(device_set.selection)
        if not device_set.devices:
            raise UsageError(
                "The App Center device set has neither `selection` nor `devices`.",
                'Add `selection = "OWNER/SET"`, or ids from `dgcloud devices --farm appcenter`.',
            )
        if not self._known:  # With no catalogue, take the ids for App Center's own. It checks them at the start.
            return [Device(id=ref, name=ref, ref=ref) for ref in dict.fromkeys(device_set.devices)]
        ids = {device.ref: device.id for device in self._known}
        wanted = [ids.get(name, name) for name in device_set.devices]
        return pick(device_set.model_copy(update={"devices": wanted}), self._known)

    def selection(self, job: Job) -> str:
        """The set's own selection, or a new one where the job is for only some of its devices."""
        whole = job.device_set.selection
        if whole and (not job.devices or self._members(whole) == job.devices):
            return whole
        refs = [device.ref or self._ref_of(device.name) for device in job.devices]
        try:
            if all(refs):
                return self._select(refs)
        except HttpError as error:
            if not whole or error.transient:
                raise
        assert whole, "resolve() gives every listed device a ref"
        self._api.context.progress.warning(f"App Center cannot pick devices out of '{whole}', so all of them will run.")
        return whole

    def _select(self, refs: Sequence[str | None]) -> str:
        made = self._api.json("POST", f"{self._api.app_url}/device_selection", json={"devices": refs})
        if not made["shortId"].text:
            raise self._api.failure("made a device selection without an id", transient=False)
        return made["shortId"].text

    def _ref_of(self, name: str) -> str | None:
        for device in self._known:
            if same_device(device.name, name):
                return device.ref
        return None

    def _members(self, selection: str) -> list[Device]:
        owner, is_set, _ = selection.partition("/")
        if not is_set:
            # A selection id's devices cannot be listed. This request only finds a bad token before the build.
            self._api.optional(self._api.app_url)
            return []
        members = self._sets.get(selection.casefold())
        if members is None and any(name.startswith(f"{owner.casefold()}/") for name in self._sets):
            raise UsageError(
                f"App Center has no device set '{selection}'.",
                f"{did_you_mean(selection, self._sets)} A selection takes the set's slug: 'UI Test' is 'ui-test'.",
            )
        return members or []

    @cached_property
    def _known(self) -> list[Device]:
        return _devices(self._api.optional(f"{self._api.app_url}/device_configurations"))

    @cached_property
    def _sets(self) -> dict[str, list[Device]]:
        urls = [f"{self._api.app_url}/{whose}/device_sets" for whose in ("owner", "user")]
        sets = {}
        for listed in concurrently(self._api.optional, urls):
            for device_set in listed:
                owner = device_set["owner"]["name"].text
                set_slug = device_set["slug"].text or slug(device_set["name"].text)
                sets[f"{owner}/{set_slug}".casefold()] = _devices(device_set["deviceConfigurations"])
        return sets


def slug(name: str) -> str:
    return "-".join(re.findall(r"\w+", name.casefold()))


def same_device(name: str, other: str) -> bool:
    """Lists write `Google Pixel 7 Android 13` where a start writes `Google Pixel 7 (13)`."""
    first, second = _comparable(name), _comparable(other)
    return first.endswith(second) or second.endswith(first)


def _comparable(name: str) -> str:
    """Normalises a device's name. The leading hyphen makes a suffix match whole words only."""
    return f"-{slug(name)}".replace("-android-", "-")


def named(name: str) -> Device:
    """A device known only by the name that a start gave it."""
    release = re.search(r"\(([\d.]+)\)$", name)
    return Device(id=name, name=name, sdk=api_level(release[1]) if release else None)


def _devices(configurations: Json) -> list[Device]:
    devices: dict[str, Device] = {}
    for configuration in configurations:
        model = configuration["model"]
        release = configuration["os"].prose
        ref = configuration["id"].text
        if not ref or model["platform"].text.casefold() == "ios":
            continue
        name = configuration["name"].prose or ref
        if model["name"] and release:
            name = f"{model['name'].prose} ({release})"
        device_id = ref if name in devices else name
        busy = [NONE_IS_FREE] if model["availabilityCount"].number == 0 else []
        devices[device_id] = Device(
            id=device_id,
            name=name,
            sdk=api_level(release),
            maker=model["manufacturer"].prose or None,
            model_code=model["model"].prose or None,
            form=form_named(model["formFactor"].prose),
            ram_bytes=_size_bytes(model["memory"]["formattedSize"].text),
            ref=ref,
            warnings=busy,
        )
    return list(devices.values())


def _size_bytes(text: str) -> int | None:
    size = re.fullmatch(r"(\d{1,4}(?:\.\d+)?) ?([GM])B", text)
    return int(float(size[1]) * {"G": 1 << 30, "M": 1 << 20}[size[2]]) if size else None
