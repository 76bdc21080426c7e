"""A model as an acceptance knows it: by what names it on a command line, and by one fingerprint."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.suite.config.reading import Config, Entry, load_config
from dgcloud.suite.fingerprint import version_digest
from dgcloud.suite.loading import SuiteRequest, chosen_entries
from dgcloud.suite.models.revisions import Revision


def argument_for(entry: Entry, config: Config, cwd: Path) -> str:
    """Its name in the configuration, or else its file."""
    if any(listed.name == entry.name and listed.table.file == entry.table.file for listed in config.entries):
        return entry.name
    if entry.table.file.anchor != cwd.absolute().anchor:
        return str(entry.table.file)
    return Path(os.path.relpath(entry.table.file, cwd.absolute())).as_posix()


def known_fingerprint(entry: Entry, config: Config, revision: Revision | None = None) -> str | None:
    """None for an entry that cannot be read, or that runs only with flags or arrays in place of its own keys."""
    with contextlib.suppress(UsageError):
        return version_digest(entry, config, revision)
    return None


def named_fingerprints(cwd: Path, models: Sequence[Path], config: Path | None) -> tuple[Path | None, dict[str, str]]:
    """The configuration's path, and the fingerprint of each model that is named, or else of all that it lists."""
    loaded = load_config(config, cwd)
    names = [entry.name for entry in loaded.entries]
    for model in map(str, models):
        if model not in names and not os.path.lexists(cwd / model):
            raise UsageError(f"There is no model or file '{model}'.", did_you_mean(model, names, "Check the path."))
    entries = chosen_entries(loaded, SuiteRequest(cwd=cwd, models=models))
    return loaded.path, {argument_for(entry, loaded, cwd): version_digest(entry, loaded) for entry in entries}
