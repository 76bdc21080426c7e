"""A suite becomes plans, one for each runtime. The same suite gives the same bytes."""

import hashlib
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from dgcloud.errors import UsageError
from dgcloud.host.errors import ModelError
from dgcloud.host.signature import TrialRun
from dgcloud.progress import Progress
from dgcloud.runtimes import RUNTIMES, Runtime
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.plan import Baseline, Case, Pairing, Plan, Scenario, Side, Workload
from dgcloud.schema.results import BaselineMatch
from dgcloud.suite.against import Against, Counterpart
from dgcloud.suite.baselines import on_shared_samples, side_changes, without_checks
from dgcloud.suite.config.paths import shown
from dgcloud.suite.config.scenarios import obstacle
from dgcloud.suite.data import binding, limits
from dgcloud.suite.data.dimensions import fixed_sizes
from dgcloud.suite.data.tensors import Tensors
from dgcloud.suite.loading import Model, Suite
from dgcloud.suite.models.inspection import Files, Inspected, Inspector, baseline_files, files_of
from dgcloud.suite.models.libraries import chosen_library
from dgcloud.suite.models.preflight import Preflight
from dgcloud.suite.quantised_pairs import account_for_scales
from dgcloud.suite.workloads import WorkloadMaker


@dataclass(frozen=True)
class Unsupported:
    """A case that no device could run."""

    model: str
    scenario: str
    runtime: Runtime
    reason: str


@dataclass(frozen=True)
class Planned:
    bundles: list[Bundle]
    unsupported: list[Unsupported] = field(default_factory=list)
    order: list[tuple[str, str]] = field(default_factory=list)
    """Every model and scenario, unsupported ones included, as the user listed them."""
    host_ms: dict[str, float] = field(default_factory=dict)
    """The pre-flight's time for one inference, of the slower side. It varies, so it is in no plan."""
    matches: dict[tuple[str, str], BaselineMatch] = field(default_factory=dict)
    """What `--against` found, by model and scenario."""


def make_plans(suite: Suite, folder: Path, *, for_phones: bool, progress: Progress) -> Planned:
    planned = Planned(bundles=[])
    models = _runnable(suite, planned)
    with Preflight(models) as preflight, tempfile.TemporaryDirectory(prefix="dgcloud-") as scratch:
        preflight.warm_up()
        ref = suite.request.against
        against = None if ref is None else Against(suite, ref, Path(scratch), progress)
        counterparts = {model.name: against.counterpart(model) for model in models} if against else {}
        inspector = Inspector(suite, preflight, progress, for_phones)
        inspected = _inspect(models, inspector, folder)
        if len(models) == len(suite.models):
            binding.check_flags(suite.shapes, [each.inputs for each in inspected])
        for runtime in dict.fromkeys(model.runtime for model in models):
            maker = _PlanMaker(runtime, inspector, against, folder / runtime, planned)
            for each in inspected:
                if each.model.runtime == runtime:
                    maker.add(each, counterparts.get(each.model.name))
            account_for_scales(maker.plan, Bundle.blobs_in(folder / runtime))
            planned.bundles.append(_bundle(maker.plan, folder / runtime, for_phones))
    return planned


def _runnable(suite: Suite, planned: Planned) -> list[Model]:
    """Each model with only the scenarios that a device could run. `planned` takes note of the rest."""
    models = []
    for model in suite.models:
        scenarios = []
        for scenario in model.scenarios:
            planned.order.append((model.name, scenario.name))
            if reason := obstacle(model.runtime, scenario, suite.config.runtimes.get(model.runtime)):
                planned.unsupported.append(Unsupported(model.name, scenario.name, model.runtime, reason))
            else:
                scenarios.append(scenario)
        if scenarios:
            models.append(replace(model, scenarios=scenarios))
    return models


def _inspect(models: list[Model], inspector: Inspector, folder: Path) -> list[Inspected]:
    """Every file is found and sized before the first is copied."""
    files = [(model, files_of(model), _baseline_file(model)) for model in models]
    sizes_bytes: dict[Runtime, dict[Path, int]] = {}
    for model, *both in files:
        sizes = sizes_bytes.setdefault(model.runtime, {})
        sizes.update({each.path: each.size_bytes for each in both if each})
        if inspector.for_phones:
            limits.check_plan(sum(sizes.values()), f"The {model.runtime} models, up to {shown(model.table.file)}")
    return [
        inspector.inspect(model, own, other, Bundle.blobs_in(folder / model.runtime)) for model, own, other in files
    ]


def _baseline_file(model: Model) -> Files | None:
    path = model.table.baseline
    return baseline_files(model, path, f"The baseline {shown(path)}") if path else None


class _PlanMaker:
    """The plan of one runtime."""

    def __init__(
        self, runtime: Runtime, inspector: Inspector, against: Against | None, folder: Path, planned: Planned
    ) -> None:
        self._inspector, self._against, self._planned = inspector, against, planned
        self._tensors = Tensors(Bundle.blobs_in(folder), inspector.progress)
        self._warned_of_fp16: set[str] = set()
        library = chosen_library(runtime, inspector.suite.config.runtimes.get(runtime))
        self.plan = Plan(runtime=runtime, library=library.identity, workloads=[], cases=[])

    def add(self, inspected: Inspected, counterpart: Counterpart | None) -> None:
        model = inspected.model
        workload, trial = WorkloadMaker(inspected, self._inspector, self._tensors).make()
        if cpu_failure := inspected.cpu_failure or (trial and trial.cpu_failure):
            model = self._without_plain_cpu(model, cpu_failure)
        self.plan.workloads.append(workload)
        self._note_time(model, trial)
        cases = [self._add_case(model, scenario) for scenario in model.scenarios]
        if self._against and counterpart:
            self._add_baselines(self._against, counterpart, workload, model, cases)
        for case in cases:
            if case.baseline or workload.baseline:
                key = f"{model.table.seed}/{case.scenario.name}"
                case.pairing = _pairing(model.table.timing.paired_blocks, key)

    def _without_plain_cpu(self, model: Model, cause: str) -> Model:
        """For a model that runs here only on XNNPACK. An accelerator may have its operators too."""
        if self._inspector.excuses(model, ModelError(cause, unknown_operator=True)):
            return model
        problem = f"{cause.rstrip('.')} on its plain CPU back end, but XNNPACK has it"
        others = [scenario for scenario in model.scenarios if scenario.backend != "cpu"]
        if not others:
            raise UsageError(
                f"{shown(model.table.file)}: {problem}.",
                'Pass --scenario xnnpack_1thread, or set scenarios = ["xnnpack_1thread"] on the model.',
            )
        for scenario in model.scenarios:
            if scenario.backend == "cpu":
                self._planned.unsupported.append(Unsupported(model.name, scenario.name, model.runtime, problem))
        return replace(model, scenarios=others)

    def _add_case(self, model: Model, scenario: Scenario) -> Case:
        case = Case(
            index=len(self.plan.cases),
            model=model.name,
            scenario=self._with_true_precision(scenario),
            timing=model.table.timing.for_plan(),
            profile=model.table.profile,
            loop=self._inspector.suite.scenarios.loop(scenario),
        )
        self.plan.cases.append(case)
        case.work = self.plan.sides(case)[-1].work()
        return case

    def _with_true_precision(self, scenario: Scenario) -> Scenario:
        runtime = self.plan.runtime
        on_interpreters_cpu = "tflite" in RUNTIMES[runtime].formats and scenario.backend in ("cpu", "xnnpack")
        if not (scenario.allow_fp16 and on_interpreters_cpu):
            return scenario
        if scenario.name not in self._warned_of_fp16:
            self._warned_of_fp16.add(scenario.name)
            self._inspector.progress.warning(
                f"Scenario {scenario.name}: allow_fp16 has no effect on {runtime}'s {scenario.backend} back end, "
                "so it computes in fp32 and keeps fp32's default tolerance."
            )
        return scenario.model_copy(update={"fp16_ignored": True})

    def _add_baselines(
        self, against: Against, counterpart: Counterpart, candidate: Workload, model: Model, cases: list[Case]
    ) -> None:
        for case in cases:
            reason = counterpart.obstacles.get(case.scenario.name)
            match = BaselineMatch(revision=against.ref, state="not_comparable" if reason else "new", reason=reason)
            self._planned.matches[case.model, case.scenario.name] = match
        if counterpart.model is None or not counterpart.scenarios:
            return
        with against.blaming_revision():
            timed, shared = self._baseline_workloads(against, counterpart.model, candidate, model)
        delay_secs = counterpart.model.table.timing.run_delay
        for case in cases:
            scenario = counterpart.scenarios.get(case.scenario.name)
            if scenario is None:
                continue
            side = Side(self.plan.runtime, self.plan.library, timed, scenario, delay_secs)
            changes = side_changes(side, self.plan.sides(case)[-1])
            self._planned.matches[case.model, case.scenario.name] = BaselineMatch(
                revision=against.ref,
                state="paired" if changes else "unchanged",
                model=counterpart.model.name,
                scenario=scenario.name,
            )
            if changes:
                case.baseline = Baseline(
                    workload=self.plan.place_baseline(timed),
                    shared_workload=self.plan.place_baseline(shared) if shared else None,
                    scenario=scenario,
                    run_delay_secs=delay_secs,
                    changes=changes,
                )

    def _baseline_workloads(
        self, against: Against, baseline: Model, candidate: Workload, model: Model
    ) -> tuple[Workload, Workload | None]:
        """The one that is timed, and the one on the candidate's samples."""
        silent = Progress()  # Its notices would repeat the candidate's.
        inspector = replace(
            self._inspector, suite=replace(self._inspector.suite, config=against.config), progress=silent
        )
        tensors = Tensors(self._tensors.blobs, silent)
        inspected = inspector.inspect(baseline, files_of(baseline), None, tensors.blobs)
        timed, trial = WorkloadMaker(without_checks(inspected), inspector, tensors).make()
        self._note_time(model, trial)
        shared = on_shared_samples(timed, inspected, candidate, inspector.preflight, tensors)
        if shared:  # One loader takes the steps of both.
            steps = [*timed.steps(), *shared.steps()]
            timed.dimensions = shared.dimensions = fixed_sizes(inspected.inputs, steps, timed.carry.values())
        return timed, shared

    def _note_time(self, model: Model, trial: TrialRun | None) -> None:
        if trial:
            self._planned.host_ms[model.name] = max(trial.inference_ms, self._planned.host_ms.get(model.name, 0))


def _pairing(blocks: int, key: str) -> Pairing:
    """Every two blocks hold one of each order, so that a slow model, which stops early, is balanced too."""
    orders: list[Literal["ABBA", "BAAB"]] = []
    for coin in hashlib.shake_128(key.encode()).digest(blocks):
        orders += ("ABBA", "BAAB") if coin & 1 else ("BAAB", "ABBA")
    return Pairing(orders=orders[:blocks])


def _bundle(plan: Plan, folder: Path, for_phones: bool) -> Bundle:
    blobs = plan.blobs()
    if for_phones:
        limits.check_plan(sum(blob.size_bytes for blob in blobs), f"The {plan.runtime} models and their data")
    # Discarded guesses and unused host outputs leave blobs behind.
    for leftover in set(Bundle.blobs_in(folder).folder.iterdir()) - set(map(Bundle.blobs_in(folder).path, blobs)):
        leftover.unlink()
    return Bundle.save(folder, plan)
