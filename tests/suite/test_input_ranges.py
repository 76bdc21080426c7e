"""Random floats come from the range that a model's quantisation states."""

import numpy as np
import pytest

from tests.support import models, quantised

ENDS = {"x": ("float32", [1, 3, 999])}, {"y": ("float32", [1, 3, 999])}


def takes_pixels(path, *normalisation, scale=1):
    nodes = [*normalisation] or [("Identity", ["x"], ["n"])]
    nodes += [("QuantizeLinear", ["n", "scale", "zero"], ["q"]), ("DequantizeLinear", ["q", "scale", "zero"], ["y"])]
    constants = {"scale": np.float32(scale), "zero": np.int8(-128), "most": np.float32(255)}
    return models.onnx_graph(path, nodes, *ENDS, constants)


def span(array):
    return pytest.approx((array.min(), array.max()), abs=2)


def test_an_input_that_is_quantised_first_spans_its_integers(project, plan):
    made = plan(takes_pixels(project / "m.onnx"))
    assert span(made.input()) == (0, 255)
    assert span(made.array(made.workload.other_inputs[0][0])) == (0, 255)


def test_a_normalisation_before_it_is_undone(project, plan):
    path = takes_pixels(project / "m.onnx", ("Div", ["x", "most"], ["n"]), scale=1 / 255)
    assert span(plan(path).input()) == (0, 255)


def test_a_written_range_wins(project, plan):
    takes_pixels(project / "m.onnx")
    assert span(plan(toml='[[models]]\nfile = "m.onnx"\ninputs.x = { range = [10, 20] }').input()) == (10, 20)


@pytest.mark.parametrize("signature", [None, "serve"])
def test_a_tflite_models_range_is_that_of_its_calibration(project, plan, signature):
    path = models.tflite_model(project / "m.tflite", rows=99, signature=signature)
    pixels = np.linspace(0, 255, 99 * 16, dtype=np.float32).reshape(99, 16)
    path.write_bytes(quantised.static_int8(path.read_bytes(), [pixels]))
    made = plan(toml='[[models]]\nfile = "m.tflite"\n' + (f'signature = "{signature}"' if signature else ""))
    assert span(made.input()) == (0, 255)
