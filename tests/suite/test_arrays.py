import numpy as np
import pytest

from dgcloud import api
from dgcloud.suite.arrays import Arrays
from tests.support import models
from tests.support.suite.samples import entry

QUICK = {"min_secs": 0, "warmup_min_secs": 0, "num_runs": 3}


def test_a_script_passes_inputs_and_golden_outputs(project):
    models.onnx_identity(project / "m.onnx", shape=["N", "M"])
    given = np.arange(6.0).reshape(3, 2).T
    (result,) = api.submit("m.onnx", inputs={"x": given}, outputs={"y": given}, timing=QUICK).results
    assert result.work.inputs["x"].shape == [2, 3] and result.accuracy.passed
    wrong = api.submit("m.onnx", inputs={"0": given}, outputs={"y": given + 1}, timing=QUICK)
    assert not wrong.results[0].accuracy.passed and api.exit_code(wrong) != 0


def test_a_script_passes_a_labelled_data_set(project, plan):
    models.onnx_identity(project / "m.onnx")
    made = plan("m.onnx", arrays=Arrays(dataset={"x": np.eye(4, dtype="f4")[:3]}, labels=[0, 1, 3]))
    assert [(made.array(step.inputs[0]).argmax(), step.label) for step in made.workload.steps()] == [
        (0, 0),
        (1, 1),
        (2, 3),
    ]
    assert made.workload.evaluator.kind == "top_k"


def test_arrays_replace_the_configurations_data_and_keep_its_tolerances(project, plan):
    models.onnx_identity(project / "m.onnx")
    toml = entry("inputs.x.file = 'absent.npy'", "outputs.y = { values = [0, 0, 0, 0], atol = 0.5 }")
    made = plan(toml=toml, arrays=Arrays(inputs={"x": [1.0, 2, 3, 4]}, outputs={"y": np.ones(4, ">f4")}))
    (expected,) = made.step.expected
    assert made.input().tolist() == [[1, 2, 3, 4]]
    assert (made.array(expected.tensor).tolist(), expected.tolerance.atol) == ([[1, 1, 1, 1]], 0.5)


def test_both_sides_of_a_comparison_with_a_revision_get_the_arrays(project, plan, git):
    models.onnx_model(project / "m.onnx")
    git.commit()
    models.onnx_model(project / "m.onnx", seed=1)
    plan_made = plan("m.onnx", against="HEAD", arrays=Arrays(inputs={"x": np.ones(16, "f4")})).bundle.plan
    baseline, candidate = plan_made.sides(plan_made.cases[0])
    assert baseline.workload.sequences[0][0].inputs == candidate.workload.sequences[0][0].inputs


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (Arrays(inputs=np.ones(4)), "must map names to arrays"),
        (Arrays(inputs={"z": np.ones(4)}), "no input 'z'"),
        (Arrays(inputs={"x": np.ones((2, 3))}), "The array passed for 'x' has the shape [2, 3]"),
        (Arrays(inputs={"x": np.ones(4, complex)}), "holds complex128 values"),
        (Arrays(inputs={"x": [[1], [2, 3]]}), "is not an array"),
        (Arrays(inputs={"x": None}), "holds object values"),
        (Arrays(labels=[1]), "Pass `dataset` too"),
        (Arrays(dataset={"x": np.ones((3, 4))}, labels=[1]), "has 1 labels, but there are 3 samples"),
    ],
    ids=range(8),
)
def test_arrays_that_do_not_fit_are_named(project, refusal, arrays, message):
    models.onnx_identity(project / "m.onnx")
    assert message in refusal("m.onnx", arrays=arrays)
