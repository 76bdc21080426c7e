"""Further jobs for a paired cell, `detect_percent`, and the job bias that is learnt."""

import random

import pytest
from pydantic import ValidationError

from dgcloud.gate.admission import add_runs
from dgcloud.gate.past import Past
from dgcloud.gate.rule import Decision, Jobs, Schedule, decide
from dgcloud.gate.statistics import Estimate, t_quantile, to_log
from dgcloud.runs.gating import gate_run
from dgcloud.schema.policy import GatePolicy, GateSettings
from dgcloud.schema.records import Backend
from dgcloud.schema.results import Attempt
from dgcloud.store.project import Project
from dgcloud.store.runs import Store
from tests.support.gate.runs import CONDITIONS, cell, check, jobs, nights, pairs, run, save, summaries, verdict_of

POLICY = GatePolicy(suite=GateSettings(detect_percent=5))


def judged(*percents, detect_percent=5, stored=(), **options):
    return verdict_of(cell(pairs=jobs(*percents, **options)), stored=stored, detect_percent=detect_percent)


def aa_run(percents, *, night=0, sd=0.002, **fields):
    own_file = CONDITIONS["model_sha256"]
    cells = [
        cell(model=f"m{seed}", pairs=[pairs(percent, sd=sd, seed=seed, baseline_sha256=own_file)], **fields)
        for seed, percent in enumerate(percents)
    ]
    return run(*cells, night=night, narrowed=True, device_set="noise")


def bias_percent(stored, **fields):
    return verdict_of(cell(pairs=jobs(0), **fields), stored=stored, detect_percent=5).cells[0].job_bias_percent


@pytest.mark.parametrize(
    ("percents", "outcome", "confirm"),
    [
        ((0,), "pass", False),
        ((3.2,), "inconclusive", True),
        ((3.2, 1), "pass", False),
        ((30,), "inconclusive", True),
        ((30, 30), "inconclusive", True),
        ((5, 5, 5), "regression", False),
        ((3, 9, 3), "inconclusive", True),  # The jobs' own scatter is the error.
        ((25, 0, 0), "pass", False),
        ((25, 0, 25), "inconclusive", True),  # Two strays alike are not yet three jobs.
        ((25, 0, 25, 25), "regression", False),
        ((25, 25, 25, 0, 0, 0, 0), "inconclusive", True),  # Too many to be strays.
        ((-15,), "pass", True),  # Perhaps the baseline was disturbed,
        ((-15, 6), "inconclusive", True),  # as it was here,
        ((-15, 6, 6, 6), "regression", False),
        ((-15, -15), "pass", False),  # and not here.
    ],
    ids=str,
)
def test_a_cell_is_looked_at_after_each_job(percents, outcome, confirm):
    verdict = judged(*percents)
    assert (verdict.outcome, verdict.cells[0].confirm) == (outcome, confirm)


def test_a_generous_detect_percent_does_not_pass_a_suspicion():
    assert judged(5.5, detect_percent=10).cells[0].confirm
    assert judged(5.5, 5.5, 5.5, detect_percent=10).outcome == "regression"


def test_an_estimate_over_the_tolerance_must_rule_out_the_limit_more_surely():
    def decision(percent):
        """The 99% upper bound is just under the limit."""
        error = (to_log(9.9) - to_log(percent)) / t_quantile(0.99, 5)
        return decide(Estimate(to_log(percent), error, 5, 0), Jobs(1, 1, 6), Schedule.paired(GateSettings(), cells=40))

    assert decision(1.9) == Decision("pass", "within")
    assert decision(2.1) == Decision("inconclusive", "noisy", more_jobs=1)


def test_a_noisy_cell_is_no_regression_while_its_models_may_be_equal():
    estimate, schedule = Estimate(to_log(8.7), 0.016, 17, 0.006), Schedule.paired(GateSettings(), cells=40)
    assert estimate.low_percent(schedule.block_risk) > schedule.tolerance_percent
    assert decide(estimate, Jobs(3, 3, 18), schedule) == Decision("inconclusive", "suspected", more_jobs=1)


def test_an_open_cell_says_what_was_not_ruled_out():
    message = check(judged(3.2), "latency").message
    assert "too noisy to rule out the 5% limit firmly. It needs up to 11 more jobs" in message


@pytest.mark.parametrize("swing", [5, 18])
def test_a_cell_that_twelve_jobs_leave_open_is_inconclusive(swing):
    percents = [3.5 + swing, 3.5 - swing] * 6
    assert judged(*percents[:11]).cells[0].confirm
    verdict = judged(*percents)
    assert (verdict.outcome, verdict.cells[0].confirm) == ("inconclusive", False)


def test_no_job_is_asked_for_a_cell_that_another_comparison_has_blocked():
    def asks(median_ms):
        attempts = [Attempt(job=f"j{number}", status="ok", median_ms=median_ms) for number in range(3)]
        still_open = cell(median_ms, pairs=jobs(3, 9, 3), attempts=attempts)
        return verdict_of(still_open, named=nights(), detect_percent=5).cells[0].confirm

    assert (asks(20), asks(40)) == (True, False)


def test_a_finer_limit_holds_a_changed_model_that_has_no_baseline_model():
    plain, keyed = (verdict_of(cell(21.2), stored=nights(), **keys) for keys in ({}, {"detect_percent": 5}))
    assert keyed.cells == plain.cells
    changed = cell(20, conditions={"model_sha256": "d" * 64})
    assert verdict_of(changed, stored=nights()).outcome == "pass"
    assert verdict_of(changed, stored=nights(), detect_percent=5).outcome == "inconclusive"


def test_an_aa_cell_states_what_detect_percent_would_catch():
    noisy = aa_run([0], sd=0.06)
    usual, fine = (verdict_of(noisy, **keys).cells[0].detectable_percent for keys in ({}, {"detect_percent": 5}))
    assert fine == pytest.approx(5) and usual > 5


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"detect_percent": 2}, "tolerance_percent"),
        ({"detect_percent": 11}, "limit_percent"),
        ({"detect_percent": 5, "limit_percent": 4}, "limit_percent"),
        ({"detect_percent": 0, "tolerance_percent": 0}, "greater than 0"),
    ],
    ids=str,
)
def test_the_key_lies_between_the_tolerance_and_the_limit(keys, named):
    with pytest.raises(ValidationError, match=named):
        GateSettings(**keys)


def test_the_bias_is_learnt_from_the_same_farms_aa_cells():
    stored = [aa_run([3, -3] * 4)]
    assert bias_percent(stored) == pytest.approx(3, abs=0.1)
    assert bias_percent(stored, conditions={"farm": "host"}) == 1
    assert (judged(5, 5, 5).outcome, judged(5, 5, 5, stored=stored).outcome) == ("regression", "inconclusive")
    assert any("A bias of 3.0% a job" in note for note in judged(0, stored=stored).notes)


def test_the_bias_is_allowed_for_without_the_key_too():
    assert judged(5, 5, 5, detect_percent=None).outcome == "regression"
    assert judged(5, 5, 5, detect_percent=None, stored=[aa_run([3, -3] * 4)]).outcome != "regression"


@pytest.mark.parametrize(
    "stored",
    [aa_run([0] * 8), aa_run([0] * 7 + [25]), aa_run([25, 4]), aa_run([0] * 40, sd=0.04)],
    ids=["quiet", "one stray", "too few", "noisy blocks"],
)
def test_what_is_no_evidence_of_more_bias_leaves_the_usual_allowance(stored):
    assert bias_percent([stored]) == 1


def test_a_back_end_with_aa_cells_of_its_own_has_its_own_bias():
    gpu, cpu, other = (Backend(requested=name, observed=name) for name in ("gpu", "cpu", "xnnpack"))
    stored = [aa_run([4, -4] * 3, backend=gpu), aa_run([0] * 6, night=1, backend=cpu)]
    assert bias_percent(stored, backend=gpu) == pytest.approx(4, abs=0.1)
    assert bias_percent(stored, backend=cpu) == 1
    assert bias_percent(stored, backend=other) == pytest.approx(8**0.5, abs=0.1)


def test_the_bias_survives_the_checkpoint(project):
    save(aa_run([3, -3] * 4), *nights([20] * 12, first=1))
    first, again = (gate_run(run(cell(pairs=jobs(0))), POLICY, Project.of(Store.at(), None)) for _ in range(2))
    assert (project / ".dgcloud/summaries/.checkpoint").exists()
    assert first.cells[0].job_bias_percent == again.cells[0].job_bias_percent == pytest.approx(3, abs=0.1)


def test_a_stored_run_is_admitted_as_the_gate_judged_it():
    rng, seen = random.Random(1), set()
    earlier = [aa_run([2.5, -2.5, 2.5])]
    for _ in range(120):
        level = rng.uniform(0, 8)
        percents = [rng.gauss(level, 2) + 20 * (rng.random() < 0.1) for _ in range(rng.choice([1, 2, 3, 4, 6, 12]))]
        results = run(cell(pairs=jobs(*percents, blocks=6), conditions={"model_sha256": "d" * 64}))
        verdict = verdict_of(results, stored=earlier, detect_percent=5)
        state = add_runs(Past(), summaries([*earlier, results]), POLICY).stored.cells[-1].runs[0].state
        suspected = "suspected" in check(verdict, "latency").message
        expected = "rejected" if verdict.outcome == "regression" else "suspect" if suspected else "admitted"
        assert state == expected, percents
        seen.add(state)
    assert seen == {"admitted", "suspect", "rejected"}
