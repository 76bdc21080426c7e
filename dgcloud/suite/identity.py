"""A model as an acceptance knows it: by what names it on a command line, and by one fingerprint."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from dgcloud.errors import DgcloudError, UsageError, did_you_mean
from dgcloud.progress import Progress
from dgcloud.schema.contrast import ModelFacts
from dgcloud.schema.frames import Outline
from dgcloud.schema.marks import WORK
from dgcloud.suite.addresses.address import is_address, is_fetched
from dgcloud.suite.config.paths import shown
from dgcloud.suite.config.reading import Config, Entry, load_config
from dgcloud.suite.config.tables import FeatureTable
from dgcloud.suite.earlier import config_at
from dgcloud.suite.fingerprint import feature_digest, member_scenarios, version_and_work_digests, version_digest
from dgcloud.suite.loading import chosen_entries, fetch_files
from dgcloud.suite.models.revisions import Revision
from dgcloud.suite.request import SuiteRequest


def argument_for(entry: Entry, config: Config, cwd: Path) -> str:
    """Its name in the configuration, or else its file."""
    if any(listed.name == entry.name and listed.table.file == entry.table.file for listed in config.entries):
        return entry.name
    if is_fetched(entry.table.file):
        return shown(entry.table.file)
    if entry.table.file.anchor != cwd.absolute().anchor:
        return str(entry.table.file)
    return Path(os.path.relpath(entry.table.file, cwd.absolute())).as_posix()


def known_fingerprint(entry: Entry, config: Config, revision: Revision | None = None) -> str | None:
    """Fingerprints an entry.

    None for an entry that cannot be read, or that runs only with flags or arrays in place of its own keys.
    """
    with contextlib.suppress(UsageError):
        return version_digest(entry, config, revision)
    return None


def known_digests(entry: Entry, config: Config) -> tuple[str, str] | tuple[None, None]:
    """Gives `known_fingerprint`, and the part of it that all of the entry's scenarios share."""
    with contextlib.suppress(UsageError):
        return version_and_work_digests(entry, config)
    return None, None


def feature_facts(table: FeatureTable, config: Config) -> ModelFacts:
    scenarios = [scenario.name for scenario in member_scenarios(table, config)]
    outline = Outline(models=table.models, scenarios=scenarios, secs=table.secs, fps=table.fps)
    return ModelFacts(argument=table.name, fingerprint=feature_digest(table, config), outline=outline)


def known_feature_facts(table: FeatureTable, config: Config) -> ModelFacts:
    with contextlib.suppress(UsageError):
        return feature_facts(table, config)
    return ModelFacts(argument=table.name)


def _feature_fingerprint_at(revision: Revision, name: str, request: SuiteRequest) -> str | None:
    with contextlib.suppress(DgcloudError):
        config = config_at(revision, request) or Config.empty()
        for table in config.tables.features:
            if table.name == name:
                return feature_digest(table, config, revision)
    return None


def fingerprint_at(revision: Revision, entry: Entry, request: SuiteRequest) -> str | None:
    """Fingerprints the revision's model of this name."""
    with contextlib.suppress(DgcloudError):
        config = config_at(revision, request) or Config.empty()
        earlier = next((each for each in config.entries if each.name == entry.name), entry)
        return known_fingerprint(earlier, config, revision)
    return None


def named_versions(
    cwd: Path,
    models: Sequence[Path | str],
    config: Path | None,
    since: Revision | None,
    progress: Progress | None = None,
) -> tuple[Path | None, list[ModelFacts]]:
    """The configuration's path, and what an acceptance holds of each model or feature that is named.

    With none named, they are those that have changed `since`, or else all that the configuration lists.
    """
    loaded = load_config(config, cwd)
    names = loaded.names
    for model in map(str, models):
        if model not in names and not is_address(model) and not os.path.lexists(cwd / model):
            remedy = loaded.elsewhere or did_you_mean(model, names, "Check the path.")
            raise UsageError(f"There is no model or file '{model}'.", remedy)
    request = SuiteRequest(cwd=cwd, models=models, config=config).showing(progress or Progress())
    entries = chosen_entries(loaded, request)
    tables = [table for table in loaded.tables.features if not models or table.name in map(str, models)]
    members = [loaded.entry_named(name) for table in tables for name in table.models]
    fetch_files([*entries, *members], [WORK], request.fetcher)
    features = [feature_facts(table, loaded) for table in tables]
    if since and not models:
        changed = [each for each in entries if fingerprint_at(since, each, request) != version_digest(each, loaded)]
        changed_features = [
            each for each in features if each.fingerprint != _feature_fingerprint_at(since, each.argument, request)
        ]
        if changed or changed_features:
            entries, features = changed, changed_features
    digests = {argument_for(entry, loaded, cwd): version_digest(entry, loaded) for entry in entries}
    return loaded.path, [ModelFacts(argument=name, fingerprint=digest) for name, digest in digests.items()] + features
