"""The entries that `init` may write for a model, the likeliest to run first."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from dgcloud.host.signature import Signature, TensorSpec
from dgcloud.runtimes import RUNTIMES
from dgcloud.suite.config.tables import GenerateTable
from dgcloud.suite.data import binding, media, shapes, values
from dgcloud.suite.data.inputs import sample_table, usual_constant
from dgcloud.suite.data.shapes import ShapeFlag
from dgcloud.suite.generation.encoders import usual_encoder_name
from dgcloud.suite.generation.lengths import shortened_defaults
from dgcloud.suite.init.guessing import guesses, stated_length
from dgcloud.suite.init.reader import ModelReader
from dgcloud.suite.init.toml_text import Draft
from dgcloud.suite.models.formats import detect

_ENCODED_PROMPT_TOKENS = 4
"""A decoder with an encoder starts from a few control tokens."""
_SHORT_CONTEXTS = (128, 64, 32, 16)
"""Tried for a decoder that does not tell its own."""

_PLACEHOLDER = TensorSpec("NAME", None, None)
"""For the user to fill in, where the model could not be opened. A warning has already said why."""


def input_specs(signature: Signature | None, flags: Sequence[ShapeFlag]) -> list[TensorSpec]:
    """Lists a model's inputs. For a model that cannot be read here, --shape is all that is known of its inputs."""
    return signature.inputs if signature else [TensorSpec(flag.name, None, None) for flag in flags]


def drafts_for(
    file: Path, name: str, signature: Signature | None, flags: Sequence[ShapeFlag], reader: ModelReader
) -> Iterator[Draft]:
    file_format = detect(file)
    runtime = RUNTIMES[file_format.readers[0]]
    scenario = "xnnpack_1thread" if reader.defaults_to_xnnpack(file, signature) else "cpu_1thread"
    draft = Draft({"name": name, "file": file, "scenarios": [scenario]}, is_unfinished=signature is None)
    draft.notes["scenarios"] = "also " + ", ".join(runtime.suggested_scenarios)
    if runtime.needs_builds:
        draft.warnings.append(f'name its builds under [runtimes."{file_format.readers[0]}"], as the file shows')
        draft.is_unfinished = draft.needs_builds = True
    if runtime.only_generates:  # It has no inputs to read, so it need not load here.
        draft.notes["generate"] = "or prompt = text"
        draft.keys["generate"] = _lengths(GenerateTable(), reader.context(file))
        return iter([draft])
    if signature and not flags and file_format.is_decoder(file, signature):
        return _generating(draft, file, signature, reader)
    if (key := runtime.entry_point_key) and signature and len(signature.methods) > 1:
        draft.commented[key] = signature.method or signature.methods[0]
        draft.notes[key] = f"one of {', '.join(signature.methods)}; each has its own inputs"
    specs = input_specs(signature, flags)
    if signature is None and not specs:
        specs = [_PLACEHOLDER]
    return _with_inputs(draft, file, specs, flags, reader)


def _generating(draft: Draft, file: Path, signature: Signature, reader: ModelReader) -> Iterator[Draft]:
    draft.notes["generate"] = "or prompt = text or token ids; also depth"
    context = reader.context(file)
    if any(spec.name == "encoder_hidden_states" for spec in signature.inputs):
        encoder = _encoder_beside(file)
        lengths = _lengths(GenerateTable(prompt_tokens=_ENCODED_PROMPT_TOKENS), context)
        draft.keys["generate"] = {**lengths, "encoder": encoder}
        described = reader.signature(encoder, may_be_absent=True)
        draft.is_unfinished = described is None
        yield from _with_inputs(draft, encoder, input_specs(described, []), [], reader)
        return
    for positions in [context, *(() if context else _SHORT_CONTEXTS)]:
        attempt = copy.deepcopy(draft)
        attempt.keys["generate"] = _lengths(GenerateTable(), positions)
        yield attempt


def _lengths(table: GenerateTable, context: int | None) -> dict[str, int]:
    return {"prompt_tokens": table.prompt_tokens, "new_tokens": table.new_tokens} | shortened_defaults(table, context)


def _encoder_beside(decoder: Path) -> Path:
    encoder = decoder.with_name(usual_encoder_name(decoder.name))
    return encoder if encoder != decoder and encoder.is_file() else decoder.with_name("encoder_model.onnx")


def _with_inputs(
    draft: Draft, file: Path, specs: Sequence[TensorSpec], flags: Sequence[ShapeFlag], reader: ModelReader
) -> Iterator[Draft]:
    """Yields the draft with each guess at the open sizes. The inputs are those of `file`."""
    declared = {spec.name: spec.shape for spec in specs}
    operators = detect(file).special_operators(file) if specs else frozenset()
    # An argument that was fixed at export needs no line, and takes no other value.
    wanted = [spec for spec in _with_flags(specs, flags) if spec.exported_value is None]
    tensors = [spec for spec in wanted if not _leave_to_user(draft, spec, media.example_file(operators, spec))]
    needed = [spec for spec in wanted if spec not in tensors and not spec.optional]
    if to_fill_in := [f"'{spec.name}'" for spec in needed if spec != _PLACEHOLDER]:
        draft.warnings.append(f"fill in the commented lines for its inputs {', '.join(to_fill_in)}")
        draft.is_unfinished = True
    batched = shapes.with_batches_of_one([spec.shape or [] for spec in tensors])
    settled = {spec.name: shapes.closed(pattern) for spec, pattern in zip(tensors, batched, strict=True)}
    for guess in guesses(tensors, reader.graph(file) if None in settled.values() else None):
        attempt = copy.deepcopy(draft)
        for spec in tensors:
            _add_tensor(attempt, spec, guess[spec.name], declared[spec.name], stated_length(spec, tensors, guess))
        if open_names := [name for name in guess if guess[name] != settled[name]]:
            guessed = ", ".join(f"'{name}' {guess[name]}" for name in open_names)
            attempt.warnings.insert(0, f"open sizes are guessed, so set your own: {guessed}")
        yield attempt


def _with_flags(specs: Sequence[TensorSpec], flags: Sequence[ShapeFlag]) -> Iterator[TensorSpec]:
    sizes = binding.flagged_sizes(flags, specs)
    for position, spec in enumerate(specs):
        if flag := binding.flag_for(flags, position, specs):
            yield replace(spec, shape=[*flag.shape], dtype=spec.dtype or flag.dtype)
        else:
            yield replace(spec, shape=spec.shape and [*shapes.with_sizes(spec.shape, sizes)])


def _leave_to_user(draft: Draft, spec: TensorSpec, example_file: str | None) -> bool:
    """Adds a commented line for an input that cannot be guessed, and returns whether this is one."""
    if example_file:
        table, note = {"file": example_file}, "the model decodes a file: name a real one"
    elif spec.scalar or spec.optional or spec.shape is None:
        table = sample_table(spec.dtype, spec.shape, scalar=spec.scalar)
        if not spec.scalar:
            table = {"dtype": spec.dtype or "float32"} | table
        note = "optional" if spec.optional else "the model does not say: fill this in"
    else:
        return False
    draft.commented.setdefault("inputs", {})[spec.name] = table
    draft.notes[f"inputs.{spec.name}"] = note
    return True


def _add_tensor(
    draft: Draft, spec: TensorSpec, shape: list[int], declared: shapes.Pattern | None, length: int | None
) -> None:
    dtype = spec.dtype or "float32"
    constant = length or usual_constant(spec.name, dtype)
    draft.keys.setdefault("inputs", {})[spec.name] = {"dtype": dtype, "shape": shape, "constant": constant}
    remarks = []
    if declared and shapes.closed(declared) is None:
        remarks.append(f"the model takes {shapes.written(declared)}")
    if length:
        remarks.append("the other input's length: change them together")
    if constant is None and dtype != "string":
        low, high = values.default_range(dtype)
        remarks.append(f"random, from {low} to {high}")
    draft.notes[f"inputs.{spec.name}"] = "; ".join(remarks)
