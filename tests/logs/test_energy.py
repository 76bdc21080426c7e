"""Energy from power rails' readings, and each reason to refuse a figure."""

import pytest

from dgcloud.logs.energy import energy_of
from dgcloud.schema.frames import FeatureFacts, Pace
from dgcloud.schema.records import Backend, SustainedRun
from tests.support.phone.rails import IDLE_WATTS, rail_readings
from tests.support.phone.sustained import scripted_windows

FPS = 2


def sustained(secs=60, watts=2, **options):
    windows = scripted_windows([10], Pace.of(secs, FPS), lambda secs: 1)
    readings = rail_readings(secs, secs * watts, **options)
    return SustainedRun(windows=windows, rail_readings=readings, backends=[Backend(observed="xnnpack")])


def energy(run, secs=60, tokens=None, is_emulator=False):
    return energy_of(run, FeatureFacts(secs=secs, members=[], tokens=tokens), is_emulator=is_emulator)


@pytest.mark.parametrize(("secs", "cache_secs"), [(60, 30), (60, 20), (600, 30)])
def test_the_true_energy_is_within_the_noise_bound_99_times_in_100(secs, cache_secs):
    run, errors = sustained(secs), []
    for seed in range(2000):
        run.rail_readings = rail_readings(secs, 2 * secs, seed=seed, cache_secs=cache_secs)
        found = energy(run, secs)
        errors.append(abs(found.above_idle_mj - 2000 / FPS) / found.noise_mj)
    assert sum(error > 1 for error in errors) <= 20
    assert max(errors) > 0.8


def test_the_gross_figure_has_the_idle_power_in_it_and_a_language_model_has_both_for_a_token():
    found, idle_watts = energy(sustained(), tokens=10), sum(IDLE_WATTS.values())
    assert (found.per, found.rails, found.refusal) == ("token", list(IDLE_WATTS), None)
    assert (found.above_idle_mj, found.idle_watts) == pytest.approx((100, idle_watts), rel=0.03)
    assert found.gross_mj == pytest.approx(100 + 50 * idle_watts, rel=0.03)


def assert_refused(found, words):
    assert words in found.refusal
    assert (found.above_idle_mj, found.gross_mj) == (None, None)


def test_no_rails_and_an_emulator_are_refused():
    assert_refused(energy(sustained().model_copy(update={"rail_readings": []})), "no power rails")
    assert_refused(energy(sustained(), is_emulator=True), "emulator")


@pytest.mark.parametrize("place", [1, -2, -1])
def test_a_reading_from_the_cache_is_refused(place):
    run = sustained()
    run.rail_readings[place].timestamps_ms[1] -= 12_000
    assert_refused(energy(run), "stale")


def test_a_falling_counter_is_refused_even_where_the_sum_rises():
    run = sustained()
    run.rail_readings[-1].energies_uj[1] = 5
    run.rail_readings[-1].energies_uj[0] *= 10
    assert_refused(energy(run), "went backwards")


@pytest.mark.parametrize("changes", [{"energies_uj": [10**12, -1, 10**12]}, {"names": [], "energies_uj": []}])
def test_a_rail_that_did_not_answer_is_refused(changes):
    run = sustained()
    run.rail_readings[-1] = run.rail_readings[-1].model_copy(update=changes)
    assert_refused(energy(run), "no reading")


@pytest.mark.parametrize("watts", [0, 0.3])
def test_work_that_is_under_ten_times_the_noise_is_refused(watts):
    assert_refused(energy(sustained(watts=watts)), "under 10 times")


def test_too_little_work_or_idling_is_refused():
    assert_refused(energy(sustained(30), secs=30), "60 s of work")
    run = sustained()
    del run.rail_readings[1]
    assert_refused(energy(run), "60 s of idling")


def test_a_screen_that_changed_is_refused():
    run = sustained()
    run.windows[3].foreground = False
    assert_refused(energy(run), "screen")


@pytest.mark.parametrize("observed", ["npu", "unverified"])
def test_an_accelerator_needs_a_rail_of_its_own(observed):
    run = sustained()
    run.backends.append(Backend(requested="gpu", observed="gpu"))
    assert energy(run).refusal is None
    run.backends.append(Backend(requested="npu", observed=observed))
    assert_refused(energy(run), "npu back end")
