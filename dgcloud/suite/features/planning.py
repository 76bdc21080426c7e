"""Adds features to the plans. Each is put together from the cases that its models already have."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dgcloud.errors import UsageError
from dgcloud.runtimes import RUNTIMES
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.contrast import ModelFacts
from dgcloud.schema.frames import FeatureFacts, MemberName, Pace, joint_sha256
from dgcloud.schema.plan import Case, Frames, Plan, Scenario, Side, Stage
from dgcloud.schema.planned import CaseFacts
from dgcloud.schema.workloads import Step, Walk, Workload
from dgcloud.suite.against import Against
from dgcloud.suite.features.choosing import Feature
from dgcloud.suite.features.matching import feature_match
from dgcloud.suite.identity import known_feature_facts
from dgcloud.suite.models.libraries import ChosenLibrary, PlanLibraries
from dgcloud.suite.suite import Suite
from dgcloud.suite.taking_turns import DSP_BACKENDS


@dataclass(frozen=True)
class OpenPlan:
    """A plan that is still being made."""

    plan: Plan
    libraries: PlanLibraries
    blobs: BlobStore


@dataclass(frozen=True)
class Member:
    """A model's own case."""

    home: OpenPlan
    case: Case
    facts: CaseFacts

    def version(self, *, earlier: bool) -> tuple[Side, ChosenLibrary]:
        """A model with no baseline is its own earlier version."""
        sides = self.home.plan.sides(self.case)
        if earlier and self.case.baseline:
            return sides[0], self.home.libraries.at(self.case.baseline.library)
        return sides[-1], self.home.libraries.at(self.case.library)


def add_feature(
    feature: Feature, cases: Mapping[tuple[str, str], Member], suite: Suite, base: Against | None
) -> CaseFacts:
    """Adds its case to the plan of its first model. The other models' libraries join that plan."""
    members = [cases[key] for key in feature.members]
    home, table = members[0].home, feature.table
    _check_they_share_a_process(feature, members)
    names = [_name_of(member) for member in members]
    stages = [_stage(member, home, earlier=False) for member in members]
    frames = Frames(
        stages=stages,
        pace=Pace.of(table.secs, table.fps),
        rest_secs=table.rest_secs,
        identity_sha256=_sha256(stages),
        size_bytes=_size_bytes(stages),
        facts=FeatureFacts(secs=table.secs, fps=table.fps, members=names, tokens=_tokens(stages)),
    )
    hang_secs = max(member.case.timing.hang_secs for member in members)
    case = Case(
        index=len(home.plan.cases),
        model=feature.name,
        scenario=Scenario(name=feature.scenario),
        timing=members[0].case.timing.model_copy(update={"hang_secs": hang_secs}),
        loop=members[0].case.loop,
        work=frames.facts.work(side.work() for side in home.plan.stage_sides(stages)),
        frames=frames,
    )
    home.plan.cases.append(case)

    own = _model_facts(feature, members[0], suite)
    facts = CaseFacts(
        model=feature.name,
        scenario=feature.scenario,
        model_sha256=frames.identity_sha256,
        model_facts=own,
        runtime=members[0].facts.runtime,
        library=_library(members, earlier=False),
        baseline=feature_match(feature, own, [member.facts for member in members], suite, base),
        member_ms=[member.facts.host_ms for member in members],
    )
    if facts.baseline and facts.baseline.state == "paired":
        _add_baseline(frames, members, home)
        facts.paired = True
        facts.host_obstacle = next(filter(None, (member.facts.host_obstacle for member in members)), None)
        facts.baseline.library = _library(members, earlier=True)
        facts.baseline.work = frames.facts.work(side.work() for side in home.plan.stage_sides(frames.baseline))
    return facts


def _tokens(stages: Sequence[Stage]) -> int | None:
    generation = stages[0].workload.generation
    return generation.new_tokens if generation and len(stages) == 1 else None


def _name_of(member: Member) -> MemberName:
    generates = member.home.plan.workload(member.case).generation is not None
    return MemberName(model=member.case.model, scenario=member.case.scenario.name, generates=generates)


def _add_baseline(frames: Frames, members: Sequence[Member], home: OpenPlan) -> None:
    frames.baseline = [_stage(member, home, earlier=True) for member in members]
    frames.facts.baseline_sha256 = _sha256(frames.baseline)
    frames.facts.baseline_size_bytes = _size_bytes(frames.baseline)
    for case in (member.case for member in members):
        if case.baseline:
            frames.facts.changes += [f"{change} in {case.model}" for change in case.baseline.changes]


def _stage(member: Member, home: OpenPlan, *, earlier: bool) -> Stage:
    side, library = member.version(earlier=earlier)
    workload = _only_timed(side.workload)
    for blob in workload.blobs():
        if not home.blobs.path(blob).exists():
            home.blobs.add_file(member.home.blobs.path(blob))
    return Stage(workload=workload, scenario=side.scenario, library=home.libraries.place(library))


def _only_timed(workload: Workload) -> Workload:
    sequences = [[Step(inputs=step.inputs) for step in workload.sequences[place]] for place in workload.walk.sequences]
    walk = Walk(sequences=list(range(len(sequences))), timed_as=workload.walk.timed_as)
    return workload.model_copy(update={"sequences": sequences, "walk": walk, "other_inputs": [], "evaluator": None})


def _sha256(stages: Sequence[Stage]) -> str:
    return joint_sha256(stage.workload.file.identity_sha256 for stage in stages)


def _size_bytes(stages: Sequence[Stage]) -> int:
    """An app ships a file once, however often it runs it."""
    return sum({stage.workload.file.identity_sha256: stage.workload.file.size_bytes for stage in stages}.values())


def _library(members: Sequence[Member], *, earlier: bool) -> str:
    return " + ".join(dict.fromkeys(member.version(earlier=earlier)[1].identity for member in members))


def _model_facts(feature: Feature, first: Member, suite: Suite) -> ModelFacts | None:
    if feature.written is None:
        own = first.facts.model_facts
        names = {"argument", "fingerprint", "work_digest", "known_acceptance"}
        return own and ModelFacts(**own.model_dump(include=names))
    facts = known_feature_facts(feature.written, suite.config)
    facts.known_acceptance = suite.acceptances.get(feature.name)
    return facts


def _check_they_share_a_process(feature: Feature, members: Sequence[Member]) -> None:
    for first, second in itertools.combinations(members, 2):
        (one, library), (other, other_library) = first.version(earlier=False), second.version(earlier=False)
        both = f"The feature '{feature.name}' cannot run {first.case.model} beside {second.case.model}"
        shares_pool = library == other_library and RUNTIMES[one.runtime].has_one_thread_pool
        if shares_pool and one.scenario.num_threads != other.scenario.num_threads:
            raise UsageError(f"{both}: {one.runtime} has one thread pool.", "Give both the same number of threads.")
        if library != other_library and {one.scenario.backend, other.scenario.backend} <= set(DSP_BACKENDS):
            raise UsageError(f"{both}: only one runtime in a process can use the NPU.", "Move one to the GPU or CPU.")
