"""Executes a feature's case on this computer, and gives its windows as they close."""

import sys
import time
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import IO

from dgcloud.host import machine
from dgcloud.host.errors import ModelError, Unsupported
from dgcloud.host.launches import measure_launches
from dgcloud.host.process.child import Child, first_to_import
from dgcloud.host.process.watchdog import Hang
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.frames import NS_PER_SEC
from dgcloud.schema.plan import Case, Plan, Side
from dgcloud.schema.records import (
    Backend,
    BeginRecord,
    CellRecord,
    FeatureRecord,
    FrameWindow,
    Record,
    SustainedRun,
    WindowRecord,
)

_LOOK_SECS = 1.0


def opening_record(case: Case) -> BeginRecord:
    """Holds the cell as it stands if nothing more is heard of it."""
    assert case.frames
    cell = CellRecord(
        case=case.index,
        model=case.model,
        scenario=case.scenario.name,
        model_sha256=case.frames.identity_sha256,
        model_size_bytes=case.frames.size_bytes,
        status="failed",
        backend=Backend(),
        work=case.work,
        feature=FeatureRecord(facts=case.frames.facts),
    )
    return BeginRecord(case=case.index, cell=cell)


class FeatureRunner:
    """Runs the features of one job."""

    def __init__(self, plan: Plan, blobs: BlobStore, scratch: Path | None, *, confirming: bool) -> None:
        self._plan, self._blobs, self._scratch, self._confirming = plan, blobs, scratch, confirming
        self._rested_at_secs = time.monotonic()

    def records(self, case: Case) -> Iterator[Record]:
        opening = opening_record(case)
        yield opening
        assert opening.cell
        cell = opening.cell.model_copy(deep=True)
        assert cell.feature
        if case.launches:  # They come first, as on a phone.
            try:
                cell.launches = measure_launches(self._plan, case, self._blobs, self._scratch)
            except ModelError as error:
                cell.error = " ".join(filter(None, [error.cause, error.remedy]))
                yield cell
                return
        for is_baseline, sides in self._versions(case):
            try:
                run = yield from self._sustained(case, sides, is_baseline=is_baseline)
            except (ModelError, Hang) as error:
                cell.status = "unsupported" if isinstance(error, Unsupported) and not is_baseline else "failed"
                cell.error = " ".join(filter(None, ["The baseline:" * is_baseline, error.cause, error.remedy]))
                break
            if is_baseline:
                cell.feature.baseline = run
            else:
                cell.feature.candidate = run
        else:
            cell.status, cell.surroundings = "ok", machine.surroundings()
        yield cell

    def _versions(self, case: Case) -> list[tuple[bool, list[Side]]]:
        """The second may start warmer. That is the candidate, until a job must confirm that it is slower."""
        versions = list(zip((False, True), self._plan.versions_on_host(case), strict=False))
        return versions if self._confirming else versions[::-1]

    def _sustained(
        self, case: Case, sides: Sequence[Side], *, is_baseline: bool
    ) -> Generator[Record, None, SustainedRun]:
        assert case.frames
        pace = case.frames.pace
        held = self._footprint(case, sides)
        time.sleep(min(case.frames.rest_secs, time.monotonic() - self._rested_at_secs))
        self._rested_at_secs = time.monotonic()
        child = self._new_child(sides)
        with ThreadPoolExecutor() as pool, child:  # Closing the child ends the call.
            path = child.folder / "windows"
            path.touch()
            arguments = (sides, pace, case.timing, self._blobs, child.folder, path, held)
            hang_secs = case.timing.hang_secs + pace.period_ns / NS_PER_SEC
            call = pool.submit(child.call, "sustain", *arguments, hang_secs=hang_secs, name="A model")
            with path.open("rb") as file:
                is_over = False
                while not is_over:
                    is_over = bool(wait([call], _LOOK_SECS).done)
                    for window in _new_windows(file):
                        yield WindowRecord(case=case.index, is_baseline=is_baseline, window=window)
            run: SustainedRun = call.result()
        if case.frames.energy:
            run.rail_readings = []
        return run

    def _footprint(self, case: Case, sides: Sequence[Side]) -> object:
        """Takes the memory in a process of its own on Linux, where the timed one's peak varies by a fifth."""
        if sys.platform != "linux":
            return None
        with self._new_child(sides) as child:
            arguments = (sides, case.timing, self._blobs, child.folder)
            return child.call("footprint", *arguments, hang_secs=case.timing.hang_secs, name="A model")

    def _new_child(self, sides: Sequence[Side]) -> Child:
        runtime = first_to_import([side.runtime for side in sides])
        return Child(runtime, "dgcloud.host.measure.sustaining", self._scratch)


def _new_windows(file: IO[bytes]) -> Iterator[FrameWindow]:
    """Reads the whole lines, and leaves one that is still being written."""
    while (line := file.readline()).endswith(b"\n"):
        yield FrameWindow.model_validate_json(line)
    file.seek(-len(line), 1)
