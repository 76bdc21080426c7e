"""Notices a load or an inference that never returns.

The child counts them in a small file, and its parent watches the count. A thread of the child could not: a runtime
may keep Python's lock while it hangs.
"""

import mmap
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dgcloud.errors import UsageError

START_UP_SECS = 600.0
"""For importing a runtime, which a cold disk or a virus scanner makes slow."""

_RESTING = bytes(8)
_LOOK_SECS = 0.25

_count = memoryview(bytearray(_RESTING)).cast("Q")


class Hang(UsageError):
    """It is no `ModelError`, because other inputs are not worth the wait."""

    def __init__(self, what: str, limit_secs: float) -> None:
        super().__init__(
            f"{what} hangs: a load or an inference had not returned after {round(limit_secs, 1):g} s.",
            "If it is only slow, raise timing.hang_secs.",
        )


def report_to(path: Path) -> None:
    """Call once in the child. Its forks share the count."""
    global _count
    with path.open("r+b") as file:
        _count = memoryview(mmap.mmap(file.fileno(), 0)).cast("Q")


def beat() -> None:
    """Says that a load or an inference begins. It makes no system call."""
    _count[0] += 1


def rest() -> None:
    """Says that no model runs until the next beat."""
    _count[0] = 0


class Watchdog:
    def __init__(self, path: Path) -> None:
        path.write_bytes(_RESTING)
        self.path = path
        self.expired_secs: float | None = None
        """The limit that the child broke, if any."""

    @contextmanager
    def watching(self, limit_secs: float, kill: Callable[[], None]) -> Iterator[None]:
        done = threading.Event()
        threading.Thread(target=self._watch, args=(limit_secs, kill, done), daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _watch(self, limit_secs: float, kill: Callable[[], None], done: threading.Event) -> None:
        # Looks are counted instead of the clock's time, which goes on while the computer sleeps.
        count, still_secs = _RESTING, 0.0
        while not done.wait(_LOOK_SECS):
            earlier = count
            with suppress(OSError):
                count = self.path.read_bytes()
            still_secs = still_secs + _LOOK_SECS if count == earlier else 0.0
            allowed_secs = max(limit_secs, START_UP_SECS) if count == _RESTING else limit_secs
            if still_secs >= allowed_secs:
                self.expired_secs = allowed_secs
                kill()
                return
