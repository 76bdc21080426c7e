"""`dgcloud baseline accept`: chooses the runs, refuses those that are unfit, and records who accepted them."""

from collections.abc import Sequence
from pathlib import Path

from dgcloud.errors import IncompleteError, UsageError
from dgcloud.gate import wording
from dgcloud.gate.baselines import MIN_RUNS
from dgcloud.gate.summary import summarise
from dgcloud.progress import Progress
from dgcloud.runs.gating import expand_names, gate_by_config, load_run_or_file, project_of
from dgcloud.schema.acceptance import Acceptance, Signature
from dgcloud.schema.pin import Pin
from dgcloud.schema.results import Results
from dgcloud.schema.summary import RunSummary, differences
from dgcloud.schema.verdict import Check
from dgcloud.store.acceptances import write_acceptance
from dgcloud.store.ancestry import head_commit
from dgcloud.store.history import SEARCHED_RUNS, Summaries, oldest_first
from dgcloud.store.pin import pin_path, pin_runs, read_pin
from dgcloud.store.project import Project
from dgcloud.store.runs import Store


def accept_runs(store: Store, names: Sequence[str], signature: Signature, progress: Progress) -> tuple[Pin, list[Path]]:
    """Pins the runs or files named, and accepts their models. Gives the whole of the new pin, and what to commit."""
    by_project: dict[Project, list[RunSummary]] = {}
    for name in expand_names(names):
        results = load_run_or_file(store, name)
        project = project_of(results, store)
        read_pin(project)  # A damaged pin should stop this before anything is written.
        run, runs = _fit_run(results, name, store), by_project.setdefault(project, [])
        if not any(run.is_copy_of(other) for other in runs):
            runs.append(run)
    written = []
    for project, runs in by_project.items():
        runs = oldest_first(runs)
        pin = pin_runs(project, runs, signature)
        written += [pin_path(project), *_accept_models(project, runs, signature)]
        _advise(pin, runs, progress)
    return pin, list(dict.fromkeys(written))


def _accept_models(project: Project, runs: Sequence[RunSummary], signature: Signature) -> list[Path]:
    """Accepts each model as the latest run of it had it. Gives the folder, if anything was written there."""
    latest = {cell.facts.argument: cell.facts for run in runs for cell in run.measured if cell.facts}
    folders = []
    for facts in latest.values():
        if facts.fingerprint:
            acceptance = Acceptance.of(facts, signature, with_pin=True)
            folders.append(write_acceptance(project, acceptance).parent)
    return folders


def latest_runs(store: Store, wanted: int) -> list[str]:
    """The latest run, and those before it of the same model files and runtimes on the same device set."""
    # Where none was made in this folder, as on a laptop that pins the nightly runs.
    name = None if store.own_run_ids() else _latest_shared(store)
    latest = summarise(store.load(name), store.find(name))
    run_ids = [run_id for run_id in store.run_ids() if run_id < latest.name]
    earlier = Summaries(store).newest_first(run_ids[-(wanted + SEARCHED_RUNS) :], latest.git_commit)
    chosen = [latest]
    while len(chosen) < wanted and (run := next(earlier, None)):
        if _repeats(run, latest) and not any(map(run.is_copy_of, chosen)):
            chosen.append(run)
    if len(chosen) < wanted:
        raise UsageError(
            f"--last {wanted} found only {wording.count(len(chosen), 'complete run')} with the latest run's "
            "device set, model files, inputs, scenarios and runtime versions.",
            "Submit more runs, accept fewer, or name the runs to accept.",
        )
    return [str(store.folder(run.name)) for run in reversed(chosen)]


def _latest_shared(store: Store) -> str | None:
    """The latest that measured this project, as committed, at HEAD or before."""
    runs = Summaries(store).newest_first(store.shared_run_ids(), head_commit(store.root.parent))
    return next((run.name for run in runs if run.cells and not run.uncommitted), None)


def _repeats(run: RunSummary, latest: RunSummary) -> bool:
    """Whether it is a sound and complete run of the same work with the same model files and libraries."""
    if run.device_set != latest.device_set or run.keys != latest.keys:
        return False
    return all(
        cell.status in ("ok", "unsupported")
        and not cell.wrong
        and any(
            other.key == cell.key and other.has_version_of(cell) and not other.work_changes_since(cell)
            for other in latest.cells
        )
        for cell in run.cells
    )


def _fit_run(results: Results, name: str, store: Store) -> RunSummary:
    title = f"Run {results.run_id}" if results.run_id else name
    if results.purpose.chooses_sides:
        raise UsageError(
            f"{title} was made by `{results.purpose.command}`, which chose its cells. Nothing was pinned.",
            "Name a run of `dgcloud submit`.",
        )
    if results.left_out and not results.results:
        raise IncompleteError(
            f"{title} measured nothing, because nothing had changed. Nothing was pinned.",
            "Accept a run that was made without --changed-only.",
        )
    lacking = [
        f"{result.label} ({result.status})" for result in results.results if result.status in ("failed", "missing")
    ]
    if lacking or not results.complete or not any(result.status == "ok" for result in results.results):
        raise IncompleteError(
            f"{title} is incomplete{f': {wording.some(lacking)}' if lacking else ''}. Nothing was pinned.",
            "Accept a run in which every cell was measured.",
        )
    if wrong := [result.label for result in results.results if result.accuracy and not result.accuracy.passed]:
        raise UsageError(
            f"{title} has wrong outputs: {wording.some(wrong)}. Nothing was pinned.",
            "Correct the model, or its golden files and tolerances, and accept a new run.",
        )
    if collapsed := _collapsed(results, store):
        raise UsageError(
            f"{title} has outputs that no longer depend on the input: {wording.some(collapsed)}. Nothing was pinned.",
            "Correct the model. If this is intended, set allow_collapse = true in [gate].",
        )
    return summarise(results, name)


def _collapsed(results: Results, store: Store) -> list[str]:
    if not any(result.accuracy and result.accuracy.varies is False for result in results.results):
        return []
    verdict = gate_by_config(results, store, None)
    return [cell.label for cell in verdict.cells if any(map(_is_collapse, cell.checks))]


def _is_collapse(check: Check) -> bool:
    return check.name == "collapse" and check.outcome == "regression"


def _advise(pin: Pin, runs: Sequence[RunSummary], progress: Progress) -> None:
    measured = [cell for run in runs for cell in run.cells if cell.status == "ok"]
    cells = {cell.key for cell in measured}
    pinned = [one for acceptance in pin.acceptances for one in acceptance.cells if one.key in cells]
    if unsteady := [one.label for one in pinned if not one.runs_ms]:
        progress.warning(
            f"No latency is pinned for {wording.some(unsteady)}: every run was throttled, drifting "
            "or not in the foreground. A changed model will be paired with this run's commit instead."
        )
    versions = {one.key: one.subject for one in pinned}
    if mixed := sorted({cell.label for cell in measured if differences(cell.version, versions[cell.key])}):
        progress.warning(f"These runs measured different model files or runtime versions: {wording.some(mixed)}.")
    if len(runs) < MIN_RUNS and any(one.runs_ms for one in pinned):
        progress.notice(
            f"With under {MIN_RUNS} runs pinned, the gate needs stored runs to know the noise. "
            f"`dgcloud baseline accept --last {MIN_RUNS}` makes a baseline that stands alone."
        )
