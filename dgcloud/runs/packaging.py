"""Sees that each job about to start has its APKs."""

from dgcloud.errors import InfrastructureError
from dgcloud.runs.journal import Target
from dgcloud.runs.run import Run
from dgcloud.runs.services import ApkMaker, Farms
from dgcloud.runtimes import Runtime
from dgcloud.schema.apks import ApkSet
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.settings import RuntimeSettings


def lacking_apks(run: Run, farms: Farms) -> dict[tuple[int, Runtime], Target]:
    """The APKs that jobs yet to start need, and that the cache does not have."""
    journal = run.journal
    return {
        (job.target, job.runtime): target
        for job in journal.jobs
        if job.state in ("planned", "starting")
        and farms[(target := journal.targets[job.target]).farm].traits.needs_apks
        and not _on_disk(target.apks.get(job.runtime))
    }


def package(run: Run, farms: Farms, packager: ApkMaker) -> None:
    from dgcloud.apk.harness import UnfitLibrary
    from dgcloud.apk.packager import Order

    journal, wanted = run.journal, lacking_apks(run, farms)
    orders = [
        Order(
            bundle=Bundle.open(run.bundle_folder(runtime)),
            settings=journal.runtimes.get(runtime, RuntimeSettings()),
            devices=target.devices,
            game_loop=farms[target.farm].traits.game_loop,
            capacity=farms.capacity(target.farm),
        )
        for (_, runtime), target in wanted.items()
    ]
    try:
        packed = packager.package(orders)
    except UnfitLibrary as error:
        # As one side of a comparison, it is like a library that cannot be fetched.
        if journal.selection.purpose.chooses_sides or any(order.bundle.plan.libraries for order in orders):
            raise InfrastructureError(error.cause, error.remedy) from error
        raise
    for ((_, runtime), target), apks in zip(wanted.items(), packed, strict=True):
        target.apks[runtime] = apks
    run.save()


def _on_disk(apks: ApkSet | None) -> bool:
    return apks is not None and all(apk.path.is_file() for apk in (apks.app, apks.test, *apks.beside) if apk)
