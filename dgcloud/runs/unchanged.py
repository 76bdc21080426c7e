"""`--changed-only`: leaves out the cases that git shows to be as they were at the revision.

No model is run or copied to find out. So any difference counts, even one that a plan would show to be idle.
"""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from pydantic import BaseModel

from dgcloud.errors import UsageError
from dgcloud.progress import Progress
from dgcloud.schema.cells import CellKey
from dgcloud.schema.results import LeftOut
from dgcloud.schema.summary import covers
from dgcloud.store.pin import pin_path, read_pin
from dgcloud.store.runs import Store
from dgcloud.suite.against import config_at
from dgcloud.suite.config.paths import shown
from dgcloud.suite.config.reading import Config
from dgcloud.suite.config.tables import ConfigFile
from dgcloud.suite.data.tensor_files import expand
from dgcloud.suite.generation.facts import GENAI_CONFIG
from dgcloud.suite.loading import Model, Suite, load_suite
from dgcloud.suite.models.inspection import files_of
from dgcloud.suite.models.revisions import NotInGit, Revision

# Compared case by case, or for the device sets in use. Every other table concerns the whole suite.
_NARROW_TABLES = {"models", "scenarios", "runtimes", "devices", "seed", "timing"}
# They say which cases there are, and alter none.
_LISTING_KEYS = {"name", "scenarios", "sweep"}


def without_unchanged(suite: Suite, device_sets: Sequence[str], progress: Progress) -> Suite:
    ref = suite.request.against
    if ref is None:
        raise UsageError("--changed-only needs a revision to compare with.", "Add one, as in --against origin/main.")
    with tempfile.TemporaryDirectory(prefix="dgcloud-") as scratch:
        revision = Revision(ref, Path(scratch))
        try:
            earlier = _suite_at(revision, suite)
            change = _suite_change(earlier, suite, device_sets, revision)
        except NotInGit:
            raise
        except UsageError:
            change = f"{ref} lacks these models, scenarios or device sets, or they cannot be read there"
        if change := change or _lost_case(suite, device_sets):
            progress.notice(f"--changed-only leaves nothing out: {change}.")
            return suite
        return _narrowed(suite, _Comparison(earlier, revision), progress)


def _suite_at(revision: Revision, suite: Suite) -> Suite:
    """What the same flags choose from the revision's configuration. Its paths lead to today's files."""
    config = config_at(revision, suite.request) or Config.empty()
    if not suite.request.models:  # The others' files may be gone.
        files = {model.table.file for model in suite.models}
        config = replace(config, entries=[entry for entry in config.entries if entry.table.file in files])
    return load_suite(replace(suite.request, loaded=config, filter=None))


def _suite_change(earlier: Suite, suite: Suite, device_sets: Sequence[str], revision: Revision) -> str | None:
    """What may alter every case's figures or verdict."""
    before, after = earlier.config, suite.config
    for table in ConfigFile.model_fields:
        if table not in _NARROW_TABLES and getattr(before.tables, table) != getattr(after.tables, table):
            return f"[{table}] is not as at {revision.ref}"
    for name in device_sets:
        if before.device_set(name) != after.device_set(name):
            return f"[devices.{name}] is not as at {revision.ref}"
    pin = pin_path(Store.at(suite.request.cwd))
    if _lines(revision.file(pin)) != _lines(pin):
        return f"{pin.name} is not as at {revision.ref}"
    arrays = suite.request.arrays
    if arrays.inputs or arrays.outputs or arrays.dataset:
        return "no revision holds the arrays that were passed"
    return None


def _lost_case(suite: Suite, device_sets: Sequence[str]) -> str | None:
    """Only a whole run is blamed for a pinned case that it lacks. Else a new name would escape the pin."""
    if suite.request.narrows:
        return None
    cases = {(model.name, scenario.name) for model in suite.models for scenario in model.scenarios}
    for acceptance in read_pin(Store.at(suite.request.cwd)).acceptances:
        if covers("+".join(device_sets), acceptance.device_set, share_a_cell=False):
            for pinned in acceptance.cells:
                if (pinned.model, pinned.scenario) not in cases:
                    return f"{pinned.case} is pinned, and has left the suite"
    return None


def _lines(path: Path | None) -> list[bytes] | None:
    """git may have changed the line ends."""
    return path.read_bytes().splitlines() if path and path.is_file() else None


class _Comparison:
    def __init__(self, earlier: Suite, revision: Revision) -> None:
        self._earlier = {model.name: model for model in earlier.models}
        self._revision = revision
        self._is_same = cache(self._compare)  # The sizes of a sweep share their files.
        self.ref = revision.ref

    def model_change(self, model: Model) -> str | None:
        """What may alter it under every scenario."""
        before = self._earlier.get(model.name)
        if before is None:
            return f"it is new since {self.ref}"
        if _written(before) != _written(model):
            return f"its settings are not as at {self.ref}"
        if before.library.settings != model.library.settings:
            return f"[runtimes.{model.runtime}] is not as at {self.ref}"
        try:
            changed = next((path for path in _files_read_for(model) if not self._is_same(path)), None)
        except (UsageError, OSError):  # Planning says what is wrong.
            return "its files cannot all be read"
        return f"{shown(changed)} is not as git has it at {self.ref}" if changed else None

    def changed_scenarios(self, model: Model) -> list[str]:
        before = self._earlier[model.name].scenarios
        return [scenario.name for scenario in model.scenarios if scenario not in before]

    def _compare(self, path: Path) -> bool:
        if path.name == GENAI_CONFIG and not path.exists():
            return self._revision.object_ids([path]) == [None]
        return self._revision.holds(path, expand(path, shown(path)))


def _narrowed(suite: Suite, comparison: _Comparison, progress: Progress) -> Suite:
    kept: list[Model] = []
    left_out: list[str] = []
    notices: list[str] = []
    for model in suite.models:
        if change := comparison.model_change(model):
            notices.append(f"{model.name} is measured: {change}.")
            kept.append(model)
            continue
        changed = comparison.changed_scenarios(model)
        for scenario in model.scenarios:
            case = CellKey(model.name, scenario.name, None).case
            if scenario.name in changed:
                notices.append(f"{case} is measured: its scenario is not as at {comparison.ref}.")
            else:
                left_out.append(case)
        if changed:
            kept.append(replace(model, scenarios=[each for each in model.scenarios if each.name in changed]))
    for notice in notices:
        progress.notice(notice)
    return replace(suite, models=kept, left_out=LeftOut(revision=comparison.ref, cases=left_out) if left_out else None)


def _written(model: Model) -> str:
    """As text, because the order of inputs matters, and so does 1 against 1.0, or a default that is spelled out."""
    return repr(model.table.model_dump(exclude=_LISTING_KEYS, exclude_unset=True))


def _files_read_for(model: Model) -> Iterator[Path]:
    """Each is a file, a folder or a pattern."""
    yield from _paths_in(model.table)
    yield from _paths_in(model.library.settings)
    yield model.table.file.with_name(GENAI_CONFIG)
    companions = files_of(model).companions
    yield from companions.values()
    if companions and model.format == "executorch":  # The others decide which file its weights come from.
        yield model.table.file.with_name("*.ptd")


def _paths_in(value: object) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, BaseModel):
        yield from _paths_in(dict(value))
    elif isinstance(value, dict):
        yield from _paths_in(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _paths_in(item)
