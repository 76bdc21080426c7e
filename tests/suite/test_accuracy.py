import numpy as np
import pytest

from dgcloud.schema.workloads import Tolerance
from dgcloud.suite import workloads
from dgcloud.suite.data import tolerances
from tests.support import models, needs
from tests.support.suite.samples import QUICK, accuracy, entry


def test_phones_are_compared_with_the_host_unasked_and_unenforced(project, plan):
    models.onnx_model(project / "m.onnx")
    made = plan("m.onnx")
    assert (made.workload.reference, made.workload.accuracy_enforced) == ("host", False)
    assert made.facts.host_ms > 0
    assert plan("m.onnx", for_phones=False).workload.reference is None
    assert not plan(toml=entry('reference = "none"')).step.expected


@pytest.mark.parametrize("line", ['reference = "host"', "atol = 0.5", "outputs.y.rtol = 0.5"])
@pytest.mark.parametrize("for_phones", [True, False])
def test_asking_for_the_hosts_outputs_enforces_them(project, plan, line, for_phones):
    models.onnx_model(project / "m.onnx")
    workload = plan(toml=entry(line), for_phones=for_phones).workload
    assert (workload.reference, workload.accuracy_enforced) == ("host", True)


def test_a_random_output_is_no_reference(project, plan, refusal):
    tensor = ("float32", [4])
    models.onnx_graph(project / "m.onnx", [("RandomNormalLike", ["x"], ["y"])], {"x": tensor}, {"y": tensor})
    made = plan("m.onnx")
    assert made.workload.reference is None and "'y'" in made.notices
    assert "cannot be a reference" in refusal(toml=entry("outputs.y.atol = 1"))


def test_huge_outputs_are_packed_only_on_request(project, plan, monkeypatch):
    monkeypatch.setattr(workloads, "MAX_UNASKED_REFERENCE_BYTES", 10)
    models.onnx_model(project / "m.onnx")
    made = plan("m.onnx")
    assert not made.step.expected
    assert len(list(made.bundle.blobs.folder.iterdir())) == 2 + len(made.workload.other_inputs)
    assert plan(toml=entry('reference = "host"')).step.expected


@pytest.mark.parametrize("name", ["test_Conv2d", "test_cast_FLOAT16_to_FLOAT", "test_top_k"])
def test_onnxs_own_golden_sets_pass_and_fail_when_one_value_changes(project, plan, name):
    folder = needs.shared(f"corpus/models/golden/{name}")
    lines = [f"{file.stem[:-2]}s.{file.stem}.file = '{file}'" for file in sorted(folder.glob("*/*.pb"))]
    toml = "\n".join([f"[[models]]\nfile = '{folder}/model.onnx'", *lines, QUICK])
    made = plan(toml=toml, for_phones=False)
    assert (made.workload.reference, made.workload.accuracy_enforced) == ("golden", True) and accuracy(made).passed
    changed = made.array(made.step.expected[0].tensor)
    changed.flat[0] += 0.02
    np.save(project / "changed.npy", changed)
    toml = toml.replace(str(folder / "test_data_set_0/output_0.pb"), "changed.npy")
    assert not accuracy(plan(toml=toml, for_phones=False)).passed


def test_a_golden_file_is_checked_against_the_model(project, plan, refusal):
    models.onnx_model(project / "m.onnx", rows="N")
    np.zeros(16, "f4").tofile(project / "y.bin")
    np.zeros(15, "f4").tofile(project / "short.bin")
    made = plan(toml=entry('outputs.y.file = "y.bin"'))
    assert made.step.expected[0].tensor.shape == [1, 16] and "'x' is random" in made.warnings
    assert "short.bin has 60 bytes, but 'y' is float32 [1, 16], which takes 64" in refusal(
        toml=entry('outputs.y.file = "short.bin"')
    )
    assert "no output 'yy'" in refusal(toml=entry('outputs.yy.file = "y.bin"'))


def test_written_tolerances_hold_for_fp16_too_unless_it_has_its_own(project, plan):
    models.onnx_model(project / "m.onnx")
    expected = plan(toml=entry("rtol = 0.2", "atol = 9", "outputs.y.atol = 0.1")).step.expected[0]
    assert expected.tolerance == expected.fp16_tolerance == Tolerance(atol=0.1, rtol=0.2)
    assert plan(toml=entry("atol = 0.1", "fp16_atol = 3")).step.expected[0].fp16_tolerance.atol == 3


def test_default_tolerances_follow_the_scale_and_the_precision():
    def atols(values, dtype="float32", precision="float32", golden=False):
        return [one.atol for one in tolerances.tolerances({}, dtype, [np.array(values)], precision, golden=golden)]

    assert atols([-1000, 0, np.inf]) == [0.1, 30]
    assert atols([0.0]) == [1e-5, 1e-3]
    assert atols([1000.0], "float16") == [30, 30]
    assert atols([1000.0], precision="quantised") == [100, 100]
    assert atols([5], "int8", "quantised") == [8, 8]
    assert atols([5], "int8", "quantised", golden=True) == [2, 2]
    assert atols([5], "int64") == [0, 1e30]
    assert atols([5], "int64", golden=True) == [0, 0]


@pytest.mark.parametrize(
    ("there", "back", "share"),
    [
        (("QuantizeLinear", ["x", "scale"], ["h"]), ("DequantizeLinear", ["h", "scale"], ["y"]), 0.1),
        (("Cast", ["x"], ["h"], {"to": 10}), ("Cast", ["h"], ["y"], {"to": 1}), 0.03),
        (("Identity", ["x"], ["h"]), ("Identity", ["h"], ["y"]), 0.0001),
    ],
)
def test_low_precision_inside_a_float_model_is_noticed(project, plan, there, back, share):
    tensor = ("float32", [4])
    models.onnx_graph(project / "m.onnx", [there, back], {"x": tensor}, {"y": tensor}, {"scale": np.array(0.5, "f4")})
    assert plan(toml=entry("inputs.x.constant = 1")).step.expected[0].tolerance.atol == share


@pytest.fixture
def accumulator(project):
    tensor = ("float32", [1, 2])
    nodes = [("Add", ["x", "state"], ["y"])]
    models.onnx_graph(project / "m.onnx", nodes, {"x": tensor, "state": tensor}, {"y": tensor})
    steps = np.arange(6, dtype="f4").reshape(3, 1, 2)
    np.save(project / "x.npy", steps)
    np.save(project / "rows.npy", steps[:, 0])
    steps.tofile(project / "x.bin")
    steps.cumsum(0).tofile(project / "y.bin")
    (project / "steps [a]").mkdir()
    for number, step in zip((1, 2, 10), steps, strict=True):
        np.save(project / f"steps [a]/{number}.npy", step)
    return entry("inputs.state.constant = 0", 'carry.y = "state"', "[[models.sequences]]", "")


@pytest.mark.parametrize("file", ["x.npy", "rows.npy", "x.bin", "steps [a]", "steps [a]/*.npy"])
def test_a_sequence_carries_state_from_step_to_step(plan, accumulator, file):
    made = plan(toml=f'{accumulator}inputs.x.file = "{file}"\noutputs.y.file = "y.bin"{QUICK}')
    assert [made.array(step.inputs[0]).tolist() for step in made.workload.sequences[0]] == [
        [[0, 1]],
        [[2, 3]],
        [[4, 5]],
    ]
    assert accuracy(made).passed


def test_steps_cuts_or_repeats(plan, accumulator):
    assert (
        len(
            plan(toml=f'{accumulator}steps = 2\ninputs.x.file = "x.bin"\noutputs.y.file = "y.bin"').workload.sequences[
                0
            ]
        )
        == 2
    )
    made = plan(toml=f"{accumulator}steps = 4\ninputs.x.constant = 1")
    assert made.array(made.workload.sequences[0][3].expected[0].tensor).tolist() == [[4, 4]]


def test_sequences_that_do_not_add_up(refusal, accumulator):
    short = "[[1, 2], [3, 4]]"
    x = f'{accumulator}inputs.x.file = "x.npy"\n'
    assert "3 steps, but 'state' has data for 2" in refusal(toml=f"{x}inputs.state.values = {short}")
    assert "3 steps, but golden values for 2" in refusal(toml=f"{x}outputs.y.values = {short}")
    assert "Did you mean 'state'?" in refusal(toml=x.replace('= "state"', '= "stat"'))
    assert "over the limit of 10,000" in refusal(toml=f"{accumulator}steps = 999999999999")
    assert "[[models.sequences]]" in refusal(toml=entry('inputs.x.file = "x.npy"'))


def test_the_mean_and_deviation_are_read_in_pairs(project, plan, accumulator):
    np.float32([1, 2, 3, 4]).tofile(project / "stats.bin")
    line = 'evaluator = { kind = "mel_cep_log_f0", mean_std = "stats.bin" }\ncarry'
    workload = plan(toml=accumulator.replace("carry", line)).workload
    assert (workload.evaluator.output_mean, workload.evaluator.output_std) == ([1, 3], [2, 4])
    assert workload.accuracy_enforced
