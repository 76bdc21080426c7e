"""The checkpoints spare the gate from judging a stored run twice, and never change a verdict."""

import os
import shutil
import sys

import pytest

from dgcloud.gate.past import Past
from dgcloud.runs.gating import gate_run
from dgcloud.schema.policy import GatePolicy
from dgcloud.store import checkpoint, history, workers
from dgcloud.store.project import Project
from dgcloud.store.runs import RESULTS_FILE, Store
from tests.support.gate.runs import cell, nights, run, save


@pytest.fixture
def gate(project, monkeypatch):
    """Gives the baseline's milliseconds, and how many stored runs were judged."""
    judged = []
    add_runs = checkpoint.add_runs

    def counting(past, runs, policy):
        runs = list(runs)
        judged.extend(runs)
        return add_runs(past, runs, policy)

    monkeypatch.setattr(checkpoint, "add_runs", counting)

    def gate(night=500):
        judged.clear()
        verdict = gate_run(run(cell(20), night=night), GatePolicy(), Project.of(Store.at(), None))
        return verdict.cells[0].change.baseline_ms, len(judged)

    return gate


def test_a_gate_judges_only_the_runs_that_are_new(gate):
    save(*nights([20] * 30))
    assert [gate()[1], gate()[1]] == [30, 0]
    counts = []
    for night in range(30, 40):
        save(*nights([20], first=night))
        counts.append(gate()[1])
    assert counts == [1, 1, 1, 1, 10] * 2  # Every fifth gate settles five runs.


def test_a_slightly_older_candidate_starts_from_the_settled_runs(gate):
    save(*nights([20] * 30))
    gate()
    assert gate(night=27)[1] == 2


def test_a_recent_run_that_is_rewritten_at_the_same_size_is_judged_again(gate):
    path = Store.at().folder(save(*nights([20] * 30))[-1]) / RESULTS_FILE
    assert gate()[0] == pytest.approx(20)
    before = path.stat()
    path.write_text(path.read_text().replace("20.0", "19.0"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + 10**9))
    assert path.stat().st_size == before.st_size
    assert gate() == (pytest.approx(19.9, abs=0.01), 5)


@pytest.fixture
def two_workers(monkeypatch):
    monkeypatch.setattr(workers, "FEWEST_RUNS_EACH", 3)
    monkeypatch.setattr(workers, "_cores", lambda: 2)
    monkeypatch.setattr(checkpoint, "_BATCH_RUNS", 10)


def test_runs_that_are_judged_while_workers_read_on_are_judged_once(gate, two_workers):
    save(*nights([20] * 30))
    assert [gate(), gate(), gate(night=27)[1]] == [(pytest.approx(20), 30), (pytest.approx(20), 0), 2]


def test_runs_that_were_judged_too_early_are_judged_again_in_their_order(project, two_workers, monkeypatch):
    runs = nights([20 + night / 100 for night in range(30)])
    for late in runs[:8]:  # A wrong clock gave them early ids.
        late.selection.follows = runs[-1].run_id
    save(*runs)

    def cold_ledger():
        shutil.rmtree(history.summaries_folder(Store.at()), ignore_errors=True)
        candidate = checkpoint.Stamp(run_id=None, created_at=None, git_commit=None)
        past = checkpoint.with_stored_runs(Past(), candidate, history.Summaries(Store.at()), GatePolicy())
        return past.stored.model_dump()

    with_workers = cold_ledger()
    monkeypatch.setattr(workers, "_cores", lambda: 1)
    assert with_workers == cold_ledger()


def test_the_runs_of_workers_that_die_are_read_here(gate, two_workers, monkeypatch):
    monkeypatch.setattr(workers.python, "command", lambda module: [sys.executable, "-c", ""])
    save(*nights([20] * 12))
    assert gate() == (pytest.approx(20), 12)


def test_another_version_judges_every_run_again(gate, monkeypatch):
    save(*nights([20] * 12))
    gate()
    monkeypatch.setattr(checkpoint, "CACHE_KEY", "another")
    assert gate()[1] == 12


def test_workers_read_a_long_history_and_leave_a_damaged_run_to_be_reported(project, two_workers, monkeypatch):
    read_here = []
    read_results = history.read_results
    monkeypatch.setattr(history, "read_results", lambda path, name: read_here.append(path) or read_results(path, name))
    damaged = Store.at().folder(save(*nights([20] * 8))[2]) / RESULTS_FILE
    damaged.write_text("{")

    verdict = gate_run(run(cell(30)), GatePolicy(), Project.of(Store.at(), None))
    assert (verdict.outcome, verdict.cells[0].change.baseline_ms) == ("regression", pytest.approx(20))
    assert f"Skipped run {damaged.parent.name}" in " ".join(verdict.notes)
    assert read_here == [damaged]
