"""What devices said of themselves in stored runs, which is more than most catalogues say."""

import contextlib
from collections.abc import Iterable

from dgcloud.errors import DgcloudError
from dgcloud.schema.devices import Device
from dgcloud.schema.records import DeviceFacts
from dgcloud.store.history import SEARCHED_RUNS, Summaries
from dgcloud.store.runs import Store

FarmDevice = tuple[str, str]
"""A farm's name, and a device's id there."""


def measured_facts(store: Store, farms: Iterable[str]) -> dict[FarmDevice, DeviceFacts]:
    """From each device's latest run. The summaries say which that is, so few runs are read whole."""
    wanted = set(farms)
    latest_runs: dict[FarmDevice, str] = {}
    for run in Summaries(store).read(store.run_ids()[-SEARCHED_RUNS:]):
        for cell in run.cells:
            if cell.device and cell.setup.get("farm") in wanted and "model" in cell.setup:
                latest_runs[cell.setup["farm"], cell.device] = run.name
    facts: dict[FarmDevice, DeviceFacts] = {}
    for run_id in set(latest_runs.values()):
        with contextlib.suppress(DgcloudError):  # A damaged run only leaves the facts unknown.
            for result in store.load(run_id).results:
                key = (result.conditions.farm or "", result.device or "")
                if latest_runs.get(key) == run_id and result.conditions.model:
                    facts[key] = result.conditions
    return facts


def with_facts(device: Device, facts: DeviceFacts | None) -> Device:
    """Fills in what the catalogue leaves out. For the chip and memory, the device's own word comes first."""
    if facts is None:
        return device
    known = {
        "maker": device.maker or facts.manufacturer,
        "model_code": device.model_code or facts.model,
        "sdk": device.sdk or facts.sdk,
        "abis": device.abis or list(filter(None, [facts.abi])),
        "first_abi_only": device.first_abi_only or not device.abis,
        "chip": facts.soc or device.chip,
        "ram_bytes": facts.ram_bytes or device.ram_bytes,
    }
    return device.model_copy(update=known)
