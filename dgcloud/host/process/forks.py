"""Copies of a process, which are far quicker to make than a runtime is to import again. Linux only."""

import ctypes
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, NoReturn, TypeVar

Argument = TypeVar("Argument")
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


class WaitingFork(Generic[Argument, Answer]):
    """A copy of this process as it is now. It sleeps until it is given the argument for its function."""

    def __init__(self, function: Callable[[Argument], Answer]) -> None:
        self._process_id: int | None = None
        (their_argument, self._argument), (self._answer, their_answer) = os.pipe(), os.pipe()
        if sys.platform == "linux" and thread_count() <= _OWN_THREADS:
            with suppress(OSError):
                self._process_id = fork(lambda: _send(their_answer, function(_receive(their_argument))))
        os.close(their_argument)
        os.close(their_answer)

    def start(self, argument: Argument) -> None:
        with suppress(OSError):
            _send(self._argument, argument)

    def answer(self) -> Answer | None:
        """Waits for it. None if the function raised or crashed, or if no copy could be made safely."""
        try:
            answer: Answer = _receive(self._answer)
        except (EOFError, pickle.UnpicklingError):
            return None
        finally:
            self._end()  # Its memory is freed before anything else is timed.
        return answer

    def close(self) -> None:
        self._end()
        os.close(self._argument)
        os.close(self._answer)

    def _end(self) -> None:
        if self._process_id:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(self._process_id, signal.SIGKILL)
                os.waitpid(self._process_id, 0)
        self._process_id = None


def _send(descriptor: int, value: object) -> None:
    with os.fdopen(descriptor, "wb", closefd=False) as pipe:
        pickle.dump(value, pipe)


def _receive(descriptor: int) -> Any:
    with os.fdopen(descriptor, "rb", closefd=False) as pipe:
        return pickle.load(pipe)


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
