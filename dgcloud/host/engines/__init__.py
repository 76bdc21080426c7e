"""One engine for each runtime. Only a child process may call `engine_class`, which imports the runtime."""

import importlib.util
import pkgutil
from typing import TYPE_CHECKING

from dgcloud.host.errors import ModelError
from dgcloud.host.process import watchdog
from dgcloud.runtimes import RUNTIMES, Runtime

if TYPE_CHECKING:
    from dgcloud.host.engines.port import Engine


def is_installed(runtime: Runtime) -> bool:
    return importlib.util.find_spec(RUNTIMES[runtime].module) is not None


def installed_version(runtime: Runtime) -> str | None:
    from importlib import metadata  # It is slow to import, and few commands need it.

    try:
        return metadata.version(RUNTIMES[runtime].package)
    except metadata.PackageNotFoundError:
        return None


def install_hint(runtime: Runtime) -> str:
    return f"Install it beside dgcloud with `pip install {RUNTIMES[runtime].package}`."


def engine_class(runtime: Runtime) -> "type[Engine]":
    spec = RUNTIMES[runtime]
    watchdog.rest()
    try:
        if spec.import_first:
            importlib.import_module(spec.import_first)
        engine: type[Engine] = pkgutil.resolve_name(f"{__name__}.{spec.engine}")
    except Exception as error:
        raise ModelError(
            f"The {runtime} runtime cannot be imported on this computer: {error}", install_hint(runtime), host_only=True
        ) from error
    return engine
