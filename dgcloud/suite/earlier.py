"""The configuration and its models as they were at a git revision."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic.fields import FieldInfo

from dgcloud.errors import UsageError
from dgcloud.schema.marks import MODEL_FILE, Mark, with_paths
from dgcloud.schema.plan import Scenario
from dgcloud.suite.config.paths import config_path
from dgcloud.suite.config.places import ConfigText
from dgcloud.suite.config.reading import Config, Entry, config_from
from dgcloud.suite.loading import model_of
from dgcloud.suite.model import Model
from dgcloud.suite.models.libraries import chosen_library
from dgcloud.suite.models.revisions import Revision
from dgcloud.suite.request import SuiteRequest


@dataclass
class EarlierModel:
    model: Model
    """Its paths lead to the revision's files: copies, or the working tree's own where those are the same."""
    copied: list[Path] = field(default_factory=list)
    """The paths, as the configuration has them, that now lead to copies."""
    not_in_git: list[Path] = field(default_factory=list)
    """Those that the revision lacks, and that still lead to the working tree."""


def config_at(revision: Revision, request: SuiteRequest) -> Config | None:
    """Reads the revision's configuration, if it has one. Its paths are those of the working tree."""
    path = config_path(request.config, request.cwd)
    copy = revision.file(path)
    if copy is None and path.exists() and (earlier := revision.earlier_path(path)):
        path, copy = earlier, revision.file(earlier)
    if copy is None:
        return None

    def beside() -> Config:
        return config_at(revision, replace(request, config=None)) or Config.empty()

    config = config_from(replace(ConfigText.read(copy), path=path), beside)
    revision.add_remotes(config.remotes, request.fetcher)
    return config


def model_at(
    entry: Entry,
    config: Config,
    request: SuiteRequest,
    scenarios: list[Scenario] | None,
    revision: Revision,
    marks: Collection[Mark],
) -> EarlierModel:
    """Does as `model_of`, for an entry of the revision's `config`. `marks` say which files are taken from there."""
    file = entry.table.file
    model = model_of(entry.with_keys(file=revision.model(file) or file), config, request, scenarios)
    return with_files_at(model.with_keys(file=file), revision, marks)


def with_files_at(model: Model, revision: Revision, marks: Collection[Mark]) -> EarlierModel:
    """Leads the model's paths that have one of `marks`, and its library's, to the revision's files."""
    earlier = EarlierModel(model)

    def noted(path: Path, found: Path | None) -> Path:
        if found is None:
            earlier.not_in_git.append(path)
        elif found != path:
            earlier.copied.append(path)
        return found or path

    def at_revision(path: Path, field: FieldInfo) -> Path:
        return noted(path, revision.model(path) if MODEL_FILE in field.metadata else revision.data(path))

    def library_at_revision(path: Path, field: FieldInfo) -> Path:
        return noted(path, library_file_at(revision, path))

    table = with_paths(model.table, marks, at_revision)
    library = chosen_library(model.runtime, with_paths(model.library.settings, marks, library_at_revision))
    earlier.model = replace(model.with_table(table), library=library)
    return earlier


def library_file_at(revision: Revision, path: Path) -> Path | None:
    """Does as `Revision.data`, for what may have been built in a clone of the runtime, which has other branches."""
    try:
        revision.commit(path)
    except UsageError:
        return None
    return revision.data(path)
