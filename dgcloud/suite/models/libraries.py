"""Which Android library the configuration chooses for a runtime."""

import shutil
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from dgcloud.apk.builds import files, for_phones
from dgcloud.apk.toolchain.projects import android_root
from dgcloud.errors import UsageError
from dgcloud.hashing import sha256_of
from dgcloud.runtimes import RUNTIMES, Runtime
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.plan import Library, Plan
from dgcloud.schema.settings import RuntimeSettings
from dgcloud.suite.config import confinement
from dgcloud.suite.config.paths import shown

DEFAULT = "default"
_USUAL_ABI = "arm64-v8a"


@dataclass(frozen=True)
class ChosenLibrary:
    """Two are equal if they would pack the same code, whatever their files are called."""

    runtime: Runtime
    identity: str
    settings: RuntimeSettings = field(compare=False)
    copy: int = 0
    """Sets apart the same code under another class loader."""
    is_own: bool = False
    """As in the plan's `Library`."""
    host_build: str | None = None
    """Stands for the build that runs it on this computer, where the user names one."""
    named: Path | None = field(default=None, compare=False)
    """Which of its two builds a flag chose."""
    alias: str | None = field(default=None, compare=False)
    """For an AAR whose name another has too."""

    @property
    def file(self) -> Path | None:
        """The user's own build of it."""
        return self.named or self.settings.aar or self.settings.archive or self.settings.host

    @property
    def label(self) -> str:
        """Its version, or the name of its file."""
        if self.file:
            return self.alias or self.file.name
        return self.settings.version or _default_version(self.runtime)

    def __str__(self) -> str:
        version = self.identity.replace(DEFAULT, _default_version(self.runtime), 1)
        names = [path.name for path in (self.settings.aar, self.settings.archive, *self.settings.libraries) if path]
        return f"{self.runtime} {version} ({', '.join(names)})" if names else f"{self.runtime} {version}"

    def copied_into(self, folder: Path) -> Library:
        """Copies the library for a plan in `folder`.

        A revision's files are temporary, and a resumed run may have to build again.
        """
        aar = self.settings.aar and _copied(self.settings.aar, folder)
        helpers = [_copied(path, folder) for path in self.settings.libraries]
        archive = self.settings.archive and _copied_archive(self.settings.archive, folder)
        settings = self.settings.model_copy(update={"aar": aar, "archive": archive, "host": None, "libraries": helpers})
        return Library(runtime=self.runtime, identity=self.identity, settings=settings, is_own=self.is_own)


class PlanLibraries:
    """Lists a plan's libraries in it, once there is more than one."""

    def __init__(self, plan: Plan, first: ChosenLibrary, folder: Path, *, for_phones: bool) -> None:
        self._plan, self._folder, self._for_phones = plan, folder, for_phones
        self._chosen = [first]

    def place(self, library: ChosenLibrary) -> int:
        """Returns its place in `Plan.libraries`, where it is added if it is new."""
        if library not in self._chosen:
            self._chosen.append(library)
            self._plan.libraries += map(self._listed, self._chosen[len(self._plan.libraries) :])
        return self._chosen.index(library)

    def at(self, place: int) -> ChosenLibrary:
        return self._chosen[place]

    def _listed(self, library: ChosenLibrary) -> Library:
        if self._for_phones:
            return library.copied_into(self._folder)
        return Library(runtime=library.runtime, identity=library.identity, settings=RuntimeSettings())


def chosen_library(runtime: Runtime, settings: RuntimeSettings | None) -> ChosenLibrary:
    settings = settings or RuntimeSettings()
    identity = DEFAULT
    if settings.aar:
        identity = f"AAR {_short_hash(settings.aar)}"
    elif settings.archive:
        identity = f"build-{_build_digest(settings.archive)}"
    elif settings.version and settings.version != _default_version(runtime):
        identity = settings.version
    if settings.libraries:
        identity += " with " + ", ".join(sorted(map(_short_hash, settings.libraries)))
    if settings.abis and _USUAL_ABI not in settings.abis:
        identity += " for " + ", ".join(sorted(settings.abis))
    host_build = _build_digest(settings.host) if settings.host else None
    return ChosenLibrary(runtime, identity, settings, host_build=host_build)


def _build_digest(build: Path) -> str:
    """Hashes a build, if it exists. Not every command needs every build. One that does reports the lack."""
    try:
        for folder in files.library_folders(build):
            for file in files.libraries_in(folder).values():
                confinement.check_reached(file, build, shown(file))
        return files.digest_of(build) or build.name
    except OSError as error:
        raise UsageError(f"{shown(build)} cannot be read: {error.strerror}.", "Check its permissions.") from error


def _copied_archive(archive: Path, folder: Path) -> Path:
    """Copies only what a phone needs of it, under a name that messages can show."""
    return _copied(for_phones.as_aar(archive), folder, f"{archive.name}.aar")


def _copied(path: Path, folder: Path, name: str | None = None) -> Path:
    if not path.is_file():
        raise UsageError(f"There is no library {shown(path)}.", "Correct --library, or the path under [runtimes].")
    copy = Bundle.libraries_in(folder) / _short_hash(path) / (name or path.name)
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(path, copy)
    return copy.relative_to(folder)


def _default_version(runtime: Runtime) -> str:
    if RUNTIMES[runtime].needs_builds:
        return "without an archive"
    catalogue = tomllib.loads((android_root() / "gradle/libs.versions.toml").read_text(encoding="utf-8"))
    version: str = catalogue["versions"][RUNTIMES[runtime].flavour.removesuffix("Lite")]
    return version


def _short_hash(path: Path) -> str:
    if not path.is_file():  # A run on the host needs no library, and a build reports the lack.
        return path.name
    return sha256_of(path)[:12]
