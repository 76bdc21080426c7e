"""Turns a result's raw figures into a series for each metric."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from statistics import fmean, median

from dgcloud.gate.statistics import squares
from dgcloud.logs.figures import NS_PER_MS, percentile
from dgcloud.logs.generation import part_times_ms
from dgcloud.logs.solo_metrics import TAIL_PERCENTILE
from dgcloud.schema import metrics
from dgcloud.schema.metrics import BYTES_PER_KB, BYTES_PER_MB, Interval, metric_named
from dgcloud.schema.records import Block, Memory, Pairs, Slots
from dgcloud.schema.results import Result
from dgcloud.schema.summary import PairedJob, Series

PEAK_RESET = "peak reset"
"""The method of a peak that is known to be the case's own."""

UNEVEN_RATIO = 1.15
SPIKE_RATIO = 1.5
_BASELINE_TAIL_PERCENTILE = 99
"""Higher than the candidate's, so that a few more disturbances on its side do not look like a tail."""

_INFERENCE_TIMES = {
    *(metric for metric in metrics.METRICS if metric.is_latency),
    *metrics.STATISTICS.values(),
    *metrics.interval_metrics(),
    metrics.FIRST,
    metrics.TAIL,
}

_Level = tuple[float, float]
"""One block's logarithms of a figure: the baseline's, then the candidate's."""


def series_of(result: Result) -> dict[str, Series]:
    series: dict[str, Series] = defaultdict(Series)
    methods = _methods(result)
    for name, values in _solo_values(result).items():
        series[name] = Series(values=values, method=methods.get(name))
    for job in result.pairs:
        for name, paired in (interleaved_jobs(job.blocks) | single_figures(job, result)).items():
            series[name].pairs.append(paired)
    if all_steps := _all_steps(result.pairs):
        series[metrics.ALL_STEPS.name].pairs = all_steps
    return dict(series)


def interleaved_jobs(blocks: Sequence[Block]) -> dict[str, PairedJob]:
    """What one job's blocks measured, by metric."""
    by_metric: dict[str, list[Slots]] = defaultdict(list)
    for block in blocks:
        for name, slots in _slots_in(block).items():
            by_metric[name].append(slots)
    jobs = {}
    for name, every_slots in by_metric.items():
        metric = metric_named(name)
        job = _typical(every_slots) if metric and isinstance(metric.compared, Interval) else _least(every_slots)
        if job:
            jobs[name] = job
    return jobs


def _solo_values(result: Result) -> dict[str, list[float]]:
    figures = result.figures()
    for metric in (metrics.MEAN, metrics.MINIMUM):
        if (value := result.figure(metric)) is not None:
            figures[metric.name] = value
    if result.top_1 is not None:
        figures[metrics.TOP_1.name] = result.top_1
    by_job = {attempt.job: attempt.metrics for attempt in result.attempts if attempt.status == "ok"}
    values = {}
    for name, first in figures.items():
        repeats = [measured[name] for measured in by_job.values() if name in measured]
        stated = repeats if len(repeats) > 1 else [first]
        if possible := [value for value in stated if _is_possible(name, value, result)]:
            values[name] = possible
    return values


def _is_possible(name: str, value: float, result: Result) -> bool:
    """A latency of zero is a harness that did not run. Another tool's metric may have any sign."""
    if not math.isfinite(value):
        return False
    if value > 0 or result.metric is not None:
        return True
    metric = metric_named(name)
    return name not in (metrics.MEAN.name, metrics.MINIMUM.name) and not (
        metric and metric.is_latency and not metric.span
    )


def _methods(result: Result) -> dict[str, str | None]:
    timed_as = result.work.timed_as if result.work else None
    methods = dict(_timing_methods(timed_as, result.conditions.timing_method))
    if memory := result.memory:
        reset = PEAK_RESET if memory.peak_reset else None
        methods[metrics.PEAK_MEMORY.name] = _joined(reset, memory.method, timed_as)
    if result.facts:
        methods[metrics.TOP_1.name] = result.facts.labels_id
        methods |= result.facts.methods
    return methods


@cache
def _timing_methods(timed_as: str | None, timing_method: str | None) -> Mapping[str, str | None]:
    of_the_loop = (*metrics.STATISTICS.values(), metrics.ALL_STEPS, metrics.TAIL, metrics.LEAK)
    methods = {metric.name: timed_as for metric in of_the_loop}
    for metric in _INFERENCE_TIMES:
        methods[metric.name] = _joined(methods.get(metric.name), timing_method)
    return methods


def _joined(*ways: str | None) -> str | None:
    return ", ".join(filter(None, ways)) or None


def single_figures(job: Pairs, result: Result) -> dict[str, PairedJob]:
    """Those that a job takes once for each side."""
    before, after = job.baseline_memory or Memory(), job.candidate_memory or Memory()
    jobs = {
        metrics.PEAK_MEMORY.name: _both(before.peak_bytes, after.peak_bytes, BYTES_PER_MB),
        metrics.LEAK.name: _both(before.leak_bytes, after.leak_bytes, BYTES_PER_KB),
        metrics.MODEL_SIZE.name: _both(job.baseline_size_bytes, result.model_size_bytes, BYTES_PER_MB),
        metrics.TOP_1.name: _both(job.baseline_top1, result.top_1, 1),
    }
    jobs |= {name: _least([slots]) for name, slots in job.metrics.items()}
    loads = zip(job.baseline_load_ns, job.candidate_load_ns, strict=False)
    jobs[metrics.FASTEST_LOAD.name] = _least([_slots([[ours]], [[theirs]]) for ours, theirs in loads])
    if job.long_run and job.long_run.baseline_ns and job.long_run.candidate_ns:
        jobs[metrics.TAIL.name] = _both(
            percentile(sorted(job.long_run.baseline_ns), _BASELINE_TAIL_PERCENTILE),
            percentile(sorted(job.long_run.candidate_ns), TAIL_PERCENTILE),
            NS_PER_MS,
        )
    return {name: paired for name, paired in jobs.items() if paired}


def _both(baseline: float | None, candidate: float | None, per_unit: float) -> PairedJob | None:
    if baseline is None or candidate is None:
        return None
    return PairedJob(baseline=baseline / per_unit, candidate=candidate / per_unit)


def _all_steps(jobs: Sequence[Pairs]) -> list[PairedJob]:
    """Compares the mean of a block's inferences, where some of them changed more than others.

    The nth inference of every block is the same step. So a step that is slow in each block counts in full, and a
    disturbance in one block does not.
    """
    slots = [slot for job in jobs for block in job.blocks for slot in (*block.baseline_ns, *block.candidate_ns)]
    slot_size = min(map(len, slots), default=0)  # A fast model's blocks differ in their number of rounds.
    tables = [table for job in jobs if (table := _step_tables(job.blocks, slot_size))]
    if not tables or len({len(row) for table in tables for side in table for row in side}) > 1:
        return []
    usual_before = _usual_times([row for before, _ in tables for row in before])
    usual_after = _usual_times([row for _, after in tables for row in after])
    ratios = [after / before for before, after in zip(usual_before, usual_after, strict=True)]
    if max(ratios) < UNEVEN_RATIO * median(ratios):
        return []
    return [_job_of(list(zip(_mean_levels(before), _mean_levels(after), strict=True))) for before, after in tables]


def _step_tables(blocks: Sequence[Block], slot_size: int) -> tuple[list[list[float]], list[list[float]]] | None:
    """Each side's milliseconds, with a row for each block."""
    before = [[ns / NS_PER_MS for slot in block.baseline_ns for ns in slot[:slot_size]] for block in blocks]
    after = [[ns / NS_PER_MS for slot in block.candidate_ns for ns in slot[:slot_size]] for block in blocks]
    if not blocks or blocks[0].candidate_passes or not all(row and min(row) > 0 for row in (*before, *after)):
        return None
    return before, after


def _usual_times(rows: Sequence[Sequence[float]]) -> list[float]:
    return [median(column) for column in zip(*rows, strict=True)]


def _mean_levels(rows: Sequence[Sequence[float]]) -> list[float]:
    ceilings = [SPIKE_RATIO * usual for usual in _usual_times(rows)]
    return [math.log(fmean(map(min, row, ceilings))) for row in rows]


def _slots_in(block: Block) -> dict[str, Slots]:
    slots = {metrics.MEDIAN.name: _slots(block.baseline_ns, block.candidate_ns)}
    before, after = part_times_ms(block.baseline_passes), part_times_ms(block.candidate_passes)
    for name in before.keys() & after.keys():
        slots[name] = Slots(baseline=[[ms] for ms in before[name]], candidate=[[ms] for ms in after[name]])
    return slots | block.metrics


def _slots(baseline_ns: Sequence[Sequence[int]], candidate_ns: Sequence[Sequence[int]]) -> Slots:
    return Slots(
        baseline=[[time_ns / NS_PER_MS for time_ns in slot] for slot in baseline_ns],
        candidate=[[time_ns / NS_PER_MS for time_ns in slot] for slot in candidate_ns],
    )


def _typical(blocks: Sequence[Slots]) -> PairedJob | None:
    levels = []
    for slots in blocks:
        baseline, candidate = _level(slots.baseline), _level(slots.candidate)
        if baseline is not None and candidate is not None:
            levels.append((baseline, candidate))
    return _job_of(levels) if levels else None


def _least(blocks: Sequence[Slots]) -> PairedJob | None:
    """Takes each side's best reading, which a disturbance can only worsen."""

    def least(side: Callable[[Slots], list[list[float]]]) -> float | None:
        return min((value for slots in blocks for slot in side(slots) for value in slot), default=None)

    job = _both(least(lambda slots: slots.baseline), least(lambda slots: slots.candidate), 1)
    if job:
        job.blocks = len(blocks)
    return job


def _level(slots: Sequence[Sequence[float]]) -> float | None:
    """The mean logarithm of the slots' medians."""
    medians = [median(slot) if slot else 0 for slot in slots]
    if not medians or min(medians) <= 0:
        return None
    return sum(map(math.log, medians)) / len(medians)


def _job_of(levels: Sequence[_Level]) -> PairedJob:
    return PairedJob(
        baseline=math.exp(fmean(baseline for baseline, _ in levels)),
        candidate=math.exp(fmean(candidate for _, candidate in levels)),
        blocks=len(levels),
        squares=squares([candidate - baseline for baseline, candidate in levels]),
    )
