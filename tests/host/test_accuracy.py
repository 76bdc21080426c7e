import numpy as np
import pytest

from dgcloud.schema.workloads import Evaluator
from tests.support.host.plans import X
from tests.support.models import onnx_graph, onnx_identity

VECTOR = ("float32", [1, 16])


@pytest.fixture
def identity(tmp_path):
    return onnx_identity(tmp_path / "identity.onnx", shape=(1, 16))


@pytest.fixture
def two_outputs(tmp_path):
    nodes = [("Neg", ["x"], ["negated"]), ("Sqrt", ["x"], ["root"])]
    return onnx_graph(tmp_path / "two.onnx", nodes, {"x": VECTOR}, {"negated": VECTOR, "root": VECTOR})


def test_a_wrong_output_keeps_its_latency_and_fails_accuracy(plans, identity):
    wrong = X.copy()
    wrong[0, 3] += 0.5
    cell = plans.measure(plans.workload(identity, expected={"y": wrong}, reference="golden", accuracy_enforced=True))
    accuracy = cell.accuracy
    assert (cell.status, cell.calls.count) == ("ok", 3)
    assert (accuracy.passed, accuracy.enforced, accuracy.reference) == (False, True, "golden")
    assert (accuracy.max_abs_error, accuracy.mse) == pytest.approx((0.5, 0.25 / 16))
    assert "at [0, 3]" in accuracy.problem


def test_a_scenario_with_fp16_has_the_wider_tolerance(plans, identity):
    workload = plans.workload(identity, expected={"y": X + 0.005})
    assert not plans.measure(workload).accuracy.passed
    assert plans.measure(workload, scenario={"allow_fp16": True}).accuracy.passed


def test_an_output_is_found_by_name_before_position(plans, two_outputs):
    x = np.abs(X)
    assert plans.measure(plans.workload(two_outputs, {"x": x}, {"root": np.sqrt(x)})).accuracy.passed
    assert plans.measure(plans.workload(two_outputs, {"x": x}, {"unnamed": -x})).accuracy.passed


def test_nan_fails_in_an_output_that_has_no_expected_value(plans, two_outputs):
    accuracy = plans.measure(plans.workload(two_outputs, expected={"negated": -X})).accuracy
    assert (accuracy.passed, accuracy.problem, accuracy.max_abs_error) == (False, "'root' is NaN at [0, 0]", None)
    assert [(output.name, output.passed) for output in accuracy.outputs] == [("negated", True), ("root", False)]


def test_an_expected_output_that_the_model_lacks_fails(plans, identity):
    accuracy = plans.measure(plans.workload(identity, expected={"y": X, "z": X})).accuracy
    assert not accuracy.passed
    assert "'z' is missing" in accuracy.problem


def test_carry_feeds_the_next_step_and_stops_at_the_end_of_a_sequence(plans, tmp_path):
    nodes = [("Add", ["x", "state"], ["total"])]
    path = onnx_graph(tmp_path / "sum.onnx", nodes, {"x": VECTOR, "state": VECTOR}, {"total": VECTOR})
    sequence = [plans.step({"x": X, "state": 0 * X}, {"total": count * X}) for count in (1, 2, 3)]
    carried = plans.workload(path, sequences=[sequence, sequence], carry={"total": "state"})
    assert plans.measure(carried).accuracy.passed
    assert plans.measure(carried.model_copy(update={"carry": {}})).accuracy.problem.endswith("in step 2")
    assert "names the output 'sum'" in plans.measure(carried.model_copy(update={"carry": {"sum": "state"}})).error


def test_top_k_scores_the_models_own_outputs(plans, identity):
    sequences = [[plans.step({"x": X}, label=label)] for label in (15, 14)]
    evaluator = Evaluator(kind="top_k", expected_top1=0.9)
    accuracy = plans.measure(plans.workload(identity, sequences=sequences, evaluator=evaluator)).accuracy
    assert (accuracy.passed, accuracy.metrics["top_1"], accuracy.metrics["top_2"]) == (False, 0.5, 1)


def test_a_speech_evaluator_replaces_the_tolerance(plans, identity):
    evaluator = Evaluator(kind="phone_error_rate")
    accuracy = plans.measure(plans.workload(identity, expected={"y": X + 1}, evaluator=evaluator)).accuracy
    assert (accuracy.passed, accuracy.max_abs_error) == (True, pytest.approx(1))
    assert not plans.measure(plans.workload(identity, expected={"y": -X}, evaluator=evaluator)).accuracy.passed
