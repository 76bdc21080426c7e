"""Pairs each case with its baseline, or says why it has none."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from dgcloud.apk.builds.for_host import CAN_TAKE_TURNS
from dgcloud.errors import UsageError
from dgcloud.gate.early_end import plan_early_end
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.contrast import BaselineMatch, ModelFacts
from dgcloud.schema.marks import WORK
from dgcloud.schema.plan import Baseline, Case, Plan, Scenario, Side
from dgcloud.schema.planned import CaseFacts
from dgcloud.schema.timing import MIN_BLOCKS, EarlyEnd, Pairing, Sparing, TailCheck
from dgcloud.schema.workloads import USABLE_RAM_SHARE, Workload
from dgcloud.suite.baselines import BaselineMaker, PreparedBaseline, side_changes
from dgcloud.suite.config.paths import shown
from dgcloud.suite.contrast import Contraster, model_facts
from dgcloud.suite.fingerprint import are_alike, scenario_digest
from dgcloud.suite.model import Counterpart, Model
from dgcloud.suite.models.inspection import Inspected, Inspector
from dgcloud.suite.models.libraries import PlanLibraries
from dgcloud.suite.taking_turns import SharedProcess, why_not_on_host
from dgcloud.suite.workloads import Prepared

_MAX_ROUNDS = 25
"""With one round, a 0.05 ms model differed from itself by up to 7% in a job. More would only lengthen the records."""


class Pairer:
    """Adds the baselines to one plan."""

    def __init__(
        self, plan: Plan, models: Sequence[Model], inspector: Inspector, blobs: BlobStore, libraries: PlanLibraries
    ) -> None:
        self._plan, self._inspector, self._libraries = plan, inspector, libraries
        self._suite = inspector.suite
        self._references = self._suite.experiment.reference if self._suite.experiment else ()
        self._baselines = BaselineMaker(inspector, blobs)
        self._contraster = Contraster(inspector)
        self._process = SharedProcess(models)
        self._same_work: dict[str, bool] = {}

    def completed_by(self, counterpart: Counterpart | None, candidate: Inspected) -> Inspected:
        """Adds the input ranges and the tokeniser that only the baseline has, where there is one to run."""
        if counterpart is None or counterpart.model is None or self._is_unchanged(counterpart, candidate.model):
            return candidate
        candidate = self._baselines.with_ranges_of(counterpart.model, candidate)
        return self._baselines.with_tokeniser_of(counterpart.model, candidate)

    def prepare(self, counterpart: Counterpart, candidate: Prepared) -> tuple[Counterpart, PreparedBaseline | None]:
        """Makes the baseline's workloads, unless no case needs them. The counterpart comes back with new obstacles."""
        model = candidate.model
        scenarios = [name for name in counterpart.scenarios if (model.name, name) not in self._references]
        if counterpart.model is None or not scenarios:
            return counterpart, None
        if self._is_unchanged(counterpart, model):
            return counterpart, None
        try:
            with counterpart.naming_origin():
                baseline = self._baselines.make(counterpart, candidate)
        except UsageError as error:
            if not (counterpart.may_not_fit or counterpart.chosen):
                raise
            self._inspector.progress.warning(f"{model.name} is not compared. {error.cause}")
            return replace(counterpart, obstacles=counterpart.obstacles | dict.fromkeys(scenarios, error.cause)), None
        self._note_shared_encoder(baseline.own.model, model)
        return counterpart, baseline

    def pair(
        self,
        case: Case,
        facts: CaseFacts,
        candidate: Prepared,
        counterpart: Counterpart,
        baseline: PreparedBaseline | None,
    ) -> None:
        """Fills in the baseline and the pairing of `case`, and what `facts` says of them."""
        match = BaselineMatch(revision=counterpart.origin, state="new", chosen=counterpart.chosen is not None)
        match.library_not_in_git = counterpart.library_not_in_git
        match.labels_not_in_git = counterpart.labels_not_in_git
        match.facts = self._baseline_facts(counterpart, facts, baseline)
        self._pair(case, facts, match, candidate, counterpart, baseline)
        # Earlier runs judge a case that needs no pair, or can have none, unless --against took their place.
        if match.state == "paired" or not match.chosen or self._suite.request.against is not None:
            facts.baseline = match

    def _baseline_facts(
        self, counterpart: Counterpart, facts: CaseFacts, baseline: PreparedBaseline | None
    ) -> ModelFacts:
        argument = facts.model_facts.argument if facts.model_facts else facts.model
        other = counterpart.model
        former = other.written.name if other and other.written.place and not counterpart.is_file else argument
        named = ModelFacts(argument=former)
        if counterpart.chosen:
            named.known_acceptance = counterpart.chosen.known_acceptance
        else:
            # The acceptance that counts is under today's name, if there is one.
            named.known_acceptance = self._suite.base_acceptances.get(
                argument if argument in self._suite.acceptances else former
            )
        return model_facts(baseline.own, named, self._inspector) if baseline else named

    def _pair(
        self,
        case: Case,
        facts: CaseFacts,
        match: BaselineMatch,
        candidate: Prepared,
        counterpart: Counterpart,
        baseline: PreparedBaseline | None,
    ) -> None:
        model, name = candidate.model, case.scenario.name
        if (model.name, name) in self._references:
            match.state = "reference"
            return
        if name in counterpart.obstacles:
            match.state, match.reason = "not_comparable", counterpart.obstacles[name]
            return
        if counterpart.model is None or name not in counterpart.scenarios:
            return
        other, scenario = counterpart.model, counterpart.scenarios[name]
        if baseline is None:
            self._note_match(match, "unchanged", other, scenario)
            return

        before = Side(
            other.runtime, other.library.identity, baseline.own.workload, scenario, other.table.timing.run_delay
        )
        after = self._plan.sides(case)[-1]
        match.reason = self._process.admit(other, scenario, model, case.scenario)
        if bool(before.workload.generation) != bool(after.workload.generation):
            match.reason = "One side generates and the other does not, so their times mean different things."
        if before.differs_only_on_phones(after):
            facts.host_obstacle = why_not_on_host(other, model)
            if not self._inspector.for_phones:
                match.reason = facts.host_obstacle
        if before.workload.host_build != after.workload.host_build:
            match.reason = match.reason or self._why_not_both_host_builds(other, model)
        if match.reason:
            match.state = "not_comparable"
            return

        changes = side_changes(before, after)
        if not changes and _stated_settings(match.facts) != _stated_settings(facts.model_facts):
            changes.append("tokeniser")
        if (before.runtime, before.library) != (after.runtime, after.library):
            changes.append(f"library {other.library} -> {model.library}")
        if other.runtime == model.runtime and before.workload.host_build != after.workload.host_build:
            changes.append(f"library on the host {before.workload.host_build} -> {after.workload.host_build}")
        # Some settings alter the fingerprint, and turn out to alter nothing for this model.
        if not (changes or self._always_pairs(counterpart)):
            self._note_match(match, "unchanged", other, scenario)
            return
        self._note_match(match, "paired", other, scenario)
        match.library, match.work = before.library, before.work()
        match.contrast = self._contraster.contrast(baseline, before, candidate, after)
        facts.paired = True
        case.baseline = self._written_out(baseline, before, changes)
        case.pairing = self._pairing(model, name, [baseline.sharing.timed, after.workload])

    def _why_not_both_host_builds(self, baseline: Model, model: Model) -> str | None:
        if baseline.runtime != model.runtime:
            return None
        if not self._inspector.for_phones:
            return None if CAN_TAKE_TURNS else "Only on Linux can two builds for this computer take turns."
        if self._suite.purpose.ranks_sides and baseline.library.identity == model.library.identity:
            return "The sides differ in their builds for this computer, which phones do not run. Name Android builds."
        return None

    def _always_pairs(self, counterpart: Counterpart) -> bool:
        return counterpart.is_file or self._suite.purpose.ranks_sides

    def _is_unchanged(self, counterpart: Counterpart, model: Model) -> bool:
        """Whether the two have the same work under every scenario, so that the baseline need not even be opened."""
        baseline = counterpart.model
        if baseline is None or baseline.sizes != model.sizes or self._always_pairs(counterpart):
            return False
        for scenario in model.scenarios:
            if scenario_digest(scenario) != scenario_digest(counterpart.scenarios.get(scenario.name, scenario)):
                return False
        if model.plain_name not in self._same_work:  # The sizes of a sweep differ in nothing else.
            with counterpart.naming_origin():
                self._same_work[model.plain_name] = are_alike(baseline, model, WORK)
        return self._same_work[model.plain_name]

    def _note_match(
        self, match: BaselineMatch, state: Literal["paired", "unchanged"], baseline: Model, scenario: Scenario
    ) -> None:
        match.state, match.scenario = state, scenario.name
        if not self._suite.purpose.chooses_sides:  # An experiment's names are its own making, and no change.
            match.model = baseline.name

    def _written_out(self, baseline: PreparedBaseline, side: Side, changes: list[str]) -> Baseline:
        timed, shared = baseline.sharing.timed, baseline.sharing.shared
        return Baseline(
            workload=self._plan.place_baseline(timed),
            shared_workload=self._plan.place_baseline(shared) if shared else None,
            scenario=side.scenario,
            run_delay_secs=side.run_delay_secs,
            changes=changes,
            baseline_scales=baseline.output_scales,
            candidate_scales=baseline.candidate_output_scales,
            library=self._libraries.place(baseline.own.model.library),
        )

    def _pairing(self, model: Model, scenario_name: str, workloads: Sequence[Workload]) -> Pairing:
        blocks = max(MIN_BLOCKS, model.table.timing.paired_blocks)
        pairing = Pairing(orders=_orders(blocks, f"{model.table.seed}/{scenario_name}"))
        pairing.early_end = self._early_end(model)
        steps = max(len(workload.timed_steps()) for workload in workloads)
        if any(workload.generation for workload in workloads):  # One generation is many calls.
            pairing.samples_per_slot = pairing.warmup_runs = 1
            both_bytes = sum(workload.resident_bytes for workload in workloads)
            pairing.sparing = Sparing(min_ram_bytes=round(both_bytes / USABLE_RAM_SHARE))
        elif steps > 1:  # Its slow steps would look like a tail.
            pairing.samples_per_slot = max(pairing.samples_per_slot, math.ceil(steps / 2))
        else:
            pairing.tail_check = TailCheck()
            pairing.max_rounds = _MAX_ROUNDS
        return pairing

    def _early_end(self, model: Model) -> EarlyEnd | None:
        """Lets blocks end early where only a verdict is wanted. `compare` and --aa are after the figures themselves."""
        suite = self._suite
        if suite.purpose.ranks_sides or suite.request.aa or "paired_blocks" in model.table.timing.model_fields_set:
            return None
        return plan_early_end(*suite.gates_of(model))

    def _note_shared_encoder(self, baseline: Model, model: Model) -> None:
        encoder = model.table.encoder
        if encoder and encoder == baseline.table.encoder and model.table.file != baseline.table.file:
            self._inspector.progress.notice(f"{model.plain_name} and its baseline both run {shown(encoder)}.")


def _stated_settings(facts: ModelFacts | None) -> dict[str, str]:
    return facts.stated_settings if facts else {}


def _orders(blocks: int, key: str) -> list[Literal["ABBA", "BAAB"]]:
    """Shuffles the blocks. Every two hold one of each order, so that a slow model, which stops early, is balanced."""
    orders: list[Literal["ABBA", "BAAB"]] = []
    for coin in hashlib.shake_128(key.encode()).digest(blocks):
        orders += ("ABBA", "BAAB") if coin & 1 else ("BAAB", "ABBA")
    return orders[:blocks]
