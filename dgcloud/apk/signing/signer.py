"""One JVM that signs and verifies every APK of a run. The key reaches it on standard input."""

import base64
import contextlib
import logging
import os
import re
import shutil
import subprocess
import threading
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dgcloud.apk.signing.keystore import SigningKey
from dgcloud.apk.toolchain import cache
from dgcloud.apk.toolchain.jdk import JVM_VARIABLES, OLDEST_MAJOR, Jdk
from dgcloud.apk.toolchain.projects import APKSIG, JAVA_FOLDER
from dgcloud.apk.toolchain.tools import Toolchain
from dgcloud.cache import cache_folder
from dgcloud.errors import InfrastructureError
from dgcloud.hashing import sha256_of
from dgcloud.schema.workloads import MIN_SDK

_SOURCE = JAVA_FOLDER / "Signer.java"
_JAR = "signer.jar"
_JVM_OPTIONS = (
    "-XX:+IgnoreUnrecognizedVMOptions",  # For JVMs other than HotSpot.
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Xlog:disable",
    "-Xmn16m",
    "-Xms32m",  # With the default, garbage piles up in step with the APK's size.
    "-Xmx1g",
)

logger = logging.getLogger(__name__)


def signer_folder() -> Path:
    """Its name changes with anything that could change a signed APK's bytes."""
    return cache_folder() / "signer" / cache.recipe_name(sha256_of(_SOURCE), APKSIG.sha256)


@dataclass(frozen=True)
class Unsigned:
    path: Path
    signed_path: Path
    digests: Mapping[str, str]
    """The SHA-256 of some of its entries, by name. Signing takes them on trust, and verifying checks them."""


class Signer:
    """Starts its JVM at once, so that the start-up overlaps the caller's work. Good for one `sign`."""

    def __init__(self, toolchain: Toolchain) -> None:
        self._certificate_sha256 = ""
        self._loading = threading.Lock()
        jdk = toolchain.jdk
        folder = cache.made_once(signer_folder(), lambda draft: _compile(draft, toolchain), toolchain.progress)
        # Class data sharing: the first run saves its parsed classes, and later ones map them. A JVM ignores a stale
        # archive, and the jar's time is in the name because a restored CI cache changes it.
        self._archive = folder / f"{cache.recipe_name(jdk, (folder / _JAR).stat().st_mtime)}.jsa"
        self._new_archive = self._archive.with_suffix(f".{os.urandom(6).hex()}.partial")
        command = [str(jdk.tool("java")), *_JVM_OPTIONS, *self._sharing_options(jdk), "-cp", _JAR, "Signer"]
        logger.debug("in %s: %s", folder, " ".join(command))
        # The user's options could clash with ours, or ask for a heap dump, which would put the key on disk.
        environ = {name: value for name, value in toolchain.environ.items() if name not in JVM_VARIABLES}
        self._process = subprocess.Popen(
            command,
            cwd=folder,
            env=jdk.environment(environ),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    def load(self, key: SigningKey) -> None:
        """Comes before `sign`, from any thread, and only the first call counts. The JVM warms up with the key."""
        assert self._process.stdin
        fields = [key.algorithm.encode(), key.pkcs8(), key.certificate_der(), str(MIN_SDK).encode()]
        # The JVM may have been closed, or have died, which `sign` reports.
        with self._loading, contextlib.suppress(OSError, ValueError):
            if not self._certificate_sha256:
                self._certificate_sha256 = key.certificate_sha256
                self._process.stdin.write(_framed(fields))
                self._process.stdin.flush()

    def sign(self, apks: Sequence[Unsigned]) -> None:
        """Returns only if all verify, with the key's own certificate."""
        fields = []
        for apk in apks:
            fields += [str(apk.path).encode(), str(apk.signed_path).encode()]
            for name, sha256 in apk.digests.items():
                fields += [name.encode(), base64.b64encode(bytes.fromhex(sha256))]
            fields.append(b"")
        stdout, _ = self._process.communicate(_framed([*fields, b""]))
        output = stdout.decode(errors="replace")
        verified_certificates = re.findall(r"^verified (\w+)", output, re.MULTILINE)
        if verified_certificates != [self._certificate_sha256] * len(apks):
            raise InfrastructureError(
                f"The APKs could not be signed and verified: {output.strip()[-1000:] or 'the JVM was killed.'}",
                f"Check for free disk space. If that is not it, delete {cache_folder()} and try again.",
            )
        if self._process.returncode == 0:
            with contextlib.suppress(OSError):  # No new archive was asked for, or this JVM cannot write one.
                self._new_archive.replace(self._archive)

    def close(self) -> None:
        with contextlib.suppress(OSError), self._process:
            self._process.kill()
        self._new_archive.unlink(missing_ok=True)

    def _sharing_options(self, jdk: Jdk) -> list[str]:
        if self._archive.exists():
            return [f"-XX:SharedArchiveFile={self._archive.name}", "-XX:+VerifySharedSpaces"]
        if any(jdk.home.glob("*/server/classes.jsa")):  # Without this one to extend, JDK 17 would refuse to start.
            return [f"-XX:ArchiveClassesAtExit={self._new_archive.name}"]
        return []


def _framed(fields: Sequence[bytes]) -> bytes:
    return b"".join(len(field).to_bytes(4) + field for field in fields)


def _compile(draft: Path, toolchain: Toolchain) -> None:
    apksig = toolchain.fetch(APKSIG)
    arguments = ("--release", str(OLDEST_MAJOR), "-XDstringConcat=inline", "-cp", apksig, "-d", draft, _SOURCE)
    toolchain.jdk.run("javac", *arguments, environ=toolchain.environ)
    shutil.copyfile(apksig, draft / _JAR)
    with zipfile.ZipFile(draft / _JAR, "a") as jar:  # Classes outside a jar cannot be shared.
        for compiled in draft.glob("*.class"):
            jar.write(compiled, compiled.name)
            compiled.unlink()
