"""Turns a result's raw figures into a series for each metric."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean, median

from dgcloud.gate.statistics import squares
from dgcloud.logs.figures import NS_PER_MS
from dgcloud.logs.generation import part_times_ms
from dgcloud.schema.metrics import BYTES_PER_MB, MEAN, MEDIAN, MINIMUM, MODEL_SIZE, PEAK_MEMORY, TOP_1, metric_named
from dgcloud.schema.pin import PEAK_RESET
from dgcloud.schema.records import Block, Pairs, Slots
from dgcloud.schema.results import Result
from dgcloud.schema.summary import PairedJob, Series

_Level = tuple[float, float]
"""One block's logarithms of a figure: the baseline's, then the candidate's."""


def series_of(result: Result) -> dict[str, Series]:
    series: dict[str, Series] = defaultdict(Series)
    for name, values in _solo_values(result).items():
        series[name].values = values
    for job in result.pairs:
        for name, paired in _paired_jobs(job, result).items():
            series[name].pairs.append(paired)
    if PEAK_MEMORY.name in series and result.memory and result.memory.peak_reset:
        series[PEAK_MEMORY.name].method = PEAK_RESET
    return dict(series)


def interleaved_jobs(blocks: Sequence[Block]) -> dict[str, PairedJob]:
    """What one job's blocks measured, by metric."""
    levels: dict[str, list[_Level]] = defaultdict(list)
    for block in blocks:
        for name, slots in _slots_in(block).items():
            baseline, candidate = _level(slots.baseline), _level(slots.candidate)
            if baseline is not None and candidate is not None:
                levels[name].append((baseline, candidate))
    return {name: _job_of(blocks_levels) for name, blocks_levels in levels.items()}


def _solo_values(result: Result) -> dict[str, list[float]]:
    figures = result.figures()
    for metric in (MEAN, MINIMUM):
        if (value := result.figure(metric)) is not None:
            figures[metric.name] = value
    if (top_1 := result.top_1) is not None:
        figures[TOP_1.name] = top_1
    by_job = {attempt.job: attempt.metrics for attempt in result.attempts if attempt.status == "ok"}
    values = {}
    for name, first in figures.items():
        repeats = [metrics[name] for metrics in by_job.values() if name in metrics]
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
    return name not in (MEAN.name, MINIMUM.name) and not (metric and metric.is_latency)


def _paired_jobs(job: Pairs, result: Result) -> dict[str, PairedJob]:
    peak_before = job.baseline_memory.peak_bytes if job.baseline_memory else None
    peak_after = job.candidate_memory.peak_bytes if job.candidate_memory else None
    both_sides: Mapping[str, tuple[float | None, float | None]] = {
        PEAK_MEMORY.name: (_megabytes(peak_before), _megabytes(peak_after)),
        MODEL_SIZE.name: (_megabytes(job.baseline_size_bytes), result.figure(MODEL_SIZE)),
        TOP_1.name: (job.baseline_top1, result.top_1),
    }
    jobs = interleaved_jobs(job.blocks)
    for name, (baseline, candidate) in both_sides.items():
        if baseline is not None and candidate is not None:
            jobs[name] = PairedJob(baseline=baseline, candidate=candidate)
    return jobs


def _slots_in(block: Block) -> dict[str, Slots]:
    slots = {MEDIAN.name: Slots.model_construct(baseline=_ms(block.baseline_ns), candidate=_ms(block.candidate_ns))}
    before, after = part_times_ms(block.baseline_passes), part_times_ms(block.candidate_passes)
    for name in before.keys() & after.keys():
        slots[name] = Slots(baseline=[[ms] for ms in before[name]], candidate=[[ms] for ms in after[name]])
    return slots | block.metrics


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


def _ms(slots_ns: Sequence[Sequence[int]]) -> list[list[float]]:
    return [[time_ns / NS_PER_MS for time_ns in slot] for slot in slots_ns]


def _megabytes(size_bytes: int | None) -> float | None:
    return None if size_bytes is None else size_bytes / BYTES_PER_MB
