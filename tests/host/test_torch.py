"""torch takes seconds to import, so the tests share a child for each runtime."""

import subprocess
import sys

import numpy as np
import pytest

from dgcloud.host.errors import ModelError
from dgcloud.host.execution import execute
from dgcloud.host.process.child import Child
from dgcloud.host.process.probe import Probe
from dgcloud.host.signature import TensorSpec
from dgcloud.schema.tensors import numpy_dtype
from dgcloud.schema.timing import Pairing
from tests.support import needs
from tests.support.host.plans import X
from tests.support.models import executorch_model

BOTH = pytest.mark.parametrize(("runtime", "name"), [("pytorch", "full.pt"), ("pytorch-lite", "lite.ptl")])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    needs.modules("torch")
    folder = tmp_path_factory.mktemp("torch")
    subprocess.run([sys.executable, "-P", "-W", "ignore", needs.SUPPORT / "host/torch_methods.py", folder], check=True)
    return folder


@pytest.fixture(scope="module")
def child():
    needs.modules("torch")
    with Child("pytorch", "dgcloud.host.measure.case_run") as child:
        yield child


@pytest.fixture(scope="module")
def probe():
    with Probe([]) as probe:
        yield probe


@BOTH
def test_scalars_go_in_and_nested_outputs_come_out_flat(plans, folder, child, runtime, name):
    inputs = {"x": X, "scale": 0.5, "times": 3, "negate": True, "word": "four"}
    expected = {"a0": X * 3, "a1": -X, "b": X / 2, "length": 4, "word": "four"}
    cell = plans.measure(plans.workload(folder / name, inputs, expected, method="nested"), runtime, child=child)
    assert [(output.name, output.passed) for output in cell.accuracy.outputs] == [(name, True) for name in expected]


@BOTH
def test_a_stateful_model_starts_afresh_for_each_sequence(plans, folder, child, runtime, name):
    sequence = [plans.step({"x": X}, {"y": np.float32([count])}) for count in (1, 2)]
    for stateful in (True, False):
        workload = plans.workload(folder / name, sequences=[sequence, sequence], method="count", stateful=stateful)
        assert plans.measure(workload, runtime, child=child).accuracy.passed == stateful


@BOTH
def test_an_unknown_method_lists_the_choices(plans, folder, child, runtime, name):
    error = plans.measure(plans.workload(folder / name, method="predict"), runtime, child=child).error
    assert error == "The model has no method 'predict'. Set `method` to one of: count, forward, nested, overwrite."


def test_a_method_that_trains_is_checked_on_its_first_weights(plans, folder, child):
    inputs, expected = {"x": np.float32([2]), "rate": 0.1}, {"weight": np.float32([0.2])}
    workload = plans.workload(folder / "learner.pt", inputs, expected, method="train_step")
    assert plans.measure(workload, "pytorch", child=child).accuracy.passed


def test_a_leak_reads_as_what_each_inference_keeps_and_is_not_in_the_peak(plans, folder):
    options = {"runtime": "pytorch", "baseline": folder / "tight.pt", "pairing": Pairing(orders=[])}
    _, _, cell, _ = execute(plans.bundle(plans.workload(folder / "leaky.pt"), timing={"num_runs": 50}, **options))
    before, after = cell.pairs.baseline_memory, cell.pairs.candidate_memory
    assert before.leak_bytes < 8000
    assert after.leak_bytes == pytest.approx(131_072, rel=0.15)
    assert after.peak_bytes < before.peak_bytes + 2e6


def test_timing_a_model_that_writes_to_its_input_leaves_accuracy_alone(plans, folder, child):
    workload = plans.workload(folder / "full.pt", expected={"y": X + 1}, method="overwrite")
    assert plans.measure(workload, "pytorch", child=child).accuracy.passed


def test_bfloat16_goes_in_and_comes_out(plans, folder, child):
    x = np.array([1.5, -2], numpy_dtype("bfloat16"))
    assert plans.measure(
        plans.workload(folder / "full.pt", {"x": x}, {"y": x * 2}), "pytorch", child=child
    ).accuracy.passed


def test_a_profile_names_the_operators(plans, folder, child):
    profile = plans.measure(plans.workload(folder / "full.pt"), "pytorch", child=child, profile=True).profile
    assert ("aten::add", 10) in [(operator.name, operator.count) for operator in profile]


def test_a_full_file_offered_as_lite_says_how_to_export(plans, folder, child):
    assert (
        "_save_for_lite_interpreter"
        in plans.measure(plans.workload(folder / "full.pt"), "pytorch-lite", child=child).error
    )


def test_a_failure_is_told_without_the_scripts_traceback(plans, folder, child):
    workload = plans.workload(folder / "full.pt", {"x": np.ones(1, bool)}, method="overwrite")
    error = plans.measure(workload, "pytorch", child=child).error
    assert error.startswith("The runtime failed: result type Long can't be cast")


def test_a_lite_methods_arguments_are_described(folder, probe):
    signature = probe.describe("pytorch-lite", folder / "lite.ptl", "nested")
    assert signature.inputs == [
        TensorSpec("x", None, None),
        TensorSpec("scale", "float64", [], scalar=True),
        TensorSpec("times", "int64", [], scalar=True),
        TensorSpec("negate", "bool", [], scalar=True),
        TensorSpec("word", "string", [], scalar=True, optional=True),
    ]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    needs.modules("executorch")
    return executorch_model(tmp_path_factory.mktemp("executorch") / "m.pte")


def test_executorch_gives_what_it_tried(plans, program, probe, child):
    signature = probe.describe("executorch", program, None)
    assert (signature.inputs, signature.method) == ([TensorSpec("input_0", "float32", [1, 16])], "forward")
    [[[output]]] = probe.try_workload("executorch", plans.workload(program), plans.blobs).outputs
    y = np.fromfile(plans.blobs.path(output.blob), np.float32)
    assert y.any()
    for mmap, offset in ((True, 0), (False, 0), (False, 1)):
        cell = plans.measure(plans.workload(program, expected={"y": y + offset}, mmap=mmap), "executorch", child=child)
        assert (cell.accuracy.passed, cell.backend.observed) == (not offset, "cpu")


def test_a_program_exported_without_xnnpack_is_not_called_xnnpack(plans, program, child):
    cell = plans.measure(plans.workload(program), "executorch", child=child, scenario={"backend": "xnnpack"})
    assert (cell.status, cell.calls) == ("unsupported", None)


def test_executorch_names_a_missing_operator(program, probe, tmp_path):
    (tmp_path / "m.pte").write_bytes(program.read_bytes().replace(b"aten::", b"acme::"))
    with pytest.raises(ModelError, match=r"does not know the operator 'acme::\w+\.out'"):
        probe.describe("executorch", tmp_path / "m.pte", None)
