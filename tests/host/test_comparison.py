from math import inf, nan

import numpy as np
import pytest

from dgcloud.host.measure.comparison import Comparison
from dgcloud.schema.tensors import numpy_dtype
from dgcloud.schema.workloads import Tolerance


def compare(actual, expected, atol=0.0, rtol=0.0):
    comparison = Comparison("y")
    comparison.compare(np.asarray(actual), np.asarray(expected), Tolerance(atol=atol, rtol=rtol))
    return comparison.result()


@pytest.mark.parametrize(
    ("actual", "expected", "figures"),
    [
        ([0.0], [5.0], (5, 25)),
        (np.uint8([0, 9]), np.uint8([255, 9]), (255, 255**2 / 2)),
        (np.int64(2**60 + 1), np.int64(2**60), (1, 1)),
        (np.uint64([2**64 - 1]), np.uint64([2**64 - 3]), (2, 4)),
        ([True, False], [True, True], (1, 0.5)),
        ([inf, 1.0], [inf, 2.0], (1, 0.5)),
        (np.array([1.5], numpy_dtype("bfloat16")), np.float32([1]), (0.5, 0.25)),
        ([1e200], [0.0], (1e200, None)),
    ],
)
def test_a_difference_fails_with_its_size(actual, expected, figures):
    result = compare(actual, expected)
    assert (result.passed, result.max_abs_error, result.mse) == (False, *figures)


@pytest.mark.parametrize(
    ("actual", "expected", "problem"),
    [
        ([1, nan], [1.0, 2.0], "'y' is NaN at [1], expected 2.0"),
        ([nan], [nan], "'y' is NaN at [0], expected NaN"),
        ([-inf], [inf], "'y' is -inf at [0], expected inf"),
        ([1.0], [inf], "'y' is 1.0 at [0], expected inf"),
        (np.zeros((2, 3)), np.zeros((3, 2)), "'y' has shape [2, 3], expected [3, 2]"),
        (["1"], [1.0], "'y' is string, expected float64"),
        (["a", "b"], ["a", "c"], "'y' is 'b' at [1], expected 'c'"),
    ],
)
def test_what_has_no_size_fails_whatever_the_tolerance(actual, expected, problem):
    result = compare(actual, expected, atol=1e30, rtol=1)
    assert (result.passed, result.max_abs_error, result.mse, result.problem) == (False, None, None, problem)


@pytest.mark.parametrize(
    ("actual", "expected"),
    [([[1.0, 2.0]], [1, 2]), (3.0, [3.0]), ([-inf], [-inf]), (np.zeros((0, 2)),) * 2, ([b"\xc3\xa9"], ["é"])],
)
def test_equal_values_pass_with_no_tolerance(actual, expected):
    assert compare(actual, expected).passed


def test_the_relative_tolerance_scales_with_the_expected_value():
    assert compare([-5.25], [-4.0], atol=0.25, rtol=0.25).passed
    assert not compare([-5.26], [-4.0], atol=0.25, rtol=0.25).passed


def test_figures_pool_the_steps_and_the_first_problem_stands():
    comparison = Comparison("y")
    for step, actual in enumerate(([0.0, 0.0], [1.0], [3.0]), 1):
        comparison.compare(np.array(actual), np.zeros(len(actual)), Tolerance(atol=0, rtol=0), f" in step {step}")
    result = comparison.result()
    assert (result.max_abs_error, result.mse) == (3, 2.5)
    assert result.problem == "'y' is 1.0 at [0], expected 0.0 in step 2"


def over_steps(*steps):
    """Each step is its errors and its tolerance."""
    comparison = Comparison("y")
    for errors, tolerance in steps:
        comparison.compare(np.array(errors, float), np.zeros(len(errors)), tolerance)
    return comparison.result()


def test_values_out_of_tolerance_pass_while_the_rms_error_over_all_steps_is_allowed():
    noisy = Tolerance(atol=1, rtol=0, max_rms_error=2)
    assert over_steps(([4, 0], noisy), ([0, 0], noisy)).passed
    problem = over_steps(([5, 0], noisy), ([0, 0], noisy)).problem
    assert problem == "'y' has an RMS error of 2.5, and the model's own noise explains at most 2"
    assert over_steps(([3, 3], Tolerance(atol=3, rtol=0, max_rms_error=2))).passed


def test_noise_excuses_neither_nan_nor_a_step_with_a_tolerance_of_its_own():
    noisy = Tolerance(atol=0, rtol=0, max_rms_error=100)
    assert not over_steps(([nan], noisy)).passed
    assert not over_steps(([1], Tolerance(atol=0.5, rtol=0)), ([1], noisy)).passed


def test_an_output_is_undecided_only_if_most_of_its_values_are():
    wide, plain = Tolerance(atol=1, rtol=0, undecided="near_zero"), Tolerance(atol=1, rtol=0)
    assert over_steps(([0, 0], wide), ([0], plain)).undecided == "near_zero"
    assert over_steps(([0], plain), ([0], wide)).undecided is None
