import pytest
from hypothesis import given
from hypothesis import strategies as st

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
