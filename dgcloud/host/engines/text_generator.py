"""Generations by an engine that takes and gives only text. The harness's TextLoop does the same."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dgcloud.host.engines.generator import Generator
from dgcloud.host.errors import ModelError
from dgcloud.schema.generation import STRETCHES, Generation, Pass


class Stream(NamedTuple):
    """One reply. Times count from when the prompt was sent."""

    pieces: list[str]
    """One for each token, but that a part of a character waits for the rest, and a stop token has none."""
    arrivals_ns: list[int]
    end_ns: int
    prompt_tokens: int
    new_tokens: int
    prefill_ns: int
    """With the two counts, as the engine reports it."""


class TextGenerator(Generator):
    def __init__(self, generation: Generation) -> None:
        assert generation.text
        self._generation, self._text = generation, generation.text
        self._suppressed: Sequence[int] = ()

    @abstractmethod
    def stream(self, prompt: str, most_tokens: int, suppressed: Sequence[int] = ()) -> Stream:
        """Continues a text greedily, from an empty cache. It never chooses a `suppressed` token."""

    def generate(self, forced: Sequence[int] | None) -> Pass:
        """No token can be forced."""
        return times_of(self.whole_stream(), self._generation.new_tokens)

    def whole_stream(self) -> Stream:
        """Runs the plan's generation. Stop tokens are suppressed only once one has come, because that takes time."""
        wanted = self._generation.new_tokens
        stream = self.stream(self._text.prompt, wanted, self._suppressed)
        if stream.prompt_tokens != len(self._generation.prompt):
            raise ModelError(
                f"The engine made {stream.prompt_tokens:,} tokens of a prompt of {len(self._generation.prompt):,}.",
                "Try a `prompt` of plain text, with no special tokens.",
            )
        if stream.new_tokens >= wanted and len(stream.pieces) > 1:
            return stream
        if self._suppressed or not self._text.stop_tokens:
            raise ModelError(
                f"The engine stopped after {len(stream.pieces):,} of {wanted:,} tokens.",
                "If the model's context is full, lower `prompt_tokens` or `new_tokens`.",
            )
        self._suppressed = self._text.stop_tokens
        return self.whole_stream()


def times_of(stream: Stream, new_tokens: int) -> Pass:
    """Where there are fewer pieces than tokens, the steps are spread evenly over them."""
    marks_ns = list(stream.arrivals_ns)
    if len(marks_ns) < new_tokens:
        marks_ns[-1] = stream.end_ns
    steps = new_tokens - 1
    stretches = min(STRETCHES, steps)
    first_steps = np.ceil(np.arange(stretches + 1) * steps / stretches)
    bounds_ns = np.interp(first_steps * (len(marks_ns) - 1) / steps, range(len(marks_ns)), marks_ns).round()
    return Pass(
        prefill_ns=stream.prefill_ns,
        first_token_ns=marks_ns[0],
        steps=steps,
        stretches_ns=[int(duration_ns) for duration_ns in np.diff(bounds_ns)],
    )
