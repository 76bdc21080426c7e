"""What one execution leaves behind on a phone, and the two ways in which farms print its log."""

import random
from dataclasses import dataclass, field
from datetime import datetime, timedelta

DEFAULT_DEVICE = "Pixel 8"
APP_PID = 12034
SYSTEM_PID = 1477
MAX_PAYLOAD_BYTES = 4068
RECORD_TAG = "DGCLOUD"


@dataclass(frozen=True)
class Entry:
    level: str
    tag: str
    message: str
    pid: int = APP_PID


# Other apps log alarming things too, and none of them is the benchmark's trouble.
_NOISE = (
    Entry("I", "WifiService", "acquireWifiLock uid=10131 lockMode=2", SYSTEM_PID),
    Entry("D", "ConnectivityService", "NetReassign [no changes] count=50 avg=1200", SYSTEM_PID),
    Entry("I", "ActivityManager", "Process com.android.keychain (pid 9120) has died: cch+95 CEM", SYSTEM_PID),
    Entry("I", "ActivityManager", "Killing 8841:com.google.android.calendar/u0a170 (adj 985): empty #17", SYSTEM_PID),
    Entry("W", "System.err", "java.net.SocketTimeoutException: timeout\n\tat okio.Okio.read(Okio.kt:92)", 3391),
    Entry("E", "Finsky", "[2] kxj.a(14): Sync failed, will retry: 网络不可用", 4410),
    Entry("I", "chatty", "uid=1000(system) Binder:1477_4 identical 3 lines", SYSTEM_PID),
    Entry("V", "GmsClient: auth", "état=" + "é" * 2100, 2688),
    Entry("I", "pixel-thermal", "VIRTUAL-SKIN:29.4 raw data: skin_therm:29410", 911),
)


@dataclass
class PhoneOutput:
    entries: list[Entry] = field(default_factory=list)
    instrumentation: str = ""
    """What `am instrument -r -w` prints; empty for a game loop."""
    records_file: str = ""
    crashed: bool = False
    timed_out: bool = False
    console: str = ""
    """A real execution's stdout and stderr, for debugging. Android would discard them."""

    def logcat(self, style="threadtime"):
        """The entries as logd keeps them, among other apps' noise. `style` is `threadtime` or `testlab`."""
        dice, moment = random.Random(len(self.entries)), datetime(2026, 12, 1, 10)
        mixed = list(_NOISE)
        for entry in self.entries:
            mixed.append(entry)
            if dice.random() < 0.3:
                mixed.append(dice.choice(_NOISE))
        lines = ["--------- beginning of main"]
        for entry in mixed:
            moment += timedelta(milliseconds=dice.randrange(1, 40))
            prefix = _prefix(entry, f"{moment:%m-%d %H:%M:%S.%f}"[:-3], style)
            lines += [prefix + line for line in _as_logd_keeps(entry).rstrip("\n").split("\n")]
        return "\n".join(lines) + "\n"


def _prefix(entry, time, style):
    return {
        "threadtime": f"{time} {entry.pid:5} {entry.pid + 21:5} {entry.level} {entry.tag:8}: ",
        "testlab": f"{time}: {entry.level}/{entry.tag}({entry.pid}): ",
    }[style]


def _as_logd_keeps(entry):
    room_bytes = MAX_PAYLOAD_BYTES - len(entry.tag.encode()) - 3  # The priority and two terminators.
    return entry.message.encode()[:room_bytes].decode(errors="replace")


def status(code, **values):
    """One status bundle, as `am instrument -r` prints it."""
    return _bundle("INSTRUMENTATION_STATUS", values) + f"INSTRUMENTATION_STATUS_CODE: {code}\n"


def result(code, **values):
    return _bundle("INSTRUMENTATION_RESULT", values) + f"INSTRUMENTATION_CODE: {code}\n"


def _bundle(prefix, values):
    return "".join(f"{prefix}: {key}={value}\n" for key, value in sorted(values.items()))
