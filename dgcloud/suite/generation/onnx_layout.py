"""How an ONNX decoder takes its tokens and its cache. Each part of the cache is carried in its own way."""

import re

from dgcloud.errors import UsageError
from dgcloud.host.signature import Signature, TensorSpec
from dgcloud.schema.generation import ALL, NEW, CacheSlot, Generation, Graph, Port, Role
from dgcloud.suite.data import shapes
from dgcloud.suite.generation import layouts
from dgcloud.suite.generation.layouts import DEFAULT_CHUNK, DecoderFacts, Lengths
from dgcloud.suite.generation.onnx_settings import GENAI_CONFIG, OnnxSettings
from dgcloud.suite.generation.onnx_wiring import Wiring

_PORTS: dict[str, tuple[Role, list[int]]] = {
    "input_ids": ("tokens", [1, NEW]),
    "attention_mask": ("ones", [1, ALL]),
    "position_ids": ("positions", [1, NEW]),
    "cache_position": ("positions", [NEW]),
    "use_cache_branch": ("has_past", [1]),
    "num_logits_to_keep": ("ones", []),
    "logits_to_keep": ("ones", []),
}
_ENCODER_PORTS = ("encoder_hidden_states", "encoder_attention_mask")
_LENGTH = re.compile("past|seq|len|total", re.IGNORECASE)
_STATE = re.compile("conv|recurrent|ssm|state")


def position_inputs(settings: OnnxSettings) -> list[str]:
    return [settings.input_name(usual) for usual, (role, _) in _PORTS.items() if role == "positions"]


def onnx_context(signature: Signature, settings: OnnxSettings, wiring: Wiring) -> int | None:
    """Returns the least of what its settings state, its table of positions, its mask and its cache hold."""
    limits = [settings.context, wiring.positions]
    for spec in signature.inputs:
        shape, output = spec.shape or [], _output_for(spec, signature, settings)
        if shape and spec.name == settings.input_name("attention_mask"):
            limits.append(_fixed(shape[-1]))
        elif output and len(shape) > 2 and wiring.is_in_place(spec.name, output.name):
            limits.append(_fixed(shape[-2]))
        elif output and len(shape) > 2 and wiring.is_scattered(output.name) and not _STATE.search(spec.name):
            limits.append(max(_fixed(size) or 0 for size in shape[1:-1]))  # Heads come before tokens, or after.
    return min(filter(None, limits), default=None)


def onnx_layout(facts: DecoderFacts, lengths: Lengths) -> Generation:
    (signature,) = facts.signatures.values()
    settings = facts.settings
    if settings.input_name("input_ids") not in (spec.name for spec in signature.inputs):
        raise _no_decoder(f"`{settings.input_name('input_ids')}`")
    ports = [_port(spec, facts) for spec in signature.inputs if not settings.is_cache(spec)]
    cache = [_slot(spec, facts, lengths.total) for spec in signature.inputs if settings.is_cache(spec)]
    if not cache:
        raise _no_decoder("`past_key_values`")
    layouts.check_context(lengths.total, facts.context)
    _check_mask(ports, cache, facts)
    _check_encoder(ports, facts, lengths)
    logits = layouts.logits_of(signature, settings.output_name("logits"))
    return Generation(
        prompt=[],
        new_tokens=lengths.new,
        prefill=Graph(ports=ports, width=_width(ports, signature, lengths)),
        decode=Graph(ports=ports, width=1),
        cache=cache,
        logits=logits.name,
        vocabulary=layouts.vocabulary_of(logits),
    )


def _no_decoder(lacking: str) -> UsageError:
    return UsageError(
        f"it takes no {lacking}, so it is not a decoder with a KV cache.",
        "Export it with past key values, as in Optimum's task text-generation-with-past. "
        f"If its inputs have other names, give them in a {GENAI_CONFIG} beside it.",
    )


def _check_mask(ports: list[Port], cache: list[CacheSlot], facts: DecoderFacts) -> None:
    """Refuses a sliding window beside a mask of a fixed size.

    A window of a fixed size fills from its end, and exports differ in how their masks follow that.
    """
    mask = facts.settings.input_name("attention_mask")
    has_fixed_mask = any(port.name == mask and ALL not in port.shape for port in ports)
    for slot in cache:
        if has_fixed_mask and facts.wiring.is_window(slot.output) and not _STATE.search(slot.input):
            raise UsageError(
                f"'{slot.input}' is a sliding-window cache, which does not work with the fixed size of '{mask}'.",
                "Export it with open lengths, or with a cache that is written by position.",
            )


def _check_encoder(ports: list[Port], facts: DecoderFacts, lengths: Lengths) -> None:
    if not facts.encoder:
        return
    if not any(port.role == "encoded" for port in ports):
        raise UsageError("it takes no `encoder_hidden_states`.", "Remove `encoder`, or name the merged decoder.")
    if lengths.depth:
        raise UsageError("a decoder with an encoder starts from an empty cache.", "Remove `depth`.")
    # The branch that a merged decoder takes with a past is exported for one token.
    if lengths.chunk and lengths.chunk < lengths.prompt:
        raise UsageError("a decoder with an encoder takes its prompt in one call.", "Remove `chunk`.")


def _width(ports: list[Port], signature: Signature, lengths: Lengths) -> int:
    """Returns the most tokens in one prefill call."""
    tokens = next(port.name for port in ports if port.role == "tokens")
    shape = next(spec.shape for spec in signature.inputs if spec.name == tokens)
    if count := _fixed(shape[-1] if shape else None):
        if count > 1:
            raise layouts.fixed_width(count)
        return 1
    is_merged = any(port.role == "has_past" for port in ports)
    return lengths.chunk or (max(lengths.depth, lengths.prompt) if is_merged else DEFAULT_CHUNK)


def _port(spec: TensorSpec, facts: DecoderFacts) -> Port:
    known = {facts.settings.input_name(usual): usual for usual in (*_PORTS, *_ENCODER_PORTS)}
    if spec.name not in known:
        raise layouts.unknown_input(spec, [*_PORTS, f"a cache named past_* or in a {GENAI_CONFIG}"])
    usual = known[spec.name]
    if usual in _ENCODER_PORTS:
        return _encoder_port(spec, usual, facts.encoder)
    role, shape = _PORTS[usual]
    declared = spec.shape or []
    if usual == "attention_mask" and len(declared) == 4 and spec.dtype in ("float32", "bool"):
        role, shape = "causal_mask", [1, 1, NEW, ALL]
    elif role == "positions" and len(declared) == 1:
        shape = [NEW]
    elif declared and not shape:
        shape = [1]
    if declared and not (len(declared) == len(shape) and (shape[0] == NEW or _fixed(declared[0]) in (None, 1))):
        raise UsageError(
            f"'{spec.name}' has the shape {shapes.written(declared)}.",
            f"Export it with {len(shape)} dimensions, for a batch of 1.",
        )
    if declared and shape[-1] == ALL:
        shape = [*shape[:-1], _fixed(declared[-1]) or ALL]
    return layouts.filled_port(spec, role, shape)


def _encoder_port(spec: TensorSpec, usual: str, encoder: Signature | None) -> Port:
    if encoder is None:
        raise UsageError(f"it takes '{spec.name}'.", 'Name its encoder: generate = { encoder = "encoder_model.onnx" }.')
    # Sizes that only running the encoder would tell count as 1, in the sample call alone.
    shape, dtype = [_fixed(size) or 1 for size in spec.shape or ()], layouts.plain_type(spec)
    if usual == "encoder_hidden_states":
        return Port(name=spec.name, role="encoded", dtype=dtype, shape=shape, source=encoder.outputs[0].name)
    if "attention_mask" not in (each.name for each in encoder.inputs):
        raise UsageError(f"it takes '{spec.name}', and the encoder has no attention_mask.", "Check `encoder`.")
    return Port(name=spec.name, role="encoder_input", dtype=dtype, shape=shape, source="attention_mask")


def _slot(spec: TensorSpec, facts: DecoderFacts, total: int) -> CacheSlot:
    (signature,) = facts.signatures.values()
    output = _output_for(spec, signature, facts.settings)
    if output is None:
        raise UsageError(
            f"it takes '{spec.name}' but gives no '{facts.settings.outputs_for(spec.name)[0]}'.",
            "Name the merged decoder, which serves the first call too.",
        )
    if not spec.shape:
        raise UsageError(f"'{spec.name}' does not have a cache's shape.", "Export it with [batch, heads, past, size].")
    pattern = list(spec.shape)
    for axis in _batch_axes(spec, signature, facts.settings):
        pattern[axis] = 1
    token_axis = _token_axis(spec.name, pattern)
    in_place = facts.encoder is None and facts.wiring.is_in_place(spec.name, output.name)
    if token_axis is not None:
        pattern[token_axis] = total if in_place else 0
    if not (_fixed(pattern[-1]) or token_axis == len(pattern) - 1 or _STATE.search(spec.name)):
        pattern[-1] = facts.settings.head_size
    shape = shapes.closed(pattern)
    if shape is None:
        raise UsageError(
            f"the model leaves the size of '{spec.name}' open: it is {shapes.written(spec.shape)}.",
            "Export it with only its batch and its length open."
            if shapes.closed(pattern[:-1]) is None or _STATE.search(spec.name)
            else f"Put its {GENAI_CONFIG} beside it, or set `head_size` in `generate`.",
        )
    if token_axis is None and not shapes.fits(shape, output.shape):
        raise UsageError(
            f"'{spec.name}' is {shapes.written(spec.shape)}, so '{output.name}', "
            f"which is {shapes.written(output.shape or [])}, cannot take its place.",
            "Export it to give its whole cache back.",
        )
    slot = CacheSlot(input=spec.name, output=output.name, dtype=layouts.plain_type(spec), shape=shape)
    slot.constant = facts.settings.attends_to_encoder(spec.name)
    if in_place:
        slot.update = "in_place"
    elif token_axis is not None:
        slot.token_axis = token_axis
        slot.update = "replaced" if facts.wiring.is_window(output.name) else "appended"
    return slot


def _output_for(spec: TensorSpec, signature: Signature, settings: OnnxSettings) -> TensorSpec | None:
    outputs = {output.name: output for output in signature.outputs}
    return next((outputs[name] for name in settings.outputs_for(spec.name) if name in outputs), None)


def _batch_axes(spec: TensorSpec, signature: Signature, settings: OnnxSettings) -> list[int]:
    """Finds a cache's batch axes.

    The batch has the name of the tokens' batch, or else comes first. A product with the heads is none.
    """
    tokens = next(each.shape for each in signature.inputs if each.name == settings.input_name("input_ids"))
    names = {"batch", "batch_size", *(size for size in (tokens or [])[:1] if isinstance(size, str))}
    shape = spec.shape or []
    if named := [axis for axis, size in enumerate(shape) if size in names]:
        return named
    is_other = isinstance(shape[0], int) or "head" in (shape[0] or "") or _LENGTH.search(shape[0] or "")
    return [] if is_other else [0]


def _token_axis(name: str, pattern: shapes.Pattern) -> int | None:
    """Finds the open dimension along which a cache grows. A state, or a cache of a fixed size, has none."""
    open_axes = [axis for axis, size in enumerate(pattern) if not isinstance(size, int)]
    usual = len(pattern) - 2
    if usual in open_axes and not _STATE.search(name):
        return usual
    return next((axis for axis in open_axes if _LENGTH.search(str(pattern[axis]))), None)


def _fixed(size: int | str | None) -> int | None:
    return size if isinstance(size, int) else None
