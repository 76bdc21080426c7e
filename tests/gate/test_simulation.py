"""The simulated noise is what it claims to be, and a few suites of it meet the gate's targets."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import gate_noise as noise
from benchmarks.gate_nights import simulate_history
from benchmarks.gate_pairs import simulate
from benchmarks.gate_simulation import MOST_FALSE_ALARM_PERCENT, generator, missed_targets
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.timing import MIN_BLOCKS, Sparing
from tests.support import needs


def missed(phones, name, **settings):
    rng, settings = generator(1, name), GateSettings(**settings)
    unchanged = simulate(rng, phones, settings, 0, noise.CELLS, suites=30)
    return missed_targets(unchanged, simulate(rng, phones, settings, 10, 1, suites=400))


@pytest.mark.parametrize("name", noise.FARMS)
def test_a_few_paired_suites_meet_the_targets(name):
    assert missed(noise.FARMS[name], name) == []


def test_so_do_real_phones():
    assert missed(noise.read_traces(needs.shared("corpus/traces")), "traces") == []


@pytest.mark.long
def test_a_slow_pair_needs_to_reload_to_keep_false_alarms_rare():
    def false_alarms(blocks_per_load):
        phones = [replace(noise.HARSH, blocks=MIN_BLOCKS, blocks_per_load=blocks_per_load)]
        return simulate(generator(1, "loads"), phones, GateSettings(), 0, noise.CELLS, suites=1000).share("regression")

    assert false_alarms(Sparing(min_ram_bytes=0).blocks_per_load) <= MOST_FALSE_ALARM_PERCENT < false_alarms(MIN_BLOCKS)


def test_detect_percent_catches_what_it_names():
    five = simulate(generator(1, "typical"), [noise.TYPICAL], GateSettings(detect_percent=5), 5, 1, suites=400)
    assert five.share("regression") >= 98


def test_harsh_nights_make_no_regression_of_an_equal_model():
    tallies = simulate_history(generator(1, "harsh"), [noise.HARSH], suites=20)
    assert tallies["same", 0].share("regression") == tallies["new", 0].share("regression") == 0
    assert tallies["same", 0].share("pass") >= 80
    assert tallies["same", 40].share("pass") == tallies["new", 40].share("pass") == 0


@pytest.mark.parametrize(("robust_sd", "at_lag_12", "slow_share"), noise.CPUS)
def test_long_correlation_has_its_spread_and_its_correlation(robust_sd, at_lag_12, slow_share):
    phone = noise.long_correlation(robust_sd, at_lag_12, slow_share)
    series = noise.samples(generator(1, ""), phone, cells=100, length=2000)
    measured = np.mean([noise.robust_sd_and_correlation(each) for each in series], axis=0)
    assert measured == pytest.approx([robust_sd, at_lag_12], rel=0.08)


def test_every_throttled_job_slows_by_30_to_100_percent():
    phone = noise.Noise(run_sd=0, drift=0, sample_sd=0, spike_share=0, throttle_range=(0.3, 1))
    slow_downs = np.expm1(noise.samples(generator(1, ""), phone, cells=500, length=720))
    assert np.percentile(slow_downs.max(axis=1), [1, 50, 100]) == pytest.approx([0.3, 0.65, 1], abs=0.04)
    has_step = np.diff(slow_downs).max(axis=1) > 0.07
    assert 0.4 < has_step.mean() < 0.6


def test_the_median_loads_of_equal_models_swing_as_on_a_busy_computer():
    loads = np.exp(noise.load_swings(generator(1, ""), cells=5000, loads=12))
    ratios = np.median(loads[:, :6], axis=1) / np.median(loads[:, 6:], axis=1)
    low, high = np.percentile(ratios, [1, 99])
    assert low < 0.12 and high > 9
