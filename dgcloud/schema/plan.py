"""The plan: everything that the Android harness, or the host, executes from one APK.

Nothing in it varies from run to run, so the same suite gives the same APK.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, Literal

from dgcloud.runtimes import RUNTIMES, BackendName, Runtime
from dgcloud.schema.base import Document
from dgcloud.schema.frames import FeatureFacts, Pace
from dgcloud.schema.settings import RuntimeSettings
from dgcloud.schema.stored_tensors import Blob
from dgcloud.schema.timing import (
    Pairing,
    Timing,
)
from dgcloud.schema.work import Setting, TensorType, Work
from dgcloud.schema.workloads import (
    ModelFile,
    Quantisation,
    Step,
    Workload,
)

QualcommPowerMode = Literal[
    "burst", "sustained_high_performance", "high_performance", "balanced", "low_balanced",
    "high_power_saver", "power_saver", "low_power_saver", "extreme_power_saver",
]  # fmt: skip


PLAN_FORMAT: Final = 2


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


class Stage(Document):
    """One model of a feature."""

    workload: Workload
    """With only the steps that are timed."""
    scenario: Scenario
    library: int = 0
    """As `Case.library`."""


class Frames(Document):
    """A feature: each frame runs every stage once, in order."""

    stages: list[Stage]
    baseline: list[Stage] = []
    """The earlier version of each stage. The two versions run apart."""
    pace: Pace
    rest_secs: float
    """Before each version, the device idles for as long as it has worked, but no longer than this."""
    identity_sha256: str
    size_bytes: int
    """With `identity_sha256`, of all the stages' files."""
    facts: FeatureFacts
    energy: bool = False
    """A phone with power rails idles before each version's frames, and reads the rails around both."""
    needs_rails: bool = False
    """It runs only for its energy, so it is unsupported without them."""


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
    frames: Frames | None = None
    """With it, `model` names a feature, and of `scenario` only the name counts."""
    launches: int = 0
    """How many first and later launches to time, of each version. No more start once `max_secs` has passed."""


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
        same_build = self.workload.host_build == other.workload.host_build
        return same_engine and same_build and (self.runtime, self.library) != (other.runtime, other.library)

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
        """The baseline, if the case has one, and then the candidate. For a feature, each of their stages."""
        if case.frames:
            return self.stage_sides([*case.frames.baseline, *case.frames.stages])
        workload = self.workload(case)
        candidate = Side(*self._library(case.library), workload, case.scenario, case.timing.run_delay_secs, workload)
        if own := case.baseline:
            timed = self.baselines[own.workload]
            shared = None if own.shared_workload is None else self.baselines[own.shared_workload]
            return [Side(*self._library(own.library), timed, own.scenario, own.run_delay_secs, shared), candidate]
        return [candidate]

    def versions(self, case: Case) -> list[list[Side]]:
        """What is loaded together: the candidate's sides, and then the baseline's if the case has one."""
        if case.frames:
            return [self.stage_sides(stages) for stages in (case.frames.stages, case.frames.baseline) if stages]
        return [[side] for side in reversed(self.sides(case))]

    def versions_on_host(self, case: Case) -> list[list[Side]]:
        """Lists the versions, without a baseline that only a phone could tell from the candidate."""
        versions = self.versions(case)
        candidate, baseline = versions[0], versions[-1]
        if any(map(Side.differs_only_on_phones, baseline, candidate)):
            return [candidate]
        return versions

    def stage_sides(self, stages: Sequence[Stage]) -> list[Side]:
        return [Side(*self._library(stage.library), stage.workload, stage.scenario) for stage in stages]

    def _all_workloads(self) -> list[Workload]:
        staged = [side.workload for case in self.cases if case.frames for side in self.sides(case)]
        return self.workloads + self.baselines + staged

    def _library(self, place: int) -> tuple[Runtime, str | None]:
        if not self.libraries:
            return self.runtime, self.library
        return self.libraries[place].runtime, self.libraries[place].identity

    def models(self) -> list[ModelFile]:
        """Each distinct model, in a fixed order."""
        workloads = self._all_workloads()
        return list({workload.file.identity_sha256: workload.file for workload in workloads}.values())

    def blobs(self, without: Sequence[ModelFile] = ()) -> list[Blob]:
        """Each distinct blob, in a fixed order, but for those that only the models in `without` need."""
        workloads = self._all_workloads()
        by_hash = {blob.sha256: blob for workload in workloads for blob in workload.blobs(without)}
        return [by_hash[sha256] for sha256 in sorted(by_hash)]


def _step_shapes(steps: list[Step]) -> str | None:
    """Stands for the shapes of a sequence's steps, where those of the first do not."""
    shapes = [repr([tensor.shape for tensor in step.inputs]) for step in steps]
    if len(set(shapes)) == 1:
        return None
    return f"{len(steps)} steps ({hashlib.sha256(repr(shapes).encode()).hexdigest()[:8]})"
