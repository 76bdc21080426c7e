"""Default tolerances that follow a quantised model's own noise, and checks that can say little."""

import csv
import shutil

import numpy as np
import pytest

from dgcloud.host.measure.comparison import Comparison
from dgcloud.schema.results import Results
from dgcloud.suite.data.tolerances import tolerances
from tests.support import models, needs
from tests.support.gate import runs
from tests.support.suite.samples import QUICK, accuracy, entry

WIDTH = 64
ROWS = ("float32", [32, WIDTH])


def cascade(path, *, layers=9, gain=1.0, zeroed=None):
    """Layers that each round their result. A `gain` near 1 stands for a processor that rounds some the other way."""
    constants = {"step": np.float32(1 / 48), "zero": np.int8(0), "gain": np.float32(gain)}
    nodes = [("Mul", ["x", "gain"], ["h0"])]
    for layer in range(layers):
        weights = np.random.default_rng(layer).normal(0, 2.5 / np.sqrt(WIDTH), (WIDTH, WIDTH))
        constants[f"w{layer}"] = np.float32(weights * (layer != zeroed))
        nodes += [
            ("MatMul", [f"h{layer}", f"w{layer}"], [f"m{layer}"]),
            ("Tanh", [f"m{layer}"], [f"t{layer}"]),
            ("QuantizeLinear", [f"t{layer}", "step", "zero"], [f"q{layer}"]),
            ("DequantizeLinear", [f"q{layer}", "step", "zero"], ["y" if layer == layers - 1 else f"h{layer + 1}"]),
        ]
    return models.onnx_graph(path, nodes, {"x": ROWS}, {"y": ROWS}, constants)


def answer(made, path):
    import onnxruntime

    return onnxruntime.InferenceSession(path).run(None, {"x": made.input()})[0]


def judged(made, actual, tolerance=None):
    (expected,) = made.step.expected
    comparison = Comparison("y")
    comparison.compare(actual, made.array(expected.tensor), tolerance or expected.tolerance)
    return comparison.result()


def test_other_rounding_passes_where_the_fixed_tolerance_fails_it(project, plan):
    cascade(project / "m.onnx")
    made = plan("m.onnx")
    elsewhere = answer(made, cascade(project / "elsewhere.onnx", gain=1.002))
    fixed, _ = tolerances({}, "float32", [elsewhere], "quantised", golden=False)
    assert not judged(made, elsewhere, fixed).passed
    assert (judged(made, elsewhere).passed, judged(made, elsewhere).undecided) == (True, None)
    assert "RMS error" in judged(made, answer(made, cascade(project / "broken.onnx", zeroed=4))).problem


def test_a_steady_model_is_held_closer_than_the_fixed_tolerance(project, plan):
    cascade(project / "m.onnx", layers=1)
    made = plan("m.onnx")
    right = made.array(made.step.expected[0].tensor)
    assert judged(made, right * 1.03).passed
    assert not judged(made, right * 1.08).passed


def test_golden_values_keep_the_fixed_tolerance_and_gain_the_noise(project, plan):
    cascade(project / "m.onnx")
    made = plan("m.onnx")
    np.save(project / "x.npy", made.input())
    np.save(project / "y.npy", answer(made, cascade(project / "elsewhere.onnx", gain=1.002)))
    toml = entry('inputs.x.file = "x.npy"', 'outputs.y.file = "y.npy"') + QUICK
    golden = plan(toml=toml, for_phones=False)
    assert (golden.step.expected[0].tolerance.atol, golden.step.expected[0].tolerance.rtol) == (0.1, 0.1)
    assert accuracy(golden).passed
    cascade(project / "m.onnx", zeroed=4)
    assert not accuracy(plan(toml=toml, for_phones=False)).passed


@pytest.mark.parametrize("line", ["atol = 5", "outputs.y.atol = 5"])
def test_a_written_tolerance_is_neither_widened_nor_doubted(project, plan, line):
    cascade(project / "m.onnx")
    tolerance = plan(toml=entry(line)).step.expected[0].tolerance
    assert tolerance.model_dump(exclude_none=True) == {"atol": 5, "rtol": 0}


def test_the_plan_is_the_same_with_and_without_the_cache(project, plan, own_cache, child_probe):
    cascade(project / "m.onnx")
    measured, recalled = plan("m.onnx"), plan("m.onnx")
    shutil.rmtree(own_cache)
    assert measured.step.expected[0].tolerance.max_rms_error
    assert measured.bundle.plan_hash == recalled.bundle.plan_hash == plan("m.onnx").bundle.plan_hash


@pytest.mark.parametrize("constant", [0, 0.3])
def test_a_blank_picture_has_noise_too(project, plan, constant):
    cascade(project / "m.onnx")
    assert plan(toml=entry(f"inputs.x.constant = {constant}")).step.expected[0].tolerance.max_rms_error > 0


def test_a_mask_beside_tokens_is_not_nudged_so_the_fixed_tolerance_stays(project, plan):
    nodes = [
        ("Cast", ["tokens"], ["levels"], {"to": 1}),
        ("Mul", ["levels", "mask"], ["masked"]),
        ("QuantizeLinear", ["masked", "step", "zero"], ["q"]),
        ("DequantizeLinear", ["q", "step", "zero"], ["y"]),
    ]
    inputs = {"mask": ("float32", [WIDTH]), "tokens": ("int64", [WIDTH])}
    constants = {"step": np.float32(0.1), "zero": np.int8(0)}
    models.onnx_graph(project / "m.onnx", nodes, inputs, {"y": ("float32", [WIDTH])}, constants)
    np.save(project / "tokens.npy", np.arange(WIDTH) % 12)
    toml = entry("inputs.mask.constant = 1", 'inputs.tokens.file = "tokens.npy"')
    tolerance = plan(toml=toml).step.expected[0].tolerance
    assert (tolerance.rtol, tolerance.max_rms_error) == (0.1, None)


def test_a_float_model_is_not_measured(project, plan):
    models.onnx_model(project / "m.onnx")
    made = plan("m.onnx")
    assert not made.workload.measures_noise
    assert made.step.expected[0].tolerance.model_dump(include={"rtol", "max_rms_error", "undecided"}) == {
        "rtol": 0.001,
        "max_rms_error": None,
        "undecided": None,
    }


def test_integer_outputs_are_measured_from_their_zero_point(project, plan):
    needs.modules("ai_edge_litert")
    from tests.support import quantised

    original = models.tflite_model(project / "float.tflite", rows=8).read_bytes()
    content = quantised.static_int8(original, [np.linspace(-0.5, 0.5, 128, dtype=np.float32).reshape(8, 16)])
    (project / "raw.tflite").write_bytes(quantised.with_integer_outputs(content))
    raw = plan("raw.tflite")
    (expected,) = raw.step.expected
    above_zero = raw.array(expected.tensor) + 128.0  # After a ReLU, -128 stands for zero.
    assert expected.tolerance.max_rms_error < 0.1 * np.sqrt(np.mean(above_zero**2))
    np.save(project / "zeros.npy", np.full((8, 16), -128, np.int8))
    silent = plan(toml='[[models]]\nfile = "raw.tflite"\noutputs.0.file = "zeros.npy"')
    assert silent.step.expected[0].tolerance.undecided == "near_zero"


def test_an_output_whose_shape_follows_the_rounding_is_left_out_unless_asked_for(project, plan):
    nodes = [
        ("QuantizeLinear", ["x", "step"], ["q"]),
        ("DequantizeLinear", ["q", "step"], ["y"]),
        ("NonZero", ["y"], ["places"]),
    ]
    image = ("float32", [100, 100])
    outputs = {"y": image, "places": ("int64", [2, None])}
    models.onnx_graph(project / "m.onnx", nodes, {"x": image}, outputs, {"step": np.float32(0.5)})
    near_zero = "inputs.x = { range = [-0.5, 0.5] }\n"
    made = plan(toml=entry(near_zero))
    assert [expected.tensor.name for expected in made.step.expected] == ["y"]
    assert "changes the shape of the output 'places'" in made.notices
    assert len(plan(toml=entry(near_zero + 'reference = "host"')).step.expected) == 2


def test_a_model_that_rounding_alone_scrambles_is_undecided(project, plan):
    cascade(project / "m.onnx", layers=30)
    checked = accuracy(plan(toml=entry() + QUICK))
    assert (checked.passed, checked.undecided) == (True, "noisy")


def test_a_quantised_model_that_gives_only_indexes_is_undecided(project, plan):
    nodes = [("QuantizeLinear", ["x", "step"], ["q"]), ("ArgMax", ["q"], ["y"])]
    models.onnx_graph(project / "m.onnx", nodes, {"x": ROWS}, {"y": ("int64", [1, WIDTH])}, {"step": np.float32(0.01)})
    assert accuracy(plan(toml=entry() + QUICK)).undecided == "shape_only"


def test_outputs_near_zero_are_undecided_but_a_large_error_still_fails(project, plan):
    models.onnx_model(project / "m.onnx", scale=1e-3)
    made = plan("m.onnx")
    assert judged(made, np.zeros((1, 16))).undecided == "near_zero"
    assert (judged(made, np.ones((1, 16))).passed, judged(made, np.ones((1, 16))).undecided) == (False, None)


def test_undecided_is_a_note_in_the_verdict_and_the_reports_and_exits_0(project, cli):
    models.onnx_model(project / "m.onnx", scale=1e-3)
    (project / "dgcloud.toml").write_text(entry('reference = "host"') + QUICK)
    done = cli("submit")
    assert done.returncode == 0, done.stderr
    note = "Accuracy is undecided, because the outputs are near zero. Give the model real inputs"
    assert "undecided" in done.stdout
    (stored,) = project.rglob("results.json")
    (result,) = Results.model_validate_json(stored.read_text()).results
    verdict = runs.verdict_of(runs.cell(accuracy=result.accuracy), stored=runs.nights())
    assert verdict.outcome == "pass"
    assert any(note in line for line in verdict.notes)
    for kind in ("markdown", "html", "junit"):
        assert note in cli("report", "--format", kind).stdout, kind
    (row,) = csv.DictReader(cli("report", "--format", "csv").stdout.splitlines())
    assert row["accuracy_undecided"] == "near_zero"
