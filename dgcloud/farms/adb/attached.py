"""The phones that adb sees, and why one of them cannot be used."""

import re
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from dgcloud.errors import InfrastructureError
from dgcloud.farms.adb import play_protect
from dgcloud.farms.adb.program import Adb
from dgcloud.schema.devices import Device

_READY = "device"
_RECONNECT = "Reconnect its cable, or run `adb reconnect offline`."
LOCKED = "it has not been unlocked since it started, so Android will start no app. Unlock it."
_EXPLANATIONS = {
    "unauthorized": "it is unauthorised. Unlock it and accept the question about USB debugging.",
    "authorizing": "it is still being authorised. Try again in a moment.",
    "connecting": "it is still connecting. Try again in a moment.",
    "offline": f"it is offline. {_RECONNECT}",
    "no permissions": "this user has no permission for its USB port. Install the udev rules "
    "(`apt install android-sdk-platform-tools-common`), join the plugdev group, and reconnect it.",
}
_FORMS = {"tablet": "tablet", "watch": "wearable", "tv": "tv", "automotive": "automotive"}
_OTHER_STATES = ("bootloader", "recovery", "rescue", "sideload", "host", "unknown", "detached")
_ANY_STATE = "|".join([_READY, *_EXPLANATIONS, *_OTHER_STATES])
# A serial can hold spaces: "(no serial number)", or a wireless phone's "adb-... (2)._adb-tls-connect._tcp".
_LINE = re.compile(rf"(\S.*?)\s+({_ANY_STATE})(?=[\s;]|$)(.*)")
_LINE_WITH_NEW_STATE = re.compile(r"([^\s*]+)\s+(\S+)(.*)")


@dataclass(frozen=True)
class Attached:
    serial: str
    state: str
    model: str | None = None

    @property
    def problem(self) -> str | None:
        if self.state == _READY:
            return None
        return _EXPLANATIONS.get(self.state, f"it is in the state '{self.state}'. Start Android on it.")


def parse_listing(text: str) -> list[Attached]:
    """Reads `adb devices -l`. A state that this release does not know still gives a phone."""
    phones = []
    for line in text.partition("List of devices attached")[2].splitlines():
        match = _LINE.match(line) or _LINE_WITH_NEW_STATE.match(line)
        if not match:
            continue
        serial, state, details = match.groups()
        model = re.search(r"\bmodel:(\S+)", details)
        phones.append(Attached(serial, state, model[1].replace("_", " ") if model else None))
    return phones


def attached(adb: Adb) -> list[Attached]:
    reply = adb.call("devices", "-l")
    if not reply.ok:
        raise InfrastructureError(
            f"adb could not list the phones: {reply.text}", "Run `adb kill-server`, and try again."
        )
    return parse_listing(reply.stdout)


def why_gone(adb: Adb) -> str | None:
    """Says why a phone is no longer usable. None if the phone that `adb` addresses is still there and ready."""
    for phone in attached(adb):
        if phone.serial == adb.serial:
            return phone.problem
    return "it was unplugged. Reconnect it."


def is_locked_since_boot(adb: Adb) -> bool:
    """Whether the phone has not been unlocked since it booted.

    Apps' storage is encrypted until then, and `am instrument` would wait without end. False if it cannot be told.
    """
    user = adb.shell("am", "get-current-user").stdout.strip()
    if not user.isdecimal():
        return False
    return adb.shell("am", "get-started-user-state", user).stdout.strip() == "RUNNING_LOCKED"


def describe(adb: Adb, phones: list[Attached], allow_play_protect: bool) -> list[Device]:
    """One device for each phone, however many connections it has."""
    with ThreadPoolExecutor() as pool:
        devices = list(pool.map(lambda phone: _describe(adb.on(phone.serial), phone, allow_play_protect), phones))
    refs = Counter(device.ref for device in devices)
    connections: dict[tuple[str, ...], list[Device]] = defaultdict(list)
    for device in devices:
        if device.ref and refs[device.ref] > 1:
            # Some makers give all their phones one serial number, so that alone does not prove it.
            connections[device.ref, _boot_id(adb.on(device.id))].append(device)
        else:
            connections[(device.id,)].append(device)
    return [_preferred(same_phone) for same_phone in connections.values()]


def _boot_id(adb: Adb) -> str:
    """Reads the boot id. Random at each boot. Empty if the phone does not say."""
    with suppress(InfrastructureError):
        return adb.shell("cat", "/proc/sys/kernel/random/boot_id").stdout.strip()
    return ""


def _preferred(connections: list[Device]) -> Device:
    """Chooses among one phone's connections.

    The cable: it is faster, and its name is the phone's serial number, under which history carries on.
    """
    chosen, *others = sorted(connections, key=lambda device: (device.id != device.ref, device.id))
    notes = [f"It is also attached as {other.id}, and is measured once." for other in others]
    return chosen.model_copy(update={"warnings": chosen.warnings + notes})


def _describe(adb: Adb, phone: Attached, allow_play_protect: bool) -> Device:
    name = phone.model or phone.serial
    if phone.problem:
        return Device(id=phone.serial, name=name, unavailable=phone.problem)
    try:
        listing = adb.shell("getprop").stdout
        locked = is_locked_since_boot(adb)
        memory = re.search(r"^MemTotal: +(\d+) kB", adb.shell("cat", "/proc/meminfo").stdout, re.MULTILINE)
        exposure = play_protect.obstacle(adb)
    except InfrastructureError:
        listing, locked, memory, exposure = "", False, None, None
    properties = dict(re.findall(r"^\[(.+?)\]: \[(.*)\]$", listing, re.MULTILINE))
    sdk = properties.get("ro.build.version.sdk", "")
    if not sdk.isdecimal():
        return Device(id=phone.serial, name=name, unavailable=f"it does not answer. {_RECONNECT}")
    on_qemu = properties.get("ro.kernel.qemu") == "1" or properties.get("ro.boot.qemu") == "1"
    virtual = on_qemu or phone.serial.startswith("emulator-")
    chip = [properties.get(key, "unknown") for key in ("ro.soc.manufacturer", "ro.soc.model")]
    traits = properties.get("ro.build.characteristics", "").split(",")
    warnings = ["It is an emulator, whose times say little about a phone's."] if virtual else []
    if exposure and allow_play_protect:
        warnings.append(play_protect.CONSENTED)
        exposure = None
    return Device(
        id=phone.serial,
        name=properties.get("ro.product.model") or name,
        sdk=int(sdk),
        abis=[abi for abi in properties.get("ro.product.cpu.abilist", "").split(",") if abi],
        virtual=virtual,
        maker=properties.get("ro.product.manufacturer") or None,
        model_code=properties.get("ro.product.device") or None,
        form=next((_FORMS[trait] for trait in traits if trait in _FORMS), "phone"),
        chip=None if chip[1] in ("", "unknown") else " ".join(chip),
        ram_bytes=int(memory[1]) * 1024 if memory else None,
        warnings=warnings,
        unavailable=LOCKED if locked else exposure,
        # One phone can be attached twice, by cable and by Wi-Fi. All emulators report the same number.
        ref=None if virtual else properties.get("ro.serialno") or None,
    )
