"""Task metrics over one of a model's outputs; docs/measuring.md defines each."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dgcloud.host.measure.comparison import finite, has_nan, is_text
from dgcloud.schema.tensors import Array
from dgcloud.schema.workloads import TOP_1_SLACK, Evaluator, Quantisation

_TOP_KS = range(1, 6)
_ROUNDING = 1e-9
_PROBABILITY_SLACK = 0.01
_CLEARLY_A_LOGIT = -0.5

_FRAME_VALUES = 49
_AMPLITUDES, _LOG_F0, _VOICING = slice(1, 40), 47, 48
_LIMITS = {"max_mel_cep_distortion": 4.0, "max_log_f0_error": 0.01, "max_phone_error_rate": 5.0}

_METRICS = {
    "top_k": [f"top_{k}" for k in _TOP_KS],
    "mel_cep_log_f0": ["max_mel_cep_distortion", "max_log_f0_error"],
    "phone_error_rate": ["max_phone_error_rate"],
}


class Observation(NamedTuple):
    """The scored output at one step."""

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


class Ranks:
    """Collects each label's place among its sample's scores, from 0."""

    def __init__(self, threshold: float | None = None, classes: int | None = None) -> None:
        self._threshold, self._classes = threshold, classes
        self._ranks: list[int] = []
        self._single_scores: dict[int, tuple[float, int]] = {}
        """By sample, with its label. Only all of them show whether they are logits."""
        self._problem: str | None = None

    def add(self, output: Array | None, label: int) -> None:
        try:
            self._add(_numbers(output, "the scored output").ravel(), label)
        except _Unusable as error:
            self._problem = self._problem or str(error)

    def right_samples(self) -> list[bool] | None:
        """None where they cannot be told."""
        try:
            return [rank == 0 for rank in self.ranks()]
        except _Unusable:
            return None

    def ranks(self) -> list[int]:
        if self._problem or not self._ranks:
            raise _Unusable(self._problem or "no step has a label")
        ranks = list(self._ranks)
        if self._single_scores:
            threshold = self._single_threshold()
            for sample, (score, label) in self._single_scores.items():
                ranks[sample] = int((score > threshold) != label)
        return ranks

    def _add(self, scores: Array, label: int) -> None:
        classes = max(2, scores.size)
        if self._classes not in (None, classes):
            raise _Unusable(f"the output has {classes} classes, but {self._classes} are named")
        if not 0 <= label < classes:
            raise _Unusable(f"the label {label} is not among the {classes} classes")
        if scores.size == 1:
            self._single_scores[len(self._ranks)] = scores[0], label
            self._ranks.append(0)
        else:
            self._ranks.append(int((scores > scores[label]).sum() + (scores[:label] == scores[label]).sum()))

    def _single_threshold(self) -> float:
        if self._threshold is not None:
            return self._threshold
        scores = [score for score, _ in self._single_scores.values()]
        if min(scores) >= -_PROBABILITY_SLACK and max(scores) <= 1 + _PROBABILITY_SLACK:
            return 0.5
        if min(scores) <= _CLEARLY_A_LOGIT:
            return 0
        raise _Unusable("the scores are neither probabilities nor clearly logits, so set the evaluator's `threshold`")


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
        return _top_k([step for sequence in sequences for step in sequence], evaluator)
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
    actual, expected = _numbers(step.actual, "the scored output"), _numbers(step.expected, "its expected value")
    if actual.size != expected.size:
        raise _Unusable(f"the scored output has {actual.size} values, expected {expected.size}")
    return actual, expected.reshape(actual.shape)


def _top_k(steps: Sequence[Observation], evaluator: Evaluator) -> list[float]:
    collected = Ranks(evaluator.threshold, evaluator.classes)
    for step in steps:
        if step.label is not None:
            collected.add(as_real(step.actual, evaluator.quantisation), step.label)
    ranks = collected.ranks()
    return [sum(rank < k for rank in ranks) / len(ranks) for k in _TOP_KS]


def as_real(output: Array | None, quantisation: Quantisation | None) -> Array | None:
    if output is None or quantisation is None:
        return output
    return (output.astype(np.float64) - quantisation.zero_point) * quantisation.scale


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
