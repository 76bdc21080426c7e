"""`--changed-only`: leaves out the cases that git shows to be as they were at the revision.

No model is run to find out. So any difference in a fingerprint counts, even one that a plan would show to be idle.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dgcloud.errors import DgcloudError, UsageError
from dgcloud.progress import Progress
from dgcloud.schema.cells import CellKey
from dgcloud.schema.marks import CHECK, JUDGING, MEASURING, WORK, mark_of
from dgcloud.schema.results import LeftOut
from dgcloud.schema.summary import covers
from dgcloud.schema.sweeps import plain_name
from dgcloud.scratch import scratch_folder
from dgcloud.store.pin import pin_paths, read_pin
from dgcloud.store.project import Project
from dgcloud.store.runs import Store
from dgcloud.suite.config.paths import shown
from dgcloud.suite.config.reading import Config
from dgcloud.suite.config.tables import ConfigFile
from dgcloud.suite.earlier import config_at, with_files_at
from dgcloud.suite.features.choosing import Feature
from dgcloud.suite.fingerprint import are_alike, scenario_digest
from dgcloud.suite.loading import load_suite
from dgcloud.suite.model import Model
from dgcloud.suite.models.commits import NotInGit
from dgcloud.suite.models.revisions import Revision
from dgcloud.suite.suite import Suite


def without_unchanged(suite: Suite, device_sets: Sequence[str], progress: Progress) -> Suite:
    ref = suite.request.against
    if ref is None:
        raise UsageError("--changed-only needs a revision to compare with.", "Add one, as in --against origin/main.")
    with scratch_folder() as scratch:
        revision = Revision(ref, scratch, from_merge_base=True)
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


def _project(suite: Suite) -> Project:
    return Project.of(Store.at(suite.request.cwd), suite.config.path)


def _suite_at(revision: Revision, suite: Suite) -> Suite:
    """What the same flags choose from the revision's configuration. Its paths lead to today's files."""
    config = config_at(revision, suite.request) or Config.empty()
    if not suite.request.models:  # The others' files may be gone.
        files = {model.table.file for model in suite.models}
        config = replace(config, entries=[entry for entry in config.entries if entry.table.file in files])
    features = {table.name: table.models for table in suite.config.tables.features}
    names: list[Path | str] = []
    for argument in suite.request.models:
        names += map(plain_name, features[str(argument)]) if str(argument) in features else [argument]
    # Its features may need models that were left out. `_suite_change` compares their tables.
    return load_suite(replace(suite.request, loaded=config, filter=None, models=names, with_features=False))


def _suite_change(earlier: Suite, suite: Suite, device_sets: Sequence[str], revision: Revision) -> str | None:
    """What may alter every case's figures or verdict."""
    before, after = earlier.config, suite.config
    for table, field in ConfigFile.model_fields.items():
        is_compared_apart = mark_of(field) is WORK or table == "devices"  # Case by case, or for the sets in use.
        if not is_compared_apart and getattr(before.tables, table) != getattr(after.tables, table):
            return f"[{table}] changed since {revision.ref}"
    for name in device_sets:
        earlier_set, device_set = before.device_set(name), after.device_set(name)
        if earlier_set != device_set or earlier_set.set_gate() != device_set.set_gate():
            return f"[devices.{name}] changed since {revision.ref}"
    for pin in pin_paths(_project(suite)):
        if not revision.holds_text(pin):
            return f"{pin.name} changed since {revision.ref}"
    arrays = suite.request.arrays
    if arrays.inputs or arrays.outputs or arrays.dataset:
        return "no revision holds the arrays that were passed"
    return None


def _lost_case(suite: Suite, device_sets: Sequence[str]) -> str | None:
    """Finds a pinned case that the suite lacks. Only a whole run reports it. Else a new name would escape the pin."""
    if suite.request.narrows:
        return None
    cases = {(model.name, scenario.name) for model in suite.models for scenario in model.scenarios}
    cases |= {(feature.name, feature.scenario) for feature in suite.features}
    for acceptance in read_pin(_project(suite)).acceptances:
        if covers("+".join(device_sets), acceptance.device_set, share_a_cell=False):
            for pinned in acceptance.cells:
                if (pinned.model, pinned.scenario) not in cases:
                    return f"{pinned.case} is pinned, and has left the suite"
    return None


class _Comparison:
    def __init__(self, earlier: Suite, revision: Revision) -> None:
        self._earlier = {model.name: model for model in earlier.models}
        self._has_scenario_flags = bool(earlier.request.scenarios)
        self._revision = revision
        self._changes: dict[str, str | None] = {}
        self.ref = revision.ref

    def model_change(self, model: Model) -> str | None:
        """What may alter it under every scenario."""
        before = self._earlier.get(model.name)
        if before is None:
            return f"it is new since {self.ref}"
        if model.plain_name not in self._changes:  # The sizes of a sweep differ in nothing else.
            try:
                self._changes[model.plain_name] = self._change(before, model)
            except NotInGit:
                raise
            except (DgcloudError, OSError):  # Planning says what is wrong.
                return "its files cannot all be read"
        return self._changes[model.plain_name]

    def changed_scenarios(self, model: Model) -> list[str]:
        before = {scenario.name: scenario_digest(scenario) for scenario in self._earlier[model.name].scenarios}
        return [scenario.name for scenario in model.scenarios if before.get(scenario.name) != scenario_digest(scenario)]

    def is_reordered(self, feature: Feature) -> bool:
        """Whether another scenario has come first in a model's list, which is the one that the feature runs."""
        if feature.written is None or self._has_scenario_flags:
            return False
        for name, scenario in feature.members:
            if name not in feature.written.scenarios and self._earlier[name].scenarios[0].name != scenario:
                return True
        return False

    def _change(self, before: Model, model: Model) -> str | None:
        if not self._revision.holds_model(model.table.file):  # Asked first, so that no model is copied to find out.
            return f"{shown(model.table.file)} or a file beside it changed since {self.ref}"
        earlier = with_files_at(before, self._revision, (WORK, CHECK))
        if earlier.not_in_git:
            return f"{shown(earlier.not_in_git[0])} is not in git at {self.ref}"
        if not all(are_alike(earlier.model, model, mark) for mark in (WORK, CHECK)):
            what = shown(earlier.copied[0]) if earlier.copied else "its settings or its library"
            return f"{what} changed since {self.ref}"
        if before.table.devices != model.table.devices:
            return f"its device sets changed since {self.ref}"
        has_same_keys = before.table.gate.model_fields_set == model.table.gate.model_fields_set
        if not (has_same_keys and all(are_alike(before, model, mark) for mark in (JUDGING, MEASURING))):
            return f"its settings changed since {self.ref}"
        return None


def _changed_cases(suite: Suite, comparison: _Comparison, progress: Progress) -> set[tuple[str, str]]:
    cases = set()
    notices: list[str] = []
    for model in suite.models:
        if change := comparison.model_change(model):
            notices.append(f"Measuring {model.name}: {change}.")
            cases |= {(model.name, scenario.name) for scenario in model.scenarios}
            continue
        for scenario in comparison.changed_scenarios(model):
            case = CellKey(model.name, scenario, None).case
            notices.append(f"Measuring {case}: its scenario changed since {comparison.ref}.")
            cases.add((model.name, scenario))
    for notice in notices:
        progress.notice(notice)
    return cases


def _narrowed(suite: Suite, comparison: _Comparison, progress: Progress) -> Suite:
    """Keeps the changed cases, and each feature that has one, with its other models."""
    cases = _changed_cases(suite, comparison, progress)
    features = [each for each in suite.features if not cases.isdisjoint(each.members) or comparison.is_reordered(each)]
    cases |= {member for feature in features for member in feature.members}
    kept: list[Model] = []
    absent = []
    for model in suite.models:
        absent += [(model.name, each.name) for each in model.scenarios if (model.name, each.name) not in cases]
        if scenarios := [each for each in model.scenarios if (model.name, each.name) in cases]:
            kept.append(replace(model, scenarios=scenarios))
    absent += [(feature.name, feature.scenario) for feature in suite.features if feature not in features]
    left_out = LeftOut(revision=comparison.ref, cases=[CellKey(*names, None).case for names in absent])
    return replace(suite, models=kept, features=features, left_out=left_out if absent else None)
