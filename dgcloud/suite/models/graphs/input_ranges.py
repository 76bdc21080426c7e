"""The values that a quantised model expects in its float inputs."""

import math

import numpy as np

from dgcloud.schema.tensors import Array, integer_limits
from dgcloud.suite.models.graphs.graph import MOVES_VALUES, Graph, Node

Range = tuple[float, float]

_UNDO = {"Add": np.subtract, "Sub": np.add, "Mul": np.divide, "Div": np.multiply}
_MOST_CHANNELS = 16


def input_ranges(graph: Graph) -> dict[str, Range]:
    """Returns the range of each input that is quantised first, or after no more than a normalisation."""
    ranges: dict[str, Range] = {}
    for node in reversed(graph.nodes):
        if node.operator == "QuantizeLinear":
            found = _quantised_range(node, graph)
        elif not node.outputs or node.outputs[0] not in ranges:
            continue
        elif node.operator in MOVES_VALUES:
            found = ranges[node.outputs[0]]
        else:
            found = _range_before(node, ranges[node.outputs[0]], graph)
        if found and math.isfinite(found[0]) and found[0] < found[1] < math.inf:
            ranges[node.inputs[0]] = found
    return {name: ranges[name] for name in graph.inputs if name in ranges}


def _quantised_range(node: Node, graph: Graph) -> Range | None:
    scale, zero_point = (graph.constants.get(name) for name in [*node.inputs, ""][1:3])
    if scale is None or scale.size != 1 or (zero_point and zero_point.is_float):
        return None
    limits = integer_limits(zero_point.dtype if zero_point else "uint8")
    zero = zero_point.whole()[0] if zero_point else 0
    return _extremes((np.array([limits.min, limits.max]) - zero) * scale.whole())


def _range_before(node: Node, after: Range, graph: Graph) -> Range | None:
    """Undoes arithmetic with a number, or with one for each channel."""
    operand = graph.constants.get(node.inputs[-1]) if node.operator in _UNDO else None
    if operand is None or not 0 < operand.size <= _MOST_CHANNELS:
        return None
    with np.errstate(all="ignore"):
        return _extremes(_UNDO[node.operator](np.array(after)[:, np.newaxis], operand.whole()))


def _extremes(values: Array) -> Range:
    return float(values.min()), float(values.max())
