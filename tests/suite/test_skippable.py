import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from onnx import helper

from dgcloud.suite.models.formats import detect
from dgcloud.suite.models.graphs.skippable import skippable_work
from tests.support import models, needs
from tests.support.models import tflite_table


def found_in(path, data="x"):
    return skippable_work(detect(path).graph(path, {}, None), [data])


def body(inputs, outputs, *nodes):
    named = [[helper.make_empty_tensor_value_info(name) for name in names] for names in (inputs, outputs)]
    return helper.make_graph([helper.make_node(*node) for node in nodes], "body", *named)


def branch(operator):
    taken = body([], ["inner"], (operator, ["x", "w"], ["inner"]))
    return "If", ["go"], ["y"], {"then_branch": taken, "else_branch": body([], ["same"], ("Identity", ["x"], ["same"]))}


def loop(decider):
    nodes = ("MatMul", ["state", "w"], ["next"]), ("Less", [decider, "w"], ["again"])
    return "Loop", ["", "true", "x"], ["y"], {"body": body(["count", "going", "state"], ["again", "next"], *nodes)}


BY_VALUE = ("Greater", ["x", "w"], ["go"])
CHOOSE = [("NonMaxSuppression", ["x", "x"], ["kept"]), ("Gather", ["x", "kept"], ["boxes"])]
MASKED = [BY_VALUE, ("NonZero", ["go"], ["at"])]
GRAPHS = {
    "an early exit": ("If", [BY_VALUE, branch("MatMul")]),
    "a branch without work": (None, [BY_VALUE, branch("Add")]),
    "a branch by shape": (None, [("Shape", ["x"], ["size"]), ("Equal", ["size", "w"], ["go"]), branch("MatMul")]),
    "a merged decoder": (None, [("Identity", ["use_cache_branch"], ["go"]), branch("MatMul")]),
    "a loop until it settles": ("Loop", [loop("state")]),
    "a counted loop": (None, [loop("count")]),
    "a second stage": ("NonMaxSuppression", [*CHOOSE, ("MatMul", ["boxes", "w"], ["y"])]),
    "nodes out of order": ("NonMaxSuppression", [("MatMul", ["boxes", "w"], ["y"]), *CHOOSE]),
    "a detector that ends there": (None, [*CHOOSE, ("Mul", ["boxes", "w"], ["y"])]),
    "a branch by the count of boxes": ("If", [*CHOOSE, ("Size", ["boxes"], ["go"]), branch("MatMul")]),
    "experts": ("NonZero", [*MASKED, ("Gather", ["x", "at"], ["some"]), ("MatMul", ["some", "w"], ["y"])]),
    "a masked write": (None, [*MASKED, ("ScatterND", ["x", "at", "w"], ["all"]), ("MatMul", ["all", "w"], ["y"])]),
    "a fixed selection": (None, [("Compress", ["x", "w"], ["some"]), ("MatMul", ["some", "w"], ["y"])]),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_only_values_that_decide_real_work_count(name, tmp_path):
    expected, nodes = GRAPHS[name]
    inputs = {"x": ("float32", [8, 8]), "use_cache_branch": ("bool", [1])}
    constants = {"w": np.ones((8, 8), np.float32), "true": np.array(True)}
    path = models.onnx_graph(tmp_path / "m.onnx", nodes, inputs, {"y": ("float32", None)}, constants)
    assert found_in(path) == expected


@pytest.mark.parametrize(("decider", "expected"), [(0, None), (1, "Loop")], ids=["counter", "data"])
def test_a_tflite_loop_counts_if_the_data_ends_it(decider, expected, tmp_path):
    def graph(taken, given, **operator):
        tensors = [tflite_table("Tensor", name=name) for name in ("counter", "x", "a", "b")]
        operators = [tflite_table("Operator", **operator)]
        return tflite_table("SubGraph", tensors=tensors, inputs=taken, outputs=given, operators=operators)

    options = {
        "builtinOptionsType": schema.BuiltinOptions.WhileOptions,
        "builtinOptions": tflite_table("WhileOptions", condSubgraphIndex=1, bodySubgraphIndex=2),
    }
    graphs = [
        graph([1], [3], opcodeIndex=0, inputs=[0, 1], outputs=[2, 3], **options),
        graph([0, 1], [2], opcodeIndex=1, inputs=[decider, decider], outputs=[2]),
        graph([0, 1], [0, 2], opcodeIndex=2, inputs=[1, 1], outputs=[2]),
    ]
    operators = ["WHILE", "LESS", "BATCH_MATMUL"]
    path = models.save_tflite_model(tmp_path / "m.tflite", operators, graphs, [tflite_table("Buffer")], [])
    assert found_in(path) == expected


def test_a_mask_head_behind_nms_is_found():
    path = needs.shared("corpus/reports/random-no-detections/new.onnx")
    graph = detect(path).graph(path, {}, None)
    assert skippable_work(graph, graph.inputs) == "NonMaxSuppression"
