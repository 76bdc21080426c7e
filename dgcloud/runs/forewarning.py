"""What a run that is drawn up will come to, said while it has still cost nothing."""

from collections.abc import Iterator, Sequence

from dgcloud.apk import native
from dgcloud.errors import UsageError
from dgcloud.gate import wording
from dgcloud.progress import Progress
from dgcloud.runs.journal import Journal
from dgcloud.runs.run import Run
from dgcloud.runs.services import Farms
from dgcloud.runtimes import Runtime
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.cells import Cell
from dgcloud.schema.pin import Pin
from dgcloud.schema.settings import RuntimeSettings
from dgcloud.schema.summary import covers
from dgcloud.store.runs import PLANS_FOLDER, Store


def unfinished_twins(journal: Journal, farms: Farms, store: Store) -> Iterator[str]:
    """Only warns, because a script may submit the same work twice on purpose."""
    paid = {work for work in _work(journal) if farms[work[0]].traits.paid}
    for run_id in store.own_run_ids() if paid else ():
        # A run keeps its copies of the models until it ends, which spares reading every journal.
        plans = store.folder(run_id) / PLANS_FOLDER
        if not any(Bundle.blobs_in(plans / runtime).folder.is_dir() for runtime in journal.plans):
            continue
        try:
            other = Run.open(store, run_id)
        except (UsageError, OSError):
            continue
        shared = sorted({device for _, device, _ in paid & _work(other.journal)})
        if shared and not (other.journal.finished or other.cancelled):
            yield (
                f"Run {run_id} is unfinished, and does the same work on {wording.some(shared)}. This run pays for it "
                f"again. `dgcloud resume {run_id}` gets that run's results; `dgcloud cancel {run_id}` stops it."
            )


def _work(journal: Journal) -> set[tuple[str, str, str]]:
    """Each farm, device and plan. A selection stands for the devices that its farm names only at the start."""
    return {
        (target.farm, device, plan.plan_hash)
        for target in journal.targets
        for device in filter(None, [target.device_set.selection, *(device.id for device in target.devices)])
        for plan in journal.plans.values()
    }


def lost_pinned_devices(journal: Journal, pin: Pin) -> Iterator[str]:
    """The gate will miss them, as after a move to another farm."""
    selection = journal.selection
    if selection.purpose.chooses_sides or not all(target.devices for target in journal.targets):
        return
    devices = {device.id for target in journal.targets for device in target.devices}
    cases = set(journal.order)
    for acceptance in pin.acceptances:
        asked = [cell for cell in acceptance.cells if (cell.model, cell.scenario) in cases]
        lost = sorted({cell.device for cell in asked if cell.device} - devices)
        lost += [cell.label for cell in asked if cell.device in devices and not _is_planned(cell, journal)]
        share_a_cell = any(cell.device in devices for cell in asked)
        if lost and covers(selection.device_set, acceptance.device_set, share_a_cell=share_a_cell):
            yield (
                f"The pinned baseline has {wording.some(lost)}, which this run lacks, so the gate cannot pass. "
                "If the devices were changed on purpose, pin this run afterwards with `dgcloud baseline accept`."
            )


def _is_planned(cell: Cell, journal: Journal) -> bool:
    places = [(target, device) for target in journal.targets for device in target.devices if device.id == cell.device]
    return any(journal.sets_of(cell.model, target, device) for target, device in places)


def _libraries(journal: Journal, bundles: Sequence[Bundle]) -> Iterator[tuple[Runtime, RuntimeSettings]]:
    for bundle in bundles:
        for library in bundle.plan.libraries:
            yield library.runtime, bundle.settings_of(library)
        if not bundle.plan.libraries:
            yield bundle.plan.runtime, journal.runtimes.get(bundle.plan.runtime, RuntimeSettings())


def check_abis(journal: Journal, bundles: Sequence[Bundle], farms: Farms, progress: Progress) -> None:
    """Refuses `abis` or a build that no device of a set can load. `progress` hears of `abis` that some cannot."""
    for target in journal.targets:
        own_bundles = [bundle for bundle in bundles if journal.devices_by_cases(target, bundle.plan.runtime)]
        for runtime, settings in _libraries(journal, own_bundles):
            if settings.archive and farms[target.farm].traits.needs_apks:
                native.require_a_build(settings.archive, target.devices, f"devices.{target.name}")
            if settings.abis and farms[target.farm].traits.needs_apks:
                native.require_a_fit(runtime, settings, target.devices, f"devices.{target.name}")
                native.warn_of_missing_abis(runtime, settings, settings.abis, target.devices, progress)
