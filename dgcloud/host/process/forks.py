"""Copies of a process, which are far quicker to make than a runtime is to import again. Linux only."""

import ctypes
import os
import pickle
import signal
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn, TypeVar

Answer = TypeVar("Answer")

_OWN_THREADS = 2
"""The main one, and the one that listens to the parent."""
_PR_SET_PDEATHSIG = 1


def thread_count() -> int:
    """A copy has only the thread that made it, and would wait for ever for any other."""
    return len(list(Path("/proc/self/task").iterdir()))


def fork(function: Callable[[], None], *, attached: bool = True) -> int:
    """Runs a function in a copy, and returns that one's process id. An attached copy dies with this process."""
    parent_id = os.getpid()
    return os.fork() or _run_and_exit(function, parent_id if attached else None)


def in_forks(functions: Sequence[Callable[[], Answer]]) -> list[Answer | None]:
    """Runs them side by side. Gives None for each that raises or crashes, or that cannot be forked safely."""
    answers: list[Answer | None] = [None] * len(functions)
    started = []
    with suppress(OSError):
        for function in functions if thread_count() <= _OWN_THREADS else ():
            receiver, sender = os.pipe()
            try:
                started.append((fork(partial(_answer, function, sender)), receiver))
            finally:
                os.close(sender)
    for place, (process_id, receiver) in enumerate(started):
        with os.fdopen(receiver, "rb") as pipe, suppress(EOFError, pickle.UnpicklingError):
            answers[place] = pickle.load(pipe)
        with suppress(ChildProcessError):
            os.waitpid(process_id, 0)
    return answers


def _answer(function: Callable[[], object], sender: int) -> None:
    answer = function()
    with os.fdopen(sender, "wb") as pipe:
        pickle.dump(answer, pipe)


def _run_and_exit(function: Callable[[], None], parent_id: int | None) -> NoReturn:
    status = 1
    try:
        if parent_id:  # An orphan must not go on loading the computer.
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if parent_id in (None, os.getppid()):
            function()
            status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)
