"""A model's peak memory and its leak, taken so that they repeat. That changes times, so this process times nothing."""

import ctypes
import gc
import math
import sys
from contextlib import suppress

from dgcloud.host.measure.memory import MemoryGauge
from dgcloud.host.measure.runner import Loaded, Runner
from dgcloud.host.measure.timing import StopRule
from dgcloud.schema.records import Memory
from dgcloud.schema.timing import LeakCheck

METHOD = "own process"

_WARM_UP_RUNS = 3
"""ONNX Runtime plans its memory during the first inference, and allocates by that plan in the second."""
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_THRESHOLD_BYTES = 128 << 10


def measure_footprint(runner: Runner, max_secs: float, leak_check: LeakCheck | None) -> Memory:
    runs = 1 if runner.workload.generation else max(_WARM_UP_RUNS, len(runner.walk()))
    _steady_the_allocator()
    _settle()
    gauge = MemoryGauge(counts_code=False)
    with runner.load() as loaded:
        gauge.note_loaded()
        for _ in StopRule(runs, max_secs).turns(runner.timer):
            loaded.time_next()
        memory = gauge.growth()
        memory.method = METHOD
        if leak_check:  # The smaller of two, because a single jump is no leak.
            memory.leak_bytes = max(0, min(_growth_bytes(runner, loaded, gauge, leak_check) for _ in range(2)))
    return memory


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
