"""Decodes a recording a block at a time, with libsndfile, or else with FFmpeg where PyAV is installed."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import soundfile

from dgcloud.errors import UsageError
from dgcloud.schema.tensors import Array
from dgcloud.suite.data import file_types, mp3_lengths, sound_lengths
from dgcloud.suite.data.sound_opening import MendedSoundFile

_BLOCK_FRAMES = 1 << 16
_CONVERT = "Convert it to WAV, as with `ffmpeg -i FILE out.wav`."
_FFMPEG_OPTIONS = {"format_whitelist": "aac,ac3,aiff,amr,ape,asf,avi,caf,eac3,flac,matroska,mov,mp3,ogg,wav,wv"}
"""No playlists, which would have FFmpeg open other files and addresses."""
_STATE_THEIR_LENGTH = {"matroska", "mov"}
"""For other formats, FFmpeg's duration may be an estimate."""
_PADDING_SECS = 0.15


class Recording(NamedTuple):
    rate_hz: int
    blocks: Iterator[Array]
    """float32 from -1 to 1, as [time, channel]."""


@contextmanager
def open_recording(path: Path, label: str) -> Iterator[Recording]:
    with ExitStack() as closing:
        file = closing.enter_context(MendedSoundFile(path))
        if file.data and file.data.is_cut_off:
            raise UsageError(
                f"{label} is cut off: it has {file.data.size_bytes:,} of {file.data.stated_bytes:,} bytes of sound.",
                "Copy it again. If that is all there is, `ffmpeg -i FILE out.wav` corrects its header.",
            )
        if sound_lengths.is_cut_off_caf(path):
            raise _damaged(label)
        try:
            sound = closing.enter_context(_Stream(file))
            if sound.format == "MP3" and not mp3_lengths.states_length(path):
                sound = closing.enter_context(_Stream(closing.enter_context(mp3_lengths.OpenEndedFile(path))))
            is_readable = not sound_lengths.stops_early(sound, path)
        except soundfile.SoundFileError:
            is_readable = False
        if is_readable:
            yield Recording(sound.samplerate, _libsndfile_blocks(sound, path, label))
        else:
            yield _with_ffmpeg(path, label, closing)


class _Stream(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Keeps soundfile from seeking after each read, which garbles an MP3 and fails in a FLAC of unstated length."""
        return False


def _libsndfile_blocks(sound: Any, path: Path, label: str) -> Iterator[Array]:
    count = 0
    try:
        while len(block := sound.read(_BLOCK_FRAMES, dtype="float32", always_2d=True)):
            count += len(block)
            yield block
    except soundfile.SoundFileError as error:
        raise _damaged(label) from error
    if sound_lengths.is_cut_off(sound, path, count):
        raise _damaged(label)


def _with_ffmpeg(path: Path, label: str, closing: ExitStack) -> Recording:
    found = file_types.by_content(path)
    try:
        import av
    except ImportError:
        what = f"is {found.name}, and" if found else "is damaged, or"
        raise UsageError(
            f"{label} {what} libsndfile does not decode all of it.", f"{file_types.INSTALL_MEDIA}. Or: {_CONVERT}"
        ) from None
    try:
        container = closing.enter_context(av.open(closing.enter_context(path.open("rb")), "r", options=_FFMPEG_OPTIONS))
    except (av.FFmpegError, OSError, ValueError) as error:
        what = f"is {found.name}, and cannot be decoded as sound" if found else "is damaged, or is not a recording"
        raise UsageError(f"{label} {what}.", _CONVERT) from error
    frames = _ffmpeg_frames(container, label)
    first = next(frames, None)
    if first is None:
        raise no_sound(label)
    return Recording(first.sample_rate, (frame.to_ndarray().T for frame in itertools.chain([first], frames)))


def _ffmpeg_frames(container: Any, label: str) -> Iterator[Any]:
    import av

    as_floats = av.AudioResampler(format="fltp")
    try:
        for stream in container.streams.audio[:1]:
            end_secs = 0.0
            for frame in container.decode(stream):
                end_secs = max(end_secs, frame.time or 0) + frame.samples / frame.sample_rate
                yield from as_floats.resample(frame)
            if end_secs + _PADDING_SECS < _stated_secs(container, stream):
                raise _damaged(label)
    except (av.FFmpegError, ValueError) as error:
        raise _damaged(label) from error


def _stated_secs(container: Any, stream: Any) -> float:
    """Returns 0 where the file does not say how long its sound is."""
    import av

    if _STATE_THEIR_LENGTH.isdisjoint(container.format.name.split(",")):
        return 0
    if stream.duration:
        return float(stream.duration * stream.time_base)
    return float(container.duration or 0) / av.time_base if len(container.streams) == 1 else 0


def no_sound(label: str) -> UsageError:
    return UsageError(f"{label} holds no sound.", "Record it again, or remove it.")


def _damaged(label: str) -> UsageError:
    return UsageError(f"{label} is cut off or damaged.", f"Copy it again. Or: {_CONVERT}")
