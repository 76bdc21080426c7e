"""Runs functions in copies of a child process, which is far quicker than importing a runtime again. Linux only."""

import ctypes
import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import TypeVar

import psutil

Answer = TypeVar("Answer")

_OWN_THREADS = 2
"""The main one, and the one that listens to the parent."""
_PR_SET_PDEATHSIG = 1


def in_forks(functions: Sequence[Callable[[], Answer]]) -> list[Answer | None]:
    """Runs them side by side. Gives None for each that raises or crashes, or that cannot be forked safely."""
    answers: list[Answer | None] = [None] * len(functions)
    if psutil.Process().num_threads() > _OWN_THREADS:  # A copy would wait for ever for threads that it lacks.
        return answers
    context = multiprocessing.get_context("fork")
    started = []
    with suppress(OSError):
        for function in functions:
            receiver, sender = context.Pipe(duplex=False)
            with sender:
                process = context.Process(target=_answer, args=(function, sender, os.getpid()))
                process.start()
            started.append((process, receiver))
    for place, (process, receiver) in enumerate(started):
        with receiver, suppress(EOFError):
            answers[place] = receiver.recv()
        process.join()
    return answers


def _answer(function: Callable[[], object], sender: Connection, parent_id: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # An orphan must not go on loading the computer.
    if os.getppid() == parent_id:
        sender.send(function())
