"""What a model takes and gives, as its runtime describes it."""

from dataclasses import dataclass

from dgcloud.schema.plan import DType, Tensor


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: DType | None
    """None where the model does not say, or for a value that is no tensor of a plan's types."""
    shape: list[int | str | None] | None
    """A string or None is an open dimension. None altogether where even the rank is unknown."""
    scalar: bool = False
    optional: bool = False


@dataclass(frozen=True)
class Signature:
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    """Empty where only running the model tells."""
    methods: list[str]
    method: str | None
    runtime_version: str


@dataclass(frozen=True)
class TrialRun:
    outputs: list[list[list[Tensor | None]]]
    """By sequence, step and position. None is not a tensor, or differs between two runs, or holds NaN."""
    inference_ms: float
