"""What `init` writes runs, or `init` says why not."""

import numpy as np
import pytest

from dgcloud.suite.data import shapes
from dgcloud.suite.init.first_config import write_config
from tests.suite.conftest import Said
from tests.support import models
from tests.support.language import cache_decoders


@pytest.fixture
def init(project):
    """Returns the warnings."""

    def call(*files, flags=()):
        said = Said()
        paths = [project / file for file in files]
        write_config(project, paths, farm="host", source=None, shape_flags=flags, force=True, progress=said)
        return "\n".join(said.warnings)

    return call


def input_shapes(made):
    return [tensor.shape for tensor in made.step.inputs]


def streaming(path, frames, state):
    """It broadcasts, so it would run with any batch in its state."""
    nodes = [("Transpose", ["x"], ["by_time"], {"perm": [1, 0, 2]}), ("Add", ["by_time", "state"], ["y"])]
    inputs = {"x": ("float32", frames), "state": ("float32", state)}
    models.onnx_graph(path, nodes, inputs, {"y": ("float32", [None] * 3)})


def reshaping(path, count):
    """It leaves its length open, and takes only `count`."""
    ends = {"x": ("float32", ["batch", "length"])}, {"y": ("float32", [None])}
    models.onnx_graph(path, [("Reshape", ["x", "shape"], ["y"])], *ends, {"shape": np.array([count])})


def test_a_named_batch_is_one_in_every_input(project, init, plan):
    streaming(project / "m.onnx", ["N", 6, 8], [6, "N", 8])
    assert input_shapes(plan("m.onnx")) == [[1, 6, 8], [6, 1, 8]]
    assert not init("m.onnx") and input_shapes(plan()) == [[1, 6, 8], [6, 1, 8]]
    assert not init("m.onnx", flags=["N=3"]) and input_shapes(plan()) == [[3, 6, 8], [6, 3, 8]]


def test_the_shapes_that_a_refusal_suggests_keep_the_batch(project, refusal):
    streaming(project / "m.onnx", ["N", "frames", 8], ["frames", "N", 8])
    assert "--shape x=1,128,8 --shape state=128,1,8" in refusal("m.onnx")


@pytest.mark.parametrize(
    ("patterns", "wanted"),
    [
        ([[None, 6, 8], [6, None, 8]], [[1, 6, 8], [6, 1, 8]]),
        ([["T", "N", 80]], [[128, 1, 80]]),
        ([[1, "N", 3]], [[1, 128, 3]]),
        ([["batch", "num_channels", "h", "w"], ["batch", "h"]], [[1, 3, 224, 224], [1, 224]]),
        ([["h", "w", 3]], [[128, 128, 3]]),
        ([["num_samples"]], [[128]]),
        ([["num_samples", 4], ["num_samples"]], [[1, 4], [1]]),
        ([["at most 3", "at most 3", "at most 96"]], [[1, 3, 96]]),
    ],
)
def test_first_guesses(patterns, wanted):
    assert shapes.examples(patterns) == wanted


def test_a_size_beyond_its_bound_does_not_fit():
    assert [shapes.fits([1, size], [1, "at most 96"]) for size in (1, 96, 97)] == [True, True, False]


def test_the_weights_settle_the_sizes_that_a_speech_encoder_leaves_open(project, init, plan):
    """As Whisper's: only 10 bins fit its convolution, and only 300 frames its table of positions."""
    nodes = [
        ("Conv", ["features", "kernel"], ["halved"], {"strides": [2]}),
        ("Transpose", ["halved"], ["rows"], {"perm": [0, 2, 1]}),
        ("Add", ["rows", "places"], ["y"]),
    ]
    inputs = {"features": ("float32", ["batch_size", "feature_size", "encoder_sequence_length"])}
    constants = {"kernel": np.ones((4, 10, 1), np.float32), "places": np.ones((150, 4), np.float32)}
    models.onnx_graph(project / "m.onnx", nodes, inputs, {"y": ("float32", [None] * 3)}, constants)
    assert init("m.onnx") == "m: open sizes are guessed, so set your own: 'features' [1, 10, 300]."
    assert input_shapes(plan()) == [[1, 10, 300]]


def test_other_sizes_are_tried_and_a_model_that_takes_none_is_named(project, init, plan):
    reshaping(project / "usual.onnx", 512)
    reshaping(project / "odd.onnx", 77)
    said = init("usual.onnx", "odd.onnx")
    assert input_shapes(plan("usual.onnx")) == [[1, 512]]
    assert "usual: it does not run" not in said and "odd: it does not run as written" in said
    assert "did not run as written" in (project / "dgcloud.toml").read_text()
    assert "does not run as written" in init("usual.onnx", flags=["x=1,9"])


def test_a_decoder_gets_lengths_that_it_can_take_or_the_reason_why_it_has_none(project, init, plan):
    cache_decoders.stacked_decoder(project / "silent.onnx", positions=50)
    cache_decoders.fixed_decoder(project / "fixed/m.onnx")
    assert not init("silent.onnx", "fixed/m.onnx")
    generations = [workload.generation for workload in plan().bundle.plan.workloads]
    assert [(len(each.prompt), each.new_tokens) for each in generations] == [(32, 16), (24, 12)]
    cache_decoders.stacked_decoder(project / "broken.onnx", present="kept")
    assert "gives no 'present_0'" in init("broken.onnx")


def test_channels_are_tried_where_no_weight_shows_them(project, init, plan):
    nodes = [("Transpose", ["x"], ["planes"], {"perm": [0, 3, 1, 2]}), ("Conv", ["planes", "kernel"], ["y"])]
    ends = {"x": ("float32", [None] * 4)}, {"y": ("float32", [None] * 4)}
    models.onnx_graph(project / "m.onnx", nodes, *ends, {"kernel": np.ones((2, 3, 1, 1), np.float32)})
    assert "does not run" not in init("m.onnx") and input_shapes(plan()) == [[1, 224, 224, 3]]


def test_a_first_dimension_is_tried_as_a_length_if_it_does_not_run_as_a_batch(project, init, plan):
    ends = {"x": ("float32", ["n"])}, {"y": ("float32", [None] * 2)}
    models.onnx_graph(project / "m.onnx", [("Reshape", ["x", "shape"], ["y"])], *ends, {"shape": np.array([-1, 256])})
    assert init("m.onnx") == "m: open sizes are guessed, so set your own: 'x' [256]."
    assert input_shapes(plan()) == [[256]]


@pytest.mark.parametrize(("name", "is_set"), [("speech_lengths", True), ("length", True), ("max_length", False)])
def test_an_inputs_length_is_that_of_its_shape(project, init, plan, name, is_set):
    inputs = {"speech": ("float32", ["batch", "frames", 8]), name: ("int64", ["batch"])}
    nodes = [("Identity", ["speech"], ["y"]), ("Identity", [name], ["count"])]
    models.onnx_graph(project / "m.onnx", nodes, inputs, {"y": inputs["speech"], "count": inputs[name]})
    init("m.onnx")
    made = plan()
    assert (made.array(made.step.inputs[1]).tolist() == [128]) == is_set
