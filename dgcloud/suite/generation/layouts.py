"""How each kind of export takes its tokens and its cache. An input that is not known here is refused, never guessed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dgcloud.errors import UsageError
from dgcloud.host.signature import Signature, TensorSpec
from dgcloud.schema.generation import NEW, CacheSlot, Generation, Graph, Port, Role
from dgcloud.schema.stored_tensors import DType
from dgcloud.suite.data import shapes
from dgcloud.suite.generation.onnx_settings import OnnxSettings
from dgcloud.suite.generation.onnx_wiring import Wiring

DEFAULT_CHUNK = 128
DECODE_SIGNATURE = "decode"
EXECUTORCH_CONTEXT_METHODS = ("get_max_context_len", "get_max_seq_len")
"""The first that a program has gives its context. Beside the first, the second is the longest prompt."""

_EXECUTORCH_METADATA = frozenset({"use_kv_cache", *EXECUTORCH_CONTEXT_METHODS})
_LITERT_PORTS: dict[str, Role] = {"tokens": "tokens", "input_pos": "positions", "mask": "causal_mask"}
_FILLED_TYPES = ("int32", "int64", "bool", "float32")


@dataclass(frozen=True)
class DecoderFacts:
    """What a model's files say."""

    signatures: Mapping[str | None, Signature]
    """By method. LiteRT's are `decode` and each `prefill`; the others have one."""
    encoder: Signature | None = None
    context: int | None = None
    """How many positions it has, where that is known."""
    vocabulary: int | None = None
    """For a format that states it outside `signatures`."""
    cache_bytes_per_token: int = 0
    """For a model that keeps its own cache, where its file tells."""
    settings: OnnxSettings = field(default_factory=OnnxSettings)
    wiring: Wiring = field(default_factory=Wiring)
    """With `settings`, only for ONNX."""


@dataclass(frozen=True)
class Lengths:
    depth: int
    prompt: int
    new: int
    chunk: int | None

    @property
    def total(self) -> int:
        return self.depth + self.prompt + self.new


def litert_methods(methods: Sequence[str]) -> list[str]:
    """The signatures that generation needs, or none if the model lacks any."""
    prefills = [method for method in methods if re.fullmatch(r"prefill(_\d+)?", method)]
    return [DECODE_SIGNATURE, *prefills] if prefills and DECODE_SIGNATURE in methods else []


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
    check_context(max(lengths.total - 1, *padded_ends), facts.context)
    return Generation(
        prompt=[],
        new_tokens=lengths.new,
        prefill=prefill,
        decode=next(graph for graph in graphs if not graph.padded),
        cache=[
            CacheSlot(input=spec.name, output=spec.name, dtype=plain_type(spec), shape=_sizes(spec)) for spec in slots
        ],
        logits="logits",
        vocabulary=vocabulary_of(logits_of(decode, "logits")),
    )


def litert_context(decode: Signature) -> int | None:
    """The mask's width. Without a mask, the cache's second dimension, as the older converter lays it out."""
    by_name = {spec.name: spec for spec in decode.inputs}
    if "mask" in by_name:
        return _sizes(by_name["mask"])[-1]
    return next((max(_sizes(spec)[1:3]) for name, spec in by_name.items() if name.startswith("kv_cache_k")), None)


def is_executorch_decoder(signature: Signature) -> bool:
    """Whether the signature is a language model's.

    Other models take two tensors of integers too, but only a language model has the exporter's metadata.
    """
    return _takes_tokens_and_position(signature) and not _EXECUTORCH_METADATA.isdisjoint(signature.methods)


def _takes_tokens_and_position(signature: Signature) -> bool:
    ranks = [len(spec.shape or ()) for spec in signature.inputs]
    return ranks == [2, 1] and all(spec.dtype in ("int32", "int64") for spec in signature.inputs)


def executorch_layout(facts: DecoderFacts, lengths: Lengths) -> Generation:
    (signature,) = facts.signatures.values()
    if len(signature.inputs) > 2:
        raise unknown_input(signature.inputs[2], ["tokens", "their position"])
    if not _takes_tokens_and_position(signature):
        raise UsageError(
            "its method does not take tokens [1, n] and a position [1] or [n].", "Export it with a cache of its own."
        )
    tokens, position = signature.inputs
    most = shapes.largest((tokens.shape or [])[1]) or 1
    if most > 1 and isinstance((tokens.shape or [])[1], int):
        raise fixed_width(most)
    check_context(lengths.total - 1, facts.context)  # The last token is chosen, and never fed.
    ports = [
        filled_port(tokens, "tokens", [1, NEW]),
        filled_port(position, "positions", [1] if position.shape == [1] else [NEW]),
    ]
    return Generation(
        prompt=[],
        new_tokens=lengths.new,
        prefill=Graph(method=signature.method, ports=ports, width=min(most, lengths.chunk or DEFAULT_CHUNK)),
        decode=Graph(method=signature.method, ports=ports, width=1),
        cache=[],
        vocabulary=shapes.largest(signature.outputs[0].shape[-1]) if signature.outputs[0].shape else None,
    )


def _litert_graph(signature: Signature, slots: Sequence[TensorSpec]) -> Graph:
    cached = {spec.name for spec in slots}
    ports = []
    for spec in signature.inputs:
        if spec.name in _LITERT_PORTS:
            ports.append(filled_port(spec, _LITERT_PORTS[spec.name], _sizes(spec)))
        elif spec.name not in cached:
            raise unknown_input(spec, [*_LITERT_PORTS, "kv_cache"])
    widths = [port.shape[-1] for port in ports if port.role == "tokens"]
    if not widths or not cached or not cached <= {spec.name for spec in signature.outputs}:
        raise UsageError(
            f"its signature '{signature.method}' does not take `tokens` and give back every kv_cache.",
            "Convert it with litert-torch's generative API.",
        )
    return Graph(method=signature.method, ports=ports, width=widths[0], padded=signature.method != DECODE_SIGNATURE)


def filled_port(spec: TensorSpec, role: Role, shape: list[int]) -> Port:
    if spec.dtype not in _FILLED_TYPES:
        raise UsageError(f"'{spec.name}' is {spec.dtype}.", f"Export it as one of: {', '.join(_FILLED_TYPES)}.")
    return Port(name=spec.name, role=role, dtype=plain_type(spec), shape=shape)


def logits_of(signature: Signature, name: str) -> TensorSpec:
    for spec in signature.outputs:
        if spec.name == name:
            return spec
    raise UsageError(f"it has no output '{name}'.", "Export it with its language-model head.")


def vocabulary_of(logits: TensorSpec) -> int | None:
    size = logits.shape[-1] if logits.shape else None
    return size if isinstance(size, int) else None


def plain_type(spec: TensorSpec) -> DType:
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


def _rounded_up(count: int, width: int) -> int:
    return -(-count // width) * width


def check_context(needed: int, context: int | None) -> None:
    if context is not None and needed > context:
        raise UsageError(
            f"this generation needs {needed:,} positions, and the model has {context:,}.",
            "Shorten `prompt`, or lower `prompt_tokens`, `new_tokens` or `depth`.",
        )


def fixed_width(count: int) -> UsageError:
    return UsageError(f"it takes exactly {count} tokens a call.", "Export it for one token, or with a dynamic shape.")


def unknown_input(spec: TensorSpec, known: Sequence[str]) -> UsageError:
    return UsageError(
        f"the generation loop does not know its input '{spec.name}'.",
        f"It fills only: {', '.join(known)}. Without `generate`, and with every input given, single calls are timed.",
    )
