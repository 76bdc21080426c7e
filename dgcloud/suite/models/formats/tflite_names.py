"""Names the operators of a TFLite profile after their output tensors, since the format gives them no names.

XNNPACK reports only the types and the order of what it runs, after fusing some nodes and splitting others. Its
operators are matched to the model's where the two have equally many of a kind, and never by a guess.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from dgcloud.host.engines import flatbuffer
from dgcloud.schema.records import Operator, Place
from dgcloud.suite.files import mapped
from dgcloud.suite.models.formats import tflite_schema as schema

_LONGEST_NAME = 256

XNNPACK_KINDS: list[tuple[tuple[str, ...], dict[int, str]]] = [
    # XNNPACK runs some convolutions as fully connected layers, and some products as either.
    (
        ("Convolution", "Deconvolution", "Fully Connected", "Dynamic Fully Connected", "Batch Matrix Multiply"),
        {3: "CONV_2D", 4: "DEPTHWISE_CONV_2D", 9: "FULLY_CONNECTED", 67: "TRANSPOSE_CONV", 126: "BATCH_MATMUL"},
    ),
    (("Softmax",), {25: "SOFTMAX"}),
    (("Max Pooling",), {17: "MAX_POOL_2D"}),
    (("Average Pooling",), {1: "AVERAGE_POOL_2D"}),
    (("Resize Bilinear",), {23: "RESIZE_BILINEAR"}),
    (("Mean", "Global Average Pooling"), {40: "MEAN"}),
    (("Sum", "Global Sum Pooling"), {74: "SUM"}),
    (("Transpose",), {39: "TRANSPOSE"}),
    (("Add",), {0: "ADD"}),
    (("Multiply",), {18: "MUL"}),
    (("Subtract",), {41: "SUB"}),
    (("Divide",), {42: "DIV"}),
    (("Maximum",), {55: "MAXIMUM"}),
    (("Minimum",), {57: "MINIMUM"}),
    (("Squared Difference",), {99: "SQUARED_DIFFERENCE"}),
    (("Sigmoid",), {14: "LOGISTIC"}),
    (("Tanh", "TanH"), {28: "TANH"}),
    (("GELU", "ApproxGELU"), {150: "GELU"}),
    (("HardSwish",), {117: "HARD_SWISH"}),
    (("PReLU",), {54: "PRELU"}),
    (("Leaky ReLU", "LeakyReLU"), {98: "LEAKY_RELU"}),
    (("ELU",), {111: "ELU"}),
    (("Clamp",), {19: "RELU", 20: "RELU_N1_TO_1", 21: "RELU6"}),
    (("Exp",), {47: "EXP"}),
    (("Sine",), {66: "SIN"}),
    (("Cosine",), {108: "COS"}),
    (("Abs",), {101: "ABS"}),
    (("Negate",), {59: "NEG"}),
    (("Square",), {92: "SQUARE"}),
    (("Square Root",), {75: "SQRT"}),
    (("Reciprocal Square Root",), {76: "RSQRT"}),
    (("Constant Pad",), {34: "PAD"}),
    (("Slice",), {45: "STRIDED_SLICE", 65: "SLICE"}),
    (("Depth To Space",), {5: "DEPTH_TO_SPACE"}),
    (("Space To Depth",), {26: "SPACE_TO_DEPTH"}),
    (("Static Reshape",), {22: "RESHAPE"}),
]
"""XNNPACK's names with TFLite's builtin codes and names. The earlier kinds are matched first."""

_TYPE_NAMES = {code: name for _, builtins in XNNPACK_KINDS for code, name in builtins.items()}


@dataclass(frozen=True)
class _Node:
    name: str
    code: int
    inputs: list[int]
    outputs: list[int]


class TfliteNames:
    def __init__(self, model: flatbuffer.Table) -> None:
        codes = schema.builtin_codes(model)
        self._graphs = [_nodes(graph, codes) for graph in model.tables(schema.MODEL_SUBGRAPHS)]

    @classmethod
    def read(cls, path: Path) -> "TfliteNames":
        with mapped(path) as content:
            return cls(flatbuffer.root(content))

    def rename(self, operators: Sequence[Operator]) -> list[Operator]:
        """Names operators after the model's tensors. `operators` are in the order in which they ran."""
        renamed = [operator.model_copy() for operator in operators]
        for index, nodes in enumerate(self._graphs):
            _rename_graph([operator for operator in renamed if _place(operator).subgraph == index], nodes)
        return renamed


def _nodes(graph: flatbuffer.Table, codes: Sequence[int]) -> list[_Node]:
    tensors = graph.tables(schema.SUBGRAPH_TENSORS)
    nodes = []
    for operator in graph.tables(schema.SUBGRAPH_OPERATORS):
        outputs = operator.ints(schema.OPERATOR_OUTPUTS)
        # The converter joins the names of all that it fused, and puts the last of them first.
        name = tensors[outputs[0]].text(schema.TENSOR_NAME).partition(";")[0] if outputs else ""
        code = codes[operator.number(schema.OPERATOR_CODE, "I")]
        nodes.append(_Node(name[:_LONGEST_NAME], code, operator.ints(schema.OPERATOR_INPUTS), outputs))
    return nodes


def _place(operator: Operator) -> Place:
    return operator.place or Place()


def _own_node(operator: Operator, nodes: Sequence[_Node]) -> _Node | None:
    """Finds the model's node behind a profiled operator.

    A delegate's partition is numbered after the model's own nodes.
    """
    index = _place(operator).node
    return nodes[index] if index is not None and index < len(nodes) else None


def _rename_graph(operators: Sequence[Operator], nodes: Sequence[_Node]) -> None:
    on_cpu = {_place(operator).node for operator in operators}
    delegated = [node for index, node in enumerate(nodes) if index not in on_cpu]
    unmade = {tensor for node in nodes for tensor in node.outputs}
    last_known = None
    for is_own, run in groupby(operators, key=lambda operator: _own_node(operator, nodes) is not None):
        stretch = list(run)
        if is_own:
            matched = {place: node for place, each in enumerate(stretch) if (node := _own_node(each, nodes))}
            unmade.difference_update(tensor for node in matched.values() for tensor in node.outputs)
        else:
            partition, delegated = _next_partition(delegated, unmade)
            matched = _match(dict(enumerate(map(_xnnpack_type, stretch))), partition)
        for position, operator in enumerate(stretch):
            if node := matched.get(position):
                operator.name = last_known = node.name or operator.name
                operator.op_type = operator.op_type if is_own else _TYPE_NAMES[node.code]
            elif op_type := _xnnpack_type(operator):
                operator.op_type = op_type
                operator.name = f"{op_type} after {last_known}" if last_known else f"{op_type} at the start"


def _next_partition(delegated: Sequence[_Node], unmade: set[int]) -> tuple[list[_Node], list[_Node]]:
    """TFLite gives a partition every delegated node that can run by then. Returns those, and the others."""
    partition, later = [], []
    for node in delegated:
        if unmade.isdisjoint(node.inputs):
            partition.append(node)
            unmade.difference_update(node.outputs)
        else:
            later.append(node)
    return partition, later


def _xnnpack_type(operator: Operator) -> str | None:
    """`Convolution`, for `Convolution (NHWC, F32) IGEMM`."""
    if operator.provider != "XNNPACK" or _place(operator).node is not None:
        return None
    return (operator.op_type or "").partition(" (")[0]


def _match(types: dict[int, str | None], nodes: Sequence[_Node]) -> dict[int, _Node]:
    """Pairs off the first kind that both have equally often, and then does likewise between those pairs."""
    if not types or not nodes:
        return {}
    for names, builtins in XNNPACK_KINDS:
        positions = [position for position, op_type in types.items() if op_type in names]
        indices = [index for index, node in enumerate(nodes) if node.code in builtins]
        if positions and len(positions) == len(indices):
            break
    else:
        return {}
    matched = {position: nodes[index] for position, index in zip(positions, indices, strict=True)}
    position_bounds = [min(types) - 1, *positions, max(types) + 1]
    index_bounds = [-1, *indices, len(nodes)]
    for gap in range(len(positions) + 1):
        between = range(position_bounds[gap] + 1, position_bounds[gap + 1])
        inner_nodes = nodes[index_bounds[gap] + 1 : index_bounds[gap + 1]]
        matched |= _match({position: types[position] for position in between}, inner_nodes)
    return matched
