"""What measuring needs of a language model: whole generations, whoever owns the token loop."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from dgcloud.schema.generation import Pass
from dgcloud.schema.tensors import Array


class Generator(ABC):
    """Runs the plan's generation on one load. Each generation starts from the same state."""

    positions = 0
    """How many the latest call needed, where that is known."""
    restarts = False
    """It starts afresh for each generation, which takes CPU time outside the clock."""

    @abstractmethod
    def generate(self, forced: Sequence[int] | None) -> Pass:
        """Times one generation. Each token is chosen, but `forced` ones are fed in their place."""

    def each_logits(self, forced: Sequence[int] | None = None) -> Iterator[Array]:
        """Runs one generation, untimed. `forced` may grow as it goes, so that two models can keep step.

        An engine without logits is a `TextGenerator`, and is never asked.
        """
        raise NotImplementedError
