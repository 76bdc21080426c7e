"""A comparison's table: every side against the first, and which is the fastest on each device."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations, compress
from statistics import geometric_mean

from dgcloud.gate.contenders import Contender
from dgcloud.gate.eligibility import flaws_of, output_fault
from dgcloud.gate.recommending import recommend
from dgcloud.gate.statistics import to_log
from dgcloud.runtimes import RUNTIMES
from dgcloud.schema.comparison import ComparedSide, SideName
from dgcloud.schema.metrics import DECODE, FIRST_TOKEN, LOAD, MEDIAN, MODEL_SIZE, PEAK_MEMORY, PREFILL
from dgcloud.schema.policy import GatePolicy
from dgcloud.schema.results import Latency, Result
from dgcloud.schema.sweeps import sizes_text
from dgcloud.schema.timing import MIN_BLOCKS
from dgcloud.schema.verdict import Change

_NOTED_DRIFT_PERCENT = 20.0
_SETTINGS = {"backend": str, "num_threads": int, "allow_fp16": bool}
"""Those that an app must choose. Another tool's results may hold anything under these names."""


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
    settings = result.work.settings if result.work else {}
    return ComparedSide(
        **{key: settings[key] for key, kind in _SETTINGS.items() if isinstance(settings.get(key), kind)},
        device=result.device,
        device_name=result.known_device_name,
        chip=conditions.soc,
        ram_bytes=conditions.ram_bytes,
        cell_model=result.model,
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
    results = _with_shared_amounts(results)
    changes = [result.changes.get(MEDIAN.name) for result in results]
    levels_ms = [change.baseline_ms for change in changes if change and change.baseline_ms]
    reference_ms = geometric_mean(levels_ms) if levels_ms else None
    sides, contenders = [], []
    for result, change, flaw in zip(results, changes, flaws_of(results, policy), strict=True):
        side = side_of(result, names.get(result.model))
        sides.append(side)
        side.sizes = _sizes(result, names) or None
        if flaw:
            side.output_fault, side.over_budget, side.note = flaw.output_fault, not flaw.output_fault, flaw.note
        side.reference = _is_reference(result)
        if side.reference and result.status == "ok" and not reference_ms:  # No other side ran.
            contenders.append(Contender(side))
        elif side.reference and reference_ms:
            side.median_ms = reference_ms
            side.change_percent = side.low_percent = side.high_percent = 0
            contenders.append(Contender(side))
        elif change and reference_ms:
            side.median_ms = reference_ms * (1 + change.percent / 100)
            side.change_percent = change.percent
            side.low_percent, side.high_percent = change.low_percent, change.high_percent
            side.agreement = result.agreement
            contenders.append(Contender(side, to_log(change.percent), _margin(change, result), change.candidate_ms))
    _scale_metrics(results, sides)
    _add_rates(results, sides)
    sound = [contender for contender in contenders if contender.side.is_ranked]
    _mark_leaders(sound, whole=all(map(_is_accounted_for, results)))
    _note_drift(sides, levels_ms)
    _share_device_facts(sides)
    recommend(results, sides, contenders, policy)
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


def _with_shared_amounts(results: Sequence[Result]) -> list[Result]:
    """Sides with the same inputs handle as much audio and as many items, so only one of them need state it."""
    on_same_inputs = [_is_reference(result) or (bool(result.pairs) and not input_changes(result)) for result in results]
    stated = [result.per_inference for result in compress(results, on_same_inputs) if result.per_inference]
    rated = []
    for result, shares in zip(results, on_same_inputs, strict=True):
        if stated and shares and not result.per_inference:
            result = result.model_copy()
            result.add_rates(stated[0])
        rated.append(result)
    return rated


def _add_rates(results: Sequence[Result], sides: Sequence[ComparedSide]) -> None:
    """Works each rate out again, from the time that the table shows."""
    for result, side in zip(results, sides, strict=True):
        if result.per_inference:
            rated = result.model_copy(update={"latency_ms": Latency(median=side.median_ms), "metrics": side.metrics})
            rated.add_rates(result.per_inference)
            side.metrics = rated.metrics


def _is_reference(result: Result) -> bool:
    return result.baseline is not None and result.baseline.state == "reference"


def _share_device_facts(sides: Sequence[ComparedSide]) -> None:
    """A side that never ran has none of its own."""
    for fact in ("device_name", "chip", "ram_bytes"):
        known = next(filter(None, (getattr(side, fact) for side in sides)), None)
        for side in sides:
            setattr(side, fact, known)


def _margin(change: Change, result: Result) -> float:
    if change.high_percent is None or sum(len(job.blocks) for job in result.pairs) < MIN_BLOCKS:
        return math.inf
    return to_log(change.high_percent) - to_log(change.percent)


def _mark_leaders(contenders: Sequence[Contender], *, whole: bool) -> None:
    if not whole or len(contenders) < 2:
        return
    unbeaten = [contender for contender in contenders if not any(other.beats(contender) for other in contenders)]
    if len(unbeaten) == 1:
        leader = unbeaten[0]
        unbeaten = [contender for contender in contenders if not leader.beats(contender)]
    is_tie = all(one.ties_with(other) for one, other in combinations(unbeaten, 2))
    for contender in unbeaten:
        contender.side.fastest = len(unbeaten) == 1
        contender.side.tied = len(unbeaten) > 1 and is_tie
        contender.side.too_noisy = not is_tie


def _note_drift(sides: Sequence[ComparedSide], levels_ms: Sequence[float]) -> None:
    drift_percent = 100 * (max(levels_ms) / min(levels_ms) - 1) if levels_ms else 0
    for side in sides:
        if side.reference and not side.note and drift_percent > _NOTED_DRIFT_PERCENT:
            side.note = (
                f"Its own time varied by {drift_percent:.0f}% between its turns with the other sides, "
                "so the percentages are more reliable than the times."
            )
