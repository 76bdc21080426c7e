"""Models that are limited to some device sets: which run, and where."""

from collections.abc import Sequence
from dataclasses import replace

from dgcloud.errors import UsageError
from dgcloud.gate import wording
from dgcloud.progress import Progress
from dgcloud.schema.sweeps import plain_name
from dgcloud.suite.config.reading import Config, Entry
from dgcloud.suite.loading import load_suite
from dgcloud.suite.model import Model
from dgcloud.suite.request import SuiteRequest
from dgcloud.suite.suite import Suite


def sets_of(model: Model, suite: Suite, set_names: Sequence[str]) -> list[str]:
    """Lists those of the sets on which the model runs, as the configuration spells them."""
    return suite.config.sets_with(model.entry, set_names)


def load_on_sets(request: SuiteRequest, set_names: Sequence[str], progress: Progress) -> Suite:
    """Loads the suite without the models that are for none of the sets.

    It refuses a run that would skip what was asked for by name.
    """
    suite = load_suite(request, set_names)
    _require_a_set_for_each_feature(suite.config)
    kept = [model for model in suite.models if sets_of(model, suite, set_names)]
    absent = [*suite.elsewhere, *(model.written for model in suite.models if not sets_of(model, suite, set_names))]
    if absent and (request.models or not kept):
        raise _limited(absent[0], set_names)
    if absent:
        names = wording.some(list(dict.fromkeys(entry.name for entry in absent)))
        progress.notice(f"Left out, as limited to other device sets: {names}.")
    suite = _with_features_on(replace(suite, models=kept), set_names, progress)
    in_use = sets_in_use(suite, set_names)
    idle = [name for name in suite.config.set_names(set_names) if name not in in_use]
    if idle and not request.narrows:
        raise _limited(kept[0].written, idle[:1])
    return suite


def _require_a_set_for_each_feature(config: Config) -> None:
    for table in config.tables.features:
        names = {*table.models, *map(plain_name, table.models)}
        sets = list(config.all_sets)
        for entry in (entry for entry in config.entries if entry.name in names):
            sets = config.sets_with(entry, sets)
        if not sets:
            raise UsageError(
                f"The feature {table.name} can never run: no device set has all its models.",
                "Add a common set to each model's `devices`.",
            )


def _with_features_on(suite: Suite, set_names: Sequence[str], progress: Progress) -> Suite:
    kept = [feature for feature in suite.features if suite.sets_of_feature(feature, set_names)]
    absent = list(dict.fromkeys(each.name for each in suite.features if each.written and each not in kept))
    if absent and suite.request.models:
        raise UsageError(f"None of these sets runs all the models of {absent[0]}.", "Check each model's `devices`.")
    if absent:
        progress.notice(f"Left out, as none of these sets runs all their models: {wording.some(absent)}.")
    return replace(suite, features=kept)


def sets_in_use(suite: Suite, set_names: Sequence[str]) -> list[str]:
    """Lists those of the sets on which some model runs."""
    in_use = {name for model in suite.models for name in sets_of(model, suite, set_names)}
    return [name for name in suite.config.set_names(set_names) if name in in_use]


def limits_of(suite: Suite, set_names: Sequence[str]) -> dict[str, list[str]]:
    """Gives the sets of each model that does not run on all of them."""
    limits = {model.name: sets_of(model, suite, set_names) for model in suite.models}
    limits |= {feature.name: suite.sets_of_feature(feature, set_names) for feature in suite.features}
    set_count = len(suite.config.set_names(set_names))
    return {name: sets for name, sets in limits.items() if len(sets) < set_count}


def require_reference_everywhere(suite: Suite, set_names: Sequence[str]) -> None:
    """Refuses a comparison whose first side, with which all the others take turns, is kept off one of its sets."""
    references = {name for name, _ in suite.experiment.reference} if suite.experiment else set()
    in_use = sets_in_use(suite, set_names)
    for model in suite.models:
        lacking = [name for name in in_use if name not in sets_of(model, suite, set_names)]
        if lacking and model.name in references:
            raise UsageError(
                f"Every side takes turns with {model.plain_name}, whose `devices` leave out {wording.some(lacking)}.",
                "Put a model that runs on all of the sets first, or compare on each set separately.",
            )


def _limited(entry: Entry, set_names: Sequence[str]) -> UsageError:
    own = entry.table.devices or []
    return UsageError(
        f"{entry.where('devices')} limits {entry.name} to {', '.join(own)}, "
        f"so it does not run on {', '.join(set_names)}.",
        f'Give --devices {own[0]}, or add "{set_names[0]}" to its `devices`.',
    )
