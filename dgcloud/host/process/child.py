"""A process in which a runtime is imported, so that a model that crashes takes nothing else with it."""

import logging
import os
import pickle
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Self, cast

from dgcloud.errors import InfrastructureError
from dgcloud.host.errors import ModelError
from dgcloud.host.process import python
from dgcloud.host.process.serve import GREETING
from dgcloud.runtimes import Runtime

_log = logging.getLogger(__name__)

_LOG_TAIL_BYTES = 4096
_LAST_WORDS_CHARS = 200
_ENVIRONMENT = {
    "ORT_DISABLE_TELEMETRY": "1",
    # numpy only compares outputs here, and its idle threads would spin beside the model's.
    "OPENBLAS_NUM_THREADS": "1",
}


class Child:
    """Starts at once, and imports the runtime and `module` while the caller does other work."""

    def __init__(self, runtime: Runtime, module: str, scratch: Path | None = None) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="dgcloud-", dir=scratch, ignore_cleanup_errors=True)
        self.folder = Path(self._folder.name).absolute()
        """For the child's own files; removed with it."""
        self._log_path = self.folder / "output.log"
        self._greeted = False
        with self._log_path.open("ab") as log:
            self._process = subprocess.Popen(
                python.command("dgcloud.host.process.serve", runtime, module),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=python.environment({**os.environ, **_ENVIRONMENT}),
            )
        self._requests = cast("IO[bytes]", self._process.stdin)
        self._replies = cast("IO[bytes]", self._process.stdout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, function: str, *arguments: object) -> Any:
        """Calls one of the module's functions in the child. Raises `ModelError`, for a crash too."""
        if not self._greeted:
            self._await_greeting()
        log_start = self._log_path.stat().st_size
        try:
            self._requests.write(pickle.dumps((function, arguments)))
            self._requests.flush()
            reply = pickle.load(self._replies)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise ModelError(f"The runtime {self._death(log_start)}") from None
        if isinstance(reply, ModelError):
            _log.debug("The runtime's output:\n%s", self._output_since(log_start))
            raise reply
        return reply

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in (self._requests, self._replies):
            with suppress(OSError):
                pipe.close()
        self._folder.cleanup()

    def _await_greeting(self) -> None:
        """Skips whatever Python's start-up hooks printed before the child took over its standard output."""
        if not any(line.endswith(GREETING) for line in self._replies):
            raise InfrastructureError(f"Python, started to run the model, {self._death(0)}")
        self._greeted = True

    def _death(self, log_start: int) -> str:
        how = python.death(self._process.wait())
        output = self._output_since(log_start)
        _log.debug("The runtime's output:\n%s", output)
        last_words = output.splitlines()[-1].strip()[:_LAST_WORDS_CHARS] if output else None
        return f"{how}. Its last output was: {last_words}" if last_words else f"{how}."

    def _output_since(self, start: int) -> str:
        with self._log_path.open("rb") as log:
            log.seek(max(start, self._log_path.stat().st_size - _LOG_TAIL_BYTES))
            return log.read().decode(errors="replace").strip()
