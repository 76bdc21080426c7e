"""A comparison's table: every side against the first, and which is the fastest on each device."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, compress
from statistics import geometric_mean

from dgcloud.gate.eligibility import flaws_of, output_fault
from dgcloud.gate.statistics import to_log
from dgcloud.runtimes import RUNTIMES
from dgcloud.schema.comparison import ComparedSide, SideName
from dgcloud.schema.metrics import DECODE, FIRST_TOKEN, LOAD, MEDIAN, MODEL_SIZE, PEAK_MEMORY, PREFILL
from dgcloud.schema.policy import GatePolicy
from dgcloud.schema.results import Latency, Result
from dgcloud.schema.sweeps import sizes_text
from dgcloud.schema.timing import MIN_BLOCKS
from dgcloud.schema.verdict import Change

LEAST_LEAD_PERCENT = 2.0
"""A side that leads by less is not called the fastest, however narrow the interval."""
_WIDEST_TIE_PERCENT = 10.0
"""Sides that may differ by more are not said to tie."""
_NOTED_DRIFT_PERCENT = 20.0


@dataclass(frozen=True)
class _Runner:
    side: ComparedSide
    level: float = 0
    """The logarithm of its time over the reference's."""
    margin: float = 0
    """Half the width of the 95% interval around `level`."""
    own_ms: float | None = None
    """Its time by the clock, while it took turns with the reference."""

    def beats(self, other: "_Runner") -> bool:
        """Two sides never meet, and a phone that warms between them may slow the reference alone."""
        if self.own_ms and other.own_ms and self.own_ms >= other.own_ms:
            return False
        lead = other.level - self.level
        return lead > max(math.hypot(self.margin, other.margin), to_log(LEAST_LEAD_PERCENT))

    def ties_with(self, other: "_Runner") -> bool:
        widest_gap = abs(other.level - self.level) + math.hypot(self.margin, other.margin)
        return widest_gap <= to_log(_WIDEST_TIE_PERCENT)


def ranked_sides(results: Sequence[Result], names: Mapping[str, SideName], policy: GatePolicy) -> list[ComparedSide]:
    contests: dict[tuple[str | None, str], list[Result]] = defaultdict(list)
    for result in results:
        contests[result.device, sizes_text(_sizes(result, names))].append(result)
    return [side for contest in contests.values() for side in _contest(contest, names, policy)]


def side_of(result: Result, name: SideName | None = None) -> ComparedSide:
    """With the figures of its own solo measurement."""
    conditions = result.conditions
    chooses_hosts_build = conditions.runtime in RUNTIMES and RUNTIMES[conditions.runtime].needs_builds
    ran_as_chosen = conditions.farm != "host" or chooses_hosts_build
    return ComparedSide(
        device=result.device,
        model=name.model if name else result.model,
        scenario=result.scenario,
        runtime=conditions.runtime,
        library=name.library if name and ran_as_chosen else conditions.runtime_version,
        status=result.status,
        median_ms=result.figure(MEDIAN),
        load_ms=result.figure(LOAD),
        peak_memory_mb=result.figure(PEAK_MEMORY),
        model_size_mb=result.figure(MODEL_SIZE),
        metrics=dict(result.metrics),
        top1_accuracy=result.top_1,
        scored_samples=result.accuracy.samples if result.accuracy else None,
        output_fault=output_fault(result),
        note=result.error,
    )


def input_changes(result: Result) -> list[str]:
    """How the inputs on which it was timed differ from the reference's."""
    return [difference.text for difference in result.differences if difference.is_of_inputs]


def _contest(results: Sequence[Result], names: Mapping[str, SideName], policy: GatePolicy) -> list[ComparedSide]:
    """The sides on one device, at one size."""
    changes = [result.changes.get(MEDIAN.name) for result in results]
    levels_ms = [change.baseline_ms for change in changes if change and change.baseline_ms]
    reference_ms = geometric_mean(levels_ms) if levels_ms else None
    sides, runners = [], []
    for result, change, flaw in zip(results, changes, flaws_of(results, policy), strict=True):
        side = side_of(result, names.get(result.model))
        sides.append(side)
        side.sizes = _sizes(result, names) or None
        if flaw:
            side.output_fault, side.over_budget, side.note = flaw.output_fault, not flaw.output_fault, flaw.note
        side.reference = result.baseline is not None and result.baseline.state == "reference"
        if side.reference and reference_ms:
            side.median_ms = reference_ms
            side.change_percent = side.low_percent = side.high_percent = 0
            runners.append(_Runner(side))
        elif change and reference_ms:
            side.median_ms = reference_ms * (1 + change.percent / 100)
            side.change_percent = change.percent
            side.low_percent, side.high_percent = change.low_percent, change.high_percent
            side.agreement = result.agreement
            runners.append(_Runner(side, to_log(change.percent), _margin(change, result), change.candidate_ms))
    _scale_metrics(results, sides)
    _add_rates(results, sides)
    sound = [runner for runner in runners if runner.side.is_ranked]
    _mark_leaders(sound, whole=all(map(_is_accounted_for, results)))
    _note_drift(sides, levels_ms)
    return sides


def _is_accounted_for(result: Result) -> bool:
    """A side that failed or went missing may be the fastest, and one whose work outlasted the clock may not be."""
    return result.status in ("ok", "unsupported") and "unfinished" not in result.flags


def _sizes(result: Result, names: Mapping[str, SideName]) -> dict[str, int]:
    name = names.get(result.model)
    return name.sizes if name else {}


def _scale_metrics(results: Sequence[Result], sides: Sequence[ComparedSide]) -> None:
    """A solo figure gives way to the interleaved one, so that the columns tell one story."""
    changes = [result.changes.get(FIRST_TOKEN.name) for result in results]
    levels_ms = [change.baseline_ms for change in changes if change and change.baseline_ms]
    for side, change in zip(sides, changes, strict=True):
        if DECODE.name in side.metrics and side.median_ms:
            side.metrics[DECODE.name] = 1000 / side.median_ms
        if FIRST_TOKEN.name in side.metrics and levels_ms and (change or side.reference):
            interleaved_ms = geometric_mean(levels_ms) * (1 + change.percent / 100 if change else 1)
            side.metrics[PREFILL.name] *= side.metrics[FIRST_TOKEN.name] / interleaved_ms
            side.metrics[FIRST_TOKEN.name] = interleaved_ms


def _add_rates(results: Sequence[Result], sides: Sequence[ComparedSide]) -> None:
    """Sides with the same inputs handle as much audio and as many items, so only one of them need state it."""
    on_same_inputs = [
        side.reference or (bool(result.pairs) and not input_changes(result))
        for result, side in zip(results, sides, strict=True)
    ]
    stated = [result.per_inference for result in compress(results, on_same_inputs) if result.per_inference]
    for result, side, shares in zip(results, sides, on_same_inputs, strict=True):
        amounts = result.per_inference or (stated[0] if stated and shares else None)
        if amounts:
            rated = result.model_copy(update={"latency_ms": Latency(median=side.median_ms), "metrics": side.metrics})
            rated.add_rates(amounts)
            side.metrics = rated.metrics


def _margin(change: Change, result: Result) -> float:
    if change.high_percent is None or sum(len(job.blocks) for job in result.pairs) < MIN_BLOCKS:
        return math.inf
    return to_log(change.high_percent) - to_log(change.percent)


def _mark_leaders(runners: Sequence[_Runner], *, whole: bool) -> None:
    if not whole or len(runners) < 2:
        return
    unbeaten = [runner for runner in runners if not any(other.beats(runner) for other in runners)]
    if len(unbeaten) == 1:
        leader = unbeaten[0]
        unbeaten = [runner for runner in runners if not leader.beats(runner)]
    is_tie = all(one.ties_with(other) for one, other in combinations(unbeaten, 2))
    for runner in unbeaten:
        runner.side.fastest = len(unbeaten) == 1
        runner.side.tied = len(unbeaten) > 1 and is_tie
        runner.side.too_noisy = not is_tie


def _note_drift(sides: Sequence[ComparedSide], levels_ms: Sequence[float]) -> None:
    drift_percent = 100 * (max(levels_ms) / min(levels_ms) - 1) if levels_ms else 0
    for side in sides:
        if side.reference and not side.note and drift_percent > _NOTED_DRIFT_PERCENT:
            side.note = (
                f"Its own time varied by {drift_percent:.0f}% between its turns with the other sides, "
                "so the changes are surer than the times."
            )
