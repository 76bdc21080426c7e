"""Standard streams whose reader may go at any moment, as `head` does, without changing the exit code."""

import errno
import io
import os
import sys
from typing import Any, TextIO

from dgcloud.printable import without_ci_commands

# A closed pipe is EINVAL on Windows.
_READER_GONE = (errno.EPIPE, errno.ECONNRESET, errno.EINVAL, errno.EBADF)


def protect() -> None:
    """Call before anything is printed or opened."""
    # A closed descriptor would be given to the next file that is opened, such as the journal. The lowest goes first.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode, encoding="utf-8"))
    sys.stdout = _tolerant(sys.stdout, holds_results=True)
    sys.stderr = _tolerant(sys.stderr, holds_results=False)


def _tolerant(stream: TextIO, holds_results: bool) -> TextIO:
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    return _Lines(
        io.BufferedWriter(_Outlet(stream, holds_results)),
        encoding=stream.encoding,
        errors="backslashreplace",  # A name that the console cannot encode must not end a paid run.
        line_buffering=stream.line_buffering or stream.write_through,
    )


class _Lines(io.TextIOWrapper):
    """Keeps a name from acting as a CI command. Only here is it known what starts a line, once tables are wrapped."""

    def write(self, text: str) -> int:
        super().write(without_ci_commands(text) if isinstance(text, str) else text)
        return len(text)


class _Outlet(io.RawIOBase):
    """Drops what nobody reads. Only results that were wanted and lost, as on a full disk, are an error."""

    def __init__(self, stream: io.TextIOWrapper, holds_results: bool) -> None:
        self._stream = stream  # Kept alive, because it owns the descriptor.
        self._raw: Any = getattr(stream.buffer, "raw", stream.buffer)
        self._holds_results = holds_results
        self._on_terminal = stream.isatty()
        self._broken = False

    @property
    def name(self) -> object:
        return self._stream.name

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._stream.fileno()

    def isatty(self) -> bool:
        return self._on_terminal

    def write(self, content: Any) -> int | None:
        if self._broken:
            return len(content)
        try:
            written_bytes: int | None = self._raw.write(content)
        except OSError as error:
            self._broken = True
            hung_up = self._on_terminal and error.errno == errno.EIO
            if self._holds_results and not hung_up and error.errno not in _READER_GONE:
                raise
            return len(content)
        return written_bytes
