"""Chooses the revision that holds each model's baseline, where no flag names it or an acceptance replaces it."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from dgcloud.errors import UsageError
from dgcloud.gate.cell_history import CellHistory
from dgcloud.gate.past import Past
from dgcloud.hashing import sha256_of
from dgcloud.runs.base import Base
from dgcloud.runs.gating import committed_past
from dgcloud.runs.kept_models import kept_file
from dgcloud.schema.acceptance import Acceptance
from dgcloud.schema.commits import short_commit
from dgcloud.schema.contrast import ModelFacts
from dgcloud.schema.summary import CellSummary, differences
from dgcloud.schema.sweeps import plain_name
from dgcloud.scratch import scratch_folder
from dgcloud.store.acceptances import acceptances_folder
from dgcloud.store.ancestry import branch_name, has_uncommitted, head_commit, merge_base
from dgcloud.store.checkpoint import HASH_DIGITS, Stamp, with_stored_runs
from dgcloud.store.history import Summaries
from dgcloud.store.project import Project
from dgcloud.store.runs import Store, is_run_id, new_run_id, timestamp
from dgcloud.suite.config.reading import Config
from dgcloud.suite.config.tables import FeatureTable
from dgcloud.suite.earlier import config_at
from dgcloud.suite.identity import argument_for, fingerprint_at, known_fingerprint
from dgcloud.suite.model import FeatureOrigin, Model, Origin
from dgcloud.suite.models.commits import commits_touching, has_commit
from dgcloud.suite.models.revisions import Revision
from dgcloud.suite.planned import Planned
from dgcloud.suite.suite import Suite

_SEARCHED_COMMITS = 30


@dataclass(frozen=True)
class _Version:
    """A model as some run measured it."""

    cell: CellSummary
    commit: str | None
    title: str


def place_in_history(suite: Suite, store: Store, now_secs: float, environ: Mapping[str, str]) -> Stamp:
    """Names the run that is about to be made, and says where it stands among the stored ones."""
    cwd, run_id = suite.request.cwd, new_run_id(now_secs)
    commit = head_commit(cwd)
    files = {model.table.file for model in suite.models}
    return Stamp(
        run_id=run_id,
        created_at=timestamp(now_secs),
        git_commit=commit,
        branch=branch_name(cwd, environ) if commit else None,
        follows=next((last for last in filter(is_run_id, reversed(store.run_ids())) if last > run_id), None),
        uncommitted=commit is not None and (has_uncommitted(cwd, sorted(files)) or _names_uncommitted_file(suite)),
        models=frozenset(sha256_of(file)[:HASH_DIGITS] for file in files) if commit else frozenset(),
    )


def _names_uncommitted_file(suite: Suite) -> bool:
    """Whether the configuration gives a model a file, an address or a hash that it does not have at HEAD."""
    config = suite.config
    if not (config.path and has_uncommitted(suite.request.cwd, [config.path])):
        return False
    files = {model.plain_name: model.table.file for model in suite.models}
    with scratch_folder() as scratch, suppress(UsageError):
        committed = config_at(Revision("HEAD", scratch), suite.request) or Config.empty()
        if any(files.get(entry.name, entry.table.file) != entry.table.file for entry in committed.entries):
            return True
        fetched = config.remotes.keys() & files.values()
        return not fetched.issubset(committed.remotes)
    return True


def chosen_baselines(planned: Planned) -> list[str]:
    """Says which models got a baseline that no flag named."""
    notices = []
    for facts in planned.facts.values():
        if facts.baseline and facts.baseline.chosen and facts.paired and not facts.member_ms:
            notices.append(f"{plain_name(facts.model)} has changed, so it takes turns with {facts.baseline.revision}.")
    return list(dict.fromkeys(notices))


def with_origins(suite: Suite, project: Project, run: Stamp, *, gated: bool) -> tuple[Suite, Base | None]:
    """`run` places the run that is about to be made. One without a gate is paired only if its models are committed."""
    if suite.experiment or suite.request.loaded:
        return suite, None
    with scratch_folder() as scratch:
        try:
            chooser = _Chooser(suite, project, run, scratch)
        except UsageError:
            if gated or suite.request.against is not None:  # A damaged file should cost nothing to discover.
                raise
            return suite, None
        origins = {}
        if suite.request.against is not None or gated or not run.uncommitted:
            models = {model.plain_name: model for model in suite.models if not model.table.baseline}
            origins = {name: origin for name, model in models.items() if (origin := chooser.origin_of(model))}
        tables = [feature.written for feature in suite.features if feature.written]
        features = {table.name: found for table in tables if (found := chooser.origin_of_feature(table))}
        known = {name: acceptance.id for name, acceptance in chooser.past.acceptances.items()}
        base = chooser.base
        at_base = {name: acceptance.id for name, acceptance in base.acceptances.items()} if base else {}
        suite = replace(suite, origins=origins, feature_origins=features, acceptances=known, base_acceptances=at_base)
        return suite, base


class _Chooser:
    def __init__(self, suite: Suite, project: Project, run: Stamp, scratch: Path) -> None:
        self._suite, self._project, self._run, self._scratch = suite, project, run, scratch
        self._fingerprints: dict[str, str | None] = {}
        self.past = committed_past(project)
        against = suite.request.against
        self._base = None if against is None else Revision(against, scratch / "base", from_merge_base=True)
        self.base = Base.at(self._base, project, suite.config.gate_policy()) if self._base else None

    def origin_of(self, model: Model) -> Origin | None:
        argument = argument_for(model.written, self._suite.config, self._suite.request.cwd)
        acceptance = self.past.acceptances.get(argument)
        if self._base:
            return self._in_place_of_base(model, acceptance)
        version = self._outdated_pin(model, acceptance) or self._last_passed(model)
        is_newer = version is None or acceptance is None or acceptance.is_news_to(version.cell.known_acceptance)
        if acceptance and is_newer and (version is None or version.cell.fingerprint != acceptance.fingerprint):
            has_history = any(self._histories_of({model.plain_name}))
            since = version.commit if version else None
            if (version or not has_history) and (accepted := self._accepted(model, acceptance, since)):
                return accepted
        return self._origin(model, version) if version else None

    def origin_of_feature(self, table: FeatureTable) -> FeatureOrigin | None:
        """With `--against`, only a version that was accepted since that revision."""
        name, acceptances = table.name, self.past.acceptances
        runs = [] if self.base else [run for history in self._histories_of({name}) for run in history.runs]
        passed = [run for run in runs if run.is_baseline and run.cell.facts and run.cell.status == "ok"]
        last = max(passed, key=lambda run: run.run_id or "").cell.facts if passed else None
        known_id = last.known_acceptance if last else None
        if self.base and name in self.base.acceptances:
            known_id = self.base.acceptances[name].id
        acceptance = acceptances.get(name) or self._under_former_name(table)
        if acceptance is None or not acceptance.is_news_to(known_id):
            return FeatureOrigin(last) if last else None
        accepted = ModelFacts(
            argument=name,
            fingerprint=acceptance.fingerprint,
            outline=acceptance.outline,
            known_acceptance=acceptance.id,
        )
        has_run = any(run.cell.known_acceptance == acceptance.id for run in runs)
        of_models = [acceptances[model] for model in map(plain_name, table.models) if model in acceptances]
        is_overtaken = has_run or any(each.accepted_at > acceptance.accepted_at for each in of_models)
        return FeatureOrigin(accepted, is_accepted=True, is_overtaken=is_overtaken)

    def _under_former_name(self, table: FeatureTable) -> Acceptance | None:
        """The acceptance of a feature that is gone, where no revision or run can show what took its place."""
        names = self._suite.config.names
        if self.base or any(self._histories_of(set(names))):
            return None
        gone = [each for each in self.past.acceptances.values() if each.outline and each.model not in names]
        alike = [each for each in gone if each.outline and each.outline.models == table.models]
        return max(alike or gone, key=lambda each: each.accepted_at, default=None)

    def _in_place_of_base(self, model: Model, acceptance: Acceptance | None) -> Origin | None:
        base = self._base
        assert base is not None and self.base is not None
        known = self.base.acceptances.get(acceptance.model) if acceptance else None
        is_newer = acceptance is not None and acceptance.is_news_to(known.id if known else None)
        pinned = self._outdated_pin(model, acceptance)
        if not (is_newer or pinned):
            return None
        if self._fingerprint_at(base, model) == self._fingerprint(model):
            return self._origin(model, pinned) if pinned else None
        return self._accepted(model, acceptance, base.commit(self._project.config)) if acceptance and is_newer else None

    def _accepted(self, model: Model, acceptance: Acceptance, after: str | None) -> Origin | None:
        """Finds the accepted version among the commits since `after`. One that is today's needs no finding."""
        if acceptance.fingerprint == self._fingerprint(model):
            return None
        if copy := kept_file(model, self._suite.config, acceptance.fingerprint):
            return Origin("", "the accepted version", known_acceptance=acceptance.id, is_accepted=True, copy=copy)
        if self._run.git_commit is None:
            return None
        paths = [acceptances_folder(self._project), self._project.config, model.table.file]
        for commit in commits_touching(self._project.folder, paths, after, _SEARCHED_COMMITS):
            if not self._holds(commit, model, acceptance):
                continue
            fork = merge_base(self._project.folder, after, commit) if after else None
            if fork and fork != after and self._holds(fork, model, acceptance):
                return None  # Its branch left the model alone, so `after` has the newer version.
            title = f"the accepted version ({short_commit(commit)})"
            return Origin(commit, title, known_acceptance=acceptance.id, is_accepted=True)
        return None

    def _holds(self, commit: str, model: Model, acceptance: Acceptance) -> bool:
        return self._fingerprint_at(Revision(commit, self._scratch / commit), model) == acceptance.fingerprint

    def _last_passed(self, model: Model) -> _Version | None:
        """The version that last passed, where the model differs from it."""
        histories = list(self._histories_of({model.plain_name}))
        if not histories:  # It may have been renamed.
            names = set(self._suite.config.names)
            gone = {plain_name(history.key.model) for history in self._with_history.stored.cells} - names
            histories = list(self._histories_of(gone)) if model.written.place else []
        versions = []
        for history in histories:
            passed = [run for run in history.runs if run.is_baseline]
            if passed and self._differs(model, passed[-1].cell):
                # Its last run may be of changes that were never committed.
                last = next((run for run in reversed(passed) if run.git_commit), passed[-1])
                versions.append(
                    (last.run_id or "", _Version(last.cell, last.git_commit, "the version that last passed"))
                )
        if versions:
            return max(versions, key=lambda pair: pair[0])[1]
        if any(run.is_baseline for history in histories for run in history.runs):
            return None
        pinned = self._pinned(model) or self._pinned_under_other_names()
        return next((version for version in pinned if self._differs(model, version.cell)), None)

    def _outdated_pin(self, model: Model, acceptance: Acceptance | None) -> _Version | None:
        """The pinned version, where the model differs from it and its figures can no longer be compared."""
        for version in self._pinned(model):
            pinned = version.cell
            is_newer = acceptance and acceptance.is_news_to(pinned.known_acceptance)
            if acceptance and is_newer and acceptance.fingerprint != pinned.fingerprint:
                continue
            if not self._differs(model, pinned):
                continue
            history = self._with_history.stored.histories.get(pinned.key)
            runs = [run.cell for run in history.runs if run.cell.status == "ok"] if history else []
            if runs and (differences(pinned.setup, runs[-1].setup) or runs[-1].work_changes_since(pinned)):
                return version
        return None

    def _origin(self, model: Model, version: _Version) -> Origin | None:
        if copy := kept_file(model, self._suite.config, version.cell.fingerprint):
            return Origin("", version.title, known_acceptance=version.cell.known_acceptance, copy=copy)
        commit = version.commit
        if commit is None or self._run.git_commit is None or not has_commit(self._project.folder, commit):
            return None
        title = f"{version.title} ({short_commit(commit)})"
        return Origin(commit, title, known_acceptance=version.cell.known_acceptance)

    def _differs(self, model: Model, cell: CellSummary) -> bool:
        if cell.fingerprint:
            return cell.fingerprint != self._fingerprint(model)
        # An earlier release's run. Planning finds out if the two are the same after all.
        same_library = cell.version.get("library", model.library.identity) == model.library.identity
        return cell.model_sha256 is not None and not (same_library and cell.model_sha256 == sha256_of(model.table.file))

    def _fingerprint(self, model: Model) -> str | None:
        if model.plain_name not in self._fingerprints:
            self._fingerprints[model.plain_name] = known_fingerprint(model.written, self._suite.config)
        return self._fingerprints[model.plain_name]

    def _fingerprint_at(self, revision: Revision, model: Model) -> str | None:
        return fingerprint_at(revision, model.written, self._suite.request)

    @cached_property
    def _with_history(self) -> Past:
        policy = self._suite.config.gate_policy()
        return with_stored_runs(self.past, self._run, Summaries(self._project.store), policy)

    def _histories_of(self, names: set[str]) -> Iterable[CellHistory]:
        for history in self._with_history.stored.cells:
            if plain_name(history.key.model) in names and any(self._is_ours(run.device_set) for run in history.runs):
                yield history

    def _pinned(self, model: Model) -> Sequence[_Version]:
        return [version for version in self._pinned_versions if plain_name(version.cell.model) == model.plain_name]

    def _pinned_under_other_names(self) -> Sequence[_Version]:
        names = {*self._suite.config.names, *(each.plain_name for each in self._suite.models)}
        return [version for version in self._pinned_versions if plain_name(version.cell.model) not in names]

    @cached_property
    def _pinned_versions(self) -> list[_Version]:
        return [
            _Version(runs[-1], pinned.git_commit, "the pinned version")
            for pinned, cells in self.past.pinned_cells
            if self._is_ours(pinned.device_set)
            for runs in cells
        ]

    def _is_ours(self, device_set: str | None) -> bool:
        return device_set is not None and not set(device_set.split("+")).isdisjoint(self._suite.device_sets)
