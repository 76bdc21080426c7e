"""A cell's raw record, as a result: statistics, milliseconds and flags."""

import itertools
import math
import statistics
from collections.abc import Sequence

from dgcloud.logs.features import add_feature
from dgcloud.logs.figures import NS_PER_MS, drift_flags, latency_of, median, overlay
from dgcloud.logs.generation import generation_metrics, generation_result
from dgcloud.logs.launches import add_launches
from dgcloud.logs.solo_metrics import solo_metrics
from dgcloud.schema.records import CellRecord, Compilation, FeatureRecord, Operator, PhoneState, Series, StartRecord
from dgcloud.schema.results import CompileTimes, Conditions, Flag, Latency, OperatorTime, Result, TimelinePoint
from dgcloud.schema.work import Work

# A wait for the outputs that is past both of these was work that the clock missed.
LONG_WAIT_NS, LONG_WAIT_SHARE = 1e6, 0.25
INTERRUPTED_RATIO, SKIPPED_SHARE = 1.15, 0.02
CEILING_FALL = 0.02
"""A smaller fall of a clock could not slow a model by more than the gate's tolerance."""
LOW_BATTERY_PERCENT = 25  # Where androidx.benchmark refuses to run: below it, phones turn off big cores.


def to_result(cell: CellRecord, start: StartRecord | None, device: str | None) -> Result:
    conditions = conditions_of(start).model_copy(
        update={"model_sha256": cell.model_sha256, **(cell.surroundings.model_dump() if cell.surroundings else {})}
    )
    if cell.harness_version and conditions.harness_version == "1":
        conditions.harness_version = str(cell.harness_version)
    conditions.timing_method = cell.timing_method
    conditions.runtime_version = cell.runtime_version or conditions.runtime_version
    if cell.library:
        conditions.runtime, conditions.runtime_version = cell.library.runtime, cell.library.version
    result = Result(
        model=cell.model,
        scenario=cell.scenario,
        device=device,
        status=cell.status,
        error=cell.error,
        expected_ms=cell.expected_ms,
        accuracy=cell.accuracy,
        backend=cell.backend,
        model_size_bytes=cell.model_size_bytes,
        conditions=conditions,
        work=cell.work,
        library=cell.library,
    )
    if cell.feature:
        add_feature(result, cell.feature)
        result.flags = _feature_flags(cell, cell.feature, conditions)
        if cell.launches and result.status == "ok":
            add_launches(result, cell.launches)
        return result
    if cell.status == "unsupported" and cell.pairs and not cell.pairs.blocks:
        # With blocks, it was the runtime's log that showed a fall-back, and that does not say of which side.
        result.pairs = [cell.pairs]
    if cell.unchecked_calls:
        result.samples_ms = _to_ms(cell.unchecked_calls.samples_ns)
        result.latency_ms = overlay(latency_of(result.samples_ms), _totals(cell.unchecked_calls))
    if cell.status != "ok":
        return result
    samples_ms = _to_ms(_samples_ns(cell))
    if not samples_ms:
        return result.model_copy(update={"status": "failed", "error": "The harness timed no inference."})
    result.samples_ms = samples_ms
    result.latency_ms = latency_of(samples_ms)
    if cell.calls and cell.calls.count > 0:
        result.latency_ms = overlay(result.latency_ms, _totals(cell.calls))
    steps_ms = _step_medians_ms(cell, samples_ms)
    if steps_ms:  # The median of all the samples would follow the outliers of the two middle steps.
        result.latency_ms.median = median(steps_ms)
    result.load_samples_ms = _to_ms(cell.load_ns)
    result.load_ms = median(result.load_samples_ms)
    result.first_ms = None if cell.first_ns is None else cell.first_ns / NS_PER_MS
    result.memory = cell.memory
    result.flags = _flags(cell, conditions) + drift_flags(_levelled(samples_ms, steps_ms))
    result.timeline = [
        TimelinePoint(
            end_secs=window.end_ms / 1000,
            count=window.count,
            mean_ms=window.mean_ns / NS_PER_MS,
            **window.model_dump(include=set(PhoneState.model_fields)),
        )
        for window in cell.timeline
    ]
    result.compile = _compile_times(cell.compilation) if cell.compilation else None
    result.profile = _profile(cell)
    result.pairs = [cell.pairs] if cell.pairs else []
    result.metrics = {name: value for name, value in cell.metrics.items() if value is not None}
    result.metrics |= solo_metrics(result)
    if cell.generation:
        result.first_ms = None
        result.generation = generation_result(cell.generation)
        result.metrics |= generation_metrics(cell.generation, result.latency_ms.median or 0)
    if cell.launches:
        add_launches(result, cell.launches)
    return result


def conditions_of(start: StartRecord | None) -> Conditions:
    """What all the cells of an execution share."""
    if start is None:
        return Conditions()
    return Conditions(
        harness=start.harness,
        harness_version=start.harness_version,
        runtime=start.runtime,
        runtime_version=start.runtime_version,
        **start.device.model_dump(),
    )


def _samples_ns(cell: CellRecord) -> list[int]:
    if cell.calls:
        return cell.calls.samples_ns
    blocks = cell.pairs.blocks if cell.pairs else []
    return [sample for block in blocks for slot in block.candidate_ns for sample in slot]


def _step_medians_ms(cell: CellRecord, samples_ms: Sequence[float]) -> list[float]:
    """Returns each step's median.

    Empty for work that is timed as the releases timed it, whose figures must stay comparable with theirs.
    """
    if not (cell.work and cell.work.timed_as):
        return []
    steps = cell.work.timed_steps
    return [statistics.median(samples_ms[step::steps]) for step in range(min(steps, len(samples_ms)))]


def _levelled(samples_ms: Sequence[float], steps_ms: Sequence[float]) -> Sequence[float]:
    """Each sample over its step's median, so that steps which grow costlier do not look like a drift."""
    if not steps_ms or min(steps_ms) <= 0:
        return samples_ms
    return [sample / usual for sample, usual in zip(samples_ms, itertools.cycle(steps_ms))]


def _totals(calls: Series) -> Latency:
    """Computes the figures that cover every inference. Exact even where only some samples were kept."""
    totals = Latency(
        count=calls.count,
        min=calls.min_ns / NS_PER_MS,
        mean=calls.sum_ns / calls.count / NS_PER_MS,
        max=calls.max_ns / NS_PER_MS,
    )
    # With every sample at hand, their own deviation is better: this difference of squares loses digits.
    if calls.count > len(calls.samples_ns):
        squared_error = max(0.0, calls.sum_squares_ns2 - calls.sum_ns**2 / calls.count)
        totals.stddev = math.sqrt(squared_error / (calls.count - 1)) / NS_PER_MS
    return totals


def _flags(cell: CellRecord, conditions: Conditions) -> list[Flag]:
    thermal_statuses = [conditions.thermal_status_start, conditions.thermal_status_max]
    thermal_statuses += [window.thermal_status for window in cell.timeline]
    battery_percent = conditions.battery_percent
    raised: dict[Flag, bool | None] = {
        "throttled": any(status is not None and status > 0 for status in thermal_statuses),
        "capped": _ceiling_fell(conditions),
        "emulator": conditions.emulator,
        "debuggable": conditions.debuggable,
        "low_battery": battery_percent is not None and 0 <= battery_percent < LOW_BATTERY_PERCENT,
        "background": conditions.foreground is False,
        "sampled": cell.calls is not None and cell.calls.count > len(cell.calls.samples_ns),
        "unfinished": _left_work_running(cell),
        "peak_not_reset": cell.memory is not None and cell.memory.peak_reset is False,
    }
    return [flag for flag, is_raised in raised.items() if is_raised]


def _feature_flags(cell: CellRecord, feature: FeatureRecord, conditions: Conditions) -> list[Flag]:
    """Lists a feature's flags.

    In a sustained run, throttling is the result. Only a start that was throttled already spoils it.
    """
    flags: list[Flag] = [flag for flag in _flags(cell, conditions) if flag not in ("throttled", "capped")]
    if feature.candidate.started_warm or feature.baseline.started_warm:
        flags.append("warm_start")
    return flags


def _ceiling_fell(conditions: Conditions) -> bool:
    clusters = zip(conditions.clock_ceilings_before or (), conditions.clock_ceilings_min or (), strict=False)
    return any(lowest < (1 - CEILING_FALL) * before for before, lowest in clusters)


def _left_work_running(cell: CellRecord) -> bool:
    usual_ns = median(_samples_ns(cell)) or 0
    return (cell.output_wait_ns or 0) > max(LONG_WAIT_NS, LONG_WAIT_SHARE * usual_ns)


def _compile_times(compilation: Compilation) -> CompileTimes:
    return CompileTimes(
        without_cache_ms=median(_to_ms(compilation.without_cache_ns)),
        save_to_cache_ms=median(_to_ms(compilation.save_to_cache_ns)),
        from_cache_ms=median(_to_ms(compilation.from_cache_ns)),
        cache_size_bytes=compilation.cache_size_bytes,
    )


def _profile(cell: CellRecord) -> list[OperatorTime]:
    """Lists the operators' times, the largest share first."""
    operators = [operator for operator in cell.profile if operator.count > 0]
    weights_ns = _weights_ns(operators, cell.work)
    whole_ns = sum(weights_ns)
    weighed = sorted(zip(weights_ns, operators, strict=True), key=lambda pair: -pair[0])
    return [
        OperatorTime(
            name=operator.name,
            op_type=operator.op_type,
            provider=operator.provider,
            count=operator.count,
            mean_ms=operator.total_ns / operator.count / NS_PER_MS,
            percent=100 * weight_ns / whole_ns if whole_ns else None,
            median_ms=None if operator.median_ns is None else operator.median_ns / NS_PER_MS,
            min_ms=None if operator.min_ns is None else operator.min_ns / NS_PER_MS,
        )
        for weight_ns, operator in weighed
    ]


def _weights_ns(operators: Sequence[Operator], work: Work | None) -> list[int]:
    """The medians; or the fastest times, on a device so busy that most inferences were interrupted."""
    if any(operator.median_ns is None for operator in operators):  # An earlier release's record.
        return [operator.total_ns for operator in operators]
    medians_ns = [operator.median_ns or 0 for operator in operators]
    leasts_ns = [operator.min_ns or 0 for operator in operators]
    # Where steps differ in size, or take different branches, the fastest time is of less work.
    sizes_differ = work is not None and bool(work.settings.get("step_shapes") or work.timed_as)
    skipped_ns = sum(median_ns for median_ns, least_ns in zip(medians_ns, leasts_ns, strict=True) if not least_ns)
    if sizes_differ or skipped_ns > SKIPPED_SHARE * sum(medians_ns):
        return medians_ns
    return leasts_ns if sum(medians_ns) > INTERRUPTED_RATIO * sum(leasts_ns) else medians_ns


def _to_ms(times_ns: Sequence[int]) -> list[float]:
    return [time_ns / NS_PER_MS for time_ns in times_ns]
