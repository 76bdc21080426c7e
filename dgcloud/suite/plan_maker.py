"""Builds the plan of one APK, a model at a time."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dgcloud.errors import UsageError
from dgcloud.host.errors import ModelError
from dgcloud.runtimes import RUNTIMES, Runtime
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.contrast import ModelFacts
from dgcloud.schema.plan import Case, Plan, Scenario
from dgcloud.schema.planned import CaseFacts
from dgcloud.suite.borrowing import with_inputs_of
from dgcloud.suite.config.paths import shown
from dgcloud.suite.contrast import model_facts
from dgcloud.suite.data.amounts import amounts_of
from dgcloud.suite.data.tensors import Tensors
from dgcloud.suite.features.planning import OpenPlan
from dgcloud.suite.identity import argument_for, known_digests
from dgcloud.suite.model import Counterpart, Model
from dgcloud.suite.models.inspection import Inspected, Inspector
from dgcloud.suite.models.libraries import PlanLibraries
from dgcloud.suite.pairing import Pairer
from dgcloud.suite.planned import Planned, failing_as_unfit
from dgcloud.suite.workloads import Prepared, WorkloadMaker


class PlanMaker:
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
        model = inspected.model
        inspected = self._pairer.completed_by(counterpart, inspected)
        with failing_as_unfit(model):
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
        """Drops the `cpu` scenarios.

        For a model that runs here only on XNNPACK. An accelerator may have its operators too.
        """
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
