"""Times a case's launches on this computer, each in a new interpreter. The candidate and its baseline take turns."""

import os
import pickle
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from dgcloud import disk
from dgcloud.host.errors import ModelError
from dgcloud.host.process import python
from dgcloud.host.process.child import LAST_WORDS_CHARS
from dgcloud.host.process.watchdog import Hang, Watchdog
from dgcloud.runtimes import RUNTIMES
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.launches import Launches, LaunchTimes
from dgcloud.schema.plan import Case, Plan, Side
from dgcloud.schema.records import CellRecord
from dgcloud.scratch import scratch_folder


def with_launches(cell: CellRecord, plan: Plan, case: Case, blobs: BlobStore, scratch: Path | None) -> CellRecord:
    """Adds the launches that the case asks for. One that goes wrong fails the cell."""
    if cell.status != "ok" or not case.launches:
        return cell
    try:
        return cell.model_copy(update={"launches": measure_launches(plan, case, blobs, scratch)})
    except ModelError as error:
        reason = " ".join(filter(None, [error.cause, error.remedy]))
        return cell.model_copy(update={"status": "failed", "error": reason})


def measure_launches(plan: Plan, case: Case, blobs: BlobStore, scratch: Path | None) -> Launches:
    with scratch_folder(scratch) as folder:
        versions = [
            _Version(sides, case, blobs, folder / str(place), is_baseline=place > 0)
            for place, sides in enumerate(plan.versions_on_host(case))
        ]
        for version in versions:
            version.fill_cache()
        end_secs = time.monotonic() + case.timing.max_secs
        for turn in range(case.launches):
            for version in reversed(versions) if turn % 2 else versions:
                version.time()
            if time.monotonic() >= end_secs:
                break
    candidate, *baseline = (version.times() for version in versions)
    return Launches(candidate=candidate, baseline=baseline[0] if baseline else None)


def _command(folder: Path, sides: Sequence[Side]) -> list[str]:
    first_modules = filter(None, (RUNTIMES[side.runtime].import_first for side in sides))
    return python.command("dgcloud.host.launch", str(folder), *first_modules)


class _Version:
    def __init__(self, sides: Sequence[Side], case: Case, blobs: BlobStore, folder: Path, *, is_baseline: bool) -> None:
        self._sides, self._blobs, self._folder, self._is_baseline = sides, blobs, folder, is_baseline
        self._hang_secs = case.timing.hang_secs
        self._cache = folder / "cache"
        self._cache.mkdir(parents=True)
        self._first_ns: list[int] = []
        self._later_ns: list[int] = []
        self._cache_size_bytes = 0
        self._cache_error: str | None = None

    def fill_cache(self) -> None:
        """A model that its runtime refuses to cache still launches, as it does without."""
        answer = self._launch(self._cache)
        if isinstance(answer, str):
            self._cache_error = answer
        else:
            self._cache_size_bytes = sum(path.stat().st_size for path in self._cache.rglob("*") if path.is_file())

    def time(self) -> None:
        self._first_ns.append(self._first_result_ns(None))
        if self._cache_size_bytes:
            self._later_ns.append(self._first_result_ns(self._cache))

    def times(self) -> LaunchTimes:
        return LaunchTimes(
            first_ns=self._first_ns,
            later_ns=self._later_ns,
            cache_size_bytes=self._cache_size_bytes,
            cache_error=self._cache_error,
        )

    def _first_result_ns(self, cache: Path | None) -> int:
        answer = self._launch(cache)
        if isinstance(answer, str):
            raise self._failure(f"failed: {answer}")
        return answer

    def _launch(self, cache: Path | None) -> int | str:
        """Returns the nanoseconds to the first result, or the error that the runtime gave."""
        with scratch_folder(self._folder) as folder:
            (folder / "order").write_bytes(pickle.dumps((self._sides, self._blobs, cache)))
            watchdog = Watchdog(folder / "beats")
            with (folder / "log").open("wb") as log:
                process = subprocess.Popen(
                    _command(folder, self._sides),
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    env=python.environment({**os.environ, **python.RUNTIME_VARIABLES}),
                )
            with process, watchdog.watching(self._hang_secs, process.kill):
                try:
                    process.wait()
                finally:
                    process.kill()
            if watchdog.expired_secs:
                hang = Hang("A launch", watchdog.expired_secs)
                raise ModelError(f"{'The baseline: ' * self._is_baseline}{hang.cause}", hang.remedy)
            if process.returncode:
                disk.check_after_failure(folder)
                last_lines = (folder / "log").read_text(errors="replace").strip().splitlines()[-1:]
                last_words = "".join(f" Its last output was: {line[:LAST_WORDS_CHARS]}" for line in last_lines)
                raise self._failure(f"{python.death(process.returncode)}.{last_words}")
            answer: int | str = pickle.loads((folder / "answer").read_bytes())
            if isinstance(answer, str):
                disk.check_after_failure(folder, answer)
            return answer

    def _failure(self, what: str) -> ModelError:
        error = ModelError(f"A launch {what}")
        if self._is_baseline:
            error.name_baseline()
        return error
