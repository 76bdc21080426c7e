"""Tiny ONNX decoders whose caches are of other kinds and names than Optimum's, with numpy's logits for each."""

import json

import numpy as np

from tests.support.language import decoders
from tests.support.language.decoders import VOCABULARY, WIDTH, weights
from tests.support.models import onnx_graph

WINDOW = 3
_LAST_LOGITS = ("float32", [1, 1, VOCABULARY])


def _integers(**values):
    return {name: np.array(value, np.int64) for name, value in values.items()}


def mixed_logits(tokens):
    given = weights()
    embedded = given["embeddings"][tokens]
    state = np.square(embedded).sum(0) + embedded.max(0) + embedded[-WINDOW:].sum(0)
    return decoders.attending_logits(tokens) + np.sin(state) @ given["head"]


def mixed_decoder(path):
    """GroupQueryAttention, beside a recurrent state, a cache that grows along its last axis, and a sliding window."""
    import onnx

    model = onnx.load(decoders.genai_decoder(path))
    nodes = [
        ("ReduceSumSquare", ["keys"], ["squares"], {"axes": [1]}),
        ("Add", ["past_conv.1", "squares"], ["present_conv.1"]),
        ("Transpose", ["keys"], ["columns"], {"perm": [0, 2, 1]}),
        ("Concat", ["past_key_values.2.key", "columns"], ["present.2.key"], {"axis": 2}),
        ("ReduceMax", ["present.2.key"], ["largest"], {"axes": [2], "keepdims": 0}),
        ("Concat", ["past_key_values.3.key", "keys"], ["longer"], {"axis": 1}),
        ("Slice", ["longer", "window", "end", "one"], ["present.3.key"]),
        ("ReduceSum", ["present.3.key", "one"], ["recent"]),
        ("Sum", ["present_conv.1", "largest", "recent"], ["state"]),
        ("Sin", ["state"], ["wave"]),
        ("Add", ["mixed", "wave"], ["both"]),
        ("MatMul", ["both", "head"], ["logits"]),
    ]
    shapes = {"_conv.1": ["batch", 1, WIDTH], ".2.key": ["batch", WIDTH, "past"], ".3.key": ["batch", "past", WIDTH]}
    inputs = {f"past{'_key_values' * ('key' in end)}{end}": ("float32", shape) for end, shape in shapes.items()}
    outputs = {f"present{end}": ("float32", [None] * 3) for end in shapes}
    rest = onnx.load(onnx_graph(path, nodes, inputs, outputs, _integers(window=[-WINDOW], end=[1 << 30]))).graph
    model.graph.node.pop()
    for field in ("node", "input", "output", "initializer"):
        getattr(model.graph, field).extend(getattr(rest, field))
    onnx.save(model, path)
    return path


def fixed_decoder(path, context=48):
    """It is decoders.summing_logits, on a cache and a mask of a fixed size, with names of its own."""
    nodes = [
        ("Gather", ["embeddings", "ids"], ["embedded"]),
        ("Gather", ["places", "where"], ["placed"]),
        ("Mul", ["embedded", "placed"], ["new"]),
        ("Unsqueeze", ["where", "two"], ["rows"]),
        ("Expand", ["rows", "row"], ["cells"]),
        ("ScatterElements", ["kv_0_in", "cells", "new"], ["kv_0_out"], {"axis": 1}),
        ("Cast", ["seen"], ["shares"], {"to": 1}),
        ("MatMul", ["shares", "kv_0_out"], ["state"]),
        ("Sin", ["state"], ["wave"]),
        ("MatMul", ["wave", "head"], ["scores"]),
    ]
    tokens, cache = ("int64", ["B", "new"]), ("float32", ["B", context, WIDTH])
    inputs = {"ids": tokens, "where": tokens, "seen": ("int32", ["B", context]), "kv_0_in": cache}
    constants = weights() | _integers(two=[2], row=[1, 1, WIDTH])
    names = {
        "inputs": {"input_ids": "ids", "position_ids": "where", "attention_mask": "seen", "past_names": "kv_%d_in"},
        "outputs": {"logits": "scores", "present_names": "kv_%d_out"},
    }
    onnx_graph(path, nodes, inputs, {"scores": _LAST_LOGITS, "kv_0_out": cache}, constants)
    path.with_name("genai_config.json").write_text(json.dumps({"model": {"decoder": names}}))
    return path


def counting_decoder(path, context):
    """It takes no positions, but counts them itself, and looks them up in a table."""
    nodes = [
        ("Gather", ["embeddings", "input_ids"], ["embedded"]),
        ("Concat", ["past_0", "embedded"], ["present_0"], {"axis": 1}),
        ("Shape", ["present_0"], ["shape"]),
        ("Gather", ["shape", "one"], ["length"]),
        ("Range", ["zero", "length", "one"], ["positions"]),
        ("Gather", ["places", "positions"], ["placed"]),
        ("Mul", ["present_0", "placed"], ["state"]),
        ("MatMul", ["state", "head"], ["logits"]),
    ]
    inputs = {"input_ids": ("int64", [1, "new"]), "past_0": ("float32", [1, "past", WIDTH])}
    outputs = {"logits": ("float32", [1, "all", VOCABULARY]), "present_0": ("float32", [1, "all", WIDTH])}
    constants = weights() | _integers(zero=0, one=1) | {"places": weights()["places"][:context]}
    return onnx_graph(path, nodes, inputs, outputs, constants)


def stacked_decoder(path, past="past_0", present="present_0", shape=(2, "batch", 1, "past", WIDTH), positions=None):
    """Keys and values in one tensor, as in GPT-2. With `positions`, it fails beyond so many, and no file says so."""
    nodes = [
        ("Gather", ["embeddings", "input_ids"], ["embedded"]),
        ("Expand", ["embedded", "pair"], ["new"]),
        ("Concat", [past, "new"], [present], {"axis": 3}),
        ("Shape", [present], ["length"], {"start": 3, "end": 4}),
        ("Gather", ["gains", "length"], ["gain"]),
        ("Mul", ["embedded", "gain"], ["state"]),
        ("MatMul", ["state", "head"], ["logits"]),
    ]
    inputs = {"input_ids": ("int64", ["batch", "new"]), past: ("float32", list(shape))}
    outputs = {"logits": ("float32", [1, "new", VOCABULARY]), present: ("float32", [None] * 5)}
    constants = weights() | _integers(pair=[2, 1, 1, 1, 1]) | {"gains": np.ones(positions or 1000, np.float32)}
    return onnx_graph(path, nodes, inputs, outputs, constants)
