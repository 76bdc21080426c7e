"""What a model takes and gives, as its runtime describes it."""

from dataclasses import dataclass, field

from dgcloud.schema.generation import Continuation
from dgcloud.schema.stored_tensors import DType, Tensor


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: DType | None
    """None where the model does not say, or for a value that is no tensor of a plan's types."""
    shape: list[int | str | None] | None
    """A string or None is an open dimension. None altogether where even the rank is unknown."""
    scalar: bool = False
    optional: bool = False
    zero_point: int = 0
    """The integer that stands for zero in a quantised tensor, where the runtime tells."""
    scale: float | None = None
    """What one step of those integers is worth."""
    exported_value: bool | int | float | str | None = None
    """A scalar argument's value when the model was exported. ExecuTorch takes no other."""


@dataclass(frozen=True)
class Signature:
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    """Empty where only running the model tells."""
    methods: list[str]
    method: str | None
    runtime_version: str
    cpu_failure: str | None = None
    """Why the runtime's own CPU kernels could not take the model, where XNNPACK could."""


@dataclass(frozen=True)
class HostRun:
    outputs: list[list[list[Tensor | None]]]
    """By sequence, step and position. None is not a tensor, or differs between two runs, or holds NaN."""
    inference_ms: float
    noise_rms: dict[int, float | None] = field(default_factory=dict)
    """By position, where it was measured: how far rounding alone moves the output. None if it changes its shape."""
    cpu_failure: str | None = None
    """As `Signature.cpu_failure`. The outputs are then XNNPACK's."""
    first_shapes: dict[str, list[int]] = field(default_factory=dict)
    """Of the first step's outputs, by name, even those whose values are no reference."""
    token_choices: list[list[int]] = field(default_factory=list)
    """As `Generation.host_choices`."""
    continuations: list[Continuation] = field(default_factory=list)
    """As `Text.host_continuations`."""
