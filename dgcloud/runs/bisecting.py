"""`bisect`: rounds of ordinary gated runs, each of which holds versions against the good one."""

import contextlib
import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from dgcloud import disk
from dgcloud.errors import ExitCode, InfrastructureError, UsageError
from dgcloud.gate import search
from dgcloud.gate.wording import count
from dgcloud.progress import Progress
from dgcloud.runs.estimate import Cost
from dgcloud.runs.rounds import close_rounds, conditions_of, open_rounds, take_up
from dgcloud.runs.run import Run
from dgcloud.runs.schedule import Scheduler
from dgcloud.runs.services import Farms, Services
from dgcloud.runs.status import DryRun
from dgcloud.runs.submit import Submission, dry_run, over_budget, submit
from dgcloud.schema.bisection import Bisection, Finding, TriedVersion
from dgcloud.schema.commits import short_commit
from dgcloud.schema.exit_codes import INFRASTRUCTURE, exit_code
from dgcloud.schema.results import Results
from dgcloud.schema.settings import Budget
from dgcloud.scratch import scratch_folder
from dgcloud.store.runs import Store
from dgcloud.suite.models.commits import commits_between
from dgcloud.suite.planned import UnfitModel
from dgcloud.suite.tiers import load_on_sets
from dgcloud.suite.versions import Lineage, ModelVersion, Version

MAX_COMMITS = 20_000
MAX_VERSIONS_A_ROUND = 40
MAX_ROUND_BYTES = 1_000_000_000
_MODELS_SHARE = 0.7
"""Of a farm's largest APK. Libraries and data take the rest."""
_ROUND_SHARE = 0.6
"""Of what is left of the budget. Confirming jobs and further rounds take the rest."""
_MOST_TRIES = 2


@contextlib.contextmanager
def bisector(good: str, bad: str, submission: Submission, services: Services) -> Iterator["Bisector"]:
    with scratch_folder() as scratch:
        yield Bisector(good, bad, submission, services, scratch)


class Bisector:
    def __init__(self, good: str, bad: str, submission: Submission, services: Services, scratch: Path) -> None:
        self._submission, self._services = replace(submission, gate=True), services
        self._store = Store.at(submission.suite.cwd)
        self._commits = commits_between(submission.suite.cwd, good, bad)
        if len(self._commits) - 1 > MAX_COMMITS:
            raise UsageError(
                f"The {len(self._commits) - 1:,} commits after {good} are over the limit of {MAX_COMMITS:,}.",
                "Give a later good revision.",
            )
        request = submission.suite.showing(services.progress)
        suite = load_on_sets(replace(request, with_features=False), submission.set_names, services.progress)
        self._config = suite.config
        self._conditions = conditions_of(suite, submission.set_names)
        with closing(Farms(services, suite.config.farms)) as farms:
            traits = [farms[suite.config.device_set(name).farm].traits for name in submission.set_names]
        self._is_paid = any(each.paid for each in traits)
        limits_bytes = [each.max_apk_bytes * _MODELS_SHARE for each in traits if each.max_apk_bytes]
        self._round_bytes = min([MAX_ROUND_BYTES, *limits_bytes])
        services.progress.step(f"Reading the {len(self._commits) - 1} commits after {good}")
        for_phones = any(each.needs_apks for each in traits)
        self._lineage = Lineage(suite, self._commits, scratch, services.progress, for_phones=for_phones)
        self._findings: dict[str, Finding] = {}
        self._tries: Counter[str] = Counter()
        self._never_supported: set[tuple[str | None, str | None]] = set()
        self._runs: list[str] = []
        self._spent = Cost(device_minutes=0, usd=0)
        self._notes: list[str] = []
        self._is_over_budget = False

    def first_round(self) -> DryRun:
        while chosen := self._next_models():
            with self._skipping_unfit():
                return dry_run(self._round(chosen), self._services)
        raise UsageError("No version between the two revisions differs from the good one and can run.")

    def find(self) -> Bisection:
        self._adopt_earlier_runs()
        while not self._good_problem() and (chosen := self._next_models()):
            with self._skipping_unfit():
                results = submit(self._round(chosen), self._services)
                assert isinstance(results, Results)
                self._absorb(results, just_failed=exit_code(results) == ExitCode.INFRASTRUCTURE)
        if not self._is_over_budget:  # With a larger one, the same command carries on.
            close_rounds(self._store, self._runs)
        timeline = [self._tried(version) for version in self._lineage.timeline] if self._lineage.versions else []
        first_bad, summary, notes = search.conclude(timeline, self._good_problem())
        listed = {first_bad, *(version.commit.hash for version in self._lineage.versions)}
        unsearched = self._lineage.good.problems
        if unsearched and first_bad is None:
            summary += f" {count(len(unsearched), 'model')} had no good version, and could not be searched."
        notes += [
            f"Not searched, because the good revision has no usable version: {problem} To search it, "
            "give a later good revision."
            for problem in unsearched
        ]
        return Bisection(
            first_bad=first_bad,
            summary=summary,
            good=self._commits[0].hash,
            bad=self._commits[-1].hash,
            commits=len(self._commits) - 1,
            versions=[version for version in timeline if version.commit in listed],
            runs=self._runs,
            notes=[*notes, *self._merge_hint(first_bad), *dict.fromkeys(self._notes)],
        )

    def _tried(self, version: Version) -> TriedVersion:
        return TriedVersion(commit=version.commit.hash, subject=version.commit.subject, **dict(self._finding(version)))

    def _finding(self, version: Version) -> Finding:
        if not (version.models or version.problems):  # The good version has come back.
            return Finding(state="pass")
        findings = [self._findings.get(each.model.name, Finding()) for each in version.models]
        return search.worst([*findings, *(Finding(state="skipped", reason=why) for why in version.problems)])

    def _good_problem(self) -> str | None:
        finding = self._finding(replace(self._lineage.good, problems=[]))
        return finding.reason if finding.state in ("blocked", "skipped") else None

    def _open_models(self, version: Version) -> list[ModelVersion]:
        return [
            each
            for each in version.models
            if self._findings.get(each.model.name, Finding()).state in ("not_measured", "suspected")
            and self._tries[each.model.name] < _MOST_TRIES
        ]

    def _next_models(self) -> list[ModelVersion]:
        """All the versions in doubt or, where those are too many, as many as fit, evenly spread."""
        versions = self._lineage.timeline
        places = search.doubtful([self._finding(version).state for version in versions])
        is_open = [versions[place] for place in places if self._open_models(versions[place])]
        wanted = list({tuple(version.models): version for version in is_open}.values())
        for size in _halving(min(len(wanted), MAX_VERSIONS_A_ROUND)):
            chosen = search.spread(wanted, size, with_last=places.stop == len(versions))
            groups = [self._open_models(version) for version in (self._lineage.good, *chosen)]
            models = list(dict.fromkeys(each for group in groups for each in group))
            sizes_bytes = {each.model.table.file: each.size_bytes for each in (*models, *self._lineage.good.models)}
            if size > 1 and sum(sizes_bytes.values()) > self._round_bytes:
                continue
            try:
                excess = self._excess(models, _ROUND_SHARE if size > 1 else 1)
            except UnfitModel as error:
                self._set_aside(error)
                return self._next_models()
            if not excess:
                return models
            if size == 1 and not self._runs:
                raise over_budget(excess)
            if size == 1:
                self._is_over_budget = True
                self._notes.append("The budget allows no further job. Raise it, and the same command carries on.")
        return []

    def _budget_left(self, share: float = 1) -> Budget:
        budget, spent = self._config.budget.model_copy(), self._spent
        if budget.max_device_minutes is not None:
            budget.max_device_minutes = share * max(0, budget.max_device_minutes - spent.device_minutes)
        if budget.max_cost_usd is not None:
            budget.max_cost_usd = share * max(0, budget.max_cost_usd - (spent.usd or 0))
        return budget

    def _excess(self, models: Sequence[ModelVersion], share: float) -> str | None:
        budget = self._budget_left(share)
        if not self._is_paid or (budget.max_device_minutes, budget.max_cost_usd) == (None, None):
            return None
        return dry_run(self._round(models), replace(self._services, progress=Progress())).cost.over(budget)

    def _round(self, models: Sequence[ModelVersion]) -> Submission:
        suite = self._lineage.suite_of(models)
        tables = suite.config.tables.model_copy(update={"budget": self._budget_left()})
        loaded = replace(suite, config=replace(suite.config, tables=tables))
        versions = {each.model.name: self._digest(each) for each in models}
        return replace(self._submission, loaded=loaded, versions=versions)

    @contextlib.contextmanager
    def _skipping_unfit(self) -> Iterator[None]:
        try:
            yield
        except UnfitModel as error:
            self._set_aside(error)

    def _set_aside(self, error: UnfitModel) -> None:
        disk.raise_if_no_room(error)
        cause = self._lineage.without_scratch(error.cause)
        if any(each.model.name == error.model for each in self._lineage.good.models):
            raise UsageError(f"The good revision cannot run: {cause}", error.remedy) from error
        self._findings[error.model] = Finding(state="skipped", reason=cause)

    def _absorb(self, results: Results, adopted: Mapping[str, str] | None = None, *, just_failed: bool) -> None:
        """For a round of an earlier search, `adopted` gives today's name of each version that is still of interest."""
        assert results.run_id
        journal = Run.open(self._store, results.run_id).journal
        if just_failed or not journal.finished:
            causes = (problem.message for problem in reversed(results.problems) if problem.kind == INFRASTRUCTURE)
            raise InfrastructureError(
                f"Run {results.run_id} did not finish: {next(causes, 'the farm did not answer.')}",
                "The same `dgcloud bisect` command carries on from there, and pays for no job twice.",
            )
        self._runs.append(results.run_id)
        with closing(Farms(self._services, journal.farms)) as farms:
            cost = Scheduler(journal, farms).cost()
        self._spent.device_minutes += cost.device_minutes
        self._spent.usd = (self._spent.usd or 0) + (cost.usd or 0)
        names = adopted or {name: name for name in journal.versions}
        good_names = {each.model.name for each in self._lineage.good.models}
        for result in results.results:
            if names.get(result.model) in good_names and result.status == "unsupported":
                self._never_supported.add((result.scenario, result.device))
        found = search.findings_of(results, self._never_supported)
        findings = {names[name]: finding for name, finding in found.items() if name in names}
        self._findings |= findings
        if not adopted:
            self._tries.update(list(findings))
        self._notes += results.warnings

    def _digest(self, version: ModelVersion) -> str:
        """Names neither a commit nor a folder, so that a repeated search knows a version after either has changed."""
        good = next(each for each in self._lineage.good.models if each.counterpart.model is version.counterpart.model)
        return hashlib.sha256(f"{version.content}{good.content}{self._conditions}".encode(errors="replace")).hexdigest()

    def _adopt_earlier_runs(self) -> None:
        """Takes up each round of an unfinished search that holds a version of this one."""
        versions = [each for version in (self._lineage.good, *self._lineage.versions) for each in version.models]
        names = {self._digest(each): each.model.name for each in versions}
        good = {each.model.name for each in self._lineage.good.models}
        for run in open_rounds(self._store):
            shared = {then: names[digest] for then, digest in run.journal.versions.items() if digest in names}
            if set(shared.values()) - good:
                results, just_failed = take_up(self._store, run.journal.run_id, self._services)
                self._absorb(results, shared, just_failed=just_failed)

    def _merge_hint(self, first_bad: str | None) -> Iterator[str]:
        for commit in self._commits:
            if commit.hash == first_bad and len(commit.parents) > 1:
                line, branch = map(short_commit, commit.parents[:2])
                yield f"It is a merge. To look inside, run `dgcloud bisect $(git merge-base {line} {branch}) {branch}`."


def _halving(size: int) -> Iterator[int]:
    while size:
        yield size
        size //= 2
