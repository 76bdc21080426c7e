"""A streak spares the judge most of a quiet history, and leaves the very ledger that judging every run would."""

import math
import random

import pytest

from dgcloud.gate import admission
from dgcloud.gate.cell_history import KEPT_RUNS
from dgcloud.gate.past import Past
from dgcloud.gate.pinning import pinned_lines
from dgcloud.gate.streaks import Streak
from dgcloud.schema.pin import PinnedSet
from dgcloud.schema.policy import GatePolicy, GateSettings
from dgcloud.schema.records import Accuracy, Backend
from tests.support.gate.runs import MB, cell, nights, run, summaries, unmeasured

# What may befall one night, or all the nights from it on.
EVENTS = [
    {"slower": 1.015},
    {"slower": 1.04},
    {"slower": 1.3},
    {"slower": 0.7},
    {"peak_mb": 60},
    {"peak_mb": 35},
    {"model_size_bytes": 2 * MB},
    {"first_ms": 900},
    {"top_1": 0.5},
    {"flags": ["throttled"]},
    {"backend": Backend(requested="gpu", observed="cpu")},
    {"conditions": {"model_sha256": "d" * 64}},
    {"conditions": {"os_build": "AP2A.2"}},
    {"status": "failed"},
    {"device": "husky:34"},
]
USUAL = {"slower": 1, "peak_mb": 50, "model_size_bytes": MB, "first_ms": 40, "top_1": 0.9}
SETTINGS = [{}, {"max_median_ms": 20.2}, {"max_memory_mb": 50.5}, {"tolerance_percent": 0.5}]


def measured(rng, noise, *, slower, peak_mb, top_1, status="ok", **fields):
    if status != "ok":
        return unmeasured(status)
    accuracy = Accuracy(passed=True, metrics={"top_1": top_1})
    median_ms = 20 * slower * math.exp(rng.gauss(0, noise))
    return cell(median_ms, peak_mb=peak_mb + rng.gauss(0, 0.3), accuracy=accuracy, **fields)


def history(rng, event):
    """Quiet nights, in which the event comes once and later for good, and then others at random."""
    noise = rng.choice([0.002, 0.02]) if "slower" in event else 0.002
    plan = [{}] * 22 + [event] + [{}] * 22 + [event] * 22 + rng.choices([{}, *EVENTS], k=2) + [{}] * 20
    return summaries(run(measured(rng, noise, **USUAL | each), night=night) for night, each in enumerate(plan))


def pin_of(runs):
    lines = list(pinned_lines([each.cells[0] for each in runs]))
    run_ids = [each.run_id for each in runs]
    return [PinnedSet(accepted_at=runs[0].created_at, device_set="pixel-set", runs=run_ids, cells=lines)]


@pytest.fixture
def assert_exact(monkeypatch):
    def ledgers(runs, settings, pinned):
        """The states of the kept runs after each night, and all of the last ledger."""
        past, states = Past(pinned=pinned), []

        def watched():
            for each in runs:
                yield each
                states.append([(kept.run_id, kept.state, kept.has_passed) for kept in past.stored.cells[0].runs])

        admission.add_runs(past, watched(), GatePolicy(suite=GateSettings(**settings)))
        return states, past.stored.model_dump()

    def assert_exact(runs, settings, pinned_runs):
        pinned = pin_of(runs[:pinned_runs]) if pinned_runs else ()
        spared = ledgers(runs, settings, pinned)
        monkeypatch.setattr(Streak, "vouches_for", lambda *_: False)
        assert spared == ledgers(runs, settings, pinned)

    return assert_exact


@pytest.mark.parametrize("place", range(len(EVENTS)))
def test_an_event_leaves_the_ledger_of_judging_every_run(place, assert_exact):
    rng = random.Random(place)
    assert_exact(history(rng, EVENTS[place]), rng.choice(SETTINGS), rng.choice([0, 1, 5]))


@pytest.mark.parametrize(("settings", "pinned_runs"), [({"max_median_ms": 22}, 0), ({}, 5)])
def test_a_creep_within_the_tolerance_still_meets_the_budget_and_the_pin(settings, pinned_runs, assert_exact):
    assert_exact(summaries(nights([20 * 1.002**night for night in range(80)])), settings, pinned_runs)


def test_only_the_start_of_a_quiet_history_and_its_slow_night_are_judged(monkeypatch):
    judged = []
    judge = admission._judge

    def counting(entry, *arguments, **options):
        judged.append(entry.run.cell.series["median_ms"].values[0])
        return judge(entry, *arguments, **options)

    monkeypatch.setattr(admission, "_judge", counting)
    admission.add_runs(Past(), summaries(nights([20, 20.1] * 30 + [30])), GatePolicy())
    assert len(judged) <= 2 * KEPT_RUNS
    assert judged[-1] == 30
