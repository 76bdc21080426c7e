"""How far rounding alone moves a quantised model's outputs.

One value rounded the other way changes others in every later layer, so two sound processors disagree by an amount that
belongs to the model. Nudging the inputs sets off the same cascade on one processor, and its size hardly depends on the
size of the nudge.
"""

import hashlib
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from dgcloud.host.engines.port import Engine, Feed
from dgcloud.host.errors import ModelError
from dgcloud.host.measure.comparison import Comparison, array_at
from dgcloud.host.measure.runner import Runner
from dgcloud.host.measure.timing import Timer
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.stored_tensors import Tensor
from dgcloud.schema.tensors import Array, plan_dtype
from dgcloud.schema.workloads import Workload

Reference = Sequence[Sequence[Sequence[Tensor | None]]]
"""By sequence, step and position."""

_WANTED_INFERENCES = 16
_MIN_PASSES = 2
_FLOAT_NUDGE_SHARE = 0.003
# About one step of an 8-bit input from -1 to 1.
_FLAT_SHIFT_SHARE = 0.01
_NUDGED_INTEGERS = ("int8", "uint8", "int16")
# An input with no more distinct values than this is a mask, a size or a switch, which a nudge would corrupt.
_MAX_SWITCH_VALUES = 4


def measure_noise(
    engines: Sequence[Engine], workload: Workload, reference: Reference, blobs: BlobStore, scratch: Path
) -> dict[int, float | None]:
    """Each output's largest RMS error over several passes, or None if its shape changed in one.

    The first engine gave the reference. Each other one runs the inputs as they are, and then all take turns with nudged
    ones. The result is empty for a model with no input to nudge, such as one that takes tokens.
    """
    runners = [_NudgedRunner(engine, workload, blobs, scratch, Timer()) for engine in engines]
    if not any(_nudgeable(step.feeds) for step in runners[0].walk()):
        return {}
    nudged_passes = max(_MIN_PASSES, _WANTED_INFERENCES // len(workload.steps()))
    passes: list[tuple[_NudgedRunner, int | None]] = [(runner, None) for runner in runners[1:]]
    passes += [(runners[seed % len(runners)], seed) for seed in range(nudged_passes)]
    errors: dict[int, list[float | None]] = {}
    for runner, seed in passes:
        runner.seed = seed
        # The user never promised that the model takes these inputs, or runs on these kernels.
        with suppress(ModelError):
            for position, error in _rms_errors(runner, reference).items():
                errors.setdefault(position, []).append(error)
    return {position: _worst(by_pass) for position, by_pass in errors.items()}


class _NudgedRunner(Runner):
    seed: int | None = None
    """None leaves the inputs as they are."""

    def feeds(self, inputs: Sequence[Tensor]) -> list[Feed]:
        feeds = super().feeds(inputs)
        if self.seed is None:
            return feeds
        for position in _nudgeable(feeds):
            key = f"{inputs[position].blob.sha256}/{self.seed}"
            feeds[position] = replace(feeds[position], array=_nudged(feeds[position].array, key))
        return feeds


def _rms_errors(runner: Runner, reference: Reference) -> dict[int, float | None]:
    comparisons: dict[int, Comparison] = {}
    reshaped = set()
    steps = [step for sequence in reference for step in sequence]
    for answer, tensors in zip(runner.answers(), steps, strict=True):
        for position, tensor in enumerate(tensors):
            actual = array_at(answer.outputs, position)
            if tensor is None or actual is None:
                continue
            if list(actual.shape) != tensor.shape:
                reshaped.add(position)
            comparison = comparisons.setdefault(position, Comparison(tensor.name))
            comparison.compare(actual, runner.array(tensor), tolerance=None)
    errors: dict[int, float | None] = dict.fromkeys(reshaped)
    for position, comparison in comparisons.items():
        mse = comparison.result().mse
        if mse is not None and position not in reshaped:
            errors[position] = math.sqrt(mse)
    return errors


def _worst(errors: Sequence[float | None]) -> float | None:
    measured = [error for error in errors if error is not None]
    return max(measured) if len(measured) == len(errors) else None


def _nudgeable(feeds: Sequence[Feed]) -> list[int]:
    """Positions. Where no input is varied, the largest is a blank picture or silence, and no mask."""
    arrays = [feed.array for feed in feeds]
    signals = [position for position, array in enumerate(arrays) if _is_varied(array)]
    if not signals and arrays:
        sizes = [array.size for array in arrays]
        if max(sizes) > _MAX_SWITCH_VALUES and sizes.count(max(sizes)) == 1:
            signals = [sizes.index(max(sizes))]
    return [position for position in signals if _holds_levels(arrays[position])]


def _is_varied(array: Array) -> bool:
    return np.unique(array).size > _MAX_SWITCH_VALUES


def _holds_levels(array: Array) -> bool:
    dtype = plan_dtype(array.dtype) or ""
    return "float" in dtype or dtype in _NUDGED_INTEGERS


def _nudged(array: Array, key: str) -> Array:
    """Varied values stay within their own range, which is known to be valid."""
    # SHAKE gives the same bytes everywhere, where numpy's own streams may change.
    random_bytes = hashlib.shake_128(key.encode()).digest(array.size)
    swing = np.frombuffer(random_bytes, np.uint8).reshape(array.shape) / 127.5 - 1
    values = array.astype(np.float64)
    is_integer = plan_dtype(array.dtype) in _NUDGED_INTEGERS
    if not _is_varied(array):
        # Equal values all round the same way on another processor, so they move together here.
        return _shifted(array, float(swing.flat[0]), is_integer=is_integer)
    moved = values + np.round(swing) if is_integer else values * (1 + _FLOAT_NUDGE_SHARE * swing)
    nudged: Array = np.clip(moved, np.nanmin(values), np.nanmax(values)).astype(array.dtype)
    return nudged


def _shifted(array: Array, swing: float, *, is_integer: bool) -> Array:
    values = array.astype(np.float64)
    if is_integer:
        limits = np.iinfo(array.dtype)
        moved = np.clip(values + math.copysign(1, swing), limits.min, limits.max)
    else:
        moved = values + _FLAT_SHIFT_SHARE * swing * np.maximum(np.abs(values), 1)
    shifted: Array = moved.astype(array.dtype)
    return shifted
