"""Finding a JDK, which is all that a user has to install."""

import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from dgcloud.errors import InfrastructureError
from dgcloud.farms.registry import secret_prefixes

OLDEST_MAJOR = 17
NEWEST_KNOWN_MAJOR = 25  # The newest that the pinned Gradle runs on.
USUAL_PLACES = (
    "/usr/lib/jvm/*",
    "/usr/java/*",
    "/opt/android-studio/jbr",
    "/Library/Java/JavaVirtualMachines/*/Contents/Home",
    "/opt/homebrew/opt/openjdk*/libexec/openjdk.jdk/Contents/Home",
    "/usr/local/opt/openjdk*/libexec/openjdk.jdk/Contents/Home",
    "/Applications/Android Studio.app/Contents/jbr/Contents/Home",
    "~/Library/Java/JavaVirtualMachines/*/Contents/Home",
    "~/.sdkman/candidates/java/*",
    "~/.jdks/*",
    "C:/Program Files/*/jdk*",
    "C:/Program Files/Android/Android Studio/jbr",
)
JVM_VARIABLES = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")
"""Those from which a JVM takes further options."""
_TOOLS = ("java", "javac", "jimage", "jlink", "jmod")
_INSTALL = {
    "darwin": "`brew install openjdk@21`",
    "win32": "`winget install EclipseAdoptium.Temurin.21.JDK`",
}.get(sys.platform, "`sudo apt install openjdk-17-jdk-headless` or `sudo dnf install java-21-openjdk-devel`")
_SIGNING_KEY_PREFIX = "DGCLOUD_KEY"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Jdk:
    home: Path
    version: str

    @property
    def major(self) -> int:
        number = re.match(r"(?:1\.)?(\d+)", self.version)
        return int(number[1]) if number else 0

    def tool(self, name: str) -> Path:
        return self.home / "bin" / (f"{name}.exe" if os.name == "nt" else name)

    def environment(self, environ: Mapping[str, str]) -> dict[str, str]:
        """For a child process. Gradle's daemon logs its environment, so our secrets are left out."""
        hidden = (_SIGNING_KEY_PREFIX, *secret_prefixes())
        kept = {name: value for name, value in environ.items() if not name.startswith(hidden)}
        return kept | {"JAVA_HOME": str(self.home)}

    def run(self, name: str, *arguments: str | Path, environ: Mapping[str, str]) -> None:
        command = [str(part) for part in (self.tool(name), *arguments)]
        logger.debug("%s", " ".join(command))
        done = subprocess.run(command, env=self.environment(environ), stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            output = (done.stderr + done.stdout).decode(errors="replace").strip()
            raise InfrastructureError(
                f"{command[0]} failed: {output[-1000:]}",
                "Check for free disk space, or set JAVA_HOME to another JDK.",
            )

    def shortcoming(self) -> str | None:
        if not self.version or not self.tool("java").is_file():
            return "is not a Java installation"
        if self.major < OLDEST_MAJOR:
            return f"is Java {self.major}, which is too old"
        if missing := [name for name in _TOOLS if not self.tool(name).is_file()]:
            return f"is a JRE, not a JDK: it has no {missing[0]}"
        return None


def find_jdk(environ: Mapping[str, str]) -> Jdk:
    """The first that fits. One that is newer than Gradle knows is the last resort."""
    too_new: list[Jdk] = []
    refused: dict[Path, str] = {}
    for home in _homes(environ):
        jdk = Jdk(home, _version(home))
        if shortcoming := jdk.shortcoming():
            refused[home] = shortcoming
        elif jdk.major > NEWEST_KNOWN_MAJOR:
            too_new.append(jdk)
        else:
            return jdk
    if too_new:
        return too_new[0]
    reasons = "".join(f" {home} {shortcoming}." for home, shortcoming in refused.items())
    raise InfrastructureError(
        f"Building APKs needs a JDK, version {OLDEST_MAJOR} or later, and none was found.{reasons}",
        f"Install one, such as with {_INSTALL}, or set JAVA_HOME to one that you have.",
    )


def _homes(environ: Mapping[str, str]) -> Iterator[Path]:
    if chosen := environ.get("JAVA_HOME", "").strip('" '):
        yield Path(chosen).absolute()
    for name in ("javac", "java"):
        if program := shutil.which(name, path=environ.get("PATH", "")):
            home = Path(program).resolve().parent.parent
            if _version(home):  # Otherwise a shim, such as macOS's /usr/bin/java.
                yield home
    for place in USUAL_PLACES:
        pattern = Path(os.path.expanduser(place))  # noqa: PTH111 - Path's own raises where there is no home.
        if pattern.is_absolute():
            homes = Path(pattern.anchor).glob(str(pattern.relative_to(pattern.anchor)))
            yield from sorted(home.resolve() for home in homes if _version(home))


def _version(home: Path) -> str:
    """From the `release` file, because asking `java -version` starts a JVM."""
    try:
        release = (home / "release").read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
    stated = re.search(r'^JAVA_VERSION="?([^"\s]*)', release, re.MULTILINE)
    return stated[1] if stated else ""
