"""Time, as a value that tests can replace."""

import time

DAY_SECS = 24 * 3600


class Clock:
    def now_secs(self) -> float:
        """Seconds since the epoch, so that a deadline still means something to a later process."""
        return time.time()

    def sleep(self, secs: float) -> None:
        time.sleep(secs)
