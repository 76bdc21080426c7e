"""A suite becomes plans, one for each runtime or experiment. The same suite gives the same bytes."""

import itertools
import math
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dgcloud.apk import beside
from dgcloud.errors import UsageError
from dgcloud.progress import Progress
from dgcloud.runtimes import Runtime
from dgcloud.schema.bundle import BlobStore, Bundle
from dgcloud.schema.plan import UnsupportedCase
from dgcloud.scratch import scratch_folder
from dgcloud.suite.against import Against
from dgcloud.suite.base_rules import base_rules
from dgcloud.suite.config.paths import shown
from dgcloud.suite.counterparts import Counterparts
from dgcloud.suite.data import binding
from dgcloud.suite.data.shapes import overridden_flags
from dgcloud.suite.extras import add_extras
from dgcloud.suite.features.planning import Member, OpenPlan, add_feature
from dgcloud.suite.model import Counterpart, Model
from dgcloud.suite.models.inspection import Inspected, Inspector
from dgcloud.suite.models.java_limits import why_not_passable
from dgcloud.suite.models.preflight import Preflight
from dgcloud.suite.models.provider_options import check_provider_options
from dgcloud.suite.plan_maker import PlanMaker
from dgcloud.suite.planned import Planned, UnfitModel, failing_as_unfit
from dgcloud.suite.runnable import runnable_part, why_unrunnable
from dgcloud.suite.suite import Suite

MAX_CASES = 10_000


def make_plans(
    suite: Suite,
    folder: Path,
    *,
    for_phones: bool,
    progress: Progress,
    capacities: Sequence[beside.Capacity] = (),
    preflight: Preflight | None = None,
) -> Planned:
    """Turns a suite into plans in `folder`.

    `capacities` are those of the farms that must take the plans. One that cannot is a `UsageError`.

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
        groups = _by_plan(models, suite)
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
            maker = PlanMaker(group, inspector, folder / runtime, planned)
            maker.check_size([inspected[model.name] for model in group])
            lender = next((inspected[model.name] for model in group if model.table.all_inputs()), None)
            for model in group:
                progress.status(f"Checking {model.name}")
                maker.add(inspected[model.name], counterparts.get(model.name), lender)
            makers.append(maker)
        _add_features(suite, [maker.open_plan for maker in makers], finder.base, planned)
        blobs = Bundle.blobs_in(scratch)
        planned.base_rules = base_rules(suite, finder, planned.changed_models, planned.unsupported, inspector, blobs)
        for maker in makers:
            add_extras(maker.open_plan.plan, suite, planned.base_rules)
            planned.bundles.append(maker.finish())
    for bundle, capacity in itertools.product(planned.bundles, capacities):
        beside.choose(bundle.plan, capacity)
    return planned


def _by_plan(models: Sequence[Model], suite: Suite) -> dict[Runtime, list[Model]]:
    """Groups the models by runtime. The sides of a comparison share the first one's plan."""
    groups: dict[Runtime, list[Model]] = {}
    for model in models:
        runtime = models[0].runtime if suite.purpose.chooses_sides else model.runtime
        groups.setdefault(runtime, []).append(model)
    return groups


def _add_features(suite: Suite, plans: Sequence[OpenPlan], base: Against | None, planned: Planned) -> None:
    """Adds the features to the plans. They come last, so that their heat spoils no other case."""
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
                with failing_as_unfit(model):
                    sizes_bytes[side.table.file] = inspector.files_of(side).size_bytes
            what = f"The {runtime} models, up to {shown(model.table.file)}"
            for capacity in capacities:
                beside.check_models(list(sizes_bytes.values()), capacity, what)
    inspected = {}
    for runtime, models in groups.items():
        for model in models:
            inspector.progress.status(f"Checking {model.name}")
            with failing_as_unfit(model):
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
            with failing_as_unfit(model):
                inspected[model.name] = inspector.inspect(model, blobs, shortest)
