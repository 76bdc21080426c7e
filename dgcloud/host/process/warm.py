"""Starts dgcloud's processes as copies of one that has imported their runtime already, so that is paid for once.

Only Linux can fork safely. There, as anywhere else, a caller that gets no copy starts a new Python instead.
`warm_child.py` is the other side.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

from dgcloud.host.process import python
from dgcloud.host.process.watchdog import START_UP_SECS

if TYPE_CHECKING:
    from dgcloud.runtimes import Runtime

MAX_MESSAGE_BYTES = 1 << 17
_WAIT_POLL_SECS = 0.001

inherited: dict["Runtime", "WarmProcess"] = {}
"""In a detached copy, the warm process that it was given for its own children."""


class WarmProcess:
    """One end of a socket. The process at the other ends when that is closed, and its attached copies with it."""

    def __init__(self, connection: socket.socket, process: "subprocess.Popen[bytes] | None" = None) -> None:
        self._connection, self._process = connection, process
        self._lock = threading.Lock()
        connection.settimeout(START_UP_SECS)

    @classmethod
    def start(cls, *, imports_numpy: bool) -> Self:
        ours, theirs = socket_pair()
        with theirs:
            process = subprocess.Popen(
                python.command("dgcloud.host.process.warm_child", *["numpy"] * imports_numpy),
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=python.environment({**os.environ, **python.RUNTIME_VARIABLES}),
            )
        return cls(ours, process)

    def tell(self, *request: object) -> None:
        with self._lock, suppress(OSError):
            self._connection.send(json.dumps(request).encode())

    def ask(self, *request: object, descriptors: Sequence[int] = ()) -> Any:
        """Raises `OSError` if the process is gone."""
        with self._lock:
            try:
                socket.send_fds(self._connection, [json.dumps(request).encode()], descriptors)
                reply = self._connection.recv(MAX_MESSAGE_BYTES)
            except BaseException:  # A late reply would be taken for the next one.
                self._connection.close()
                raise
        if not reply:
            raise ConnectionResetError
        return json.loads(reply)

    def close(self) -> None:
        self._connection.close()
        if self._process:
            self._process.kill()
            self._process.wait()


class Copy:
    """The part of `subprocess.Popen` that dgcloud uses. Its parent is the warm process, so that does the work."""

    def __init__(self, parent: WarmProcess, process_id: int) -> None:
        self._parent, self._process_id = parent, process_id

    def poll(self) -> int | None:
        try:
            return_code: int | None = self._parent.ask("poll", self._process_id)
        except OSError:
            return -signal.SIGKILL
        return return_code

    def wait(self) -> int:
        while (return_code := self.poll()) is None:
            time.sleep(_WAIT_POLL_SECS)
        return return_code

    def kill(self) -> None:
        self._parent.tell("kill", self._process_id)


class WarmProcesses:
    """One for each runtime that has been prepared, until it is closed."""

    def __init__(self) -> None:
        self._processes = dict(inherited)
        self._spare: WarmProcess | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def start_spare(self) -> None:
        """Starts one before its runtime is known, to do the imports that all have in common.

        It may never be needed, so with a single core it would only hold up the command.
        """
        if sys.platform == "linux" and len(os.sched_getaffinity(0)) > 1:
            self._spare = _start(imports_numpy=True)

    def prepare(self, runtime: "Runtime") -> bool:
        """Has a runtime imported in the background. Returns whether copies can be expected."""
        from dgcloud.runtimes import RUNTIMES

        if runtime not in self._processes:
            if RUNTIMES[runtime].import_first:
                self._close_spare()
            process, self._spare = self._spare or _start(imports_numpy=False), None
            if process is None:
                return False
            process.tell("prepare", runtime)
            self._processes[runtime] = process
        return True

    def settle(self) -> None:
        """Waits until none is importing, which would disturb a measurement."""
        self._close_spare()
        for process in self._processes.values():
            with suppress(OSError):
                process.ask("ready")

    def copy(
        self,
        runtime: "Runtime",
        module: str,
        arguments: Sequence[str],
        streams: Sequence[int],
        *,
        detached_with: Mapping[str, str] | None = None,
    ) -> Copy | None:
        """Calls the module's `main` in a copy, with these descriptors as its standard input, output and error.

        Given an environment as `detached_with`, the copy has a session of its own, and outlives this process.
        """
        if process := self._processes.get(runtime):
            with suppress(OSError):
                environ = None if detached_with is None else dict(detached_with)
                return Copy(process, process.ask("copy", module, arguments, environ, descriptors=streams))
        return None

    def close(self) -> None:
        self._close_spare()
        while self._processes:
            self._processes.popitem()[1].close()

    def _close_spare(self) -> None:
        if self._spare:
            self._spare.close()
        self._spare = None


def socket_pair() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def _start(*, imports_numpy: bool) -> WarmProcess | None:
    if sys.platform == "linux":
        with suppress(OSError):
            return WarmProcess.start(imports_numpy=imports_numpy)
    return None
