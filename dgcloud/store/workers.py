"""Shares out long work on stored runs among Python processes, one for each core.

Not multiprocessing: it would fork a caller that has threads, or else run the script of an API user again.
"""

import gc
import logging
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import cycle, islice
from typing import IO, TypeVar

from dgcloud.host.process import python

_Answer = TypeVar("_Answer")
_logger = logging.getLogger(__name__)

FEWEST_RUNS_EACH = 50
"""Fewer would not repay a worker's start."""
_MOST_WORKERS = 8
_GC_OBJECTS = 250_000
"""Parsing makes many objects and no cycles, so collecting often only slows it."""


def head_start(work: Callable[[Sequence[str]], list[_Answer]], run_ids: Sequence[str]) -> Iterator[_Answer]:
    """Yields what workers make of the runs, in order and while they carry on.

    That may be a part, or nothing. The caller does the rest, and reports errors.
    """
    count = min(_cores(), _MOST_WORKERS, len(run_ids) // FEWEST_RUNS_EACH)
    if count < 2:
        return
    with ExitStack() as stack:
        try:
            workers = [_started(stack, work, run_ids[place::count]) for place in range(count)]
            for answers in islice(cycle(workers), len(run_ids)):
                yield from pickle.load(answers)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            _logger.debug("a worker failed: %r", error)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _started(stack: ExitStack, work: object, run_ids: Sequence[str]) -> IO[bytes]:
    """Starts a worker, and returns the stream of its answers."""
    with tempfile.TemporaryFile() as order:  # Writing much to a pipe would wait for the worker's imports.
        pickle.dump((work, run_ids), order)
        order.seek(0)
        worker = subprocess.Popen(
            python.command(__name__),
            env=python.environment(os.environ),
            stdin=order,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
    stack.enter_context(worker)
    stack.callback(worker.kill)
    assert worker.stdout
    return worker.stdout


def _serve() -> None:
    gc.set_threshold(_GC_OBJECTS)
    work, run_ids = pickle.load(sys.stdin.buffer)
    for run_id in run_ids:
        pickle.dump(work([run_id]), sys.stdout.buffer)
        sys.stdout.flush()


if __name__ == "__main__":
    _serve()
