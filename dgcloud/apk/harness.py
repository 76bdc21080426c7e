"""The unsigned harness: built by Gradle once for each runtime and library, and then kept in the cache."""

import hashlib
import json
import os
import shutil
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

from dgcloud import atomic
from dgcloud.apk.builds import for_phones
from dgcloud.apk.toolchain import cache, sdk
from dgcloud.apk.toolchain.build_progress import build_outlook
from dgcloud.apk.toolchain.gradle import MIRROR_ADVICE, GradleError
from dgcloud.apk.toolchain.projects import ANDROID_ALL, HARNESS_FOLDERS, android_root, copy_sources, read_sources
from dgcloud.apk.toolchain.tools import Toolchain
from dgcloud.cache import cache_folder
from dgcloud.errors import DgcloudError, InfrastructureError, UsageError
from dgcloud.hashing import sha256_of
from dgcloud.runtimes import RUNTIMES, Runtime
from dgcloud.schema.settings import RuntimeSettings
from dgcloud.version import VERSION

MAX_CACHED_BYTES = 2_000_000_000
_APK = "unsigned.apk"
_RUNTIME_GROUPS = tuple(f"{spec.maven_group}:" for spec in RUNTIMES.values() if spec.maven_group)

Module = Literal["app", "bench", "loop"]


class UnfitLibrary(UsageError):
    """The harness does not compile against it."""


class Library:
    """A runtime's Android library, as the settings choose it. Raises `UsageError` for a file that is not an AAR."""

    def __init__(self, runtime: Runtime, settings: RuntimeSettings) -> None:
        if archive := settings.archive:
            aar = for_phones.as_aar(archive)
            settings = settings.model_copy(update={"aar": aar, "version": f"build-{for_phones.digest_in(aar)}"})
        self.runtime = runtime
        self.settings = settings
        self._hashes: dict[Path, str] = {}
        if settings.aar:
            self._hashes[settings.aar] = self._checked_hash("aar", settings.aar)
        for path in settings.libraries:
            self._hashes[path] = self._checked_hash("libraries", path)

    @property
    def flavour(self) -> str:
        return RUNTIMES[self.runtime].flavour

    def identity(self) -> tuple[object, ...]:
        return self.runtime, self.settings.version, bool(self.settings.aar), *self._hashes.values()

    def properties(self, inputs: Path) -> list[str]:
        """Gradle gets copies named by content: they cannot change under it, and no odd path reaches a .bat file."""
        shutil.rmtree(inputs, ignore_errors=True)
        inputs.mkdir(parents=True)
        copies = {}
        for path, sha256 in self._hashes.items():
            suffix = ".jar" if path.suffix == ".jar" else ".aar"
            copy = inputs / f"{sha256[:16]}{suffix}"
            shutil.copyfile(path, copy)
            copies[path] = str(copy)
        values = {
            "runtime": self.flavour,
            "version": self.settings.version,
            "aar": copies[self.settings.aar] if self.settings.aar else None,
            "libraries": os.pathsep.join(copies[path] for path in self.settings.libraries),
        }
        return [f"-Pdgcloud.{name}={value}" for name, value in values.items() if value]

    def explain(self, error: GradleError) -> DgcloudError:
        table, log = f"[runtimes.{self.runtime}]", f"Gradle's output is in {error.log_path}"
        if unfetched := [name for name in error.unfetched if name.startswith(_RUNTIME_GROUPS)]:
            return InfrastructureError(
                f"Gradle could not fetch {', '.join(unfetched)}, the Android library for {self.runtime}.",
                f'Under {table} in dgcloud.toml, set `aar = "FILE"` to a copy of your own, or `version` to another '
                "release; `compare --library` takes either. With --against, the baseline has the library that its own "
                f"revision names. {MIRROR_ADVICE} {log}",
            )
        chosen = self.settings.aar.name if self.settings.aar else self.settings.version
        if error.compile_errors and chosen:
            return UnfitLibrary(
                f"The harness does not compile against {self.runtime} {chosen}: {error.compile_errors[0]}",
                f"Check that it is a recent Android build of {self.runtime}, with its Java API. {log}",
            )
        return error

    def _checked_hash(self, key: str, path: Path) -> str:
        setting = f"`{key}` under [runtimes.{self.runtime}]"
        try:
            with zipfile.ZipFile(path) as archive:
                if key == "aar" and "classes.jar" not in archive.namelist():
                    raise UsageError(f"{path} is not an AAR: it has no classes.jar.", f"Correct {setting}.")
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.", f"Correct {setting}.") from None
        except zipfile.BadZipFile:
            raise UsageError(
                f"{path} is not an AAR: it is cut short, or not a zip file.",
                f"If it is a Git LFS pointer, run `git lfs pull`. Otherwise correct {setting}.",
            ) from None
        return sha256_of(path)


class Harnesses:
    def __init__(self, toolchain: Toolchain) -> None:
        self._toolchain = toolchain
        self._cache_root = cache_folder() / "harness"
        self._work = cache_folder() / "work"

    def unsigned(self, library: Library, modules: Sequence[Module]) -> list[Path]:
        """One APK for each module. The name of its folder changes whenever its content could."""
        folders = {module: self._folder(library, module) for module in modules}
        if not all(map(cache.is_sound, folders.values())):
            with cache.locked(self._cache_root, self._toolchain.progress):
                missing = {module: folder for module, folder in folders.items() if not cache.is_sound(folder)}
                if missing:
                    self._build(library, missing)
                    cache.prune(self._cache_root, MAX_CACHED_BYTES)
        return [folder / _APK for folder in folders.values()]

    @cached_property
    def _sources(self) -> dict[str, bytes]:
        return read_sources(android_root(), *HARNESS_FOLDERS)

    def _folder(self, library: Library, module: Module) -> Path:
        """The sources pin Gradle, the Android plugin and the default libraries."""
        ingredients: list[object] = [self._sources, VERSION, sdk.API_LEVEL, sdk.BUILD_TOOLS, ANDROID_ALL.sha256]
        if module != "app":  # The app holds no runtime, so all runtimes share it.
            ingredients += library.identity()
        return self._cache_root / f"{module}-{cache.recipe_name(*ingredients)}"

    def _build(self, library: Library, folders: dict[Module, Path]) -> None:
        self._toolchain.sdk()
        self._toolchain.progress.step(f"Building the {library.runtime} harness with Gradle (once; it takes minutes)")
        copy_sources(self._sources, self._work / "sources")
        project = self._work / "sources" / HARNESS_FOLDERS[0]
        flavours = {module: "" if module == "app" else library.flavour for module in folders}
        tasks = [_assemble_task(module, flavour) for module, flavour in flavours.items()]

        def watch(output: str, elapsed_secs: float) -> None:
            outlook = build_outlook(output, folders, elapsed_secs)
            self._toolchain.progress.status(f"Building the {library.runtime} harness: {outlook}")

        try:
            self._toolchain.gradle(project, *library.properties(self._work / "libraries"), *tasks, watch=watch)
        except GradleError as error:
            raise library.explain(error) from None
        for module, folder in folders.items():
            with cache.draft_of(folder) as draft:
                outputs = project / module / "build/outputs/apk" / flavours[module] / "release"
                shutil.copyfile(next(outputs.glob("*.apk")), draft / _APK)
                cache.seal(draft)


def entry_digests(harness: Path) -> dict[str, str]:
    """The SHA-256 of each entry, by name. They are kept beside the APK, because its libraries are slow to inflate."""
    kept = harness.with_name("digests.json")
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(kept.read_bytes()))
    digests = {}
    with zipfile.ZipFile(harness) as zipped:
        for name in zipped.namelist():
            with zipped.open(name) as entry:
                digests[name] = hashlib.file_digest(entry, "sha256").hexdigest()  # type: ignore[call-overload]
    with suppress(OSError):  # The cache is read-only.
        atomic.write(kept, json.dumps(digests), durable=False)
    return digests


def _assemble_task(module: Module, flavour: str) -> str:
    capitalised = flavour[:1].upper() + flavour[1:]  # str.capitalize would lower the L of pytorchLite.
    return f":{module}:assemble{capitalised}Release"
