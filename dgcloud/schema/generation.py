"""Generation as a plan holds it. An export's layout is data here, so that the loops need not know it."""

import math
from typing import Literal

from dgcloud.schema.base import Document
from dgcloud.schema.stored_tensors import DType, Tensor, value_bytes

NEW, ALL = -1, -2
"""In a port's shape: the number of tokens in this call, and of all tokens so far, this call's included."""
HOST_CHOICES = 5
LEAST_AGREEMENT = 0.5
"""A phone is wrong if under this share of its choices are among the host's `HOST_CHOICES` likeliest."""
STRETCHES = 16
MAX_PASSES = 200
_LLAMA_CONTEXT_MULTIPLE = 256

Role = Literal["tokens", "positions", "causal_mask", "has_past", "ones", "encoded", "encoder_input"]


def llama_positions(full_depth: int, chunk: int) -> int:
    """Returns the size of the context that llama.cpp is asked for, rounded up as it would do itself."""
    return math.ceil(max(full_depth, chunk) / _LLAMA_CONTEXT_MULTIPLE) * _LLAMA_CONTEXT_MULTIPLE


class Port(Document):
    """An input that the loop fills at each call."""

    name: str
    role: Role
    """`positions` counts up from the first new token's, and `causal_mask` has a row for each of them.

    `ones` has zeros beyond the tokens so far, where its size is fixed.
    """
    dtype: DType
    shape: list[int]
    source: str | None = None
    """The encoder's output for `encoded`, and its input for `encoder_input`."""


class Graph(Document):
    """One entry point of a decoder."""

    method: str | None = None
    ports: list[Port]
    width: int
    """The most tokens in one call."""
    padded: bool = False
    """It takes exactly `width` tokens and gives no logits, so the prompt's last token is left to `decode`."""


class CacheSlot(Document):
    input: str
    output: str
    dtype: DType
    shape: list[int]
    """Before the first call, when it holds zeros."""
    token_axis: int | None = None
    """The dimension along which it grows from empty. None where its size is fixed."""
    update: Literal["appended", "in_place", "replaced"] = "replaced"
    """In ONNX, a call appends its tokens, writes them in place by position, or replaces the whole, as a state."""
    constant: bool = False
    """It attends to the encoder, and only the first call gives it."""

    def shape_at(self, depth: int) -> list[int]:
        return [depth if axis == self.token_axis else size for axis, size in enumerate(self.shape)]


class Encoder(Document):
    file: str
    """One of the model's companions."""
    inputs: list[Tensor]


class Continuation(Document):
    prompt: str
    pieces: list[str]
    """The text of each token that follows."""


class Text(Document):
    """A generation, for an engine that takes and gives only text."""

    prompt: str
    stop_tokens: list[int]
    host_continuations: list[Continuation] = []


class Generation(Document):
    filler: list[int] = []
    """The tokens in the cache before the prompt."""
    prompt: list[int]
    has_natural_text: bool = False
    """Whatever tokens the user did not write are those of a text, and not seeded."""
    passage: "Generation | None" = None
    """Another generation of the same model, which is never timed. It is fed natural text, and scored on it."""
    scored: list[int] = []
    """In a passage, the tokens that follow the prompt."""
    new_tokens: int
    prefill: Graph
    decode: Graph
    cache: list[CacheSlot]
    """Empty for a model that keeps its own."""
    own_cache_bytes: int = 0
    """The size of that one, where it is known."""
    logits: str | None = None
    """The output's name. The default is the first."""
    vocabulary: int | None = None
    encoder: Encoder | None = None
    host_choices: list[list[int]] = []
    """At each step of its own generation, the host's likeliest tokens, from the one that it chose."""
    text: Text | None = None

    @property
    def full_depth(self) -> int:
        return len(self.filler) + len(self.prompt) + self.new_tokens

    @property
    def cache_bytes(self) -> int:
        """At full depth."""
        slots_bytes = (math.prod(slot.shape_at(self.full_depth)) * value_bytes(slot.dtype) for slot in self.cache)
        return self.own_cache_bytes + sum(slots_bytes)

    def asks_the_same_as(self, other: "Generation") -> bool:
        """Whether the two can be fed one stream of tokens, and their logits compared."""
        same_tokens = (self.filler, self.prompt, self.new_tokens) == (other.filler, other.prompt, other.new_tokens)
        same_form = (self.text is None) == (other.text is None)
        return same_tokens and same_form and self.vocabulary == other.vocabulary and self._encoded() == other._encoded()

    def scored_with(self, other: "Generation") -> list[int]:
        """Returns the tokens that this passage shares with another. None, unless the two have one tokeniser."""
        shared = self.scored[: len(other.scored)]
        return shared if self.prompt == other.prompt and shared == other.scored[: len(shared)] else []

    def _encoded(self) -> list[str]:
        return [tensor.blob.sha256 for tensor in self.encoder.inputs] if self.encoder else []


class Pass(Document):
    """The times of one generation, by the clock: the loop's own work on inputs, cache and logits is in them."""

    encode_ns: int | None = None
    prefill_ns: int
    first_token_ns: int
    """From the start of the encoder, or else of prefill, until the first token is chosen."""
    steps: int
    stretches_ns: list[int]
    """The decode steps, summed in at most `STRETCHES` runs. Of n steps in k runs, step i is in run i * k // n."""


class GenerationRecord(Document):
    token_ids: list[int]
    """Those that the model chose by itself."""
    text: str | None = None
    """What it wrote, where the engine gives text in place of ids."""
    depth: int
    prompt_tokens: int
    passes: list[Pass]
    """The first `MAX_PASSES` of the timed loop."""


class DepthPoint(Document):
    depth: float
    """How many tokens came before, on average over a stretch of decode steps."""
    tokens_per_sec: float


class GenerationResult(GenerationRecord):
    speed_by_depth: list[DepthPoint] = []
