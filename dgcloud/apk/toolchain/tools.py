"""The JDK, Gradle and Android SDK of a build. Each is looked for, or made, only when it is first needed."""

import logging
import shutil
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from dgcloud.apk.toolchain import cache, sdk
from dgcloud.apk.toolchain.gradle import MIRROR_VARIABLE, Distribution, Watch, gradle_on_path, run_gradle
from dgcloud.apk.toolchain.jdk import Jdk, find_jdk
from dgcloud.apk.toolchain.projects import ANDROID_ALL, JAVA_FOLDER, Artifact, copy_sources, read_sources
from dgcloud.cache import cache_folder
from dgcloud.errors import InfrastructureError
from dgcloud.hashing import digest_of
from dgcloud.progress import Progress
from dgcloud.version import VERSION

MAX_SDKS_BYTES = 1_000_000_000

logger = logging.getLogger(__name__)


class Toolchain:
    def __init__(self, progress: Progress, environ: Mapping[str, str]) -> None:
        self.progress = progress
        self.environ = environ

    @cached_property
    def jdk(self) -> Jdk:
        jdk = find_jdk(self.environ)
        logger.debug("JDK %s in %s", jdk.version, jdk.home)
        return jdk

    def gradle(self, project: Path, *arguments: str, watch: Watch | None = None) -> str:
        """Runs Gradle on an Android project and returns its output. Raises `GradleError`."""
        home = str(self.sdk())
        environ = {**self.environ, "ANDROID_HOME": home, "ANDROID_SDK_ROOT": home}
        return run_gradle(self._launcher, self.jdk, project, arguments, environ, watch)

    def sdk(self) -> Path:
        return self.users_sdk() or cache.made_once(self.assembled_sdk(), self._assemble_sdk, self.progress)

    def users_sdk(self) -> Path | None:
        return next(filter(sdk.fits, sdk.installed_sdks(self.environ)), None)

    def assembled_sdk(self) -> Path:
        """The folder of the SDK that dgcloud assembles, which may not exist yet."""
        return cache_folder() / "sdk" / cache.recipe_name(VERSION, ANDROID_ALL.sha256, sdk.FRAMEWORK, self.jdk.major)

    def fetch(self, artifact: Artifact) -> Path:
        """The jar, checked and kept in the cache."""
        folder = cache_folder() / "jars" / artifact.sha256[:16]
        name = "-".join(artifact.coordinate.split(":")[1:]) + ".jar"
        cache.made_once(folder, lambda draft: self._download(artifact, draft / name), self.progress)
        return folder / name

    @cached_property
    def _launcher(self) -> Path:
        """The pinned release, because the harness is tested with no other. A later one is the last resort."""
        pinned = Distribution.pinned()
        installed = gradle_on_path(self.jdk, self.environ)
        if installed and installed.version == pinned.version:
            return installed.launcher
        try:
            return pinned.install(self.progress)
        except InfrastructureError as error:
            if not (installed and pinned.accepts(installed.version)):
                raise
            self.progress.warning(f"Building with the Gradle on PATH, {installed.version}. {error.cause}")
            return installed.launcher

    def _assemble_sdk(self, draft: Path) -> None:
        android_all = self.fetch(ANDROID_ALL)
        self.progress.step("Assembling an Android SDK in the cache (once)")
        sdk.assemble(draft, android_all, self.jdk, self.environ)
        cache.prune(draft.parent, MAX_SDKS_BYTES)

    def _download(self, artifact: Artifact, target: Path) -> None:
        """Through Gradle, which already knows the user's proxies and certificates."""
        launcher, project = self._launcher, cache_folder() / "jars" / "fetch"
        self.progress.step(f"Fetching {artifact.coordinate} (once)")
        copy_sources(read_sources(JAVA_FOLDER / "fetch", "."), project)
        task = ["fetch", f"-Partifact={artifact.coordinate}"]
        # The second attempt goes past Gradle's own cache, where a bad copy would stay for ever.
        for arguments in (task, [*task, "--refresh-dependencies"]):
            run_gradle(launcher, self.jdk, project, arguments, self.environ)
            shutil.move(next((project / "build/fetched").iterdir()), target)
            if digest_of(target, "sha256") == artifact.sha256:
                return
        raise InfrastructureError(
            f"The download of {artifact.coordinate} does not have the pinned checksum, {artifact.sha256}.",
            f"A proxy or mirror may have changed it. Check {MIRROR_VARIABLE}, or set it to another mirror.",
        )
