"""Loads and first inferences, of which a disturbance may multiply any reading."""

import pytest

from dgcloud.schema.records import Slots
from dgcloud.schema.results import Attempt
from tests.support.gate.runs import STEADY_MS, cell, check, pairs, run, verdict_of

NEW = {"model_sha256": "d" * 64}


def job_with_loads(before_ms, after_ms):
    return pairs(blocks=6, baseline_load_ns=[before_ms * 10**6] * 6, candidate_load_ns=[after_ms * 10**6] * 6)


def earlier(firsts_ms):
    figures = enumerate(zip(STEADY_MS, firsts_ms, strict=True))
    return [run(cell(median_ms, first_ms=first_ms), night=night) for night, (median_ms, first_ms) in figures]


def changed(first_ms, **fields):
    figures = {"median_ms": 20, "first_ms": first_ms}
    attempts = [Attempt(job=f"j{number}", status="ok", metrics=figures) for number in range(3)]
    return cell(first_ms=first_ms, attempts=attempts, conditions=NEW, **fields)


@pytest.mark.parametrize(
    ("afters_ms", "outcome", "more_jobs"),
    [
        ((900,), "inconclusive", 1),
        ((900, 100), "pass", 0),
        ((900, 900), "inconclusive", 1),
        ((900, 900, 900), "regression", 0),
    ],
    ids=str,
)
def test_a_slower_load_takes_three_jobs_to_block(afters_ms, outcome, more_jobs):
    verdict = verdict_of(cell(pairs=[job_with_loads(100, after_ms) for after_ms in afters_ms]))
    assert (verdict.outcome, verdict.cells[0].more_jobs) == (outcome, more_jobs)


@pytest.mark.parametrize(
    ("worst_ms", "now_ms", "outcome"), [(110, 600, "inconclusive"), (500, 600, "pass"), (500, 1100, "inconclusive")]
)
def test_a_first_inference_is_held_against_the_worst_earlier_one(worst_ms, now_ms, outcome):
    assert verdict_of(changed(now_ms), stored=earlier([100] * 5 + [worst_ms])).outcome == outcome


@pytest.mark.parametrize(("in_blocks_ms", "outcome"), [(100, "pass"), (600, "inconclusive")])
def test_the_readings_in_its_blocks_count_against_earlier_runs_too(in_blocks_ms, outcome):
    job = pairs()
    for block in job.blocks:
        block.metrics["first_ms"] = Slots(baseline=[[in_blocks_ms]], candidate=[[in_blocks_ms]])
    verdict = verdict_of(changed(600, pairs=[job]), named=earlier([100] * 6))
    assert check(verdict, "first_inference").outcome == outcome
