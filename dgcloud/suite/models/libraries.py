"""Which Android library the configuration chooses for a runtime."""

import hashlib
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from dgcloud.apk.toolchain.projects import android_root
from dgcloud.runtimes import RUNTIMES, Runtime
from dgcloud.schema.settings import RuntimeSettings

DEFAULT = "default"
_USUAL_ABI = "arm64-v8a"


@dataclass(frozen=True)
class ChosenLibrary:
    """Two are equal if they would pack the same code, whatever their files are called."""

    runtime: Runtime
    identity: str
    files: tuple[str, ...] = field(default=(), compare=False)

    def __str__(self) -> str:
        version = self.identity.replace(DEFAULT, _default_version(self.runtime), 1)
        files = f" ({', '.join(self.files)})" if self.files else ""
        return f"{self.runtime} {version}{files}"


def chosen_library(runtime: Runtime, settings: RuntimeSettings | None) -> ChosenLibrary:
    settings = settings or RuntimeSettings()
    identity = DEFAULT
    if settings.aar:
        identity = f"AAR {_short_hash(settings.aar)}"
    elif settings.version and settings.version != _default_version(runtime):
        identity = settings.version
    if settings.libraries:
        identity += " with " + ", ".join(sorted(map(_short_hash, settings.libraries)))
    if settings.abis and _USUAL_ABI not in settings.abis:
        identity += " for " + ", ".join(sorted(settings.abis))
    files = tuple(path.name for path in (settings.aar, *settings.libraries) if path)
    return ChosenLibrary(runtime, identity, files)


def _default_version(runtime: Runtime) -> str:
    catalogue = tomllib.loads((android_root() / "gradle/libs.versions.toml").read_text(encoding="utf-8"))
    version: str = catalogue["versions"][RUNTIMES[runtime].flavour.removesuffix("Lite")]
    return version


def _short_hash(path: Path) -> str:
    if not path.is_file():  # A run on the host needs no library, and a build reports the lack.
        return path.name
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]
