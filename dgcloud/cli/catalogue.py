"""A listing of devices on a terminal."""

from rich.console import Console

from dgcloud.printable import printable
from dgcloud.report.terminal import new_table, say
from dgcloud.runs.targets import ListedDevice, Listing
from dgcloud.schema.plan import MIN_SDK


def draw_listing(console: Console, listing: Listing) -> None:
    table = new_table("farm", "id", "name", "API", "notes")
    for device in listing.devices:
        cells = [device.farm, device.id, device.name, str(device.sdk or ""), _notes(device)]
        table.add_row(*map(printable, cells))
    if listing.devices:
        console.print(table)
    else:
        say(console, "No device matches.")
    console.print()
    for name, device_set in listing.sets.items():
        members = ", ".join(device_set.devices) or device_set.selection or "every attached device"
        say(console, f"Set {name} ({device_set.farm}): {members}")
    if not listing.sets:
        say(console, "No device sets yet: `dgcloud init` writes one, and --farm NAME lists a farm's catalogue.")


def _notes(device: ListedDevice) -> str:
    notes = [f"in {name}" for name in device.sets]
    if device.virtual:
        notes.append("virtual")
    if device.sdk and device.sdk < MIN_SDK:
        notes.append(f"too old: needs API {MIN_SDK}")
    if device.unavailable:
        notes.append(device.unavailable)
    notes += device.warnings
    return "; ".join(filter(None, notes))
