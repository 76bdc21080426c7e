"""Chains of convolutions with a known slow operator, for ONNX and TFLite."""

import numpy as np

from tests.support import models

CHANNELS = 16
SIZE = 48
EVEN = {"first": 3, "second": 3, "third": 3}
"""Each convolution's name, with the width of its kernel."""
WIDENED = EVEN | {"second": 7}
INSERTED = {"first": 3, "planted": 7, "second": 3, "third": 3}


def _kernel(width):
    values = np.random.default_rng(width).normal(size=(CHANNELS, CHANNELS, width, width))
    return (values / (width * CHANNELS**0.5)).astype(np.float32)


def onnx_chain(path, layers, *, named=True):
    """A Conv and a Relu for each layer. Without names, a layer's Conv has an output of the layer's name."""
    nodes, weights, last = [], {}, "x"
    for number, (name, width) in enumerate(layers.items(), 1):
        convolved = f"{name}_out" if named else name
        activated = "y" if number == len(layers) else f"{name}_relu"
        options = {"pads": [width // 2] * 4} | ({"name": name} if named else {})
        nodes += [("Conv", [last, f"{name}_w"], [convolved], options), ("Relu", [convolved], [activated])]
        weights[f"{name}_w"], last = _kernel(width), activated
    image = ("float32", [1, CHANNELS, SIZE, SIZE])
    return models.onnx_graph(path, nodes, {"x": image}, {"y": image}, weights)


def tflite_chain(path, layers, *, open_size=False):
    """A CONV_2D for each layer, whose output has the layer's name."""
    from ai_edge_litert import schema_py_generated as schema

    table = models.tflite_table
    image = {"shape": [1, SIZE, SIZE, CHANNELS]}
    if open_size:
        image = {"shape": [1, 1, 1, CHANNELS], "shapeSignature": [1, -1, -1, CHANNELS]}
    buffers, tensors, operators = [table("Buffer")], [table("Tensor", name="x", **image)], []
    for name, width in layers.items():
        inputs = [len(tensors) - 1]
        for constant in (_kernel(width).transpose(0, 2, 3, 1), np.zeros(CHANNELS, np.float32)):
            inputs.append(len(tensors))
            tensors.append(table("Tensor", name=f"c{len(tensors)}", shape=list(constant.shape), buffer=len(buffers)))
            buffers.append(table("Buffer", data=constant.flatten().view(np.uint8)))
        options = {
            "builtinOptionsType": schema.BuiltinOptions.Conv2DOptions,
            "builtinOptions": table("Conv2DOptions", strideW=1, strideH=1),
        }
        operators.append(table("Operator", inputs=inputs, outputs=[len(tensors)], **options))
        tensors.append(table("Tensor", name=name, **image))
    graph = table("SubGraph", tensors=tensors, inputs=[0], outputs=[len(tensors) - 1], operators=operators)
    return models._save_tflite(path, "CONV_2D", graph, buffers, [])
