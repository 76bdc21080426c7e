"""The plan: everything that the Android harness, or the host, executes from one APK.

Nothing in it varies from run to run, so the same suite gives the same APK.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, Literal

from dgcloud.runtimes import RUNTIMES, BackendName, Runtime
from dgcloud.schema.base import Document
from dgcloud.schema.generation import Generation
from dgcloud.schema.settings import RuntimeSettings
from dgcloud.schema.stored_tensors import Blob as Blob
from dgcloud.schema.stored_tensors import DType as DType
from dgcloud.schema.stored_tensors import Tensor as Tensor
from dgcloud.schema.work import Setting, TensorType, Work

QualcommPowerMode = Literal[
    "burst", "sustained_high_performance", "high_performance", "balanced", "low_balanced",
    "high_power_saver", "power_saver", "low_power_saver", "extreme_power_saver",
]  # fmt: skip

Undecided = Literal["near_zero", "noisy", "shape_only"]
"""Why a tolerance would pass a wrong output too."""

TOP_1_SLACK = 0.01
"""How far top-1 accuracy may be below `expected_top1`."""
PLAN_FORMAT: Final = 2
MIN_SDK = 26
PAIRED_BLOCKS = 20
MIN_BLOCKS = 6
"""No verdict rests on fewer. On a phone that throttles, two raise false alarms and miss most slow-downs."""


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


class Scenario(Document):
    name: str
    backend: BackendName = "cpu"
    num_threads: int | None = None
    allow_fp16: bool = False
    fp16_ignored: bool = False
    """The back end takes no notice of `allow_fp16`, so outputs are held to the ordinary tolerance."""
    require_full_delegation: bool = False
    may_take_no_node: bool = False
    """Nobody asked for the back end: an app has it on. If it takes no node, the CPU's time is what the app gets."""
    max_delegated_partitions: int | None = None
    nnapi_accelerator_name: str | None = None
    nnapi_execution_preference: Literal["low_power", "fast_single_answer", "sustained_speed"] | None = None
    disable_nnapi_cpu: bool = True
    qualcomm_power_mode: QualcommPowerMode | None = None
    provider_options: dict[str, str] = {}
    """Passed to an ONNX Runtime provider as they are."""

    def settings(self) -> dict[str, Setting]:
        """Those that shape the work. The others only judge it."""
        judging = {"fp16_ignored", "require_full_delegation", "may_take_no_node"}
        settings = self.model_dump(exclude={"name", "provider_options", *judging})
        if self.backend != "nnapi":
            settings = {key: value for key, value in settings.items() if "nnapi" not in key}
        if self.backend not in ("npu", "qnn"):
            del settings["qualcomm_power_mode"]
        options = ", ".join(f"{key}={value}" for key, value in sorted(self.provider_options.items()))
        return settings | {"provider_options": options or None}


HOST_HANG_SECS = 30.0
PHONE_HANG_SECS = 150.0
"""A phone may be far slower, and an accelerator may compile the model as it loads."""


def default_hang_secs(size_bytes: int, *, on_phones: bool = False) -> float:
    """Allows a second more for each MB of a model and its inputs."""
    return (PHONE_HANG_SECS if on_phones else HOST_HANG_SECS) + size_bytes // 1_000_000


class Timing(Document):
    """Another inference starts while `num_runs` or `min_secs` is unmet and `max_secs` has not passed."""

    num_runs: int = 50
    min_secs: float = 1.0
    max_secs: float = 150.0
    whole_walks: bool = False
    """The timed loop also finishes the walk that it is in, so that every step counts equally."""
    warmup_runs: int = 1
    warmup_min_secs: float = 0.5
    run_delay_secs: float = 0.0
    load_runs: int = 3
    compile_runs: int = 0
    """Loads timed without a compilation cache, saving to one, and reading from it."""
    max_samples: int = 10_000
    """Past this, every other walk's samples are dropped and the stride doubles; totals still count them all."""
    cool_down_max_secs: float = 90.0
    """The longest wait, before a case, for the thermal status to return to none."""
    min_battery_percent: int = 25
    charge_max_secs: float = 60.0
    hang_secs: float = PHONE_HANG_SECS
    """A load or an inference that takes longer ends the process, and fails its case."""


class Look(Document):
    blocks: int
    t_quantile: float
    """What the standard error of that many blocks is multiplied by."""


class EarlyEnd(Document):
    """When a first job's blocks have shown that the cell passes. Changes are logarithms of ratios."""

    looks: list[Look]
    max_change: float
    max_upper_bound: float
    bias_margin: float
    """The part of the bound's margin that no number of blocks lessens."""


class TailCheck(Document):
    """When a pair takes a long run: if this percentile of the candidate's own loop is over `ratio` times its median."""

    percentile: int = 95
    ratio: float = 2.0
    runs: int = 100
    """Of each side."""


class LeakCheck(Document):
    """Memory is read around two stretches of whole walks. Each ends once it has `runs` inferences or `max_secs`."""

    runs: int = 24
    max_secs: float = 2.0
    min_growth_bytes: int = 16_000
    """A phone looks for a leak only if the candidate's own loop grew by more than this for each inference."""


class Pairing(Document):
    """Each block loads and warms both models afresh, then times four slots. A is the baseline."""

    orders: list[Literal["ABBA", "BAAB"]]
    """One a block."""
    min_blocks: int = MIN_BLOCKS
    """After this many, no further block starts once `max_secs` has passed."""
    samples_per_slot: int = 3
    """A side's two slots go on from step 0, so the nth inference of every block is the same step."""
    warmup_runs: int = 3
    early_end: EarlyEnd | None = None
    tail_check: TailCheck | None = None
    leak_check: LeakCheck = LeakCheck()


class Library(Document):
    """One of several Android libraries in an APK, each under a class loader of its own."""

    runtime: Runtime
    identity: str
    """As `Conditions.library`."""
    settings: RuntimeSettings
    """Its files are copies, with paths from the plan's folder."""
    is_own: bool = False
    """It has no such loader, but is installed with the APK as an only library would be. Only the first can be."""


class Baseline(Document):
    """The side that a case takes turns with."""

    workload: int
    """Its place in `Plan.baselines`."""
    shared_workload: int | None
    """Likewise: the baseline's model with the candidate's samples. Null where it cannot take them."""
    scenario: Scenario
    run_delay_secs: float = 0.0
    changes: list[str]
    """What sets the candidate apart from it."""
    baseline_scales: dict[str, Quantisation] = {}
    candidate_scales: dict[str, Quantisation] = {}
    """As `baseline_scales`, by the name of each quantised output. Outputs are compared as what they stand for."""
    library: int = 0
    """As `Case.library`."""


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
    baseline: Baseline | None = None
    """Given exactly where `pairing` is."""
    work: Work | None = None
    """The candidate's, for the harness to report. Only a plan of format 1 may lack it."""
    library: int = 0
    """Its place in `Plan.libraries`, where the plan lists any."""


class UnsupportedCase(Document):
    """A case that no device could run, and that is therefore in no plan."""

    model: str
    scenario: str
    runtime: Runtime
    reason: str


@dataclass(frozen=True)
class Side:
    """One of the things that a comparison interleaves."""

    runtime: Runtime
    library: str | None
    workload: Workload
    scenario: Scenario
    run_delay_secs: float = 0.0
    shared_workload: Workload | None = None
    """Its model on the samples that all sides share, on which outputs are compared."""

    def differs_only_on_phones(self, other: "Side") -> bool:
        """Whether the two have different Android libraries, for which the host has one and the same engine."""
        same_engine = RUNTIMES[self.runtime].engine == RUNTIMES[other.runtime].engine
        return same_engine and (self.runtime, self.library) != (other.runtime, other.library)

    def work(self) -> Work:
        first_sequence = self.workload.sequences[0]
        given, method = first_sequence[0].inputs, self.workload.method
        if generation := self.workload.generation:
            given, method = generation.encoder.inputs if generation.encoder else [], None
        inputs = {tensor.name: TensorType(dtype=tensor.dtype, shape=tensor.shape) for tensor in given}
        settings: dict[str, Setting] = {
            "method": None if method == "forward" else method,
            **self.scenario.settings(),
            "mmap": self.workload.mmap,
            "run_delay": self.run_delay_secs,
            "step_shapes": _step_shapes(first_sequence),
        }
        if generation:
            settings |= {
                "prompt_tokens": len(generation.prompt),
                "new_tokens": generation.new_tokens,
                "depth": len(generation.filler),
                "chunk": min(generation.prefill.width, len(generation.prompt)),
            }
        for name, values in self.workload.arguments.items():
            settings[f"inputs.{name}"] = values
        timed_steps = len(self.workload.timed_steps())
        return Work(inputs=inputs, settings=settings, timed_steps=timed_steps, timed_as=self.workload.walk.timed_as)


class Plan(Document):
    format: Literal[1, 2] = PLAN_FORMAT
    """A plan of format 1 is read for its candidates' work, and cannot be executed: it may lack its baselines."""
    runtime: Runtime
    library: str | None = None
    """As `Conditions.library`."""
    libraries: list[Library] = []
    """Empty where `runtime` and `library` name the only one; otherwise they name the first."""
    workloads: list[Workload]
    baselines: list[Workload] = []
    cases: list[Case]

    def workload(self, case: Case) -> Workload:
        return next(workload for workload in self.workloads if workload.name == case.model)

    def place_baseline(self, workload: Workload) -> int:
        """Its place in `baselines`, where it is added if it is new."""
        if workload not in self.baselines:
            self.baselines.append(workload)
        return self.baselines.index(workload)

    def sides(self, case: Case) -> list[Side]:
        """The baseline, if the case has one, and then the candidate."""
        workload = self.workload(case)
        candidate = Side(*self._library(case.library), workload, case.scenario, case.timing.run_delay_secs, workload)
        if own := case.baseline:
            timed = self.baselines[own.workload]
            shared = None if own.shared_workload is None else self.baselines[own.shared_workload]
            return [Side(*self._library(own.library), timed, own.scenario, own.run_delay_secs, shared), candidate]
        return [candidate]

    def _library(self, place: int) -> tuple[Runtime, str | None]:
        if not self.libraries:
            return self.runtime, self.library
        return self.libraries[place].runtime, self.libraries[place].identity

    def models(self) -> list[ModelFile]:
        """Each distinct model, in a fixed order."""
        workloads = self.workloads + self.baselines
        return list({workload.file.identity_sha256: workload.file for workload in workloads}.values())

    def blobs(self, without: Sequence[ModelFile] = ()) -> list[Blob]:
        """Each distinct blob, in a fixed order, but for those that only the models in `without` need."""
        workloads = self.workloads + self.baselines
        by_hash = {blob.sha256: blob for workload in workloads for blob in workload.blobs(without)}
        return [by_hash[sha256] for sha256 in sorted(by_hash)]


def _step_shapes(steps: list[Step]) -> str | None:
    """Stands for the shapes of a sequence's steps, where those of the first do not."""
    shapes = [repr([tensor.shape for tensor in step.inputs]) for step in steps]
    if len(set(shapes)) == 1:
        return None
    return f"{len(steps)} steps ({hashlib.sha256(repr(shapes).encode()).hexdigest()[:8]})"
