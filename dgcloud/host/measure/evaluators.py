"""Task metrics over a model's first output; docs/measuring.md defines each."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dgcloud.host.measure.comparison import finite, has_nan, is_text
from dgcloud.schema.plan import TOP_1_SLACK, Evaluator
from dgcloud.schema.tensors import Array

_TOP_KS = range(1, 6)
_ROUNDING = 1e-9

_FRAME_VALUES = 49
_AMPLITUDES, _LOG_F0, _VOICING = slice(1, 40), 47, 48
_LIMITS = {"max_mel_cep_distortion": 4.0, "max_log_f0_error": 0.01, "max_phone_error_rate": 5.0}

_METRICS = {
    "top_k": [f"top_{k}" for k in _TOP_KS],
    "mel_cep_log_f0": ["max_mel_cep_distortion", "max_log_f0_error"],
    "phone_error_rate": ["max_phone_error_rate"],
}


class Observation(NamedTuple):
    """The first output at one step."""

    actual: Array | None
    expected: Array | None = None
    label: int | None = None


class Evaluation(NamedTuple):
    metrics: dict[str, float | None]
    problem: str | None
    samples: int | None = None
    """How many steps were scored."""


class _Unusable(Exception):
    pass


def evaluate(evaluator: Evaluator, sequences: Sequence[Sequence[Observation]]) -> Evaluation:
    names = _METRICS[evaluator.kind]
    try:
        with np.errstate(all="ignore"):
            figures = _figures(evaluator, sequences)
    except _Unusable as error:
        return Evaluation(dict.fromkeys(names), f"{evaluator.kind} cannot be worked out: {error}")
    metrics = dict(zip(names, figures, strict=True))
    scored = [step for steps in sequences for step in steps if evaluator.kind != "top_k" or step.label is not None]
    stated = {name: finite(figure) for name, figure in metrics.items()}
    return Evaluation(stated, _problem(evaluator, metrics), len(scored))


def is_right(scores: Array | None, label: int) -> bool | None:
    """Whether the label has the highest score. None where the output holds no scores for it."""
    try:
        return _rank(scores, label) == 0
    except _Unusable:
        return None


def edit_distance(first: Sequence[int], second: Sequence[int]) -> int:
    """Levenshtein's, a row at a time."""
    columns, others = np.arange(len(second) + 1), np.asarray(second)
    row = columns
    for done, item in enumerate(first, 1):
        best = np.concatenate(([done], np.minimum(row[1:] + 1, row[:-1] + (others != item))))
        # An insertion costs 1 for each column that it moves to the right.
        row = np.minimum.accumulate(best - columns) + columns
    return int(row[-1])


def _figures(evaluator: Evaluator, sequences: Sequence[Sequence[Observation]]) -> list[float]:
    if evaluator.kind == "top_k":
        return _top_k([step for sequence in sequences for step in sequence])
    compared = [[_sides(step) for step in sequence] for sequence in sequences if sequence]
    if evaluator.kind == "phone_error_rate":
        return [max(map(_phone_error_rate, compared))]
    return [float(worst) for worst in np.max([_mel_errors(sequence, evaluator) for sequence in compared], axis=0)]


def _problem(evaluator: Evaluator, metrics: dict[str, float]) -> str | None:
    wanted = evaluator.expected_top1
    if "top_1" in metrics and wanted is not None and metrics["top_1"] < wanted - TOP_1_SLACK - _ROUNDING:
        return f"top_1 is {metrics['top_1']:.4g}, more than {TOP_1_SLACK} below the expected {wanted:g}"
    for name, limit in _LIMITS.items():
        if name in metrics and not metrics[name] <= limit:
            return f"{name} is {metrics[name]:.4g}, over the limit of {limit:g}"
    return None


def _numbers(array: Array | None, what: str) -> Array:
    if array is None or is_text(array) or array.size == 0:
        raise _Unusable(f"{what} is missing, or holds no numbers")
    if has_nan(array):
        raise _Unusable(f"{what} holds NaN")
    return np.atleast_1d(array.astype(np.float64))


def _sides(step: Observation) -> tuple[Array, Array]:
    actual, expected = _numbers(step.actual, "the first output"), _numbers(step.expected, "its expected value")
    if actual.size != expected.size:
        raise _Unusable(f"the first output has {actual.size} values, expected {expected.size}")
    return actual, expected.reshape(actual.shape)


def _top_k(steps: Sequence[Observation]) -> list[float]:
    ranks = [_rank(step.actual, step.label) for step in steps if step.label is not None]
    if not ranks:
        raise _Unusable("no step has a label")
    return [sum(rank < k for rank in ranks) / len(ranks) for k in _TOP_KS]


def _rank(output: Array | None, label: int) -> int:
    scores = _numbers(output, "the first output").ravel()
    if not 0 <= label < scores.size:
        raise _Unusable(f"the label {label} is not among the {scores.size} classes")
    return int((scores > scores[label]).sum() + (scores[:label] == scores[label]).sum())


def _mel_errors(sequence: Sequence[tuple[Array, Array]], evaluator: Evaluator) -> tuple[float, float]:
    actual, expected = (
        np.concatenate([_frames(values, evaluator) for values in side]) for side in zip(*sequence, strict=True)
    )
    errors = actual - expected
    voiced = (actual[:, _VOICING] > 0) & (expected[:, _VOICING] > 0)
    return _rms(errors[:, _AMPLITUDES]), _rms(errors[voiced, _LOG_F0])


def _frames(values: Array, evaluator: Evaluator) -> Array:
    if values.size % _FRAME_VALUES:
        raise _Unusable(f"{values.size} values are not whole frames of {_FRAME_VALUES}")
    std, mean = (
        np.resize(evaluator.output_std or 1.0, values.size),
        np.resize(evaluator.output_mean or 0.0, values.size),
    )
    frames: Array = (values.ravel() * std + mean).reshape(-1, _FRAME_VALUES)
    return frames


def _rms(errors: Array) -> float:
    return math.sqrt(np.square(errors).mean()) if errors.size else 0.0


def _phone_error_rate(sequence: Sequence[tuple[Array, Array]]) -> float:
    actual, expected = (
        [int(phone) for scores in side for phone in np.ravel(scores.argmax(axis=-1))]
        for side in zip(*sequence, strict=True)
    )
    return 100 * edit_distance(actual, expected) / len(expected)
