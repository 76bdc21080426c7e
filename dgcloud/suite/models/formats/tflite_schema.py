"""Looks into a TFLite file without its runtime. Reading past the end raises `struct.error`."""

import struct

from dgcloud.host.engines.flatbuffer import Table

# Field numbers in TFLite's schema.fbs.
MODEL_OPERATOR_CODES, MODEL_SUBGRAPHS, MODEL_BUFFERS, MODEL_METADATA, MODEL_SIGNATURES = 1, 2, 4, 6, 7
METADATA_NAME, METADATA_BUFFER = 0, 1
CODE_OLD_BUILTIN, CODE_CUSTOM, CODE_VERSION, CODE_BUILTIN = 0, 1, 2, 3
SUBGRAPH_TENSORS, SUBGRAPH_INPUTS, SUBGRAPH_OUTPUTS, SUBGRAPH_OPERATORS = 0, 1, 2, 3
OPERATOR_CODE, OPERATOR_INPUTS, OPERATOR_OUTPUTS = 0, 1, 2
OPERATOR_OPTIONS, OPERATOR_CUSTOM, OPERATOR_LARGE_CUSTOM, OPERATOR_OPTIONS_2 = 4, 5, 10, 12
COMPOSITE_SUBGRAPH = 1
TENSOR_SHAPE, TENSOR_TYPE, TENSOR_BUFFER, TENSOR_NAME, TENSOR_QUANTISATION = 0, 1, 2, 3, 4
TENSOR_IS_VARIABLE, TENSOR_SPARSITY, TENSOR_EXTERNAL_BUFFER = 5, 6, 10
QUANTISATION_SCALES, QUANTISATION_ZERO_POINTS = 2, 3
QUANTISATION_DETAILS_KIND, QUANTISATION_DETAILS, QUANTISATION_AXIS = 4, 5, 6
BLOCKWISE_SCALES, BLOCKWISE_SIZE = 0, 2
SPARSITY_ORDER, SPARSITY_BLOCKED_AXES, SPARSITY_LEVELS = 0, 1, 2
LEVEL_IS_SPARSE, LEVEL_SIZE, LEVEL_SEGMENTS, LEVEL_INDEXES = 0, 1, 3, 5
BUFFER_DATA, BUFFER_OFFSET, BUFFER_SIZE = 0, 1, 2
SIGNATURE_INPUTS, SIGNATURE_OUTPUTS, SIGNATURE_KEY, SIGNATURE_SUBGRAPH = 0, 1, 2, 4
ALIAS_NAME, ALIAS_TENSOR = 0, 1

INTEGER_TYPES = {3, 7, 9}  # uint8, int16, int8
_QUANTISED_TYPES = {*INTEGER_TYPES, 17}  # int4
_ASSIGN_VARIABLE = 144


def walk(model: Table) -> None:
    """Touches the parts that writers put at the end of the file."""
    _tensor_types(model)
    for code in model.tables(MODEL_OPERATOR_CODES):
        code.number(CODE_OLD_BUILTIN, "b")
    for buffer in model.tables(MODEL_BUFFERS):
        buffer.vector(BUFFER_DATA, 1)
        if buffer.number(BUFFER_OFFSET, "Q") + buffer.number(BUFFER_SIZE, "Q") > len(model.content):
            raise struct.error("a buffer lies past the end")


def builtin_codes(model: Table) -> list[int]:
    codes = model.tables(MODEL_OPERATOR_CODES)
    return [max(code.number(CODE_OLD_BUILTIN, "b"), code.number(CODE_BUILTIN, "i")) for code in codes]


def operator_versions(model: Table) -> list[tuple[int, int]]:
    """Returns each built-in code with its version. A runtime needs them all, even those that no node uses."""
    versions = [code.number(CODE_VERSION, "i") or 1 for code in model.tables(MODEL_OPERATOR_CODES)]
    return list(zip(builtin_codes(model), versions, strict=True))


def is_quantised(model: Table) -> bool:
    return bool(_tensor_types(model) & _QUANTISED_TYPES)


def has_variables(model: Table) -> bool:
    """Whether it has a recurrent layer's state, or a resource variable that it writes."""
    tensors = (tensor for subgraph in model.tables(MODEL_SUBGRAPHS) for tensor in subgraph.tables(SUBGRAPH_TENSORS))
    return _ASSIGN_VARIABLE in builtin_codes(model) or any(tensor.number(TENSOR_IS_VARIABLE, "b") for tensor in tensors)


def min_runtime_version(model: Table) -> str | None:
    """The oldest release with all its operators' versions, as TensorFlow's converter states it."""
    for entry in model.tables(MODEL_METADATA):
        if entry.text(METADATA_NAME) == "min_runtime_version":
            return model.tables(MODEL_BUFFERS)[entry.number(METADATA_BUFFER, "I")].text(BUFFER_DATA).rstrip("\0")
    return None


def _tensor_types(model: Table) -> set[int]:
    return {
        tensor.number(TENSOR_TYPE, "b")
        for subgraph in model.tables(MODEL_SUBGRAPHS)
        for tensor in subgraph.tables(SUBGRAPH_TENSORS)
    }
