"""A paired case loads its models dozens of times, so the estimate must know what a load takes."""

import pytest

from dgcloud.errors import UsageError
from tests.support.models import onnx_model

PAIRED = 'baseline = "old.onnx"\nscenarios = ["{}"]\ntiming.cool_down_max_secs = 0\ntiming.charge_max_secs = 0'


def estimate_secs(bench, scenario="nnapi", devices=1):
    bench.configure(devices=devices, model_keys=PAIRED.format(scenario))
    return bench.dry_run().jobs[0].estimate_secs


def store_run(bench, load_ms, scenario="nnapi"):
    bench.configure(devices=len(load_ms), model_keys=PAIRED.format(scenario))
    results = bench.submit()
    for result, each_ms in zip(results.results, load_ms, strict=True):
        result.load_ms = each_ms
    bench.store.save(results)
    bench.services.clock.sleep(1)


def test_a_load_on_an_accelerator_is_taken_to_last_seconds(bench):
    assert estimate_secs(bench, "nnapi") - estimate_secs(bench, "cpu_1thread") > 24 * 1.5
    assert estimate_secs(bench, "xnnpack_4threads") == estimate_secs(bench, "cpu_1thread")


def test_the_latest_stored_load_time_replaces_the_assumption(bench):
    assumed_secs = estimate_secs(bench)
    store_run(bench, [10_000])
    assert estimate_secs(bench) > assumed_secs + 60
    store_run(bench, [100])
    assert estimate_secs(bench) < assumed_secs / 2


def test_the_slowest_device_counts(bench):
    store_run(bench, [100, 10_000])
    assert estimate_secs(bench, devices=2) > 150 > 3 * estimate_secs(bench, devices=1)


def test_a_quick_load_says_nothing_of_another_device_or_scenario(bench):
    assumed_secs = estimate_secs(bench)
    store_run(bench, [100])
    assert estimate_secs(bench, devices=2) == assumed_secs
    assert estimate_secs(bench, "gpu_default") == assumed_secs


def test_a_model_that_has_grown_is_taken_to_load_longer(bench):
    store_run(bench, [100])
    before_secs = estimate_secs(bench)
    onnx_model(bench.folder / "model.onnx", layers=40)
    assert bench.dry_run().jobs[0].estimate_secs > before_secs + 44


def test_a_budget_refuses_a_run_whose_loads_would_break_it(bench):
    store_run(bench, [10_000])
    bench.configure(devices=1, model_keys=PAIRED.format("nnapi"), tables="[budget]\nmax_device_minutes = 2")
    with pytest.raises(UsageError, match="max_device_minutes"):
        bench.submit()


def test_the_estimate_expects_an_early_end_but_the_time_out_allows_for_every_block(bench):
    jobs = []
    for timing in ("", "timing.paired_blocks = 10", "timing.paired_blocks = 20"):
        bench.configure(devices=1, model_keys=f"{PAIRED.format('nnapi')}\n{timing}")
        jobs += bench.dry_run().jobs
    usual, ten, twenty = jobs
    assert usual.estimate_secs == ten.estimate_secs < twenty.estimate_secs
    assert usual.timeout_secs == twenty.timeout_secs


def test_a_slow_pair_is_allowed_six_blocks_whatever_max_secs_says(bench):
    bench.configure(devices=1, model_keys=f"{PAIRED.format('cpu_1thread')}\nexpected_ms = 2000\ntiming.max_secs = 1")
    six_blocks_secs = 6 * 18 * 2
    assert six_blocks_secs < bench.dry_run().jobs[0].estimate_secs < 1.5 * six_blocks_secs
