import numpy as np
import onnxruntime
import pytest

from dgcloud.host.errors import ModelError
from dgcloud.host.process.probe import Probe
from dgcloud.host.signature import TensorSpec
from tests.support.host.plans import X
from tests.support.models import onnx_graph, onnx_identity, onnx_model

VECTOR = ("float32", [1, 16])


@pytest.fixture(scope="module")
def probe():
    with Probe(["onnx"]) as probe:
        yield probe


def refusal(probe, path):
    with pytest.raises(ModelError) as raised:
        probe.describe("onnx", path, None)
    return raised.value


@pytest.mark.parametrize("shape", [["batch", None, 3], [], None])
def test_open_dimensions_scalars_and_unknown_ranks_are_told_apart(probe, tmp_path, shape):
    signature = probe.describe("onnx", onnx_identity(tmp_path / "m.data", "float16", shape), None)
    assert signature.inputs == [TensorSpec("x", "float16", shape)]
    assert signature.runtime_version == onnxruntime.__version__


def test_an_unknown_operator_is_named(probe, tmp_path):
    error = refusal(
        probe, onnx_graph(tmp_path / "m.onnx", [("Frobnicate", ["x"], ["y"])], {"x": VECTOR}, {"y": VECTOR})
    )
    assert (error.cause, error.unknown_operator) == ("The runtime does not know the operator 'Frobnicate'.", True)
    assert not error.host_only


def test_a_cut_off_file_is_called_so(probe, model):
    model.write_bytes(model.read_bytes()[:500])
    assert refusal(probe, model).cause == "The model's file is cut off or damaged."


def test_external_data_that_is_short_or_missing_is_called_so(probe, tmp_path):
    path = onnx_model(tmp_path / "m.onnx", external="weights.bin")
    (tmp_path / "weights.bin").write_bytes(b"short")
    assert "external data is cut off" in refusal(probe, path).cause
    (tmp_path / "weights.bin").unlink()
    assert refusal(probe, path).cause == "The model's external data, 'weights.bin', is missing."


def test_only_steady_finite_outputs_become_references(probe, plans, tmp_path):
    nodes = [("Neg", ["x"], ["steady"]), ("RandomUniformLike", ["x"], ["random"]), ("Sqrt", ["x"], ["nan"])]
    path = onnx_graph(tmp_path / "m.onnx", nodes, {"x": VECTOR}, dict.fromkeys(["steady", "random", "nan"], VECTOR))
    sequences = [[plans.step({"x": X}), plans.step({"x": 2 * X})], [plans.step({"x": 3 * X})]]
    host_run = probe.try_workload("onnx", plans.workload(path, sequences=sequences), plans.blobs)
    assert host_run.outputs == [
        [[plans.tensor("steady", -scale * X), None, None] for scale in scales] for scales in ((1, 2), (3,))
    ]
    assert host_run.inference_ms > 0


def test_a_run_on_the_host_stores_the_outputs_bytes(probe, plans, model):
    [[[output]]] = probe.try_workload("onnx", plans.workload(model), plans.blobs).outputs
    wanted = onnxruntime.InferenceSession(model).run(None, {"x": X})[0]
    np.testing.assert_allclose(np.fromfile(plans.blobs.path(output.blob), np.float32), wanted.ravel(), rtol=1e-5)


def test_a_quantised_reference_does_not_saturate(probe, plans, tmp_path):
    nodes, weights = [("MatMulInteger", ["x", "w"], ["y"])], {"w": np.full((64, 16), 127, np.int8)}
    path = onnx_graph(tmp_path / "m.onnx", nodes, {"x": ("uint8", [4, 64])}, {"y": ("int32", [4, 16])}, weights)
    workload = plans.workload(path, {"x": np.full((4, 64), 255, np.uint8)})
    [[[output]]] = probe.try_workload("onnx", workload, plans.blobs).outputs
    assert output == plans.tensor("y", np.full((4, 16), 64 * 255 * 127, np.int32))
