"""One job's use of one phone: install, instrument, fetch the logs, tidy up. It runs in a detached worker."""

import json
import os
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgcloud import atomic
from dgcloud.errors import InfrastructureError
from dgcloud.farms.adb import installing, play_protect
from dgcloud.farms.adb.attached import LOCKED, is_locked_since_boot, why_gone
from dgcloud.farms.adb.program import Adb, PhoneRefused
from dgcloud.farms.adb.pushing import push_models
from dgcloud.farms.adb.settings import AdbSettings
from dgcloud.farms.instrumentation import RECORDS_PATH, RUNNER, argument_words, read_ending
from dgcloud.schema.apks import APP_PACKAGE, RECORDS_FILE, TEST_PACKAGE, BesideFile

if TYPE_CHECKING:
    from dgcloud.farms.port import Outcome

FIRST_OUTPUT_SECS = 60
"""The runner announces its test before any model is loaded, so silence means that the process never started."""

_DRAIN_SECS = 3
_TAIL_BYTES = 1 << 20
_XIAOMI_PROPERTIES = ("ro.miui.ui.version.name", "ro.mi.os.version.name")  # MIUI and HyperOS.
_XIAOMI_BACKGROUND_WINDOWS = "10021"
_XIAOMI_ADVICE = (
    "Xiaomi's system would not let adb allow the app to open its window. "
    "Turn on 'USB debugging (Security settings)' in the phone's developer options."
)


@dataclass(frozen=True)
class Session:
    """All its state is in `folder`, so any later process can read it, or tidy up after it."""

    adb: Adb
    folder: Path
    settings: AdbSettings

    @property
    def logs(self) -> list[Path]:
        paths = (self.logcat, self._instrumentation, self.folder / RECORDS_FILE)
        return [path for path in paths if path.exists()]

    @property
    def stage(self) -> str | None:
        """What it is doing on the phone. None before it has touched the phone, and once it has tidied up."""
        with suppress(OSError):
            return self._stage.read_text(encoding="utf-8")
        return None

    @property
    def ending(self) -> "tuple[Outcome, str | None] | None":
        with suppress(OSError):
            outcome, detail = json.loads(self._ending.read_bytes())
            return outcome, detail
        return None

    @property
    def refusal(self) -> str | None:
        """Why another try would be of no use."""
        with suppress(OSError):
            return self._refusal.read_text(encoding="utf-8")
        return None

    def run(
        self,
        app: Path,
        test: Path,
        beside: Sequence[BesideFile],
        arguments: Mapping[str, str],
        timeout_secs: float,
        first_output_secs: float,
    ) -> None:
        try:
            self._require_usable()
            self._enter("installing")
            self._force_stop()
            installing.install(self.adb, app, APP_PACKAGE)
            installing.install(self.adb, test, TEST_PACKAGE)
            push_models(self.adb, beside)
            self.adb.shell("rm", "-f", RECORDS_PATH)
            # The activity must be in front to get the fast cores. A lock screen with a PIN stays.
            self.adb.shell("input", "keyevent", "KEYCODE_WAKEUP")
            self.adb.shell("wm", "dismiss-keyguard")
            may_open_window = self._allow_window()
            self._enter("running")
            with self._streaming_logcat():
                ending = self._instrument(arguments, timeout_secs, first_output_secs)
            if ending[0] == "failed" and not may_open_window:
                ending = "failed", _XIAOMI_ADVICE
        except InfrastructureError as error:
            detail = " ".join(str(error).splitlines())
            ending = "infrastructure", detail
            if isinstance(error, PhoneRefused):
                atomic.write(self._refusal, detail, durable=False)
        if ending[0] == "infrastructure" and (reason := why_gone(self.adb)):
            ending = "infrastructure", f"The phone was lost: {reason}"
        atomic.write(self._ending, json.dumps(ending), durable=False)
        self.tidy_up()

    def tidy_up(self) -> None:
        """Stops the benchmark, saves its records and removes it, as far as the phone still answers."""
        with suppress(InfrastructureError):
            reachable = self._force_stop()  # `adb uninstall` would wait for an absent phone to come back.
            if reachable and self._instrumentation.exists():
                self.adb.call("pull", RECORDS_PATH, str(self.folder / RECORDS_FILE))
            if reachable and self.settings.uninstall:
                installing.uninstall(self.adb, TEST_PACKAGE)
                installing.uninstall(self.adb, APP_PACKAGE)
        self._stage.unlink(missing_ok=True)

    def _require_usable(self) -> None:
        """Checks the phone again, because it may have rebooted or been changed while the job waited."""
        if is_locked_since_boot(self.adb):
            raise PhoneRefused(f"The phone cannot be used: {LOCKED}")
        if not self.settings.allow_play_protect and (exposure := play_protect.obstacle(self.adb)):
            raise PhoneRefused(f"The phone cannot be used: {exposure}")

    def _allow_window(self) -> bool:
        """Lets the app open its window.

        Xiaomi's systems refuse an activity that a test starts, unless the app has a permission of theirs.
        """
        if not any(self.adb.shell("getprop", name).stdout.strip() for name in _XIAOMI_PROPERTIES):
            return True
        return self.adb.shell("appops", "set", APP_PACKAGE, _XIAOMI_BACKGROUND_WINDOWS, "allow").ok

    def _instrument(
        self, arguments: Mapping[str, str], timeout_secs: float, first_output_secs: float
    ) -> "tuple[Outcome, str | None]":
        words = ["am", "instrument", "-r", "-w", *argument_words(arguments), RUNNER]
        with _stopped_afterwards(self.adb.stream(words, self._instrumentation)) as process:
            deadline_secs = time.monotonic() + timeout_secs
            watches_start = first_output_secs < timeout_secs
            if watches_start and not _ends_within(process, first_output_secs) and not _tail(self._instrumentation):
                return "infrastructure", (
                    f"The benchmark printed nothing in its first {first_output_secs:g} s, and was stopped. "
                    "Unlock the phone, and look for a question on its screen."
                )
            if not _ends_within(process, deadline_secs - time.monotonic()):
                return "timed_out", f"The benchmark was stopped at its limit of {timeout_secs:g} s."
        output = self._instrumentation.read_text(encoding="utf-8", errors="replace")
        return read_ending(output, advice_if_cut_off="Check its cable.")

    @contextmanager
    def _streaming_logcat(self) -> Iterator[None]:
        """Streams logcat to a file, because the phone's ring buffer can overwrite the start of a long run."""
        words = ["logcat", "-v", "threadtime"]
        cleared = self.adb.shell("logcat", "-c").ok
        if not cleared:
            words += ["-T", "1"]  # Start from the last line instead.
        with _stopped_afterwards(self.adb.stream(words, self.logcat)) as logcat:
            yield
            # Once this line has come through, so has everything before it, a tombstone included.
            marker = f"finished-{os.urandom(4).hex()}"
            self.adb.shell("log", "-t", "dgcloud-adb", marker)
            deadline = time.monotonic() + _DRAIN_SECS
            while marker.encode() not in _tail(self.logcat) and logcat.poll() is None and time.monotonic() < deadline:
                time.sleep(0.02)

    def _force_stop(self) -> bool:
        return self.adb.shell("am", "force-stop", APP_PACKAGE).ok

    def _enter(self, stage: str) -> None:
        with suppress(PermissionError):  # Windows refuses while a poll reads the file. The earlier stage then stays.
            atomic.write(self._stage, stage, durable=False)

    @property
    def logcat(self) -> Path:
        return self.folder / "logcat.txt"

    @property
    def _instrumentation(self) -> Path:
        return self.folder / "instrumentation.txt"

    @property
    def _stage(self) -> Path:
        return self.folder / "worker" / "stage"

    @property
    def _refusal(self) -> Path:
        return self.folder / "worker" / "refusal"

    @property
    def _ending(self) -> Path:
        return self.folder / "worker" / "session.json"


def run_session(
    program: str,
    serial: str,
    folder: str,
    settings: Mapping[str, Any],
    app: str,
    test: str,
    arguments: Mapping[str, str],
    timeout_secs: float,
    first_output_secs: float,
    beside: Sequence[Mapping[str, Any]],
) -> None:
    """The worker's entry point."""
    session = Session(Adb(program, os.environ, serial), Path(folder), AdbSettings.model_validate(settings))
    files = [BesideFile.model_validate(file) for file in beside]
    session.run(Path(app), Path(test), files, arguments, timeout_secs, first_output_secs)


@contextmanager
def _stopped_afterwards(process: "subprocess.Popen[bytes]") -> "Iterator[subprocess.Popen[bytes]]":
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def _ends_within(process: "subprocess.Popen[bytes]", secs: float) -> bool:
    try:
        process.wait(max(0.0, secs))
    except subprocess.TimeoutExpired:
        return False
    return True


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        return file.read()
