"""Shares out long work on stored runs among Python processes, one for each core.

Not multiprocessing: it would fork a caller that has threads, or else run the script of an API user again.
"""

import gc
import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

from dgcloud.background import in_background
from dgcloud.host.process import python

_Answer = TypeVar("_Answer")
_logger = logging.getLogger(__name__)

FEWEST_RUNS_EACH = 50
"""Fewer would not repay a worker's start."""
_MOST_WORKERS = 8
_GC_OBJECTS = 250_000
"""Parsing makes many objects and no cycles, so collecting often only slows it."""


def head_start(work: Callable[[Sequence[str]], list[_Answer]], run_ids: Sequence[str]) -> list[_Answer]:
    """Gives what workers made of the runs, which may be nothing. The caller does the rest, and reports errors."""
    count = min(_cores(), _MOST_WORKERS, len(run_ids) // FEWEST_RUNS_EACH)
    if count < 2:
        return []
    with ExitStack() as stack:
        try:
            workers = [_started(stack) for _ in range(count)]
        except OSError as error:
            _logger.debug("a worker could not start: %s", error)
            return []
        orders = [pickle.dumps((work, run_ids[place::count])) for place in range(count)]
        shares = [in_background(partial(_answers, *each)) for each in zip(workers, orders, strict=True)]
        return [answer for share in shares for answer in share.result()]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _started(stack: ExitStack) -> subprocess.Popen[bytes]:
    pipe = subprocess.PIPE
    worker = subprocess.Popen(
        python.command(__name__), env=python.environment(os.environ), stdin=pipe, stdout=pipe, stderr=pipe
    )
    stack.callback(worker.kill)
    return worker


def _answers(worker: subprocess.Popen[bytes], order: bytes) -> list[Any]:
    output, errors = worker.communicate(order)
    try:
        return list(pickle.loads(output))
    except (pickle.UnpicklingError, EOFError):
        _logger.debug("a worker failed: %s", errors.decode(errors="replace"))
        return []


def _serve() -> None:
    gc.set_threshold(_GC_OBJECTS)
    work, run_ids = pickle.load(sys.stdin.buffer)
    pickle.dump(work(run_ids), sys.stdout.buffer)
    gc.freeze()  # Spares the collection at exit.


if __name__ == "__main__":
    _serve()
