"""The sound and the broken changes that weights_variants.py makes to any model.

Each takes a model's bytes and its samples, and returns other bytes. It raises `Inapplicable` if the model lacks the
parts that it changes.
"""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnxruntime import quantization

from tests.support import quantised
from tests.support.quantised import Operator, TfliteFile, Type


class Inapplicable(Exception):
    pass


def dice():
    return np.random.default_rng(0)


def middle(items):
    if not items:
        raise Inapplicable
    return items[len(items) // 2]


class OnnxFile:
    def __init__(self, content):
        self.model = onnx.ModelProto.FromString(content)
        self.graph = self.model.graph
        self.tensors = {tensor.name: tensor for tensor in self.graph.initializer}

    def kernels(self):
        """Lists each layer's kernel, with the axis of its output channels."""
        found = []
        for node in self.graph.node:
            if node.op_type in ("Conv", "Gemm", "MatMul") and node.input[1] in self.tensors:
                found.append((self.tensors[node.input[1]], int(node.op_type == "MatMul")))
        return found

    def read(self, tensor):
        return numpy_helper.to_array(tensor)

    def write(self, tensor, array):
        tensor.CopyFrom(numpy_helper.from_array(array.astype(self.read(tensor).dtype), tensor.name))

    def content(self):
        return self.model.SerializeToString()


class Tflite(TfliteFile):
    def kernels(self):
        layers = self.operators(Operator.CONV_2D) + self.operators(Operator.FULLY_CONNECTED)
        return [(self.graph.tensors[layer.inputs[1]], 0) for layer in layers]

    def read(self, tensor):
        return self.weights(tensor, np.int8 if tensor.type == Type.INT8 else np.float32).reshape(tensor.shape)

    def write(self, tensor, array):
        self.store(tensor, array.astype(self.read(tensor).dtype))


def opened(content):
    return Tflite(content) if content[4:8] == b"TFL3" else OnnxFile(content)


def of_kernel(choose, change):
    """Makes an edit that calls `change(channels)` on the kernel that `choose(file)` returns."""

    def edit(content, samples):
        file = opened(content)
        tensor, axis = choose(file)
        file.write(tensor, np.moveaxis(change(np.moveaxis(file.read(tensor), axis, 0)), 0, axis))
        return file.content()

    return edit


def inner_kernel(file):
    return middle(file.kernels())


def last_kernel(file):
    return [(tensor, axis) for tensor, axis in file.kernels() if file.read(tensor).shape[axis] > 1][-1]


def square_kernel(file):
    shapes = [(kernel, np.squeeze(file.read(kernel[0])).shape) for kernel in file.kernels()]
    return middle([kernel for kernel, shape in shapes if len(shape) == 2 and shape[0] == shape[1]])


def noise_like(array, share):
    return share * array.std() * dice().standard_normal(array.shape)


def with_low_rank_update(channels):
    update = dice().standard_normal((len(channels), 2)) @ dice().standard_normal((2, channels[0].size))
    return channels + 0.02 * channels.std() * update.reshape(channels.shape)


def with_every_channel_moved(channels):
    order = dice().permutation(len(channels))
    moved = np.empty_like(channels)
    moved[order] = channels[np.roll(order, 1)]
    return moved


def nudged(content, samples):
    """Stands in for a light fine-tune, in a format that cannot be trained here."""
    file = opened(content)
    for tensor, _ in file.kernels():
        file.write(tensor, file.read(tensor) + noise_like(file.read(tensor), 0.005))
    return file.content()


new_head = of_kernel(last_kernel, lambda channels: noise_like(channels, 1))
low_rank = of_kernel(inner_kernel, with_low_rank_update)
shuffled = of_kernel(last_kernel, with_every_channel_moved)
zeroed = of_kernel(inner_kernel, np.zeros_like)
doubled = of_kernel(inner_kernel, lambda channels: 2 * channels)
transposed = of_kernel(square_kernel, lambda channels: np.squeeze(channels).T.reshape(channels.shape))
wrong_layout = of_kernel(lambda file: file.kernels()[0], lambda channels: channels.T.reshape(channels.shape))


def through_files(convert):
    def edit(content, samples):
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder, "source.onnx"), Path(folder, "target.onnx")
            source.write_bytes(content)
            convert(source, target, samples)
            return target.read_bytes()

    return edit


@through_files
def onnx_optimised(source, target, samples):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self._left = [dict(zip(samples, values, strict=True)) for values in zip(*samples.values(), strict=True)]

    def get_next(self):
        return self._left.pop() if self._left else None


@through_files
def onnx_int8(source, target, samples):
    """As ONNX Runtime advises: static for a convolutional network, and dynamic for a transformer."""
    model = onnx.load(source)
    if sum(node.op_type == "Conv" for node in model.graph.node) < 5:
        quantization.quantize_dynamic(source, target, ["MatMul", "Gather"], per_channel=True, reduce_range=True)
        return
    if model.opset_import[0].version < 13:
        onnx.save(onnx.version_converter.convert_version(model, 13), source)
    layers = ["Conv", "Gemm", "MatMul"]
    quantization.quantize_static(source, target, Calibration(samples), op_types_to_quantize=layers, per_channel=True)


def onnx_int4(content, samples):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    file = OnnxFile(content)
    middle([axis for _, axis in file.kernels() if axis])
    quantiser = MatMulNBitsQuantizer(file.model, block_size=32, is_symmetric=False)
    quantiser.process()
    return quantiser.model.model.SerializeToString()


def onnx_fp16(content, samples):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    file = OnnxFile(content)
    if any(attribute.s == b"cubic" for node in file.graph.node for attribute in node.attribute):
        raise Inapplicable  # ONNX Runtime cannot run the converter's result.
    return convert_float_to_float16(file.model, keep_io_types=True).SerializeToString()


def onnx_other_activation(content, samples):
    file = OnnxFile(content)
    node = middle([node for node in file.graph.node if node.op_type in ("Relu", "Erf", "HardSigmoid")])
    node.op_type = {"Relu": "Elu", "Erf": "Softsign", "HardSigmoid": "Sigmoid"}[node.op_type]
    del node.attribute[:]
    return file.content()


def onnx_wrong_scale(content, samples):
    """Gives each channel of some quantised kernels the scale of another."""
    file = OnnxFile(content)
    scales = [tensor for name, tensor in file.tensors.items() if name.endswith(("_scale", "_scales")) and tensor.dims]
    for tensor in scales[1::3]:
        file.write(tensor, 2 * np.flip(file.read(tensor)))
    return file.content()


def tflite_int8(content, samples):
    return quantised.static_int8(content, samples["0"])


def tflite_dynamic_int8(content, samples):
    return quantised.dynamic_int8(content)


def tflite_other_activation(content, samples):
    """Adds a ReLU to a convolution that had none."""
    file = Tflite(content)
    plain = [layer for layer in file.operators(Operator.CONV_2D) if not layer.builtinOptions.fusedActivationFunction]
    middle(plain).builtinOptions.fusedActivationFunction = 1
    return file.content()


def tflite_swapped_outputs(content, samples):
    file = Tflite(content)
    outputs = [file.graph.tensors[index] for index in file.graph.outputs]
    pairs = [(a, b) for a in outputs for b in outputs if a is not b and list(a.shape) == list(b.shape)]
    first, second = middle(pairs)
    first.name, second.name = second.name, first.name
    return file.content()


def tflite_wrong_scale(content, samples):
    file = Tflite(content)
    for layer in file.operators(Operator.CONV_2D)[1::3]:
        for tensor in (file.graph.tensors[index] for index in layer.inputs[1:]):
            tensor.quantization.scale = 2 * np.flip(tensor.quantization.scale)
    return file.content()
