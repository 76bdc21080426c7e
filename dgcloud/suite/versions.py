"""The distinct versions that a suite's models and their configuration had along a line of commits."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dgcloud import disk
from dgcloud.errors import UsageError
from dgcloud.progress import Progress
from dgcloud.schema.bisection import VERSION_MARK
from dgcloud.schema.commits import short_commit
from dgcloud.schema.marks import JUDGING, keys_marked
from dgcloud.schema.plan import Scenario
from dgcloud.schema.purpose import BISECT
from dgcloud.schema.sweeps import sized_name
from dgcloud.suite.against import BY_HAND, Against
from dgcloud.suite.config.tables import ModelTable
from dgcloud.suite.fingerprint import fingerprint, scenario_digest
from dgcloud.suite.model import Counterpart, Model
from dgcloud.suite.models.commits import LoggedCommit
from dgcloud.suite.models.inspection import files_of
from dgcloud.suite.models.revisions import Revision
from dgcloud.suite.models.unpacking import UnpackedRevision, keep_only, without_scratch
from dgcloud.suite.runnable import runnable_part, unrunnable_baselines
from dgcloud.suite.suite import Experiment, Suite


@dataclass(frozen=True, eq=False)
class ModelVersion:
    """One model, as it was from some commit on. Its name says which."""

    model: Model
    counterpart: Counterpart
    """The same model at the first commit."""
    size_bytes: int
    revision: UnpackedRevision
    content: str
    """Stands for what it computes and how it is checked, timed and judged, whichever commit or folder has it."""


@dataclass
class Version:
    commit: LoggedCommit
    """The first that has it."""
    models: list[ModelVersion] = field(default_factory=list)
    """Those that differ from the first commit's."""
    problems: list[str] = field(default_factory=list)
    """Why a model cannot run."""

    @property
    def identity(self) -> object:
        return [each.model.name for each in self.models], bool(self.problems)


class Lineage:
    """Today's suite says which models to follow, and sets [gate] and [timing], as it does for `--against`."""

    def __init__(
        self, suite: Suite, commits: Sequence[LoggedCommit], scratch: Path, progress: Progress, *, for_phones: bool
    ) -> None:
        self._suite, self._scratch, self._for_phones = suite, scratch, for_phones
        self._watched: list[Path] = []
        self._known: dict[object, ModelVersion] = {}
        self._sizes_bytes: dict[Path, int] = {}
        self._first: dict[str, Counterpart] = {}
        self._good_revision = UnpackedRevision(commits[0].hash, scratch)
        self.good = self._read_first(commits[0], progress)
        self.versions: list[Version] = []
        """Oldest first. A version that comes back is not listed again."""
        self.timeline: list[Version] = []
        """As `versions`, with those that come back. The good one then has no models."""
        ids = self._ids_at(commits[0])
        for commit in commits[1:]:
            if self._ids_at(commit) == ids:
                continue
            version = self._read(commit)
            ids = self._ids_at(commit)  # Again, because reading it may have added to the files that are watched.
            self.timeline.append(version)
            if self._is_new(version):
                self.versions.append(version)

    def suite_of(self, chosen: Sequence[ModelVersion]) -> Suite:
        """Unpacks these versions and the good one, in place of any others."""
        revisions = {self._good_revision, *(each.revision for each in chosen)}
        keep_only(revisions, self._scratch)
        for revision in revisions - {self._good_revision}:
            revision.copy_again()
        references = [
            (each.model.name, scenario.name)
            for each in chosen
            if each in self.good.models
            for scenario in each.model.scenarios
        ]
        experiment = Experiment(BISECT, {each.model.name: each.counterpart for each in chosen}, references)
        return self._suite.with_experiment(experiment, [each.model for each in chosen])

    def without_scratch(self, message: str) -> str:
        """Names each copy by its path in the repository."""
        return without_scratch(message, self._scratch)

    def _is_new(self, version: Version) -> bool:
        if version.problems:  # Two broken stretches may be broken in different ways.
            return not self.versions or self.versions[-1].identity != version.identity
        return bool(version.models) and all(version.identity != other.identity for other in self.versions)

    def _ids_at(self, commit: LoggedCommit) -> list[str | None]:
        return Revision(commit.hash, self._scratch).object_ids(self._watched)

    def _read_first(self, commit: LoggedCommit, progress: Progress) -> Version:
        revision, version = self._good_revision, Version(commit)
        try:
            against = Against(self._suite, revision, Progress(), with_checks=True)
            for model in self._suite.models:
                counterpart = self._runnable(against.counterpart(model))
                if lack := _lack(model, counterpart):
                    version.problems.append(lack)
                    continue
                self._first[model.name] = counterpart
                version.models.append(self._model_version(model, counterpart, revision))
        except UsageError as error:
            disk.raise_if_no_room(error)
            version.problems, version.models = [revision.without_scratch(_plain(error, commit))], []
        if not version.models:
            raise UsageError(
                f"The good revision has no model to compare with. {version.problems[0]}",
                "Choose a revision at which git holds the model, and it runs.",
            )
        for problem in version.problems:
            progress.warning(f"Left out, because the good revision has no usable version: {problem}")
        self._watch(revision)
        return version

    def _read(self, commit: LoggedCommit) -> Version:
        revision, version = UnpackedRevision(commit.hash, self._scratch), Version(commit)
        for model in self._suite.models:
            if model.name not in self._first:
                continue
            try:
                against = Against(self._suite, revision, Progress(), with_checks=True)
                counterpart = self._runnable(against.counterpart(model))
                if lack := _lack(model, counterpart):
                    version.problems.append(lack)
                elif (each := self._model_version(model, counterpart, revision)) not in self.good.models:
                    version.models.append(each)
            except UsageError as error:
                disk.raise_if_no_room(error)
                version.problems.append(revision.without_scratch(_plain(error, commit)))
        keep_only([self._good_revision, revision], self._scratch)  # The next commit shares most of its files.
        self._watch(revision)
        return version

    def _runnable(self, counterpart: Counterpart) -> Counterpart:
        """Turns each scenario that cannot run into an obstacle."""
        obstacles = counterpart.obstacles | unrunnable_baselines(counterpart, for_phones=self._for_phones)
        return replace(runnable_part(counterpart, for_phones=self._for_phones), obstacles=obstacles)

    def _watch(self, revision: Revision) -> None:
        self._watched = list(dict.fromkeys([*self._watched, *revision.asked]))

    def _model_version(self, today: Model, then: Counterpart, revision: UnpackedRevision) -> ModelVersion:
        assert then.model
        table, first = then.model.table, self._first[today.name]
        found = fingerprint(then.model)
        scenarios = tuple((name, scenario_digest(scenario)) for name, scenario in then.scenarios.items())
        identity = today.name, found.work, found.checks, scenarios
        if identity not in self._known:
            timing = today.table.timing.model_copy(update={"run_delay": table.timing.run_delay})
            judging = {key: getattr(today.table, key) for key in keys_marked(ModelTable, JUDGING)} | {"baseline": None}
            name = sized_name(f"{today.plain_name}{VERSION_MARK}{short_commit(revision.ref)}", today.sizes)
            model = then.model.named(name).with_keys(**judging, timing=timing, devices=today.table.devices)
            own: dict[str, Scenario] = {}
            baselines: dict[str, Scenario] = {}
            for todays_name, scenario in then.scenarios.items():
                if todays_name in first.scenarios:
                    own[scenario.name] = scenario
                    baselines[scenario.name] = first.scenarios[todays_name]
            model = replace(model, scenarios=list(own.values()))
            counterpart = replace(first, origin=short_commit(first.origin), scenarios=baselines, obstacles={})
            if table.file not in self._sizes_bytes:
                self._sizes_bytes[table.file] = files_of(model).size_bytes
            settings = model.table.model_dump_json(include={*judging, "timing", "profile"})
            size_bytes = self._sizes_bytes[table.file]
            self._known[identity] = ModelVersion(model, counterpart, size_bytes, revision, f"{identity}{settings}")
        return self._known[identity]


def _lack(model: Model, counterpart: Counterpart) -> str | None:
    if counterpart.model and counterpart.scenarios:
        return None
    lack = "Its runtime there has no such scenario." if counterpart.model else "That revision lacks it."
    reason = next(iter(counterpart.obstacles.values()), lack)
    return f"{model.name}: {reason.removesuffix(BY_HAND).strip()}"


def _plain(error: UsageError, commit: LoggedCommit) -> str:
    return error.cause.removeprefix("--against: ").removeprefix(f"At {commit.hash}: ").replace(f" at {commit.hash}", "")
