"""A clock on which waiting takes no time."""

import threading
import time

from dgcloud.clock import Clock


class FakeClock(Clock):
    def __init__(self):
        self.sleeps = []
        self._now_secs = time.time()
        self._lock = threading.Lock()

    def now_secs(self):
        return self._now_secs

    def sleep(self, secs):
        with self._lock:
            self.sleeps.append(secs)
            self._now_secs += secs
