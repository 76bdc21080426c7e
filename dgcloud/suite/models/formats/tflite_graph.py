"""Reads the graphs of a TFLite file, with ONNX's names for the operators that matter."""

import itertools
import math
from pathlib import Path

import numpy as np

from dgcloud.host.engines.flatbuffer import Table, root
from dgcloud.schema.tensors import Array
from dgcloud.suite.files import mapped
from dgcloud.suite.models.formats import tflite_schema as schema
from dgcloud.suite.models.graphs.constants import Constant, in_file, in_memory
from dgcloud.suite.models.graphs.graph import Graph, Node

_DTYPES = {
    0: "float32", 1: "float16", 2: "int32", 3: "uint8", 4: "int64", 7: "int16", 9: "int8", 10: "float64",
    16: "uint16", 17: "int4", 18: "bfloat16", 19: "int2", 20: "uint4", 21: "float8_e4m3fn", 22: "float8_e5m2",
}  # fmt: skip
_CODES = {
    "Conv": (3, 4, 67, 132, 141, 171), "MatMul": (9, 126, 197), "LSTM": (16, 44, 52), "RNN": (24, 27, 35, 46),
    "Add": (0,), "Sub": (41,), "Mul": (18,), "Div": (42,), "Pow": (78,), "Max": (55,), "Min": (57,), "PRelu": (54,),
    "Concat": (2,), "Where": (64, 123), "Cast": (6, 53, 124), "Reshape": (22, 43, 70), "Transpose": (39,),
    "Shape": (77, 110), "NonZero": (109,), "Unique": (103,), "NonMaxSuppression": (120, 121),
    "TopK": (48,), "ArgMax": (56, 79), "Round": (8, 104, 116),
    "QuantizeLinear": (114,), "If": (118,), "Loop": (119,), "Composite": (206,),
}  # fmt: skip
_OPERATORS: dict[int | str, str] = {code: operator for operator, codes in _CODES.items() for code in codes}
_OPERATORS["TFLite_Detection_PostProcess"] = "TopK"  # It always gives the same number of boxes.
_INDEX_DTYPES = {1: "int32", 2: "uint16", 3: "uint8"}
_BLOCKWISE = 2
_LARGEST_OPTIONS_BYTES = 1 << 16
"""A custom operator with more than this holds a model of its own."""


def tflite_graphs(path: Path) -> dict[str | None, Graph]:
    """Returns the main graph under None, and one for each signature. Their two ends have the runtime's names."""
    with mapped(path) as content:
        model = root(content)
        reader = _Reader(path, model)
        main = model.tables(schema.MODEL_SUBGRAPHS)[0]
        tensors = main.tables(schema.SUBGRAPH_TENSORS)
        ends = [main.ints(field) for field in (schema.SUBGRAPH_INPUTS, schema.SUBGRAPH_OUTPUTS)]
        inputs, outputs = ({tensors[index].text(schema.TENSOR_NAME): index for index in end} for end in ends)
        graphs: dict[str | None, Graph] = {None: reader.entry(0, inputs, outputs)}
        for signature in model.tables(schema.MODEL_SIGNATURES):
            inputs, outputs = (
                _aliases(signature, schema.SIGNATURE_INPUTS),
                _aliases(signature, schema.SIGNATURE_OUTPUTS),
            )
            subgraph = signature.number(schema.SIGNATURE_SUBGRAPH, "I")
            graphs[signature.text(schema.SIGNATURE_KEY)] = reader.entry(subgraph, inputs, outputs)
        return graphs


def tflite_subgraphs(path: Path, start: int = 0) -> list[Graph]:
    """Returns each subgraph that is no part of another. The model begins at `start` in the file."""
    with mapped(path) as content:
        model = root(content, start)
        reader = _Reader(path, model, start)
        graphs = [reader.graph(index) for index in range(len(model.tables(schema.MODEL_SUBGRAPHS)))]
        return [graph for index, graph in enumerate(graphs) if index not in reader.bodies]


class _Reader:
    def __init__(self, path: Path, model: Table, start: int = 0) -> None:
        self._path, self._start = path, start
        self._subgraphs, self._buffers = model.tables(schema.MODEL_SUBGRAPHS), model.tables(schema.MODEL_BUFFERS)
        self._operators = _operators(model)
        self._read: dict[int, Graph] = {}
        self.bodies: set[int] = set()

    def entry(self, index: int, inputs: dict[str, int], outputs: dict[str, int]) -> Graph:
        graph = self.graph(index)
        first = [Node("Identity", [name], _names(index, [tensor])) for name, tensor in inputs.items()]
        last = [Node("Identity", _names(index, [tensor]), [name]) for name, tensor in outputs.items()]
        return Graph(list(inputs), list(outputs), first + graph.nodes + last, graph.constants)

    def graph(self, index: int) -> Graph:
        if index not in self._read:
            table = self._subgraphs[index]
            tensors = table.tables(schema.SUBGRAPH_TENSORS)
            named = zip(_names(index, list(range(len(tensors)))), tensors, strict=True)
            constants = {name: constant for name, tensor in named if (constant := self._constant(tensor, tensors))}
            nodes = []
            for operator in table.tables(schema.SUBGRAPH_OPERATORS):
                nodes += self._nodes(index, operator, tensors, constants)
            inputs = _names(index, table.ints(schema.SUBGRAPH_INPUTS))
            self._read[index] = Graph(inputs, _names(index, table.ints(schema.SUBGRAPH_OUTPUTS)), nodes, constants)
        return self._read[index]

    def _nodes(self, index: int, table: Table, tensors: list[Table], constants: dict[str, Constant]) -> list[Node]:
        """Translates one operator. A scale that ONNX would take as an input is added to `constants`."""
        options_bytes = len(table.vector(schema.OPERATOR_CUSTOM, 1)) + table.number(schema.OPERATOR_LARGE_CUSTOM, "Q")
        if options_bytes > _LARGEST_OPTIONS_BYTES:
            raise ValueError("the model is compiled")
        operator = self._operators[table.number(schema.OPERATOR_CODE, "I")]
        inputs = _names(index, table.ints(schema.OPERATOR_INPUTS))
        outputs = _names(index, table.ints(schema.OPERATOR_OUTPUTS))
        if operator == "NonMaxSuppression":  # Its outputs are padded, and only the last tells how much of them counts.
            return [Node("Other", inputs, outputs[:-1]), Node(operator, inputs, outputs[-1:])]
        if operator == "QuantizeLinear":
            result = tensors[table.ints(schema.OPERATOR_OUTPUTS)[0]]
            units = dict(zip([f"{outputs[0]}/scale", f"{outputs[0]}/zero"], self._units(result), strict=False))
            constants.update(units)
            return [Node(operator, [*inputs, *units], outputs)]
        if operator == "Composite":
            body = self._body(table.table(schema.OPERATOR_OPTIONS_2).number(schema.COMPOSITE_SUBGRAPH, "i"))
            return [Node(operator, inputs, outputs, bodies=[body])]
        if operator in ("If", "Loop"):
            first, second = (self._body(table.table(schema.OPERATOR_OPTIONS).number(field, "i")) for field in (0, 1))
            if operator == "If":
                return [Node(operator, inputs, outputs, bodies=[first, second])]
            return [Node(operator, ["", "condition", *inputs], outputs, bodies=[_loop_body(first, second)])]
        return [Node(operator, inputs, outputs)]

    def _body(self, index: int) -> Graph:
        self.bodies.add(index)
        return self.graph(index)

    def _constant(self, tensor: Table, tensors: list[Table]) -> Constant | None:
        if tensor.number(schema.TENSOR_EXTERNAL_BUFFER, "I"):
            raise ValueError("the weights are in another file")
        buffer = self._buffers[tensor.number(schema.TENSOR_BUFFER, "I")]
        start = buffer.vector(schema.BUFFER_DATA, 1).start
        if buffer.number(schema.BUFFER_SIZE, "Q"):
            start = self._start + buffer.number(schema.BUFFER_OFFSET, "Q")
        elif not buffer.vector(schema.BUFFER_DATA, 1):
            return None
        dtype, shape = _DTYPES.get(tensor.number(schema.TENSOR_TYPE, "b")), tensor.ints(schema.TENSOR_SHAPE)
        if dtype is None:
            return None
        if sparsity := tensor.optional_table(schema.TENSOR_SPARSITY):
            places = self._dense_places(sparsity, shape)
            dense = np.zeros(math.prod(shape), dtype)
            dense[places] = in_file(self._path, start, dtype, [places.size]).whole()
            constant = in_memory(dense.reshape(shape))
        else:
            constant = in_file(self._path, start, dtype, shape)
        return self._with_units(constant, tensor, tensors)

    def _with_units(self, constant: Constant, tensor: Table, tensors: list[Table]) -> Constant:
        table = tensor.optional_table(schema.TENSOR_QUANTISATION)
        if table is None or constant.is_float:
            return constant
        if table.number(schema.QUANTISATION_DETAILS_KIND, "B") == _BLOCKWISE:
            details = table.table(schema.QUANTISATION_DETAILS)
            scales = self._constant(tensors[details.number(schema.BLOCKWISE_SCALES, "i")], tensors)
            block = details.number(schema.BLOCKWISE_SIZE, "i")
            return constant.quantised(scales, None, -1, block) if scales else constant
        if units := self._units(tensor):
            return constant.quantised(units[0], units[1], table.number(schema.QUANTISATION_AXIS, "i"))
        return constant

    def _units(self, tensor: Table) -> list[Constant]:
        """Returns its scales and its zero points, which have the tensor's own type. Empty if it has none."""
        table = tensor.optional_table(schema.TENSOR_QUANTISATION)
        if table is None or not (scales := table.vector(schema.QUANTISATION_SCALES, 4)):
            return []
        at = table.vector(schema.QUANTISATION_ZERO_POINTS, 8)
        zero_points = in_file(self._path, at.start, "int64", [len(at)]) if at else in_memory(np.zeros(1))
        dtype = _DTYPES[tensor.number(schema.TENSOR_TYPE, "b")]
        return [
            in_file(self._path, scales.start, "float32", [len(scales)]),
            Constant(zero_points.shape, dtype, zero_points.read),
        ]

    def _dense_places(self, sparsity: Table, shape: list[int]) -> Array:
        """Returns the flat place of each value that a sparse tensor stores."""
        order, blocked_axes = sparsity.ints(schema.SPARSITY_ORDER), sparsity.ints(schema.SPARSITY_BLOCKED_AXES)
        levels = sparsity.tables(schema.SPARSITY_LEVELS)
        indexes: dict[int, Array] = {}
        count = 1
        for axis, level in zip(order, levels, strict=True):
            if level.number(schema.LEVEL_IS_SPARSE, "b"):
                children = np.diff(self._indexes(level, schema.LEVEL_SEGMENTS))
                own = self._indexes(level, schema.LEVEL_INDEXES)
            else:
                children = np.full(count, level.number(schema.LEVEL_SIZE, "i"))
                own = np.tile(np.arange(children[0]), count)
            indexes = {outer: np.repeat(index, children) for outer, index in indexes.items()} | {axis: own}
            count = own.size
        for inner, axis in zip(itertools.count(len(shape)), blocked_axes):
            block = levels[order.index(inner)].number(schema.LEVEL_SIZE, "i")
            indexes[axis] = indexes[axis] * block + indexes[inner]
        return np.ravel_multi_index([indexes[axis] for axis in range(len(shape))], shape)

    def _indexes(self, level: Table, field: int) -> Array:
        dtype = _INDEX_DTYPES[level.number(field - 1, "B")]  # A union's kind is the field before it.
        at = level.table(field).vector(0, np.dtype(dtype).itemsize)
        return in_file(self._path, at.start, dtype, [len(at)]).whole().astype(np.int64)


def _operators(model: Table) -> list[str]:
    """Names the operator of each of the model's codes."""
    codes = zip(schema.builtin_codes(model), model.tables(schema.MODEL_OPERATOR_CODES), strict=True)
    return [_OPERATORS.get(table.text(schema.CODE_CUSTOM) or code, "Other") for code, table in codes]


def _aliases(signature: Table, field: int) -> dict[str, int]:
    return {alias.text(schema.ALIAS_NAME): alias.number(schema.ALIAS_TENSOR, "I") for alias in signature.tables(field)}


def _names(subgraph: int, tensors: list[int]) -> list[str]:
    return [f"{subgraph}/{tensor}" if tensor >= 0 else "" for tensor in tensors]


def _loop_body(condition: Graph, body: Graph) -> Graph:
    """Joins the two graphs of a WHILE into the body of an ONNX Loop."""
    links = [Node("Identity", [given], [taken]) for given, taken in zip(body.outputs, condition.inputs, strict=True)]
    return Graph(
        inputs=["count", "condition", *body.inputs],
        outputs=[*condition.outputs, *body.outputs],
        nodes=[*body.nodes, *links, *condition.nodes],
        constants={**body.constants, **condition.constants},
    )
