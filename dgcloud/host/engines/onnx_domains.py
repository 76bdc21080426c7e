"""The operators of an ONNX model that not every ONNX Runtime has, found without loading it.

An optimised model imports every domain that the optimiser knew, so only the nodes count.
"""

import struct
from collections.abc import Iterator
from mmap import ACCESS_READ, mmap
from pathlib import Path

from dgcloud.host.engines.flatbuffer import Table, root
from dgcloud.host.engines.marks import marks_in

EXTENSIONS = frozenset({"com.microsoft.extensions", "ai.onnx.contrib"})
"""The domains of onnxruntime-extensions."""
NCHWC = "com.microsoft.nchwc"
"""Convolutions on blocks of channels, as wide as the vectors of the x86 processor that optimised the model."""
DECODERS = frozenset({"DecodeImage", "AudioDecoder"})
"""The operators of onnxruntime-extensions that take the bytes of a file."""
ENCODER = "EncodeImage"

_NODE_OP_TYPE_TAG, _NODE_DOMAIN_TAG = b"\x22", b"\x3a"
# Field numbers in ONNX Runtime's ort.fbs.
_SESSION_MODEL, _MODEL_GRAPH, _GRAPH_NODES = 1, 7, 2
_NODE_DOMAIN, _NODE_OP_TYPE, _NODE_ATTRIBUTES, _ATTRIBUTE_GRAPH = 2, 5, 10, 7
_MAX_NODES = 1_000_000


def is_ort_format(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8)[4:] == b"ORTM"


def special_operators(path: Path) -> set[str]:
    """Those of the names above that some node has, as its domain or its type."""
    if is_ort_format(path):
        return _names_in_ort(path) & {*EXTENSIONS, NCHWC, *DECODERS, ENCODER}
    marks = {_field(_NODE_DOMAIN_TAG, name): name for name in (*EXTENSIONS, NCHWC)}
    marks |= {_field(_NODE_OP_TYPE_TAG, name): name for name in (*DECODERS, ENCODER)}
    return {marks[mark] for mark in marks_in(path, list(marks))}


def _field(tag: bytes, text: str) -> bytes:
    """A short string, as protobuf writes it."""
    return tag + bytes([len(text)]) + text.encode()


def _names_in_ort(path: Path) -> set[str]:
    names = set()
    with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as content:
        try:
            for node in _nodes(root(content).table(_SESSION_MODEL).table(_MODEL_GRAPH)):
                names |= {node.text(_NODE_DOMAIN), node.text(_NODE_OP_TYPE)}
        except struct.error:  # The runtime will say what is wrong with it.
            pass
    return names


def _nodes(graph: Table) -> Iterator[Table]:
    """Those of branches and loops too."""
    pending = graph.tables(_GRAPH_NODES)
    for _ in range(_MAX_NODES):
        if not pending:
            return
        node = pending.pop()
        yield node
        for attribute in node.tables(_NODE_ATTRIBUTES):
            if inner := attribute.optional_table(_ATTRIBUTE_GRAPH):
                pending += inner.tables(_GRAPH_NODES)
