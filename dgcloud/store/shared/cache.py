"""A checkout's copy of the shared runs, in `.dgcloud/shared`, where `Store` finds them beside its own."""

import hashlib
import re
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from typing import BinaryIO, Self

import filelock
from pydantic import ValidationError

from dgcloud import atomic
from dgcloud.buckets import NoSuchObject
from dgcloud.gate import wording
from dgcloud.progress import Progress
from dgcloud.schema.base import Document
from dgcloud.schema.stored import MAX_STORED_BYTES
from dgcloud.store.runs import RESULTS_FILE, Store, is_run_id
from dgcloud.store.shared.log import OVERLAP, SharedLog, SharedRun

_DOWNLOADS_AT_ONCE = 8
_STATE_FILE = "state.json"
_DAMAGED = "its content is not what was sent"


class _State(Document):
    """Safe to delete: the runs are then fetched again."""

    address: str = ""
    listed: list[str] = []
    """The names in the log."""
    held: dict[str, str] = {}
    """By the run's id, the digest of its copy."""
    rejected: dict[str, str] = {}
    """By the name in the log, why it is not used."""


class _Selection(Document):
    config: str | None = None
    follows: str | None = None


class _Names(Document):
    """What a run states that becomes a path, or an argument of git's. `Summaries` checks the rest when it reads it."""

    run_id: str
    git_commit: str | None = None
    selection: _Selection | None = None

    def are_plain(self) -> bool:
        selection = self.selection or _Selection()
        config = PureWindowsPath(selection.config or "")  # It takes either kind of slash.
        if config.anchor or ".." in config.parts or not str(config).isprintable():
            return False
        if selection.follows is not None and not is_run_id(selection.follows):
            return False
        return self.git_commit is None or re.fullmatch(r"[0-9a-f]{7,64}", self.git_commit) is not None


class _Rejected(Exception):
    pass


class SharedCache:
    def __init__(self, store: Store, state: _State) -> None:
        self._store, self._state = store, state
        self.log = SharedLog(state.address, list(filter(None, map(SharedRun.named, state.listed))))

    @classmethod
    @contextmanager
    def opened(cls, store: Store, address: str) -> Iterator[Self]:
        """Holds the cache against other processes. Runs that came from another address are dropped."""
        store.shared_folder.mkdir(parents=True, exist_ok=True)
        path = store.shared_folder / _STATE_FILE
        with filelock.FileLock(store.shared_folder / ".lock"):
            state = _State()
            with suppress(FileNotFoundError, ValidationError):
                state = _State.model_validate_json(path.read_bytes())
            if state.address != address:
                shutil.rmtree(store.shared_runs_folder, ignore_errors=True)
                state = _State(address=address)
                atomic.write(path, state.model_dump_json(), durable=False)
            cache = cls(store, state)
            try:
                yield cache
            finally:
                state.listed = [run.name for run in cache.log.runs]
                atomic.write(path, state.model_dump_json(), durable=False)

    def pull(self, progress: Progress, *, whole: bool = False) -> None:
        """Fetches what the store has gained, and drops what the listing shows it to have lost."""
        self.log.refresh(whole=whole)
        rejected = self._state.rejected
        if whole:
            rejected.clear()
        for run in self.log.runs[-OVERLAP:]:
            if rejected.get(run.name) == _DAMAGED:  # A drive that syncs may have shown half of it.
                del rejected[run.name]
        # A run whose latest version is rejected falls back on the one before.
        while wanted := [run for run in self._latest().values() if not self._holds(run)]:
            progress.step(f"Fetching {wording.count(len(wanted), 'run')} from {self.log.address}")
            with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
                list(pool.map(self._fetch, wanted))
        for run_id in set(self._store.shared_run_ids()) - self._latest().keys():
            shutil.rmtree(self._store.shared_runs_folder / run_id)
            self._state.held.pop(run_id, None)

    def notes(self) -> list[str]:
        """Names the objects that are not used."""
        rejected = self._state.rejected
        unused = [f"{run.name} ({rejected[run.name]})" for run in self.log.runs if run.name in rejected]
        return [f"Left out of the shared history: {wording.some(unused)}."] if unused else []

    def sound_run_ids(self) -> set[str]:
        return {run.run_id for run in self._sound_runs()}

    def _sound_runs(self) -> list[SharedRun]:
        return [run for run in self.log.runs if run.name not in self._state.rejected]

    def _latest(self) -> dict[str, SharedRun]:
        """Of each run that was not made here. `resume` may have added to a run since it was first sent."""
        own = set(self._store.own_run_ids())
        return {run.run_id: run for run in self._sound_runs() if run.run_id not in own}

    def _holds(self, run: SharedRun) -> bool:
        path = self._store.shared_runs_folder / run.run_id / RESULTS_FILE
        return self._state.held.get(run.run_id) == run.digest and path.exists()

    def _fetch(self, run: SharedRun) -> None:
        try:
            with atomic.replacing(self._store.shared_runs_folder / run.run_id / RESULTS_FILE) as file:
                self._download(run, file)
                _check_names(run, file)
        except _Rejected as rejection:
            self._state.rejected[run.name] = str(rejection)
        except NoSuchObject:  # It was deleted after it was listed.
            with suppress(ValueError):
                self.log.runs.remove(run)
        else:
            self._state.held[run.run_id] = run.digest

    def _download(self, run: SharedRun, file: BinaryIO) -> None:
        digest = hashlib.sha256()

        def take(chunk: bytes) -> None:
            if file.tell() + len(chunk) > MAX_STORED_BYTES:
                raise _Rejected(f"it is over {MAX_STORED_BYTES >> 20} MiB")
            digest.update(chunk)
            file.write(chunk)

        self.log.download(run, take)
        if not digest.hexdigest().startswith(run.digest):
            raise _Rejected(_DAMAGED)
        file.flush()


def _check_names(run: SharedRun, file: BinaryIO) -> None:
    try:
        names = _Names.model_validate_json(Path(file.name).read_bytes())
    except ValidationError:
        raise _Rejected("it holds no results") from None
    if names.run_id != run.run_id or not names.are_plain():
        raise _Rejected("its id, commit or configuration is not a plain name")
