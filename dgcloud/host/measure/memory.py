"""How much this process grows."""

import ctypes
import re
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from dgcloud.schema.records import Memory

_HEX_DIGITS = frozenset(b"0123456789abcdef")
_MAPPING = re.compile(rb"[0-9a-f]+-[0-9a-f]+ (?P<rights>\S+) \S+ \S+ \S+ *(?P<file>.*)")


class Use(NamedTuple):
    resident_bytes: int
    heap_bytes: int | None
    """What malloc has handed out. Only glibc tells."""


class _MallocInfo(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()  # noqa: SIM905
    )


def _heap_bytes() -> int | None:
    mallinfo2 = getattr(ctypes.CDLL(None), "mallinfo2", None) if sys.platform == "linux" else None
    if mallinfo2 is None:
        return None
    mallinfo2.restype = _MallocInfo
    heap = mallinfo2()
    return int(heap.uordblks + heap.hblkhd)


class MemoryGauge:
    """Counts from the moment that it is made."""

    def __init__(self, *, counts_code: bool = True) -> None:
        """Without `counts_code`, Linux leaves out the pages of libraries, all of which a fork has to touch anew."""
        self._process = psutil.Process()
        self._counts_code = counts_code or sys.platform != "linux"
        self._code_before_bytes = self._code_bytes()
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

    def read_use(self) -> Use:
        return Use(self.read_bytes(), _heap_bytes())

    def growth_since_bytes(self, before: Use) -> int | None:
        """None without the heap's figure, because a leak can hide in pages that are free and still resident."""
        now = self.read_use()
        if now.heap_bytes is None or before.heap_bytes is None:
            return None
        return max(0, now.resident_bytes - before.resident_bytes, now.heap_bytes - before.heap_bytes)

    def note_loaded(self) -> None:
        self._loaded_bytes = self.read_bytes() - self._code_growth_bytes()

    def present_growth_bytes(self) -> int:
        return self.read_bytes() - self._code_growth_bytes() - self._before_bytes

    def growth(self) -> Memory:
        self.read_bytes()
        mark_bytes = self._high_water_bytes()
        peak_bytes = max(self._peak_bytes, mark_bytes if mark_bytes > self._mark_before_bytes else 0)
        peak_bytes = max(peak_bytes - self._code_growth_bytes(), self._loaded_bytes)
        return Memory(
            loaded_bytes=max(0, self._loaded_bytes - self._before_bytes),
            peak_bytes=max(0, peak_bytes - self._before_bytes),
        )

    def _code_growth_bytes(self) -> int:
        return self._code_bytes() - self._code_before_bytes

    def _code_bytes(self) -> int:
        """What is resident of the files that are mapped as code. Read line by line, so that it adds nothing itself."""
        if self._counts_code:
            return 0
        resident_kib: Counter[bytes] = Counter()
        code_files = set()
        with suppress(OSError), Path("/proc/self/smaps").open("rb") as lines:
            for line in lines:
                if line[0] in _HEX_DIGITS and (mapping := _MAPPING.match(line)):
                    file = mapping["file"]
                    if file.startswith(b"/") and b"x" in mapping["rights"] and not file.startswith(b"/memfd:"):
                        code_files.add(file)
                elif line[:4] == b"Rss:":
                    resident_kib[file] += int(line.split()[1])
        return 1024 * sum(resident_kib[file] for file in code_files)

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
