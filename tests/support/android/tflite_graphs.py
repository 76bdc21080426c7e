"""TFLite models with signatures and with every type, written field by field."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.support.models import tflite_table


def _subgraph(tensors, inputs, outputs, operators):
    """`tensors` are (name, type, shape), where -1 is open; `operators` are (opcode index, inputs, outputs)."""
    return tflite_table(
        "SubGraph",
        tensors=[
            tflite_table(
                "Tensor",
                name=name,
                type=getattr(schema.TensorType, kind),
                shape=list(map(abs, shape)),
                shapeSignature=shape,
            )
            for name, kind, shape in tensors
        ],
        inputs=inputs,
        outputs=outputs,
        operators=[
            tflite_table("Operator", opcodeIndex=code, inputs=ins, outputs=outs) for code, ins, outs in operators
        ],
    )


def _save(path, operators, subgraphs, signatures=(), constants=()):
    codes = [getattr(schema.BuiltinOperator, name) for name in operators]
    model = tflite_table(
        "Model",
        version=3,
        operatorCodes=[tflite_table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code) for code in codes],
        subgraphs=subgraphs,
        buffers=[tflite_table("Buffer"), *(tflite_table("Buffer", data=each.view(np.uint8)) for each in constants)],
        signatureDefs=list(signatures),
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return path


def two_signatures(path):
    """`minus` and `times`, in a subgraph each, on [open, 2]. The inputs' names sort against the graphs' order."""
    tensors = [(name, "FLOAT32", [-1, 2]) for name in ("left", "right", "out")]
    inputs = [tflite_table("TensorMap", name=name, tensorIndex=index) for index, name in enumerate("ba")]
    outputs = [tflite_table("TensorMap", name="result", tensorIndex=2)]
    return _save(
        path,
        ["SUB", "MUL"],
        [_subgraph(tensors, [0, 1], [2], [(code, [0, 1], [2])]) for code in (0, 1)],
        [
            tflite_table("SignatureDef", signatureKey=key, subgraphIndex=index, inputs=inputs, outputs=outputs)
            for index, key in enumerate(["minus", "times"])
        ],
    )


def gather(path, kind):
    """Picks from `x`, of that tensor type, at an open number of `indices`. No delegate takes it."""
    tensors = [("x", kind, [4]), ("indices", "INT32", [-1]), ("y", kind, [-1])]
    return _save(path, ["GATHER"], [_subgraph(tensors, [0, 1], [2], [(0, [0, 1], [2])])])


def partly_delegable(path):
    """Two additions, which XNNPACK takes, and then a gather, which it leaves."""
    tensors = [*((name, "FLOAT32", [4]) for name in ("x", "h1", "h2", "y")), ("indices", "INT32", [4])]
    operators = [(0, [0, 0], [1]), (0, [1, 1], [2]), (1, [2, 4], [3])]
    return _save(path, ["ADD", "GATHER"], [_subgraph(tensors, [0, 4], [3], operators)])


def custom_operator(path, name):
    """One operator that no Interpreter has, such as the DISPATCH_OP of a model that was compiled for an NPU."""
    _save(path, ["CUSTOM"], [_subgraph([(end, "FLOAT32", [1, 4]) for end in "xy"], [0], [1], [(0, [0], [1])])])
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    model.operatorCodes[0].customCode = name
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return path


def largest_sum(path, columns):
    """Adds a column of open length to a row, and so holds a whole table, of which it gives the largest value."""
    tensors = [
        ("column", "FLOAT32", [-1, 1]),
        ("row", "FLOAT32", [1, columns]),
        ("table", "FLOAT32", [-1, columns]),
        ("axes", "INT32", [2]),
        ("largest", "FLOAT32", [1, 1]),
    ]
    graph = _subgraph(tensors, [0, 1], [4], [(0, [0, 1], [2]), (1, [2, 3], [4])])
    graph.tensors[3].buffer = 1
    graph.operators[1].builtinOptionsType = schema.BuiltinOptions.ReducerOptions
    graph.operators[1].builtinOptions = tflite_table("ReducerOptions", keepDims=True)
    return _save(path, ["ADD", "REDUCE_MAX"], [graph], constants=[np.int32([0, 1])])
