"""Finds the weights among a graph's constants, and what each is used for."""

from collections import ChainMap
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from dgcloud.suite.models.graphs.constants import Constant, in_memory, unpacked
from dgcloud.suite.models.graphs.graph import MOVES_VALUES, Graph, Node

Role = Literal["kernel", "bias", "other"]
"""A kernel is a layer's matrix or an embedding. Other tensors may be learnt too, or be tables that an export made."""

_ELEMENTWISE = {"Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Sum", "Where", "PRelu", "Concat", "Expand"}
_TAKES_SCALES = ("Quantize", "QLinear", "QGemm", "QAttention", "QEmbed", "Integer")
_PACKED = ("MatMulNBits", "GatherBlockQuantized")


@dataclass(frozen=True, eq=False)
class Weight:
    constant: Constant
    role: Role
    name: str | None = None
    """Given where the format fixes the name and the layout of every tensor."""
    rounding: float = 0
    """With `name`: the share of its size, in root mean square, that its type loses."""


@dataclass
class Weights:
    tensors: list[Weight] = field(default_factory=list)
    """One for each use, in the order of the layers."""
    computed_kernels: int = 0
    """How many layers take a matrix that the model computes from constants. An export may store it instead."""

    def __add__(self, other: "Weights") -> "Weights":
        return Weights(self.tensors + other.tensors, self.computed_kernels + other.computed_kernels)


def weights_in(graphs: Iterable[Graph]) -> Weights:
    finder = _Finder()
    for graph in graphs:
        finder.walk(graph, ChainMap())
    return finder.found


def weights_by_shape(constants: Iterable[Constant]) -> Weights:
    """Takes each matrix for a kernel and each vector for a bias, for a format whose graph is not read."""
    kept = [constant for constant in constants if _may_be_learnt(constant)]
    return Weights([Weight(constant, "kernel" if len(constant.axes) > 1 else "bias") for constant in kept])


def _may_be_learnt(constant: Constant) -> bool:
    """Whether a constant could be a weight. Wide integers without a scale are shapes and indexes."""
    is_narrow = constant.dtype.endswith(("int8", "int4", "int2"))
    return constant.size > 1 and (constant.is_float or is_narrow or constant.units is not None)


class _Finder:
    def __init__(self) -> None:
        self.found = Weights()
        self._layer_outputs: set[str] = set()
        self._input_scales: set[str] = set()

    def walk(self, graph: Graph, outer: ChainMap[str, Constant | None]) -> None:
        """`outer` has the constants by name, and None for what is computed from constants alone."""
        known = outer.new_child(dict(graph.constants))
        for node in graph.nodes:
            for body in node.bodies:
                self.walk(body, known)
            inputs = [name for name in node.inputs if name]
            if not inputs or not node.outputs:
                continue
            if (passed := _passed_on(node, known)) is not None:
                known[node.outputs[0]] = passed
            elif not node.bodies and all(name in known for name in inputs):
                self.found.tensors += [Weight(each, "other") for each in _learnt(known, inputs)]
                known.update(dict.fromkeys(node.outputs))
            else:
                self._note_use(node, known)

    def _note_use(self, node: Node, known: ChainMap[str, Constant | None]) -> None:
        follows_layer = not self._layer_outputs.isdisjoint(node.inputs)
        if node.is_layer or (follows_layer and node.operator in MOVES_VALUES):
            self._layer_outputs.update(node.outputs)
        if node.operator == "DynamicQuantizeLinear":
            self._input_scales.add(node.outputs[1])
        if node.operator == "Mul" and not self._input_scales.isdisjoint(node.inputs):
            return  # The other factor is a kernel's scales.
        if node.is_layer:
            self.found.computed_kernels += any(name in known and known[name] is None for name in node.inputs[:2])
        for constant in _operands(node, known):
            self.found.tensors.append(Weight(constant, _role(node, constant, follows_layer=follows_layer)))


def _role(node: Node, constant: Constant, *, follows_layer: bool) -> Role:
    if node.operator in _ELEMENTWISE:
        return "bias" if follows_layer and node.operator == "Add" and len(constant.axes) == 1 else "other"
    if len(constant.axes) > 1:
        return "kernel"
    if node.is_layer:  # One with a single output has a kernel of [N, 1].
        return "kernel" if len(constant.shape) > 1 else "bias"
    return "other"


def _learnt(known: ChainMap[str, Constant | None], names: Iterable[str]) -> list[Constant]:
    constants = filter(None, map(known.get, names))
    return [constant for constant in constants if _may_be_learnt(constant)]


def _passed_on(node: Node, known: ChainMap[str, Constant | None]) -> Constant | None:
    """Returns the constant that the node's output stands for, if it only moves or converts one."""
    first, scales, zero_points = (known.get(name) for name in [*node.inputs, "", ""][:3])
    if first is None:
        return None
    if node.operator == "DequantizeLinear" and scales and not _is_plain_float(first):
        return first.quantised(scales, zero_points, node.integers.get("axis", 1), node.integers.get("block_size", 0))
    if node.operator in MOVES_VALUES or node.operator in ("QuantizeLinear", "DequantizeLinear"):
        return first
    return None


def _is_plain_float(constant: Constant) -> bool:
    return constant.dtype in ("float32", "float16", "bfloat16")


def _operands(node: Node, known: ChainMap[str, Constant | None]) -> list[Constant]:
    """Returns the weights that the node takes, without their scales and zero points."""
    if node.operator in _PACKED:
        return _packed_operands(node, [known.get(name) for name in [*node.inputs, "", "", ""]])
    if not any(part in node.operator for part in _TAKES_SCALES):
        return _learnt(known, node.inputs)
    operands = []
    for constant in filter(None, map(known.get, node.inputs)):
        if node.is_layer and constant.dtype == "int32" and constant.size > 1:  # A bias, in the product's units.
            operands.append(constant.quantised(in_memory(np.ones(1))))
        elif len(constant.shape) > 1 and _may_be_learnt(constant):
            operands.append(constant)
    return operands


def _packed_operands(node: Node, inputs: list[Constant | None]) -> list[Constant]:
    is_product = node.operator == "MatMulNBits"
    codes, scales, zero_points = inputs[1 if is_product else 0], inputs[2], inputs[3]
    if codes is None or scales is None:
        return []
    bits, block = node.integers.get("bits", 4), node.integers.get("block_size", 128)
    axis = node.integers.get("quantize_axis", 1)
    if codes.dtype == "uint8":
        shape = (*codes.shape[:-1], codes.shape[-1] * 8 // bits)
        if is_product:
            shape = (node.integers["N"], node.integers["K"])
        codes = unpacked(codes, bits, shape)
        if zero_points is None:
            zero_points = in_memory(np.full(1, 2 ** (bits - 1)))
        elif zero_points.dtype == "uint8":
            zero_points = unpacked(zero_points, bits, (*shape[:-1], -(-shape[-1] // block)))
    biases = [bias for bias in inputs[5:6] if bias]
    return [codes.quantised(scales, zero_points, axis, block), *biases]
