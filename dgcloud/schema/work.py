"""What a cell computes. Two figures are compared across runs only if their work is equal."""

from typing import Literal

from dgcloud.schema.base import Document

Setting = bool | int | float | str | None
"""None stands for the runtime's own choice."""


DifferenceKind = Literal["file", "input", "length", "data", "argument", "setting", "library", "name"]
"""`input` is a shape or a type, `length` a generation's, and `argument` a small input that may steer the work."""

WorkKind = Literal["model", "paced", "flat_out"]
"""One model by itself, or a feature with or without a rate."""

SUSTAINED_SECS, FPS = "secs", "fps"
"""The settings that only a feature has."""
_LENGTHS = ("prompt_tokens", "new_tokens", "depth")
ARGUMENT_PREFIX = "inputs."
TEXT = "text"
"""The one output of a language model whose engine gives no logits."""
LABEL_TYPES = ("bool", "int32", "int64", "uint32", "uint64")
"""Integers of 8 or 16 bits are quantised scores; these hold classes, tokens or flags."""


class Difference(Document):
    """One thing that sets two sides, or two runs, apart."""

    kind: DifferenceKind
    text: str
    """Such as `num_threads 4 -> 1`."""

    @property
    def is_of_inputs(self) -> bool:
        return self.kind in ("input", "length", "data", "argument")


class TensorType(Document):
    dtype: str | None = None
    shape: list[int] | None = None

    def __str__(self) -> str:
        shape = "" if self.shape is None else str(self.shape)
        return f"{self.dtype or ''} {shape}".strip()

    def differs_from(self, other: "TensorType") -> bool:
        dtype_differs = None not in (self.dtype, other.dtype) and self.dtype != other.dtype
        shape_differs = None not in (self.shape, other.shape) and self.shape != other.shape
        return dtype_differs or shape_differs


class OutputType(TensorType):
    """An output as it was at the first step, and what any step showed of it."""

    infinite: Literal["some", "all"] | None = None
    """Whether any step held an infinite value, or every value of every step was one."""


class DeclaredOutput(Document):
    """What a model's file states of an output."""

    open_axes: list[int] = []
    """Those whose size may depend on the data."""
    quantised: bool = False
    """Its integers stand for real numbers, by a scale."""
    chosen: bool = False
    """It follows a choice, such as of the best class or boxes, which the least rounding may tip."""


class Work(Document):
    inputs: dict[str, TensorType] = {}
    """Those of the first timed step."""
    outputs: dict[str, OutputType] = {}
    """As observed. They follow from the model, which is what is judged, so they never keep two runs apart."""
    settings: dict[str, Setting] = {}
    """The method, the scenario's resolved settings, and how it ran."""
    timed_steps: int = 1
    """How many steps the timed loop goes round."""
    timed_as: str | None = None
    """Set where those are not simply the first sequence's, without a carried state. Unlike times are not compared."""

    @property
    def generates(self) -> bool:
        return "new_tokens" in self.settings

    @property
    def kind(self) -> WorkKind:
        if SUSTAINED_SECS not in self.settings:
            return "model"
        return "paced" if self.settings.get(FPS) else "flat_out"


def work_changes(before: Work | None, after: Work | None) -> list[str]:
    return [difference.text for difference in work_differences(before, after)]


def work_differences(before: Work | None, after: Work | None) -> list[Difference]:
    """What only one side states is not known to have changed."""
    if before is None or after is None:
        return []
    if before.settings and after.settings and before.generates != after.generates:
        return [Difference(kind="setting", text="calls -> generation" if after.generates else "generation -> calls")]
    found = [Difference(kind="input", text=text) for text in _input_changes(before.inputs, after.inputs)]
    if before.settings != after.settings:
        for key, value in after.settings.items():
            if before.settings.get(key, value) != value:
                text = f"{key} {shown_setting(before.settings[key])} -> {shown_setting(value)}"
                found.append(Difference(kind=kind_of_setting(key), text=text))
    return found


def kind_of_setting(key: str) -> DifferenceKind:
    if key in _LENGTHS:
        return "length"
    if key == "step_shapes":
        return "input"
    return "argument" if key.startswith(ARGUMENT_PREFIX) else "setting"


def shown_setting(value: Setting) -> str:
    if value is None:
        return "default"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _input_changes(before: dict[str, TensorType], after: dict[str, TensorType]) -> list[str]:
    if not before or not after:
        return []
    if len(before) != len(after):
        return [f"inputs {', '.join(before)} -> {', '.join(after)}"]
    # An export may rename its inputs, which changes no work.
    counterparts = [before[name] for name in after] if before.keys() == after.keys() else list(before.values())
    return [
        f"input '{name}' {old} -> {new}"
        for old, (name, new) in zip(counterparts, after.items(), strict=True)
        if old.differs_from(new)
    ]
