"""Finding, downloading and running Gradle, and reading its failures."""

import logging
import os
import re
import shutil
import subprocess
import time
import zipfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from dgcloud import atomic
from dgcloud.apk.toolchain import cache
from dgcloud.apk.toolchain.jdk import JVM_VARIABLES, NEWEST_KNOWN_MAJOR, OLDEST_MAJOR, Jdk
from dgcloud.apk.toolchain.projects import android_root
from dgcloud.apk.toolchain.properties import parse_properties
from dgcloud.cache import cache_folder
from dgcloud.errors import InfrastructureError
from dgcloud.hashing import digest_of
from dgcloud.printable import without_passwords
from dgcloud.progress import Progress
from dgcloud.scratch import scratch_folder

MIRROR_VARIABLE = "DGCLOUD_MAVEN_MIRROR"
MIRROR_ADVICE = f"Check the network, or set {MIRROR_VARIABLE} to a mirror of Maven Central and Google's repository."
_LAUNCHER = "gradle.bat" if os.name == "nt" else "gradle"
# The command line outranks ~/.gradle/gradle.properties, where users keep settings meant for their own projects.
_OPTIONS = (
    "--console=plain",
    "--warning-mode=summary",
    "--no-configuration-cache",
    "--no-configure-on-demand",
    "--no-watch-fs",
    "--parallel",
    "--daemon",
    "-Dorg.gradle.daemon.idletimeout=30000",  # In ms: long enough for the next runtime's build to reuse it.
    "-Dorg.gradle.debug=false",
    "-Dorg.gradle.logging.level=lifecycle",
    "-Dorg.gradle.unsafe.isolated-projects=false",
)
_JVM_ARGUMENTS = (
    "-Xmx3g",
    "-Dfile.encoding=UTF-8",
    "-XX:+IgnoreUnrecognizedVMOptions",  # For JVMs other than HotSpot.
    "-XX:TieredStopAtLevel=1",  # A build ends before the optimising compiler would repay its work.
    "-XX:MetaspaceSize=512m",  # Otherwise each growth of the classes' memory costs a full collection.
)
_MEMORY_ARGUMENTS = ("-XX:+UseParallelGC", "-Xms768m")
_MAX_REASON_CHARS = 1500
_COORDINATE = r"([\w.-]+:[\w.-]+:[\w.+-]*[\w+])"
_UNFETCHED = re.compile(
    rf"Could not (?:find|resolve|download) (?:plugin artifact '|[\w.+-]+ \(|any matches for )?{_COORDINATE}",
    re.IGNORECASE,
)

_WATCH_SECS = 1.0

Watch = Callable[[str, float], None]
"""Takes the output so far, and the seconds that it took."""

logger = logging.getLogger(__name__)


class GradleError(InfrastructureError):
    def __init__(self, output: str, log_path: Path, jdk: Jdk) -> None:
        self.output = output
        self.log_path = log_path
        self.unfetched = list(dict.fromkeys(_UNFETCHED.findall(output)))
        self.compile_errors = re.findall(r"[\w$]+\.java:\d+: error: .*", output)
        if self.unfetched:
            cause = f"Gradle could not fetch {', '.join(self.unfetched[:4])}."
            remedy = MIRROR_ADVICE
        else:
            section = re.search(r"\* What went wrong:\n(.*?)\n\* Try:", output, re.DOTALL)
            reason = section[1][:_MAX_REASON_CHARS] if section else output[-_MAX_REASON_CHARS:]
            cause = f"Gradle failed: {reason.strip()}"
            remedy = ""
            if jdk.major > NEWEST_KNOWN_MAJOR:
                remedy = f"Java {jdk.major} may be too new: set JAVA_HOME to a JDK {OLDEST_MAJOR}-{NEWEST_KNOWN_MAJOR}."
        super().__init__(cause, f"{remedy} Gradle's output is in {log_path}".lstrip())


@dataclass(frozen=True)
class Distribution:
    """The Gradle release that the wrapper's properties pin."""

    url: str
    sha256: str

    @classmethod
    def pinned(cls) -> Self:
        path = android_root() / "gradle/wrapper/gradle-wrapper.properties"
        fields = parse_properties(path.read_bytes(), path)
        return cls(fields["distributionUrl"], fields["distributionSha256Sum"])

    @property
    def version(self) -> str:
        return self.url.rsplit("/", 1)[1].split("-")[1]

    @property
    def folder(self) -> Path:
        return cache_folder() / "gradle" / self.sha256[:16]

    @property
    def launcher(self) -> Path:
        return self.folder / f"gradle-{self.version}" / "bin" / _LAUNCHER

    def accepts(self, version: str) -> bool:
        """A later major release may drop what the Android plugin uses."""
        theirs = [int(part) for part in version.split(".")]
        ours = [int(part) for part in self.version.split(".")]
        return theirs[0] == ours[0] and theirs >= ours

    def install(self, progress: Progress) -> Path:
        cache.made_once(self.folder, lambda draft: self._unpack(draft, progress), progress)
        return self.launcher

    def _unpack(self, draft: Path, progress: Progress) -> None:
        remedy = f"Try again, or install Gradle {self.version} yourself and put `gradle` on PATH."
        archive = draft / "gradle.zip"
        if failure := self._download(archive, progress):
            raise InfrastructureError(f"Could not download {self.url}: {failure}", remedy)
        if digest_of(archive, "sha256") != self.sha256:
            raise InfrastructureError(f"The download of {self.url} does not have the pinned checksum.", remedy)
        with zipfile.ZipFile(archive) as zipped:
            zipped.extractall(draft)
        archive.unlink()
        (draft / self.launcher.relative_to(self.folder)).chmod(0o755)

    def _download(self, archive: Path, progress: Progress) -> str | None:
        """Returns what went wrong, if anything."""
        import httpx

        try:
            with httpx.stream("GET", self.url, follow_redirects=True, timeout=30) as response:
                if response.status_code != httpx.codes.OK:
                    return f"HTTP {response.status_code}"
                total_bytes = int(response.headers.get("content-length", 0))
                label = f"Downloading Gradle {self.version}"
                with progress.transfer(label, total_bytes) as advance, archive.open("wb") as file:
                    for chunk in response.iter_bytes():
                        file.write(chunk)
                        advance(file.tell())
        except httpx.HTTPError as error:
            return str(error) or type(error).__name__
        return None


class InstalledGradle(NamedTuple):
    launcher: Path
    version: str


def gradle_on_path(jdk: Jdk, environ: Mapping[str, str]) -> InstalledGradle | None:
    launcher = shutil.which("gradle", path=environ.get("PATH", ""))
    if not launcher:
        return None
    version = _version_of_jars(Path(launcher)) or _stated_version(launcher, jdk, environ)
    return InstalledGradle(Path(launcher).absolute(), version) if version else None


def _version_of_jars(launcher: Path) -> str | None:
    """For a distribution as Gradle packs it, which spares starting a JVM to ask."""
    names = [jar.name for jar in (launcher.resolve().parent.parent / "lib").glob("gradle-launcher-*.jar")]
    version = re.fullmatch(r"gradle-launcher-(\d+(?:\.\d+)+)\.jar", " ".join(names))
    return version[1] if version else None


def _stated_version(launcher: str, jdk: Jdk, environ: Mapping[str, str]) -> str | None:
    try:
        done = subprocess.run(
            [launcher, *_jvm_options(jdk, environ), "--version"],
            env=jdk.environment(environ),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=120,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    version = re.search(rb"^Gradle (\d+(?:\.\d+)+)", done.stdout, re.MULTILINE)
    return version[1].decode() if version else None


def run_gradle(
    launcher: Path,
    jdk: Jdk,
    project: Path,
    arguments: Sequence[str],
    environ: Mapping[str, str],
    watch: Watch | None = None,
) -> str:
    command = [str(launcher), *_OPTIONS, *_jvm_options(jdk, environ), *arguments]
    logger.debug("in %s: %s", project, " ".join(command))
    # A file and not a pipe, which the daemon could inherit and hold open.
    with scratch_folder() as scratch, (scratch / "output").open("wb") as capture:
        process = subprocess.Popen(
            command, cwd=project, env=jdk.environment(environ), stdin=subprocess.DEVNULL, stdout=capture, stderr=capture
        )
        output = _output_at_end(process, scratch / "output", watch)
    if process.returncode:
        log_path = project / "build" / "gradle.log"
        atomic.write(log_path, output, durable=False)
        raise GradleError(output, log_path, jdk)
    return output


def _output_at_end(process: "subprocess.Popen[bytes]", capture: Path, watch: Watch | None) -> str:
    def output() -> str:
        return without_passwords(capture.read_bytes().decode(errors="replace").replace("\r\n", "\n"))

    began_secs = time.monotonic()
    try:
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_WATCH_SECS)
                return output()
            if watch:
                watch(output(), time.monotonic() - began_secs)
    finally:
        process.kill()
        process.wait()


def _jvm_options(jdk: Jdk, environ: Mapping[str, str]) -> list[str]:
    """Even `--version` fails when the user's settings name a JDK that has gone."""
    arguments = list(_JVM_ARGUMENTS)
    if not any("-X" in environ.get(name, "") for name in JVM_VARIABLES):  # The user's may clash, which stops a JVM.
        arguments += _MEMORY_ARGUMENTS
    return [f"-Dorg.gradle.java.home={jdk.home}", f"-Dorg.gradle.jvmargs={' '.join(arguments)}"]
