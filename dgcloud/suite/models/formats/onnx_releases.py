"""Which release of ONNX Runtime first loads a model, by its IR version and opsets."""

from collections.abc import Iterator, Sequence
from mmap import mmap

from dgcloud.host.engines import flatbuffer
from dgcloud.suite.models.formats.port import OldestLibrary
from dgcloud.suite.models.formats.protobuf import Message

_NEWEST_BY_RELEASE = {
    "0": (9, 19, 3),
    "1.17.0": (9, 20, 4),
    "1.18.0": (10, 21, 5),
    "1.21.0": (10, 22, 5),
    "1.23.0": (11, 23, 5),
    "1.24.1": (13, 25, 5),
    "1.25.0": (13, 26, 5),
    "1.32.0": (14, 28, 5),
}
"""The newest IR version, opset and ai.onnx.ml opset that ONNX Runtime loads, found with each release since 1.15."""
_FIRST_UNTRIED_RELEASE = "1.33.0"

_MODEL_IR_VERSION, _MODEL_OPSETS, _MODEL_FUNCTIONS, _FUNCTION_OPSETS = 1, 8, 25, 9
_OPSET_DOMAIN, _OPSET_VERSION = 1, 2
_ORT_MODEL, _ORT_MODEL_GRAPH, _ORT_NODES, _ORT_ATTRIBUTE_GRAPH = 1, 7, 2, 7
_ORT_NODE_DOMAIN, _ORT_NODE_OPSET, _ORT_NODE_ATTRIBUTES = 2, 3, 10


def oldest_for_onnx(content: mmap) -> OldestLibrary:
    """Goes by the opsets of the model and of its local functions, even those that are never called."""
    model = Message(content, range(len(content)))
    imports = model.messages(_MODEL_OPSETS)
    for function in model.messages(_MODEL_FUNCTIONS):
        imports += function.messages(_FUNCTION_OPSETS)
    opsets = [(entry.text(_OPSET_DOMAIN), entry.integer(_OPSET_VERSION)) for entry in imports]
    return _oldest(model.integer(_MODEL_IR_VERSION), opsets)


def oldest_for_ort(content: mmap) -> OldestLibrary:
    """Goes by the opset in which each node's operator last changed. The runtime ignores the model's own opset."""
    graph = flatbuffer.root(content).table(_ORT_MODEL).table(_ORT_MODEL_GRAPH)
    return _oldest(0, list(_node_opsets(graph)))


def _node_opsets(graph: flatbuffer.Table) -> Iterator[tuple[str, int]]:
    for node in graph.tables(_ORT_NODES):
        yield node.text(_ORT_NODE_DOMAIN), node.number(_ORT_NODE_OPSET, "i")
        for attribute in node.tables(_ORT_NODE_ATTRIBUTES):
            if body := attribute.optional_table(_ORT_ATTRIBUTE_GRAPH):
                yield from _node_opsets(body)


def _oldest(ir_version: int, opsets: Sequence[tuple[str, int]]) -> OldestLibrary:
    """Finds the oldest release that loads the model. Each of `opsets` is a domain and a version."""
    main_opset = max((version for domain, version in opsets if domain in ("", "ai.onnx")), default=0)
    ml_opset = max((version for domain, version in opsets if domain == "ai.onnx.ml"), default=0)
    stated = ir_version, main_opset, ml_opset
    exceeded: list[str] = []
    for version, limits in _NEWEST_BY_RELEASE.items():
        named = zip(("IR version", "opset", "ai.onnx.ml opset"), stated, limits, strict=True)
        too_new = [f"{name} {number}" for name, number, limit in named if number > limit]
        if not too_new:
            return OldestLibrary(version, " and ".join(exceeded))
        exceeded = too_new
    return OldestLibrary(_FIRST_UNTRIED_RELEASE, " and ".join(exceeded))
