"""Reads the graph of an ONNX file, or of ONNX Runtime's own format. The numbers are those of their schemas' fields."""

import functools
import struct
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from dgcloud.host.engines import flatbuffer
from dgcloud.schema.tensors import Array
from dgcloud.suite.files import mapped
from dgcloud.suite.models.formats.protobuf import Message
from dgcloud.suite.models.graphs.constants import Constant, in_file, in_memory
from dgcloud.suite.models.graphs.graph import Graph, Node

_DTYPES = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64", 10: "float16",
    11: "float64", 16: "bfloat16", 17: "float8_e4m3fn", 18: "float8_e4m3fnuz", 19: "float8_e5m2",
    20: "float8_e5m2fnuz", 21: "uint4", 22: "int4", 23: "float4_e2m1fn", 25: "uint2", 26: "int2",
}  # fmt: skip
_COMPILED = ("EPContext", "Snpe")
"""These operators hold a whole model, in a vendor's own form."""
_CLASSICAL_DOMAIN = "ai.onnx.ml"
"""Its linear models and trees keep their weights in lists of floats. Elsewhere such a list holds settings."""

_MODEL_GRAPH, _MODEL_FUNCTIONS = 7, 25
_GRAPH_NODES, _GRAPH_TENSORS, _GRAPH_INPUTS, _GRAPH_OUTPUTS, _GRAPH_SPARSE_TENSORS = 1, 5, 11, 12, 15
_FUNCTION_NAME, _FUNCTION_INPUTS, _FUNCTION_OUTPUTS, _FUNCTION_NODES, _FUNCTION_DOMAIN = 1, 4, 5, 7, 10
_NODE_INPUTS, _NODE_OUTPUTS, _NODE_OPERATOR, _NODE_ATTRIBUTES, _NODE_DOMAIN = 1, 2, 4, 5, 7
_NAME, _ATTRIBUTE_INTEGER, _ATTRIBUTE_TENSOR, _ATTRIBUTE_GRAPH, _ATTRIBUTE_FLOATS = 1, 3, 5, 6, 7
_TENSOR_SHAPE, _TENSOR_TYPE, _TENSOR_FLOATS, _TENSOR_NAME, _TENSOR_BYTES, _TENSOR_EXTERNAL = 1, 2, 4, 8, 9, 13
_ENTRY_KEY, _ENTRY_VALUE = 1, 2

_ORT_MODEL, _ORT_MODEL_GRAPH = 1, 7
_ORT_TENSORS, _ORT_NODES, _ORT_INPUTS, _ORT_OUTPUTS, _ORT_SPARSE_TENSORS = 0, 2, 5, 6, 7
_ORT_NODE_DOMAIN, _ORT_NODE_OPERATOR, _ORT_NODE_INPUTS, _ORT_NODE_OUTPUTS, _ORT_NODE_ATTRIBUTES = 2, 5, 8, 9, 10
_ORT_NAME, _ORT_INTEGER, _ORT_GRAPH, _ORT_FLOATS = 0, 4, 7, 8
_ORT_TENSOR_SHAPE, _ORT_TENSOR_TYPE, _ORT_TENSOR_BYTES = 2, 3, 4


def onnx_graph(path: Path, companions: Mapping[str, Path]) -> Graph:
    with mapped(path) as content:
        model = Message(content, range(len(content)))
        return _OnnxReader(path, companions, model).graph(model.messages(_MODEL_GRAPH)[0])


def ort_graph(path: Path) -> Graph:
    with mapped(path) as content:
        return _ort_graph(path, flatbuffer.root(content).table(_ORT_MODEL).table(_ORT_MODEL_GRAPH))


class _OnnxReader:
    def __init__(self, path: Path, companions: Mapping[str, Path], model: Message) -> None:
        self._path, self._companions = path, companions
        functions = model.messages(_MODEL_FUNCTIONS)
        self._functions = {(each.text(_FUNCTION_DOMAIN), each.text(_FUNCTION_NAME)): each for each in functions}

    def graph(self, graph: Message) -> Graph:
        if graph.spans(_GRAPH_SPARSE_TENSORS):
            raise ValueError("sparse tensors are not read")
        tensors = {tensor.text(_TENSOR_NAME): self._constant(tensor) for tensor in graph.messages(_GRAPH_TENSORS)}
        inputs = [each.text(_NAME) for each in graph.messages(_GRAPH_INPUTS)]
        outputs = [each.text(_NAME) for each in graph.messages(_GRAPH_OUTPUTS)]
        constants = {name: constant for name, constant in tensors.items() if constant}
        return self._with_nodes(inputs, outputs, graph.messages(_GRAPH_NODES), constants)

    def _with_nodes(
        self, inputs: list[str], outputs: list[str], messages: list[Message], constants: dict[str, Constant]
    ) -> Graph:
        nodes = [self._node(message, constants) for message in messages]
        return Graph(inputs, outputs, _in_order([node for node in nodes if node.operator != "Constant"]), constants)

    def _node(self, message: Message, constants: dict[str, Constant]) -> Node:
        """Adds the tensors among its attributes to `constants`."""
        operator = _readable(message.text(_NODE_OPERATOR))
        may_list_weights = operator == "Constant" or message.text(_NODE_DOMAIN) == _CLASSICAL_DOMAIN
        integers: dict[str, int] = {}
        node = Node(operator, message.texts(_NODE_INPUTS), message.texts(_NODE_OUTPUTS), integers)
        for attribute in message.messages(_NODE_ATTRIBUTES):
            name = attribute.text(_NAME)
            integers[name] = attribute.integer(_ATTRIBUTE_INTEGER)
            node.bodies.extend(map(self.graph, attribute.messages(_ATTRIBUTE_GRAPH)))
            tensors = list(map(self._constant, attribute.messages(_ATTRIBUTE_TENSOR)))
            if may_list_weights and (floats := attribute.data(_ATTRIBUTE_FLOATS)):
                tensors.append(in_memory(np.frombuffer(floats, "<f4")))
            for constant in filter(None, tensors):
                _add_attribute(node, name, constant, constants)
        if function := self._functions.get((message.text(_NODE_DOMAIN), operator)):
            inputs, outputs = function.texts(_FUNCTION_INPUTS), function.texts(_FUNCTION_OUTPUTS)
            node.bodies.append(self._with_nodes(inputs, outputs, function.messages(_FUNCTION_NODES), {}))
        return node

    def _constant(self, tensor: Message) -> Constant | None:
        """Wraps a tensor. None for a tensor that holds no numbers."""
        dtype, shape = _DTYPES.get(tensor.integer(_TENSOR_TYPE)), tensor.integers(_TENSOR_SHAPE)
        if dtype is None:
            return None
        if external := {each.text(_ENTRY_KEY): each.text(_ENTRY_VALUE) for each in tensor.messages(_TENSOR_EXTERNAL)}:
            file = self._companions[str(PurePosixPath(external["location"]))]
            return in_file(file, int(external.get("offset", 0)), dtype, shape)
        spans = tensor.spans(_TENSOR_BYTES) or tensor.spans(_TENSOR_FLOATS)
        if len(spans) == 1:
            return in_file(self._path, spans[0].start, dtype, shape)
        return Constant(tuple(shape), dtype, functools.partial(_read_decoded, self._path, tensor.span))


def _read_decoded(path: Path, span: range, places: Array) -> Array:
    """Reads a tensor whose values are of varying length in the file."""
    import onnx
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

    with mapped(path) as content:
        try:
            tensor = onnx.TensorProto.FromString(content[span.start : span.stop])
        except DecodeError as error:
            raise ValueError("a tensor is damaged") from error
    return in_memory(onnx.numpy_helper.to_array(tensor)).read(places)


def _add_attribute(node: Node, name: str, constant: Constant, constants: dict[str, Constant]) -> None:
    """Makes it the output of a Constant, or an input of any other node."""
    if node.operator == "Constant":
        constants[node.outputs[0]] = constant
    elif constant.size > 1:
        node.inputs.append(f"{node.outputs[0]}/{name}")
        constants[node.inputs[-1]] = replace(constant, shape=(*constant.shape, 1))  # A kernel, and no bias.


def _readable(operator: str) -> str:
    if operator in _COMPILED:
        raise ValueError("the model is compiled")
    return operator


def _ort_graph(path: Path, graph: flatbuffer.Table) -> Graph:
    if graph.vector(_ORT_SPARSE_TENSORS, 4):
        raise ValueError("sparse tensors are not read")
    constants = {}
    for tensor in graph.tables(_ORT_TENSORS):
        if dtype := _DTYPES.get(tensor.number(_ORT_TENSOR_TYPE, "i")):
            shape = [struct.unpack_from("<q", graph.content, at)[0] for at in tensor.vector(_ORT_TENSOR_SHAPE, 8)]
            constants[tensor.text(_ORT_NAME)] = in_file(path, tensor.vector(_ORT_TENSOR_BYTES, 1).start, dtype, shape)
    nodes = []
    for table in graph.tables(_ORT_NODES):
        integers: dict[str, int] = {}
        operator = _readable(table.text(_ORT_NODE_OPERATOR))
        node = Node(operator, table.texts(_ORT_NODE_INPUTS), table.texts(_ORT_NODE_OUTPUTS), integers)
        for attribute in table.tables(_ORT_NODE_ATTRIBUTES):
            name = attribute.text(_ORT_NAME)
            integers[name] = attribute.number(_ORT_INTEGER, "q")
            if body := attribute.optional_table(_ORT_GRAPH):
                node.bodies.append(_ort_graph(path, body))
            if table.text(_ORT_NODE_DOMAIN) == _CLASSICAL_DOMAIN and (floats := attribute.vector(_ORT_FLOATS, 4)):
                _add_attribute(node, name, in_file(path, floats.start, "float32", [len(floats)]), constants)
        nodes.append(node)
    return Graph(graph.texts(_ORT_INPUTS), graph.texts(_ORT_OUTPUTS), _in_order(nodes), constants)


def _in_order(nodes: list[Node]) -> list[Node]:
    """Moves each node behind those that it depends on. Optimisers append theirs, and ONNX Runtime does not mind."""
    makers = {name: place for place, node in enumerate(nodes) for name in node.outputs if name}
    ordered: dict[int, Node] = {}
    opened: set[int] = set()
    waiting = list(reversed(range(len(nodes))))
    while waiting:
        place = waiting[-1]
        if place in opened:
            ordered.setdefault(waiting.pop(), nodes[place])
        else:
            opened.add(place)
            needed = [makers[name] for name in nodes[place].names_read if name in makers]
            waiting += [each for each in needed if each not in opened]
    return list(ordered.values())
