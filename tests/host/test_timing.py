import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgcloud.host.measure.series import MAX_WINDOWS, Samples, Timeline
from dgcloud.host.measure.timing import StopRule
from tests.support.host.plans import SteppingTimer


def run(rule, inference_secs):
    timer, count = SteppingTimer(), 0
    for _ in rule.turns(timer):
        timer.sleep(inference_secs)
        count += 1
    return count, timer.ns / 1e9


@pytest.mark.parametrize(("inference_secs", "count"), [(0.005, 200), (0.1, 50), (4, 38), (1000, 1)])
def test_the_stop_rule_is_tflites(inference_secs, count):
    assert run(StopRule(runs=50, min_secs=1, max_secs=150), inference_secs)[0] == count


def test_pauses_count_as_elapsed_time():
    assert run(StopRule(runs=1, min_secs=1, max_secs=150, delay_secs=0.09), 0.01) == (10, 1.0)


def test_a_pause_is_cut_short_at_max_secs():
    assert run(StopRule(runs=50, max_secs=2, delay_secs=3600), 0.5) == (1, 2.0)


def test_a_hundred_million_runs_end_at_max_secs(plans, model):
    timer = SteppingTimer(tick_ns=100_000)
    cell = plans.measure(plans.workload(model), timing={"num_runs": 100_000_000, "max_secs": 0.5}, timer=timer)
    assert cell.timeline[-1].end_ms == pytest.approx(500, abs=1)
    assert sum(window.count for window in cell.timeline) == cell.calls.count < 5000


def test_a_hundred_million_runs_end_on_the_real_clock_too(plans, model):
    before = time.process_time()
    cell = plans.measure(plans.workload(model), timing={"num_runs": 100_000_000, "max_secs": 0.5})
    assert time.process_time() - before < 5
    assert 0 < cell.calls.sum_ns - cell.calls.max_ns < 0.5e9


def test_a_sample_spans_one_pair_of_readings_and_no_pause(plans, model):
    timing = {"run_delay_secs": 0.25, "warmup_runs": 2, "load_runs": 3}
    cell = plans.measure(plans.workload(model), timing=timing, timer=SteppingTimer(tick_ns=7))
    assert (cell.load_ns, cell.first_ns, cell.warmup_count, cell.calls.samples_ns) == ([7] * 3, 7, 2, [7] * 3)
    assert cell.timeline[-1].end_ms == pytest.approx(500, abs=0.1)


def test_with_no_warm_up_the_first_inference_is_the_first_sample(plans, model):
    cell = plans.measure(plans.workload(model), timing={"warmup_runs": 0, "num_runs": 0})
    assert (cell.warmup_count, cell.calls.samples_ns) == (0, [cell.first_ns])


@given(st.lists(st.integers(0, 10**12), min_size=1, max_size=200), st.integers(1, 20))
def test_samples_are_bounded_and_totals_exact(durations, limit):
    samples = Samples(limit)
    for duration in durations:
        samples.add(duration)
    series = samples.series()
    assert series.samples_ns == durations[:: series.stride]
    assert len(series.samples_ns) <= limit
    assert series.stride == 1 or len(durations[:: series.stride // 2]) > limit
    assert (series.count, series.sum_ns) == (len(durations), sum(durations))
    assert (series.min_ns, series.max_ns) == (min(durations), max(durations))
    assert series.sum_squares_ns2 == float(sum(duration**2 for duration in durations))


@given(st.integers(1, 200), st.integers(1, 12), st.integers(12, 30))
def test_thinning_keeps_whole_walks(count, steps, limit):
    samples = Samples(limit, steps)
    for number in range(count):
        samples.add(number)
    series = samples.series()
    assert series.samples_ns == [number for number in range(count) if number // steps % series.stride == 0]
    assert min(count, steps) <= len(series.samples_ns) <= limit


def test_an_hours_timeline_is_bounded_and_still_shows_a_slow_down():
    timeline, elapsed_ns = Timeline(lambda: 1), 0
    durations = [100_000_000] * 18_000 + [200_000_000] * 9_000
    for duration_ns in durations:
        elapsed_ns += duration_ns
        timeline.add(duration_ns, elapsed_ns)
    windows = timeline.windows()
    assert MAX_WINDOWS // 2 < len(windows) <= MAX_WINDOWS
    assert sum(window.count for window in windows) == len(durations)
    assert sum(window.count * window.mean_ns for window in windows) == pytest.approx(elapsed_ns)
    assert (windows[0].mean_ns, windows[-1].mean_ns, windows[-1].end_ms) == (1e8, 2e8, 3_600_000)
