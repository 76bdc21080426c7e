"""How a feature stands to its earlier version, which follows from its outline and from its models' baselines."""

from collections.abc import Iterator, Sequence

from dgcloud.schema.contrast import BaselineMatch, ModelFacts
from dgcloud.schema.frames import Outline
from dgcloud.schema.planned import CaseFacts
from dgcloud.schema.sweeps import plain_name
from dgcloud.schema.work import shown_setting
from dgcloud.suite.against import Against
from dgcloud.suite.config.scenarios import scenarios_of
from dgcloud.suite.config.tables import FeatureTable
from dgcloud.suite.features.choosing import Feature, scenario_in
from dgcloud.suite.model import FeatureOrigin
from dgcloud.suite.suite import Suite


def feature_match(
    feature: Feature, own: ModelFacts | None, members: Sequence[CaseFacts], suite: Suite, base: Against | None
) -> BaselineMatch | None:
    """None where earlier runs judge it."""
    matches = [member.baseline for member in members if member.baseline]
    leading = next((each for each in matches if each.state == "paired"), matches[0] if matches else None)
    is_named = leading is not None and (base is not None or not leading.chosen)
    origin = suite.feature_origins.get(feature.name)
    if origin and own and origin.facts.fingerprint == own.fingerprint:
        if not (origin.is_accepted or is_named):
            return None  # It is as it last passed, whatever its models did meanwhile.
        origin = None  # The judge applies an acceptance of this very version.
    changes = list(_changes_since(origin, own, suite)) if origin and own else []
    if origin and changes and not is_named:
        held = BaselineMatch(revision=origin.title, state="not_comparable", chosen=True, facts=origin.facts)
        return _with_obstacles(held, changes)
    if leading is None:
        return None

    match = BaselineMatch(revision=leading.revision, state="unchanged", chosen=leading.chosen)
    match.library_not_in_git = any(each.library_not_in_git for each in matches)
    if feature.written is None:
        match.state, match.reason = leading.state, leading.reason
        match.facts = leading.facts and ModelFacts(**leading.facts.model_dump(include={"argument", "known_acceptance"}))
        return match

    known_acceptance = suite.base_acceptances.get(feature.name)
    if origin and not is_named:
        known_acceptance = origin.facts.known_acceptance
    match.facts = ModelFacts(argument=feature.name, known_acceptance=known_acceptance)
    _hold_to_base(match, feature.written, members, suite, base)
    if leading.state == "paired":
        _pair(match, matches, origin if origin and origin.is_accepted and not changes else None)
    elif match.state == "unchanged" and len(matches) < len(members):
        return None  # Git does not show whether that model has changed.
    return match


def _pair(match: BaselineMatch, of_models: Sequence[BaselineMatch], accepted: FeatureOrigin | None) -> None:
    """Pairs the feature, unless it does other work. `accepted` is a version with today's outline."""
    if match.state == "not_comparable" and accepted and all(each.state != "not_comparable" for each in of_models):
        match.reason, match.has_new_outline = None, True
    elif match.state != "unchanged":
        return
    match.state = "paired"
    if any(each.chosen for each in of_models):
        match.standing = "accepted" if accepted and not accepted.is_overtaken else "unproved"


def _hold_to_base(
    match: BaselineMatch, table: FeatureTable, members: Sequence[CaseFacts], suite: Suite, base: Against | None
) -> None:
    """Marks the match `new` or `not_comparable`, unless the revision had a feature that did the same work."""
    obstacles = [f"{each.model} has no baseline to run" for each in members if _lacks_baseline(each)]
    if not (base and base.has_config):
        is_new = any(member.baseline and member.baseline.state == "new" for member in members)
    elif earlier := base.earlier_feature(table):
        is_new = False
        obstacles += _other_work(earlier, table, members, suite, base)
    else:
        is_new = not base.removed_features
        obstacles = [f"it may have taken the place of {each.name}" for each in base.removed_features]
    if is_new:
        match.state = "new"
    elif obstacles:
        _with_obstacles(match, obstacles)


def _with_obstacles(match: BaselineMatch, obstacles: Sequence[str]) -> BaselineMatch:
    match.state, match.reason = "not_comparable", f"Since {match.revision}, {'; '.join(obstacles)}."
    return match


def _lacks_baseline(member: CaseFacts) -> bool:
    return member.baseline is not None and member.baseline.state not in ("paired", "unchanged")


def _changes_since(origin: FeatureOrigin, own: ModelFacts, suite: Suite) -> Iterator[str]:
    """Names the changes of outline. A model or a scenario that has left the configuration may have been renamed."""
    before, after = origin.facts.outline, own.outline
    if before is None or after is None:
        return
    yield from _other_pace(before, after)
    if len(before.models) != len(after.models):
        yield _other_models(before.models, after.models)
        return
    replaced = [old for old, new in zip(before.models, after.models, strict=True) if old != new]
    # Earlier runs can tell a rename from another model, and an acceptance cannot.
    if any(origin.is_accepted or plain_name(name) in suite.config.names for name in replaced):
        yield _other_models(before.models, after.models)
        return
    for name, old, new in zip(after.models, before.scenarios, after.scenarios, strict=True):
        model = next(model for model in suite.models if model.name == name)
        if old != new and old in [each.name for each in suite.scenarios.listed(model.entry, model.runtime)]:
            yield f"{name} went from {old} to {new}"


def _other_pace(before: Outline | FeatureTable, after: Outline | FeatureTable) -> Iterator[str]:
    for key in ("secs", "fps"):
        old, new = getattr(before, key), getattr(after, key)
        if old != new:
            yield f"`{key}` went from {shown_setting(old)} to {shown_setting(new)}"


def _other_models(before: Sequence[str], after: Sequence[str]) -> str:
    return f"`models` went from {', '.join(before)} to {', '.join(after)}"


def _other_work(
    earlier: FeatureTable, table: FeatureTable, members: Sequence[CaseFacts], suite: Suite, base: Against
) -> Iterator[str]:
    yield from _other_pace(earlier, table)
    former_names = [(member.baseline and member.baseline.model) or member.model for member in members]
    if former_names != earlier.models:
        yield _other_models(earlier.models, table.models)
        return
    for name, member in zip(former_names, members, strict=True):
        if suite.request.scenarios or not (member.runtime and member.baseline and member.baseline.scenario):
            continue
        entry = base.config.entry_named(name)
        with base.naming_revision():
            scenario = scenario_in(earlier, name, scenarios_of(base.config).listed(entry, member.runtime))
        # A model that listed none ran under the default, which follows today's runtime.
        compared = member.baseline.scenario if entry.table.scenarios else member.scenario
        if scenario.name != compared:
            yield f"{member.model} went from {scenario.name} to {member.scenario}"
