import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgcloud.logs.cells import to_result
from dgcloud.logs.figures import drift_flags
from dgcloud.schema.records import Surroundings
from dgcloud.schema.work import Work
from tests.support.logs.recordings import cell, series, start


@given(st.lists(st.integers(1, 10**11), min_size=2))
def test_statistics_equal_numpys(samples_ns):
    latency = to_result(cell(calls=series(samples_ns)), None, None).latency_ms
    ms = np.array(samples_ns) / 1e6
    wanted = [len(ms), ms.min(), np.median(ms), ms.mean(), np.percentile(ms, 90), ms.max(), ms.std(ddof=1)]
    assert list(latency.model_dump().values()) == pytest.approx(wanted, abs=1e-9)


def test_totals_count_the_samples_that_were_not_kept():
    result = to_result(cell(calls=series([2_000_000, 9_000_000, 2_000_000, 1_000_000], stride=2)), None, None)
    assert (result.samples_ms, result.flags) == ([2, 2], ["sampled"])
    assert result.latency_ms.model_dump() == pytest.approx(
        {"count": 4, "min": 1, "median": 2, "mean": 3.5, "p90": 2, "max": 9, "stddev": np.std([2, 9, 2, 1], ddof=1)}
    )


@pytest.mark.parametrize("changes", [{"status": "failed"}, {"status": "unsupported"}, {"calls": None}])
def test_a_cell_that_was_not_measured_has_no_latency(changes):
    result = to_result(cell(**changes), None, None)
    assert result.status != "ok"
    assert (result.latency_ms, result.samples_ms) == (None, [])


def test_a_walks_median_is_that_of_its_steps_whatever_disturbs_one_sample():
    samples_ns = [1_000_000, 9_000_000] * 4 + [8_000_000, 9_000_000]
    walked = cell(calls=series(samples_ns), work=Work(timed_steps=2, timed_as="samples"))
    assert to_result(walked, None, None).latency_ms.median == 5


def test_steps_that_grow_costlier_are_no_drift_but_slower_walks_are():
    def flags(samples_ns, steps):
        return to_result(
            cell(calls=series(samples_ns), work=Work(timed_steps=steps, timed_as="carried")), None, None
        ).flags

    growing_ns = [1_000_001 * step for step in range(1, 61)]
    assert (flags(growing_ns, 60), flags(growing_ns, 2)) == ([], ["drift"])


def test_conditions_and_their_flags():
    surroundings = Surroundings(thermal_status_max=2, battery_percent=10, foreground=False)
    result = to_result(cell(surroundings=surroundings), start(), "shiba:34")
    assert result.flags == ["throttled", "low_battery", "background"]
    assert (result.device, result.conditions.model, result.conditions.battery_percent) == ("shiba:34", "Pixel 8", 10)


@pytest.mark.parametrize("count", [8, 10, 50, 5000])
def test_a_phone_that_heats_up_is_flagged(count):
    assert drift_flags([196 + 204 * step / (count - 1) for step in range(count)]) == ["drift"]
    assert drift_flags([196.5] * (count // 2) + [400.5] * (count // 2)) == ["drift"]


def test_noise_and_spikes_are_not_drift():
    dice = random.Random(0)
    for _ in range(500):
        samples_ms = [20 * dice.lognormvariate(0, 0.1) * (3 if dice.random() < 0.05 else 1) for _ in range(50)]
        assert drift_flags(samples_ms) == []
    assert drift_flags([2.0] * 25 + [3.0] * 25) == []
