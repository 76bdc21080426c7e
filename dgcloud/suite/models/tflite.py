"""Looks into a TFLite file without its runtime. Reading past the end raises `struct.error`."""

import struct

from dgcloud.host.engines.flatbuffer import Table

# Field numbers in TFLite's schema.fbs.
_MODEL_OPERATOR_CODES, _MODEL_SUBGRAPHS, _MODEL_BUFFERS = 1, 2, 4
_SUBGRAPH_TENSORS, _TENSOR_TYPE = 0, 1
_BUFFER_DATA, _BUFFER_OFFSET, _BUFFER_SIZE = 0, 1, 2
_QUANTISED_TYPES = {3, 7, 9, 17}  # uint8, int16, int8, int4


def walk(model: Table) -> None:
    """Touches the parts that writers put at the end of the file."""
    _tensor_types(model)
    for code in model.tables(_MODEL_OPERATOR_CODES):
        code.number(0, "b")
    for buffer in model.tables(_MODEL_BUFFERS):
        buffer.vector(_BUFFER_DATA, 1)
        if buffer.number(_BUFFER_OFFSET, "Q") + buffer.number(_BUFFER_SIZE, "Q") > len(model.content):
            raise struct.error("a buffer lies past the end")


def is_quantised(model: Table) -> bool:
    return bool(_tensor_types(model) & _QUANTISED_TYPES)


def _tensor_types(model: Table) -> set[int]:
    return {
        tensor.number(_TENSOR_TYPE, "b")
        for subgraph in model.tables(_MODEL_SUBGRAPHS)
        for tensor in subgraph.tables(_SUBGRAPH_TENSORS)
    }
