"""The workload of a model that generates: its tokens, its layout, and what the host makes of them."""

import numpy as np

from dgcloud.errors import UsageError
from dgcloud.host.errors import ModelError
from dgcloud.host.signature import HostRun
from dgcloud.progress import Progress
from dgcloud.schema.generation import Encoder, Generation
from dgcloud.schema.ports import port_values
from dgcloud.schema.stored_tensors import Tensor
from dgcloud.schema.tensors import Array, encode, numpy_dtype
from dgcloud.schema.workloads import MIN_SDK, Step, Workload
from dgcloud.suite.config.data_tables import SequenceTable
from dgcloud.suite.config.paths import shown
from dgcloud.suite.config.tables import GenerateTable
from dgcloud.suite.data import limits
from dgcloud.suite.data.inputs import Inputs
from dgcloud.suite.data.tensors import Tensors
from dgcloud.suite.generation.lengths import lengths_of
from dgcloud.suite.generation.passage import passage_for
from dgcloud.suite.generation.tokens import check_vocabulary, natural_tokens, seeded_tokens, written_prompt
from dgcloud.suite.models.inspection import Inspected, Inspector, encoder_location


def generation_workload(
    inspected: Inspected, inspector: Inspector, tensors: Tensors
) -> tuple[Workload, HostRun | None, list[str]]:
    """Returns the workload, the host's run of it, and the names of its encoder's random inputs."""
    model, table = inspected.model, inspected.model.table
    assert table.generate
    try:
        generation = inspected.layout(lengths_of(table.generate, inspected.tokeniser))
        _add_tokens(generation, inspected, table.generate, inspector.progress)
        model.format.add_text(table.file, generation, table.generate.prompt)
    except UsageError as error:
        raise UsageError(f"{shown(table.file)} cannot generate: {error.cause}", error.remedy) from error
    generation.passage = passage_for(generation, inspected)
    for slot in generation.cache:
        limits.check_tensor(slot.dtype, slot.shape_at(generation.full_depth), model.entry.where("generate"))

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
        host_build=inspected.host_build,
    )
    host_run = _tried(workload, inspected, inspector, tensors)
    if host_run and table.reference != "none":
        generation.host_choices = host_run.token_choices
        if generation.text:
            generation.text.host_continuations = host_run.continuations
        workload.reference, workload.accuracy_enforced = "host", table.asks_for_host
    return workload, host_run, list(inputs.seeded)


def _add_tokens(generation: Generation, inspected: Inspected, table: GenerateTable, progress: Progress) -> None:
    vocabulary, seed = generation.vocabulary, inspected.model.table.seed
    prompt = written_prompt(table, inspected.tokeniser)
    check_vocabulary(prompt or [], vocabulary, "`prompt`")
    if natural := _natural(inspected, table.depth + table.prompt_tokens, vocabulary, progress):
        generation.filler, generation.prompt = natural[: table.depth], prompt or natural[table.depth :]
        generation.has_natural_text = True
    else:
        generation.filler = seeded_tokens(f"{seed}/filler", table.depth, vocabulary)
        generation.prompt = prompt or seeded_tokens(f"{seed}/prompt", table.prompt_tokens, vocabulary)


def _natural(inspected: Inspected, count: int, vocabulary: int | None, progress: Progress) -> list[int] | None:
    """Returns tokens of English text, or None. A decoder that follows an encoder expects no text but the encoder's."""
    if inspected.tokeniser is None or inspected.model.table.encoder:
        return None
    try:
        ids = natural_tokens(inspected.tokeniser, count)
        check_vocabulary(ids, vocabulary, "its tokeniser")
    except UsageError as error:
        progress.warning(f"{inspected.model.plain_name} cannot use dgcloud's English text: {error.cause}")
        return None
    return ids


def _sample_call(generation: Generation, tensors: Tensors) -> list[Tensor]:
    """The last decode step, on a cache of zeros. Equal tensors are stored once, so it takes little room."""
    depth = generation.full_depth - 2
    sourced = [port for port in generation.decode.ports if port.source]
    from_encoder = {port.name: np.ones(port.shape, numpy_dtype(port.dtype)) for port in sourced}
    values = port_values(generation.decode, generation.prompt[-1:], depth, from_encoder)
    stored = [_stored(name, array, tensors) for name, array in values.items()]
    for slot in generation.cache:
        shape = slot.shape_at(1 if slot.constant else depth)
        stored.append(_stored(slot.input, np.zeros(shape, numpy_dtype(slot.dtype)), tensors))
    return stored


def _stored(name: str, array: Array, tensors: Tensors) -> Tensor:
    dtype, data = encode(array)
    return Tensor(name=name, dtype=dtype, shape=list(array.shape), blob=tensors.blobs.add_bytes(data))


def _tried(workload: Workload, inspected: Inspected, inspector: Inspector, tensors: Tensors) -> HostRun | None:
    """Tries the model on this computer, unless the host farm is about to run it anyway."""
    model, table = inspected.model, inspected.model.table
    # Only a try shows whether a build that the user named is fit for use.
    wants_a_try = table.preflight and (inspector.for_phones or inspected.host_build is not None)
    if inspected.unchecked or not (table.asks_for_host or wants_a_try):
        return None
    try:
        return inspector.preflight.try_workload(model.runtime, workload, tensors.blobs)
    except ModelError as error:
        if table.asks_for_host or not inspector.excuses(model, error):
            raise UsageError(f"{shown(table.file)} cannot generate: {error.cause}", error.remedy) from error
        inspector.warn_untried(model.name, error.cause)
        return None
