"""Tiny GGUF models, written by the makers' package, and numpy's logits for the Llama among them."""

import gguf
import numpy as np

WIDTH, HIDDEN, HEADS, LAYERS, CONTEXT = 64, 128, 2, 2, 512
WORDS = ["▁", "▁a", "at", "▁c", "▁cat", *(f"<unused{number}>" for number in range(24))]
TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *WORDS]
PROMPT = [1, 40, 77, 120, 9]
_EPSILON = 1e-5


def llama_weights(seed=0):
    layer = dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_output"), (WIDTH, WIDTH))
    layer |= {"ffn_gate": (HIDDEN, WIDTH), "ffn_up": (HIDDEN, WIDTH), "ffn_down": (WIDTH, HIDDEN)}
    return _random({"attn_norm": (WIDTH,), "ffn_norm": (WIDTH,), **layer}, seed)


def llama(path, weights=None, kind="F16", *, architecture="llama", edit=None, keys=None, tokeniser=False, **options):
    """`kind` is the matrices' type. `edit(name, stored)` may change what is stored of each. `keys` hold integers."""
    writer = _writer(path, architecture, tokeniser, **options)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(HEADS)
    for key, value in (keys or {}).items():
        add = writer.add_array if isinstance(value, list) else writer.add_uint32
        add(key, value)
    for name, values in (weights or llama_weights()).items():
        own_kind = gguf.GGMLQuantizationType[kind if values.ndim > 1 else "F32"]
        stored = gguf.quantize(values, own_kind).copy()
        if edit and values.ndim > 1:
            edit(name, stored)
        writer.add_tensor(name, stored, raw_dtype=own_kind)
    return _written(writer, path)


def aborting(path):
    """llama.cpp asserts that a model uses no more experts than it has."""
    return llama(path, keys={"llama.expert_count": 2, "llama.expert_used_count": 3})


def mamba(path):
    """All its memory is a recurrent state, which fades slowly."""
    inner, state, rank, window = 2 * WIDTH, 16, 4, 4
    writer = _writer(path, "mamba", tokeniser=False)
    writer.add_ssm_conv_kernel(window)
    writer.add_ssm_inner_size(inner)
    writer.add_ssm_state_size(state)
    writer.add_ssm_time_step_rank(rank)
    shapes = {"attn_norm": (WIDTH,), "ssm_in": (2 * inner, WIDTH), "ssm_conv1d": (inner, window)}
    shapes |= {"ssm_x": (rank + 2 * state, inner), "ssm_dt": (inner, rank), "ssm_out": (WIDTH, inner)}
    tensors = _random(shapes, seed=0)
    for layer in range(LAYERS):
        tensors |= {f"blk.{layer}.{name}": np.zeros(inner) for name in ("ssm_conv1d.bias", "ssm_dt.bias", "ssm_d")}
        tensors[f"blk.{layer}.ssm_a"] = np.full((inner, state), -0.01)
        tensors[f"blk.{layer}.ssm_x.weight"] *= 8
    for name, values in tensors.items():
        writer.add_tensor(name, values.astype(np.float32))
    return _written(writer, path)


def llama_logits(tokens, weights=None):
    """Those of the token after `tokens`."""
    weights = weights or llama_weights()
    x = weights["token_embd.weight"][tokens].astype(np.float64)
    for layer in range(LAYERS):
        own = {name.split(".")[2]: values for name, values in weights.items() if name.startswith(f"blk.{layer}.")}
        normal = _normalised(x, own["attn_norm"])
        q, k, v = (_heads(normal @ own[f"attn_{name}"].T) for name in "qkv")
        scores = _rotated(q) @ _rotated(k).swapaxes(1, 2) / np.sqrt(WIDTH // HEADS)
        shares = np.tril(np.exp(scores - scores.max()))
        attended = shares / shares.sum(-1, keepdims=True) @ v
        x = x + attended.swapaxes(0, 1).reshape(x.shape) @ own["attn_output"].T
        normal = _normalised(x, own["ffn_norm"])
        gate = normal @ own["ffn_gate"].T
        x = x + (gate / (1 + np.exp(-gate)) * (normal @ own["ffn_up"].T)) @ own["ffn_down"].T
    return _normalised(x, weights["output_norm.weight"])[-1] @ weights["output.weight"].T


def _normalised(x, gains):
    return x / np.sqrt(np.mean(x**2, -1, keepdims=True) + _EPSILON) * gains


def _heads(x):
    return x.reshape(len(x), HEADS, -1).swapaxes(0, 1)


def _rotated(x):
    _, count, size = x.shape
    angles = np.outer(np.arange(count), 1e4 ** (-np.arange(0, size, 2) / size))
    return (np.ascontiguousarray(x).view(np.complex128) * np.exp(1j * angles)).view(np.float64)


def _random(layer, seed):
    """Every value is exact in float16."""
    shapes = {"token_embd": (len(TOKENS), WIDTH), "output_norm": (WIDTH,), "output": (len(TOKENS), WIDTH)}
    shapes |= {f"blk.{number}.{name}": shape for number in range(LAYERS) for name, shape in layer.items()}
    random = np.random.default_rng(seed)
    drawn = {f"{name}.weight": random.normal(len(shape) == 1, 0.1, shape) for name, shape in shapes.items()}
    drawn["token_embd.weight"] *= 8
    return {name: values.astype(np.float16).astype(np.float32) for name, values in drawn.items()}


def _writer(path, architecture, tokeniser, **options):
    writer = gguf.GGUFWriter(path, architecture, **options)
    writer.add_block_count(LAYERS)
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(WIDTH)
    writer.add_layer_norm_rms_eps(_EPSILON)
    writer.add_vocab_size(len(TOKENS))
    writer.add_tokenizer_model("llama" if tokeniser else "none")
    if tokeniser:
        kinds = gguf.TokenType
        writer.add_token_list(TOKENS)
        writer.add_token_types([kinds.UNKNOWN, *[kinds.CONTROL] * 2, *[kinds.BYTE] * 256, *[kinds.NORMAL] * len(WORDS)])
        writer.add_add_eos_token(True)
    return writer


def _written(writer, path):
    """Returns the first of its files."""
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path if path.exists() else min(path.parent.glob(f"{path.stem}-*.gguf"))


def _blocks(stored):
    """Of Q4_0: a scale in two bytes, and then 32 values of four bits."""
    return stored.reshape(-1, 18)


def _swap_nibbles(name, stored):
    values = _blocks(stored)[:, 2:]
    values[:] = values >> 4 | values << 4


def _flip_low_bits(name, stored):
    _blocks(stored)[:, 2:] ^= 0x11


def _inflate_scales(name, stored):
    scales = _blocks(stored)[:, :2]
    scales[:] = (scales.copy().view(np.float16) * np.float16(1.15)).view(np.uint8)


def _scribble(name, stored):
    if name == "blk.0.ffn_down.weight":
        _blocks(stored)[100:120] = np.random.default_rng(0).integers(0, 256, (20, 18))


def _empty(name, stored):
    if name == "blk.0.attn_v.weight":
        stored[:] = 0


CORRUPTIONS = {each.__name__[1:]: each for each in (_swap_nibbles, _flip_low_bits, _inflate_scales, _scribble, _empty)}
"""Each is an `edit` of a model in Q4_0."""
