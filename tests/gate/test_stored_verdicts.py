"""A run stands the same whatever verdict is stored with it, and whatever is cached of it."""

import random
import shutil
from pathlib import Path

import pytest

from dgcloud.gate.admission import add_runs
from dgcloud.gate.past import Past
from dgcloud.gate.verdict import judge
from dgcloud.runs.gating import gate_run
from dgcloud.schema.acceptance import Acceptance
from dgcloud.schema.policy import GatePolicy, GateSettings
from dgcloud.schema.verdict import CellVerdict, Verdict
from dgcloud.store.acceptances import write_acceptance
from dgcloud.store.history import summaries_folder
from dgcloud.store.project import Project
from dgcloud.store.runs import Store
from tests.support.gate.runs import run, summaries
from tests.support.gate.situations import result, times

STRICT = GatePolicy()
LOOSE = GatePolicy(
    suite=GateSettings(
        tolerance_percent=100,
        limit_percent=150,
        history_limit_percent=150,
        max_memory_growth_percent=200,
        max_top1_drop=0.6,
    )
)
FAULTS = {
    "slower": {"latency_ms.median": times(1.5), "pairs.blocks.candidate_ns": times(1.5)},
    "less accurate": {"accuracy.metrics": {"top_1": 0.5}},
    "more memory": {"memory.peak_bytes": times(2), "pairs.candidate_memory.peak_bytes": times(2)},
    "larger": {"model_size_bytes": times(3)},
    "wrong": {"accuracy.passed": False},
    "collapsed": {"accuracy.varies": False},
    "fell back": {"backend.observed": "cpu"},
}
MISHAPS = [{"flags": ["throttled"]}, {"status": "failed"}, {"conditions.os_build": "AP2A.2"}]
SETTLING_NIGHTS = 6


def version(number):
    return {"conditions.model_sha256": f"{number:064x}", "facts.fingerprint": f"version {number}"}


def night_of(night, number, changes=None, *, paired_with=None):
    changes = version(number) | (changes or {})
    if paired_with is not None:
        changes["pairs.baseline_sha256"] = version(paired_with)["conditions.model_sha256"]
    measured = result(changes, is_paired=paired_with is not None)
    # Noise is added last, so that no two nights are copies.
    noise = random.Random(night).uniform(0.99, 1.01)
    for attempt in measured.attempts:
        attempt.metrics["median_ms"] *= noise
    return run(measured, night=night)


def settled():
    return [night_of(night, 0) for night in range(SETTLING_NIGHTS)]


def random_history(dice):
    """Long enough for a checkpoint. Some nights bring a new version, sound or not, and some a mishap."""
    runs, number, fault = settled(), 0, {}
    for night in range(SETTLING_NIGHTS, 14):
        paired_with = None
        if dice.random() < 0.4:
            number, fault = night, dice.choice([{}, {}, *FAULTS.values()])
            paired_with = dice.choice([None, 0])
        mishap = dice.choice(MISHAPS) if dice.random() < 0.2 else {}
        runs.append(night_of(night, number, fault | mishap, paired_with=paired_with))
    return runs


def stored_in(folder, runs, verdicts=None):
    store = Store.at(folder)
    for results, verdict in zip(runs, verdicts or [None] * len(runs), strict=True):
        store.save(results.model_copy(update={"gate": verdict}))
    return Project.of(store, None)


def nightly_verdicts(runs, policy):
    """Those that each run got on its night, and how it then stood in the history."""
    past, verdicts, states = Past(), [], []
    for results in runs:
        verdicts.append(judge(results, policy, past))
        add_runs(past, summaries([results]), policy)
        states.append(past.stored.cells[0].runs[-1].state)
    return verdicts, states


def opposite(verdict):
    outcome = "regression" if verdict.outcome == "pass" else "pass"
    cells = [CellVerdict(**cell.names(), outcome=outcome) for cell in verdict.cells]
    return Verdict(outcome=outcome, summary="", cells=cells)


@pytest.mark.parametrize("seed", range(6))
def test_no_stored_verdict_bears_on_a_later_one(tmp_path, seed):
    dice = random.Random(seed)
    runs = random_history(dice)
    then, today = dice.sample([STRICT, LOOSE], 2)
    verdicts, _ = nightly_verdicts(runs, then)
    expected, _ = nightly_verdicts(runs, today)
    for name, stored in {"none": None, "of their time": verdicts, "false": list(map(opposite, expected))}.items():
        project = stored_in(tmp_path / name, runs, stored)
        for night in (-1, -2):
            assert gate_run(project.store.load(runs[night].run_id), today, project) == expected[night], name


@pytest.mark.parametrize("seed", range(6))
def test_a_warm_cache_gives_the_verdict_of_a_cold_one(tmp_path, seed):
    dice = random.Random(f"cache {seed}")
    runs = random_history(dice)
    warm = stored_in(tmp_path / "warm", runs)
    policy, candidate = STRICT, runs[-1]
    gate_run(candidate, policy, warm)
    assert (summaries_folder(warm.store) / ".checkpoint").is_file()

    edits = ["nothing", "other rules", "an acceptance", "a run deleted", "a run rewritten", "a new run"]
    for edit in dice.sample(edits, len(edits)):
        if edit == "other rules":
            policy = LOOSE
        elif edit == "an acceptance":
            fingerprint = dice.choice(runs[SETTLING_NIGHTS:]).results[0].facts.fingerprint
            write_acceptance(warm, Acceptance(model="net", fingerprint=fingerprint, accepted_at="2025-01-01"))
        elif edit == "a run deleted":
            shutil.rmtree(warm.store.folder(runs[1].run_id))
        elif edit == "a run rewritten":
            warm.store.save(night_of(2, 0, FAULTS["wrong"]))
        elif edit == "a new run":
            candidate = night_of(20, 20, dice.choice(list(FAULTS.values())))
            warm.store.save(candidate)
        cold = Path(shutil.copytree(warm.folder, tmp_path / edit, ignore=shutil.ignore_patterns("summaries")))
        assert gate_run(candidate, policy, warm) == gate_run(candidate, policy, Project.of(Store.at(cold), None)), edit


@pytest.mark.parametrize("policy", [STRICT, LOOSE], ids=["strict", "loose"])
@pytest.mark.parametrize("seed", range(10))
def test_the_history_admits_what_the_gate_passes_and_nothing_that_it_fails(seed, policy):
    runs = random_history(random.Random(f"admission {seed}"))
    for results, verdict, state in zip(runs, *nightly_verdicts(runs, policy), strict=True):
        if verdict.outcome == "regression":
            assert state != "admitted", verdict.summary
        # A pair may pass against an older version, and still lose a gain that came after that.
        if verdict.outcome == "pass" and not results.results[0].pairs:
            assert state == "admitted", verdict.summary


def test_a_raised_tolerance_admits_the_runs_that_were_stored_as_failures(tmp_path):
    runs = settled() + [night_of(night, 1, FAULTS["slower"]) for night in range(6, 12)]
    verdicts, _ = nightly_verdicts(runs, STRICT)
    assert {verdict.outcome for verdict in verdicts[SETTLING_NIGHTS:]} == {"regression"}
    project = stored_in(tmp_path, runs, verdicts)
    verdict = gate_run(night_of(12, 1, FAULTS["slower"]), LOOSE, project)
    assert verdict.outcome == "pass"
    assert verdict.cells[0].change.baseline_ms == pytest.approx(30, rel=0.02)


@pytest.mark.parametrize("paired_with", [None, 0], ids=["alone", "paired"])
def test_a_fall_in_accuracy_that_no_stored_verdict_records_never_becomes_the_baseline(tmp_path, paired_with):
    fallen = [night_of(night, 1, FAULTS["less accurate"], paired_with=paired_with) for night in range(6, 12)]
    project = stored_in(tmp_path, settled() + fallen)
    verdict = gate_run(night_of(12, 1, FAULTS["less accurate"]), STRICT, project)
    assert verdict.outcome == "regression" and "Top-1 accuracy is 50.0% against 90.0%" in verdict.summary
