"""Chooses the steps that are timed: enough to stand for all the work, and few enough to repeat in every block."""

import math
from collections.abc import Sequence

from dgcloud.schema.timing import Timing
from dgcloud.schema.workloads import Step, Walk, Workload

_MAX_SAMPLES = 12
_MAX_STEPS = 64
_MAX_INPUT_BYTES = 32 << 20
"""A phone holds all the timed inputs in memory at once."""


def choose_walk(workload: Workload, *, is_dataset: bool) -> Walk:
    """Always takes the first sequence or sample, and the one with the largest step."""
    sequences = workload.sequences
    sizes = [max(map(_values, steps)) for steps in sequences]
    largest = sizes.index(max(sizes))
    choose = _spread_samples if is_dataset else _fitting_sequences
    places = choose(sequences, largest)
    timed = [sequences[place] for place in places]
    return Walk(sequences=places, timed_as=_timed_as(timed, carries=bool(workload.carry), is_dataset=is_dataset))


def _spread_samples(samples: Sequence[Sequence[Step]], largest: int) -> list[int]:
    fitting = _MAX_INPUT_BYTES // max(1, _input_bytes(samples[largest]))
    count = min(len(samples), _MAX_SAMPLES, max(1, fitting))
    places = [number * len(samples) // count for number in range(count)]
    if largest not in places and count > 1:
        places.remove(min(places[1:], key=lambda place: abs(place - largest)))
    return sorted({*places, largest})


def _fitting_sequences(sequences: Sequence[Sequence[Step]], largest: int) -> list[int]:
    places = {0, largest}
    steps = [step for place in places for step in sequences[place]]
    for place, sequence in enumerate(sequences):
        longer = [*steps, *sequence]
        if place not in places and len(longer) <= _MAX_STEPS and _input_bytes(longer) <= _MAX_INPUT_BYTES:
            places.add(place)
            steps = longer
    return sorted(places)


def _timed_as(timed: Sequence[Sequence[Step]], *, carries: bool, is_dataset: bool) -> str | None:
    """Names a walk whose times cannot be compared with those of the first sequence's first steps, with no state."""
    if carries and any(len(steps) > 1 for steps in timed):
        return "carried"
    if len(timed) > 1:
        return "samples" if is_dataset else "sequences"
    return "whole" if len(timed[0]) > Timing().num_runs else None


def _values(step: Step) -> int:
    return sum(math.prod(tensor.shape) for tensor in step.inputs)


def _input_bytes(steps: Sequence[Step]) -> int:
    return sum(tensor.blob.size_bytes for step in steps for tensor in step.inputs)
