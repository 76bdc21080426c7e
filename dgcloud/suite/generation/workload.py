"""The workload of a model that generates: its tokens, its layout, and what the host makes of them."""

import hashlib
from dataclasses import replace

import numpy as np

from dgcloud.errors import UsageError
from dgcloud.host.errors import ModelError
from dgcloud.host.signature import HostRun
from dgcloud.schema.generation import CacheSlot, Encoder, Generation
from dgcloud.schema.ports import port_values
from dgcloud.schema.stored_tensors import Tensor
from dgcloud.schema.tensors import Array, encode, numpy_dtype
from dgcloud.schema.workloads import MIN_SDK, Step, Workload
from dgcloud.suite.config.paths import shown
from dgcloud.suite.config.tables import GenerateTable, SequenceTable
from dgcloud.suite.data import limits
from dgcloud.suite.data.inputs import Inputs
from dgcloud.suite.data.tensors import Tensors
from dgcloud.suite.generation.lengths import lengths_of
from dgcloud.suite.models.inspection import Inspected, Inspector, encoder_location

# Low ids are special tokens, and a vocabulary that the model does not state has at least this many.
_FIRST_SEEDED_ID, _LEAST_VOCABULARY, _MOST_SEEDED_IDS = 3, 32, 1000


def generation_workload(
    inspected: Inspected, inspector: Inspector, tensors: Tensors
) -> tuple[Workload, HostRun | None, list[str]]:
    """Returns the workload, the host's run of it, and the names of its encoder's random inputs."""
    model, table = inspected.model, inspected.model.table
    assert table.generate
    try:
        generation = _with_tokens(_layout(inspected, table.generate), table.generate, str(table.seed))
    except UsageError as error:
        raise UsageError(f"{shown(table.file)} cannot generate: {error.cause}", error.remedy) from error
    for slot in generation.cache:
        limits.check_tensor(slot.dtype, _at_depth(slot, generation.full_depth), model.entry.where("generate"))

    # Without an encoder there is no input to give, so this refuses any that is written.
    inputs = Inputs(model, inspected.inputs, inspector.suite.shapes, tensors, {}, inspected.input_ranges)
    (encoder_inputs,) = inputs.steps(SequenceTable(), ())
    if table.generate.encoder:
        generation.encoder = Encoder(file=encoder_location(table.generate.encoder), inputs=encoder_inputs)
    workload = Workload(
        name=model.name,
        file=inspected.file,
        method=generation.decode.method,
        sequences=[[Step(inputs=_sample_call(generation, tensors))]],
        arguments=inputs.arguments,
        mmap=table.mmap,
        min_sdk=max(table.min_sdk, MIN_SDK),
        expected_ms=table.expected_ms,
        generation=generation,
    )
    host_run = _tried(workload, inspected, inspector, tensors)
    if host_run and table.reference != "none":
        generation.host_choices = host_run.token_choices
        workload.reference, workload.accuracy_enforced = "host", table.asks_for_host
    return workload, host_run, list(inputs.seeded)


def _layout(inspected: Inspected, table: GenerateTable) -> Generation:
    assert inspected.decoder
    facts = inspected.decoder
    if table.head_size:
        facts = replace(facts, settings=replace(facts.settings, head_size=table.head_size))
    return inspected.model.format.layout(facts, lengths_of(table))


def _with_tokens(generation: Generation, table: GenerateTable, seed: str) -> Generation:
    vocabulary = generation.vocabulary
    if table.prompt and vocabulary and max(table.prompt) >= vocabulary:
        raise UsageError(
            f"`prompt` has the id {max(table.prompt):,}, and the vocabulary only {vocabulary:,} tokens.",
            "Use this model's own tokeniser.",
        )
    end = min(vocabulary or _LEAST_VOCABULARY, _MOST_SEEDED_IDS)
    first = _FIRST_SEEDED_ID if end > 2 * _FIRST_SEEDED_ID else 0

    def seeded(what: str, count: int) -> list[int]:
        noise = np.frombuffer(hashlib.shake_128(f"{seed}/{what}".encode()).digest(4 * count), "<u4")
        return [int(token) for token in first + noise % (end - first)]

    generation.filler = seeded("filler", table.depth)
    generation.prompt = table.prompt or seeded("prompt", table.prompt_tokens)
    return generation


def _sample_call(generation: Generation, tensors: Tensors) -> list[Tensor]:
    """The last decode step, on a cache of zeros. Equal tensors are stored once, so it takes little room."""
    depth = generation.full_depth - 2
    sourced = [port for port in generation.decode.ports if port.source]
    from_encoder = {port.name: np.ones(port.shape, numpy_dtype(port.dtype)) for port in sourced}
    values = port_values(generation.decode, generation.prompt[-1:], depth, from_encoder)
    stored = [_stored(name, array, tensors) for name, array in values.items()]
    for slot in generation.cache:
        shape = _at_depth(slot, 1 if slot.constant else depth)
        stored.append(_stored(slot.input, np.zeros(shape, numpy_dtype(slot.dtype)), tensors))
    return stored


def _at_depth(slot: CacheSlot, depth: int) -> list[int]:
    return [depth if axis == slot.token_axis else size for axis, size in enumerate(slot.shape)]


def _stored(name: str, array: Array, tensors: Tensors) -> Tensor:
    dtype, data = encode(array)
    return Tensor(name=name, dtype=dtype, shape=list(array.shape), blob=tensors.blobs.add_bytes(data))


def _tried(workload: Workload, inspected: Inspected, inspector: Inspector, tensors: Tensors) -> HostRun | None:
    """The host farm is about to run it anyway."""
    model, table = inspected.model, inspected.model.table
    if not (table.asks_for_host or (inspector.for_phones and table.preflight)):
        return None
    try:
        return inspector.preflight.try_workload(model.runtime, workload, tensors.blobs)
    except ModelError as error:
        if table.asks_for_host or not inspector.excuses(model, error):
            raise UsageError(f"{shown(table.file)} cannot generate: {error.cause}", error.remedy) from error
        inspector.progress.warning(f"{model.name} goes to the phones untried: {error.cause}")
        return None
