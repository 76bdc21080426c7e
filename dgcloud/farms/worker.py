"""A job that runs on this computer, in a detached process that outlives dgcloud.

All its state is in one folder, so any later process can watch or cancel it. A file lock says whether it is
alive, because the system frees the lock however its holder dies, whereas a pid may be given to another process.

    order.json    what to run
    alive.lock    held for as long as the process lives
    claimed       made under that lock, by the one process that may run the order
    running       its turn has come
    cancel        asks it to stop
    ending.json   how it ended; until then blanks, which keep room for that on a disk that fills
"""

import json
import os
import pkgutil
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from filelock import FileLock, Timeout

from dgcloud import atomic, disk
from dgcloud.background import in_background
from dgcloud.errors import DgcloudError, InfrastructureError
from dgcloud.host.process import python

if TYPE_CHECKING:
    from dgcloud.farms.port import Phase
    from dgcloud.host.process.warm import Copy

CopyMaker = Callable[..., "Copy | None"]
"""`WarmProcesses.copy`, for one runtime."""

_CLAIM_POLL_SECS = 0.005
_WATCH_SECS = 0.1
_PATIENCE_SECS = 60
_ENDING_BYTES = 2048


@dataclass(frozen=True)
class Ending:
    outcome: Literal["passed", "failed", "crashed", "timed_out", "cancelled", "moved"]
    """`failed` means that the function raised, or that the disk is full."""
    detail: str | None = None

    @property
    def error(self) -> str | None:
        """Why this computer could not carry the job out."""
        return self.detail if self.outcome == "failed" else None


_MOVED = Ending("moved", "The job's folder was moved.")


class Worker:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._order = self._folder / "order.json"
        self._claimed = self._folder / "claimed"
        self._running = self._folder / "running"
        self._cancel = self._folder / "cancel"
        self._ending = self._folder / "ending.json"
        self.log_path = self._folder / "worker.log"

    def start(
        self,
        target: str,
        arguments: Mapping[str, Any],
        *,
        timeout_secs: float,
        turn: Path | None = None,
        environ: Mapping[str, str] | None = None,
        copy: CopyMaker | None = None,
    ) -> None:
        """Calls `target`, a `module:function`, with `arguments`: once, however often this is called.

        Workers that name the same `turn` file run one at a time, and the time-out counts from the turn.
        `copy` may provide the process, in place of a new Python.
        """
        if self._claimed.exists():
            return
        order = {
            "target": target,
            "arguments": dict(arguments),
            "timeout_secs": timeout_secs,
            "turn": str(turn.absolute()) if turn else None,
        }
        try:
            atomic.write(self._order, json.dumps(order), durable=False)
            process = self._spawn(os.environ if environ is None else environ, copy)
        except OSError as error:
            disk.raise_if_no_room(error)
            raise InfrastructureError(f"The job's process could not be started: {error}") from error
        deadline = time.monotonic() + _PATIENCE_SECS
        while not self._claimed.exists() and process.poll() is None and time.monotonic() < deadline:
            time.sleep(_CLAIM_POLL_SECS)
        if not self._claimed.exists():
            process.kill()
            disk.check_after_failure(self._folder)
            raise InfrastructureError("The job's process did not start.", f"Its output is in {self.log_path}.")

    def phase(self) -> "Phase":
        if self.ending():
            return "ended"
        return "running" if self._running.exists() else "queued"

    def ending(self) -> Ending | None:
        """None until the job has ended."""
        # In this order, because a process writes its ending before it lets go of the lock.
        gone = self._claimed.exists() and not self._is_alive()
        with suppress(FileNotFoundError, ValueError):
            return Ending(**json.loads(self._ending.read_bytes()))
        if not gone:
            return None
        try:
            disk.check_after_failure(self._folder)
        except disk.NoRoom as error:
            return Ending("failed", str(error))
        return Ending("crashed", "The job's process died before it had finished.")

    def cancel(self) -> None:
        """Kills the process and its children, and waits for that. The target gets no chance to clean up."""
        if not self._order.exists():
            return
        self._cancel.touch()
        try:
            with self._alive_lock().acquire(timeout=_PATIENCE_SECS):
                if not self._claimed.exists():
                    atomic.write(self._ending, _as_json(Ending("cancelled")), durable=False)
                    self._claimed.touch()
        except Timeout:
            raise InfrastructureError(
                "The job's process does not answer.", "It may be suspended; it will stop as soon as it is resumed."
            ) from None

    def serve(self) -> None:
        """Runs in the detached process: claims the order, waits for its turn, runs it and records the ending."""
        alive = self._alive_lock()
        while not _try_to_take(alive):
            if self._claimed.exists():
                return
            time.sleep(_CLAIM_POLL_SECS)
        if self._claimed.exists():
            return
        atomic.write(self._ending, " " * _ENDING_BYTES, durable=False)
        self._claimed.touch()
        order = json.loads(self._order.read_bytes())
        turn = FileLock(order["turn"]) if order["turn"] else None
        with self._ending.open("r+b", buffering=0) as room:  # An open file follows its folder to any new place.
            while turn and not self._interruption() and not _try_to_take(turn):
                time.sleep(_WATCH_SECS)
            ending = self._interruption() or self._supervise(order)
            with suppress(OSError):  # Whoever finds no ending looks at the disk.
                room.write(_as_json(ending))
                sys.stdout.flush()
        if ending.outcome in ("cancelled", "timed_out", "moved"):
            _die_with_children()

    def _interruption(self) -> Ending | None:
        if not self._claimed.exists():
            return _MOVED
        return Ending("cancelled") if self._cancel.exists() else None

    def _supervise(self, order: Mapping[str, Any]) -> Ending:
        def call_target() -> None:
            self._running.touch()
            pkgutil.resolve_name(order["target"])(**order["arguments"])

        deadline = time.monotonic() + order["timeout_secs"]
        work = in_background(call_target)
        while not work.done():
            if interruption := self._interruption():
                return interruption
            if time.monotonic() > deadline:
                return Ending("timed_out", f"The job was stopped at its limit of {order['timeout_secs']:g} s.")
            wait([work], _WATCH_SECS)
        error = work.exception()
        if not self._claimed.exists():  # Whatever it wrote since then is in the wrong place.
            return _MOVED
        return Ending("failed", self._explain(error)) if error else Ending("passed")

    def _explain(self, error: BaseException) -> str:
        if no_room := disk.no_room_behind(error, self._folder.parent):
            return str(no_room)
        if isinstance(error, DgcloudError):
            return str(error)
        with suppress(OSError):
            traceback.print_exception(error)
        return f"{type(error).__name__}: {error}"

    def _spawn(self, environ: Mapping[str, str], copy: CopyMaker | None) -> "subprocess.Popen[bytes] | Copy":
        flags = 0
        if sys.platform == "win32":
            flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
        module, arguments = "dgcloud.farms.worker", [str(self._folder)]
        with Path(os.devnull).open("rb") as nothing, self.log_path.open("ab") as log:
            streams = [nothing.fileno(), log.fileno(), log.fileno()]
            if copy and (copied := copy(module, arguments, streams, detached_with=environ)):
                return copied
            process = subprocess.Popen(
                python.command(module, *arguments),
                stdin=nothing,
                stdout=log,
                stderr=log,
                env=python.environment(environ),
                start_new_session=True,
                creationflags=flags,
            )
        # Reaps the process, should it end while this one lives.
        threading.Thread(target=process.wait, daemon=True).start()
        return process

    def _alive_lock(self) -> FileLock:
        return FileLock(self._folder / "alive.lock")

    def _is_alive(self) -> bool:
        lock = self._alive_lock()
        if not _try_to_take(lock):
            return True
        lock.release()
        return False


def _as_json(ending: Ending) -> bytes:
    return json.dumps(asdict(ending)).encode()


def _try_to_take(lock: FileLock) -> bool:
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return False
    return True


def _die_with_children() -> NoReturn:
    if sys.platform == "win32":
        import psutil

        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
    else:
        # The worker leads its own session, so the group named by its pid is just it and its descendants.
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def main(folder: str) -> None:
    Worker(Path(folder)).serve()


if __name__ == "__main__":
    main(sys.argv[1])
