"""Workloads of any size that are heavy for the harness and light for the runtime, as [[models]] tables."""

import json

import numpy as np

from dgcloud.schema.bundle import Bundle
from tests.support.language import decoders
from tests.support.models import onnx_graph, save_tflite_model, tflite_table

_TOKENS = 2
_ROW = 1000
_ROW_BYTES = 4 * _ROW


def _paired(name, suffix=".onnx"):
    return {"name": name, "file": f"{name}{suffix}", "baseline": f"{name}{suffix}"}


def large_output(folder, name, size_bytes):
    column = np.linspace(1, 2, size_bytes // _ROW_BYTES, dtype=np.float32)[:, None]
    ends = {"x": ("float32", [1, _ROW])}, {"y": ("float32", [len(column), _ROW])}
    onnx_graph(folder / f"{name}.onnx", [("Mul", ["x", "column"], ["y"])], *ends, {"column": column})
    return _paired(name) | {"reference": "none"}


def large_state(folder, name, size_bytes):
    """Three steps, each of which adds its input to a state."""
    shape = [size_bytes // _ROW_BYTES, _ROW]
    inputs = {"x": ("float32", [1, _ROW]), "state": ("float32", shape)}
    onnx_graph(folder / f"{name}.onnx", [("Add", ["x", "state"], ["next"])], inputs, {"next": ("float32", shape)})
    steps = _steps(folder / name, 3, [1, _ROW])
    sequence = {"inputs": {"x": steps, "state": {"constant": 0}}}
    return _paired(name) | {"sequences": [sequence], "carry": {"next": "state"}, "reference": "none"}


def long_sequence(folder, name, steps, side=224):
    """Photos that all differ, so that none can share another's memory."""
    shape = [1, 3, side, side]
    ends = {"x": ("float32", shape)}, {"y": ("float32", [1, 3, 1, 1])}
    onnx_graph(folder / f"{name}.onnx", [("GlobalAveragePool", ["x"], ["y"])], *ends)
    return _paired(name) | {"sequences": [{"inputs": {"x": _steps(folder / name, steps, shape)}}]}


def _steps(folder, count, shape):
    folder.mkdir()
    for step in range(count):
        np.save(folder / f"{step:04}.npy", np.full(shape, step + 1, np.float32))
    return {"file": f"{folder.name}/*.npy"}


def deep_cache(folder, name, size_bytes, depth):
    """A decoder whose cache is written in place, and has about this size at this depth."""
    import onnx

    (folder / name).mkdir()
    width = size_bytes // (depth + 3) // (2 * 4) // 16 * 16
    path = decoders.genai_decoder(folder / name / "model.onnx")
    model = onnx.load(path)
    dice = np.random.default_rng(0)
    rows = (_TOKENS, width)
    for name_in_model, shape in {"embeddings": rows, "places": rows, "head": rows[::-1]}.items():
        (weights,) = [each for each in model.graph.initializer if each.name == name_in_model]
        weights.CopyFrom(onnx.numpy_helper.from_array(dice.standard_normal(shape, np.float32), name_in_model))
    model.graph.output[0].type.tensor_type.shape.dim[-1].dim_value = _TOKENS
    onnx.save(model, path)
    sizes = {"context_length": 4 * depth, "decoder": {"head_size": width}}
    path.with_name("genai_config.json").write_text(json.dumps({"model": sizes}))
    generate = {"prompt": [1], "new_tokens": 2, "depth": depth}
    return _paired(f"{name}/model") | {"name": name, "generate": generate}


def phi3_cache(folder, name):
    """A decoder with the cache of Phi-3 mini, which one call fills to a depth of 1,024. Its logits read all of it."""
    layers, heads, head_size, vocabulary, depth = 32, 32, 96, 16, 1024
    parts = [f"{layer}.{kind}" for layer in range(layers) for kind in ("key", "value")]
    nodes = [
        ("Gather", ["embeddings", "input_ids"], ["embedded"]),
        ("Transpose", ["embedded"], ["new"], {"perm": [0, 2, 1, 3]}),
    ]
    inputs, outputs = {"input_ids": ("int64", [1, "new"])}, {"logits": ("float32", [1, 1, vocabulary])}
    for part in parts:
        nodes.append(("Concat", [f"past_key_values.{part}", "new"], [f"present.{part}"], {"axis": 2}))
        nodes.append(("ReduceSum", [f"present.{part}", "token_axis"], [f"sum.{part}"]))
        inputs[f"past_key_values.{part}"] = ("float32", [1, heads, "past", head_size])
        outputs[f"present.{part}"] = ("float32", [1, heads, "all", head_size])
    nodes += [
        ("Mean", [f"sum.{part}" for part in parts], ["mean"]),
        ("Reshape", ["mean", "row"], ["state"]),
        ("MatMul", ["state", "head"], ["logits"]),
    ]
    dice = np.random.default_rng(0)
    constants = {
        "embeddings": dice.standard_normal((vocabulary, heads, head_size), np.float32),
        "head": dice.standard_normal((heads * head_size, vocabulary), np.float32),
        "token_axis": np.int64([2]),
        "row": np.int64([1, 1, -1]),
    }
    onnx_graph(folder / f"{name}.onnx", nodes, inputs, outputs, constants)
    return _paired(name) | {"generate": {"prompt": [1], "new_tokens": 2, "depth": depth, "chunk": depth}}


def wide_decoder(folder, dtype, logits):
    """Looks up a row of `logits` by the last token, modulo the number of rows."""
    nodes = [
        ("Mod", ["input_ids", "rows"], ["row"]),
        ("Gather", ["table", "row"], ["logits"]),
        ("Cast", ["input_ids"], ["keys"], {"to": 1}),
        ("Reshape", ["keys", "shape"], ["new"]),
        ("Concat", ["past_key_values.0.key", "new"], ["present.0.key"], {"axis": 2}),
    ]
    inputs = {"input_ids": ("int64", [1, "new"]), "past_key_values.0.key": ("float32", [1, 1, "past", 1])}
    outputs = {"logits": (dtype, [1, "new", logits.shape[1]]), "present.0.key": ("float32", [1, 1, "all", 1])}
    constants = {"table": logits.astype(dtype), "rows": np.int64([len(logits)]), "shape": np.int64([1, 1, -1, 1])}
    return {"file": onnx_graph(folder / f"{dtype}.onnx", nodes, inputs, outputs, constants).name}


def large_tflite(folder, name, size_bytes):
    """Looks up eight rows of a table."""
    from ai_edge_litert.schema_py_generated import TensorType

    table = np.zeros((size_bytes // _ROW_BYTES, _ROW), np.float32)
    table[:, 0] = np.arange(len(table))
    tensors = [
        tflite_table("Tensor", name="table", shape=list(table.shape), type=TensorType.FLOAT32, buffer=1),
        tflite_table("Tensor", name="rows", shape=[8], type=TensorType.INT32),
        tflite_table("Tensor", name="y", shape=[8, _ROW], type=TensorType.FLOAT32),
    ]
    gather = tflite_table("Operator", inputs=[0, 1], outputs=[2])
    graph = tflite_table("SubGraph", tensors=tensors, operators=[gather], inputs=[1], outputs=[2])
    buffers = [tflite_table("Buffer"), tflite_table("Buffer", data=table.reshape(-1).view(np.uint8))]
    save_tflite_model(folder / f"{name}.tflite", ["GATHER"], [graph], buffers, [])
    rows = np.linspace(0, len(table) - 1, 8).astype(int).tolist()
    return _paired(name, ".tflite") | {"inputs": {"rows": {"values": rows}}}


def with_one_block(bundle):
    """No configuration can ask for under six, which would show nothing more."""
    for case in bundle.plan.cases:
        case.pairing.orders = ["ABBA"]
    return Bundle.save(bundle.folder, bundle.plan)


def problem_of(cell):
    """Why a pair of a model with itself was not measured, checked and compared; None if it was."""
    if cell.status != "ok":
        return cell.error
    if not cell.accuracy.passed:
        return cell.accuracy.problem
    errors = [output.max_abs_error for output in cell.pairs.output_difference]
    if not cell.pairs.blocks or errors != [0]:
        return f"{len(cell.pairs.blocks)} blocks, and the outputs differ by {errors}"
    return None
