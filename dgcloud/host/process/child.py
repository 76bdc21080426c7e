"""A process in which a runtime is imported, so that a model that crashes takes nothing else with it."""

import logging
import os
import pickle
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from dgcloud import disk
from dgcloud.errors import DgcloudError, InfrastructureError
from dgcloud.host.errors import ModelError
from dgcloud.host.process import python
from dgcloud.host.process.serve import GREETING
from dgcloud.host.process.warm import Copy, WarmProcesses
from dgcloud.host.process.watchdog import START_UP_SECS, Hang, Watchdog
from dgcloud.runtimes import RUNTIMES, Runtime
from dgcloud.scratch import scratch_folder

_log = logging.getLogger(__name__)

_SERVE = "dgcloud.host.process.serve"
_LOG_TAIL_BYTES = 4096
LAST_WORDS_CHARS = 200


def first_to_import(runtimes: Sequence[Runtime]) -> Runtime:
    """Chooses the runtime to start a child with, where it will run several."""
    return next((runtime for runtime in runtimes if RUNTIMES[runtime].import_first), runtimes[0])


class Child:
    """The runtime and `module` are imported while the caller does other work."""

    def __init__(
        self, runtime: Runtime, module: str, scratch: Path | None = None, warm: WarmProcesses | None = None
    ) -> None:
        self._runtime, self._warm = runtime, warm
        self._process: subprocess.Popen[bytes] | Copy | None = None
        self._greeted = self._closed = False
        with ExitStack() as stack:
            self.folder = stack.enter_context(scratch_folder(scratch))
            """For the child's own files; removed with it."""
            self._log_path = self.folder / "output.log"
            self._log_path.touch()
            self._watchdog = Watchdog(self.folder / "beats")
            self._arguments = [runtime, module, str(self._watchdog.path)]
            if not (warm and warm.prepare(runtime)):
                self._started()
            self._clean_up = stack.pop_all().close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def alive(self) -> bool:
        return not self._closed and (self._process is None or self._process.poll() is None)

    def call(self, function: str, *arguments: object, hang_secs: float = START_UP_SECS, name: str = "The model") -> Any:
        """Calls one of the module's functions in the child.

        Raises `ModelError`, for a crash too; `Hang`, which calls the model `name`; or `InfrastructureError`.
        """
        log_start = self._log_path.stat().st_size
        with self._watchdog.watching(hang_secs, self._started().kill):
            reply = self._exchange(function, arguments, log_start)
        if self._watchdog.expired_secs:
            raise Hang(name, self._watchdog.expired_secs)
        if isinstance(reply, ModelError):
            _log.debug("The runtime's output:\n%s", self._output_since(log_start))
            disk.check_after_failure(self.folder, reply.cause)  # A runtime reports a full disk in its own way.
        if isinstance(reply, DgcloudError):
            raise reply
        return reply

    def _exchange(self, function: str, arguments: Sequence[object], log_start: int) -> object:
        if not self._greeted:
            self._await_greeting()
        try:
            self._requests.write(pickle.dumps((function, arguments)))
            self._requests.flush()
            return pickle.load(self._replies)
        except (OSError, EOFError, pickle.UnpicklingError):
            return ModelError(f"The runtime {self._death(log_start)}")

    def close(self) -> None:
        if self._process and not self._closed:
            self._process.kill()
            self._process.wait()
            for pipe in (self._requests, self._replies):
                with suppress(OSError):
                    pipe.close()
        self._closed = True
        self._clean_up()

    def _started(self) -> "subprocess.Popen[bytes] | Copy":
        if self._process is None:
            (their_input, requests), (replies, their_output) = os.pipe(), os.pipe()
            self._requests, self._replies = os.fdopen(requests, "wb"), os.fdopen(replies, "rb")
            try:
                with self._log_path.open("ab") as log:
                    self._process = self._start([their_input, their_output, log.fileno()])
            finally:
                os.close(their_input)
                os.close(their_output)
        return self._process

    def _start(self, streams: Sequence[int]) -> "subprocess.Popen[bytes] | Copy":
        if self._warm and (copy := self._warm.copy(self._runtime, _SERVE, self._arguments, streams)):
            return copy
        return subprocess.Popen(
            python.command(_SERVE, *self._arguments),
            stdin=streams[0],
            stdout=streams[1],
            stderr=streams[2],
            env=python.environment({**os.environ, **python.RUNTIME_VARIABLES}),
        )

    def _await_greeting(self) -> None:
        """Skips whatever Python's start-up hooks printed before the child took over its standard output."""
        if not any(line.endswith(GREETING) for line in self._replies):
            disk.check_after_failure(self.folder)
            raise InfrastructureError(f"The Python process for the model could not start: it {self._death(0)}")
        self._greeted = True

    def _death(self, log_start: int) -> str:
        how = python.death(self._started().wait())
        output = self._output_since(log_start)
        last_words = output.splitlines()[-1].strip()[:LAST_WORDS_CHARS] if output else None
        return f"{how}. Its last output was: {last_words}" if last_words else f"{how}."

    def _output_since(self, start: int) -> str:
        with self._log_path.open("rb") as log:
            log.seek(max(start, self._log_path.stat().st_size - _LOG_TAIL_BYTES))
            return log.read().decode(errors="replace").strip()
