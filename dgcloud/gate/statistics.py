"""Bounds on a change in latency. Figures are logarithms, so that noise adds and ratios are differences."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from statistics import NormalDist, fmean, median

JOB_BIAS = 0.01
"""Allows for bias that lasts a whole job, which no spread within the job can reveal."""

_MAD_TO_SD = 1.4826
_OUTLIER_SDS = 5
_LARGEST_LOG = 50

normal_quantile = lru_cache(maxsize=1024)(NormalDist().inv_cdf)


@dataclass(frozen=True)
class Scale:
    """Turns a figure into a level, of which more is worse: its logarithm, or its share of `span` if it has no ratio."""

    span: float | None = None
    higher_is_better: bool = False

    @property
    def is_linear(self) -> bool:
        return self.span is not None

    def holds(self, value: float) -> bool:
        return value > 0 or self.is_linear

    def level(self, value: float) -> float:
        level = value / self.span if self.span else math.log(value)
        return -level if self.higher_is_better else level

    def value(self, level: float) -> float:
        level = -level if self.higher_is_better else level
        return level * self.span if self.span else math.exp(level)


@dataclass(frozen=True)
class Estimate:
    """The candidate's level minus the baseline's."""

    change: float
    sampling_error: float
    """The standard error that the spread of the data gives."""
    freedom: int
    """The degrees of freedom of `sampling_error`."""
    bias_error: float
    is_linear: bool = False

    def margin(self, risk: float) -> float:
        """How far the truth may lie to one side, but for a chance of `risk`.

        Only the sampling error is estimated, so only it is widened by Student's t.
        """
        if self.freedom < 1:
            return math.inf
        sampling_margin = t_quantile(1 - risk, self.freedom) * self.sampling_error
        return math.hypot(sampling_margin, normal_quantile(1 - risk) * self.bias_error)

    def low_percent(self, risk: float) -> float:
        return self._to_percent(self.change - self.margin(risk))

    def high_percent(self, risk: float) -> float:
        return self._to_percent(self.change + self.margin(risk))

    @property
    def percent(self) -> float:
        return self._to_percent(self.change)

    def _to_percent(self, change: float) -> float:
        return 100 * change if self.is_linear else to_percent(change)


def to_percent(log_ratio: float) -> float:
    return 100 * math.expm1(min(log_ratio, _LARGEST_LOG))


def to_log(percent: float) -> float:
    return math.log1p(percent / 100)


def squares(values: Sequence[float]) -> float:
    """The sum of squared distances from the mean."""
    centre = fmean(values)
    return sum((value - centre) ** 2 for value in values)


def robust_sd(values: Sequence[float]) -> float:
    centre = median(values)
    return _MAD_TO_SD * median(abs(value - centre) for value in values)


def outliers(values: Sequence[float], *, beyond: float) -> set[int]:
    """The indexes of values far from the others, and more than `beyond` from their median. Always a minority."""
    if len(values) < 3:
        return set()
    centre = median(values)
    if centre - beyond <= min(values) and max(values) <= centre + beyond:
        return set()
    reach = max(beyond, _OUTLIER_SDS * robust_sd(values))
    return {index for index, value in enumerate(values) if abs(value - centre) > reach}


def successive_variance(values: Sequence[float], *, step: float) -> tuple[float, int]:
    """The variance of a series about a level that may drift or step, and its degrees of freedom."""
    moves = [after - before for before, after in pairwise(values)]
    steps = outliers(moves, beyond=step)
    kept = [move for index, move in enumerate(moves) if index not in steps]
    # Neighbouring moves share a value, which leaves about two thirds of them independent.
    return fmean(move**2 for move in kept) / 2, math.ceil(2 * len(kept) / 3)


@lru_cache(maxsize=1024)
def t_quantile(probability: float, freedom: int) -> float:
    """Student's t, for a probability above one half."""
    low, high = 0.0, math.pi / 2
    for _ in range(60):
        angle = (low + high) / 2
        if _central_probability(angle, freedom) < 2 * probability - 1:
            low = angle
        else:
            high = angle
    return math.sqrt(freedom) * math.tan(high)


def _central_probability(angle: float, freedom: int) -> float:
    """P(|T| < sqrt(freedom) * tan(angle)), which is a finite series for whole degrees of freedom."""
    cosine = math.cos(angle)
    odd = freedom % 2
    term, total = cosine**odd, 0.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    series = math.sin(angle) * total
    return (angle + series) * 2 / math.pi if odd else series
