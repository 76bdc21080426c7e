import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import gate_simulation as simulation
from benchmarks.gate_noise import NOISES
from dgcloud.gate.statistics import outliers, t_quantile


@pytest.mark.parametrize(
    ("probability", "freedom", "tabled"),
    [
        (0.975, 1, 12.706),
        (0.975, 2, 4.303),
        (0.95, 3, 2.353),
        (0.975, 4, 2.776),
        (0.9995, 5, 6.869),
        (0.975, 19, 2.093),
        (0.999, 60, 3.232),
        (0.975, 1000, 1.962),
    ],
)
def test_students_t_matches_the_tables(probability, freedom, tabled):
    assert t_quantile(probability, freedom) == pytest.approx(tabled, abs=1e-3)


@given(st.lists(st.floats(-10, 10), max_size=12))
def test_outliers_are_a_minority(values):
    assert 2 * len(outliers(values, beyond=0)) < max(len(values), 1)


@pytest.mark.parametrize("noise", NOISES, ids=lambda noise: noise.name)
def test_a_small_simulation_meets_the_targets_under_the_defaults(noise):
    unchanged, five, ten, _ = simulation.simulate_rows(noise, simulation.DEFAULT, suites=100, seed=1)
    assert simulation.missed_targets(noise, simulation.DEFAULT, unchanged, five, ten) == []


@pytest.mark.parametrize("noise", NOISES, ids=lambda noise: noise.name)
def test_a_small_simulation_meets_the_targets_of_detect_percent(noise):
    unchanged = simulation.simulate(noise, simulation.FINE, 0, simulation.CELLS, suites=150, seed=1)
    five, ten = (simulation.simulate(noise, simulation.FINE, percent, 1, 3000, seed=1) for percent in (5, 10))
    assert simulation.missed_targets(noise, simulation.FINE, unchanged, five, ten) == []
