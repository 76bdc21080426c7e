import pytest

from dgcloud.schema.records import Backend
from dgcloud.schema.results import Attempt, Latency
from tests.support.gate.runs import STEADY_MS, cell, check, nights, run, verdict_of

UPGRADED = {"runtime_version": "1.21.0"}


NOISY_MS = (20, 23, 18, 22, 21, 17, 19, 22.5, 18.5, 20)


def confirmed(*medians_ms, **fields):
    attempts = [Attempt(job=f"j{index}", status="ok", median_ms=ms) for index, ms in enumerate(medians_ms)]
    return cell(medians_ms[0], attempts=attempts, **fields)


@pytest.mark.parametrize("source", ["stored", "named"])
@pytest.mark.parametrize(
    ("median_ms", "outcome"), [(20.2, "pass"), (10, "pass"), (22.4, "inconclusive"), (26, "regression")]
)
def test_one_run_is_a_regression_only_past_the_limit(source, median_ms, outcome):
    assert verdict_of(cell(median_ms), **{source: nights()}).outcome == outcome


@pytest.mark.parametrize("runs", [1, 4])
@pytest.mark.parametrize("median_ms", [20, 26, 200])
def test_under_five_runs_decide_nothing(runs, median_ms):
    verdict = verdict_of(cell(median_ms), named=nights(STEADY_MS[:runs]), max_median_ms=1000)
    assert verdict.outcome == "inconclusive"
    assert f"needs 5 comparable runs, and has {runs}" in verdict.summary
    assert verdict.cells[0].change.percent == pytest.approx(100 * (median_ms / 20 - 1), abs=3)


def test_a_run_like_a_noisy_farms_others_is_no_regression():
    assert verdict_of(cell(26), stored=nights((20, 25, 18, 24, 21, 17))).outcome == "inconclusive"


@pytest.mark.parametrize(("median_ms", "outcome"), [(24.5, "inconclusive"), (40, "regression")])
def test_a_changed_model_must_stand_far_out_from_a_noisy_farm(median_ms, outcome):
    candidate = confirmed(*[median_ms] * 3, conditions=UPGRADED)
    assert verdict_of(candidate, stored=nights(NOISY_MS)).outcome == outcome


@pytest.mark.parametrize(
    ("medians_ms", "conditions", "outcome"),
    [
        ([20], {}, "pass"),
        ([22], {}, "inconclusive"),
        ([22, 21.5, 22.5], {}, "pass"),
        ([25, 24.5, 25.5], {}, "inconclusive"),
        ([20], UPGRADED, "inconclusive"),
        ([22, 21.5, 22.5], UPGRADED, "inconclusive"),
    ],
)
def test_noise_alone_holds_only_a_model_that_has_changed(medians_ms, conditions, outcome):
    assert verdict_of(confirmed(*medians_ms, conditions=conditions), stored=nights(NOISY_MS)).outcome == outcome


def test_confirming_jobs_settle_a_suspicion_either_way():
    assert verdict_of(cell(22.4), stored=nights()).cells[0].confirm
    assert verdict_of(confirmed(22.4, 22.3, 22.5), stored=nights()).outcome == "regression"
    assert verdict_of(confirmed(22.4, 20, 19.9), stored=nights()).outcome == "pass"


def test_a_freak_job_is_reported_and_outvoted():
    verdict = verdict_of(confirmed(298, 20, 20.3), stored=nights())
    assert verdict.outcome == "pass"
    assert "298 ms was left out" in verdict.notes[0]


def test_a_freak_run_in_the_baseline_hides_nothing():
    verdict = verdict_of(cell(26), stored=nights((298, *STEADY_MS)))
    assert verdict.outcome == "regression"
    assert "298 ms was left out" in verdict.notes[0]


def test_the_slower_of_a_devices_two_speeds_is_no_regression():
    assert verdict_of(cell(30), named=nights((20, 30.2, 20.1, 29.8, 19.9))).outcome == "inconclusive"


def test_a_runtime_upgrade_is_compared_and_named():
    verdict = verdict_of(cell(30, conditions=UPGRADED), stored=nights())
    assert verdict.outcome == "regression"
    assert "runtime version 1.20.0 -> 1.21.0" in verdict.summary


@pytest.mark.parametrize(
    ("before", "outcome"), [(1, "inconclusive"), (2, "regression"), (4, "regression"), (25, "regression")]
)
def test_running_an_upgrade_again_confirms_it_and_it_stays_red(before, outcome):
    stored = nights() + nights([22.4] * before, first=10, conditions=UPGRADED)
    assert verdict_of(cell(22.4, conditions=UPGRADED), stored=stored).outcome == outcome


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"farm": "host"}, "farm firebase -> host"),
        ({"harness": "host"}, "harness android -> host"),
        ({"harness_version": "2"}, "harness version 1 -> 2"),
        ({"os_build": "AP2A.9"}, "OS build AP1A.1 -> AP2A.9"),
        ({"runtime": "litert"}, "runtime onnx -> litert"),
    ],
)
def test_unlike_runs_are_not_compared_and_the_difference_is_named(change, named):
    changed = change | {"model_sha256": "d" * 64}
    verdict = verdict_of(cell(60, peak_mb=500, conditions=changed), stored=nights(peak_mb=50))
    assert (verdict.outcome, verdict.cells[0].change) == ("inconclusive", None)
    assert f"6 runs left out: {named}" in verdict.summary


def test_another_gpu_back_end_is_a_change_of_environment():
    opencl, opengl = (Backend(requested="gpu", observed="gpu", detail=name) for name in ("OpenCL", "OpenGL"))
    verdict = verdict_of(cell(60, backend=opengl), stored=nights(backend=opencl))
    assert (verdict.outcome, verdict.cells[0].change) == ("pass", None)
    assert "GPU back end OpenCL -> OpenGL" in check(verdict, "history").message
    changed = cell(60, backend=opengl, conditions={"model_sha256": "d" * 64})
    assert verdict_of(changed, stored=nights(backend=opencl)).outcome == "inconclusive"


def test_another_phones_runs_are_never_a_baseline():
    verdict = verdict_of(run(cell(60, device="tokay:35"), device_set=None), named=nights())
    assert (verdict.outcome, verdict.cells[0].change) == ("inconclusive", None)
    assert "shiba:34" in verdict.notes[0]


@pytest.mark.parametrize(
    ("flag", "cause"),
    {
        "throttled": "the device was throttled",
        "drift": "latency drifted",
        "capped": "the device lowered its maximum clock speed",
        "background": "the app was not in the foreground",
    }.items(),
)
def test_unsteady_runs_are_in_no_baseline_and_are_no_regression(flag, cause):
    hot = nights([40] * 6, first=10, flags=[flag])
    assert verdict_of(cell(30), stored=nights() + hot).outcome == "regression"
    assert f"4 runs left out: {cause}" in verdict_of(cell(30), stored=hot[:4]).summary
    assert verdict_of(cell(30), stored=nights([20]) + hot).outcome == "pass"
    changed = cell(30, flags=[flag], conditions={"model_sha256": "d" * 64})
    assert verdict_of(changed, stored=nights()).outcome == "inconclusive"


def test_only_the_same_statistic_is_compared():
    def only(**figures):
        return [run(cell(latency_ms=Latency(**figures)), night=night) for night in range(5)]

    assert verdict_of(cell(latency_ms=Latency(mean=30)), named=only(median=20)).outcome == "inconclusive"
    assert verdict_of(cell(latency_ms=Latency(median=30)), named=only(min=20)).outcome == "inconclusive"
    verdict = verdict_of(cell(latency_ms=Latency(median=10, mean=30)), named=only(mean=20))
    assert check(verdict, "history").message.startswith("Mean +50.0%")


@pytest.mark.parametrize(
    ("metric", "usual_ms", "now_ms", "outcome"),
    [
        ("frameOverrunMs", -8, 6, "regression"),
        ("frameOverrunMs", -8, -2, "regression"),
        ("frameOverrunMs", -3, -9, "pass"),
        ("frameOverrunMs", 0.1, 0.3, "pass"),
        ("sectionSumMs", 0, 0, "pass"),
        ("sectionSumMs", 0, 5, "regression"),
        ("sectionSumMs", 5, 0, "inconclusive"),
    ],
)
def test_a_metric_with_no_ratio_is_judged_as_a_share_of_a_frame(metric, usual_ms, now_ms, outcome):
    verdict = verdict_of(cell(now_ms, metric=metric), named=nights([usual_ms] * 5, metric=metric))
    assert verdict.outcome == outcome
    if change := verdict.cells[0].change:
        assert change.percent == pytest.approx(100 * (now_ms - usual_ms) / (1000 / 60), abs=1e-6)
        assert (change.baseline_ms, change.candidate_ms) == pytest.approx((usual_ms, now_ms))


def test_only_recent_runs_make_the_baseline():
    stored = nights([40] * 20) + nights(STEADY_MS * 2, first=20)
    assert verdict_of(cell(30), stored=stored).outcome == "regression"


def test_slow_nights_of_an_unchanged_model_do_not_stand_in_for_confirming_jobs():
    stored = nights() + nights([22.4, 22.5], first=10)
    verdict = verdict_of(cell(22.4), stored=stored)
    assert (verdict.outcome, verdict.cells[0].confirm) == ("regression", True)
    assert verdict_of(confirmed(22.4, 20, 19.9), stored=stored).outcome == "pass"
    assert not verdict_of(confirmed(22.4, 22.3, 22.5), stored=stored).cells[0].confirm


def test_earlier_runs_of_an_upgrade_do():
    stored = nights() + nights([22.4, 22.5], first=10, conditions=UPGRADED)
    assert not verdict_of(cell(22.4, conditions=UPGRADED), stored=stored).cells[0].confirm


@pytest.mark.parametrize(("median_ms", "outcome"), [(23, "inconclusive"), (30, "regression")])
def test_any_file_takes_strong_evidence_to_be_a_regression(median_ms, outcome):
    stored = nights((20, 21, 19, 20.8, 19.2, 20))
    candidate = confirmed(median_ms, median_ms, median_ms)
    assert verdict_of(candidate, stored=stored).outcome == outcome
    candidate.conditions.model_sha256 = "d" * 64
    assert verdict_of(candidate, stored=stored).outcome == outcome


@pytest.mark.parametrize("earlier_flags", [[], ["throttled"]])
def test_a_throttled_phone_holds_no_unchanged_model_and_costs_no_job_but_budgets_apply(earlier_flags):
    hot, stored = cell(30, flags=["throttled"]), nights(flags=earlier_flags)
    verdict = verdict_of(hot, stored=stored)
    assert (verdict.outcome, verdict.cells[0].more_jobs) == ("pass", 0)
    assert verdict_of(hot, stored=stored, max_median_ms=25).outcome == "regression"
    assert verdict_of(hot, stored=nights([20], flags=earlier_flags)).outcome == "inconclusive"
    assert "the device was throttled" in check(verdict, "history").message
