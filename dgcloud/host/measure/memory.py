"""How much this process grows."""

import re
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from dgcloud.schema.records import Memory


class MemoryGauge:
    """Counts from the moment that it is made."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        if sys.platform == "linux":
            # Lowers the high-water mark to the present size, so that it shows even a small model's peak.
            with suppress(OSError):
                Path("/proc/self/clear_refs").write_text("5")
        self._mark_before_bytes = self._high_water_bytes()
        self._peak_bytes = 0
        self._before_bytes = self._loaded_bytes = self.read_bytes()

    def read_bytes(self) -> int:
        """The resident set, which also counts towards the peak."""
        size_bytes: int = self._process.memory_info().rss
        self._peak_bytes = max(self._peak_bytes, size_bytes)
        return size_bytes

    def note_loaded(self) -> None:
        self._loaded_bytes = self.read_bytes()

    def growth(self) -> Memory:
        self.read_bytes()
        mark_bytes = self._high_water_bytes()
        peak_bytes = max(self._peak_bytes, mark_bytes if mark_bytes > self._mark_before_bytes else 0)
        return Memory(
            loaded_bytes=max(0, self._loaded_bytes - self._before_bytes), peak_bytes=peak_bytes - self._before_bytes
        )

    def _high_water_bytes(self) -> int:
        if sys.platform == "win32":
            return int(self._process.memory_info().peak_wset)
        elif sys.platform == "darwin":  # noqa: RET505 - mypy follows platforms only through if and elif
            import resource

            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        else:
            # Linux's ru_maxrss is inherited from the parent; this is not.
            with suppress(OSError):
                if found := re.search(rb"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_bytes()):
                    return int(found[1]) * 1024
            return 0
