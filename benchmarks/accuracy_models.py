"""The quantised models of accuracy_defaults.py, made from public ones.

They are Google's MediaPipe models, PaddleOCR's as RapidOCR ships them, timm's ResNet-18, and Xenova's export of
all-MiniLM-L6-v2. The photos are scikit-image's.
"""

import io
import itertools
import json
import logging
import shutil
import struct
from pathlib import Path

import numpy as np
import onnx
from flatbuffers import flexbuffers
from huggingface_hub import hf_hub_download
from onnx import numpy_helper
from onnxruntime import quantization
from PIL import Image

from tests.support import models, quantised
from tests.support.models import tflite_table
from tests.support.quantised import Operator, TfliteFile, Type, wheel_file

PHOTOS = ("astronaut.png", "coffee.png", "chelsea.png", "page.png", "text.png", "rocket.jpg")


def tuning_set(folder):
    """Writes the files, and returns their [[models]] tables."""
    face = photos(128, 128, darkest=-1)
    blazeface = both_ways(folder, "blazeface", "face_detection_short_range", face)
    hand = both_ways(folder, "hand", "hand_landmark_lite", photos(224, 224))
    mesh = photos(192, 192)
    facemesh = both_ways(folder, "facemesh", "face_landmark", mesh)
    iris = both_ways(folder, "iris", "iris_landmark", photos(64, 64))
    ssd = [derived(path, "blazeface", "nms", with_suppression) for path in blazeface]
    raw = [derived(path, "-int8", "_raw-int8", quantised.with_integer_outputs) for path in (blazeface[0], hand[0])]

    tables = [{"file": path.name} for path in (*blazeface, *hand, *facemesh, *iris, *ssd, *raw)]
    for paths, photo in ((blazeface + ssd, face[0]), (facemesh, mesh[0])):
        for path in paths:
            np.save(path.with_suffix(".npy"), photo)
            inputs = {"0": {"file": f"{path.stem}.npy"}}
            tables.append({"file": path.name, "name": f"{path.stem}-photo", "inputs": inputs})
    return tables + onnx_tuning_set(folder)


def held_out_set(folder):
    paths = [
        *both_ways(folder, "palm", "palm_detection_lite", photos(192, 192)),
        *both_ways(folder, "recrop", "hand_recrop", photos(256, 256)),
        *both_ways(folder, "pose", "pose_landmark_full", photos(256, 256)),
    ]
    return [{"file": path.name} for path in paths]


def photos(height, width, darkest=0):
    """Each is [1, height, width, 3], with values from `darkest` to 1."""
    batches = []
    for name in PHOTOS:
        image = Image.open(io.BytesIO(wheel_file("scikit-image==0.26.0", f"data/{name}")))
        pixels = np.asarray(image.convert("RGB").resize((width, height)), np.float32) / 255
        batches.append(pixels[np.newaxis] * (1 - darkest) + darkest)
    return batches


def both_ways(folder, name, mediapipe_name, samples):
    original = quantised.mediapipe_model(mediapipe_name)
    static, dynamic = folder / f"{name}-int8.tflite", folder / f"{name}-dyn8.tflite"
    static.write_bytes(quantised.static_int8(original, samples))
    dynamic.write_bytes(quantised.dynamic_int8(original))
    return [static, dynamic]


def derived(path, old, new, change):
    changed = path.with_name(path.name.replace(old, new))
    changed.write_bytes(change(path.read_bytes()))
    return changed


def with_suppression(blazeface):
    """Ends the detector as SSD models end, in the operator that keeps the ten best boxes."""
    file = TfliteFile(blazeface)
    graph, codes = file.graph, file.model.operatorCodes

    def variable(name, *shape):
        graph.tensors.append(tflite_table("Tensor", name=name, shape=shape))
        return len(graph.tensors) - 1

    def constant(name, array, tensor_type):
        index = variable(name, *array.shape)
        graph.tensors[index].type = tensor_type
        file.store(graph.tensors[index], array)
        return index

    def append(code, inputs, outputs, custom=None, **fields):
        codes.append(tflite_table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code, customCode=custom))
        graph.operators.append(
            tflite_table("Operator", opcodeIndex=len(codes) - 1, inputs=inputs, outputs=outputs, **fields)
        )

    anchors = []
    for grid, per_cell in ((16, 2), (8, 6)):
        centres = (np.arange(grid) + 0.5) / grid
        anchors += [(y, x, 1, 1) for y, x, _ in itertools.product(centres, centres, range(per_cell))]
    regressions, logits = graph.outputs
    offsets, chances = variable("offsets", 1, len(anchors), 4), variable("chances", 1, len(anchors), 1)
    start = constant("start", np.int32([0, 0, 0]), Type.INT32)
    extent = constant("extent", np.int32([1, len(anchors), 4]), Type.INT32)
    append(Operator.SLICE, [regressions, start, extent], [offsets])
    append(Operator.LOGISTIC, [logits], [chances])

    settings = {f"{axis}_scale": 128.0 for axis in "yxhw"} | {
        "num_classes": 1,
        "max_detections": 10,
        "max_classes_per_detection": 1,
        "nms_score_threshold": 1e-8,
        "nms_iou_threshold": 0.8,
    }
    inputs = [offsets, chances, constant("anchors", np.float32(anchors), Type.FLOAT32)]
    graph.outputs = [variable("boxes", 1, 10, 4), variable("classes", 1, 10), variable("scores", 1, 10)]
    graph.outputs.append(variable("count", 1))
    options = list(flexbuffers.Dumps(settings))
    append(Operator.CUSTOM, inputs, graph.outputs, "TFLite_Detection_PostProcess", customOptions=options)
    return file.content()


def onnx_tuning_set(folder):
    logging.disable(logging.WARNING)  # The quantiser advises at length.
    shutil.copyfile(
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"), folder / "minilm-dyn8.onnx"
    )
    resnet = resnet18(folder / "resnet18.onnx")
    reader = paddle_model(folder / "ocrrec.onnx", "ch_PP-OCRv4_rec_infer")
    orientation = paddle_model(folder / "ocrcls.onnx", "ch_ppocr_mobile_v2.0_cls_infer")
    return [
        {"file": "minilm-dyn8.onnx", "inputs": {"input_ids": {"shape": [1, 16]}}},
        {"file": onnx_static(resnet, [2 * photo for photo in photos(96, 96, darkest=-1)])},
        {"file": onnx_dynamic(resnet)},
        {"file": onnx_dynamic(reader), "inputs": {"x": {"shape": [1, 3, 48, 64]}}},
        {"file": onnx_static(orientation, photos(48, 192, darkest=-1)), "inputs": {"x": {"shape": [1, 3, 48, 192]}}},
    ]


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self._left = [{"x": np.moveaxis(sample, 3, 1).copy()} for sample in samples]

    def get_next(self):
        return self._left.pop(0) if self._left else None


def onnx_static(path, samples):
    target = path.with_stem(f"{path.stem}-int8")
    quantization.quantize_static(path, target, Calibration(samples))
    return target.name


def onnx_dynamic(path):
    target = path.with_stem(f"{path.stem}-dyn8")
    quantization.quantize_dynamic(path, target, weight_type=quantization.QuantType.QUInt8)
    return target.name


def paddle_model(path, name):
    """Its weights are moved from Constant nodes to initializers, where the quantiser looks for them."""
    model = onnx.ModelProto.FromString(wheel_file("rapidocr-onnxruntime==1.4.4", f"{name}.onnx"))
    for node in list(model.graph.node):
        if node.op_type == "Constant":
            values = numpy_helper.to_array(node.attribute[0].t)
            model.graph.initializer.append(numpy_helper.from_array(values, node.output[0]))
            model.graph.node.remove(node)
    onnx.save(model, path)
    return path


def read_safetensors(path):
    """Its float32 tensors, by name."""
    with Path(path).open("rb") as file:
        (header_bytes,) = struct.unpack("<Q", file.read(8))
        header, data = json.loads(file.read(header_bytes)), file.read()
    return {
        name: np.frombuffer(data[slice(*entry["data_offsets"])], np.float32).reshape(entry["shape"])
        for name, entry in header.items()
        if entry.get("dtype") == "F32"
    }


def resnet18(path):
    """On 96 x 96 pixels, with its batch norms folded in. It gives the logits and the five best classes."""
    trained = read_safetensors(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    constants = {"dense": trained["fc.weight"], "dense_bias": trained["fc.bias"], "five": np.int64([5])}
    nodes = []

    def apply(operator, inputs, **attributes):
        output = f"{operator}{len(nodes)}"
        nodes.append((operator, inputs, [output], attributes | {"name": f"{output}_node"}))
        return output

    def convolve(source, layer, norm, stride=1):
        scale = trained[f"{norm}.weight"] / np.sqrt(trained[f"{norm}.running_var"] + 1e-5)
        constants[layer] = trained[f"{layer}.weight"] * scale.reshape(-1, 1, 1, 1)
        constants[norm] = trained[f"{norm}.bias"] - trained[f"{norm}.running_mean"] * scale
        margin = constants[layer].shape[2] // 2
        return apply("Conv", [source, layer, norm], strides=[stride, stride], pads=4 * [margin])

    stem = apply("Relu", [convolve("x", "conv1", "bn1", stride=2)])
    features = apply("MaxPool", [stem], kernel_shape=[3, 3], strides=[2, 2], pads=4 * [1])
    for stage, position in itertools.product((1, 2, 3, 4), (0, 1)):
        block, halves = f"layer{stage}.{position}", stage > 1 and position == 0
        inner = apply("Relu", [convolve(features, f"{block}.conv1", f"{block}.bn1", stride=2 if halves else 1)])
        residual = convolve(inner, f"{block}.conv2", f"{block}.bn2")
        if halves:
            features = convolve(features, f"{block}.downsample.0", f"{block}.downsample.1", stride=2)
        features = apply("Relu", [apply("Add", [residual, features])])
    embedding = apply("Flatten", [apply("GlobalAveragePool", [features])])
    nodes.append(("Gemm", [embedding, "dense", "dense_bias"], ["logits"], {"transB": 1, "name": "classify"}))
    nodes.append(("TopK", ["logits", "five"], ["best_logits", "classes"], {"name": "rank"}))
    outputs = {"logits": ("float32", [1, 1000]), "classes": ("int64", [1, 5])}
    return models.onnx_graph(path, nodes, {"x": ("float32", [1, 3, 96, 96])}, outputs, constants)


def with_zeroed_layer(path, depth):
    """The file's bytes, with the weights at `depth`, from 0 to 1, standing for zero."""
    if path.suffix == ".tflite":
        return quantised.with_zeroed_layer(path.read_bytes(), depth)
    model = onnx.load(path)
    matrices = {each.name: each for each in model.graph.initializer if len(each.dims) > 1 and np.prod(each.dims) >= 256}
    layers = [matrices[name] for node in model.graph.node for name in node.input if name in matrices]
    layer = layers[round(depth * (len(layers) - 1))]
    weights = numpy_helper.to_array(layer)
    zero_point = np.median(weights) if weights.dtype == np.uint8 else 0
    layer.CopyFrom(numpy_helper.from_array(np.full_like(weights, zero_point), layer.name))
    return model.SerializeToString()
