"""A plan's workloads: each is a model, the data to feed it, and what it should answer."""

from collections.abc import Sequence
from typing import Literal

from dgcloud.schema.base import Document
from dgcloud.schema.generation import Generation
from dgcloud.schema.stored_tensors import Blob, Tensor

Undecided = Literal["near_zero", "noisy", "shape_only"]
"""Why a tolerance would pass a wrong output too."""
TOP_1_SLACK = 0.01
"""How far top-1 accuracy may be below `expected_top1`."""
USABLE_RAM_SHARE = 0.6
"""How much of a device's memory one app can count on. Assumed, not measured on phones."""
MIN_SDK = 26


class Tolerance(Document):
    """A value passes when |actual - expected| <= atol + rtol * |expected|. NaN never passes."""

    atol: float
    rtol: float
    max_rms_error: float | None = None
    """An output with values out of tolerance still passes if its RMS error, over all steps, is at most this."""
    undecided: Undecided | None = None
    """Why passing it proves little."""


class Expected(Document):
    """An output's right value, found by `tensor.name` where the runtime names outputs, else by `position`."""

    tensor: Tensor
    position: int
    """Among the outputs, with nested tuples and lists flattened and dictionaries sorted by key."""
    tolerance: Tolerance
    fp16_tolerance: Tolerance
    """Used instead when the scenario has `allow_fp16`."""
    fp16_written: bool = False
    """The user wrote `fp16_tolerance`, so it holds even where `Scenario.fp16_ignored`."""


class Step(Document):
    inputs: list[Tensor]
    """In the model's own order. ONNX and TFLite signatures bind them by name, the others by position."""
    expected: list[Expected] = []
    label: int | None = None
    """The right class, for the `top_k` evaluator."""


class Quantisation(Document):
    """An integer stands for (integer - zero_point) * scale."""

    scale: float
    zero_point: int


class Evaluator(Document):
    """A task metric over one output of every step; docs/measuring.md defines each."""

    kind: Literal["top_k", "mel_cep_log_f0", "phone_error_rate"]
    output: int = 0
    """Its position."""
    classes: int | None = None
    """How many classes the output must score, where the user named them."""
    threshold: float | None = None
    """Above this, an output of one score means class 1. Without it, the scores show whether they are logits."""
    quantisation: Quantisation | None = None
    """What the output's integers stand for."""
    expected_top1: float | None = None
    output_mean: list[float] = []
    output_std: list[float] = []
    """With `output_mean`, undoes the normalisation of each frame before `mel_cep_log_f0` compares it."""


class ModelFile(Document):
    blob: Blob
    file_name: str
    """A fixed, safe name whose suffix tells the runtime the format, such as `model.ort`."""
    companions: dict[str, Blob] = {}
    """ONNX external data, by the relative path at which the model expects it."""
    identity_sha256: str
    """The model's hash; with companions, a hash over all the files."""
    size_bytes: int
    """Companions included."""

    def files(self) -> dict[str, Blob]:
        """By their paths in the model's folder."""
        return {self.file_name: self.blob, **self.companions}


class Walk(Document):
    """The steps that are timed: all those of some sequences, in order, round and round."""

    sequences: list[int] = [0]
    """Their places in `Workload.sequences`."""
    timed_as: str | None = None
    """As in `Work`."""


class Workload(Document):
    """A model and the data to feed it."""

    name: str
    file: ModelFile
    method: str | None = None
    """A PyTorch or ExecuTorch method (default `forward`), or a TFLite signature (default: the main graph)."""
    sequences: list[list[Step]]
    """Accuracy runs every step once."""
    walk: Walk = Walk()
    other_inputs: list[list[Tensor]] = []
    """Seeded variations of the first step, tried after the last one until the outputs are seen to change."""
    arguments: dict[str, str] = {}
    """The values of the small inputs that the user wrote, such as a number of steps, which may steer the work."""
    dimensions: dict[str, int] = {}
    """The size of each named, open dimension that is the same in every step, for a back end that takes no open ones."""
    stateful: bool = False
    """Load the model afresh before each sequence."""
    carry: dict[str, str] = {}
    """Output name -> the input that it replaces at the next step of a sequence."""
    reference: Literal["golden", "host"] | None = None
    """Where the expected values came from."""
    accuracy_enforced: bool = False
    """The user asked for the comparison, so failing it fails the run even without the gate."""
    measures_noise: bool = False
    """The model is quantised, so the pre-flight measures its rounding noise for the default tolerances."""
    evaluator: Evaluator | None = None
    mmap: bool = False
    min_sdk: int = MIN_SDK
    expected_ms: float | None = None
    generation: Generation | None = None
    """With it, the one step of `sequences` is a sample decode call, for proving the back end and for profiles."""
    host_build: str | None = None
    """The digest of the build that runs it on the host, for a runtime whose builds the user names."""

    @property
    def resident_bytes(self) -> int:
        """The least memory that it needs: its weights, and a generation's full cache."""
        return self.file.size_bytes + (self.generation.cache_bytes if self.generation else 0)

    def steps(self) -> list[Step]:
        return [step for sequence in self.sequences for step in sequence]

    def timed_steps(self) -> list[Step]:
        return [step for place in self.walk.sequences for step in self.sequences[place]]

    @property
    def size_bytes(self) -> int:
        """Of the model and of its largest step's inputs."""
        steps_bytes = (sum(tensor.blob.size_bytes for tensor in step.inputs) for step in self.steps())
        return self.file.size_bytes + max(steps_bytes, default=0)

    def blobs(self, without: Sequence[ModelFile] = ()) -> list[Blob]:
        blobs = [] if self.file in without else list(self.file.files().values())
        for step in self.steps():
            blobs += [tensor.blob for tensor in step.inputs]
            blobs += [expected.tensor.blob for expected in step.expected]
        encoder = self.generation and self.generation.encoder
        for inputs in [*self.other_inputs, encoder.inputs if encoder else []]:
            blobs += [tensor.blob for tensor in inputs]
        return blobs
