"""`dgcloud baseline accept`: chooses the runs, refuses those that are unfit, and records who accepted them."""

import contextlib
import getpass
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from dgcloud.errors import IncompleteError, UsageError
from dgcloud.gate import wording
from dgcloud.gate.baselines import MIN_RUNS
from dgcloud.gate.summary import summarise
from dgcloud.progress import Progress
from dgcloud.runs.gating import expand_names, gate_run, load_run_or_file
from dgcloud.schema.pin import Pin, Signature
from dgcloud.schema.results import Results
from dgcloud.schema.summary import RunSummary, differences
from dgcloud.store.history import SEARCHED_RUNS, Summaries, oldest_first
from dgcloud.store.pin import accept, read_pin, write_pin
from dgcloud.store.runs import Store
from dgcloud.suite.config.reading import load_config


def accept_runs(store: Store, names: Sequence[str], signature: Signature, progress: Progress) -> Pin:
    """Pins the runs or files named, and returns the whole of the new pin."""
    before = read_pin(store)
    runs: list[RunSummary] = []
    for name in expand_names(names):
        run = _fit_run(store, name)
        if not any(run.is_copy_of(other) for other in runs):
            runs.append(run)
    runs = oldest_first(runs)
    pin = accept(before, runs, signature)
    write_pin(store, pin)
    _advise(pin, runs, progress)
    return pin


def latest_runs(store: Store, wanted: int) -> list[str]:
    """The latest run, and those before it of the same model files and runtimes on the same device set."""
    latest = summarise(store.load(None), store.find(None))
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


def author(project: Path) -> str | None:
    """Whoever started the CI job, else git's user, else the login name."""
    for variable in ("GITHUB_ACTOR", "GITLAB_USER_NAME"):
        if name := os.environ.get(variable):
            return name
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        command = ["git", "config", "user.name"]
        done = subprocess.run(command, cwd=project, capture_output=True, encoding="utf-8", errors="replace", timeout=5)
        if name := done.stdout.strip():
            return name
    with contextlib.suppress(OSError, KeyError, ImportError):
        return getpass.getuser()
    return None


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


def _fit_run(store: Store, name: str) -> RunSummary:
    results = load_run_or_file(store, name)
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
    verdict = gate_run(results, load_config(None, store.root.parent).gate_policy(), store)
    return [cell.label for cell in verdict.cells if any(check.name == "collapse" for check in cell.checks)]


def _advise(pin: Pin, runs: Sequence[RunSummary], progress: Progress) -> None:
    measured = [cell for run in runs for cell in run.cells if cell.status == "ok"]
    cells = {cell.key for cell in measured}
    pinned = [one for acceptance in pin.acceptances for one in acceptance.cells if one.key in cells]
    if unsteady := [one.label for one in pinned if not one.runs_ms]:
        progress.warning(f"No latency is pinned for {wording.some(unsteady)}: every run was throttled or drifting.")
    subjects = {one.key: one.subject for one in pinned}
    if mixed := sorted({cell.label for cell in measured if differences(cell.version, subjects[cell.key])}):
        progress.warning(f"These runs measured different model files or runtime versions: {wording.some(mixed)}.")
    if any(0 < len(one.runs_ms) < MIN_RUNS for one in pinned):
        progress.notice(
            f"With under {MIN_RUNS} steady runs pinned, the gate needs stored runs to know the noise. "
            f"`dgcloud baseline accept --last {MIN_RUNS}` makes a baseline that stands alone."
        )
