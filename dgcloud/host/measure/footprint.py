"""A model's peak memory and its leak, taken so that they repeat. That changes times, so this process times nothing."""

import ctypes
import gc
import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from dgcloud.host.measure.memory import MemoryGauge
from dgcloud.host.measure.runner import Loaded, Runner
from dgcloud.host.measure.timing import StopRule
from dgcloud.schema.records import Memory
from dgcloud.schema.timing import LeakCheck

METHOD = "own process"

_WARM_UP_RUNS = 3
"""ONNX Runtime plans its memory during the first inference, and allocates by that plan in the second."""
_NEGLIGIBLE_LEAK_BYTES = 4000
"""For each inference. It is an eighth of the least that the gate blocks, and so not worth a second look."""
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_THRESHOLD_BYTES = 128 << 10


class JointFootprint(NamedTuple):
    """That of several models which are loaded together."""

    memory: Memory
    warm_bytes: int
    """What they still hold after their first inferences."""

    def after_growth(self, growth_bytes: int) -> Memory:
        """Adds what a longer run came to hold, which may or may not outgrow the peak of loading."""
        peak_bytes = max(self.memory.peak_bytes or 0, self.warm_bytes + growth_bytes)
        return self.memory.model_copy(update={"peak_bytes": peak_bytes, "method": METHOD})


def measure_joint_footprint(runners: Sequence[Runner], max_secs: float) -> JointFootprint:
    with _warmed_up(runners, max_secs) as (gauge, _):
        return JointFootprint(gauge.growth(), gauge.present_growth_bytes())


def measure_footprint(runner: Runner, max_secs: float, leak_check: LeakCheck | None) -> Memory:
    with _warmed_up([runner], max_secs) as (gauge, (loaded,)):
        memory = gauge.growth()
        memory.method = METHOD
        if leak_check:
            memory.leak_bytes = _leak_bytes(runner, loaded, gauge, leak_check)
    return memory


@contextmanager
def _warmed_up(runners: Sequence[Runner], max_secs: float) -> Iterator[tuple[MemoryGauge, list[Loaded]]]:
    runs = [1 if runner.workload.generation else max(_WARM_UP_RUNS, len(runner.walk())) for runner in runners]
    _steady_the_allocator()
    _settle()
    gauge = MemoryGauge(counts_code=False)
    with ExitStack() as stack:
        loads = [stack.enter_context(runner.load()) for runner in runners]
        gauge.note_loaded()
        for runner, loaded, count in zip(runners, loads, runs, strict=True):
            for _ in StopRule(count, max_secs).turns(runner.timer):
                loaded.time_next()
        yield gauge, loads


def _leak_bytes(runner: Runner, loaded: Loaded, gauge: MemoryGauge, check: LeakCheck) -> float:
    """The smaller growth of two stretches, because a single jump is no leak."""
    first_bytes = _growth_bytes(runner, loaded, gauge, check)
    if first_bytes <= _NEGLIGIBLE_LEAK_BYTES:
        return max(0, first_bytes)
    return max(0, min(first_bytes, _growth_bytes(runner, loaded, gauge, check)))


def _growth_bytes(runner: Runner, loaded: Loaded, gauge: MemoryGauge, check: LeakCheck) -> float:
    """For each inference of one stretch. It ends at the step at which it began, with the same state to hold."""
    steps = len(runner.workload.timed_steps())
    _settle()
    before_bytes = gauge.read_bytes()
    runs = 0
    for _ in StopRule(math.ceil(check.runs / steps), check.max_secs).turns(runner.timer):
        for _ in range(steps):
            loaded.time_next()
        runs += steps
    _settle()
    return (gauge.read_bytes() - before_bytes) / runs


def _steady_the_allocator() -> None:
    """Makes glibc give back every large block. Left to itself it keeps some, and the peak varies by a fifth."""
    _call_glibc("mallopt", _M_MMAP_THRESHOLD, _THRESHOLD_BYTES)
    _call_glibc("mallopt", _M_TRIM_THRESHOLD, _THRESHOLD_BYTES)


def _settle() -> None:
    """Gives back all that is free, or growth could hide in it."""
    gc.collect()
    _call_glibc("malloc_trim", 0)


def _call_glibc(function: str, *arguments: int) -> None:
    if sys.platform == "linux":
        with suppress(AttributeError):  # Another C library.
            getattr(ctypes.CDLL(None), function)(*arguments)
