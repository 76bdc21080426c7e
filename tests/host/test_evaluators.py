from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgcloud.host.measure.evaluators import Observation, edit_distance, evaluate
from dgcloud.schema.workloads import Evaluator

SCORES = np.array([6.0, 5, 4, 3, 2, 1])


def top_k(labels, scores=SCORES, **options):
    return evaluate(Evaluator(kind="top_k", **options), [[Observation(scores, label=label)] for label in labels])


def test_top_k_counts_the_labelled_steps_by_rank():
    assert top_k([0, 1, 4, 5, None]).metrics == {"top_1": 0.25, "top_2": 0.5, "top_3": 0.5, "top_4": 0.5, "top_5": 0.75}


def test_a_model_that_scores_every_class_alike_is_not_always_right():
    assert top_k([0, 1, 2, 3], np.zeros(6, np.uint8)).metrics["top_1"] == 0.25


def test_top_1_may_fall_five_points():
    assert top_k([0, 0, 0, 1], expected_top1=0.76).problem is None
    assert "top_1 is 0.75" in top_k([0, 0, 0, 1], expected_top1=0.77).problem


@pytest.mark.parametrize(
    ("labels", "scores", "problem"),
    [([6], SCORES, "label 6"), ([None], SCORES, "no step"), ([0], SCORES * np.nan, "NaN")],
)
def test_top_k_that_cannot_be_worked_out_fails(labels, scores, problem):
    evaluation = top_k(labels, scores)
    assert problem in evaluation.problem
    assert set(evaluation.metrics.values()) == {None}


def mel(change, **options):
    expected = np.ones((4, 49))
    actual = expected.copy()
    for index, value in change:
        actual[index] = value
    sequences = [[Observation(expected, expected)], [Observation(actual.reshape(1, -1), expected)]]
    evaluation = evaluate(Evaluator(kind="mel_cep_log_f0", **options), sequences)
    return *evaluation.metrics.values(), evaluation.problem is None


def test_distortion_reads_amplitudes_but_the_first():
    assert mel([(np.s_[:, 0], 100), (np.s_[:, 40:47], 100)]) == (0, 0, True)
    assert mel([(np.s_[:, 1:40], 5)]) == (4, 0, True)
    assert mel([(np.s_[0, 1:40], 10)]) == (4.5, 0, False)


def test_f0_error_reads_frames_voiced_on_both_sides():
    assert mel([(np.s_[0, 47], 2)]) == (0, 0.5, False)
    assert mel([(np.s_[0, 47], 2), (np.s_[0, 48], 0)]) == (0, 0, True)


def test_frames_are_denormalised_first():
    change = [(np.s_[:, 1:40], 2), (np.s_[0, 47], 2)]
    assert mel(change, output_std=[3] * 49, output_mean=[0] * 48 + [-4]) == (3, 0, True)


def phones(actual, expected):
    steps = [Observation(np.eye(4)[[got]], np.eye(4)[[wanted]]) for got, wanted in zip(actual, expected, strict=True)]
    return evaluate(Evaluator(kind="phone_error_rate"), [steps])


def test_one_wrong_phone_in_twenty_is_allowed():
    assert phones([1] + [0] * 19, [0] * 20) == ({"max_phone_error_rate": 5}, None, 20)
    assert "over the limit of 5" in phones([1] + [0] * 18, [0] * 19).problem


def test_phones_that_come_one_step_late_cost_two_edits():
    spoken = [0, 1, 2, 3] * 25
    assert phones([3, *spoken[:-1]], spoken).metrics == {"max_phone_error_rate": 2}


@given(*[st.lists(st.integers(0, 2), max_size=8).map(tuple)] * 2)
def test_edit_distance_equals_its_definition(first, second):
    @cache
    def slow(a, b):
        if not a or not b:
            return len(a + b)
        return min(slow(a[1:], b) + 1, slow(a, b[1:]) + 1, slow(a[1:], b[1:]) + (a[0] != b[0]))

    assert edit_distance(first, second) == slow(first, second)
