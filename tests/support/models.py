"""Small, real models for tests. Each function writes one to `path` and returns the path.

Unless it says otherwise, a model has one float32 input `x` and one output `y`, and the same arguments give the same
weights.
"""

import hashlib
import json
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np

from dgcloud import atomic
from dgcloud.cache import cache_folder


def _weights(seed, *shape):
    return (np.random.default_rng(seed).standard_normal(shape) / np.sqrt(shape[-1])).astype(np.float32)


def onnx_graph(path, nodes, inputs, outputs, constants=None, *, opset=17, **save_options):
    """Any graph. `nodes` are (operator, inputs, outputs[, attributes]); tensors are {name: (dtype, shape)}."""
    import ml_dtypes  # noqa: F401  Teaches numpy the name bfloat16.
    import onnx
    from onnx import helper, numpy_helper

    def declared(tensors):
        return [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(np.dtype(object if dtype == "string" else dtype)), shape
            )
            for name, (dtype, shape) in tensors.items()
        ]

    graph = helper.make_graph(
        [helper.make_node(*node[:3], **(node[3] if len(node) > 3 else {})) for node in nodes],
        "test",
        declared(inputs),
        declared(outputs),
        [numpy_helper.from_array(value, name) for name, value in (constants or {}).items()],
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", opset)])
    onnx.save(model, str(path), format="protobuf", **save_options)
    return path


def onnx_model(path, *, layers=2, width=16, rows=1, seed=0, external=None, scale=1, dtype="float32"):
    """`layers` of MatMul and Tanh on [rows, width], so the work is proportional to `layers`.

    `rows=64, width=128, layers=20` takes about a millisecond. `rows` may be a name, for an open dimension, and
    `external` names a file for the weights, and `scale` multiplies them.
    """
    names = ["x", *(f"h{layer}" for layer in range(1, layers)), "y"]
    nodes = []
    for layer in range(layers):
        nodes += [("MatMul", [names[layer], f"w{layer}"], [f"m{layer}"]), ("Tanh", [f"m{layer}"], [names[layer + 1]])]
    weights = {f"w{layer}": (scale * _weights([seed, layer], width, width)).astype(dtype) for layer in range(layers)}
    options = {}
    if external:
        (path.parent / external).parent.mkdir(parents=True, exist_ok=True)
        (path.parent / external).unlink(missing_ok=True)
        options = {"save_as_external_data": True, "location": external, "size_threshold": 0}
    tensor = (dtype, [rows, width])
    return onnx_graph(path, nodes, {"x": tensor}, {"y": tensor}, weights, **options)


def endless_onnx(path):
    """Takes what `onnx_model` takes, and never returns."""
    from onnx import TensorProto, helper

    def declared(**types):
        return [helper.make_tensor_value_info(name, dtype, None) for name, dtype in types.items()]

    nodes = [helper.make_node("Identity", ["go"], ["go_on"]), helper.make_node("Tanh", ["before"], ["after"])]
    inputs = declared(go=TensorProto.BOOL, before=TensorProto.FLOAT)
    inputs[0].type.tensor_type.shape.SetInParent()
    turn = helper.make_tensor_value_info("turn", TensorProto.INT64, [])
    body = helper.make_graph(nodes, "body", [turn, *inputs], declared(go_on=TensorProto.BOOL, after=TensorProto.FLOAT))
    tensor = ("float32", [1, 16])
    constants = {"turns": np.array(2**62), "always": np.array(True)}
    loop = ("Loop", ["turns", "always", "x"], ["y"], {"body": body})
    return onnx_graph(path, [loop], {"x": tensor}, {"y": tensor}, constants)


def onnx_identity(path, dtype="float32", shape=(1, 4)):
    return onnx_graph(path, [("Identity", ["x"], ["y"])], {"x": (dtype, shape)}, {"y": (dtype, shape)})


def tflite_table(kind, **fields):
    from ai_edge_litert import schema_py_generated as schema

    table = getattr(schema, f"{kind}T")()
    vars(table).update(fields)
    return table


def _save_tflite(path, operator, graph, buffers, signatures):
    return save_tflite_model(path, [operator], [graph], buffers, signatures)


def save_tflite_model(path, operators, graphs, buffers, signatures):
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    numbers = [getattr(schema.BuiltinOperator, operator) for operator in operators]
    codes = [tflite_table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127)) for code in numbers]
    model = tflite_table(
        "Model", version=3, operatorCodes=codes, subgraphs=graphs, buffers=buffers, signatureDefs=signatures
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return path


def tflite_difference(path, order=("b", "a")):
    """y = a - b on [1], with the main graph's inputs in `order`, and the signature `serve`."""
    names = ["a", "b", "y"]
    tensors = [tflite_table("Tensor", name=f"serve_{name}:0", shape=[1]) for name in names]
    a, b, y = (tflite_table("TensorMap", name=name, tensorIndex=index) for index, name in enumerate(names))
    operator = tflite_table("Operator", inputs=[0, 1], outputs=[2])
    graph = tflite_table(
        "SubGraph", tensors=tensors, inputs=[*map(names.index, order)], outputs=[2], operators=[operator]
    )
    signature = tflite_table("SignatureDef", signatureKey="serve", inputs=[a, b], outputs=[y])
    return _save_tflite(path, "SUB", graph, [tflite_table("Buffer")], [signature])


def tflite_operator(path, operator):
    """One built-in operator that takes no options, from [1, 8] to the same."""
    tensors = [tflite_table("Tensor", name=name, shape=[1, 8]) for name in "xy"]
    operators = [tflite_table("Operator", inputs=[0], outputs=[1])]
    graph = tflite_table("SubGraph", tensors=tensors, inputs=[0], outputs=[1], operators=operators)
    return _save_tflite(path, operator, graph, [tflite_table("Buffer")], [])


def tflite_convolutions(path, *, layers, size=32, kernel=None):
    """`layers` of 3x3 CONV_2D on an image, which a GPU delegate takes whole."""
    from ai_edge_litert import schema_py_generated as schema

    kernel = _weights(0, 32, 3, 3, 32) / 3 if kernel is None else kernel
    image, constants = [1, size, size, len(kernel)], [kernel, np.zeros(len(kernel), np.float32)]
    buffers = [
        tflite_table("Buffer"),
        *(tflite_table("Buffer", data=each.reshape(-1).view(np.uint8)) for each in constants),
    ]
    tensors = [
        tflite_table("Tensor", name=f"c{n}", shape=list(each.shape), buffer=n + 1) for n, each in enumerate(constants)
    ]
    tensors += [
        tflite_table("Tensor", name=name, shape=image) for name in ("x", *(f"h{n}" for n in range(1, layers)), "y")
    ]
    options = {
        "builtinOptionsType": schema.BuiltinOptions.Conv2DOptions,
        "builtinOptions": tflite_table("Conv2DOptions", strideW=1, strideH=1),
    }
    operators = [tflite_table("Operator", inputs=[n + 2, 0, 1], outputs=[n + 3], **options) for n in range(layers)]
    graph = tflite_table("SubGraph", tensors=tensors, inputs=[2], outputs=[layers + 2], operators=operators)
    return _save_tflite(path, "CONV_2D", graph, buffers, [])


def tflite_int8(path, *, inputs=(0.01, 0), weights=0.002, outputs=(0.04, 0)):
    """One FULLY_CONNECTED on [8, 64], with int8 at both ends. `inputs` and `outputs` are (scale, zero point)."""
    from ai_edge_litert import schema_py_generated as schema

    def tensor(name, shape, scale, zero_point, buffer=0):
        units = tflite_table("QuantizationParameters", scale=[scale], zeroPoint=[zero_point])
        return tflite_table(
            "Tensor", name=name, shape=shape, type=schema.TensorType.INT8, buffer=buffer, quantization=units
        )

    values = np.random.default_rng(0).integers(-127, 127, 64 * 64).astype(np.int8)
    tensors = [tensor("x", [8, 64], *inputs), tensor("w", [64, 64], weights, 0, 1), tensor("y", [8, 64], *outputs)]
    operator = tflite_table(
        "Operator",
        inputs=[0, 1, -1],
        outputs=[2],
        builtinOptionsType=schema.BuiltinOptions.FullyConnectedOptions,
        builtinOptions=tflite_table("FullyConnectedOptions"),
    )
    graph = tflite_table("SubGraph", tensors=tensors, inputs=[0], outputs=[2], operators=[operator])
    buffers = [tflite_table("Buffer"), tflite_table("Buffer", data=values.view(np.uint8))]
    return _save_tflite(path, "FULLY_CONNECTED", graph, buffers, [])


def tflite_model(path, *, layers=2, width=16, rows=1, seed=0, signature=None):
    """`layers` of FULLY_CONNECTED with ReLU on [rows, width]. A `signature` calls the two ends `input` and `output`."""
    from ai_edge_litert import schema_py_generated as schema

    buffers, tensors, operators = [tflite_table("Buffer")], [], []

    def tensor(name, shape, data=None):
        buffers.append(tflite_table("Buffer", data=None if data is None else data.reshape(-1).view(np.uint8)))
        tensors.append(
            tflite_table("Tensor", name=name, shape=shape, type=schema.TensorType.FLOAT32, buffer=len(buffers) - 1)
        )
        return len(tensors) - 1

    first = last = tensor("x", [rows, width])
    for layer in range(layers):
        weights = tensor(f"w{layer}", [width, width], _weights([seed, layer], width, width))
        bias = tensor(f"b{layer}", [width], np.full(width, 0.1, np.float32))
        inputs, last = [last, weights, bias], tensor("y" if layer == layers - 1 else f"h{layer}", [rows, width])
        operators.append(
            tflite_table(
                "Operator",
                inputs=inputs,
                outputs=[last],
                builtinOptionsType=schema.BuiltinOptions.FullyConnectedOptions,
                builtinOptions=tflite_table(
                    "FullyConnectedOptions", fusedActivationFunction=schema.ActivationFunctionType.RELU
                ),
            )
        )
    graph = tflite_table("SubGraph", tensors=tensors, inputs=[first], outputs=[last], operators=operators)
    inputs = [tflite_table("TensorMap", name="input", tensorIndex=first)]
    outputs = [tflite_table("TensorMap", name="output", tensorIndex=last)]
    signatures = (
        [tflite_table("SignatureDef", signatureKey=signature, inputs=inputs, outputs=outputs)] if signature else None
    )
    return _save_tflite(path, "FULLY_CONNECTED", graph, buffers, signatures)


def _exported(path, maker, **options):
    """Runs a maker of torch_models.py in a child, once: torch is slow to import, and may clash with other runtimes."""
    script = Path(__file__).with_name("torch_models.py")
    arguments = [maker, json.dumps(options)]
    key = hashlib.sha256(script.read_bytes() + repr([version("torch"), arguments]).encode()).hexdigest()
    kept = cache_folder() / "test-models" / key
    if kept.exists():
        path.write_bytes(kept.read_bytes())
    else:
        subprocess.run([sys.executable, "-P", "-W", "ignore", script, path, *arguments], check=True)
        atomic.write(kept, path.read_bytes())
    return path


def pytorch_model(path, *, lite=False, layers=2, width=16, seed=0):
    """Traced TorchScript, which states no shapes: give `x` the shape [1, width]."""
    return _exported(path, "traced", lite=lite, layers=layers, width=width, seed=seed)


def pytorch_trainer(path, *, lite=False):
    """TorchScript with a method `train_step(data: Tensor, learning_rate: float)`, which returns their product."""
    return _exported(path, "trainer", lite=lite)


def torch_accumulator(path, *, executorch=False):
    """Takes [1, 3], and gives the sum of all its inputs so far."""
    return _exported(path, "executorch_accumulator" if executorch else "accumulator")


def tflite_recurrent(path, memory=2.0):
    """An RNN on [1, 3] that gives its input plus `memory` times its last output."""
    weights = [np.eye(3, dtype="f4"), memory * np.eye(3, dtype="f4"), np.zeros(3, "f4")]
    tensors = [tflite_table("Tensor", name="x", shape=[1, 3])]
    for buffer, weight in enumerate(weights, 1):
        tensors.append(tflite_table("Tensor", name=f"w{buffer}", shape=list(weight.shape), buffer=buffer))
    tensors.append(tflite_table("Tensor", name="state", shape=[1, 3], isVariable=True))
    tensors.append(tflite_table("Tensor", name="y", shape=[1, 3]))
    operator = tflite_table("Operator", inputs=[0, 1, 2, 3, 4], outputs=[5])
    graph = tflite_table("SubGraph", tensors=tensors, inputs=[0], outputs=[5], operators=[operator])
    buffers = [tflite_table("Buffer"), *(tflite_table("Buffer", data=each.ravel().view("u1")) for each in weights)]
    return _save_tflite(path, "RNN", graph, buffers, [])


def executorch_model(path, *, layers=2, width=16, seed=0):
    """Takes [1, width]."""
    return _exported(path, "executorch", layers=layers, width=width, seed=seed)


def executorch_with_scalars(path):
    """forward(x, factor, negate) on [1, 4], exported with 2.5 and true."""
    return _exported(path, "executorch_with_scalars")


def executorch_with_weights(folder):
    """plain.pte with _default_external_constant.ptd, and xnnpack.pte with packed.ptd. Both double [1, 4]."""
    shutil.unpack_archive(_exported(folder / "weights.zip", "executorch_with_weights"), folder)


def executorch_decoder(path, *, recurrent=False):
    """`forward(tokens, position)`, for up to 4 tokens, with a cache of 64 of its own. It is decoders.summing_logits."""
    return _exported(path, "executorch_decoder", recurrent=recurrent)
