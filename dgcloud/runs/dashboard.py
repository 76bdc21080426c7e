"""Gathers the stored runs and their failures, and writes them as a dashboard."""

import os
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import islice
from pathlib import Path

from dgcloud.errors import UsageError
from dgcloud.gate.past import Past
from dgcloud.gate.wording import WHOLE_RUN, count
from dgcloud.progress import Progress
from dgcloud.report.dashboard.incidents import CellFailure
from dgcloud.report.dashboard.page import INDEX_FILE, Record, files_of, plotly_script
from dgcloud.report.dashboard.timeline import Timeline
from dgcloud.runs.dashboard_folder import DashboardFolder
from dgcloud.runs.gating import committed_past, policy_of, project_of
from dgcloud.schema.cells import Cell
from dgcloud.schema.metrics import MEDIAN, Metric
from dgcloud.schema.summary import RunSummary
from dgcloud.schema.trends import Dashboard
from dgcloud.store.ancestry import branch_name, commits_between, head_commit, place_commits
from dgcloud.store.checkpoint import Stamp, run_ids_before, with_stored_runs
from dgcloud.store.history import EVERYTHING, SEARCHED_RUNS, Scope, Summaries
from dgcloud.store.neighbours import of_project
from dgcloud.store.runs import Store


def write_dashboard(
    store: Store,
    path: Path,
    progress: Progress,
    *,
    last: int | None = None,
    scope: Scope = EVERYTHING,
    metric: Metric = MEDIAN,
    unread: Sequence[str] = (),
) -> Dashboard:
    """Shows the runs that the next gate would have as its history, or the `last` of them. It opens on `metric`.

    `unread` says what of the shared history could not be used.
    """
    plotly_script()  # Refuses before the long work.
    folder = DashboardFolder(path)
    summaries = Summaries(store, skipped=list(unread))
    progress.step("Reading the stored runs")
    next_run = _next_run(summaries)
    timeline = Timeline()
    latest_by_config: dict[str | None, str] = {}
    run_ids = run_ids_before(next_run, summaries)
    for run in _shown_runs(summaries, run_ids, scope, last):
        timeline.add(run)
        latest_by_config[run.config] = run.name
    if scope.narrows and run_ids and not timeline.runs:
        raise UsageError("No stored run has a cell that matches.", "Check --filter, --scenario and --device.")
    if later_runs := _runs_ahead(summaries, next_run, run_ids):
        summaries.skipped.append(
            f"Left out: {count(later_runs, 'later run')} of {next_run.branch}, "
            "from commits that are not this checkout's. Pull, and write the dashboard again."
        )

    progress.step("Judging them by today's rules")
    pasts = {config: _past(summaries, next_run, run_id) for config, run_id in latest_by_config.items()}
    failures = [each for config, past in pasts.items() for each in _failures(past, config, scope)]
    acceptances = {(each.model, each.id): each for past in pasts.values() for each in past.acceptances.values()}

    progress.step(f"Writing the reports of {count(len(timeline.runs), 'run')}")
    folder.claim()
    folder.begin_reports(store, timeline.places)
    titles = {}
    for run_id in timeline.places:
        try:
            titles[run_id] = folder.add_report(store, run_id)
        except UsageError as error:
            summaries.skipped.append(f"Run {run_id} has no report: {error.cause}")
    skipped = list(dict.fromkeys(summaries.skipped))
    record = Record(timeline, failures, list(acceptances.values()), titles, skipped, is_behind=bool(later_runs))
    folder.finish(files_of(record, metric, cache(partial(commits_between, store.root.parent))), titles)
    red_cells = {each.cell.label for each in failures if each.failure.end is None}
    return Dashboard(
        index=str(path / INDEX_FILE), runs_shown=len(timeline.runs), red_cells=sorted(red_cells), skipped=skipped
    )


def _next_run(summaries: Summaries) -> Stamp:
    """Stands for a run of this checkout that follows all the others, with the models of the latest one like it."""
    project = summaries.store.root.parent
    stamp = Stamp(run_id=None, created_at=None, git_commit=head_commit(project))
    stamp.branch = branch_name(project, os.environ)
    likeliest = None
    for run in islice(summaries.newest_first(summaries.store.run_ids(), stamp.git_commit), SEARCHED_RUNS):
        if run.cells and (likeliest is None or (likeliest.uncommitted and not run.uncommitted)):
            likeliest = run
        if run.cells and not run.uncommitted and run.branch in (None, stamp.branch):
            likeliest = run
            break
    if likeliest:
        stamp.models, stamp.uncommitted = Stamp.of(likeliest, None).models, likeliest.uncommitted
    return stamp


def _runs_ahead(summaries: Summaries, next_run: Stamp, run_ids: Sequence[str]) -> int:
    """Counts the runs of this project and branch that came after its history, from commits beyond this one."""
    folder, last_id = summaries.store.root.parent, max(run_ids, default="")
    later = summaries.read(run_id for run_id in summaries.store.run_ids() if run_id > last_id)
    own = [run for run in later if run.cells and run.branch and run.branch == next_run.branch]
    beyond = place_commits(folder, next_run.git_commit, (run.git_commit for run in own)).foreign
    return len(of_project(folder, [run for run in own if run.git_commit in beyond], beyond))


def _shown_runs(summaries: Summaries, run_ids: Sequence[str], scope: Scope, last: int | None) -> Iterator[RunSummary]:
    def with_cells(chosen: Sequence[str]) -> Iterator[RunSummary]:
        return (run for run in map(scope.of, summaries.read(chosen)) if run.cells)

    if last is not None:
        run_ids = [run.name for run in islice(with_cells(run_ids[::-1]), last)][::-1]
    return with_cells(run_ids)


def _past(summaries: Summaries, next_run: Stamp, run_id: str) -> Past:
    """The history as it is judged by the rules of that run's configuration."""
    project = project_of(summaries.store.load(run_id), summaries.store)
    return with_stored_runs(committed_past(project), next_run, summaries, policy_of(project))


def _failures(past: Past, config: str | None, scope: Scope) -> Iterator[CellFailure]:
    for cell in filter(scope.has, past.stored.failures.cells):
        for failure in (*cell.ended, *cell.open):
            if failure.config == config:
                yield CellFailure(cell, failure, past.acceptances)
    for runs in () if scope.narrows else past.stored.failures.runs:
        for failure in (*runs.ended, *runs.open):
            if failure.config == config:
                yield CellFailure(Cell(model=WHOLE_RUN, device=runs.device_set), failure, {})
