"""Sees that each job about to start has its APKs."""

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
    from dgcloud.apk.packager import Order

    journal, wanted = run.journal, lacking_apks(run, farms)
    orders = [
        Order(
            bundle=Bundle.open(run.bundle_folder(runtime)),
            settings=journal.runtimes.get(runtime, RuntimeSettings()),
            devices=target.devices,
            game_loop=farms[target.farm].traits.game_loop,
            max_apk_bytes=farms[target.farm].traits.max_apk_bytes,
        )
        for (_, runtime), target in wanted.items()
    ]
    for ((_, runtime), target), apks in zip(wanted.items(), packager.package(orders), strict=True):
        target.apks[runtime] = apks
    run.save()


def _on_disk(apks: ApkSet | None) -> bool:
    return apks is not None and all(apk.path.is_file() for apk in (apks.app, apks.test) if apk)
