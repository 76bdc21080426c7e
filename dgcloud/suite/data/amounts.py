"""How much one inference handles: a model's `audio_secs` and `items`, which may follow the sizes of its inputs."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from statistics import median, median_low

from dgcloud.errors import UsageError
from dgcloud.progress import Progress
from dgcloud.schema.metrics import REAL_TIME_FACTOR, THROUGHPUT
from dgcloud.schema.results import Amounts
from dgcloud.schema.workloads import Step, Workload
from dgcloud.suite.config.places import toml_value
from dgcloud.suite.data.axes import axes_of
from dgcloud.suite.data.timed_sound import TimedSound, timed_sounds
from dgcloud.suite.generation.lengths import lengths_of
from dgcloud.suite.models.inspection import Inspected, Inspector
from dgcloud.suite.sweeps import GENERATION_LENGTHS

_METRICS = {"audio_secs": REAL_TIME_FACTOR, "items": THROUGHPUT}
_USUAL_RATES_HZ = {8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 88200, 96000}


def amounts_of(inspected: Inspected, workload: Workload, inspector: Inspector) -> Amounts | None:
    model, progress = inspected.model, inspector.progress
    first_sequence, timed = workload.sequences[0], workload.timed_steps()
    if model.table.audio_secs is not None:
        _check_audio(inspected, workload, progress)
    amounts = {}
    for key, metric in _METRICS.items():
        written = getattr(model.table, key)
        if isinstance(written, str):
            where = model.entry.where(key)
            _evaluated(written, inspected, first_sequence, where)  # Refuses one whose steps differ in size.
            # The median time is that of the median sample.
            amounts[key] = median(_evaluated(written, inspected, [step], where) for step in timed)
        elif written is not None:
            amounts[key] = written * _median_length_share(inspected, workload) if key == "audio_secs" else written
            if model.sizes:
                progress.notice(
                    f"{model.plain_name}: `{key}` is {written:g} at every size. If it grows with the sweep, "
                    f'write a formula, such as {key} = "{next(iter(model.sizes))} / 2".'
                )
        elif any(metric in gate.budgets() for gate in inspector.suite.gates_of(model)):
            progress.warning(f"{model.plain_name} has no `{key}`, so it cannot meet {metric.budget}.")
    return Amounts(**amounts) if amounts else None


def _median_length_share(inspected: Inspected, workload: Workload) -> float:
    """The median timed recording's length over the first one's, of which a plain `audio_secs` speaks."""
    if len(workload.walk.sequences) == 1:
        return 1
    sounds = [next(timed_sounds(inspected, [step]), None) for step in workload.timed_steps()]
    lengths = [sound.lengths[0] for sound in sounds if sound]
    return median(lengths) / lengths[0] if lengths and lengths[0] else 1


def _check_audio(inspected: Inspected, workload: Workload, progress: Progress) -> None:
    """Checks `audio_secs` against the timed steps.

    The median step's time over any one duration is no real-time factor, if the steps differ in length.
    """
    model = inspected.model
    written, where = model.table.audio_secs, model.entry.where("audio_secs")
    timed = workload.sequences[0]
    if workload.generation:
        encoder = workload.generation.encoder
        timed = [Step(inputs=encoder.inputs if encoder else [])]
    sounds = list(timed_sounds(inspected, timed))
    for sound in sounds:
        if len(sound.lengths) > 1:
            raise _several_lengths(sound, where)
    if isinstance(written, str):
        divisors = {float(number) for number in re.findall(r"/\s*([0-9]+(?:\.[0-9]*)?)\s*(?=[*/]|$)", written)}
        rates_hz = divisors & _USUAL_RATES_HZ
        if rates_hz and sounds and not any(sound.rate_hz in rates_hz for sound in sounds):
            sound, rate_hz = sounds[0], int(max(rates_hz))
            resample = "" if sound.is_resampled else f", or add sample_rate = {rate_hz} to that input"
            raise UsageError(
                f"{where}: '{sound.name}' is passed at {sound.rate_hz:,} Hz, but the formula divides by {rate_hz}.",
                f"Divide by {sound.rate_hz}{resample}.",
            )
    elif not sounds and _steps_differ_in_shape(workload):
        progress.warning(
            f"{where}: the timed steps differ in size, so the real-time factor is right only if each is "
            f"{written:g} s of audio. If not, give each length a model of its own."
        )


def _several_lengths(sound: TimedSound, where: str) -> UsageError:
    lengths = sorted({sound.lengths[0], median_low(sound.lengths), sound.lengths[-1]})
    return UsageError(
        f"{where}: the timed recordings last from {lengths[0] / sound.rate_hz:.3g} to "
        f"{lengths[-1] / sound.rate_hz:.3g} s, so no single duration gives their real-time factor.",
        "Sweep the length, which cuts or pads them to each size and gives a factor for each:\n"
        f"  sweep = {toml_value({sound.dimension: lengths})}\n"
        f"  audio_secs = {toml_value(f'{sound.dimension} / {sound.rate_hz}')}",
    )


def _evaluated(formula: str, inspected: Inspected, timed: Sequence[Step], where: str) -> float:
    """Numbers and dimensions, multiplied and divided from left to right."""
    words = ["*", *(word.strip() for word in re.split(r"([*/])", formula))]
    amount = 1.0
    for operator, word in zip(words[::2], words[1::2], strict=True):
        is_sum = "+" in word and word not in inspected.model.sizes
        if not word or " " in word or is_sum:
            raise UsageError(
                f"{where}: '{formula}' is not a product of numbers and dimensions.",
                'Join them with * and /, as in "samples / 16000".',
            )
        factor = _factor(word, inspected, timed, where)
        if not 0 < factor < math.inf:
            raise UsageError(f"{where}: '{word}' is {factor:g}.", "Use only numbers and sizes above zero.")
        amount = amount * factor if operator == "*" else amount / factor
    if not 0 < amount < math.inf:
        raise UsageError(f"{where}: '{formula}' comes to {amount:g}.", "Check its numbers.")
    return amount


def _factor(word: str, inspected: Inspected, timed: Sequence[Step], where: str) -> float:
    if word in inspected.model.sizes:
        return inspected.model.sizes[word]
    if word in GENERATION_LENGTHS and (generate := inspected.model.table.generate):
        return lengths_of(generate, inspected.tokeniser).prompt if word == "prompt_tokens" else getattr(generate, word)
    with suppress(ValueError):
        return float(word)
    sizes = {
        tensor.shape[axis]
        for position, axis in axes_of(word, inspected.inputs, where)
        for step in timed
        for tensor in step.inputs
        if tensor.name == inspected.inputs[position].name and axis < len(tensor.shape)
    }
    if len(sizes) != 1:
        raise UsageError(
            f"{where}: '{word}' varies in size between the timed steps.",
            "Give each size a model of its own, or sweep it." if sizes else "Write a number in its place.",
        )
    return sizes.pop()


def _steps_differ_in_shape(workload: Workload) -> bool:
    step_shapes = [[tensor.shape for tensor in step.inputs] for step in workload.timed_steps()]
    return any(each != step_shapes[0] for each in step_shapes)
