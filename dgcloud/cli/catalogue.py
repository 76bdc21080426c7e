"""A listing of devices on a terminal."""

from rich.console import Console

from dgcloud.farms.counterparts import DeviceCounterpart
from dgcloud.farms.criteria import sold_gb
from dgcloud.printable import printable
from dgcloud.report.console import new_table, say
from dgcloud.runs.listing import ListedDevice, Listing, ProposedSet
from dgcloud.schema.workloads import MIN_SDK
from dgcloud.suite.config.places import toml_key, toml_value


def draw_listing(console: Console, listing: Listing) -> None:
    table = new_table("farm", "id", "name", "API", "notes")
    for device in listing.devices:
        cells = [device.farm, device.id, device.name, str(device.sdk or ""), _notes(device)]
        table.add_row(*map(printable, cells))
    if listing.devices:
        console.print(table)
    else:
        say(console, "No device matches.")
    for fact, count in listing.unstated.items():
        say(console, f"Left out {count} whose {fact} is unknown: neither the farm nor a stored run states it.")
    console.print()
    for counterpart in listing.counterparts:
        say(console, _sentence(counterpart))
    if not listing.counterparts:
        _draw_sets(console, listing)
    elif listing.proposed:
        if listing.needs:
            say(console, "\nWherever you submit, as in CI, the new farm needs:")
        for need in listing.needs:
            say(console, f"- {need}")
        say(console, "\nPut what follows in your configuration, in place of the table of the same name.")
        say(console, "If a baseline is pinned, run on the new set and pin that run with `dgcloud baseline accept`.")
    for name, device_set in listing.proposed.items():
        console.print()
        for line in _toml_lines(name, device_set):
            say(console, line)
    if listing.farm_table:
        say(console, f"\n{listing.farm_table.rstrip()}")


def _draw_sets(console: Console, listing: Listing) -> None:
    for name, device_set in listing.sets.items():
        members = ", ".join(device_set.devices) or device_set.selection or "every attached device"
        say(console, f"Set {name} ({device_set.farm}): {members}")
    if not listing.sets:
        say(console, "No device sets yet: `dgcloud init` writes one, and --farm NAME lists a farm's catalogue.")


def _sentence(counterpart: DeviceCounterpart) -> str:
    others = ", ".join(counterpart.others)
    if counterpart.match:
        return f"{counterpart.device} is {counterpart.match}." + (f" Also listed: {others}." if others else "")
    return f"{counterpart.device} has no match: {counterpart.reason}." + (f" Nearest: {others}." if others else "")


def _toml_lines(name: str, device_set: ProposedSet) -> list[str]:
    members = [f"  {toml_value(device_id)}," for device_id in device_set.devices]
    gate = [f"gate.{key} = {toml_value(value)}" for key, value in device_set.gate.items()]
    head = [f"[devices.{toml_key(name)}]", f"farm = {toml_value(device_set.farm)}"]
    return [*head, "devices = [", *members, "]", *gate]


def _notes(device: ListedDevice) -> str:
    notes = [f"in {name}" for name in device.sets]
    if device.form not in (None, "phone"):
        notes.append(str(device.form))
    if device.chip:
        notes.append(device.chip)
    if device.ram_bytes:
        notes.append(f"{sold_gb(device.ram_bytes)} GB")
    if device.virtual:
        notes.append("virtual")
    if device.sdk and device.sdk < MIN_SDK:
        notes.append(f"too old: needs API {MIN_SDK}")
    if device.unavailable:
        notes.append(device.unavailable)
    notes += device.warnings
    return "; ".join(filter(None, notes))
