"""Public TFLite models, their quantised copies, and copies with a layer zeroed."""

import sys
import zipfile

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.support.models import tflite_table
from tests.support.phone.workshop import cached, run

Operator, Type = schema.BuiltinOperator, schema.TensorType
_SMALLEST_QUANTISED_WEIGHTS = 1024
_HYBRID_CONVOLUTION_VERSION = 5


def wheel_file(requirement, name):
    """The bytes of the file in a package's wheel whose path ends in `name`. Nothing is installed."""

    def download(folder):
        run(sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", "-d", folder, requirement)

    (wheel,) = cached("wheels", [requirement], download).glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        (path,) = [path for path in archive.namelist() if path.endswith(f"/{name}")]
        return archive.read(path)


def mediapipe_model(name):
    """One of Google's MediaPipe models (Apache 2.0), with float32 weights in place of its float16 ones."""
    file = TfliteFile(wheel_file("mediapipe==0.10.14", f"{name}.tflite"))
    for operator in file.operators(Operator.DEQUANTIZE):
        stored, widened = file.graph.tensors[operator.inputs[0]], file.graph.tensors[operator.outputs[0]]
        file.store(widened, file.weights(stored, np.float16).astype(np.float32))
        file.store(stored, np.zeros(0, np.float32))
        stored.type, stored.shape = Type.FLOAT32, [0]
        file.graph.operators.remove(operator)
    file.drop_unused_codes()
    return file.content()


def static_int8(content, samples):
    """Weights and activations in int8, calibrated on `samples`. The inputs and outputs stay floats."""
    from ai_edge_litert._pywrap_tensorflow_lite_calibration_wrapper import CalibrationWrapper

    quantiser = CalibrationWrapper(content, [], [])
    quantiser.Prepare()
    for sample in samples:
        quantiser.FeedTensor([sample])
    ends, activations, biases = np.dtype(np.float32).num, np.dtype(np.int8).num, np.dtype(np.int32).num
    return quantiser.QuantizeModel(ends, ends, True, activations, biases, False, False)


def dynamic_int8(content):
    """Convolutions' weights in int8, with a scale for each channel. The runtime quantises activations as it goes."""
    file = TfliteFile(content)
    for operator in file.operators(Operator.CONV_2D):
        kernel = file.graph.tensors[operator.inputs[1]]
        if kernel.type != Type.FLOAT32 or np.prod(kernel.shape) < _SMALLEST_QUANTISED_WEIGHTS:
            continue
        channels = file.weights(kernel, np.float32).reshape(kernel.shape[0], -1)
        scales = np.abs(channels).max(axis=1).clip(min=1e-9) / 127
        file.store(kernel, np.rint(channels / scales[:, np.newaxis]).astype(np.int8))
        kernel.type = Type.INT8
        kernel.quantization = tflite_table(
            "QuantizationParameters", scale=scales, zeroPoint=np.zeros(scales.size, np.int64)
        )
        file.model.operatorCodes[operator.opcodeIndex].version = _HYBRID_CONVOLUTION_VERSION
    return file.content()


def with_integer_outputs(content):
    file = TfliteFile(content)
    outputs = list(file.graph.outputs)
    for operator in file.operators(Operator.DEQUANTIZE):
        if operator.outputs[0] in outputs:
            outputs[outputs.index(operator.outputs[0])] = operator.inputs[0]
            file.graph.operators.remove(operator)
    file.graph.outputs = outputs
    return file.content()


def with_zeroed_layer(content, depth):
    """`depth` runs from 0, the first convolution, to 1, the last. Dense layers count where there is none."""
    file = TfliteFile(content)
    layers = file.operators(Operator.CONV_2D) or file.operators(Operator.FULLY_CONNECTED)
    kernel = file.graph.tensors[layers[round(depth * (len(layers) - 1))].inputs[1]]
    file.store(kernel, np.zeros_like(file.weights(kernel, np.uint8)))
    return file.content()


class TfliteFile:
    """A model's main graph, open for editing."""

    def __init__(self, content):
        self.model = schema.ModelT.InitFromPackedBuf(content)
        self.graph = self.model.subgraphs[0]

    def operators(self, builtin):
        codes = [max(code.builtinCode, code.deprecatedBuiltinCode) for code in self.model.operatorCodes]
        return [operator for operator in self.graph.operators if codes[operator.opcodeIndex] == builtin]

    def weights(self, tensor, dtype):
        return self.model.buffers[tensor.buffer].data.view(dtype)

    def store(self, tensor, array):
        """In a buffer of its own, because tensors may share one."""
        tensor.buffer = len(self.model.buffers)
        self.model.buffers.append(tflite_table("Buffer", data=np.frombuffer(array.tobytes(), np.uint8)))

    def drop_unused_codes(self):
        """The quantiser refuses a code that it does not know, even if no operator has it."""
        used = sorted({operator.opcodeIndex for operator in self.graph.operators})
        self.model.operatorCodes = [self.model.operatorCodes[index] for index in used]
        for operator in self.graph.operators:
            operator.opcodeIndex = used.index(operator.opcodeIndex)

    def content(self):
        used = {tensor.buffer for graph in self.model.subgraphs for tensor in graph.tensors}
        used |= {entry.buffer for entry in self.model.metadata or ()}
        for index, buffer in enumerate(self.model.buffers):
            if index not in used:
                buffer.data = None
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())
