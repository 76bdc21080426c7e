"""Gathers each operator's time in each inference, as the harness's OperatorTally does."""

import statistics
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from dgcloud.schema.records import Operator, Place

# These keep a record far below the size that dgcloud reads.
MOST_OPERATORS = 4000
LONGEST_NAME = 256


@dataclass(frozen=True)
class Call:
    name: str
    op_type: str | None
    provider: str | None
    time_ns: int
    """Without the operators that it ran itself, as a loop does."""
    place: Place | None = None


@dataclass
class _Entry:
    operator: Operator
    times_ns: Counter[int] = field(default_factory=Counter)
    """By inference."""


class Tally:
    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry] = {}
        self._inferences = 0

    def add(self, key: Hashable, call: Call) -> None:
        """One call in the current inference. Calls with the same key are of one operator."""
        if key not in self._entries:
            operator = _blank(call.name[:LONGEST_NAME], call.op_type, call.provider)
            if call.place:
                operator.place = call.place.model_copy(update={"position": len(self._entries)})
            self._entries[key] = _Entry(operator)
        entry = self._entries[key]
        entry.operator.count += 1
        entry.times_ns[self._inferences] += max(0, call.time_ns)

    def end_inference(self) -> None:
        self._inferences += 1

    def operators(self) -> list[Operator]:
        """The slowest first. Those past the limit are summed by type."""
        entries = sorted(self._entries.values(), key=lambda entry: -entry.times_ns.total())
        operators = []
        for entry in entries[:MOST_OPERATORS] + _summed_by_type(entries[MOST_OPERATORS:]):
            times_ns = [entry.times_ns[inference] for inference in range(max(1, self._inferences))]
            entry.operator.total_ns = sum(times_ns)
            entry.operator.median_ns = int(statistics.median(times_ns))
            entry.operator.min_ns = min(times_ns)
            operators.append(entry.operator)
        return operators


def _blank(name: str, op_type: str | None, provider: str | None) -> Operator:
    return Operator(name=name, op_type=op_type, provider=provider, count=0, total_ns=0)


def _summed_by_type(entries: Sequence[_Entry]) -> list[_Entry]:
    sums: dict[tuple[str | None, str | None], _Entry] = {}
    for entry in entries:
        op_type, provider = entry.operator.op_type, entry.operator.provider
        total = sums.setdefault((op_type, provider), _Entry(_blank(f"other {op_type}", op_type, provider)))
        total.operator.count += entry.operator.count
        total.times_ns.update(entry.times_ns)
    return list(sums.values())
