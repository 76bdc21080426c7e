"""The plan: everything that the Android harness, or the host, executes for one runtime.

Nothing in it varies from run to run, so the same suite gives the same APK.
"""

from typing import Literal

from dgcloud.runtimes import BackendName, Runtime
from dgcloud.schema.base import Document

DType = Literal[
    "float32", "float64", "float16", "bfloat16", "int8", "int16", "int32", "int64",
    "uint8", "uint16", "uint32", "uint64", "bool", "string",
]  # fmt: skip

MIN_SDK = 26


class Blob(Document):
    """Bytes stored beside the plan, as `blobs/<sha256>`."""

    sha256: str
    size_bytes: int


class Tensor(Document):
    """Little-endian, in C order. A bool is one byte; a string is a uint32 byte length, then UTF-8."""

    name: str
    dtype: DType
    shape: list[int]
    blob: Blob
    scalar: bool = False
    """Pass a plain number, bool or string instead of a tensor (PyTorch and ExecuTorch)."""


class Tolerance(Document):
    """A value passes when |actual - expected| <= atol + rtol * |expected|. NaN never passes."""

    atol: float
    rtol: float


class Expected(Document):
    """An output's right value, found by `tensor.name` where the runtime names outputs, else by `position`."""

    tensor: Tensor
    position: int
    """Among the outputs, with nested tuples and lists flattened and dictionaries sorted by key."""
    tolerance: Tolerance
    fp16_tolerance: Tolerance
    """Used instead when the scenario has `allow_fp16`."""


class Step(Document):
    inputs: list[Tensor]
    """In the model's own order. ONNX and TFLite signatures bind them by name, the others by position."""
    expected: list[Expected] = []
    label: int | None = None
    """The right class, for the `top_k` evaluator."""


class Evaluator(Document):
    """A task metric over the first output of every step; docs/measuring.md defines each."""

    kind: Literal["top_k", "mel_cep_log_f0", "phone_error_rate"]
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


class Workload(Document):
    """A model and the data to feed it."""

    name: str
    file: ModelFile
    baseline: ModelFile | None = None
    """Takes the same inputs, and is measured interleaved with `file`."""
    method: str | None = None
    """A PyTorch or ExecuTorch method (default `forward`), or a TFLite signature (default: the main graph)."""
    sequences: list[list[Step]]
    """Accuracy runs every step once. Timing cycles through the steps of the first sequence."""
    stateful: bool = False
    """Load the model afresh before each sequence."""
    carry: dict[str, str] = {}
    """In the accuracy pass, output name -> the input that it replaces at the next step of a sequence."""
    reference: Literal["golden", "host"] | None = None
    """Where the expected values came from."""
    accuracy_enforced: bool = False
    """The user asked for the comparison, so failing it fails the run even without the gate."""
    evaluator: Evaluator | None = None
    mmap: bool = False
    min_sdk: int = MIN_SDK
    expected_ms: float | None = None


class Scenario(Document):
    name: str
    backend: BackendName = "cpu"
    num_threads: int | None = None
    allow_fp16: bool = False
    require_full_delegation: bool = False
    max_delegated_partitions: int | None = None
    nnapi_accelerator_name: str | None = None
    nnapi_execution_preference: Literal["low_power", "fast_single_answer", "sustained_speed"] | None = None
    disable_nnapi_cpu: bool = True
    provider_options: dict[str, str] = {}
    """Passed to an ONNX Runtime provider as they are."""


class Timing(Document):
    """Another inference starts while `num_runs` or `min_secs` is unmet and `max_secs` has not passed."""

    num_runs: int = 50
    min_secs: float = 1.0
    max_secs: float = 150.0
    warmup_runs: int = 1
    warmup_min_secs: float = 0.5
    run_delay_secs: float = 0.0
    load_runs: int = 3
    compile_runs: int = 0
    """Loads timed without a compilation cache, saving to one, and reading from it."""
    max_samples: int = 10_000
    """Past this, every other sample is dropped and the stride doubles; totals still count every inference."""
    cool_down_max_secs: float = 90.0
    """The longest wait, before a case, for the thermal status to return to none."""
    min_battery_percent: int = 25
    charge_max_secs: float = 60.0


class Pairing(Document):
    """Each block loads and warms both models afresh, then times four slots. A is the baseline."""

    orders: list[Literal["ABBA", "BAAB"]]
    """One a block. After two blocks, no further one starts once `max_secs` has passed."""
    samples_per_slot: int = 3
    warmup_runs: int = 3


class Case(Document):
    index: int
    """Its place in `Plan.cases`."""
    model: str
    scenario: Scenario
    timing: Timing
    pairing: Pairing | None = None
    profile: bool = False
    """Profile operators, in a pass of its own."""
    loop: int = 1
    """The game loop, 1 to 64, that runs this case."""


class Plan(Document):
    format: Literal[1] = 1
    runtime: Runtime
    workloads: list[Workload]
    cases: list[Case]

    def workload(self, case: Case) -> Workload:
        return next(workload for workload in self.workloads if workload.name == case.model)

    def blobs(self) -> list[Blob]:
        """Each distinct blob, in a fixed order."""
        found: list[Blob] = []
        for workload in self.workloads:
            for model in filter(None, (workload.file, workload.baseline)):
                found += [model.blob, *model.companions.values()]
            for step in (step for sequence in workload.sequences for step in sequence):
                found += [tensor.blob for tensor in step.inputs]
                found += [expected.tensor.blob for expected in step.expected]
        return [blob for _, blob in sorted({blob.sha256: blob for blob in found}.items())]
