"""Progress for a log: plain lines on stderr, with a heartbeat."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from dgcloud.printable import printable
from dgcloud.progress import DeviceRow, Progress

HEARTBEAT_SECS = 30.0


class PlainProgress(Progress):
    def __init__(self, heartbeat_secs: float = HEARTBEAT_SECS) -> None:
        self._heartbeat_secs = heartbeat_secs
        self._lock = threading.RLock()
        self._closed = threading.Event()
        self._began_secs = self._spoke_secs = time.monotonic()
        self._activity = "Working"
        self._rows: Sequence[DeviceRow] = ()
        self._told: set[str] = set()
        threading.Thread(target=self._beat, daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def say(self, text: str) -> None:
        with self._lock:
            self._spoke_secs = time.monotonic()
            print(printable(text), file=sys.stderr, flush=True)

    def step(self, text: str) -> None:
        self._activity = text
        self.say(text)

    def status(self, text: str) -> None:
        self._activity = text

    def notice(self, text: str) -> None:
        self._say_once(f"note: {text}")

    def warning(self, text: str) -> None:
        self._say_once(f"warning: {text}")

    @contextmanager
    def transfer(self, label: str, total_bytes: int) -> Iterator[Callable[[int], None]]:
        self.step(f"{label} ({total_bytes / 1e6:.1f} MB)")

        def advance(done_bytes: int) -> None:
            self._activity = f"{label} ({done_bytes / 1e6:.1f} of {total_bytes / 1e6:.1f} MB)"

        yield advance

    def devices(self, rows: Sequence[DeviceRow]) -> None:
        with self._lock:
            for row in rows:
                self._say_url(row)
                if row not in self._rows:
                    self.say(f"{row.job} {row.device}: {row.text}")
            self._rows = rows

    def _say_url(self, row: DeviceRow) -> None:
        if row.url:
            self._say_once(f"{row.job}: {row.url}")

    def _say_once(self, text: str) -> None:
        with self._lock:
            if text not in self._told:
                self._told.add(text)
                self.say(text)

    def _beat(self) -> None:
        """A thread of its own, because CI ends a silent job whatever it is waiting for."""
        while not self._closed.wait(self._heartbeat_secs / 4):
            if time.monotonic() - self._spoke_secs >= self._heartbeat_secs:
                states = "; ".join(f"{row.device}: {row.text}" for row in self._rows)
                self.say(f"[{time.monotonic() - self._began_secs:.0f} s] {states or self._activity}")
