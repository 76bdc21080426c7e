"""Each check of the gate has a case that nothing else blocks, so taking any one out fails a test."""

import pytest

from dgcloud.gate import judge
from dgcloud.gate.checks.table import CHECKS
from tests.support.fields import assert_lists_each_once
from tests.support.gate.runs import MB
from tests.support.gate.situations import (
    ACCEPTED,
    FAR_OUTPUTS,
    MS,
    RANDOM_INPUTS,
    SLOWER,
    UNTRAINED,
    always,
    now,
    perplexities,
    times,
)

SUMS = "pairs.output_difference.sums"
ONE_SLOW_STEP = [[20 * MS, 20 * MS, 200 * MS]] * 2


def identity(check):
    """Names repeat, so a check is known by its function, and by the metric or threshold that it was made for."""
    if not hasattr(check.run, "func"):
        return check.run.__name__
    made_for = check.run.args[0]
    return f"{check.run.func.__name__} {getattr(made_for, 'key', None) or made_for.name}"


def slower_in(metric):
    return always({"metrics": {metric: 100}}) | now({"metrics": {metric: 300}})


def over_budget(metric, **budget):
    return "paired", now({"metrics": {metric: 100}}, **budget), "regression"


def grown(metric):
    return "paired", now({"metrics": {metric: 300}, "pairs.metrics": {metric: slots(1, 300)}}), "regression"


def slots(baseline, candidate):
    return {"baseline": [[baseline]], "candidate": [[candidate]]}


CASES = {
    "measured": ("history", now({"latency_ms": None}), "incomplete"),
    "accuracy": ("paired", now({"accuracy.passed": False}), "regression"),
    "undecided": ("history", now({"accuracy.undecided": "noisy"}), "inconclusive"),
    "interface": ("paired", now({"work.outputs.dtype": "int64"}), "regression"),
    "stated_settings": (
        "paired",
        now({"facts.stated_settings": {"eos": "9"}, "baseline.facts.stated_settings": {"eos": "2"}}),
        "inconclusive",
    ),
    "relabelling": ("paired", now({"baseline.labels_not_in_git": True, "pairs.baseline_top1": 0.5}), "inconclusive"),
    "infinite": ("paired", now({"work.outputs.infinite": "some"}), "regression"),
    "collapse": ("paired", now({"accuracy.varies": False}), "regression"),
    "fall_back": ("paired", now({"backend.observed": "cpu"}), "regression"),
    "lost_backend": ("paired", now({"backend.observed": "unverified"}), "inconclusive"),
    "timing": ("paired", now({"flags": ["unfinished"]}), "inconclusive"),
    "compare_time median_ms": ("paired", SLOWER, "regression"),
    "compare_time time_to_first_token_ms": ("history", slower_in("time_to_first_token_ms"), "regression"),
    "compare_time deepest_token_ms": ("history", slower_in("deepest_token_ms"), "regression"),
    "compare_secondary all_steps_ms": ("paired", now({"pairs.blocks.candidate_ns": ONE_SLOW_STEP}), "regression"),
    "growth fastest_load_ms": ("paired", now({"pairs.candidate_load_ns": times(10)}), "regression"),
    "growth first_ms": ("paired", now({"pairs.blocks.metrics.candidate": times(10)}), "regression"),
    "growth tail_ms": ("paired", now({"pairs.long_run.candidate_ns": times(10)}), "regression"),
    "growth peak_memory_mb": ("paired", now({"pairs.candidate_memory.peak_bytes": 200 * MB}), "regression"),
    "growth leak_kb": ("paired", now({"pairs.candidate_memory.leak_bytes": 131_000}), "regression"),
    "growth model_size_mb": ("paired", now({"model_size_bytes": times(3)}), "regression"),
    "growth perplexity": ("paired", now({"pairs.metrics": perplexities(20, 31)}), "regression"),
    "budget perplexity": ("history", now({"metrics": {"perplexity": 100}}, max_perplexity=99), "regression"),
    "budget first_load_ms": ("paired", now({}, max_load_ms=29), "regression"),
    "budget median_ms": ("paired", now({}, max_median_ms=19), "regression"),
    "budget p90_ms": ("paired", now({}, max_p90_ms=20), "regression"),
    "budget peak_memory_mb": ("paired", now({}, max_memory_mb=99), "regression"),
    "budget model_size_mb": ("paired", now({}, max_size_mb=9), "regression"),
    "budget real_time_factor": over_budget("real_time_factor", max_real_time_factor=99),
    "budget items_per_sec": over_budget("items_per_sec", min_items_per_sec=101),
    "budget prefill_tokens_per_sec": over_budget("prefill_tokens_per_sec", min_prefill_tokens_per_sec=101),
    "budget decode_tokens_per_sec": over_budget("decode_tokens_per_sec", min_decode_tokens_per_sec=101),
    "budget time_to_first_token_ms": (
        "history",
        always({"metrics": {"time_to_first_token_ms": 100}}) | now({}, max_time_to_first_token_ms=99),
        "regression",
    ),
    "budget p99_ms": over_budget("p99_ms", max_p99_ms=99),
    "budget achieved_fps": over_budget("achieved_fps", min_achieved_fps=101),
    "budget missed_frames_percent": over_budget("missed_frames_percent", max_missed_frames_percent=0),
    "budget sustained_slowdown_percent": over_budget("sustained_slowdown_percent", max_sustained_slowdown_percent=99),
    "budget steady_secs": over_budget("steady_secs", min_steady_secs=101),
    "budget memory_trend_mb_per_min": over_budget("memory_trend_mb_per_min", max_memory_trend_mb_per_min=99),
    "growth p99_ms": grown("p99_ms"),
    "growth missed_frames_percent": grown("missed_frames_percent"),
    "growth sustained_slowdown_percent": grown("sustained_slowdown_percent"),
    "growth memory_trend_mb_per_min": grown("memory_trend_mb_per_min"),
    "growth first_result_ms": grown("first_result_ms"),
    "growth later_result_ms": grown("later_result_ms"),
    "budget first_result_ms": over_budget("first_result_ms", max_first_result_ms=99),
    "budget later_result_ms": over_budget("later_result_ms", max_later_result_ms=99),
    "budget energy_mj": over_budget("energy_mj", max_energy_mj=99),
    "cool_start": ("paired", now({"flags": ["warm_start"]}, max_sustained_slowdown_percent=25), "inconclusive"),
    "finer_limit": ("history", now({}, detect_percent=5), "inconclusive"),
    "equal_work": ("paired", now({"baseline.contrast.does_less_work": True}), "inconclusive"),
    "skipped_work": ("paired", RANDOM_INPUTS | now({"facts.skippable_work": "If"}), "inconclusive"),
    "top1_drop": ("paired", now({"accuracy.metrics": {"top_1": 0.5}}), "regression"),
    "agreement": ("paired", UNTRAINED | FAR_OUTPUTS, "regression"),
    "unseen_outputs": ("history", always({"accuracy.metrics": {}}), "inconclusive"),
    "threshold max_output_difference": ("paired", FAR_OUTPUTS | now({}, max_output_difference=0.5), "regression"),
    "threshold max_kl_divergence": ("paired", now({"pairs.kl_divergence": 0.2}, max_kl_divergence=0.1), "regression"),
    "threshold min_snr_db": ("paired", FAR_OUTPUTS | now({}, min_snr_db=10), "regression"),
    "threshold min_cosine": ("paired", FAR_OUTPUTS | now({f"{SUMS}.products": 0.5}, min_cosine=0.9), "regression"),
    "threshold min_top1_agreement": ("paired", now({f"{SUMS}.matching_rows": 4}, min_top1_agreement=0.9), "regression"),
}
ONLY_TELLING = {"other_changes": (now({"pairs.changes": ["num_threads 4 -> 1"]}), "changes")}
"""Checks that never block, each with the name under which a verdict shows it."""


def take_out(check, monkeypatch):
    monkeypatch.setattr(judge, "CHECKS", [other for other in CHECKS if other is not check])


def test_the_cases_are_those_of_the_checks():
    assert_lists_each_once([*CASES, *ONLY_TELLING], map(identity, CHECKS))


@pytest.mark.parametrize("check", [check for check in CHECKS if identity(check) not in ONLY_TELLING], ids=identity)
def test_a_check_has_a_case_that_only_it_blocks(check, monkeypatch):
    mode, situation, outcome = CASES[identity(check)]
    assert situation.verdict(mode).outcome == outcome
    take_out(check, monkeypatch)
    verdict = situation.verdict(mode)
    assert verdict.outcome == "pass", verdict.summary


@pytest.mark.parametrize("check", [check for check in CHECKS if identity(check) in CASES], ids=identity)
def test_an_acceptance_excuses_only_a_comparison(check):
    mode, situation, outcome = CASES[identity(check)]
    is_absolute = identity(check).split()[0] in ("measured", "accuracy", "fall_back", "timing", "cool_start", "budget")
    assert (situation.verdict(mode).accept_command is None) == is_absolute
    assert (situation | ACCEPTED).verdict(mode).outcome == (outcome if is_absolute else "pass")


@pytest.mark.parametrize("check", [check for check in CHECKS if identity(check) in ONLY_TELLING], ids=identity)
def test_a_check_that_never_blocks_is_seen_in_the_verdict(check, monkeypatch):
    situation, name = ONLY_TELLING[identity(check)]
    assert name in [found.name for found in situation.verdict("paired").cells[0].checks]
    take_out(check, monkeypatch)
    assert name not in [found.name for found in situation.verdict("paired").cells[0].checks]
