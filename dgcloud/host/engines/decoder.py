"""What generating needs of a runtime: calls that carry the cache without leaving it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from dgcloud.schema.generation import Graph
from dgcloud.schema.tensors import Array


class Decoder(ABC):
    rewinds_exactly = False
    """`rewind` is sure to undo everything. Otherwise the model may have a state that it does not write by position."""

    @abstractmethod
    def call(self, graph: Graph, inputs: Mapping[str, Array]) -> None:
        """`inputs` are the graph's ports, in order."""

    @abstractmethod
    def logits(self) -> Array:
        """Those of the last call. They may be a view, good until the next."""

    def mark(self) -> None:  # noqa: B027 - only a state that each call replaces needs keeping.
        """Notes the point to which `rewind` will return. It is called once."""

    def rewind(self, depth: int) -> None:  # noqa: B027 - a cache that is written by position needs nothing.
        """Forgets every token after the mark, which came after the first `depth`."""

    def clear(self) -> bool:
        """Empties the cache, as before the first call. False if the model keeps it out of reach."""
        return False
