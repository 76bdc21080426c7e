import math
from statistics import fmean, stdev

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgcloud.schema.policy import GateSettings
from dgcloud.schema.records import Block
from dgcloud.schema.verdict import Verdict
from tests.support.gate.runs import CONDITIONS, cell, check, jobs, nights, pairs, run, verdict_of

ITSELF = {"baseline_sha256": CONDITIONS["model_sha256"]}


@pytest.mark.parametrize(
    ("percents", "outcome", "confirm"),
    [
        ((0,), "pass", False),
        ((-40,), "pass", True),
        ((-40, -40), "pass", False),
        ((2,), "pass", False),
        ((6,), "inconclusive", True),
        ((300,), "inconclusive", True),
        ((15, 15), "inconclusive", True),
        ((15, 15, 15), "regression", False),
        ((6, 6, 6), "regression", False),
        ((6, 0, 0), "pass", False),
    ],
)
def test_only_three_jobs_make_a_regression(percents, outcome, confirm):
    verdict = verdict_of(cell(pairs=jobs(*percents)))
    assert (verdict.outcome, verdict.cells[0].confirm) == (outcome, confirm)


def test_a_slow_inference_in_every_turn_shows_though_blocks_differ_in_their_rounds():
    measured = jobs(0, 0, 0)
    for job in measured:
        for place, block in enumerate(job.blocks):
            rounds = 1 + place % 3
            block.baseline_ns = [slot * rounds for slot in block.baseline_ns]
            block.candidate_ns = [[first, second, 10 * third] * rounds for first, second, third in block.candidate_ns]
    assert check(verdict_of(cell(pairs=measured)), "all_steps").outcome == "regression"


def test_an_unconfirmed_suspicion_names_the_cell_and_what_would_settle_it():
    summary = verdict_of(cell(pairs=jobs(15))).summary
    assert "net / cpu on shiba:34" in summary
    assert "It needs 2 more jobs" in summary


def test_the_interval_follows_the_published_formula():
    measured = jobs(15, 15, 15, sd=0.04)
    changes = [
        fmean(math.log(slot[1]) for slot in block.candidate_ns) - fmean(math.log(slot[1]) for slot in block.baseline_ns)
        for job in measured
        for block in job.blocks
    ]
    error = math.sqrt((stdev(changes) ** 2 / 20 + 0.01**2) / 3)
    change = verdict_of(cell(pairs=measured)).cells[0].change
    assert change.percent == pytest.approx(100 * math.expm1(fmean(changes)))
    assert change.high_percent == pytest.approx(100 * math.expm1(fmean(changes) + 1.96 * error), abs=0.03)
    assert (change.jobs, change.baseline_ms) == (3, pytest.approx(20, rel=0.02))


def test_a_phone_that_slows_both_models_passes_whatever_last_night_measured():
    assert verdict_of(cell(26, pairs=jobs(0, baseline_ms=26)), stored=nights()).outcome == "pass"


def test_one_freak_job_is_reported_and_outvoted():
    verdict = verdict_of(cell(pairs=jobs(1390, 0, 1)))
    assert verdict.outcome == "pass"
    assert "Job 1 measured +13" in verdict.notes[0]


def test_one_freak_job_does_not_hide_a_regression():
    assert verdict_of(cell(pairs=jobs(15, -60, 15, 15))).outcome == "regression"


def test_noise_that_leaves_the_limit_possible_never_passes():
    level = [[1000], [1000]]
    swings = [Block(order="ABBA", baseline_ns=level, candidate_ns=[[ns], [ns]]) for ns in (500, 2000, 600, 1700)]
    verdict = verdict_of(cell(pairs=[pairs().model_copy(update={"blocks": swings})] * 12))
    assert (verdict.outcome, verdict.cells[0].confirm) == ("inconclusive", False)
    assert "too noisy" in verdict.summary


def test_few_blocks_widen_the_interval_and_one_gives_none():
    level = [[1000], [1000]]
    two = [Block(order="ABBA", baseline_ns=level, candidate_ns=[[ns], [ns]]) for ns in (990, 1010)]
    few, one = (verdict_of(cell(pairs=[pairs().model_copy(update={"blocks": two[:n]})])) for n in (2, 1))
    assert (few.outcome, few.cells[0].change.high_percent) == ("inconclusive", pytest.approx(13.7, abs=0.1))
    assert (one.outcome, one.cells[0].change.high_percent) == ("inconclusive", None)


def test_more_cells_need_stronger_evidence():
    suspect = cell(pairs=jobs(3.5, 3.5, 3.5, sd=0.002))
    others = [cell(model=f"other{index}", pairs=jobs(0)) for index in range(79)]
    assert verdict_of(suspect).outcome == "regression"
    assert verdict_of(run(suspect, *others)).outcome == "pass"


def test_pairs_without_blocks_are_incomplete():
    assert verdict_of(cell(pairs=[pairs(blocks=0)])).outcome == "incomplete"


def test_a_model_against_itself_tells_the_smallest_detectable_change():
    quiet, noisy = (verdict_of(cell(pairs=jobs(0, sd=sd, **ITSELF))) for sd in (0.01, 0.08))
    assert 4 < quiet.cells[0].detectable_percent < noisy.cells[0].detectable_percent < 12
    assert f"{quiet.cells[0].detectable_percent:.1f}%" in quiet.notes[0]
    assert verdict_of(cell(pairs=jobs(0))).cells[0].detectable_percent is None


def test_the_detectable_change_is_indeed_caught():
    percent = verdict_of(cell(pairs=jobs(0, sd=0.05, **ITSELF))).cells[0].detectable_percent
    trials = [[pairs(percent, sd=0.05, seed=3 * trial + job) for job in range(3)] for trial in range(20)]
    assert all(verdict_of(cell(pairs=measured)).outcome == "regression" for measured in trials)


def test_a_model_never_regresses_against_itself():
    assert verdict_of(cell(pairs=jobs(15, 15, 15, peaks_mb=(50, 90), **ITSELF))).outcome == "inconclusive"


slots = st.lists(st.lists(st.integers(-1, 10**15), max_size=3), max_size=2)
blocks = st.lists(st.builds(Block, order=st.just("ABBA"), baseline_ns=slots, candidate_ns=slots), max_size=3)


@given(st.lists(blocks, min_size=1, max_size=3))
def test_any_timings_give_a_verdict_that_survives_json(timings):
    measured = [pairs(blocks=0).model_copy(update={"blocks": job}) for job in timings]
    verdict = verdict_of(cell(pairs=measured))
    assert Verdict.model_validate_json(verdict.model_dump_json()) == verdict
    assert verdict.outcome != "regression" or len(timings) == 3


def test_a_tolerance_above_a_limit_is_refused():
    with pytest.raises(ValueError, match="must not exceed limit_percent"):
        GateSettings(tolerance_percent=15)
