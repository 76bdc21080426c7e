"""Finds the few lines that matter in a log of any size.

Nearly all of a logcat is noise. Each reader names its needles: pieces of text that mark the lines it wants.
Blocks of bytes are searched for all the needles in one pass, and only a line with a needle in it is decoded.
From there a reader can look at the lines around it.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from typing import Protocol

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from dgcloud.logs import limits, logcat
from dgcloud.logs.logcat import LogEntry
from dgcloud.text import COLOUR_CODE

_LOOK_BEHIND_BYTES = 32 << 10
_ENTRY_BYTES = 8 << 10  # An entry's 4,068 bytes, with room for a time stamp on each of its lines.
_FOREIGN_LINES = 100  # After this many in a row, a writer has finished what it was saying.
_CONTINUATION = " " * 24  # Android Studio indents an entry's further lines to its message column.

_STEMS = ('"benchmark', " benchmark ", "Benchmark", "median", "nference", "threads", "un failed")
"""Needles that share one of these take only one of the fast search's 64 places."""

_COLOUR_CODE = re.compile(COLOUR_CODE.encode())
_LONG_HEADER_END = re.compile(rb" [VDIWEFA]/.{0,128} \]\r*$", re.MULTILINE)


class _Block:
    """Whole lines. Those before `start` repeat the end of the block before."""

    def __init__(self, behind: bytes, data: bytes, rest: Iterator[bytes]) -> None:
        self.data = behind + data
        self.start = len(behind)
        self._rest = rest

    @cached_property
    def next(self) -> "_Block | None":
        data = next(self._rest, None)
        if data is None:
            return None
        cut = 0
        if len(self.data) > _LOOK_BEHIND_BYTES:
            cut = self.data.find(b"\n", -_LOOK_BEHIND_BYTES) + 1
        return _Block(self.data[cut:], data, self._rest)


class Line:
    """Valid only while it is being handled."""

    __slots__ = ("_block", "_end", "_entry", "_entry_above", "_start", "number", "text")

    def __init__(self, block: _Block, start: int, number: int, entry_above: LogEntry | None = None) -> None:
        self._block = block
        self._start = start
        self._end = block.data.index(b"\n", start)
        self._entry: LogEntry | None = None
        self._entry_above = entry_above
        self.number = number
        self.text = block.data[start : self._end].decode(errors="replace").replace("\ufeff", "").rstrip("\r\x1a")

    @property
    def entry(self) -> LogEntry:
        if self._entry is None:
            entry = logcat.parse(self.text)
            if not entry.has_header and (header := self._header_above(entry)):
                entry = header._replace(message=entry.message)
            self._entry = entry
        return self._entry

    @property
    def message(self) -> str:
        """No longer than a logcat entry can be, so that no pattern takes long over it."""
        return self.entry.message.strip()[:_ENTRY_BYTES]

    def later(self) -> Iterator["Line"]:
        """The same writer's next lines that are not blank."""
        return self._same_writer(self.below())

    def earlier(self) -> Iterator["Line"]:
        """The same writer's last few lines that are not blank, nearest first."""
        return self._same_writer(self._above())

    def _same_writer(self, lines: Iterator["Line"]) -> Iterator["Line"]:
        writer = self.entry.writer
        skipped = 0
        for line in lines:
            if line.entry.writer == writer and line.message:
                skipped = 0
                yield line
            else:
                skipped += 1
                if skipped > _FOREIGN_LINES:
                    return

    def below(self) -> Iterator["Line"]:
        block: _Block | None = self._block
        start, number = self._end + 1, self.number
        above = self._entry
        while block:
            while start < len(block.data):
                number += 1
                line = Line(block, start, number, above)
                yield line
                above = line._entry
                start = line._end + 1
            if block := block.next:
                start = block.start

    def _above(self) -> Iterator["Line"]:
        start, number = self._start, self.number
        while start:
            start = self._block.data.rfind(b"\n", 0, start - 1) + 1
            number -= 1
            yield Line(self._block, start, number)

    def _header_above(self, own: LogEntry) -> LogEntry | None:
        """The header of `-v long`, or of the entry that Android Studio continues on this line."""
        if own.message.startswith(_CONTINUATION):
            if self._entry_above and self._entry_above.message:
                return self._entry_above if self._entry_above.has_header else None
            for line in islice(self._above(), _FOREIGN_LINES):
                entry = logcat.parse(line.text)
                if entry.has_header:
                    return entry
                if entry.message and not entry.message.startswith(_CONTINUATION):
                    break
        return self._long_header()

    def _long_header(self) -> LogEntry | None:
        data, start = self._block.data, self._start
        earliest = max(0, self._start - _ENTRY_BYTES)
        while (bracket := data.rfind(b" ]", earliest, start)) > 0:
            start = data.rfind(b"\n", 0, bracket) + 1
            if not _LONG_HEADER_END.search(data, start, data.index(b"\n", start)):
                continue
            # Text that goes on for longer than an entry can was appended to the logcat, and is no part of it.
            limit = start + _ENTRY_BYTES
            ends_in_time = limit >= len(data) or _LONG_HEADER_END.search(data, self._end, limit)
            header = logcat.parse(Line(self._block, start, 0).text)
            if ends_in_time and header.has_header and not header.message:
                return header
            return None
        return None


Handler = Callable[[Line], None]
Needles = Mapping[str, Handler]
"""Text of four or more characters, and what to call with each line that holds it."""


class Reader(Protocol):
    def needles(self) -> Needles: ...

    def finish(self) -> None: ...


def scan(chunks: Iterable[bytes], readers: Sequence[Reader], source: str) -> None:
    """Calls the handlers in the order of the log, each at most once a line. `chunks` is UTF-8."""
    handlers: dict[str, list[tuple[str, Handler]]] = {}
    for reader in readers:
        for needle, handler in reader.needles().items():
            handlers.setdefault(stem_of(needle), []).append((needle, handler))
    finder = _finder(tuple(handlers))
    handlers_by_stem = list(handlers.values())
    block = _Block(b"", b"", _whole_lines(chunks, source)).next
    line_number = 1
    while block:
        line_number = _scan_block(block, line_number, finder, handlers_by_stem)
        done = block
        block = done.next
        del done.next  # Or the last line handled would keep every later block alive.
    for reader in readers:
        reader.finish()


def stem_of(needle: str) -> str:
    """Returns the text that is searched for in the needle's place."""
    return next((stem for stem in _STEMS if stem in needle), needle)


def _scan_block(
    block: _Block, number: int, finder: BytesAhoCorasick, handlers: Sequence[Sequence[tuple[str, Handler]]]
) -> int:
    """Takes the number of the block's first line, and returns that of the next block's."""
    data = block.data
    counted_to = block.start
    line_end = -1
    for stem, offset, _ in finder.find_matches_as_indexes(memoryview(data)[block.start :]):
        position = block.start + offset
        if position > line_end:
            start = data.rfind(b"\n", 0, position) + 1
            number += data.count(b"\n", counted_to, start)
            counted_to = start
            line = Line(block, start, number)
            line_end = line._end
            called = []
        for needle, handler in handlers[stem]:
            if handler not in called and needle in line.text:
                called.append(handler)
                handler(line)
    return number + data.count(b"\n", counted_to)


@cache
def _finder(needles: tuple[str, ...]) -> BytesAhoCorasick:
    # This kind of match, with at most 64 needles, is searched with SIMD: some twenty times faster.
    return BytesAhoCorasick([needle.encode() for needle in needles], matchkind=MatchKind.LeftmostFirst)


def _whole_lines(chunks: Iterable[bytes], source: str) -> Iterator[bytes]:
    unfinished = b""
    for chunk in chunks:
        if b"\n" not in chunk and b"\r" in chunk.rstrip(b"\r"):  # Lines that end in CR alone.
            chunk = chunk.replace(b"\r", b"\n")
        end = chunk.rfind(b"\n") + 1
        first_line_bytes = chunk.find(b"\n") if end else len(chunk)
        if len(unfinished) + first_line_bytes > limits.LINE_BYTES:
            raise limits.exceeded(source, f"a line is longer than {limits.LINE_BYTES // limits.MIB} MiB")
        if end:
            yield _cleaned(unfinished + memoryview(chunk)[:end])
            unfinished = chunk[end:]
        else:
            unfinished += chunk
    if unfinished:
        yield _cleaned(unfinished + b"\n")


def _cleaned(data: bytes) -> bytes:
    if b"\0" in data:  # PowerShell's `>>` appends UTF-16 to a file of any encoding.
        data = data.replace(b"\0", b"")
    if b"\xc2" in data and b"\xa0" in data:  # Text pasted from a web page has no-break spaces.
        data = data.replace(b"\xc2\xa0", b" ")
    return _COLOUR_CODE.sub(b"", data) if b"\x1b" in data else data


@dataclass
class Cursor:
    """How far a reader has taken a document that spans lines, so that a match inside it is not read again."""

    read_to: int = 0

    def take(self, line: Line) -> str:
        self.read_to = line.number
        return line.entry.message
