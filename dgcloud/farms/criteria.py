"""Choosing devices by what they are: the flags of `dgcloud devices`, and whether a device meets them."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self, get_args

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.farms.catalogue import api_level_of
from dgcloud.schema.devices import Device
from dgcloud.schema.settings import Abi

_FORM_FACTORS = ("phone", "tablet", "wearable", "tv", "automotive", "desktop", "xr")
_KINDS = ("physical", "virtual")
_32_BIT_ABIS = {"arm64-v8a": "armeabi-v7a", "x86_64": "x86"}
_SIZES_SOLD_GB = (1, 2, 3, 4, 6, 8, 10, 12, 16, 18, 24, 32)
_RANGE = re.compile(r"(?P<low>\d{1,4}(\.\d)?)((?P<open>\+)|-(?P<high>\d{1,4}(\.\d)?))?")


@dataclass(frozen=True)
class Range:
    low: float
    high: float

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high


@dataclass(frozen=True)
class Criteria:
    """A device must meet every field that is given, and any one value of a field that has several."""

    words: Sequence[str] = ()
    makers: Sequence[str] = ()
    sdks: Sequence[Range] = ()
    abis: Sequence[str] = ()
    forms: Sequence[str] = ()
    chips: Sequence[str] = ()
    memory_gb: Sequence[Range] = ()

    @classmethod
    def from_flags(
        cls,
        *,
        words: Sequence[str],
        makers: Sequence[str],
        android: Sequence[str],
        abis: Sequence[str],
        forms: Sequence[str],
        chips: Sequence[str],
        memory_gb: Sequence[str],
    ) -> Self:
        return cls(
            words=tuple(words),
            makers=tuple(makers),
            sdks=tuple(map(_android_range, android)),
            abis=_known("--abi", abis, get_args(Abi)),
            forms=_known("--form", forms, _FORM_FACTORS + _KINDS),
            chips=tuple(chips),
            memory_gb=tuple(_range("--memory-gb", text, float, "8, 8+ or 4-6") for text in memory_gb),
        )

    @property
    def narrow(self) -> bool:
        return self != Criteria()

    def verdicts(self, device: Device) -> dict[str, bool | None]:
        """By the fact that was asked about. None where nothing states that fact of this device."""
        text = f"{device.id} {device.name}".casefold()
        verdicts: dict[str, bool | None] = {"name": all(word.casefold() in text for word in self.words)}
        form_factors = [form for form in self.forms if form in _FORM_FACTORS]
        kinds = [form for form in self.forms if form in _KINDS]
        if self.makers:
            verdicts["maker"] = _mentions(device.maker, self.makers)
        if self.sdks:
            verdicts["Android version"] = _within(device.sdk, self.sdks)
        if self.abis:
            verdicts["ABI"] = _runs(device, self.abis)
        if form_factors:
            verdicts["form"] = None if device.form is None else device.form in form_factors
        if kinds:
            verdicts["kind"] = ("virtual" if device.virtual else "physical") in kinds
        if self.chips:
            verdicts["chip"] = _mentions(device.chip, self.chips)
        if self.memory_gb:
            verdicts["memory"] = _within(sold_gb(device.ram_bytes) if device.ram_bytes else None, self.memory_gb)
        return verdicts


def sold_gb(ram_bytes: int) -> int:
    """The size that a phone is sold as. Android reports less, because the firmware keeps some."""
    gibibytes = ram_bytes / (1 << 30)
    return next((size for size in _SIZES_SOLD_GB if size >= gibibytes), math.ceil(gibibytes))


def _within(value: float | None, ranges: Sequence[Range]) -> bool | None:
    return None if value is None else any(value in each for each in ranges)


def _runs(device: Device, wanted: Sequence[str]) -> bool | None:
    if set(wanted) & set(device.abis):
        return True
    if not device.abis or (device.first_abi_only and _32_BIT_ABIS.get(device.abis[0]) in wanted):
        return None
    return False


def _mentions(fact: str | None, wanted: Sequence[str]) -> bool | None:
    if not fact:
        return None
    return any(text.casefold() in fact.casefold() for text in wanted)


def _known(flag: str, given: Sequence[str], known: Sequence[str]) -> tuple[str, ...]:
    for value in given:
        if value.lower() not in known:
            raise UsageError(f"{flag} cannot be '{value}'.", did_you_mean(value, known))
    return tuple(value.lower() for value in given)


def _android_range(text: str) -> Range:
    def level(version: str) -> int:
        if known := api_level_of(version):
            return known
        raise UsageError(f"--android: there is no Android {version}.", "Give a release, as 14, or an API level, as 34.")

    levels = _range("--android", text, level, "14, 13+ or 12-14")
    if re.fullmatch(r"(.*-)?(8|12)", text.strip()):  # These two releases span two API levels.
        return Range(levels.low, levels.high + 1)
    return levels


def _range(flag: str, text: str, number: Callable[[str], float], examples: str) -> Range:
    parts = _RANGE.fullmatch(text.strip())
    if parts:
        high = math.inf if parts["open"] else number(parts["high"] or parts["low"])
        if number(parts["low"]) <= high:
            return Range(number(parts["low"]), high)
    raise UsageError(f"{flag} cannot be '{text}'.", f"Write it like {examples}.")
