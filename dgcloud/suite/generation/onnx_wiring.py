"""What an ONNX decoder's graph shows: how it writes each part of its cache, and how many positions it has."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # Graphs need numpy, which reading a configuration must not import.
    from dgcloud.suite.models.graphs.graph import Graph, Node

_GROUPED_ATTENTION = "GroupQueryAttention"
_KEEPS_POSITIONS = frozenset({"Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Expand"})
_POSITION_TABLES = {"EmbedLayerNormalization": 3, "RotaryEmbedding": 2, _GROUPED_ATTENTION: 7}
"""The place, among each operator's inputs, of a table with a row for each position."""


@dataclass(frozen=True)
class Wiring:
    """It is empty for a graph that cannot be read. Copying the cache is then still right."""

    makers: Mapping[str, str] = field(default_factory=dict)
    """The operator that gives each output."""
    shareable: frozenset[str] = frozenset()
    """The inputs and outputs that only GroupQueryAttention touches, which may therefore be one buffer."""
    positions: int | None = None

    def is_in_place(self, past: str, present: str) -> bool:
        return {past, present} <= self.shareable

    def is_scattered(self, present: str) -> bool:
        return "Scatter" in self.makers.get(present, "")

    def is_window(self, present: str) -> bool:
        """Whether its oldest tokens are cut off."""
        return self.makers.get(present) == "Slice"


def wiring_of(graph: "Graph | None", position_inputs: list[str]) -> Wiring:
    if graph is None:
        return Wiring()
    touching: dict[str, set[str]] = defaultdict(set)
    for node in graph.nodes:
        for name in (*node.names_read, *node.outputs):
            touching[name].add(node.operator)
    return Wiring(
        makers={name: node.operator for node in graph.nodes for name in node.outputs if name in graph.outputs},
        shareable=frozenset(name for name in graph.inputs + graph.outputs if touching[name] == {_GROUPED_ATTENTION}),
        # A model may have tables for a short context and for a long one.
        positions=max(_table_lengths(graph, set(position_inputs), {}), default=None),
    )


def _table_lengths(graph: "Graph", positions: set[str], outer: Mapping[str, tuple[int, ...]]) -> Iterator[int]:
    """Yields the length of each constant table in which positions are looked up. `positions` grows as it goes."""
    tables = {**outer, **{name: constant.shape for name, constant in graph.constants.items()}}
    for node in graph.nodes:
        counts_tokens = node.operator == "Range" and node.inputs[1] not in tables
        if counts_tokens or (node.operator in _KEEPS_POSITIONS and node.inputs[0] in positions):
            positions.update(node.outputs)
        shape = tables.get(_position_table(node, positions), ())
        if len(shape) == 2 and shape[0] > 1:
            yield shape[0]
        for body in node.bodies:
            yield from _table_lengths(body, positions, tables)


def _position_table(node: "Node", positions: set[str]) -> str:
    if node.operator == "Gather" and node.inputs[1] in positions and not node.integers.get("axis"):
        return node.inputs[0]
    place = _POSITION_TABLES.get(node.operator, len(node.inputs))
    return node.inputs[place] if place < len(node.inputs) else ""
