"""A suite becomes plans, one for each runtime or experiment. The same suite gives the same bytes."""

import hashlib
import itertools
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from dgcloud.apk import beside
from dgcloud.errors import UsageError
from dgcloud.gate.early_end import plan_early_end
from dgcloud.host.errors import ModelError
from dgcloud.host.signature import TrialRun
from dgcloud.progress import Progress
from dgcloud.runtimes import RUNTIMES, Runtime
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.plan import (
    Baseline,
    Case,
    EarlyEnd,
    Library,
    Pairing,
    Plan,
    Scenario,
    Side,
    UnsupportedCase,
    Workload,
)
from dgcloud.schema.results import Amounts, BaselineMatch
from dgcloud.schema.settings import RuntimeSettings
from dgcloud.suite.against import Against
from dgcloud.suite.baselines import BaselineMaker, BaselineWorkloads, side_changes
from dgcloud.suite.borrowing import with_inputs_of
from dgcloud.suite.config.paths import shown
from dgcloud.suite.config.scenarios import obstacle
from dgcloud.suite.data import binding
from dgcloud.suite.data.amounts import amounts_of
from dgcloud.suite.data.shapes import overridden_flags
from dgcloud.suite.data.tensors import Tensors
from dgcloud.suite.data.untimed import caveats_of
from dgcloud.suite.loading import Counterpart, Model, Suite
from dgcloud.suite.models.formats import detect
from dgcloud.suite.models.inspection import Files, Inspected, Inspector
from dgcloud.suite.models.libraries import ChosenLibrary
from dgcloud.suite.models.preflight import Preflight
from dgcloud.suite.models.revisions import Revision
from dgcloud.suite.quantised_pairs import account_for_scales
from dgcloud.suite.sharing import SharedProcess, why_not_on_host
from dgcloud.suite.workloads import WorkloadMaker


@dataclass(frozen=True)
class Planned:
    bundles: list[Bundle]
    unsupported: list[UnsupportedCase] = field(default_factory=list)
    order: list[tuple[str, str]] = field(default_factory=list)
    """Every model and scenario, unsupported ones included, as the user listed them."""
    host_ms: dict[str, float] = field(default_factory=dict)
    """The pre-flight's time for one inference, of the slower side. It varies, so it is in no plan."""
    matches: dict[tuple[str, str], BaselineMatch] = field(default_factory=dict)
    """What each case is held against, by model and scenario."""
    host_obstacles: dict[tuple[str, str], str] = field(default_factory=dict)
    """Likewise: why the host cannot compare two sides that the phones will."""
    settings: dict[Runtime, RuntimeSettings] = field(default_factory=dict)
    """Those of each plan's first library."""
    amounts: dict[str, Amounts | None] = field(default_factory=dict)
    """What one inference of each model handles."""
    caveats: dict[str, list[str]] = field(default_factory=dict)
    """As `Result.caveats`, by model."""

    def note_unsupported(self, model: Model, scenario: Scenario, reason: str) -> None:
        case = UnsupportedCase(model=model.name, scenario=scenario.name, runtime=model.runtime, reason=reason)
        self.unsupported.append(case)


class UnfitModel(UsageError):
    """One model cannot be planned, whatever the others are."""

    def __init__(self, model: str, error: UsageError) -> None:
        super().__init__(error.cause, error.remedy)
        self.model = model


def make_plans(
    suite: Suite,
    folder: Path,
    *,
    for_phones: bool,
    progress: Progress,
    capacities: Sequence[beside.Capacity] = (),
    preflight: Preflight | None = None,
) -> Planned:
    """`capacities` are those of the farms that must take the plans. One that cannot is a `UsageError`.

    `preflight` is one that the caller has started early. It is closed here.
    """
    planned = Planned(bundles=[])
    models = _runnable(suite, planned)
    for warning in overridden_flags(suite.shapes, {name for model in models for name in model.sizes}):
        progress.warning(warning)
    preflight = preflight or Preflight(models)
    with preflight, tempfile.TemporaryDirectory(prefix="dgcloud-") as scratch:
        preflight.warm_up()
        counterparts = _counterparts(suite, models, Path(scratch), progress)
        inspector = Inspector(suite, preflight, progress, for_phones)
        groups: dict[Runtime, list[Model]] = {}
        for model in models:
            groups.setdefault(models[0].runtime if suite.experiment else model.runtime, []).append(model)
        inspected = _inspect(groups, inspector, folder, capacities)
        if models and len(models) == len(suite.models):
            _check_shape_flags(suite, inspected.values(), progress)
        for runtime, group in groups.items():
            maker = _PlanMaker(group, inspector, folder / runtime, planned)
            lender = next((inspected[model.name] for model in group if model.table.all_inputs()), None)
            for model in group:
                maker.add(inspected[model.name], counterparts.get(model.name), lender)
            planned.bundles.append(maker.finish())
    for bundle, capacity in itertools.product(planned.bundles, capacities):
        beside.choose(bundle.plan, capacity)
    return planned


def _check_shape_flags(suite: Suite, inspected: Iterable[Inspected], progress: Progress) -> None:
    try:
        binding.check_flags(suite.shapes, [each.inputs for each in inspected])
    except UsageError as error:
        if not suite.left_out:
            raise
        progress.warning(f"{error.cause} It may be for a model that --changed-only left out.")


def _counterparts(suite: Suite, models: list[Model], scratch: Path, progress: Progress) -> Mapping[str, Counterpart]:
    if suite.experiment:
        return suite.experiment.counterparts
    if suite.request.against is None:
        return {}
    against = Against(suite, Revision(suite.request.against, scratch), progress)
    return {model.name: against.counterpart(model) for model in models}


@contextmanager
def _naming(model: Model) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UnfitModel(model.name, error) from error


def _runnable(suite: Suite, planned: Planned) -> list[Model]:
    """Each model with only the scenarios that a device could run. `planned` takes note of the rest."""
    models = []
    for model in suite.models:
        scenarios = []
        for scenario in model.scenarios:
            planned.order.append((model.name, scenario.name))
            reason = obstacle(model.runtime, scenario, model.library.settings) or _cannot_generate(model, scenario)
            if reason:
                planned.note_unsupported(model, scenario, reason)
            else:
                scenarios.append(scenario)
        if scenarios:
            models.append(replace(model, scenarios=scenarios))
    return models


def _cannot_generate(model: Model, scenario: Scenario) -> str | None:
    if model.table.generate and scenario.backend in RUNTIMES[model.runtime].cannot_generate_on:
        return f"dgcloud cannot carry a cache on {model.runtime}'s {scenario.backend} back end; use cpu or xnnpack"
    return None


def _inspect(
    groups: Mapping[Runtime, list[Model]], inspector: Inspector, folder: Path, capacities: Sequence[beside.Capacity]
) -> dict[str, Inspected]:
    """Every file is found and sized before the first is copied."""
    files: dict[str, tuple[Files, Files | None]] = {}
    for runtime, models in groups.items():
        sizes_bytes: dict[Path, int] = {}
        for model in models:
            with _naming(model):
                files[model.name] = inspector.files_of(model), inspector.baseline_files_of(model)
            sizes_bytes.update({each.path: each.size_bytes for each in files[model.name] if each})
            what = f"The {runtime} models, up to {shown(model.table.file)}"
            for capacity in capacities:
                beside.check_models(list(sizes_bytes.values()), capacity, what)
    inspected = {}
    for runtime, models in groups.items():
        for model in models:
            with _naming(model):
                inspected[model.name] = inspector.inspect(model, *files[model.name], Bundle.blobs_in(folder / runtime))
    return inspected


class _PlanMaker:
    """The plan of one APK."""

    def __init__(self, models: list[Model], inspector: Inspector, folder: Path, planned: Planned) -> None:
        self._inspector, self._folder, self._planned = inspector, folder, planned
        self._experiment = inspector.suite.experiment
        self._is_comparison = self._experiment is not None and self._experiment.command == "compare"
        self._tensors = Tensors(Bundle.blobs_in(folder), inspector.progress)
        self._baselines = BaselineMaker(inspector, self._tensors.blobs)
        self._process = SharedProcess(models)
        self._policy = inspector.suite.config.gate_policy()
        self._warned_of_fp16: set[str] = set()
        self._with_borrowed_inputs: dict[str, Model] = {}
        first = models[0].library
        self._libraries = [first]
        self.plan = Plan(runtime=first.runtime, library=first.identity, workloads=[], cases=[])

    def add(self, inspected: Inspected, counterpart: Counterpart | None, lender: Inspected | None) -> None:
        model = inspected.model
        with _naming(model):
            workload, trial = self._workload(inspected, lender if self._is_comparison else None)
            self._planned.amounts[model.name] = amounts_of(inspected, workload, self._inspector)
            self._planned.caveats[model.name] = caveats_of(model, workload, self._inspector.progress)
            if cpu_failure := inspected.cpu_failure or (trial and trial.cpu_failure):
                model = self._without_plain_cpu(model, cpu_failure)
        self.plan.workloads.append(workload)
        self._note_time(model, trial)
        cases = [self._add_case(model, scenario) for scenario in model.scenarios]
        if workload.generation and model.table.baseline:
            counterpart = _other_decoder(model, model.table.baseline)
        if counterpart:
            self._add_baselines(counterpart, workload, model, cases)
        for case in cases:
            if case.baseline or workload.baseline:
                key = f"{model.table.seed}/{case.scenario.name}"
                case.pairing = _pairing(model.table.timing.paired_blocks, key)
                if len(workload.sequences[0]) <= 2 * case.pairing.samples_per_slot:  # Else a block times only a part.
                    case.pairing.early_end = self._early_end(model)
                if workload.generation:  # One generation is many calls.
                    case.pairing.samples_per_slot = case.pairing.warmup_runs = 1

    def _early_end(self, model: Model) -> EarlyEnd | None:
        """Only where a verdict is all that is wanted. `compare` and --aa are after the figures themselves."""
        suite = self._inspector.suite
        if self._is_comparison or suite.request.aa or "paired_blocks" in model.table.timing.model_fields_set:
            return None
        return plan_early_end(self._policy.for_model(model.name))

    def finish(self) -> Bundle:
        store = self._tensors.blobs
        account_for_scales(self.plan, store)
        self._planned.settings[self.plan.runtime] = self._libraries[0].settings
        blobs = self.plan.blobs()
        # Discarded guesses and unused host outputs leave blobs behind.
        for leftover in set(store.folder.iterdir()) - set(map(store.path, blobs)):
            leftover.unlink()
        return Bundle.save(self._folder, self.plan)

    def _workload(self, inspected: Inspected, lender: Inspected | None) -> tuple[Workload, TrialRun | None]:
        if lender and (borrowing := with_inputs_of(lender, inspected)):
            name, lender_name = inspected.model.plain_name, lender.model.plain_name
            try:
                made = WorkloadMaker(borrowing, self._inspector, self._tensors).make()
            except UsageError as error:
                self._inspector.progress.notice(f"{name} cannot take the inputs of {lender_name}: {error.cause}")
            else:
                self._inspector.progress.notice(f"{name} takes the inputs of {lender_name}.")
                self._with_borrowed_inputs[inspected.model.name] = borrowing.model
                return made
        return WorkloadMaker(inspected, self._inspector, self._tensors).make()

    def _library_place(self, library: ChosenLibrary) -> int:
        if library not in self._libraries:
            self._libraries.append(library)
            self.plan.libraries += map(self._listed, self._libraries[len(self.plan.libraries) :])
        return self._libraries.index(library)

    def _listed(self, library: ChosenLibrary) -> Library:
        if self._inspector.for_phones:
            return library.copied_into(self._folder)
        return Library(runtime=library.runtime, identity=library.identity, settings=RuntimeSettings())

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
                self._planned.note_unsupported(model, scenario, problem)
        return replace(model, scenarios=others)

    def _add_case(self, model: Model, scenario: Scenario) -> Case:
        case = Case(
            index=len(self.plan.cases),
            model=model.name,
            scenario=self._with_true_precision(model.runtime, scenario),
            timing=model.table.timing.for_plan(generates=model.table.generate is not None),
            profile=model.table.profile,
            loop=self._inspector.suite.scenarios.loop(scenario),
            library=self._library_place(model.library),
        )
        self.plan.cases.append(case)
        case.work = self.plan.sides(case)[-1].work()
        return case

    def _with_true_precision(self, runtime: Runtime, scenario: Scenario) -> Scenario:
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

    def _add_baselines(self, counterpart: Counterpart, candidate: Workload, model: Model, cases: list[Case]) -> None:
        baseline = counterpart.model
        if baseline:
            baseline = self._with_borrowed_inputs.get(baseline.name, baseline)
        workloads = None
        for case in cases:
            key = case.model, case.scenario.name
            reason = counterpart.obstacles.get(case.scenario.name)
            match = BaselineMatch(
                revision=counterpart.origin, state="not_comparable" if reason else "new", reason=reason
            )
            self._planned.matches[key] = match
            if self._experiment and key in self._experiment.reference:
                match.state = "reference"
            elif baseline and case.scenario.name in counterpart.scenarios:
                if workloads is None:
                    try:
                        with counterpart.blaming():
                            workloads = self._baselines.make(baseline, candidate)
                    except UsageError as error:
                        if not counterpart.may_not_fit:
                            raise
                        match.state, match.reason = "not_comparable", error.cause
                        self._inspector.progress.warning(f"{model.name} is not compared. {error.cause}")
                        continue
                    self._note_time(model, workloads.trial)
                self._pair(case, model, baseline, counterpart.scenarios[case.scenario.name], workloads)

    def _pair(
        self, case: Case, model: Model, baseline: Model, scenario: Scenario, workloads: BaselineWorkloads
    ) -> None:
        key = case.model, case.scenario.name
        match = self._planned.matches[key]
        candidate = self.plan.sides(case)[-1]
        delay_secs = baseline.table.timing.run_delay
        side = Side(baseline.runtime, baseline.library.identity, workloads.timed, scenario, delay_secs)
        match.reason = self._process.admit(baseline, scenario, model, case.scenario)
        if bool(side.workload.generation) != bool(candidate.workload.generation):
            match.reason = "One side generates and the other does not, so their times mean different things."
        if side.differs_only_on_phones(candidate):
            self._planned.host_obstacles[key] = why_not_on_host(baseline, model)
            if not self._inspector.for_phones:
                match.reason = self._planned.host_obstacles[key]
        if match.reason:
            match.state = "not_comparable"
            return

        changes = side_changes(side, candidate)
        if (side.runtime, side.library) != (candidate.runtime, candidate.library):
            changes.append(f"library {baseline.library} -> {model.library}")
        match.state = "paired" if changes or self._is_comparison or model.table.baseline else "unchanged"
        if not self._experiment:  # An experiment's names are its own making, and no change.
            match.model = baseline.name
        match.scenario = scenario.name
        if match.state == "paired":
            case.baseline = Baseline(
                workload=self.plan.place_baseline(workloads.timed),
                shared_workload=self.plan.place_baseline(workloads.shared) if workloads.shared else None,
                scenario=scenario,
                run_delay_secs=delay_secs,
                changes=changes,
                library=self._library_place(baseline.library),
            )

    def _note_time(self, model: Model, trial: TrialRun | None) -> None:
        if trial:
            self._planned.host_ms[model.name] = max(trial.inference_ms, self._planned.host_ms.get(model.name, 0))


def _other_decoder(model: Model, file: Path) -> Counterpart:
    """A baseline file may have another layout, so it is planned as a model of its own."""
    baseline = replace(model.with_keys(file=file, baseline=None), format=detect(file))
    return Counterpart(shown(file), baseline, {scenario.name: scenario for scenario in model.scenarios})


def _pairing(blocks: int, key: str) -> Pairing:
    """Every two blocks hold one of each order, so that a slow model, which stops early, is balanced too."""
    orders: list[Literal["ABBA", "BAAB"]] = []
    for coin in hashlib.shake_128(key.encode()).digest(blocks):
        orders += ("ABBA", "BAAB") if coin & 1 else ("BAAB", "ABBA")
    return Pairing(orders=orders[:blocks])
