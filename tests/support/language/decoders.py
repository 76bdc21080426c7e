"""Tiny decoders in each layout. Their tokens depend on every earlier token and position, and numpy gives them too."""

import json
from itertools import pairwise

import numpy as np

from tests.support.models import onnx_graph, save_tflite_model, tflite_table

VOCABULARY, WIDTH, POSITIONS = 200, 16, 1200
PROMPT = [5, 17, 101, 3, 44, 9, 150]


def weights(seed=0, scale=1):
    dice = np.random.default_rng(seed)
    shapes = {"embeddings": (VOCABULARY, WIDTH), "places": (POSITIONS, WIDTH), "head": (WIDTH, VOCABULARY)}
    return {name: (scale * dice.standard_normal(shape)).astype(np.float32) for name, shape in shapes.items()}


def summing_logits(tokens, seed=0, encoded=0):
    """The head of the sine of the sum, over all tokens so far, of embedding times position."""
    given = weights(seed)
    return np.sin((given["embeddings"][tokens] * given["places"][: len(tokens)]).sum(0) + encoded) @ given["head"]


def attending_logits(tokens, seed=0):
    given = weights(seed)
    keys = given["embeddings"][tokens]
    scores = np.exp(keys @ given["places"][tokens[-1]] / np.sqrt(WIDTH))
    return scores / scores.sum() @ keys @ given["head"]


def greedy(logits_of, prompt, count):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(logits_of(tokens).argmax()))
    return tokens[len(prompt) :]


def _integers(**values):
    return {name: np.array(value, np.int64) for name, value in values.items()}


def _cache(*names, size=WIDTH):
    return {name: ("float32", [1, 1, f"length_{place}", size]) for place, name in enumerate(names)}


def _summing(past, present):
    """Nodes from `input_ids` and `position_ids` to `sums`, of the shape [1, 1, new, WIDTH]."""
    return [
        ("Gather", ["embeddings", "input_ids"], ["embedded"]),
        ("Gather", ["places", "position_ids"], ["placed"]),
        ("Mul", ["embedded", "placed"], ["new"]),
        ("Unsqueeze", ["new", "one"], ["new_keys"]),
        ("Concat", [past, "new_keys"], [present], {"axis": 2}),
        ("CumSum", [present, "axis"], ["all_sums"]),
        ("Shape", [past], ["past_length"], {"start": 2, "end": 3}),
        ("Slice", ["all_sums", "past_length", "end", "two"], ["sums"]),
    ]


_HEAD = [("Sin", ["state"], ["wave"]), ("Squeeze", ["wave", "one"], ["flat"]), ("MatMul", ["flat", "head"], ["logits"])]
_INDEXES = _integers(one=[1], two=[2], axis=2, end=[POSITIONS])
_TOKENS = ("int64", [1, "new"])
_LOGITS = {"logits": ("float32", [1, "new", VOCABULARY])}


def _branch(name, nodes, outputs):
    from onnx import TensorProto, helper

    made = [helper.make_node(*node[:3], **(node[3] if len(node) > 3 else {})) for node in nodes]
    return helper.make_graph(
        made, name, [], [helper.make_tensor_value_info(each, TensorProto.FLOAT, None) for each in outputs]
    )


def _work(name, layers):
    names = ["sheet", *(f"{name}{layer}" for layer in range(layers))]
    nodes = [("Identity", ["seeded_sheet"], [f"{name}_start"])]
    names[0] = f"{name}_start"
    nodes += [("MatMul", [before, "sheet"], [after]) for before, after in pairwise(names)]
    return _branch(name, nodes, names[-1:])


def optimum_decoder(path, *, seed=0, scale=1, layers=0, deep_layers=None, deep_from=0, extra_input=None):
    """A cache that grows. Each call does `layers` of idle work, or `deep_layers` from the depth `deep_from` on."""
    nodes = [
        *_summing("past_key_values.0.key", "present.0.key"),
        # A mask of the wrong length shifts every sum.
        ("ReduceSum", ["attention_mask"], ["seen"], {"keepdims": 0}),
        ("Shape", ["present.0.key"], ["length"], {"start": 2, "end": 3}),
        ("Sub", ["seen", "length"], ["excess"]),
        ("Cast", ["excess"], ["shift"], {"to": 1}),
        ("GreaterOrEqual", ["past_length", "deep_from"], ["is_deep"]),
        ("Add", ["sheet", "shift"], ["seeded_sheet"]),
        (
            "If",
            ["is_deep"],
            ["idle"],
            {"then_branch": _work("deep", deep_layers or layers), "else_branch": _work("usual", layers)},
        ),
        ("ReduceMin", ["idle"], ["nothing"], {"keepdims": 0}),
        ("Sum", ["sums", "shift", "nothing"], ["state"]),
        *_HEAD,
    ]
    inputs = {"input_ids": _TOKENS, "attention_mask": ("int64", [1, "all"]), "position_ids": _TOKENS}
    inputs |= _cache("past_key_values.0.key") | ({extra_input: _TOKENS} if extra_input else {})
    constants = (
        weights(seed, scale) | _INDEXES | _integers(deep_from=[deep_from]) | {"sheet": np.eye(96, dtype=np.float32)}
    )
    return onnx_graph(path, nodes, inputs, _LOGITS | _cache("present.0.key"), constants)


def genai_decoder(path, *, seed=0):
    """GroupQueryAttention, whose head size only the genai_config.json beside it states."""
    import onnx

    pasts, presents = ([f"{stem}.0.{kind}" for kind in ("key", "value")] for stem in ("past_key_values", "present"))
    heads = {"domain": "com.microsoft", "num_heads": 1, "kv_num_heads": 1}
    nodes = [
        ("Gather", ["embeddings", "input_ids"], ["keys"]),
        ("Gather", ["places", "input_ids"], ["queries"]),
        ("ReduceSum", ["attention_mask", "one"], ["seen"]),
        ("Sub", ["seen", "one"], ["last"]),
        ("Cast", ["last"], ["last32"], {"to": 6}),
        ("Shape", ["attention_mask"], ["length"], {"start": 1}),
        ("Cast", ["length"], ["length32"], {"to": 6}),
        ("GroupQueryAttention", ["queries", "keys", "keys", *pasts, "last32", "length32"], ["mixed", *presents], heads),
        ("MatMul", ["mixed", "head"], ["logits"]),
    ]
    inputs = {"input_ids": _TOKENS, "attention_mask": ("int64", [1, "all"])} | _cache(*pasts, size="kv_cache_dim")
    onnx_graph(
        path, nodes, inputs, _LOGITS | _cache(*presents, size="kv_cache_dim"), weights(seed) | _integers(one=[1])
    )
    model = onnx.load(path)
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, path)
    sizes = {"context_length": 512, "decoder": {"head_size": WIDTH}}
    path.with_name("genai_config.json").write_text(json.dumps({"model": sizes}))
    return path


def encoder_and_decoder(folder):
    """As Optimum merges them. The encoder doubles `features`, and the decoder adds their sum to its own."""
    features = ("float32", [1, 3, WIDTH])
    doubling = [("Add", ["features", "features"], ["last_hidden_state"])]
    onnx_graph(folder / "encoder_model.onnx", doubling, {"features": features}, {"last_hidden_state": features})
    own, cross = (f"past_key_values.0.{side}.key" for side in ("decoder", "encoder"))
    with_past = [("Identity", [cross], ["kept"]), ("Identity", ["empty"], ["withheld"])]
    without = [("Unsqueeze", ["encoder_hidden_states", "one"], ["fresh"]), ("Identity", ["fresh"], ["given"])]
    branches = {
        "then_branch": _branch("later", with_past, ["kept", "withheld"]),
        "else_branch": _branch("first", without, ["fresh", "given"]),
    }
    nodes = [
        ("Unsqueeze", ["cache_position", "zero"], ["position_ids"]),
        *_summing(own, "present.0.decoder.key"),
        ("If", ["use_cache_branch"], ["encoded", "present.0.encoder.key"], branches),
        ("ReduceSum", ["encoded", "two"], ["encoded_sum"]),
        ("Add", ["sums", "encoded_sum"], ["state"]),
        *_HEAD,
    ]
    inputs = {"input_ids": _TOKENS, "encoder_hidden_states": ("float32", [1, "frames", WIDTH]), **_cache(own, cross)}
    inputs |= {"use_cache_branch": ("bool", [1]), "cache_position": ("int64", ["new"])}
    constants = weights() | _INDEXES | _integers(zero=[0]) | {"empty": np.zeros((1, 1, 0, WIDTH), np.float32)}
    outputs = _LOGITS | _cache("present.0.decoder.key", "present.0.encoder.key")
    return onnx_graph(folder / "decoder_model_merged.onnx", nodes, inputs, outputs, constants)


def litert_decoder(path, *, seed=0, context=64, widths=(4,), recurrent=False, for_engine=False, idle_layers=0):
    """The signatures `decode` and `prefill_N`, over a cache of a fixed size. A recurrent one adds to what is there.

    LiteRT-LM's engine wants values beside the keys, and logits of rank 3.
    """
    from ai_edge_litert import schema_py_generated as schema

    codes = ["GATHER", "MUL", "RESHAPE", "SLICE", "DYNAMIC_UPDATE_SLICE", "EXP", "BATCH_MATMUL", "SIN", "ADD"]
    buffers, graphs, signatures = [tflite_table("Buffer")], [], []
    given = weights(seed)

    def add_signature(key, count):
        tensors, operators = [], []

        def tensor(name, shape, kind="FLOAT32", data=None):
            buffers.append(tflite_table("Buffer", data=None if data is None else data.reshape(-1).view(np.uint8)))
            tensors.append(
                tflite_table(
                    "Tensor", name=name, shape=shape, type=getattr(schema.TensorType, kind), buffer=len(buffers) - 1
                )
            )
            return len(tensors) - 1

        def constant(values):
            data = values if isinstance(values, np.ndarray) else np.array(values, np.int32)
            return tensor(f"constant{len(tensors)}", list(data.shape), data.dtype.name.upper(), data)

        def apply(code, inputs, shape, kind="FLOAT32"):
            output = tensor(f"{code}{len(tensors)}", shape, kind)
            operators.append(tflite_table("Operator", opcodeIndex=codes.index(code), inputs=inputs, outputs=[output]))
            return output

        cache_shape = [1, 1, context, WIDTH]
        inputs = {
            "tokens": tensor("tokens", [1, count], "INT32"),
            "input_pos": tensor("input_pos", [count], "INT32"),
            "kv_cache_k_0": tensor("cache", cache_shape),
            "mask": tensor("mask", [1, 1, count, context]),
        }
        embedded = apply("GATHER", [constant(given["embeddings"]), inputs["tokens"]], [1, count, WIDTH])
        placed = apply("GATHER", [constant(given["places"]), inputs["input_pos"]], [count, WIDTH])
        new = apply("MUL", [embedded, placed], [1, count, WIDTH])
        for rows, columns in pairwise([WIDTH, *[2048] * (idle_layers + 1), WIDTH] if idle_layers else []):
            new = apply("BATCH_MATMUL", [new, constant(np.eye(rows, columns, dtype=np.float32))], [1, count, columns])
        update = apply("RESHAPE", [new, constant([1, 1, count, WIDTH])], [1, 1, count, WIDTH])
        first = apply("SLICE", [inputs["input_pos"], constant([0]), constant([1])], [1], "INT32")
        start = apply("MUL", [first, constant([0, 0, 1, 0])], [4], "INT32")
        outputs = {"kv_cache_k_0": apply("DYNAMIC_UPDATE_SLICE", [inputs["kv_cache_k_0"], update, start], cache_shape)}
        if recurrent:
            empty = constant(np.zeros(cache_shape, np.float32))
            added = apply("DYNAMIC_UPDATE_SLICE", [empty, update, start], cache_shape)
            outputs["kv_cache_k_0"] = apply("ADD", [inputs["kv_cache_k_0"], added], cache_shape)
        if for_engine:
            inputs["kv_cache_v_0"] = tensor("values", cache_shape)
            outputs["kv_cache_v_0"] = apply(
                "DYNAMIC_UPDATE_SLICE", [inputs["kv_cache_v_0"], update, start], cache_shape
            )
        if key == "decode":
            seen = apply("EXP", [inputs["mask"]], [1, 1, 1, context])
            sums = apply("BATCH_MATMUL", [seen, outputs["kv_cache_k_0"]], [1, 1, 1, WIDTH])
            wave = apply("SIN", [sums], [1, 1, 1, WIDTH])
            outputs["logits"] = apply("BATCH_MATMUL", [wave, constant(given["head"])], [1, 1, 1, VOCABULARY])
            if for_engine:
                shape = [1, 1, VOCABULARY]
                outputs["logits"] = apply("RESHAPE", [outputs["logits"], constant(shape)], shape)
        ends = {"inputs": inputs, "outputs": outputs}
        named = {
            end: [tflite_table("TensorMap", name=name, tensorIndex=at) for name, at in ends[end].items()]
            for end in ends
        }
        signatures.append(tflite_table("SignatureDef", signatureKey=key, subgraphIndex=len(graphs), **named))
        places = {end: list(ends[end].values()) for end in ends}
        graphs.append(tflite_table("SubGraph", tensors=tensors, operators=operators, **places))

    for width in widths:
        add_signature(f"prefill_{width}", width)
    add_signature("decode", 1)
    return save_tflite_model(path, codes, graphs, buffers, signatures)
