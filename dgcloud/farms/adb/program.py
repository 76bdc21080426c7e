"""Finds the adb program and calls it. Every call has a time limit, because adb waits for ever on a stuck phone."""

import logging
import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dgcloud.errors import InfrastructureError

_log = logging.getLogger(__name__)

_QUICK_SECS = 30
_STUDIO_SDKS = ("Android/Sdk", "Library/Android/sdk", "AppData/Local/Android/Sdk")


class PhoneRefused(InfrastructureError):
    """The phone will not run the benchmark until its owner does something, so another try would only take time."""


class AdbTimedOut(InfrastructureError):
    """A call reached its time limit."""


def find(environ: Mapping[str, str]) -> str:
    """Finds the adb program.

    The one on PATH comes first: another version would restart the server that the user's own adb started.
    """
    sdks = [Path(environ[name]) for name in ("ANDROID_HOME", "ANDROID_SDK_ROOT") if environ.get(name)]
    if home := environ.get("USERPROFILE") or environ.get("HOME"):
        sdks += [Path(home, relative) for relative in _STUDIO_SDKS]
    folders = [environ.get("PATH", ""), *(str(sdk / "platform-tools") for sdk in sdks)]
    if program := shutil.which("adb", path=os.pathsep.join(filter(None, folders))):
        return program
    raise InfrastructureError(
        "The adb program is not on PATH, nor in an Android SDK.",
        "Install Android's platform-tools (`apt install adb`, `brew install android-platform-tools` or "
        "`winget install Google.PlatformTools`), or set ANDROID_HOME to an SDK that has them.",
    )


@dataclass(frozen=True)
class AdbReply:
    ok: bool
    stdout: str
    stderr: str

    @property
    def text(self) -> str:
        """Both streams on one line, for a message."""
        return " ".join(f"{self.stdout} {self.stderr}".split())


@dataclass(frozen=True)
class Adb:
    program: str
    environ: Mapping[str, str]
    serial: str | None = None

    def on(self, serial: str) -> "Adb":
        return Adb(self.program, self.environ, serial)

    def call(self, *arguments: str, timeout_secs: float = _QUICK_SECS) -> AdbReply:
        try:
            done = subprocess.run(
                self._command(arguments),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=self.environ,
                timeout=timeout_secs,
                encoding="utf-8",
                errors="replace",
            )
        except subprocess.TimeoutExpired:
            raise AdbTimedOut(
                f"`adb {' '.join(arguments[:2])}` did not finish in {timeout_secs:.0f} s.",
                "Look for a question on the phone's screen. Otherwise reconnect it, or run `adb kill-server`.",
            ) from None
        except OSError as error:
            raise InfrastructureError(f"{self.program} could not be run: {error}", "Install adb again.") from error
        return AdbReply(done.returncode == 0, done.stdout, done.stderr)

    def shell(self, *words: str, timeout_secs: float = _QUICK_SECS) -> AdbReply:
        """Runs a command on the phone.

        adb joins its arguments with spaces and hands them to the phone's shell, so they are quoted here.
        """
        return self.call("shell", shlex.join(words), timeout_secs=timeout_secs)

    def stream(self, words: Sequence[str], path: Path) -> "subprocess.Popen[bytes]":
        """Starts a command on the phone. Its output goes straight to a file, and so survives any kill."""
        command = self._command(["shell", shlex.join(words)])
        with path.open("wb") as file:
            return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, env=self.environ)

    def _command(self, arguments: Sequence[str]) -> list[str]:
        command = [self.program]
        if self.serial:
            command += ["-s", self.serial]
        command += arguments
        _log.debug("%s", shlex.join(command))
        return command
