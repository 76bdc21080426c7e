"""What `dgcloud doctor` looks at. It downloads and builds nothing."""

import platform
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, get_args

from dgcloud.apk.builds import for_host
from dgcloud.apk.harness import Library
from dgcloud.apk.signing.keys import find_key
from dgcloud.apk.toolchain import sdk
from dgcloud.apk.toolchain.gradle import MIRROR_VARIABLE, Distribution, gradle_on_path
from dgcloud.apk.toolchain.tools import Toolchain
from dgcloud.cache import cache_folder
from dgcloud.cli.logins import find_logins
from dgcloud.errors import DgcloudError, InfrastructureError, UsageError
from dgcloud.farms.adb.program import find as find_adb
from dgcloud.farms.registry import spec_of
from dgcloud.host.engines import install_hint, is_installed
from dgcloud.printable import without_passwords
from dgcloud.progress import Progress
from dgcloud.runtimes import RUNTIMES, Runtime
from dgcloud.schema.settings import RuntimeSettings
from dgcloud.suite.config.paths import shown
from dgcloud.suite.config.reading import Config, load_config
from dgcloud.suite.models.formats import FORMATS, detect
from dgcloud.vault import NoKeyringError, Vault
from dgcloud.version import VERSION

LOW_SPACE_BYTES = 2_000_000_000

Status = Literal["ok", "note", "problem"]


@dataclass(frozen=True)
class Observation:
    check: str
    status: Status
    """A note is about something optional. A problem would stop a build, a model or a configured farm."""
    detail: str
    remedy: str | None = None


class Diagnosis:
    def __init__(self, config_path: Path | None, cwd: Path, environ: Mapping[str, str]) -> None:
        self._config_path = config_path
        self._cwd = cwd
        self._environ = environ
        self._toolchain = Toolchain(Progress(), environ)
        self._vault = Vault(environ)
        self._farms: set[str] = set()
        self._models: dict[Runtime, str] = {}
        """The first model here that needs each runtime."""
        self._settings: Mapping[Runtime, RuntimeSettings] = {}

    def observations(self) -> Iterator[Observation]:
        yield Observation("dgcloud", "ok", f"{VERSION} on Python {platform.python_version()}, {platform.platform()}")
        yield _guarded("config", self._config)
        for runtime in get_args(Runtime):
            observe = self._builds if RUNTIMES[runtime].needs_builds else _runtime
            yield _guarded(runtime, partial(observe, runtime, self._models.get(runtime)))
        jdk = _guarded("jdk", self._jdk)
        yield jdk
        if jdk.status == "ok":
            yield _guarded("gradle", self._gradle)
            yield _guarded("sdk", self._sdk)
        if mirror := self._environ.get(MIRROR_VARIABLE):
            yield Observation("mirror", "ok", without_passwords(mirror))
        yield _guarded("cache", _cache)
        yield self._keyring()
        yield _guarded("key", self._key)
        yield self._adb()
        yield from self._extras()
        sign_ins = filter(None, (spec_of(farm).external_sign_in for farm in self._farms))
        vendors = self._farms | {sign_in.vendor for sign_in in sign_ins}
        for login in find_logins(self._environ, self._vault):
            needed = login.vendor in vendors and not login.machine_may_have
            yield Observation(login.vendor, _status(login.found, needed), login.detail, login.remedy)

    def _config(self) -> Observation:
        config = load_config(self._config_path, self._cwd)
        self._models = _models_by_runtime(config, self._cwd)
        if config.path is None:
            return Observation("config", "note", "no dgcloud.toml here", "`dgcloud init MODEL` writes one.")
        self._farms = {device_set.farm for device_set in config.devices.values()}
        self._settings = config.runtimes
        for runtime, settings in config.runtimes.items():
            Library(runtime, settings)  # Checks the AARs.
        return Observation("config", "ok", f"{config.path}; device sets: {', '.join(config.devices) or 'none'}")

    def _builds(self, runtime: Runtime, model: str | None) -> Observation:
        settings = self._settings.get(runtime, RuntimeSettings())
        if settings.host and settings.host.exists():
            digest = for_host.install(settings.host, f"The `host` build {shown(settings.host)}")
            return Observation(runtime, "ok", f"build-{digest} in {shown(settings.host)}")
        if model and not settings.archive:
            return Observation(runtime, "problem", f"no build is named, and {model} needs one", for_host.DOWNLOAD)
        lack = "no build on this computer; its models cannot be measured or checked here"
        return Observation(runtime, "note", lack, f'Name one with `host` under [runtimes."{runtime}"].')

    def _jdk(self) -> Observation:
        return Observation("jdk", "ok", f"{self._toolchain.jdk.version} in {self._toolchain.jdk.home}")

    def _gradle(self) -> Observation:
        pinned = Distribution.pinned()
        installed = gradle_on_path(self._toolchain.jdk, self._environ)
        if installed and installed.version == pinned.version:
            return Observation("gradle", "ok", f"{installed.version} at {installed.launcher}")
        if pinned.launcher.is_file():
            return Observation("gradle", "ok", f"{pinned.version} at {pinned.launcher}")
        if installed and pinned.accepts(installed.version):
            detail = f"the first build fetches {pinned.url}; failing that, it uses {installed.version} on PATH"
            return Observation("gradle", "ok", detail)
        on_path = f"{installed.version} on PATH is not the version needed" if installed else "none on PATH"
        return Observation(
            "gradle",
            "note",
            f"{on_path}; the first build fetches {pinned.url}",
            f"If that download is blocked, put Gradle {pinned.version} on PATH.",
        )

    def _sdk(self) -> Observation:
        if own := self._toolchain.users_sdk():
            return Observation("sdk", "ok", str(own))
        if self._toolchain.assembled_sdk().is_dir():
            return Observation("sdk", "ok", f"assembled in {self._toolchain.assembled_sdk()}")
        remedy = None
        if installed := sdk.installed_sdks(self._environ):
            packages = f'"platforms;android-{sdk.API_LEVEL}" "build-tools;{sdk.BUILD_TOOLS}"'
            remedy = f"To use {installed[0]} instead, run `sdkmanager {packages}`."
        return Observation("sdk", "note", "nothing to install: the first build assembles one in the cache", remedy)

    def _keyring(self) -> Observation:
        """Only a note, because the environment can stand in for it. The key's own check says if it matters."""
        try:
            self._vault.get("keystore")
            return Observation("keyring", "ok", self._vault.backend_name())
        except NoKeyringError as error:
            return Observation("keyring", "note", error.cause, f"{error.remedy} Or keep secrets in the environment.")
        except DgcloudError as error:
            return Observation("keyring", "note", error.cause, error.remedy)

    def _key(self) -> Observation:
        chosen = find_key(self._environ, self._vault)
        if chosen.source == "throwaway":
            remedy = "`dgcloud keystore create` or `import` keeps one in the keyring."
            return Observation("key", "note", "none is set up, so a throwaway one signs the APKs", remedy)
        return Observation("key", "ok", f"'{chosen.key.alias}' from the {chosen.source}")

    def _extras(self) -> Iterator[Observation]:
        """Only of the farms that a device set uses."""
        for farm in sorted(self._farms):
            extra = spec_of(farm).extra
            if extra and extra.is_installed:
                yield Observation(extra.package, "ok", f"installed, for {farm}")
            elif extra:
                yield Observation(extra.package, "problem", f"not installed, and {farm} needs it", extra.advice)

    def _adb(self) -> Observation:
        try:
            return Observation("adb", "ok", find_adb(self._environ))
        except InfrastructureError as error:
            return Observation("adb", _status(present=False, needed="adb" in self._farms), "not found", error.remedy)


def _status(present: bool, needed: bool) -> Status:
    if present:
        return "ok"
    return "problem" if needed else "note"


def _guarded(check: str, look: Callable[[], Observation]) -> Observation:
    try:
        return look()
    except DgcloudError as error:
        return Observation(check, "problem", error.cause, error.remedy)
    except OSError as error:
        return Observation(check, "problem", str(error), "Check the path and its permissions.")


def _models_by_runtime(config: Config, cwd: Path) -> dict[Runtime, str]:
    """The configuration's or, where it lists none, those in the working folder."""
    models = [(entry.table.file, entry.table.runtime) for entry in config.entries]
    suffixes = {model_format.suffix for model_format in FORMATS}
    models = models or [(path, None) for path in sorted(cwd.iterdir()) if path.suffix in suffixes]
    needed: dict[Runtime, str] = {}
    for file, runtime in models:
        with suppress(UsageError):  # A model may not have been built or fetched yet.
            needed.setdefault(runtime or detect(file).readers[0], shown(file))
    return needed


def _runtime(runtime: Runtime, model: str | None) -> Observation:
    if is_installed(runtime):
        return Observation(runtime, "ok", "installed on this computer")
    if model:
        return Observation(runtime, "problem", f"not installed, and {model} needs it", install_hint(runtime))
    return Observation(
        runtime, "note", "not installed; its models cannot be measured or checked here", install_hint(runtime)
    )


def _cache() -> Observation:
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InfrastructureError(
            f"{folder} cannot be written: {error.strerror}.", "Set DGCLOUD_CACHE to a writable folder."
        ) from None
    free_bytes = shutil.disk_usage(folder).free
    detail = f"{folder}, {free_bytes / 1e9:.1f} GB free"
    if free_bytes < LOW_SPACE_BYTES:
        return Observation("cache", "note", detail, "A first build needs about 2 GB. Make room, or set DGCLOUD_CACHE.")
    return Observation("cache", "ok", detail)
