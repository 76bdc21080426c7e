"""Reading weights from each format. The runtimes and their quantisers are the reference."""

import pickle
import zipfile

import numpy as np
import onnx
import onnxruntime
import pytest
from ai_edge_litert import schema_py_generated as schema
from onnx import helper, numpy_helper
from onnxruntime import quantization

from dgcloud.suite.models.formats import detect
from dgcloud.suite.models.model_files import companions
from tests.suite.test_training import is_trained
from tests.support import models, needs, quantised
from tests.support.models import tflite_table

KERNEL = np.random.default_rng(0).standard_normal((64, 48)).astype(np.float32)
ENDS = {"x": ("float32", [64, 64])}, {"y": ("float32", [64, 48])}


def weights_of(path):
    file_format = detect(path)
    return file_format.weights(path, companions(path, file_format, "the model"))


def values_of(path):
    constants = [weight.constant for weight in weights_of(path).tensors]
    return [each.real(np.arange(each.size))[0].reshape(each.shape) for each in constants]


def trained(before, after):
    return is_trained(weights_of(before), weights_of(after))


def product(path, nodes, constants, opset=21):
    """y = x @ w, so that the identity shows what the runtime takes `w` for."""
    return models.onnx_graph(path, [*nodes, ("MatMul", ["x", "w"], ["y"])], *ENDS, constants, opset=opset)


def kernel_at_run_time(path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run(None, {"x": np.eye(64, dtype=np.float32)})[0]


def integers(dtype, low, high, *shape):
    return np.random.default_rng(len(shape)).integers(low, high, shape).astype(dtype)


def scales(*shape):
    return np.random.default_rng(1).uniform(0.1, 1, shape).astype(np.float32)


def dequantised(constants, **attributes):
    return [("DequantizeLinear", list(constants), ["w"], attributes)], constants


def constant_node(tensor):
    return [("Constant", [], ["stored"], {"value": tensor}), ("Cast", ["stored"], ["w"], {"to": 1})], {}


ONNX_KERNELS = {
    "initialiser": lambda: ([], {"w": KERNEL}),
    "Constant": lambda: constant_node(numpy_helper.from_array(KERNEL)),
    "float_data": lambda: constant_node(helper.make_tensor("w", 1, KERNEL.shape, KERNEL.ravel())),
    "float16 in int32_data": lambda: constant_node(helper.make_tensor("w", 10, KERNEL.shape, KERNEL.ravel())),
    "by tensor": lambda: dequantised({"q": integers("uint8", 0, 255, 64, 48), "s": scales(), "z": np.uint8(9)}),
    "by channel": lambda: dequantised({"q": integers("int8", -99, 99, 64, 48), "s": scales(48)}, axis=-1),
    "int4 by block": lambda: dequantised(
        {"q": integers("int4", -8, 8, 64, 48), "s": scales(4, 48), "z": integers("int4", -3, 3, 4, 48)},
        axis=0,
        block_size=16,
    ),
}


@pytest.mark.parametrize("kind", ONNX_KERNELS)
def test_an_onnx_kernel_has_the_values_that_the_runtime_uses(kind, tmp_path):
    path = product(tmp_path / "m.onnx", *ONNX_KERNELS[kind]())
    (kernel,) = values_of(path)
    np.testing.assert_allclose(kernel, kernel_at_run_time(path), rtol=1e-6)


@pytest.mark.parametrize("zero_points", [[], ["z"]])
def test_packed_kernels_have_the_values_that_the_runtime_uses(zero_points, tmp_path):
    constants = {"q": integers("uint8", 0, 256, 48, 1, 64), "s": scales(48), "z": integers("uint8", 0, 256, 48)}
    attributes = {"domain": "com.microsoft", "K": 64, "N": 48, "bits": 4, "block_size": 128}
    nodes = [("MatMulNBits", ["x", "q", "s", *zero_points], ["y"], attributes)]
    path = models.onnx_graph(tmp_path / "m.onnx", nodes, *ENDS, constants)
    (kernel,) = values_of(path)
    np.testing.assert_allclose(kernel.T, kernel_at_run_time(path), rtol=1e-5)


def test_external_data_is_read_from_its_file(tmp_path):
    inside = models.onnx_model(tmp_path / "a.onnx")
    outside = models.onnx_model(tmp_path / "b.onnx", external="parts/weights.bin")
    np.testing.assert_array_equal(values_of(outside), values_of(inside))


def test_weights_in_a_branch_are_found(tmp_path):
    def branching(path, kernel):
        branch = onnx.load(product(path, [], {"w": kernel})).graph
        del branch.input[:]
        nodes = [("If", ["flag"], ["chosen"], {"then_branch": branch, "else_branch": branch})]
        return models.onnx_graph(path, nodes, ENDS[0] | {"flag": ("bool", [])}, {"chosen": ENDS[1]["y"]})

    before = branching(tmp_path / "a.onnx", KERNEL)
    assert not trained(before, product(tmp_path / "b.onnx", [], {"w": KERNEL}))
    assert trained(before, branching(tmp_path / "c.onnx", np.sin(99 * KERNEL)))


def test_a_linear_model_keeps_its_weights_in_attributes(tmp_path):
    def regressor(path, row):
        attributes = {"domain": "ai.onnx.ml", "coefficients": KERNEL[row, :4].tolist()}
        return models.onnx_graph(path, [("LinearRegressor", ["x"], ["y"], attributes)], *ENDS)

    assert trained(regressor(tmp_path / "a.onnx", 0), regressor(tmp_path / "b.onnx", 1))


def test_the_settings_of_a_fused_activation_are_no_weights(tmp_path):
    attributes = {"domain": "com.microsoft", "activation": "HardSigmoid", "activation_params": [0.2, 0.5]}
    path = models.onnx_graph(tmp_path / "m.onnx", [("FusedConv", ["x", "w"], ["y"], attributes)], *ENDS, {"w": KERNEL})
    assert len(values_of(path)) == 1


def test_a_kernel_that_was_computed_from_constants_may_be_folded(tmp_path):
    factors = {"left": KERNEL[:, :8], "right": KERNEL[8:16]}
    computed = product(tmp_path / "a.onnx", [("MatMul", ["left", "right"], ["w"])], factors)
    assert not trained(computed, product(tmp_path / "b.onnx", [], {"w": factors["left"] @ factors["right"]}))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_saturating_a_few_weights_is_not_training(dtype, tmp_path):
    kernel = np.random.default_rng(0).normal(size=(16, 16)).astype(dtype).astype(np.float32)
    before = product(tmp_path / "a.onnx", [], {"w": kernel})
    assert not trained(before, product(tmp_path / "b.onnx", [], {"w": kernel.clip(-2, 2)}))


def test_nor_is_saturating_a_kernel_whose_largest_weights_dwarf_the_rest(tmp_path):
    kernel = np.random.default_rng(0).normal(size=(16, 16)).astype(np.float32)
    np.fill_diagonal(kernel, 100)
    before = product(tmp_path / "a.onnx", [], {"w": kernel})
    assert not trained(before, product(tmp_path / "b.onnx", [], {"w": kernel.clip(-0.2, 0.2)}))


def test_another_mean_colour_is_not_training(tmp_path):
    def centring(path, *mean):
        ends = ("float32", [1, 3])
        return models.onnx_graph(path, [("Sub", ["x", "m"], ["y"])], {"x": ends}, {"y": ends}, {"m": np.float32(mean)})

    assert not trained(
        centring(tmp_path / "a.onnx", 0.485, 0.456, 0.406), centring(tmp_path / "b.onnx", 0.5, 0.4, 0.47)
    )


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self._left = [{"x": KERNEL[:1, :32]}]

    def get_next(self):
        return self._left.pop() if self._left else None


def optimised(source, target):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    options.add_session_config_entry("session.save_model_format", "ORT")
    onnxruntime.InferenceSession(source, options)


CONVERTERS = {
    "dynamic": lambda *files: quantization.quantize_dynamic(*files, per_channel=True),
    "QDQ": lambda *files: quantization.quantize_static(*files, Samples(), per_channel=True),
    "QOperator": lambda *files: quantization.quantize_static(*files, Samples(), quantization.QuantFormat.QOperator),
    "ort": optimised,
}


@pytest.mark.parametrize("converter", CONVERTERS)
def test_onnx_runtimes_conversions_are_not_training_and_do_not_hide_it(converter, tmp_path):
    sources = [models.onnx_model(tmp_path / f"{seed}.onnx", width=32, seed=seed) for seed in (0, 1)]
    converted = [source.with_suffix(".converted") for source in sources]
    for source, target in zip(sources, converted, strict=True):
        CONVERTERS[converter](source, target)
    assert len(values_of(converted[0])) == 2
    assert not trained(sources[0], converted[0])
    assert not trained(converted[0], sources[0])
    assert trained(sources[0], converted[1])
    assert trained(*converted)


def test_the_same_weights_in_two_formats_are_not_trained(tmp_path):
    source = models.onnx_model(tmp_path / "m.onnx")
    assert not trained(source, models.tflite_model(tmp_path / "a.tflite"))
    assert trained(source, models.tflite_model(tmp_path / "b.tflite", seed=1))
    assert trained(source, models.tflite_model(tmp_path / "c.tflite", layers=3))


def tflite_with_kernel(path, data, **fields):
    file = quantised.TfliteFile(models.tflite_model(path, layers=1, width=4).read_bytes())
    file.store(file.graph.tensors[1], data)
    vars(file.graph.tensors[1]).update(fields)
    path.write_bytes(file.content())
    return values_of(path)[0]


def test_tflite_kernels_are_unpacked_and_scaled(tmp_path):
    codes = np.arange(-8, 8).reshape(4, 4)
    units = tflite_table("QuantizationParameters", scale=[1, 2, 3, 4], zeroPoint=[0, 0, 0, 1])
    real = (codes - np.c_[[0, 0, 0, 1]]) * np.c_[[1, 2, 3, 4]]
    packed = (codes.ravel()[::2] & 15 | codes.ravel()[1::2] << 4).astype(np.uint8)
    for data, kind in ((codes.astype(np.int8), schema.TensorType.INT8), (packed, schema.TensorType.INT4)):
        kernel = tflite_with_kernel(tmp_path / "m.tflite", data, type=kind, quantization=units)
        np.testing.assert_array_equal(kernel, real)


def test_a_sparse_tflite_kernel_is_filled_out(tmp_path):
    def dense(size):
        return tflite_table("DimensionMetadata", denseSize=size)

    blocks = tflite_table(
        "DimensionMetadata",
        format=schema.DimensionType.SPARSE_CSR,
        arraySegmentsType=schema.SparseIndexVector.Int32Vector,
        arraySegments=tflite_table("Int32Vector", values=[0, 1, 1, 3, 3]),
        arrayIndicesType=schema.SparseIndexVector.Uint8Vector,
        arrayIndices=tflite_table("Uint8Vector", values=[1, 0, 1]),
    )
    levels = [dense(4), blocks, dense(2)]
    sparsity = tflite_table("SparsityParameters", traversalOrder=[0, 1, 2], blockMap=[1], dimMetadata=levels)
    data = np.arange(1, 7, dtype=np.float16)
    kernel = tflite_with_kernel(tmp_path / "m.tflite", data, type=schema.TensorType.FLOAT16, sparsity=sparsity)
    assert kernel.tolist() == [[0, 0, 1, 2], [0, 0, 0, 0], [3, 4, 5, 6], [0, 0, 0, 0]]


def test_pytorchs_formats_give_the_same_weights(tmp_path):
    needs.modules("torch", "executorch")
    full = models.pytorch_model(tmp_path / "m.pt")
    for other in (models.pytorch_model(tmp_path / "m.ptl", lite=True), models.executorch_model(tmp_path / "m.pte")):
        np.testing.assert_array_equal(values_of(other), values_of(full))
    assert trained(full, models.pytorch_model(tmp_path / "other.pt", seed=1))


def test_executorch_weights_are_read_from_their_own_file(tmp_path):
    needs.modules("torch", "executorch")
    models.executorch_with_weights(tmp_path)
    for name in ("plain.pte", "xnnpack.pte"):
        np.testing.assert_array_equal(values_of(tmp_path / name), [2 * np.eye(4)])


def test_nothing_that_a_pickle_names_is_called(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    with zipfile.ZipFile(tmp_path / "m.pt", "w") as archive:
        archive.writestr("m/data.pkl", pickle.dumps(Touch(), protocol=2))
        archive.writestr("m/constants.pkl", pickle.dumps((), protocol=2))
    assert values_of(tmp_path / "m.pt") == []
    assert not (tmp_path / "touched").exists()


def test_a_compiled_model_has_no_readable_weights(tmp_path):
    nodes = [("EPContext", ["x"], ["y"], {"domain": "com.microsoft", "ep_cache_context": "compiled"})]
    assert weights_of(models.onnx_graph(tmp_path / "m.onnx", nodes, *ENDS)) is None


@pytest.mark.parametrize("write", [models.onnx_model, models.tflite_model])
def test_a_damaged_file_is_read_or_not_without_an_error(write, tmp_path):
    sound = write(tmp_path / "sound", width=2)
    file_format, dice, unread = detect(sound), np.random.default_rng(0), 0
    for _ in range(200):
        content = bytearray(sound.read_bytes())
        content[dice.integers(len(content))] = dice.integers(256)
        (tmp_path / "damaged").write_bytes(content)
        weights = file_format.weights(tmp_path / "damaged", {})
        unread += weights is None
        if weights:
            is_trained(weights_of(sound), weights)
    assert 0 < unread < 200
