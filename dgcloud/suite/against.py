"""`--against`: each model's baseline, as the revision's own configuration describes it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from dgcloud.errors import UsageError
from dgcloud.hashing import sha256_of
from dgcloud.progress import Progress
from dgcloud.schema.marks import CHECK, WORK
from dgcloud.schema.plan import Scenario
from dgcloud.schema.sweeps import sized_name
from dgcloud.suite import sweeps
from dgcloud.suite.addresses.address import is_fetched
from dgcloud.suite.config.paths import shown
from dgcloud.suite.config.reading import Entry
from dgcloud.suite.config.scenarios import obstacle, scenarios_of
from dgcloud.suite.config.tables import FeatureTable
from dgcloud.suite.data.tensor_files import expand
from dgcloud.suite.earlier import config_at, library_file_at, model_at
from dgcloud.suite.identity import known_fingerprint
from dgcloud.suite.matching import match
from dgcloud.suite.model import Counterpart, Model
from dgcloud.suite.models.commits import NotInGit
from dgcloud.suite.models.revisions import Revision
from dgcloud.suite.suite import Suite

BY_HAND = "Compare them with --baseline FILE, or make the changes one at a time."


class Against:
    def __init__(self, suite: Suite, revision: Revision, progress: Progress, *, with_checks: bool = False) -> None:
        """`with_checks` takes golden outputs and labels from the revision too, for a model that is itself checked."""
        self._suite, self._revision, self._progress = suite, revision, progress
        self._marks = (WORK, CHECK) if with_checks else (WORK,)
        self.ref = revision.ref
        with self.naming_revision():
            earlier = config_at(revision, suite.request)
        self.config = earlier or suite.config
        """Today's, where the revision has none."""
        self._listed_models = bool(earlier and earlier.entries)
        self.has_config = earlier is not None
        self._earlier_ids = {id(entry) for entry in earlier.entries} if earlier else set()
        keys = [_name, self._content, _whole_table, _path]
        self._matching = match(self.config.entries, suite.config.entries, keys)
        feature_keys = [_name, _whole_feature, _members]
        self._features = match(self.config.tables.features, suite.config.tables.features, feature_keys)

    def _content(self, entry: Entry) -> object:
        """Stands for an entry's file, where a name has gone: a renamed model is known by its content."""
        file = entry.table.file
        if remote := entry.remotes.get(file):  # It need not be fetched to be known.
            return (remote.source.sha256, remote.member) if remote.member else remote.source.sha256
        if id(entry) in self._earlier_ids:
            with self.naming_revision():
                file = self._revision.model(file) or file
        return sha256_of(file) if file.is_file() else id(entry)

    @property
    def removed_entries(self) -> list[Entry]:
        return self._matching.removed

    def earlier_entry(self, entry: Entry) -> Entry | None:
        """The revision's entry for one of today's."""
        place = self._place_of(entry)
        return self._removed_entry_for(entry) if place is None else self._matching.earlier.get(place)

    @property
    def removed_features(self) -> list[FeatureTable]:
        return self._features.removed

    def earlier_feature(self, table: FeatureTable) -> FeatureTable | None:
        """The revision's table for one of today's."""
        names = [each.name for each in self._suite.config.tables.features]
        return self._features.earlier.get(names.index(table.name))

    def model_with_checks(self, entry: Entry) -> Model:
        """One of the revision's entries, with its golden outputs and labels too."""
        return model_at(entry, self.config, self._suite.request, [], self._revision, (WORK, CHECK)).model

    def fingerprint_of(self, entry: Entry) -> str | None:
        """That of one of the revision's entries."""
        return known_fingerprint(entry, self.config, self._revision)

    def has_changed(self, path: Path, today: Path | None = None) -> bool:
        """Whether the revision's file, folder or pattern differs from what `today` holds, by default the same path."""
        today = today or path
        if is_fetched(path) and path == today:
            return False
        with self.naming_revision():
            then = self._revision.data(path) or path
        return then != today and _contents(then) != _contents(today)

    def removed_scenarios(self, earlier: Entry, entry: Entry) -> list[Scenario]:
        """Those of the revision's entry that today's has no counterpart for."""
        if earlier.table.scenarios is None and entry.table.scenarios is None:
            return []
        runtimes = {model.plain_name: model.runtime for model in self._suite.models}
        runtime = runtimes.get(entry.name, "onnx")  # It decides only the default scenario.
        with self.naming_revision():
            listed = scenarios_of(self.config).listed(earlier, runtime)
        today = self._suite.scenarios.listed(entry, runtime)
        return match(listed, today, [_name, Scenario.settings]).removed

    def _place_of(self, entry: Entry) -> int | None:
        entries = self._suite.config.entries
        return next((place for place, listed in enumerate(entries) if listed.place == entry.place), None)

    def require_libraries_in_use(self) -> None:
        """Refuses a change to a library that no model runs on.

        A bump of TFLite would otherwise pass on a model that runs on LiteRT by default.
        """
        before, after = self.config.runtimes, self._suite.config.runtimes
        in_use = {*self._suite.runtimes, *(entry.table.runtime for entry in self._suite.config.entries)}
        for runtime in after.keys() - in_use:
            for model in self._suite.models:
                is_by_default = runtime in model.format.readers and model.table.runtime is None
                if is_by_default and before.get(runtime) != after[runtime]:
                    raise UsageError(
                        f"[runtimes.{runtime}] has changed since {self.ref}, but no model would test that: "
                        f"{model.plain_name} runs on {model.runtime} by default.",
                        f'Set runtime = "{runtime}" on it, or else runtime = "{model.runtime}".',
                    )

    @contextmanager
    def naming_revision(self) -> Iterator[None]:
        """Makes errors say that they are about the revision's files.

        An error would otherwise send the user to today's files, where nothing is wrong.
        """
        try:
            yield
        except NotInGit:
            raise
        except UsageError as error:
            cause = self._revision.without_scratch(error.cause)
            where = f"The problem is in the files as they were at {self.ref}. To avoid them, use --baseline FILE."
            remedy = f"{error.remedy or ''}\n{where}"
            raise UsageError(f"At {self.ref}: {cause}", remedy.strip()) from error

    def counterpart(self, model: Model) -> Counterpart:
        place, entry = self._place_of(model.entry), self.earlier_entry(model.entry)
        if entry is None and place is not None and self._matching.removed:
            removed = ", ".join(f"'{entry.name}'" for entry in self._matching.removed)
            reason = (
                f"'{model.plain_name}' was added and {removed} removed since {self.ref}, so its baseline is unknown."
            )
            return self._blocked(model, f"{reason} Keep a model's `name` when its file moves. {BY_HAND}")
        is_new = entry is None
        if is_new and place is None and is_fetched(model.table.file):
            raise NotInGit(
                f"--against: only the command line names {shown(model.table.file)}, so no revision holds it.",
                "Put its address in dgcloud.toml, or name its baseline with --baseline ADDRESS.",
            )
        if is_new and place is not None and self._listed_models:
            return self._new(model, f"{self.ref} does not list it")
        entry = entry or replace(model.entry, name=model.plain_name)
        if entry.serves_any_file and self._suite.request.models:
            entry = entry.with_keys(file=model.table.file)

        file = entry.table.file if self._has_model(entry.table.file, model.table.file) else None
        if file is None and not self._listed_models and (deleted := self._revision.deleted_like(model.table.file)):
            # With no list of models at the revision, its files are the list.
            if len(deleted) > 1 or self._new_files(model.table.file.suffix) > 1:
                names = ", ".join(map(shown, deleted))
                return self._blocked(model, f"It is new since {self.ref}, and may replace {names}. {BY_HAND}")
            file = deleted[0] if self._has_model(deleted[0], model.table.file) else None
        if file is None and _path(entry) != _path(model.entry):
            return self._blocked(
                model, f"Its baseline, {shown(entry.table.file)}, is not in git at {self.ref}. {BY_HAND}"
            )
        if file is None and self._listed_models and not is_new:
            path = shown(model.table.file)
            self._progress.notice(f"{model.plain_name} is compared with earlier runs: git lacks {path} at {self.ref}.")
            return Counterpart(self.ref, is_untracked=True)
        if file is None:
            return self._new(model, f"{shown(model.table.file)} is new since {self.ref}")
        baseline = self._model_at(entry.with_keys(file=file))
        try:
            baseline, may_not_fit = self._at_sizes_of(model, baseline)
        except UsageError as error:
            return self._blocked(model, error.cause)
        counterpart = Counterpart(self.ref, baseline, naming_origin=self.naming_revision, may_not_fit=may_not_fit)
        counterpart = replace(counterpart, library_not_in_git=self._lacks_library(baseline))
        counterpart = replace(counterpart, labels_not_in_git=self._lacks_labels(entry))
        self._match_scenarios(counterpart, baseline, model, is_new=is_new)
        return counterpart

    def _lacks_library(self, baseline: Model) -> bool:
        settings = self.config.runtimes.get(baseline.runtime)
        files = [settings.aar, settings.archive, *settings.libraries] if settings else []
        return any(library_file_at(self._revision, file) is None for file in files if file)

    def _lacks_labels(self, earlier: Entry) -> bool:
        """Samples count too, because their names, folders or order say which label is whose."""
        dataset = earlier.table.dataset
        files = [dataset.labels, *(given.file for given in dataset.inputs.values())] if dataset else []
        with self.naming_revision():
            return any(self._revision.data(file) is None for file in files if file)

    def _model_at(self, entry: Entry) -> Model:
        with self.naming_revision():
            # Scenarios are matched apart, because the revision may not know one that a flag names.
            earlier = model_at(entry, self.config, self._suite.request, [], self._revision, self._marks)
        for path in earlier.not_in_git:
            self._progress.notice(f"{shown(path)} is not in git at {self.ref}, so the baseline uses today's file.")
        return earlier.model

    def _at_sizes_of(self, model: Model, baseline: Model) -> tuple[Model, bool]:
        """Gives the baseline the model's sweep sizes.

        Today's sizes hold for both sides. Also says whether they are other than those that the revision listed.
        """
        listed = baseline.table.sweep
        # Another name with the very same sizes is a dimension that the export has renamed.
        alike = [name for name in listed if name in model.sizes or listed[name] in model.table.sweep.values()]
        sizes = model.sizes if model.table.generate else sweeps.renamed_sizes(alike, model.sizes)
        if swept_no_longer := listed.keys() - sizes.keys():
            baseline = baseline.with_table(sweeps.sized_like(baseline.table, model.table, swept_no_longer))
        was_listed = listed.keys() == sizes.keys() and all(size in listed[name] for name, size in sizes.items())
        with self.naming_revision():
            return baseline.at(sizes).named(sized_name(baseline.name, model.sizes)), not was_listed

    def _removed_entry_for(self, unlisted: Entry) -> Entry | None:
        """Finds the removed entry for a file that only the command line names."""
        return next((entry for entry in self._matching.removed if _path(entry) == _path(unlisted)), None)

    def _new_files(self, suffix: str) -> int:
        files = {model.table.file for model in self._suite.models if model.table.file.suffix == suffix}
        return sum(self._revision.object_ids([file]) == [None] for file in files)

    def _has_model(self, path: Path, candidate: Path) -> bool:
        """Whether the revision has the file. One that git ignores is taken as it is now, unless it is the candidate."""
        with self.naming_revision():
            if self._revision.model(path):
                return True
        if not self._revision.ignores(path):
            return False
        if not path.samefile(candidate):
            return True
        raise NotInGit(
            f"--against: git ignores {shown(path)}, so no revision holds it.",
            "Name its baseline with --baseline FILE, or with `baseline` in dgcloud.toml.",
        )

    def _match_scenarios(self, counterpart: Counterpart, baseline: Model, model: Model, *, is_new: bool) -> None:
        earlier = scenarios_of(self.config)
        today = self._suite.scenarios.listed(model.entry, model.runtime)
        with self.naming_revision():
            listed = today if is_new else earlier.listed(baseline.entry, baseline.runtime)
        matching = match(listed, today, [_name, Scenario.settings])
        by_name = {today[place].name: scenario for place, scenario in matching.earlier.items()}
        for scenario in model.scenarios:
            before = by_name.get(scenario.name)
            if self._suite.request.scenarios:
                before = earlier.named(scenario.name) or before
            if before is None and matching.removed and scenario in today:
                removed = ", ".join(scenario.name for scenario in matching.removed)
                counterpart.obstacles[scenario.name] = (
                    f"The scenario {scenario.name} was added and {removed} removed since {self.ref}, "
                    "so its baseline is unknown. Change one scenario at a time, or choose one with --scenario."
                )
                continue
            before = before or scenario
            if not obstacle(baseline.runtime, before, baseline.library.settings):
                counterpart.scenarios[scenario.name] = before

    def _new(self, model: Model, why: str) -> Counterpart:
        self._progress.notice(f"{model.plain_name} has no baseline: {why}.")
        return Counterpart(self.ref)

    def _blocked(self, model: Model, reason: str) -> Counterpart:
        return Counterpart(self.ref, obstacles={scenario.name: reason for scenario in model.scenarios})


def _contents(path: Path) -> list[str] | None:
    try:
        return [sha256_of(file) for file in expand(path, shown(path))]
    except (UsageError, OSError):
        return None


def _name(item: Entry | Scenario | FeatureTable) -> str:
    return item.name


def _path(entry: Entry) -> str:
    file = entry.table.file
    return shown(file) if is_fetched(file) else os.path.normpath(file)


def _whole_table(entry: Entry) -> object:
    """Tells apart several renamed entries of one file."""
    return entry.table.model_dump(exclude={"name"})


def _whole_feature(table: FeatureTable) -> object:
    return table.model_dump(exclude={"name"})


def _members(table: FeatureTable) -> object:
    return table.models
