"""What the harness and the host report, raw. docs/records.md gives the framing that carries these through logcat.

An execution writes `start`, then `begin` and `cell` for each case, then `end`. A feature's `window` records come
between its `begin` and its `cell`. JSON has no NaN or infinity: a figure that is not finite is null.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from dgcloud.schema.base import Document
from dgcloud.schema.energy import RailReading
from dgcloud.schema.frames import FeatureFacts
from dgcloud.schema.generation import GenerationRecord, Pass
from dgcloud.schema.launches import Launches
from dgcloud.schema.work import OutputType, Work
from dgcloud.schema.workloads import Undecided

FILE_CHANGE = "model file"
"""How the entry of `Pairs.changes` that concerns the file begins."""


class DeviceFacts(Document):
    manufacturer: str | None = None
    model: str | None = None
    soc: str | None = None
    os_version: str | None = None
    os_build: str | None = None
    """Android's build fingerprint."""
    sdk: int | None = None
    abi: str | None = None
    cpu_count: int | None = None
    ram_bytes: int | None = None
    emulator: bool | None = None
    debuggable: bool | None = None


class CaseName(Document):
    index: int
    model: str
    scenario: str


class Backend(Document):
    requested: str | None = None
    observed: str = "unverified"
    """A back end's name, or `unverified` where the runtime gives no evidence."""
    delegated_nodes: int | None = None
    total_nodes: int | None = None
    detail: str | None = None
    """Such as OpenCL or OpenGL."""
    precision: Literal["fp16", "fp32"] | None = None
    """Where the GPU was allowed fp16 and the outputs tell: they fit a half, or match the reference too well for one."""

    @property
    def presumed(self) -> str | None:
        """The one that was observed or, where the runtime gives no evidence, the one that was requested."""
        return self.requested if self.observed == "unverified" else self.observed


class Series(Document):
    """The totals count every inference; `samples_ns` keeps those of every `stride`-th walk, in order."""

    count: int
    sum_ns: int
    sum_squares_ns2: float
    min_ns: int
    max_ns: int
    stride: int = 1
    samples_ns: list[int]


class PhoneState(Document):
    """As a window of the timed loop closed."""

    thermal_status: int | None = None
    rss_bytes: int | None = None
    clock_ceilings: list[float] | None = None
    """For each cluster of cores, the highest clock that it was allowed, as a share of its fastest."""
    cpuset: str | None = None
    """The group that decides which cores the process may use."""
    swap_bytes: int | None = None
    foreground: bool | None = None


class Window(PhoneState):
    """A stretch of the timed loop. There are at most 240: neighbours merge as the run grows."""

    end_ms: float
    count: int
    mean_ns: float


class Memory(Document):
    """Growth of the process over its size just before this model was loaded."""

    loaded_bytes: int | None = None
    peak_bytes: int | None = None
    peak_reset: bool | None = None
    """On Android, whether the system's own peak could be reset first. If not, a brief peak may have been missed."""
    method: str | None = None
    """Set where the peak is not that of the whole timed loop. Peaks that differ in this are not compared."""
    leak_bytes: float | None = None
    """How much each further inference adds for good. Null where that was not looked for."""


class Surroundings(Document):
    thermal_status_start: int | None = None
    """Android's scale: 0 is none, 6 is shutdown."""
    thermal_status_max: int | None = None
    battery_percent: int | None = None
    charging: bool | None = None
    foreground: bool | None = None
    waited_secs: float | None = None
    clock_ceilings_before: list[float] | None = None
    """Each cluster's highest ceiling in the job, up to the start of this case."""
    clock_ceilings_min: list[float] | None = None
    cpuset: str | None = None
    swap_bytes_max: int | None = None
    cpu_ms_per_inference: float | None = None
    """The processor time of all the process's threads during the timed loop."""
    cpu_frequencies_mhz: list[int] | None = None
    """Each core's clock as the timed loop ended."""


class FrameWindow(PhoneState):
    """A stretch of a feature's run. There are at most 120."""

    end_ms: float = Field(ge=0)
    missed: int = Field(ge=0)
    counts: list[PositiveInt] = Field(min_length=1)
    sums_ns: list[int]
    """With `counts`, the frames in each bucket of nearly equal times, and their total time."""
    members_ns: list[int]
    """The total time of each member's inferences."""

    @model_validator(mode="after")
    def _buckets_are_whole(self) -> Self:
        if len(self.counts) != len(self.sums_ns):
            raise ValueError("counts and sums_ns differ in length")
        return self


class SustainedRun(Document):
    """One version of a feature."""

    load_ns: int = 0
    first_ns: int = 0
    backends: list[Backend] = []
    memory: Memory | None = None
    started_warm: bool = False
    """The device was still hot or capped when the wait for it ran out."""
    window_count: int = 0
    rail_readings: list[RailReading] | None = None
    """Null where energy was not asked for, and empty where the device has no rails."""
    windows: list[FrameWindow] = []
    """The reader fills these in, from the window records."""

    @property
    def is_whole(self) -> bool:
        return len(self.windows) == self.window_count


class FeatureRecord(Document):
    facts: FeatureFacts
    candidate: SustainedRun = Field(default_factory=SustainedRun)
    baseline: SustainedRun = Field(default_factory=SustainedRun)


class FractionSums(Document):
    """As `OutputSums`, over the values that are over 0 and at most 1 in the baseline."""

    share: float
    """Of all the values, less the share of those from -1 to 0. It is near 0 unless they are scores."""
    all_values: int
    baseline_squares: float
    candidate_squares: float | None
    products: float | None
    error_squares: float | None
    max_abs_error: float | None


class OutputSums(Document):
    """Sums over every value of one output at every step, from which its agreement with the baseline's follows."""

    baseline_squares: float | None
    candidate_squares: float | None
    products: float | None
    error_squares: float | None
    rows: int
    """Along the last dimension that is larger than 1. An output of integers has a row for each value."""
    matching_rows: int
    """Those whose largest value is at the same place; for integers, those that are equal."""
    centred_baseline_squares: float | None = None
    centred_candidate_squares: float | None = None
    centred_products: float | None = None
    """With the two above, the same sums once each value's mean over the steps is subtracted. Null for one step.

    They cover a spread of the values that every step has, so only their ratios mean anything.
    """
    fractions: FractionSums | None = None


class OutputError(Document):
    """One output, over all steps."""

    name: str
    passed: bool
    max_abs_error: float | None = None
    mse: float | None = None
    problem: str | None = None
    """Why it failed: a NaN, another shape, the first value out of tolerance, or too large an RMS error."""
    undecided: Undecided | None = None
    """Why its passing proves little."""
    sums: OutputSums | None = None
    """Only in a comparison with a baseline."""


class Accuracy(Document):
    passed: bool
    max_abs_error: float | None = None
    mse: float | None = None
    reference: Literal["golden", "host"] | None = None
    """Null where there was nothing to compare with, and outputs were only checked for NaN."""
    enforced: bool = False
    """A failure fails the run even without the gate."""
    outputs: list[OutputError] = []
    metrics: dict[str, float | None] = {}
    """The evaluator's figures, such as `top_1`."""
    samples: int | None = None
    """How many samples were scored."""
    problem: str | None = None
    """The first reason for a failure."""
    undecided: Undecided | None = None
    """Set where it passed, but most of the compared values are in outputs whose passing proves little."""
    varies: bool | None = None
    """Whether different inputs gave different outputs. Null where there were no two to try."""


class Compilation(Document):
    without_cache_ns: list[int] = []
    save_to_cache_ns: list[int] = []
    from_cache_ns: list[int] = []
    cache_size_bytes: int | None = None


class Place(Document):
    """Where an operator lies in its model, from which dgcloud finds the user's name for it."""

    position: int = 0
    """Among the operators, in the order in which they first ran."""
    subgraph: int | None = None
    """TFLite's index. For ONNX, 0 is the main graph and 1 any other."""
    node: int | None = None
    """TFLite's index. An operator inside a delegate has none."""
    input: str | None = None
    output: str | None = None
    """With `input`, the first tensors that an ONNX node has once it is optimised."""


class Operator(Document):
    name: str
    op_type: str | None = None
    provider: str | None = None
    count: int
    total_ns: int
    median_ns: int | None = None
    min_ns: int | None = None
    """With `median_ns`, over the inferences, of all the operator's calls in one."""
    place: Place | None = None


class LibraryProof(Document):
    """Which of an APK's several libraries ran a side."""

    runtime: str
    version: str | None = None
    mapped_files: dict[str, str]
    """The SHA-256 of each native file that the process had mapped from this library's own folder."""


class Slots(Document):
    """One metric's readings in a block, in its unit: for each side, a list for each slot."""

    baseline: list[list[float]]
    candidate: list[list[float]]


class Block(Document):
    """Each model's two slots, in the order run. A slot holds its inferences of every round."""

    order: Literal["ABBA", "BAAB", "apart"]
    """A feature's versions run `apart`. Its block is one stretch of both runs, with each one's typical frame time."""
    baseline_ns: list[list[int]]
    candidate_ns: list[list[int]]
    baseline_passes: list[Pass] = []
    candidate_passes: list[Pass] = []
    """With `baseline_passes`, one for each slot of a model that generates."""
    metrics: dict[str, Slots] = {}
    """Further figures, by their names in `schema/metrics.py`."""


class LongRun(Document):
    """Both sides' times over many inferences of one load each, taking turns after every one."""

    baseline_ns: list[int]
    candidate_ns: list[int]


class Pairs(Document):
    blocks: list[Block]
    baseline_sha256: str
    baseline_size_bytes: int
    baseline_backend: Backend | None = None
    baseline_load_ns: list[int] = []
    candidate_load_ns: list[int] = []
    baseline_memory: Memory | None = None
    candidate_memory: Memory | None = None
    """Taken the same way as `baseline_memory`, so that the two can be compared."""
    output_difference: list[OutputError] = []
    """The candidate's outputs against the baseline's; `passed` says only that they compare."""
    compared_steps: int | None = None
    """How many steps `output_difference` covers. Null means the first alone."""
    baseline_varies: bool | None = None
    """As `Accuracy.varies`."""
    kl_divergence: float | None = None
    """Of a language model's next tokens, in nats a token: on the passage, or else on the timed generation."""
    metrics: dict[str, Slots] = {}
    """Further figures that are taken once a job, by their names in `schema/metrics.py`."""
    baseline_top1: float | None = None
    """The baseline's accuracy on the candidate's labelled samples."""
    disputed_samples: int | None = None
    """How many of those only one side classed rightly."""
    baseline_outputs: dict[str, OutputType] | None = None
    """As `Work.outputs`: on the candidate's samples or, where it cannot take them, on its own."""
    long_run: LongRun | None = None
    """Taken only where the candidate showed a long tail when it ran alone."""
    changes: list[str] | None = None
    """What sets the candidate's side apart from the baseline's. Null means that only the file may."""
    baseline_library: LibraryProof | None = None
    baseline_profile: list[Operator] = []
    candidate_profile: list[Operator] = []
    """With `baseline_profile`, taken after the blocks: in a confirming job, or where the case has `profile`."""


class StartRecord(Document):
    type: Literal["start"] = "start"
    harness: Literal["android", "game-loop", "host"]
    harness_version: str
    """Changes only when the way of measuring does, because results of two versions are not compared."""
    runtime: str
    runtime_version: str | None = None
    device: DeviceFacts
    cases: list[CaseName]
    """The cases that this execution will run."""


class CellRecord(Document):
    type: Literal["cell"] = "cell"
    case: int
    model: str
    scenario: str
    model_sha256: str
    model_size_bytes: int
    expected_ms: float | None = None
    status: Literal["ok", "failed", "unsupported"]
    error: str | None = None
    backend: Backend
    load_ns: list[int] = []
    first_ns: int | None = None
    warmup_count: int | None = None
    unchecked_calls: Series | None = None
    """As `calls`, in a cell that failed because memory ran out after the timed loop."""
    calls: Series | None = None
    timeline: list[Window] = []
    memory: Memory | None = None
    surroundings: Surroundings | None = None
    accuracy: Accuracy | None = None
    compilation: Compilation | None = None
    launches: Launches | None = None
    profile: list[Operator] = []
    pairs: Pairs | None = None
    """Of an `unsupported` candidate, only the back end on which its baseline still runs."""
    generation: GenerationRecord | None = None
    feature: FeatureRecord | None = None
    library: LibraryProof | None = None
    runtime_version: str | None = None
    """Counts in place of the start record's, because the cases of a comparison have different runtimes."""
    work: Work | None = None
    harness_version: int | None = None
    """Counts in place of the start record's, where it is higher: only this kind of case is measured differently."""
    timing_method: str | None = None
    """Set where an inference's clock covers other work than it did in an earlier release."""
    output_wait_ns: int | None = None
    """On an accelerator, how long after the clock stopped the outputs could be read."""
    require_full_delegation: bool = False
    metrics: dict[str, float | None] = {}
    """Further figures, by their names in `schema/metrics.py`."""


class BeginRecord(Document):
    """Names the case that a crash belongs to."""

    type: Literal["begin"] = "begin"
    case: int
    cell: CellRecord | None = None
    """For a feature, its cell as it stands if the run is cut short."""


class WindowRecord(Document):
    """Written as the window closes, so that a run which is cut short keeps its curve."""

    type: Literal["window"] = "window"
    case: int
    is_baseline: bool = False
    window: FrameWindow


class EndRecord(Document):
    type: Literal["end"] = "end"


Record = Annotated[StartRecord | BeginRecord | WindowRecord | CellRecord | EndRecord, Field(discriminator="type")]
