"""A comparison's sides as their times rank them."""

import math
from dataclasses import dataclass

from dgcloud.gate.statistics import to_log
from dgcloud.schema.comparison import ComparedSide

LEAST_LEAD_PERCENT = 2.0
"""A side that leads by less is not called the fastest, however narrow the interval."""
PLAIN_LEAD_PERCENT = 30.0
"""No disturbed job explains a larger lead. docs/statistics.md has the noise behind this."""
_WIDEST_TIE_PERCENT = 10.0
"""Sides that may differ by more are not said to tie."""


@dataclass(frozen=True)
class Contender:
    side: ComparedSide
    level: float = 0
    """The logarithm of its time over the reference's."""
    margin: float = 0
    """Half the width of the 95% interval around `level`. Infinite where it rests on too few blocks."""
    own_ms: float | None = None
    """Its time by the clock, while it took turns with the reference."""

    def beats(self, other: "Contender") -> bool:
        """Two sides never meet, and a phone that warms between them may slow the reference alone."""
        if self.own_ms and other.own_ms and self.own_ms >= other.own_ms:
            return False
        return other.level - self.level > max(self._joint_margin(other), to_log(LEAST_LEAD_PERCENT))

    def plainly_beats(self, other: "Contender") -> bool:
        least_lead = other.level - self.level - self._joint_margin(other)
        return self.beats(other) and least_lead > to_log(PLAIN_LEAD_PERCENT)

    def ties_with(self, other: "Contender") -> bool:
        widest_gap = abs(other.level - self.level) + self._joint_margin(other)
        return widest_gap <= to_log(_WIDEST_TIE_PERCENT)

    def _joint_margin(self, other: "Contender") -> float:
        return math.hypot(self.margin, other.margin)
