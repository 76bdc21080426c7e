"""How long the harness ran, by the clock of the phone's own log."""

import re
from typing import Protocol

from dgcloud.clock import DAY_SECS
from dgcloud.logs.framing import MARKER

_TIME = re.compile(rb"(?<![\d:])(\d\d):(\d\d):(\d\d(?:\.\d{1,9})?)")
_PREFIX_BYTES = 64
_LONGEST_SECS = DAY_SECS / 2
"""No farm allows such a job, so the phone's clock must have been set back."""


class LogBytes(Protocol):
    """Bytes, or a mapped file."""

    def __len__(self) -> int: ...
    def __getitem__(self, part: slice, /) -> bytes: ...
    def find(self, sub: bytes, /) -> int: ...
    def rfind(self, sub: bytes, start: int, end: int, /) -> int: ...


def harness_secs(log: LogBytes, plan_hash: str, *, has_ended: bool) -> float | None:
    """Gives the time from the first record to the last or, if the harness never ended, to the log's last line.

    None for a log that has no record, or no times.
    """
    needle = f"{MARKER} {plan_hash} ".encode()
    first = log.find(needle)
    if first < 0:
        return None
    began_secs = _time_of_line(log, first)
    ended_secs = None if has_ended else _time_of_line(log, len(log) - 1)
    if ended_secs is None:
        ended_secs = _time_of_line(log, log.rfind(needle, 0, len(log)))
    if began_secs is None or ended_secs is None:
        return None
    secs = (ended_secs - began_secs) % DAY_SECS
    return secs if secs < _LONGEST_SECS else None


def _time_of_line(log: LogBytes, place: int) -> float | None:
    """Gives the seconds since midnight of the line that holds a place."""
    start = log.rfind(b"\n", 0, place) + 1
    match = _TIME.search(log[start : start + _PREFIX_BYTES])
    return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3]) if match else None
