"""Gives the operators of an ONNX profile the names that they have in the user's model.

ONNX Runtime fuses nodes, changes their layout and adds nodes of its own. What it leaves of a node's name or tensors
leads back to the user's node. A node that has no name goes by its first output.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dgcloud.schema.records import Operator, Place

_OPTIMISERS_SUFFIX = re.compile(r"(_token_\d+|/duplicated|(_bn|_mul)?_nchwc)+$")
_LAYOUT_TYPES = ("ReorderInput", "ReorderOutput", "Transpose")
_CONVERSION_TYPES = ("QuantizeLinear", "DequantizeLinear", "Cast")
# From a fused node's output back to its main operator, as from Relu past Add and BatchNormalization to Conv.
_LONGEST_FUSION = 4


@dataclass(frozen=True)
class _Node:
    name: str
    op_type: str
    inputs: tuple[str, ...]

    def is_main_part_of(self, op_type: str) -> bool:
        """Whether this node is the main part of a fused one, as Conv is of FusedConv and QLinearConv."""
        return self.op_type in op_type.replace("Gemm", "Gemm MatMul")


class OnnxNames:
    def __init__(self, graph: Any) -> None:
        self._by_name: dict[str, _Node] = {}
        self._producers: dict[str, _Node] = {}
        self._consumers: dict[str, list[_Node]] = defaultdict(list)
        # ONNX Runtime numbers nodes after it has turned the constants into weights.
        self._numbered = [node for node in self._add(graph) if node.op_type != "Constant"]

    @classmethod
    def read(cls, path: Path) -> "OnnxNames":
        """Raises `ValueError` for a file that is not ONNX."""
        import onnx
        from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

        try:
            return cls(onnx.load_model_from_string(path.read_bytes()).graph)
        except DecodeError as error:
            raise ValueError(f"{path} is not an ONNX model.") from error

    def rename(self, operators: Sequence[Operator]) -> list[Operator]:
        """Gives operators the user's names. `operators` are in the order in which they ran."""
        renamed = []
        last_known = None
        for operator in operators:
            place, op_type = operator.place or Place(), operator.op_type or ""
            if node := self._own_node(operator.name, op_type, place):
                name = last_known = node.name
            elif neighbour := self._neighbour(place):
                name = f"{neighbour} ({op_type})"
            elif last_known and place.output is not None:
                name = f"{op_type} after {last_known}"
            else:
                name = operator.name
            renamed.append(operator.model_copy(update={"name": name}))
        return renamed

    def _add(self, graph: Any) -> list[_Node]:
        nodes = []
        for proto in graph.node:
            node = _Node(proto.name or next(iter(proto.output), proto.op_type), proto.op_type, tuple(proto.input))
            nodes.append(node)
            if proto.name:
                self._by_name[proto.name] = node
            self._producers |= dict.fromkeys(filter(None, proto.output), node)
            for tensor in filter(None, proto.input):
                self._consumers[tensor].append(node)
            for attribute in proto.attribute:
                if attribute.HasField("g"):
                    self._add(attribute.g)
        return nodes

    def _own_node(self, name: str, op_type: str, place: Place) -> _Node | None:
        """Finds the user's node behind a profiled one.

        None for a node that the optimiser added, or that has lost all trace of the user's.
        """
        stem = _OPTIMISERS_SUFFIX.sub("", name)
        if "_nchwc" in name[len(stem) :] and stem in self._producers:
            return self._main_part(self._producers[stem], op_type)
        producer = self._producers.get(place.output or "")
        # An exporter's `Conv_3` and the runtime's own name for a nameless Conv look alike; the output tells.
        if producer and producer.op_type == op_type:
            return producer
        if node := self._by_name.get(name) or self._named_in(stem):
            return node
        if op_type in _LAYOUT_TYPES + _CONVERSION_TYPES:
            return self._by_number(name, op_type, place)
        if producer:
            return self._main_part(producer, op_type)
        return self._by_number(name, op_type, place) or self._only_consumer(place.input, op_type)

    def _named_in(self, stem: str) -> _Node | None:
        """Finds the node that a fused node's name refers to.

        A fused node is called such as `fused conv1`, or `fc1/MatMulAddFusion/`.
        """
        before_fusion = re.sub(r"/\w+Fusion/?$", "", stem)
        return self._by_name.get(before_fusion.removeprefix("fused "))

    def _by_number(self, name: str, op_type: str, place: Place) -> _Node | None:
        number = name.removeprefix(f"{op_type}_")
        if place.subgraph or not number.isdecimal() or int(number) >= len(self._numbered):
            return None
        node = self._numbered[int(number)]
        return node if node.op_type == op_type else None

    def _only_consumer(self, tensor: str | None, op_type: str) -> _Node | None:
        fitting = [node for node in self._consumers.get(tensor or "", ()) if node.is_main_part_of(op_type)]
        return fitting[0] if len(fitting) == 1 else None

    def _main_part(self, last: _Node, op_type: str) -> _Node:
        """Of the nodes that were fused into one that ends as `last` does. Without one of its type, that is `last`."""
        reached = [last]
        for _ in range(_LONGEST_FUSION):
            for node in reached:
                if node.is_main_part_of(op_type):
                    return node
            tensors = [tensor for node in reached for tensor in node.inputs if len(self._consumers[tensor]) == 1]
            reached = [self._producers[tensor] for tensor in tensors if tensor in self._producers]
        return last

    def _neighbour(self, place: Place) -> str | None:
        """The user's node or input whose result an added node converts."""
        for tensor in (place.output, place.input):
            if tensor in self._producers:
                return self._producers[tensor].name
            if tensor and self._consumers.get(tensor):
                return tensor
        return None
