"""results.json: what `submit` stores, and what `submit --json` and `extract --json` print.

What a source does not state is null.
"""

import math
from typing import Any, Literal, Self

from pydantic import field_serializer, field_validator, model_validator

from dgcloud.schema.base import Document
from dgcloud.schema.base_rules import BaseRules
from dgcloud.schema.cells import Cell, Status
from dgcloud.schema.comparison import ComparedSide
from dgcloud.schema.contrast import (
    Agreement,
    BaselineMatch,
    ModelFacts,
)
from dgcloud.schema.curves import FeatureResult
from dgcloud.schema.energy import EnergyResult
from dgcloud.schema.generation import GenerationResult
from dgcloud.schema.launches import LaunchResult
from dgcloud.schema.metrics import FIRST_TOKEN, MEAN, MEDIAN, METRICS, REAL_TIME_FACTOR, THROUGHPUT, TOP_1, Metric
from dgcloud.schema.purpose import SUBMIT, RunPurpose, purpose_of
from dgcloud.schema.purpose import Command as Command
from dgcloud.schema.records import Accuracy, Backend, DeviceFacts, LibraryProof, Memory, Pairs, PhoneState, Surroundings
from dgcloud.schema.sweeps import SweepPoint, point_of
from dgcloud.schema.verdict import Change, Verdict
from dgcloud.schema.work import Difference, Work

RESULTS_FORMAT = 1
_HAVE_FIELDS = frozenset(metric.name for metric in METRICS if metric.field)

OperatorChangeKind = Literal["grew", "appeared", "fell_back"]
Flag = Literal[
    "throttled",
    "capped",
    "drift",
    "emulator",
    "debuggable",
    "low_battery",
    "background",
    "sampled",
    "unfinished",
    "peak_not_reset",
    "warm_start",
]


class Latency(Document):
    count: int | None = None
    min: float | None = None
    median: float | None = None
    mean: float | None = None
    p90: float | None = None
    max: float | None = None
    stddev: float | None = None


class Conditions(DeviceFacts, Surroundings):
    """What a figure was measured on, and with."""

    farm: str | None = None
    harness: str | None = None
    """`android`, `game-loop` or `host`, or the name of the tool whose output was read."""
    harness_version: str | None = None
    timing_method: str | None = None
    """Inference times are compared with earlier runs only if this is the same. Other figures are in any case."""
    runtime: str | None = None
    runtime_version: str | None = None
    library: str | None = None
    """The Android library that the configuration chose: `default`, a version, or the hashes of AAR files."""
    model_sha256: str | None = None


class TimelinePoint(PhoneState):
    end_secs: float
    count: int
    mean_ms: float


class CompileTimes(Document):
    """Medians."""

    without_cache_ms: float | None = None
    save_to_cache_ms: float | None = None
    from_cache_ms: float | None = None
    cache_size_bytes: int | None = None


class OperatorTime(Document):
    name: str
    op_type: str | None = None
    provider: str | None = None
    count: int | None = None
    mean_ms: float
    percent: float | None = None
    """Its share of the medians, or on a busy device of the fastest times. Another tool's is as that states it."""
    median_ms: float | None = None
    min_ms: float | None = None
    """With `median_ms`, over the inferences, of all its calls in one. `mean_ms` is of a single call."""


class OperatorChange(Document):
    name: str
    type: str | None = None
    baseline_ms: float | None = None
    candidate_ms: float | None = None
    """With `baseline_ms`, the medians. The baseline's is 0 for an operator that its profile lacks."""
    kind: OperatorChangeKind = "grew"


class Attempt(Document):
    """One execution of a cell. Attempts are listed, never pooled."""

    job: str
    status: Status
    error: str | None = None
    median_ms: float | None = None
    part_medians_ms: dict[str, float | None] = {}
    """Those of a generation's other times, such as `first token`."""
    metrics: dict[str, float] = {}
    """As `Result.metrics`."""
    farm_outcome: str | None = None
    """The farm's own word, which decides nothing."""


class Amounts(Document):
    """What one inference handles."""

    audio_secs: float | None = None
    items: float | None = None


class Result(Cell):
    """One cell: a model under a scenario on a device."""

    status: Status
    error: str | None = None
    latency_ms: Latency | None = None
    samples_ms: list[float] = []
    load_ms: float | None = None
    """The median of `load_samples_ms`."""
    load_samples_ms: list[float] = []
    first_ms: float | None = None
    expected_ms: float | None = None
    accuracy: Accuracy | None = None
    backend: Backend | None = None
    memory: Memory | None = None
    model_size_bytes: int | None = None
    conditions: Conditions = Conditions()
    flags: list[Flag] = []
    timeline: list[TimelinePoint] = []
    compile: CompileTimes | None = None
    launches: LaunchResult | None = None
    energy: EnergyResult | None = None
    """Of a feature that was asked for it."""
    profile: list[OperatorTime] = []
    no_profile_reason: str | None = None
    """Why `profile` is empty though it was asked for."""
    pairs: list[Pairs] = []
    """The interleaved comparison with the baseline, one entry a job."""
    attempts: list[Attempt] = []
    source: str | None = None
    """The file that an extracted result came from."""
    work: Work | None = None
    changes: dict[str, Change] = {}
    """By metric: the change from the baseline model, whether or not a verdict was asked for."""
    differences: list[Difference] = []
    """What sets it apart from the baseline model."""
    agreement: Agreement | None = None
    baseline: BaselineMatch | None = None
    facts: ModelFacts | None = None
    library: LibraryProof | None = None
    generation: GenerationResult | None = None
    """With it, an "inference" of the other fields is one decoded token, averaged over a generation."""
    feature: FeatureResult | None = None
    """With it, `model` names a feature, and an "inference" of the other fields is one frame."""
    operator_changes: list[OperatorChange] = []
    """Against the baseline, the largest growth first."""
    metrics: dict[str, float] = {}
    """Every figure that is known, by its name."""
    sweep: SweepPoint | None = None
    """For one size of a sweep, the model's plain name and the sizes."""
    per_inference: Amounts | None = None
    caveats: list[str] = []
    """What to know before trusting its figures. They fail nothing."""
    device_name: str | None = None
    """What the farm's catalogue calls the device, such as `Pixel 8`."""
    device_sets: list[str] = []
    """The sets of its run that have both its device and its model. It is held to the `gate` of each."""

    @model_validator(mode="after")
    def _read_sizes(self) -> Self:
        self.sweep = point_of(self.model)
        return self

    def add_rates(self, amounts: Amounts) -> None:
        self.per_inference = amounts
        median_ms = self.figure(MEDIAN)
        if not median_ms:
            return
        if amounts.audio_secs:
            self.metrics = self.metrics | {REAL_TIME_FACTOR.name: self._call_secs(median_ms) / amounts.audio_secs}
        if amounts.items:
            # The rate that is achieved counts the slow inferences too, and the pauses.
            pause_secs = float(self.work.settings.get("run_delay") or 0) if self.work else 0
            period_secs = self._call_secs(self.figure(MEAN) or median_ms) + pause_secs
            self.metrics = self.metrics | {THROUGHPUT.name: amounts.items / period_secs}

    def _call_secs(self, inference_ms: float) -> float:
        """How long it takes to handle the amounts, which for a language model is a whole generation."""
        if self.generation is None:
            return inference_ms / 1000
        passes = self.generation.passes
        decode_ms = inference_ms * (passes[0].steps if passes else len(self.generation.token_ids) - 1)
        return (self.metrics.get(FIRST_TOKEN.name, 0) + decode_ms) / 1000

    @field_validator("metrics")
    @classmethod
    def _drop_copies(cls, metrics: dict[str, float]) -> dict[str, float]:
        """A figure with a field of its own is only copied here when the result is written."""
        return {name: value for name, value in metrics.items() if name not in _HAVE_FIELDS}

    @field_serializer("metrics")
    def _add_copies(self, metrics: dict[str, float]) -> dict[str, float]:
        return self.figures()

    def figures(self) -> dict[str, float]:
        further = dict(self.metrics)
        figures = {}
        for metric in METRICS:
            stated = further.pop(metric.name, None)
            if (value := self.figure(metric) if metric.field else stated) is not None:
                figures[metric.name] = value
        return figures | further

    def figure(self, metric: Metric) -> float | None:
        if metric.field is None:
            return self.metrics.get(metric.name)
        value: Any = self
        for name in metric.field.split("."):
            value = getattr(value, name, None)
        if value is None or not math.isfinite(value):
            return None
        return float(value / metric.field_per_unit)

    @property
    def known_device_name(self) -> str | None:
        """What people call the device: the catalogue's name, or else a phone's own."""
        return self.device_name or (self.conditions.model if self.conditions.sdk else None)

    @property
    def first_load_ms(self) -> float | None:
        return self.load_samples_ms[0] if self.load_samples_ms else self.load_ms

    @property
    def fastest_load_ms(self) -> float | None:
        return min(self.load_samples_ms, default=None)

    @property
    def top_1(self) -> float | None:
        """Its accuracy on labelled samples."""
        return self.accuracy.metrics.get(TOP_1.name) if self.accuracy else None

    @property
    def wrong(self) -> bool:
        """An output failed a comparison that the user asked for."""
        return self.accuracy is not None and self.accuracy.enforced and not self.accuracy.passed


class Problem(Document):
    """A failure found in a log or met on a farm."""

    kind: str
    """Such as `java_exception`, `native_crash`, `damaged_record`, `no_results` or `infrastructure`."""
    message: str
    device: str | None = None
    source: str | None = None
    line: int | None = None


class LeftOut(Document):
    """The cases that `--changed-only` found unchanged, and did not measure."""

    revision: str
    cases: list[str]
    """Each as `MODEL / SCENARIO`."""


class Checkout(Document):
    """Tells apart the projects that share a history."""

    repository: str | None = None
    """The last word of the address of git's `origin`."""
    folder: str = ""
    """The working folder, from the repository's top, with a slash after each name."""


class Selection(Document):
    """Lets the gate tell a run that was narrowed on purpose from one that lost a cell."""

    device_set: str
    """The names given to `--devices`, sorted and joined by `+`."""
    config: str | None = None
    """The configuration file, from the working folder. Only its name, if it lies elsewhere."""
    narrowed: bool = False
    """Model arguments, `--filter`, `--scenario`, `--sweep` or `--changed-only` chose a part of the suite."""
    left_out: LeftOut | None = None
    limits: dict[str, list[str]] = {}
    """The sets of each model that ran on only some of them."""
    uncommitted: bool = False
    """A model's file differed from the one that `git_commit` holds."""
    branch: str | None = None
    """Places the run where a shallow clone lacks its commit."""
    follows: str | None = None
    """The last stored run, where its id is later than this one's because some clock was wrong."""
    experiment: Command | None = None
    """The command that chose the sides."""
    workflow: str | None = None
    """Equal for the runs of one CI job on one branch, with the same devices and rules."""
    checkout: Checkout | None = None
    departure: str | None = None
    """How a run outside CI differed from the committed suite. Such a run is never shared."""

    @property
    def purpose(self) -> RunPurpose:
        return purpose_of(self.experiment)


class Usage(Document):
    """What a run took, by its logs and the farms' list prices. It is no bill."""

    jobs: int
    """All that were started, on any farm."""
    device_minutes: int
    """On paid farms, rounded up for each device of each job."""
    usd: float | None
    """Null where no device has a price by the minute. Free allowances are not subtracted."""
    estimated_minutes: int = 0
    """Those of `device_minutes` for which no log gave a time, so that the job's estimate stands in."""


class Results(Document):
    format: int = RESULTS_FORMAT
    run_id: str | None
    complete: bool
    """No planned cell is missing or failed, and at least one was measured or left out as unchanged."""
    results: list[Result]
    created_at: str | None = None
    """ISO 8601, in UTC."""
    dgcloud_version: str | None = None
    git_commit: str | None = None
    selection: Selection | None = None
    problems: list[Problem] = []
    warnings: list[str] = []
    usage: Usage | None = None
    base_rules: BaseRules | None = None
    gate: Verdict | None = None
    comparison: list[ComparedSide] | None = None
    """From `compare`: for each device, the sides in the order given."""

    @property
    def purpose(self) -> RunPurpose:
        return self.selection.purpose if self.selection else SUBMIT

    @property
    def left_out(self) -> LeftOut | None:
        return self.selection.left_out if self.selection else None
