"""Android's report of a native crash. People often keep only a part of it, so every part is optional."""

import re
from dataclasses import dataclass, field
from itertools import chain, islice

from dgcloud.logs.lines import Line

SIGNAL = re.compile(r"signal \d+ \(SIG\w+\)")

_HEADER_LINES = 12
_BODY_LINES = 150

_HEADER = re.compile(r"pid: (\d{1,9}), (?:ppid: \d+, )?tid: \d+.*>>> (\S+).* <<<")
_BANNER = "*** *** ***"
# The Play Console has two spaces and 0x, and ndk-stack puts words before it.
_FRAME = re.compile(r"(?:Stack frame )?#\d+ +pc (?:0x)?[0-9a-f]+ +(\S+)")
_APP_FOLDER = re.compile(r"/data/app/(?:~~[^/]*/)?([A-Za-z][\w.]*)-[^/]*/")
_SYSTEM_LIBRARY = re.compile(r"lib(?:c|c\+\+\w*|m|art|base|log|sigchain)\.so")


@dataclass
class Tombstone:
    line: int
    last_line: int
    pid: int | None = None
    process: str | None = None
    signal: str | None = None
    abort_message: str | None = None
    paths: list[str] = field(default_factory=list)
    """The file of each frame, innermost first."""

    @property
    def package(self) -> str | None:
        """The app whose installed files are on the stack."""
        for path in self.paths:
            if folder := _APP_FOLDER.match(path):
                return folder[1]
        return None

    def describe(self, process: str | None) -> str:
        files = [re.split(r"[/!]", path)[-1] for path in self.paths]
        # abort() and the signal's delivery are on top of the stack, and the cause is below them.
        own_files = [file for file in files if not _SYSTEM_LIBRARY.fullmatch(file)] or files
        fate = f"died of {self.signal}" if self.signal else "crashed"
        place = f" in {own_files[0]}" if own_files else ""
        abort = f" ({self.abort_message})" if self.abort_message else ""
        return f"{process or 'The process'} {fate}{place}{abort}"


def is_frame(message: str) -> bool:
    return _FRAME.match(message) is not None


def tombstone_at(line: Line) -> Tombstone:
    """Reads a tombstone from the line of its signal or, where that is lost, of its first frame."""
    tombstone = Tombstone(line.number, line.number)
    for earlier in islice(line.earlier(), _HEADER_LINES):
        if header := _HEADER.search(earlier.message):
            tombstone.line, tombstone.process = earlier.number, header[2]
            tombstone.pid = int(header[1]) or None
        if header or is_frame(earlier.message) or earlier.message.startswith(_BANNER):
            break
    for each in islice(chain([line], line.later()), _BODY_LINES):
        signal = SIGNAL.match(each.message)
        if frame := _FRAME.match(each.message):
            tombstone.paths.append(frame[1])
        elif tombstone.paths or _HEADER.search(each.message) or (signal and tombstone.signal):
            break
        elif each.message.startswith("Abort message: "):
            tombstone.abort_message = each.message
        elif signal:
            tombstone.signal = signal[0]
        tombstone.last_line = each.number
    return tombstone
