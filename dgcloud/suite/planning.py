"""A suite becomes plans, one for each runtime or experiment. The same suite gives the same bytes."""

import itertools
import math
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from dgcloud.apk import beside
from dgcloud.errors import UsageError
from dgcloud.host.errors import ModelError
from dgcloud.progress import Progress
from dgcloud.runtimes import RUNTIMES, Runtime
from dgcloud.schema.base_rules import BaseRules
from dgcloud.schema.bundle import BlobStore, Bundle
from dgcloud.schema.contrast import ModelFacts
from dgcloud.schema.plan import Case, Plan, Scenario, UnsupportedCase
from dgcloud.schema.planned import CaseFacts
from dgcloud.schema.settings import RuntimeSettings
from dgcloud.schema.sweeps import plain_name
from dgcloud.scratch import scratch_folder
from dgcloud.suite.against import Against
from dgcloud.suite.base_rules import base_rules
from dgcloud.suite.borrowing import with_inputs_of
from dgcloud.suite.config.paths import shown
from dgcloud.suite.contrast import model_facts
from dgcloud.suite.counterparts import Counterparts
from dgcloud.suite.data import binding
from dgcloud.suite.data.amounts import amounts_of
from dgcloud.suite.data.shapes import overridden_flags
from dgcloud.suite.data.tensors import Tensors
from dgcloud.suite.features.planning import Member, OpenPlan, add_feature
from dgcloud.suite.identity import argument_for, known_digests
from dgcloud.suite.loading import Counterpart, Model, Suite
from dgcloud.suite.models.inspection import Inspected, Inspector
from dgcloud.suite.models.java_limits import why_not_passable
from dgcloud.suite.models.libraries import PlanLibraries
from dgcloud.suite.models.preflight import Preflight
from dgcloud.suite.models.provider_options import check_provider_options
from dgcloud.suite.pairing import Pairer
from dgcloud.suite.runnable import runnable_part, why_unrunnable
from dgcloud.suite.workloads import Prepared, WorkloadMaker

MAX_CASES = 10_000


@dataclass
class Planned:
    bundles: list[Bundle]
    unsupported: list[UnsupportedCase] = field(default_factory=list)
    order: list[tuple[str, str]] = field(default_factory=list)
    """Every model and scenario, unsupported ones included, as the user listed them."""
    facts: dict[tuple[str, str], CaseFacts] = field(default_factory=dict)
    """For each case of the plans, by model and scenario."""
    settings: dict[Runtime, RuntimeSettings] = field(default_factory=dict)
    """Those of each plan's first library."""
    base_rules: BaseRules | None = None

    @property
    def changed_models(self) -> set[str]:
        """The plain names of those that are not known to be as their baselines are."""
        states = {(facts.model, facts.baseline.state if facts.baseline else None) for facts in self.facts.values()}
        return {plain_name(model) for model, state in states if state != "unchanged"}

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
    models = _runnable(suite, planned, for_phones=for_phones)
    if len(planned.order) > MAX_CASES:
        raise UsageError(
            f"{len(planned.order):,} cases are over the limit of {MAX_CASES:,} for one run.",
            "Run fewer at a time with --filter or --scenario.",
        )
    for warning in overridden_flags(suite.shapes, {name for model in models for name in model.sizes}):
        progress.warning(warning)
    preflight = preflight or Preflight(models)
    with preflight, scratch_folder() as scratch:
        preflight.warm_up()
        finder = Counterparts(suite, scratch, progress)
        counterparts = {
            name: runnable_part(counterpart, for_phones=for_phones)
            for name, counterpart in finder.of_all(models).items()
            if counterpart
        }
        inspector = Inspector(suite, preflight, progress, for_phones)
        groups: dict[Runtime, list[Model]] = {}
        for model in models:
            groups.setdefault(models[0].runtime if suite.purpose.chooses_sides else model.runtime, []).append(model)
        inspected = _inspect(groups, counterparts, inspector, folder, capacities)
        if models and len(models) == len(suite.models):
            _check_shape_flags(suite, inspected.values(), progress)
        makers = []
        for runtime, group in groups.items():
            if for_phones:
                group = _passable(group, inspected, suite, planned)
            if not group:
                shutil.rmtree(folder / runtime, ignore_errors=True)
                continue
            maker = _PlanMaker(group, inspector, folder / runtime, planned)
            maker.check_size([inspected[model.name] for model in group])
            lender = next((inspected[model.name] for model in group if model.table.all_inputs()), None)
            for model in group:
                maker.add(inspected[model.name], counterparts.get(model.name), lender)
            makers.append(maker)
        _add_features(suite, [maker.open_plan for maker in makers], finder.base, planned)
        planned.bundles += [maker.finish() for maker in makers]
        blobs = Bundle.blobs_in(scratch)
        planned.base_rules = base_rules(suite, finder, planned.changed_models, planned.unsupported, inspector, blobs)
    for bundle, capacity in itertools.product(planned.bundles, capacities):
        beside.choose(bundle.plan, capacity)
    return planned


def _add_features(suite: Suite, plans: Sequence[OpenPlan], base: Against | None, planned: Planned) -> None:
    """They come last, so that their heat spoils no other case."""
    cases = {}
    for each in plans:
        for case in each.plan.cases:
            cases[case.model, case.scenario.name] = Member(each, case, planned.facts[case.model, case.scenario.name])
    unsupported = {(case.model, case.scenario): case for case in planned.unsupported}
    for feature in suite.features:
        planned.order.append((feature.name, feature.scenario))
        if lacking := next((unsupported[key] for key in feature.members if key in unsupported), None):
            names = {"model": feature.name, "scenario": feature.scenario}
            reason = f"{lacking.model} cannot run under {lacking.scenario}: {lacking.reason}"
            planned.unsupported.append(UnsupportedCase(**names, runtime=lacking.runtime, reason=reason))
        else:
            planned.facts[feature.name, feature.scenario] = add_feature(feature, cases, suite, base)


def _check_shape_flags(suite: Suite, inspected: Iterable[Inspected], progress: Progress) -> None:
    try:
        binding.check_flags(suite.shapes, [each.inputs for each in inspected])
    except UsageError as error:
        if not suite.left_out:
            raise
        progress.warning(f"{error.cause} It may be for a model that --changed-only left out.")


@contextmanager
def _naming(model: Model) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UnfitModel(model.name, error) from error


def _runnable(suite: Suite, planned: Planned, *, for_phones: bool) -> list[Model]:
    """Each model with only the scenarios that a device could run. `planned` takes note of the rest."""
    models = []
    for model in suite.models:
        scenarios = []
        for scenario in model.scenarios:
            planned.order.append((model.name, scenario.name))
            if reason := why_unrunnable(model, scenario, for_phones=for_phones):
                planned.note_unsupported(model, scenario, reason)
                continue
            if suite.config.place and not suite.purpose.searches:  # An earlier commit cannot be mended.
                where = suite.config.place.at("scenarios", scenario.name, "provider_options")
                check_provider_options(scenario, model.library, where)
            scenarios.append(scenario)
        if scenarios:
            models.append(replace(model, scenarios=scenarios))
    return models


def _passable(models: Sequence[Model], inspected: dict[str, Inspected], suite: Suite, planned: Planned) -> list[Model]:
    """Leaves out of these models, and of `inspected`, each scenario under which Java cannot pass the inputs."""
    kept = []
    for model in models:
        opened = inspected[model.name]
        scenarios = []
        for scenario in opened.model.scenarios:
            reason = why_not_passable(model, scenario, opened.inputs)
            if reason is None:
                scenarios.append(scenario)
            elif suite.purpose.chooses_sides:  # It may be the side that all the others take turns with.
                error = UsageError(f"{model.name} / {scenario.name}: {reason}.", "Export it with another input type.")
                raise UnfitModel(model.name, error)
            else:
                planned.note_unsupported(model, scenario, reason)
        if scenarios:
            inspected[model.name] = replace(opened, model=replace(opened.model, scenarios=scenarios))
            kept.append(model)
    return kept


def _inspect(
    groups: Mapping[Runtime, list[Model]],
    counterparts: Mapping[str, Counterpart | None],
    inspector: Inspector,
    folder: Path,
    capacities: Sequence[beside.Capacity],
) -> dict[str, Inspected]:
    """Opens each model. Every file that the user named is found and sized before the first is copied."""
    for runtime, models in groups.items():
        sizes_bytes: dict[Path, int] = {}
        for model in models:
            counterpart = counterparts.get(model.name)
            baseline = counterpart.model if counterpart and counterpart.is_file else None
            for side in filter(None, (model, baseline)):
                with _naming(model):
                    sizes_bytes[side.table.file] = inspector.files_of(side).size_bytes
            what = f"The {runtime} models, up to {shown(model.table.file)}"
            for capacity in capacities:
                beside.check_models(list(sizes_bytes.values()), capacity, what)
    inspected = {}
    for runtime, models in groups.items():
        for model in models:
            with _naming(model):
                inspected[model.name] = inspector.inspect(model, Bundle.blobs_in(folder / runtime))
        if inspector.suite.purpose.ranks_sides:
            _equalise_lengths(models, inspected, inspector, Bundle.blobs_in(folder / runtime))
    return inspected


def _equalise_lengths(
    models: Sequence[Model], inspected: dict[str, Inspected], inspector: Inspector, blobs: BlobStore
) -> None:
    """Opens decoders again beside the one with the shortest context, so that their default lengths are all alike."""
    shortest = min((inspected[model.name] for model in models), key=lambda each: each.positions or math.inf)
    for model in models:
        if inspected[model.name].decoder and inspected[model.name].positions != shortest.positions:
            with _naming(model):
                inspected[model.name] = inspector.inspect(model, blobs, shortest)


class _PlanMaker:
    """The plan of one APK."""

    def __init__(self, models: list[Model], inspector: Inspector, folder: Path, planned: Planned) -> None:
        self._inspector, self._folder, self._planned = inspector, folder, planned
        self._tensors = Tensors(Bundle.blobs_in(folder), inspector.progress, for_phones=inspector.for_phones)
        self._names: dict[str, ModelFacts] = {}
        self._warned_of_fp16: set[str] = set()
        self._with_borrowed_inputs: dict[str, Model] = {}
        first = models[0].library
        planned.settings[first.runtime] = first.settings
        self._plan = Plan(runtime=first.runtime, library=first.identity, workloads=[], cases=[])
        self._libraries = PlanLibraries(self._plan, first, folder, for_phones=inspector.for_phones)
        self._pairer = Pairer(self._plan, models, inspector, self._tensors.blobs, self._libraries)

    @property
    def open_plan(self) -> OpenPlan:
        return OpenPlan(self._plan, self._libraries, self._tensors.blobs)

    def check_size(self, models: Sequence[Inspected]) -> None:
        """Refuses inputs that are too large together, from their shapes and before any is made."""
        if len(models) > 1:
            sizes_bytes: dict[str, int] = {}
            for inspected in models:
                sizes_bytes |= WorkloadMaker(inspected, self._inspector, self._tensors).stated_bytes()
            what = f"The inputs of {len(models)} models and sizes, from {models[0].model.name} on"
            self._tensors.check_size(sum(sizes_bytes.values()), what)

    def add(self, inspected: Inspected, counterpart: Counterpart | None, lender: Inspected | None) -> None:
        model, inspected = inspected.model, self._pairer.completed_by(counterpart, inspected)
        with _naming(model):
            candidate = self._prepared(inspected, lender if self._inspector.suite.purpose.ranks_sides else None)
            amounts = amounts_of(inspected, candidate.workload, self._inspector)
            if candidate.cpu_failure:
                model = self._without_plain_cpu(model, candidate.cpu_failure)
        self._plan.workloads.append(candidate.workload)
        host_runs = [candidate.host_run]
        baseline = None
        if counterpart:
            counterpart, baseline = self._pairer.prepare(self._with_its_inputs(counterpart), candidate)
        if counterpart and baseline:
            host_runs.append(baseline.own.host_run)
            if counterpart.is_file and baseline.own.cpu_failure:
                model = self._without_plain_cpu(model, f"The baseline: {baseline.own.cpu_failure}")
        known = model_facts(candidate, self._named(model), self._inspector)
        size_bytes = max(candidate.workload.size_bytes, baseline.own.workload.size_bytes if baseline else 0)
        for scenario in model.scenarios:
            case = self._add_case(model, scenario)
            case.timing.hang_secs = model.table.hang_secs(size_bytes, on_phones=self._inspector.for_phones)
            facts = CaseFacts(
                model=model.name,
                scenario=scenario.name,
                model_sha256=candidate.workload.file.identity_sha256,
                model_facts=known,
                runtime=model.runtime,
                library=model.library.identity,
                profile=case.profile,
                per_inference=amounts,
                host_ms=max((run.inference_ms for run in host_runs if run), default=None),
            )
            if counterpart:
                self._pairer.pair(case, facts, candidate, counterpart, baseline)
            self._planned.facts[model.name, scenario.name] = facts

    def _named(self, model: Model) -> ModelFacts:
        """What an acceptance knows the model by. The sides that a command chose cannot be accepted."""
        suite = self._inspector.suite
        if suite.purpose.chooses_sides:
            return ModelFacts(argument=model.plain_name)
        if model.plain_name not in self._names:  # The sizes of a sweep are one model.
            argument = argument_for(model.written, suite.config, suite.request.cwd)
            fingerprint, work_digest = known_digests(model.written, suite.config)
            self._names[model.plain_name] = ModelFacts(
                argument=argument,
                fingerprint=fingerprint,
                work_digest=work_digest,
                known_acceptance=suite.acceptances.get(argument),
            )
        return self._names[model.plain_name]

    def finish(self) -> Bundle:
        store = self._tensors.blobs
        # Discarded guesses and unused host outputs leave blobs behind.
        for leftover in set(store.folder.iterdir()) - set(map(store.path, self._plan.blobs())):
            leftover.unlink()
        return Bundle.save(self._folder, self._plan)

    def _prepared(self, inspected: Inspected, lender: Inspected | None) -> Prepared:
        if lender and (borrowing := with_inputs_of(lender, inspected)):
            name, lender_name = inspected.model.plain_name, lender.model.plain_name
            try:
                prepared = WorkloadMaker(borrowing, self._inspector, self._tensors).make()
            except UsageError as error:
                self._inspector.progress.notice(f"{name} cannot take the inputs of {lender_name}: {error.cause}")
            else:
                self._inspector.progress.notice(f"{name} takes the inputs of {lender_name}.")
                self._with_borrowed_inputs[inspected.model.name] = borrowing.model
                return prepared
        return WorkloadMaker(inspected, self._inspector, self._tensors).make()

    def _with_its_inputs(self, counterpart: Counterpart) -> Counterpart:
        """Gives a comparison's reference the inputs that it has borrowed."""
        if counterpart.model and counterpart.model.name in self._with_borrowed_inputs:
            return replace(counterpart, model=self._with_borrowed_inputs[counterpart.model.name])
        return counterpart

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
            index=len(self._plan.cases),
            model=model.name,
            scenario=self._with_true_precision(model.runtime, scenario),
            timing=model.table.timing.for_plan(generates=model.table.generate is not None),
            profile=model.table.profile,
            loop=self._inspector.suite.scenarios.loop(scenario),
            library=self._libraries.place(model.library),
        )
        self._plan.cases.append(case)
        case.work = self._plan.sides(case)[-1].work()
        return case

    def _with_true_precision(self, runtime: Runtime, scenario: Scenario) -> Scenario:
        if not (scenario.allow_fp16 and scenario.backend in RUNTIMES[runtime].ignores_fp16_on):
            return scenario
        if scenario.name not in self._warned_of_fp16:
            self._warned_of_fp16.add(scenario.name)
            self._inspector.progress.warning(
                f"Scenario {scenario.name}: allow_fp16 has no effect on {runtime}'s {scenario.backend} back end, "
                "so it computes in the model's own types and keeps their default tolerance."
            )
        return scenario.model_copy(update={"fp16_ignored": True})
