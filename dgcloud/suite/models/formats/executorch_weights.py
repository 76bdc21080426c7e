"""Reads the constant tensors of an ExecuTorch program: its own, and those of its XNNPACK delegates."""

import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

from dgcloud.host.engines import pte_fields as fields
from dgcloud.host.engines.flatbuffer import Table, root
from dgcloud.suite.files import mapped
from dgcloud.suite.models.formats.torch_weights import SCALAR_TYPES
from dgcloud.suite.models.graphs.constants import Constant, in_file, unpacked

Location = tuple[Path, int]

_FILE_HEADER = struct.Struct("<32xQ")
"""Where the segments begin."""

_QUANTISED_KIND, _QUANTISED_TENSOR = 2, 0
_XNNPACK_TYPE, _XNNPACK_SHAPE, _XNNPACK_CONSTANT = 0, 2, 3
_XNNPACK_TYPES = {1: "float32", 2: "float16", 3: "int8", 4: "uint8", 6: "int8", 14: "bfloat16"}
_XNNPACK_FOUR_BIT_TYPES = (8, 10)


def program_tensors(path: Path, companions: Iterable[Path]) -> list[Constant]:
    named: dict[str, Location] = {}
    for companion in companions:
        with mapped(companion) as content:
            table = root(content)
            named |= _named(
                table, fields.FILE_NAMED_DATA, _segments(companion, table, fields.FILE_SEGMENTS, _FILE_HEADER)
            )
    with mapped(path) as content:
        program = root(content)
        segments = _segments(path, program, fields.PROGRAM_SEGMENTS, fields.PROGRAM_HEADER)
        named |= _named(program, fields.PROGRAM_NAMED_DATA, segments)
        buffers = _buffers(path, program, segments)
        tensors: list[Constant] = []
        for plan in program.tables(fields.PROGRAM_PLANS):
            tensors += _own_tensors(plan, buffers, named)
            for delegate in plan.tables(fields.PLAN_DELEGATES):
                tensors += _delegated_tensors(delegate, segments, named)
        return tensors


def _segments(path: Path, table: Table, field: int, header: struct.Struct) -> list[Location]:
    (start,) = header.unpack_from(table.content)
    return [(path, start + segment.number(fields.SEGMENT_OFFSET, "Q")) for segment in table.tables(field)]


def _named(table: Table, field: int, segments: list[Location]) -> dict[str, Location]:
    return {
        entry.text(fields.DATA_KEY): segments[entry.number(fields.DATA_SEGMENT, "I")] for entry in table.tables(field)
    }


def _buffers(path: Path, program: Table, segments: list[Location]) -> list[Location]:
    constants = program.optional_table(fields.PROGRAM_CONSTANTS)
    if constants is None or not constants.vector(fields.CONSTANTS_OFFSETS, 8):
        return [(path, buffer.vector(fields.BUFFER_DATA, 1).start) for buffer in program.tables(fields.PROGRAM_BUFFERS)]
    _, start = segments[constants.number(fields.CONSTANTS_SEGMENT, "I")]
    offsets = [struct.unpack_from("<Q", program.content, at)[0] for at in constants.vector(fields.CONSTANTS_OFFSETS, 8)]
    return [(path, start + offset) for offset in offsets]


def _own_tensors(plan: Table, buffers: list[Location], named: dict[str, Location]) -> Iterator[Constant]:
    for value in plan.tables(fields.PLAN_VALUES):
        if value.number(fields.VALUE_KIND, "B") != fields.TENSOR_KIND:
            continue
        tensor = value.table(fields.VALUE_CONTENT)
        dtype, extra = (
            SCALAR_TYPES.get(tensor.number(fields.TENSOR_TYPE, "b")),
            tensor.optional_table(fields.TENSOR_EXTRA),
        )
        if dtype is None or tensor.optional_table(fields.TENSOR_ALLOCATION):  # With an allocation, it is a variable.
            continue
        if extra and extra.number(fields.EXTRA_IS_EXTERNAL, "b"):
            location = named[extra.text(fields.EXTRA_NAME)]
        elif buffer := tensor.number(fields.TENSOR_BUFFER, "I"):
            location = buffers[buffer]
        else:
            continue
        shape = tensor.ints(fields.TENSOR_SHAPE)
        stored_shape = [shape[tensor.content[at]] for at in tensor.vector(fields.TENSOR_AXIS_ORDER, 1)]
        yield in_file(*location, dtype, stored_shape or shape)


def _delegated_tensors(delegate: Table, segments: list[Location], named: dict[str, Location]) -> Iterator[Constant]:
    reference = delegate.table(fields.DELEGATE_DATA)
    if delegate.text(fields.DELEGATE_ID) != "XnnpackBackend" or not reference.number(fields.REFERENCE_IN_SEGMENT, "b"):
        raise ValueError("the delegate keeps its weights in a form of its own")
    path, start = segments[reference.number(fields.REFERENCE_INDEX, "I")]
    identifier, graph_offset, constants_offset = fields.XNNPACK_HEADER.unpack_from(delegate.content, start)
    if identifier != b"XH00":
        raise ValueError("the delegate's header is unknown")
    graph = root(delegate.content, start + graph_offset)
    constants = graph.tables(fields.GRAPH_CONSTANTS)
    for value in graph.tables(fields.GRAPH_VALUES):
        tensor = value.table(fields.VALUE_CONTENT)
        if value.number(fields.VALUE_KIND, "B") == _QUANTISED_KIND:
            tensor = tensor.table(_QUANTISED_TENSOR)
        if not (index := tensor.number(_XNNPACK_CONSTANT, "I")):
            continue
        if key := constants[index].text(fields.CONSTANT_KEY):
            location = named[key]
        else:
            location = path, start + constants_offset + constants[index].number(fields.CONSTANT_OFFSET, "Q")
        kind, shape = tensor.number(_XNNPACK_TYPE, "h"), tensor.ints(_XNNPACK_SHAPE)
        if kind in _XNNPACK_FOUR_BIT_TYPES:
            yield unpacked(in_file(*location, "uint8", [*shape[:-1], -(-shape[-1] // 2)]), 4, shape)
        elif kind in _XNNPACK_TYPES:
            yield in_file(*location, _XNNPACK_TYPES[kind], shape)
