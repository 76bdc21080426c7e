"""The stop rule."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from dgcloud.schema.frames import NS_PER_SEC

NS_PER_MS = 1_000_000


@dataclass(frozen=True)
class Timer:
    now_ns: Callable[[], int] = time.perf_counter_ns
    sleep: Callable[[float], None] = time.sleep


@dataclass(frozen=True)
class StopRule:
    runs: int
    max_secs: float
    min_secs: float = 0.0
    delay_secs: float = 0.0
    multiple_of: int = 1
    """Short of `max_secs`, it ends only at a multiple of this count."""

    def turns(self, timer: Timer, since_ns: int | None = None) -> Iterator[int]:
        """Yields the count so far, for as long as another run should start. Time counts from `since_ns`, or now."""
        min_ns, max_ns = round(self.min_secs * NS_PER_SEC), round(self.max_secs * NS_PER_SEC)
        start_ns = timer.now_ns() if since_ns is None else since_ns
        count = elapsed_ns = 0
        while (count < self.runs or elapsed_ns < min_ns or count % self.multiple_of) and elapsed_ns <= max_ns:
            yield count
            count += 1
            if self.delay_secs > 0:
                left_secs = (max_ns - (timer.now_ns() - start_ns)) / NS_PER_SEC
                timer.sleep(max(0.0, min(self.delay_secs, left_secs)))
                if left_secs < self.delay_secs:
                    return
            elapsed_ns = timer.now_ns() - start_ns
