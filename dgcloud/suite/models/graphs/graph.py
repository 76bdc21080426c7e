"""A model's operators and constants. Every format names its operators as ONNX does."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from dgcloud.suite.models.graphs.constants import Constant

MOVES_VALUES = frozenset({"Identity", "Cast", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten"})
"""The operators whose output holds the numbers of their first input."""
READS_SHAPE = frozenset({"Shape", "Size"})
SELECTS = frozenset({"NonMaxSuppression", "NonZero", "Compress", "Unique"})
"""The operators whose output's size depends on values."""

_LAYER = re.compile(r"Conv(?!ert)|Mat[Mm]ul|Gemm|Einsum|Attention|LSTM|GRU|RNN|Regressor|Classifier|TreeEnsemble")


@dataclass(frozen=True)
class Node:
    operator: str
    inputs: list[str]
    """An absent one is empty."""
    outputs: list[str]
    integers: Mapping[str, int] = field(default_factory=dict)
    """Its attributes of that type."""
    bodies: list["Graph"] = field(default_factory=list)
    """They see the outer graph's names, and their inputs stand for the node's last inputs."""

    @property
    def is_layer(self) -> bool:
        """Whether it is a convolution, a product of matrices, or made of such."""
        return bool(_LAYER.search(self.operator))

    @property
    def inner_nodes(self) -> list["Node"]:
        return [node for body in self.bodies for node in body.nodes]

    @property
    def holds_work(self) -> bool:
        return self.is_layer or any(node.holds_work for node in self.inner_nodes)

    @property
    def names_read(self) -> list[str]:
        """Its inputs, and those of the nodes in its bodies."""
        return self.inputs + [name for node in self.inner_nodes for name in node.names_read]


@dataclass(frozen=True)
class Graph:
    inputs: list[str]
    outputs: list[str]
    nodes: list[Node]
    """Each comes after those whose outputs it takes."""
    constants: Mapping[str, Constant]
