"""The child's side of `child.Child`: pickled calls arrive on standard input and are answered on standard output."""

import gc
import importlib
import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import IO, TYPE_CHECKING, cast

if TYPE_CHECKING:
    from dgcloud.runtimes import Runtime

GREETING = b"dgcloud is listening\n"


def main(runtime: "Runtime", module: str, beats_path: str) -> None:
    # The parent decides what Ctrl-C means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, replies = _take_standard_streams()
    replies.write(GREETING)
    replies.flush()

    # Collections happen when a model is released: never during an inference, nor during the imports, which they slow.
    gc.disable()
    from dgcloud.host.engines import engine_class
    from dgcloud.host.errors import ModelError
    from dgcloud.host.process import watchdog

    watchdog.report_to(Path(beats_path))
    # The first call that needs the runtime will report it.
    with suppress(ModelError):
        engine_class(runtime)
    functions = importlib.import_module(module)
    gc.freeze()

    inbox: queue.SimpleQueue[tuple[str, Sequence[object]]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()
    while True:
        answer = _answer(functions, *inbox.get())
        watchdog.rest()
        replies.write(pickle.dumps(answer))
        replies.flush()


def _take_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """From here on, what a runtime or a model prints goes to the log."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, replies


def _listen(requests: IO[bytes], inbox: "queue.SimpleQueue[tuple[str, Sequence[object]]]") -> None:
    """The pipe closes however the parent dies, and an orphan must not go on loading the computer."""
    try:
        while True:
            inbox.put(pickle.load(requests))
    finally:
        os._exit(1)


def _answer(functions: ModuleType, name: str, arguments: Sequence[object]) -> object:
    from dgcloud import disk
    from dgcloud.errors import InfrastructureError
    from dgcloud.host.errors import ModelError

    try:
        return getattr(functions, name)(*arguments)
    except Exception as error:
        with suppress(OSError):  # The disk may be full.
            traceback.print_exc(file=sys.__stderr__)
        if no_room := disk.no_room_behind(error):
            return InfrastructureError(no_room.cause, no_room.remedy)
        return error if isinstance(error, ModelError) else ModelError(f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main(cast("Runtime", sys.argv[1]), *sys.argv[2:])
