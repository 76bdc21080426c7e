"""A recording as the input of a model that takes samples. soxr resamples it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import soxr

from dgcloud.errors import UsageError
from dgcloud.schema.tensors import Array
from dgcloud.suite.config.data_tables import InputTable
from dgcloud.suite.data import limits, shapes
from dgcloud.suite.data.slot import Slot, check_takes_reals, from_reals
from dgcloud.suite.data.sound_files import Recording, no_sound, open_recording

_PCM_SCALES = {"int16": 2.0**-15, "int32": 2.0**-31}


class Sounds:
    """Reads the recordings of one input."""

    def __init__(self, slot: Slot, table: InputTable, notice: Callable[[str], None]) -> None:
        self._slot = replace(slot, scale=slot.scale or _PCM_SCALES.get(slot.dtype or ""))
        self._wanted_rate_hz, self._notice = table.sample_rate, notice
        self._first_rate_hz: int | None = None
        self._pattern = _pattern_of(slot)
        self._time_axis = _time_axis(self._pattern)
        others = [size for axis, size in enumerate(self._pattern) if axis != self._time_axis and size != 1]
        if others not in ([], [2]) or self._pattern[self._time_axis] == 0 or slot.dtype == "bool":
            raise _not_samples(slot)
        self._channels = 2 if others else 1
        check_takes_reals(self._slot, "or save the tensor with numpy.save")

    def read(self, path: Path, label: str, max_windows: int | None) -> Array:
        """Returns the recording with a first axis of steps. An input of fixed length takes one window a step."""
        length = self._pattern[self._time_axis]
        if isinstance(length, int):
            samples = self._samples(path, label, max_windows and max_windows * length)
        else:
            samples = self._samples(path, label, None)
            length = len(samples)
        count = math.ceil(len(samples) / length)
        count = min(count, max_windows or count)
        if len(samples) != length and max_windows == 1:
            self._notice(f"{self._slot.where}: sound is cut, or padded with silence, to {length:,} samples.")
        padded = np.zeros((count * length, self._channels), np.float32)
        padded[: len(samples)] = samples[: len(padded)]
        windows = padded.reshape(count, length, self._channels)
        if 2 in self._pattern[: self._time_axis]:
            windows = windows.swapaxes(1, 2)
        shape = [size if isinstance(size, int) else length for size in self._pattern]
        return from_reals(windows.reshape(count, *shape), self._slot)

    def _samples(self, path: Path, label: str, needed: int | None) -> Array:
        """Returns [time, channel] from -1 to 1. Reading stops once there are more samples than `needed`."""
        blocks, length = [], 0
        with open_recording(path, label) as recording:
            for block in self._converted(recording, label):
                blocks.append(block)
                length += len(block)
                limits.check_tensor("float32", [length, self._channels], f"{label}, as far as it is read")
                if needed and length > needed:
                    break
        if not length:
            raise no_sound(label)
        return np.concatenate(blocks)

    def _converted(self, recording: Recording, label: str) -> Iterator[Array]:
        """Yields the blocks with the input's channels and rate."""
        blocks = map(self._with_own_channels, recording.blocks)
        if self._wanted_rate_hz is None:
            self._keep_own_rate(recording.rate_hz, label)
        if self._wanted_rate_hz in (None, recording.rate_hz):
            yield from blocks
            return
        resampler = soxr.ResampleStream(recording.rate_hz, self._wanted_rate_hz, self._channels)
        for block in blocks:
            limits.check_tensor("float32", [block.size * self._wanted_rate_hz // recording.rate_hz], label)
            yield resampler.resample_chunk(np.ascontiguousarray(block))
        yield resampler.resample_chunk(np.zeros((0, self._channels), np.float32), last=True)

    def _with_own_channels(self, block: Array) -> Array:
        if block.shape[1] == self._channels:
            return block
        return np.repeat(block.mean(axis=1, keepdims=True), self._channels, axis=1)

    def _keep_own_rate(self, rate_hz: int, label: str) -> None:
        self._first_rate_hz = self._first_rate_hz or rate_hz
        if rate_hz != self._first_rate_hz:
            raise UsageError(
                f"{label} is sampled at {rate_hz:,} Hz, but the files before it at {self._first_rate_hz:,} Hz.",
                "Add the model's own `sample_rate`, to which all are then resampled.",
            )
        self._notice(
            f"{self._slot.where}: sound is passed at its own {rate_hz:,} Hz; `sample_rate` resamples it to the model's."
        )


def rate_hz_of(path: Path) -> int:
    """Returns the sample rate of a file that is known to be sound."""
    with open_recording(path, path.name) as recording:
        return recording.rate_hz


def _pattern_of(slot: Slot) -> shapes.Pattern:
    """Returns the shape that a recording must fit.

    Only the axis of time stays open. A model that states no shape is given [1, samples].
    """
    if slot.shape is None:
        return [1, None]
    if not slot.shape:
        raise _not_samples(slot)
    pattern = slot.shape if len(slot.shape) == 1 else shapes.with_batch_of_one(slot.shape)
    is_short = [isinstance(size, int) and size <= 2 for size in pattern]
    return slot.shape if all(is_short) else pattern  # In [?, 1], what looked like the batch is time.


def _time_axis(pattern: shapes.Pattern) -> int:
    lengths = [size if isinstance(size, int) else math.inf for size in pattern]
    return lengths.index(max(lengths))


def _not_samples(slot: Slot) -> UsageError:
    return UsageError(
        f"{slot.where}: '{slot.name}' is {slot.dtype or 'of shape'} {shapes.written(slot.shape or [])}, "
        "which is not one or two channels of samples, so it cannot take a recording.",
        "If it takes features, such as a spectrogram, compute them and save them with numpy.save. "
        "If its channels are open, add `shape`. Save a video's frames as photos.",
    )
