"""Progress on stderr: live on a terminal, plain lines with a heartbeat anywhere else."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dgcloud.cli.plain_progress import PlainProgress
from dgcloud.progress import Progress


class _Verbose(logging.Handler):
    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__()
        self._say = say

    def emit(self, record: logging.LogRecord) -> None:
        self._say(f"  {record.getMessage()}")


@contextmanager
def showing_progress(verbose: bool = False) -> Iterator[Progress]:
    progress: PlainProgress
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and not os.environ.get("CI"):
        from dgcloud.cli.live_progress import LiveProgress

        progress = LiveProgress()
    else:
        progress = PlainProgress()
    # Only dgcloud's own logger: httpx's would print signed URLs.
    logger = logging.getLogger("dgcloud")
    handler = _Verbose(progress.say)
    if verbose:
        logger.setLevel(logging.DEBUG)
        logger.addHandler(handler)
    try:
        yield progress
    finally:
        logger.removeHandler(handler)
        progress.close()
