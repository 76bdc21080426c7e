"""Sustains one version of a feature, in a child process of its own."""

import gc
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from dgcloud.host.engines import engine_class
from dgcloud.host.measure.footprint import JointFootprint, measure_joint_footprint
from dgcloud.host.measure.frame_loop import run_frames
from dgcloud.host.measure.generating import GeneratingRunner
from dgcloud.host.measure.memory import MemoryGauge
from dgcloud.host.measure.runner import Loaded, Runner
from dgcloud.host.measure.timing import StopRule, Timer
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.frames import Pace
from dgcloud.schema.plan import Side
from dgcloud.schema.records import FrameWindow, SustainedRun
from dgcloud.schema.timing import Timing


def footprint(sides: Sequence[Side], timing: Timing, blobs: BlobStore, scratch: Path) -> JointFootprint:
    """Takes the memory of the models together. It must be the only thing that its process does."""
    return measure_joint_footprint([_runner(side, blobs, scratch, Timer()) for side in sides], timing.max_secs)


def sustain(
    sides: Sequence[Side],
    pace: Pace,
    timing: Timing,
    blobs: BlobStore,
    scratch: Path,
    windows_path: Path,
    held: JointFootprint | None,
) -> SustainedRun:
    """Appends each window to `windows_path` as it closes, so that a crash loses none.

    With `held`, this process's memory counts only for what it gains after the warm-up.
    """
    timer, run = Timer(), SustainedRun()
    runners = [_runner(side, blobs, scratch, timer) for side in sides]
    # pydantic builds a model's validator on first use, which would count as memory, and delay a frame.
    FrameWindow(end_ms=0, missed=0, counts=[1], sums_ns=[1], members_ns=[]).model_dump_json()
    gc.collect()
    gauge = MemoryGauge()
    with ExitStack() as stack:
        loads = [stack.enter_context(runner.load()) for runner in runners]
        gauge.note_loaded()
        run.load_ns = sum(loaded.load_ns for loaded in loads)
        run.backends = [loaded.backend() for loaded in loads]
        members = [partial(_generate, each) if side.workload.generation else each.time_next
                   for side, each in zip(sides, loads, strict=True)]  # fmt: skip

        for count in StopRule(max(1, timing.warmup_runs), timing.max_secs, timing.warmup_min_secs).turns(timer):
            start_ns = timer.now_ns()
            for infer in members:
                infer()
            if count == 0:
                run.first_ns = timer.now_ns() - start_ns
        gc.collect()

        file = stack.enter_context(windows_path.open("a", encoding="ascii"))
        warm_bytes = most_bytes = gauge.read_bytes()
        for window in run_frames(members, pace, timer):
            gc.collect(0)  # The collector is off, and a long run must not pile up cycles.
            window.rss_bytes = gauge.read_bytes()
            most_bytes = max(most_bytes, window.rss_bytes)
            print(window.model_dump_json(), file=file, flush=True)
            run.window_count += 1
        run.memory = held.after_growth(most_bytes - warm_bytes) if held else gauge.growth()
    return run


def _runner(side: Side, blobs: BlobStore, scratch: Path, timer: Timer) -> Runner:
    kind = GeneratingRunner if side.workload.generation else Runner
    runner = kind(engine_class(side.runtime)(side.scenario), side.workload, blobs, scratch, timer)
    runner.walk()
    return runner


def _generate(loaded: Loaded) -> int:
    loaded.passes.clear()
    return loaded.time_next()
