"""Keeps Ctrl-C and SIGTERM what they are, whichever library they land in."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import FrameType

_Handler = Callable[[int, FrameType | None], object]


@contextmanager
def undisguised() -> Iterator[None]:
    """Raises what a signal's handler raised, in place of any error that follows it.

    pydantic turns an exception in a serialiser into an error of its own, and keeps only the first one's text.
    """
    raised: list[BaseException] = []

    def noting(handler: _Handler, number: int, frame: FrameType | None) -> None:
        try:
            handler(number, frame)
        except BaseException as interruption:
            raised.append(interruption)
            raise

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # No other thread runs a handler, or may set one.
            for number in (signal.SIGINT, signal.SIGTERM):
                if callable(handler := signal.getsignal(number)):
                    stack.callback(signal.signal, number, handler)
                    signal.signal(number, partial(noting, handler))
        try:
            yield
        except Exception:
            if raised:
                raise raised[0] from None
            raise
