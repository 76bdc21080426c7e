"""Pairs each case with its baseline, or says why it has none."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from dgcloud.errors import UsageError
from dgcloud.gate.early_end import plan_early_end
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.plan import Baseline, Case, EarlyEnd, Pairing, Plan, Side, Workload
from dgcloud.schema.planned import CaseFacts
from dgcloud.schema.results import BaselineMatch
from dgcloud.suite.baselines import BaselineMaker, PreparedBaseline, side_changes
from dgcloud.suite.config.paths import shown
from dgcloud.suite.loading import Counterpart, Model
from dgcloud.suite.models.inspection import Inspector
from dgcloud.suite.models.libraries import PlanLibraries
from dgcloud.suite.sharing import SharedProcess, why_not_on_host
from dgcloud.suite.workloads import Prepared


class Pairer:
    """Adds the baselines to one plan."""

    def __init__(
        self, plan: Plan, models: Sequence[Model], inspector: Inspector, blobs: BlobStore, libraries: PlanLibraries
    ) -> None:
        self._plan, self._inspector, self._libraries = plan, inspector, libraries
        self._suite = inspector.suite
        self._references = self._suite.experiment.reference if self._suite.experiment else ()
        self._policy = self._suite.config.gate_policy()
        self._baselines = BaselineMaker(inspector, blobs)
        self._process = SharedProcess(models)

    def prepare(self, counterpart: Counterpart, candidate: Prepared) -> tuple[Counterpart, PreparedBaseline | None]:
        """Makes the baseline's workloads, if a case needs them. The counterpart comes back with any new obstacles."""
        model = candidate.model
        scenarios = [name for name in counterpart.scenarios if (model.name, name) not in self._references]
        if counterpart.model is None or not scenarios:
            return counterpart, None
        try:
            with counterpart.naming_origin():
                baseline = self._baselines.make(counterpart.model, candidate, is_file=counterpart.is_file)
        except UsageError as error:
            if not counterpart.may_not_fit:
                raise
            self._inspector.progress.warning(f"{model.name} is not compared. {error.cause}")
            return replace(counterpart, obstacles=counterpart.obstacles | dict.fromkeys(scenarios, error.cause)), None
        self._note_shared_encoder(baseline.own.model, model)
        return counterpart, baseline

    def pair(
        self, case: Case, facts: CaseFacts, model: Model, counterpart: Counterpart, baseline: PreparedBaseline | None
    ) -> None:
        """Fills in the baseline and the pairing of `case`, and what `facts` says of them."""
        name = case.scenario.name
        match = facts.baseline = BaselineMatch(revision=counterpart.origin, state="new")
        if (model.name, name) in self._references:
            match.state = "reference"
            return
        if name in counterpart.obstacles:
            match.state, match.reason = "not_comparable", counterpart.obstacles[name]
            return
        if baseline is None or name not in counterpart.scenarios:
            return

        other, scenario = baseline.own.model, counterpart.scenarios[name]
        before = Side(other.runtime, other.library.identity, baseline.timed, scenario, other.table.timing.run_delay)
        after = self._plan.sides(case)[-1]
        match.reason = self._process.admit(other, scenario, model, case.scenario)
        if bool(before.workload.generation) != bool(after.workload.generation):
            match.reason = "One side generates and the other does not, so their times mean different things."
        if before.differs_only_on_phones(after):
            facts.host_obstacle = why_not_on_host(other, model)
            if not self._inspector.for_phones:
                match.reason = facts.host_obstacle
        if match.reason:
            match.state = "not_comparable"
            return

        match.scenario = scenario.name
        if not self._suite.experiment:  # An experiment's names are its own making, and no change.
            match.model = other.name
        changes = side_changes(before, after)
        if (before.runtime, before.library) != (after.runtime, after.library):
            changes.append(f"library {other.library} -> {model.library}")
        if not (changes or counterpart.is_file or self._suite.is_comparison):
            match.state = "unchanged"
            return
        match.state, facts.paired = "paired", True
        case.baseline = self._written_out(baseline, before, changes)
        case.pairing = self._pairing(model, name, after.workload)

    def _written_out(self, baseline: PreparedBaseline, side: Side, changes: list[str]) -> Baseline:
        return Baseline(
            workload=self._plan.place_baseline(baseline.timed),
            shared_workload=self._plan.place_baseline(baseline.shared) if baseline.shared else None,
            scenario=side.scenario,
            run_delay_secs=side.run_delay_secs,
            changes=changes,
            baseline_scales=baseline.output_scales,
            candidate_scales=baseline.candidate_output_scales,
            library=self._libraries.place(baseline.own.model.library),
        )

    def _pairing(self, model: Model, scenario_name: str, workload: Workload) -> Pairing:
        pairing = Pairing(orders=_orders(model.table.timing.paired_blocks, f"{model.table.seed}/{scenario_name}"))
        if len(workload.sequences[0]) <= 2 * pairing.samples_per_slot:  # Else a block times only a part.
            pairing.early_end = self._early_end(model)
        if workload.generation:  # One generation is many calls.
            pairing.samples_per_slot = pairing.warmup_runs = 1
        return pairing

    def _early_end(self, model: Model) -> EarlyEnd | None:
        """Lets blocks end early where only a verdict is wanted. `compare` and --aa are after the figures themselves."""
        suite = self._suite
        if suite.is_comparison or suite.request.aa or "paired_blocks" in model.table.timing.model_fields_set:
            return None
        return plan_early_end(self._policy.for_model(model.name))

    def _note_shared_encoder(self, baseline: Model, model: Model) -> None:
        encoder = model.table.encoder
        if encoder and encoder == baseline.table.encoder and model.table.file != baseline.table.file:
            self._inspector.progress.notice(f"{model.plain_name} and its baseline both run {shown(encoder)}.")


def _orders(blocks: int, key: str) -> list[Literal["ABBA", "BAAB"]]:
    """Shuffles the blocks. Every two hold one of each order, so that a slow model, which stops early, is balanced."""
    orders: list[Literal["ABBA", "BAAB"]] = []
    for coin in hashlib.shake_128(key.encode()).digest(blocks):
        orders += ("ABBA", "BAAB") if coin & 1 else ("BAAB", "ABBA")
    return orders[:blocks]
