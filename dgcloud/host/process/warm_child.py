"""The other side of `warm.WarmProcess`. Whatever goes wrong here ends the process, and its caller does without."""

import gc
import importlib
import json
import os
import signal
import socket
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from dgcloud.host.process import forks, python, warm

if TYPE_CHECKING:
    from dgcloud.runtimes import Runtime

_STREAMS = 3
_MODULES = (
    "dgcloud.host.process.probe_child",
    "dgcloud.host.process.serve",
    "dgcloud.host.measure.case_run",
    "dgcloud.host.execution",
)


class _Server:
    def __init__(self, connection: socket.socket, runtime: "Runtime | None" = None) -> None:
        self._connection, self._runtime = connection, runtime
        self._return_codes: dict[int, int | None] = {}

    def serve(self) -> None:
        while True:
            message, descriptors, _, _ = socket.recv_fds(self._connection, warm.MAX_MESSAGE_BYTES, _STREAMS)
            if not message:
                return
            match json.loads(message):
                case ["prepare", runtime]:
                    self._prepare(runtime)
                case ["ready"]:
                    self._reply(True)
                case ["copy", module, arguments, environ]:
                    self._reply(self._copy(module, arguments, environ, descriptors))
                case ["poll", process_id]:
                    self._reply(self._poll(process_id))
                case ["kill", process_id] if self._poll(process_id) is None:
                    os.kill(process_id, signal.SIGKILL)

    def _reply(self, answer: object) -> None:
        self._connection.send(json.dumps(answer).encode())

    def _prepare(self, runtime: "Runtime") -> None:
        from dgcloud.host.engines import engine_class

        engine_class(runtime).prime()
        _import_common()
        if forks.thread_count() > 1:
            sys.exit("A process with other threads cannot be copied.")
        self._runtime = runtime
        sys.stdout.flush()
        gc.freeze()

    def _copy(
        self, module: str, arguments: Sequence[str], environ: Mapping[str, str] | None, streams: Sequence[int]
    ) -> int:
        def become() -> None:
            self._connection.close()
            for number, descriptor in enumerate(streams):
                os.dup2(descriptor, number)
                os.close(descriptor)
            if environ is not None:
                self._detach(environ)
            importlib.import_module(module).main(*arguments)

        process_id = forks.fork(become, attached=environ is None)
        self._return_codes[process_id] = None
        for descriptor in streams:
            os.close(descriptor)
        return process_id

    def _detach(self, environ: Mapping[str, str]) -> None:
        """The copy gets a warm process of its own now, while it still has no thread."""
        assert self._runtime
        os.setsid()
        os.environ.update({**environ, **python.RUNTIME_VARIABLES})
        ours, theirs = warm.socket_pair()

        def serve() -> None:
            ours.close()
            _Server(theirs, self._runtime).serve()

        with theirs:
            forks.fork(serve)
        warm.inherited[self._runtime] = warm.WarmProcess(ours)
        gc.enable()

    def _poll(self, process_id: int) -> int | None:
        if self._return_codes[process_id] is None:
            ended, status = os.waitpid(process_id, os.WNOHANG)
            if ended:
                self._return_codes[process_id] = os.waitstatus_to_exitcode(status)
        return self._return_codes[process_id]


def _import_common() -> None:
    """Also builds the validators, which each copy would otherwise build for itself."""
    from dgcloud.schema import plan, records, work
    from dgcloud.schema.base import Document

    for module in _MODULES:
        importlib.import_module(module)
    for document in Document.__subclasses__():  # The inner ones come first, and serve those that hold them.
        if document.__module__ in (work.__name__, records.__name__):
            document.model_rebuild()
    plan.Plan.model_rebuild()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C means.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # Were it ignored, no copy's exit status would be kept.
    gc.disable()
    connection = socket.socket(fileno=os.dup(0))
    if "numpy" in sys.argv[1:]:
        _import_common()
    _Server(connection).serve()
