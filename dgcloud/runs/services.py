"""What a run takes from the world outside, so that a test can replace it."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from dgcloud.apk.beside import Capacity, wanted_bytes
from dgcloud.clock import Clock
from dgcloud.farms.port import Farm, FarmContext, open_farm
from dgcloud.farms.settings import FarmName, FarmSettings
from dgcloud.host.process.warm import WarmProcesses
from dgcloud.progress import Progress
from dgcloud.schema.apks import ApkSet

if TYPE_CHECKING:
    from dgcloud.apk.packager import Order
    from dgcloud.suite.planned import Planned


class ApkMaker(Protocol):
    def anticipate(self, models: Iterable[Path]) -> None: ...

    def package(self, orders: Sequence["Order"]) -> list[ApkSet]: ...


def _make_plans(*arguments: Any, **options: Any) -> "Planned":
    from dgcloud.suite.planning import make_plans  # It is slow to import, and only a new run needs it.

    return make_plans(*arguments, **options)


def _open_packager(progress: Progress, environ: Mapping[str, str]) -> AbstractContextManager[ApkMaker]:
    from dgcloud.apk.packager import Packager  # A run on the host never needs it.

    return Packager(progress, environ)


@dataclass(frozen=True)
class Services:
    progress: Progress = field(default_factory=Progress)
    clock: Clock = field(default_factory=Clock)
    environ: Mapping[str, str] = field(default_factory=lambda: os.environ)
    planner: Callable[..., "Planned"] = _make_plans
    packager: Callable[[Progress, Mapping[str, str]], AbstractContextManager[ApkMaker]] = _open_packager
    open_farm: Callable[[FarmName, FarmContext], Farm] = open_farm
    warm: WarmProcesses = field(default_factory=WarmProcesses)


class Farms:
    """Opens each farm once, when it is first needed."""

    def __init__(self, services: Services, settings: FarmSettings) -> None:
        self._open_farm = services.open_farm
        self._context = FarmContext(settings, services.environ, services.clock, services.progress, services.warm)
        self._opened: dict[FarmName, Farm] = {}

    def __getitem__(self, name: FarmName) -> Farm:
        if name not in self._opened:
            self._opened[name] = self._open_farm(name, self._context)
        return self._opened[name]

    def capacity(self, name: FarmName) -> Capacity:
        traits = self[name].traits
        return Capacity(name, traits.max_apk_bytes, traits.beside, wanted_bytes(self._context.environ))

    def close(self) -> None:
        while self._opened:
            self._opened.popitem()[1].close()
