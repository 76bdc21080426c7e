"""How a feature stands to its earlier version, which follows from how its models stand to theirs."""

from collections.abc import Iterator, Sequence

from dgcloud.schema.contrast import BaselineMatch, ModelFacts
from dgcloud.schema.planned import CaseFacts
from dgcloud.schema.work import shown_setting
from dgcloud.suite.against import Against
from dgcloud.suite.config.scenarios import scenarios_of
from dgcloud.suite.config.tables import FeatureTable
from dgcloud.suite.features.choosing import Feature, scenario_in
from dgcloud.suite.suite import Suite


def feature_match(
    feature: Feature, members: Sequence[CaseFacts], suite: Suite, base: Against | None
) -> BaselineMatch | None:
    """None where earlier runs judge it."""
    matches = [member.baseline for member in members if member.baseline]
    leading = next((each for each in matches if each.state == "paired"), matches[0] if matches else None)
    if leading is None:
        return None
    match = BaselineMatch(revision=leading.revision, state="unchanged", chosen=leading.chosen)
    match.library_not_in_git = any(each.library_not_in_git for each in matches)
    if feature.written is None:
        match.state, match.reason = leading.state, leading.reason
        match.facts = leading.facts and ModelFacts(**leading.facts.model_dump(include={"argument", "known_acceptance"}))
        return match

    match.facts = ModelFacts(argument=feature.name, known_acceptance=suite.base_acceptances.get(feature.name))
    match.by_todays_table = base is None and leading.chosen
    obstacles = [f"{each.model} has no baseline to run" for each in members if _lacks_baseline(each)]
    if base and base.has_config:
        earlier = base.earlier_feature(feature.written)
        if earlier is None and base.removed_features:
            removed = ", ".join(f"'{table.name}'" for table in base.removed_features)
            match.state = "not_comparable"
            match.reason = f"It was added and {removed} removed since {base.ref}, so its baseline is unknown."
            return match
        if earlier is None:
            match.state = "new"
            return match
        obstacles += _other_work(earlier, feature.written, members, suite, base)
    elif any(each.state == "new" for each in matches):
        match.state = "new"
        return match

    if obstacles:
        match.state, match.reason = "not_comparable", f"It does other work, as {'; '.join(obstacles)}."
    elif leading.state == "paired":
        match.state = "paired"
    elif len(matches) < len(members):  # Git does not show whether that model has changed.
        return None
    return match


def _lacks_baseline(member: CaseFacts) -> bool:
    return member.baseline is not None and member.baseline.state not in ("paired", "unchanged")


def _other_work(
    earlier: FeatureTable, table: FeatureTable, members: Sequence[CaseFacts], suite: Suite, base: Against
) -> Iterator[str]:
    for key in ("secs", "fps"):
        before, after = getattr(earlier, key), getattr(table, key)
        if before != after:
            yield f"`{key}` went from {shown_setting(before)} to {shown_setting(after)}"
    former_names = [(member.baseline and member.baseline.model) or member.model for member in members]
    if former_names != earlier.models:
        yield f"its models were {', '.join(earlier.models)}"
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
            yield f"{member.model} ran under {scenario.name}"
