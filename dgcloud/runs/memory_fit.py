"""Names the models that a device's memory cannot hold, where its farm's catalogue states how much it has."""

from collections.abc import Iterator, Sequence

from dgcloud.errors import UsageError
from dgcloud.gate import wording
from dgcloud.runs.journal import Journal
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.devices import Device
from dgcloud.schema.metrics import BYTES_PER_GB
from dgcloud.schema.workloads import USABLE_RAM_SHARE, Workload


def memory_warnings(journal: Journal, bundles: Sequence[Bundle]) -> Iterator[str]:
    """Raises `UsageError` for a model that no device of a set can hold, so that its jobs would all be wasted."""
    for bundle in bundles:
        for (model, label), workloads in _workloads(bundle).items():
            resident_bytes = sum(workload.resident_bytes for workload in workloads)
            needs = f"{label} needs at least {resident_bytes / BYTES_PER_GB:.1f} GB of memory"
            for target in journal.targets:
                devices = [device for device in target.devices if journal.sets_of(model, target, device)]
                too_small = _with_less(devices, resident_bytes)
                if too_small and len(too_small) == len(devices) and not any(each.mmap for each in workloads):
                    raise UsageError(
                        f"{needs}, more than any device of devices.{target.name} has: {wording.some(too_small)}.",
                        "Choose larger devices, which `dgcloud devices --memory-gb` lists, or a smaller model. "
                        "The model's `devices` can keep it off this set, and `mmap = true` runs it from storage.",
                    )
                if tight := _with_less(devices, resident_bytes / USABLE_RAM_SHARE):
                    yield (
                        f"{needs}, and may not fit {wording.some(tight)}. An app can count on about "
                        f"{USABLE_RAM_SHARE:.0%} of a device's memory."
                    )


def _workloads(bundle: Bundle) -> dict[tuple[str, str], list[Workload]]:
    """Lists by model and label what is loaded at once: each model or feature, and each baseline that is larger."""
    found = {}
    for case in bundle.plan.cases:
        if case.frames:
            if len(case.frames.stages) > 1:
                found[case.model, case.model] = [stage.workload for stage in case.frames.stages]
            continue
        *baselines, candidate = (side.workload for side in bundle.plan.sides(case))
        found[case.model, case.model] = [candidate]
        for baseline in baselines:
            if baseline.resident_bytes > candidate.resident_bytes:
                found[case.model, f"The baseline of {case.model}"] = [baseline]
    return found


def _with_less(devices: Sequence[Device], size_bytes: float) -> list[str]:
    return [
        f"{device.id} ({device.ram_bytes / BYTES_PER_GB:.1f} GB)"
        for device in devices
        if device.ram_bytes and device.ram_bytes < size_bytes
    ]
