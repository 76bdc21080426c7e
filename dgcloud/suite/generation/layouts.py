"""How each kind of export takes its tokens and its cache. An input that is not known here is refused, never guessed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dgcloud.errors import UsageError
from dgcloud.host.signature import Signature, TensorSpec
from dgcloud.schema.generation import ALL, NEW, CacheSlot, Generation, Graph, Port, Role
from dgcloud.schema.plan import DType
from dgcloud.suite.data import shapes

DEFAULT_CHUNK = 128
DECODE_SIGNATURE = "decode"

_PAST = re.compile(r"past_key_values(\.\d+\..+)")
_ONNX_PORTS: dict[str, tuple[Role, list[int]]] = {
    "input_ids": ("tokens", [1, NEW]),
    "attention_mask": ("ones", [1, ALL]),
    "position_ids": ("positions", [1, NEW]),
    "cache_position": ("positions", [NEW]),
    "use_cache_branch": ("has_past", [1]),
    "num_logits_to_keep": ("ones", []),
}
_LITERT_PORTS: dict[str, Role] = {"tokens": "tokens", "input_pos": "positions", "mask": "causal_mask"}
_FILLED_TYPES = ("int32", "int64", "bool", "float32")


@dataclass(frozen=True)
class DecoderFacts:
    """What a model's files say."""

    signatures: Mapping[str | None, Signature]
    """By method. LiteRT's are `decode` and each `prefill`; the others have one."""
    encoder: Signature | None = None
    head_size: int | None = None
    context: int | None = None
    """With `head_size`, from a genai_config.json."""
    shares_buffer: bool = False
    """Its attention can write the cache in place."""


@dataclass(frozen=True)
class Lengths:
    depth: int
    prompt: int
    new: int
    chunk: int | None

    @property
    def total(self) -> int:
        return self.depth + self.prompt + self.new


def is_onnx_decoder(signature: Signature) -> bool:
    names = [spec.name for spec in signature.inputs]
    return "input_ids" in names and any(map(_PAST.fullmatch, names))


def litert_methods(methods: Sequence[str]) -> list[str]:
    """The signatures that generation needs, or none if the model lacks any."""
    prefills = [method for method in methods if re.fullmatch(r"prefill(_\d+)?", method)]
    return [DECODE_SIGNATURE, *prefills] if prefills and DECODE_SIGNATURE in methods else []


def onnx_layout(facts: DecoderFacts, lengths: Lengths) -> Generation:
    (signature,) = facts.signatures.values()
    if not is_onnx_decoder(signature):
        raise UsageError(
            "it has no `input_ids` with `past_key_values`, so it is no decoder with a cache.",
            "Export it with its past, as in Optimum's task text-generation-with-past.",
        )
    _check_context(lengths.total, facts.context)
    in_place = facts.shares_buffer and facts.encoder is None
    ports, cache = [], []
    for spec in signature.inputs:
        if _PAST.fullmatch(spec.name):
            cache.append(_onnx_slot(spec, signature, facts.head_size, lengths.total if in_place else 0))
        elif spec.name in _ONNX_PORTS:
            role, shape = _ONNX_PORTS[spec.name]
            ports.append(_port(spec, role, [1] if shape == [] and spec.shape else shape))
        elif spec.name in ("encoder_hidden_states", "encoder_attention_mask"):
            ports.append(_encoder_port(spec, facts.encoder))
        else:
            raise _unknown(spec, [*_ONNX_PORTS, "past_key_values"])
    if facts.encoder and not any(port.role == "encoded" for port in ports):
        raise UsageError("it takes no `encoder_hidden_states`.", "Remove `encoder`, or name the merged decoder.")
    if facts.encoder and lengths.depth:
        raise UsageError("a decoder with an encoder starts from an empty cache.", "Remove `depth`.")
    # The branch that a merged decoder takes with a past is exported for one token.
    if facts.encoder and lengths.chunk and lengths.chunk < lengths.prompt:
        raise UsageError("a decoder with an encoder takes its prompt in one call.", "Remove `chunk`.")
    is_merged = any(port.role == "has_past" for port in ports)
    width = lengths.chunk or (max(lengths.depth, lengths.prompt) if is_merged else DEFAULT_CHUNK)
    return Generation(
        prompt=[],
        new_tokens=lengths.new,
        prefill=Graph(ports=ports, width=width),
        decode=Graph(ports=ports, width=1),
        cache=cache,
        cache_grows=not in_place,
        logits="logits",
        vocabulary=_vocabulary(_logits(signature)),
    )


def litert_layout(facts: DecoderFacts, lengths: Lengths) -> Generation:
    decode = facts.signatures[DECODE_SIGNATURE]
    carried = {spec.name for spec in decode.outputs}
    slots = [spec for spec in decode.inputs if spec.name in carried and spec.name.startswith("kv_cache")]
    graphs = [_litert_graph(signature, slots) for signature in facts.signatures.values()]
    prefills = sorted((graph for graph in graphs if graph.padded), key=lambda graph: graph.width)
    if lengths.chunk and lengths.chunk not in (graph.width for graph in prefills):
        widths = ", ".join(str(graph.width) for graph in prefills)
        raise UsageError(f"no prefill signature takes {lengths.chunk} tokens.", f"Set `chunk` to one of: {widths}.")
    wanted = lengths.chunk or lengths.prompt - 1
    prefill = next((graph for graph in prefills if graph.width >= wanted), prefills[-1])
    # Padding takes up positions too.
    padded_ends = [
        _rounded_up(lengths.depth, prefill.width),
        lengths.depth + _rounded_up(lengths.prompt - 1, prefill.width),
    ]
    _check_context(max(lengths.total - 1, *padded_ends), litert_context(decode))
    return Generation(
        prompt=[],
        new_tokens=lengths.new,
        prefill=prefill,
        decode=next(graph for graph in graphs if not graph.padded),
        cache=[CacheSlot(input=spec.name, output=spec.name, dtype=_type(spec), shape=_sizes(spec)) for spec in slots],
        logits="logits",
        vocabulary=_vocabulary(_logits(decode)),
    )


def litert_context(decode: Signature) -> int | None:
    """The mask's width. Without a mask, the cache's second dimension, as the older converter lays it out."""
    by_name = {spec.name: spec for spec in decode.inputs}
    if "mask" in by_name:
        return _sizes(by_name["mask"])[-1]
    return next((max(_sizes(spec)[1:3]) for name, spec in by_name.items() if name.startswith("kv_cache_k")), None)


def executorch_layout(facts: DecoderFacts, lengths: Lengths) -> Generation:
    (signature,) = facts.signatures.values()
    ranks = [len(spec.shape or ()) for spec in signature.inputs]
    if len(signature.inputs) > 2:
        raise _unknown(signature.inputs[2], ["tokens", "their position"])
    if ranks != [2, 1] or any(spec.dtype not in ("int32", "int64") for spec in signature.inputs):
        raise UsageError(
            "its method does not take tokens [1, n] and a position [1] or [n].", "Export it with a cache of its own."
        )
    tokens, position = signature.inputs
    most = _upper_bound((tokens.shape or [])[1])
    if most > 1 and isinstance((tokens.shape or [])[1], int):
        raise UsageError(f"it takes exactly {most} tokens a call.", "Export it for one token, or with a dynamic shape.")
    ports = [_port(tokens, "tokens", [1, NEW]), _port(position, "positions", [1] if position.shape == [1] else [NEW])]
    return Generation(
        prompt=[],
        new_tokens=lengths.new,
        prefill=Graph(method=signature.method, ports=ports, width=min(most, lengths.chunk or DEFAULT_CHUNK)),
        decode=Graph(method=signature.method, ports=ports, width=1),
        cache=[],
        vocabulary=_upper_bound(signature.outputs[0].shape[-1]) if signature.outputs[0].shape else None,
    )


def _onnx_slot(spec: TensorSpec, signature: Signature, head_size: int | None, length: int) -> CacheSlot:
    output = spec.name.replace("past_key_values", "present")
    if output not in (each.name for each in signature.outputs):
        raise UsageError(
            f"it takes '{spec.name}' but gives no '{output}'.",
            "Name the merged decoder, which serves the first call too.",
        )
    if not spec.shape or len(spec.shape) < 3:
        raise UsageError(f"'{spec.name}' does not have a cache's shape.", "Export it with [batch, heads, past, size].")
    *heads, _, size = spec.shape[1:]
    size = size if isinstance(size, int) else head_size
    if size is None or not all(isinstance(count, int) for count in heads):
        raise UsageError(
            f"the model leaves the size of '{spec.name}' open.",
            "Put its genai_config.json beside it, or set `head_size` in `generate`.",
        )
    shape = [1, *(count for count in heads if isinstance(count, int)), length, size]
    return CacheSlot(input=spec.name, output=output, dtype=_type(spec), shape=shape, constant=".encoder." in spec.name)


def _encoder_port(spec: TensorSpec, encoder: Signature | None) -> Port:
    if encoder is None:
        raise UsageError(f"it takes '{spec.name}'.", 'Name its encoder: generate = { encoder = "encoder_model.onnx" }.')
    # Sizes that only running the encoder would tell count as 1, in the sample call alone.
    shape = [size if isinstance(size, int) else 1 for size in spec.shape or ()]
    if spec.name == "encoder_hidden_states":
        return Port(name=spec.name, role="encoded", dtype=_type(spec), shape=shape, source=encoder.outputs[0].name)
    if "attention_mask" not in (each.name for each in encoder.inputs):
        raise UsageError(f"it takes '{spec.name}', and the encoder has no attention_mask.", "Check `encoder`.")
    return Port(name=spec.name, role="encoder_input", dtype=_type(spec), shape=shape, source="attention_mask")


def _litert_graph(signature: Signature, slots: Sequence[TensorSpec]) -> Graph:
    cached = {spec.name for spec in slots}
    ports = []
    for spec in signature.inputs:
        if spec.name in _LITERT_PORTS:
            ports.append(_port(spec, _LITERT_PORTS[spec.name], _sizes(spec)))
        elif spec.name not in cached:
            raise _unknown(spec, [*_LITERT_PORTS, "kv_cache"])
    widths = [port.shape[-1] for port in ports if port.role == "tokens"]
    if not widths or not cached or not cached <= {spec.name for spec in signature.outputs}:
        raise UsageError(
            f"its signature '{signature.method}' does not take `tokens` and give back every kv_cache.",
            "Convert it with litert-torch's generative API.",
        )
    return Graph(method=signature.method, ports=ports, width=widths[0], padded=signature.method != DECODE_SIGNATURE)


def _port(spec: TensorSpec, role: Role, shape: list[int]) -> Port:
    if spec.dtype not in _FILLED_TYPES:
        raise UsageError(f"'{spec.name}' is {spec.dtype}.", f"Export it as one of: {', '.join(_FILLED_TYPES)}.")
    return Port(name=spec.name, role=role, dtype=_type(spec), shape=shape)


def _logits(signature: Signature) -> TensorSpec:
    for spec in signature.outputs:
        if spec.name == "logits":
            return spec
    raise UsageError("it has no output 'logits'.", "Export it with its language-model head.")


def _vocabulary(logits: TensorSpec) -> int | None:
    size = logits.shape[-1] if logits.shape else None
    return size if isinstance(size, int) else None


def _type(spec: TensorSpec) -> DType:
    if spec.dtype is None or spec.dtype in ("string", "bfloat16"):
        raise UsageError(f"'{spec.name}' is {spec.dtype or 'no plain tensor'}.", "Export it as float32 or float16.")
    return spec.dtype


def _sizes(spec: TensorSpec) -> list[int]:
    sizes = shapes.closed(spec.shape)
    if sizes is None:
        raise UsageError(
            f"'{spec.name}' has an open shape.", "Convert it with fixed lengths for prefill and the cache."
        )
    return sizes


def _upper_bound(size: int | str | None) -> int:
    """ExecuTorch's dynamic sizes read "at most N"."""
    return int(str(size).split()[-1])


def _rounded_up(count: int, width: int) -> int:
    return -(-count // width) * width


def _check_context(needed: int, context: int | None) -> None:
    if context is not None and needed > context:
        raise UsageError(
            f"this generation needs {needed:,} positions, and the model has {context:,}.",
            "Lower `prompt_tokens`, `new_tokens` or `depth`.",
        )


def _unknown(spec: TensorSpec, known: Sequence[str]) -> UsageError:
    return UsageError(
        f"the generation loop does not know its input '{spec.name}'.",
        f"It fills only: {', '.join(known)}. Without `generate`, and with every input given, single calls are timed.",
    )
