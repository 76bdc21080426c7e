"""A WAV file as the input of a model that takes samples. libsndfile decodes it, and soxr resamples it."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
import soxr

from dgcloud.errors import UsageError
from dgcloud.schema.tensors import Array
from dgcloud.suite.config.tables import InputTable
from dgcloud.suite.data import limits, shapes, units
from dgcloud.suite.data.slot import Slot

_PCM_SCALES = {"int16": 2.0**-15, "int32": 2.0**-31}
# libsndfile reads what there is of a short file, and says so only in its log.
_SHORT_DATA = re.compile(r"^data : (\d+) \(should be (\d+)\)", re.MULTILINE)
_UNKNOWN_LENGTH = 0x7FFF0000
"""A program that writes to a pipe cannot know the length, and states one of at least this."""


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
        units.check_takes_reals(self._slot, "or save the tensor with numpy.save")

    def read(self, path: Path, label: str, *, in_windows: bool) -> Array:
        """With a first axis of steps. An input of fixed length takes the first window, or `in_windows` each in turn."""
        samples = self._samples(path, label)
        length = self._pattern[self._time_axis]
        if not isinstance(length, int):
            length = len(samples)
        count = math.ceil(len(samples) / length) if in_windows else 1
        if len(samples) != length and not in_windows:
            self._notice(f"{self._slot.where}: sound is cut, or padded with silence, to {length:,} samples.")
        padded = np.zeros((count * length, self._channels), np.float32)
        padded[: len(samples)] = samples[: len(padded)]
        windows = padded.reshape(count, length, self._channels)
        if 2 in self._pattern[: self._time_axis]:
            windows = windows.swapaxes(1, 2)
        shape = [size if isinstance(size, int) else length for size in self._pattern]
        return units.from_reals(windows.reshape(count, *shape), self._slot)

    def _samples(self, path: Path, label: str) -> Array:
        """From -1 to 1, as [time, channel]."""
        samples, rate_hz = _decoded(path, label)
        if samples.shape[1] != self._channels:
            samples = np.repeat(samples.mean(axis=1, keepdims=True), self._channels, axis=1)
        if self._wanted_rate_hz is None:
            self._keep_own_rate(rate_hz, label)
        elif rate_hz != self._wanted_rate_hz:
            limits.check_tensor("float32", [samples.size * self._wanted_rate_hz // rate_hz], label)
            samples = soxr.resample(samples, rate_hz, self._wanted_rate_hz)
        if not len(samples):
            raise UsageError(f"{label} holds no sound.", "Record it again, or remove it.")
        return samples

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
    """For a file that has been read once, and so is known to be sound."""
    with path.open("rb") as file:
        return int(soundfile.info(file).samplerate)


def _pattern_of(slot: Slot) -> shapes.Pattern:
    """Only the axis of time stays open. A model that states no shape is given [1, samples]."""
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
        "which is not one or two channels of samples.",
        "If it takes features, such as a spectrogram, compute them and save them with numpy.save. "
        "If its channels are open, add `shape`.",
    )


def _decoded(path: Path, label: str) -> tuple[Array, int]:
    try:
        with path.open("rb") as file, soundfile.SoundFile(file) as sound:
            short = _SHORT_DATA.search(sound.extra_info)
            if short and int(short[2]) < int(short[1]) < _UNKNOWN_LENGTH:
                raise UsageError(
                    f"{label} is cut off: it has {int(short[2]):,} of {int(short[1]):,} bytes of sound.",
                    "Copy it again, or remove it.",
                )
            limits.check_tensor("float32", [sound.frames, sound.channels], label)
            return sound.read(sound.frames, dtype="float32", always_2d=True), sound.samplerate
    except soundfile.SoundFileError as error:
        raise UsageError(f"{label} is damaged, or is not a WAV file.", "Save it again as WAV.") from error
