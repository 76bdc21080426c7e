"""What stands before a message: a CI job's time stamp, then the header of any logcat format."""

import re
from typing import NamedTuple

from dgcloud.text import CI_STAMP


class LogEntry(NamedTuple):
    """What a format leaves out is None."""

    message: str
    pid: int | None = None
    tag: str | None = None
    level: str | None = None

    @property
    def has_header(self) -> bool:
        return self.level is not None

    @property
    def writer(self) -> int | str | None:
        """The best that the format has for telling one process's lines from another's."""
        return self.tag if self.pid is None else self.pid


# Logcat's own date and time have the shape of a CI stamp. `-v epoch` and `-v monotonic` print seconds instead.
_STAMPS = re.compile(rf"(?:{CI_STAMP}){{0,3}}")
_SECONDS = r"(?:\d+\.\d{3,9} +)?"
_LEVEL = r"(?P<level>[VDIWEFA])"
_PID = r"(?P<pid>\d{1,9})"
_UID_PID = rf" *(?:\w+: *)?{_PID}"
_THREAD = r" *(?:0x)?[0-9a-f]+"

_HEADERS = tuple(
    re.compile(rf" *+{_SECONDS}{pattern}")
    for pattern in (
        rf"(?:\w+ +)??{_PID} +\d+ {_LEVEL} (?P<tag>.{{0,128}}?) *:(?: |$)",  # threadtime
        rf"{_LEVEL}/(?P<tag>.{{0,128}}?) *\({_UID_PID}\):(?: |$)",  # brief, time and Test Lab's
        rf"{_PID}-\d+/\S+ +{_LEVEL}/(?P<tag>.{{0,128}}?) *:(?: |$)",  # Android Studio until 2022
        rf"{_LEVEL}/(?P<tag>.{{0,128}}?) *:(?: |$)",  # tag, which ddmlib and Robolectric print too
        rf"{_LEVEL}\({_UID_PID}:{_THREAD}\) ",  # thread
        rf"\[ .{{0,50}}? {_PID}:{_THREAD} {_LEVEL}/(?P<tag>.{{0,128}}?) *\]$",  # long, whose message is below
        rf"{_LEVEL}\({_UID_PID}\) (?=(?P<message>.*)  \((?P<tag>[^()]*)\)$)",  # process
        rf"(?:{_PID}(?:-\d+)? ++)?(?:(?P<tag>\S++) ++)?(?:\S++ ++){{0,2}}?(?<= ){_LEVEL}(?:  |$)",  # Android Studio
    )
)


def parse(text: str) -> LogEntry:
    """Splits a line into its header and message. A line with no header is all message."""
    if stamps := _STAMPS.match(text):
        text = text[stamps.end() :]
    for pattern in _HEADERS:
        if header := pattern.match(text):
            return _entry(header, text[header.end() :])
    return LogEntry(text)


def _entry(header: re.Match[str], rest: str) -> LogEntry:
    fields = header.groupdict()
    pid = int(fields["pid"]) if fields.get("pid") else None
    return LogEntry(fields.get("message", rest), pid, fields.get("tag"), fields["level"])
