"""Work on another thread that never keeps the process alive."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_Answer = TypeVar("_Answer")


def in_background(work: Callable[[], _Answer]) -> Future[_Answer]:
    """Not an executor: after Ctrl-C, its threads would go on waiting for a silent farm or an unlock dialogue."""
    future = Future[_Answer]()

    def settle() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=settle, daemon=True).start()
    return future
