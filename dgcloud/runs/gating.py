"""Gathers what a run is judged against: the runs named, the stored ones and the pinned baseline."""

import contextlib
import glob
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dgcloud.errors import IncompleteError, UsageError
from dgcloud.gate.admission import add_runs
from dgcloud.gate.past import Past
from dgcloud.gate.search import confirm_only_the_earliest
from dgcloud.gate.summary import summarise
from dgcloud.gate.unread import without_history
from dgcloud.gate.verdict import judge
from dgcloud.progress import Progress
from dgcloud.runs.journal import read_journal
from dgcloud.runs.sharing import UP_TO_DATE, Reading, catch_up, load_run
from dgcloud.schema.commits import short_commit
from dgcloud.schema.pin import Pin
from dgcloud.schema.policy import GatePolicy
from dgcloud.schema.results import Result, Results
from dgcloud.schema.summary import RunSummary
from dgcloud.schema.verdict import Verdict
from dgcloud.store.acceptances import acceptances_folder, read_acceptances
from dgcloud.store.ancestry import differs_from, head_commit, place_commits
from dgcloud.store.checkpoint import Stamp, with_stored_runs
from dgcloud.store.history import EVERYTHING, Scope, Summaries, oldest_first
from dgcloud.store.importing import import_results
from dgcloud.store.pin import read_pin
from dgcloud.store.project import Project
from dgcloud.store.runs import JOURNAL_FILE, RESULTS_FILE, Store, read_results
from dgcloud.suite.config.paths import config_path, natural_order
from dgcloud.suite.config.reading import load_config


def gate_by_config(
    results: Results,
    store: Store,
    config: Path | None,
    *,
    baselines: Sequence[str] = (),
    scope: Scope = EVERYTHING,
    progress: Progress | None = None,
) -> Verdict:
    """Judges `results` by today's rules: those of `config`, or else of the configuration that the run was made with."""
    project = project_of(results, store, config)
    policy = policy_of(project, is_named=bool(config))
    reading = UP_TO_DATE if results.purpose.chooses_sides else catch_up(project, progress or Progress(), results.run_id)
    return gate_run(results, policy, project, baselines=baselines, scope=scope, reading=reading)


def require_of_checkout(results: Results, store: Store, config: Path | None) -> None:
    """Refuses a run that nobody named, if its verdict would be taken for that of other model files."""
    project, commit = project_of(results, store, config), results.git_commit
    if not (commit and results.selection and project.config.exists()) or results.purpose.chooses_sides:
        return
    if results.selection.uncommitted:  # Its commit does not have the files that it measured.
        is_of_other_files = bool(place_commits(project.folder, head_commit(project.folder), [commit]).foreign)
    else:
        files = [entry.table.file for entry in load_config(project.config, project.folder).entries]
        is_of_other_files = differs_from(project.folder, commit, files)
    if is_of_other_files:
        raise UsageError(
            f"The latest run was made at commit {short_commit(commit)}, with other model files than are here now.",
            f"Measure these with `dgcloud submit --gate`, or judge that run with `dgcloud gate {results.run_id}`.",
        )


def policy_of(project: Project, *, is_named: bool = False) -> GatePolicy:
    """Only a configuration that the user named must exist."""
    return load_config(project.config if is_named or project.config.exists() else None, project.folder).gate_policy()


def gate_run(
    results: Results,
    policy: GatePolicy,
    project: Project,
    *,
    baselines: Sequence[str] = (),
    scope: Scope = EVERYTHING,
    reading: Reading = UP_TO_DATE,
) -> Verdict:
    """Judges `results` by its own pairs, the pinned baseline, and either `baselines` or the stored runs before it."""
    if scope.narrows and results.results:
        scope.require_each(results.results)
    in_scope = results.model_copy(update={"results": list(filter(scope.has, results.results))})
    if results.purpose.chooses_sides and not baselines:
        verdict = judge(in_scope, policy)
        verdict.accept_command = None
        if results.purpose.searches:
            confirm_only_the_earliest(verdict, policy)
        return verdict

    store = project.store
    past = replace(committed_past(project), in_scope=scope.has)
    if store.has(results.run_id):
        past = replace(past, run_name=results.run_id)
    if baselines:
        notes: list[str] = []
        runs = _named_runs(store, baselines, results, notes)
        pinned_runs = {run_id for pinned in past.pinned for run_id in pinned.runs}
        named = add_runs(Past(acceptances=past.acceptances), runs, policy, are_named=True, pinned_runs=pinned_runs)
        past = replace(past, named=named.stored, notes=notes)
    # Imported results have no repeats in the store, which is all that it adds to named baselines.
    if results.run_id or not baselines:
        candidate = Stamp.of(summarise(results, ""), results.run_id)
        past = with_stored_runs(past, candidate, Summaries(store), policy)
    verdict = judge(in_scope, policy, replace(past, notes=[*past.notes, *reading.notes]))
    if reading.failure and not baselines:
        command = f"dgcloud gate {past.run_name}" if past.run_name else "dgcloud gate"
        return without_history(
            verdict, in_scope.results, reading.failure.cause, f"Once it can be read, run `{command}` to judge again."
        )
    return verdict


def committed_past(project: Project) -> Past:
    """The pin and the acceptances."""
    pin = _with_stored_work(read_pin(project), project.store)
    acceptances = read_acceptances(acceptances_folder(project))
    return Past(pinned=pin.acceptances, acceptances=acceptances, config=project.config_argument)


def project_of(results: Results, store: Store, config: Path | None = None) -> Project:
    """With the configuration that is given, or else the run's own, if that still exists."""
    folder = store.root.parent
    if config:
        return Project.of(store, config_path(config, folder))
    name = results.selection.config if results.selection else None
    if name and not (folder / name).is_file() and store.has(results.run_id):
        with contextlib.suppress(OSError, UsageError):
            name = read_journal(store.folder(str(results.run_id)) / JOURNAL_FILE).config_file
    return Project.of(store, Path(name) if name and (folder / name).is_file() else None)


def _with_stored_work(pin: Pin, store: Store) -> Pin:
    """A pin of an earlier release states no work, but the runs that it was made from may still be stored."""
    for acceptance in pin.acceptances:
        if all(pinned.work for pinned in acceptance.cells):
            continue
        runs = Summaries(store).read(run_id for run_id in acceptance.runs if run_id in store.run_ids())
        works = {cell.key: cell.work for run in runs for cell in run.cells if cell.work}
        for pinned in acceptance.cells:
            pinned.work = pinned.work or works.get(pinned.key)
    return pin


def load_run_or_file(store: Store, run_or_file: str | None, config: Path | None = None) -> Results:
    """A run's id or the start of one, a run's folder, a results.json, or anything that `extract` reads."""
    if run_or_file is None:
        return load_run(store, None, config)
    if not run_or_file:
        raise UsageError(
            "An empty name was given for a run or file.",
            "If it comes from a shell variable, check that the variable is set.",
        )
    path = Path(run_or_file)
    if run_or_file != "-" and not os.path.lexists(path):
        if path.suffix or len(path.parts) > 1:
            raise UsageError(f"There is no file or folder {run_or_file}.", "Give a run's id, or a path to results.")
        return load_run(store, run_or_file, config)
    if (path / RESULTS_FILE).is_file():
        return read_results(path / RESULTS_FILE, str(path / RESULTS_FILE))
    if (path / JOURNAL_FILE).is_file():
        raise IncompleteError(f"Run {path.name} has no results yet.", f"Finish it with `dgcloud resume {path.name}`.")
    if path.name == RESULTS_FILE and path.is_file() and (path.parent / JOURNAL_FILE).exists():
        return read_results(path, str(path))

    return import_results([path])


def expand_names(names: Sequence[str]) -> list[str]:
    """Expands a folder of runs, and `*` for shells that leave it to the program, as Windows' do."""
    expanded = []
    for name in names:
        if not os.path.lexists(name):
            matches = glob.glob(name)  # noqa: PTH207 - Path.glob takes no absolute pattern.
        elif (Path(name) / RESULTS_FILE).exists():
            matches = []
        else:
            matches = [str(path.parent) for path in Path(name).glob(f"*/{RESULTS_FILE}")]
        expanded += sorted(matches, key=lambda match: natural_order(Path(match))) or [name]
    return expanded


def _named_runs(store: Store, names: Sequence[str], candidate: Results, notes: list[str]) -> list[RunSummary]:
    """A glob may well take in the candidate, a copy, or a run that never ended."""
    runs: list[RunSummary] = []
    itself = summarise(candidate, "")
    own_readings = {_reading(result) for result in candidate.results if result.source}
    for name in dict.fromkeys(expand_names(names)):
        try:
            results = load_run_or_file(store, name)
        except IncompleteError as error:
            notes.append(f"Left out of the baseline: {error.cause}")
            continue
        if Path(name).is_dir():  # A folder of logs may hold the candidate's own.
            results.results = [result for result in results.results if _reading(result) not in own_readings]
        run = summarise(results, name)
        if not run.cells:
            notes.append(f"Left out of the baseline: {name} holds no results.")
        elif run.is_copy_of(itself):
            notes.append(f"Left out of the baseline: {name} is the run being judged.")
        elif twin := next((other for other in runs if run.is_copy_of(other)), None):
            notes.append(f"Left out of the baseline: {name} is the same run as {twin.name}.")
        else:
            runs.append(run)
    return oldest_first(runs)


def _reading(result: Result) -> tuple[str, str]:
    """The name of the file that it was read from, and its figures."""
    return Path(result.source or "").name, repr(result.latency_ms)
