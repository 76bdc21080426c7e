"""Paired mode on a simulated farm, for gate_simulation.py.

dgcloud's `judge_cell` judges every cell after each round of jobs, with all its checks. Making a harness's records
takes far longer than judging them, so numpy reduces the timings instead. `check_against_records` shows that the
records give the same series and the same verdict.
"""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from benchmarks.gate_noise import CASES, CELLS, load_swings, samples, side_biases
from dgcloud.gate.baselines import Baseline, Baselines
from dgcloud.gate.early_end import job_passes, plan_early_end
from dgcloud.gate.job_bias import learnt_bias
from dgcloud.gate.judge import judge_cell
from dgcloud.gate.past import Past
from dgcloud.gate.series import SPIKE_RATIO, UNEVEN_RATIO, single_figures
from dgcloud.gate.summary import summarise_cell
from dgcloud.gate.verdict import judge
from dgcloud.schema.metrics import ALL_STEPS, FASTEST_LOAD, FIRST, LEAK, MEDIAN, MODEL_SIZE, PEAK_MEMORY, TAIL
from dgcloud.schema.policy import GatePolicy
from dgcloud.schema.records import LongRun, Memory, Pairs
from dgcloud.schema.results import Latency, Result, Results
from dgcloud.schema.summary import PairedJob, Series
from dgcloud.schema.verdict import worst

# Long enough that no check's floor hides the noise.
LATENCY_MS, FIRST_MS, LOAD_MS = 20, 100, 200
PEAK_MB, PEAK_SD, LEAK_SD_KB, SIZE_MB = 100, 0.01, 8, 10
SLOTS, SAMPLES_PER_SLOT = 4, 3
SOLO_SAMPLES, TAIL_RATIO, LONG_RUN_SAMPLES = 50, 2, 100
BATCH_JOBS = 256
SUITES_PER_AA_RUN = 10


@dataclass
class Tally:
    outcomes: Counter = field(default_factory=Counter)
    blockers: Counter = field(default_factory=Counter)
    """How often each check gave each outcome other than a pass."""
    jobs: int = 0

    def add(self, judgements, jobs):
        self.outcomes[worst(judgement.outcome for judgement in judgements)] += 1
        self.jobs += jobs
        for judgement in judgements:
            found = judgement.findings
            self.blockers.update((check.name, each.outcome) for check, each in found if each.outcome != "pass")

    def share(self, outcome):
        return 100 * self.outcomes[outcome] / self.outcomes.total()

    @property
    def mean_jobs(self):
        return self.jobs / self.outcomes.total()


@dataclass(frozen=True)
class Job:
    """One cell in one job. The first axis of each array is the side, with the baseline first."""

    times_ms: np.ndarray
    """[side, block, slot, sample]"""
    levels: list[list[float]]
    """[side][block]: the mean logarithm of the slots' medians."""
    loads_ms: list[list[float]]
    firsts_ms: list[list[float]]
    peaks_mb: list[float]
    leaks_kb: list[float]
    long_run_ms: np.ndarray | None
    blocks: int
    """How many of them were run."""

    def medians(self, blocks):
        before, after = (side[:blocks] for side in self.levels)
        changes = [ours - theirs for theirs, ours in zip(before, after, strict=True)]
        return job_of(changes, math.exp(sum(before) / blocks))

    def ended_by(self, early_end):
        for look in early_end.looks:
            if look.blocks < self.blocks and job_passes(self.medians(look.blocks), early_end):
                return replace(self, blocks=look.blocks)
        return self

    def figures(self):
        """What the gate makes of `record`, by metric."""
        figures = {MEDIAN.name: self.medians(self.blocks)}
        for metric, (before, after) in ((FASTEST_LOAD, self.loads_ms), (FIRST, self.firsts_ms)):
            figures[metric.name] = PairedJob(
                baseline=min(before[: self.blocks]), candidate=min(after[: self.blocks]), blocks=self.blocks
            )
        for metric, (before, after) in ((PEAK_MEMORY, self.peaks_mb), (LEAK, self.leaks_kb)):
            figures[metric.name] = PairedJob(baseline=before, candidate=after)
        figures[MODEL_SIZE.name] = PairedJob(baseline=SIZE_MB, candidate=SIZE_MB)
        if self.long_run_ms is not None:
            figures[TAIL.name] = single_figures(self.record(), _result([]))[TAIL.name]
        return figures

    def record(self):
        """What a harness would write."""
        blocks = []
        for block in range(self.blocks):
            before_ns, after_ns = _to_ns(self.times_ms[:, block])
            first = {"baseline": [[self.firsts_ms[0][block]]], "candidate": [[self.firsts_ms[1][block]]]}
            blocks.append(
                {"order": "ABBA", "baseline_ns": before_ns, "candidate_ns": after_ns, "metrics": {FIRST.name: first}}
            )
        pairs = Pairs(blocks=blocks, baseline_sha256="baseline", baseline_size_bytes=SIZE_MB * 10**6)
        pairs.baseline_load_ns, pairs.candidate_load_ns = _to_ns(np.array(self.loads_ms)[:, : self.blocks])
        pairs.baseline_memory, pairs.candidate_memory = (
            Memory(peak_bytes=round(peak_mb * 1e6), leak_bytes=round(leak_kb * 1e3))
            for peak_mb, leak_kb in zip(self.peaks_mb, self.leaks_kb, strict=True)
        )
        if self.long_run_ms is not None:
            before_ns, after_ns = _to_ns(self.long_run_ms)
            pairs.long_run = LongRun(baseline_ns=before_ns, candidate_ns=after_ns)
        return pairs


def job_of(changes, baseline_ms=1):
    """From each block's log ratio."""
    change = sum(changes) / len(changes)
    squares = sum((each - change) ** 2 for each in changes)
    return PairedJob(
        baseline=baseline_ms, candidate=baseline_ms * math.exp(change), blocks=len(changes), squares=squares
    )


def draw_jobs(rng, noise, percent):
    """Without end. A phone's own speed is the same for both sides, so any job may follow any."""
    cells, blocks = BATCH_JOBS, noise.blocks
    while True:
        biases = side_biases(rng, noise, cells)
        slow_downs = biases + np.log1p([0, percent / 100])
        slots = samples(rng, noise, cells, blocks * SLOTS * SAMPLES_PER_SLOT).reshape(cells, blocks, SLOTS, -1)
        outer_first = np.stack([slots[:, :, [0, 3]], slots[:, :, [1, 2]]], axis=1)
        phone = np.where(rng.random((cells, 1, blocks, 1, 1)) < 0.5, outer_first, outer_first[:, ::-1])
        logs = np.log(LATENCY_MS) + phone + slow_downs[..., None, None, None]
        logs += rng.normal(0, noise.load_sd, (cells, 2, blocks, 1, 1))[:, :, np.arange(blocks) // noise.blocks_per_load]
        levels = np.sort(logs)[..., SAMPLES_PER_SLOT // 2].mean(axis=3)

        # A load is as slow as the phone is at the start of its block.
        heat = slots[:, None, :, 0, 0] + biases[..., None]
        loads_ms, firsts_ms = (
            usual_ms * np.exp(heat + load_swings(rng, cells, 2 * blocks).reshape(cells, 2, blocks))
            for usual_ms in (LOAD_MS, FIRST_MS)
        )
        peaks_mb = (PEAK_MB * rng.lognormal(0, PEAK_SD, (cells, 2))).round(3)
        leaks_kb = abs(rng.normal(0, LEAK_SD_KB, (cells, 2))).round(3)
        lists = (each.tolist() for each in (levels, loads_ms, firsts_ms, peaks_mb, leaks_kb))
        for fields in zip(np.exp(logs), *lists, _long_runs_ms(rng, noise, slow_downs), strict=True):
            yield Job(*fields, blocks)


def _long_runs_ms(rng, noise, slow_downs):
    """[side, sample] for each job whose candidate showed a long tail when it ran alone, and else None."""
    usual, tail = np.percentile(samples(rng, noise, len(slow_downs), SOLO_SAMPLES), [50, 95], axis=1)
    places = np.flatnonzero(tail - usual > np.log(TAIL_RATIO))
    long_runs = [None] * len(slow_downs)
    for place, logs in zip(places, samples(rng, noise, len(places), 2 * LONG_RUN_SAMPLES), strict=True):
        long_runs[place] = LATENCY_MS * np.exp(logs.reshape(-1, 2).T + slow_downs[place, :, None])
    return long_runs


def _to_ns(times_ms):
    return (times_ms * 1e6).round().astype(int).tolist()


def _all_steps(jobs):
    tables = [job.times_ms[:, : job.blocks].reshape(2, job.blocks, -1) for job in jobs]
    usual_before, usual_after = _median_block(np.concatenate(tables, axis=1))
    ratios = sorted((usual_after / usual_before).tolist())
    if ratios[-1] < UNEVEN_RATIO * (ratios[SAMPLES_PER_SLOT - 1] + ratios[SAMPLES_PER_SLOT]) / 2:
        return []
    paired = []
    for table in tables:
        before, after = np.log(np.minimum(table, SPIKE_RATIO * _median_block(table)[:, None]).mean(axis=2))
        paired.append(job_of((after - before).tolist(), math.exp(before.mean())))
    return paired


def _median_block(table):
    """np.median is slow on so few values."""
    ordered, blocks = np.sort(table, axis=1), table.shape[1]
    return (ordered[:, (blocks - 1) // 2] + ordered[:, blocks // 2]) / 2


def _result(jobs, number=0):
    return Result(
        model=f"m{number}",
        status="ok",
        latency_ms=Latency(median=LATENCY_MS),
        model_size_bytes=SIZE_MB * 10**6,
        pairs=[job.record() for job in jobs],
    )


class Cell:
    """A cell's jobs so far, and the gate's summary of them."""

    def __init__(self, template):
        self.jobs = []
        series = {MEDIAN.name: Series(values=[LATENCY_MS], pairs=[])}
        self.summary = template.model_copy(update={"series": series, "pair": template.pair.model_copy()})

    def add(self, jobs):
        series = self.summary.series
        for job in jobs:
            self.jobs.append(job)
            for name, paired in job.figures().items():
                if name not in series:
                    series[name] = Series(values=[], pairs=[])
                series[name].pairs.append(paired)
        series.pop(ALL_STEPS.name, None)
        if all_steps := _all_steps(self.jobs):
            series[ALL_STEPS.name] = Series(values=[], pairs=all_steps)
        self.summary.pair.jobs = len(self.jobs)

    def gate(self, source, baselines, settings, early_end):
        """Gives it jobs as `submit --gate` does, and returns the last judgement."""
        self.add([next(source).ended_by(early_end)])
        while True:
            judgement = judge_cell(self.summary, baselines, settings)
            if not judgement.wants_jobs or judgement.goes_without_jobs:
                return judgement
            self.add(islice(source, max(finding.more_jobs for _, finding in judgement.findings)))


def simulate(rng, phones, settings, percent, cells, suites, *, has_aa_run=False):
    """Plants `percent` in `cells` cells of each suite, and tallies the worst. The other cells are not drawn."""
    tally, early_end = Tally(), plan_early_end(settings)
    for place, noise in enumerate(phones):
        source, equal_source = draw_jobs(rng, noise, percent), draw_jobs(rng, noise, 0)
        template = summarise_cell(_result([next(equal_source)]))
        paired = Baseline("paired", [template.pair.baseline], [template.pair.baseline])
        for number in range(len(range(place, suites, len(phones)))):
            if number % SUITES_PER_AA_RUN == 0:
                aa_jobs = [job.medians(job.blocks) for job in islice(equal_source, CELLS if has_aa_run else 0)]
                baselines = Baselines(compared=[paired], job_bias=learnt_bias(aa_jobs), cells=CELLS)
            suite = [Cell(template) for _ in range(cells)]
            judgements = [cell.gate(source, baselines, settings, early_end) for cell in suite]
            if number == 0:
                check_against_records(suite, judgements, settings, aa_jobs)
            counts = [len(cell.jobs) for cell in suite]
            # A device's open cells share each job.
            tally.add(judgements, sum(max(counts[first : first + CASES]) for first in range(0, cells, CASES)))
    return tally


def check_against_records(suite, judgements, settings, aa_jobs):
    results = [_result(suite[number].jobs if number < len(suite) else [], number) for number in range(CELLS)]
    past = Past()
    past.stored.biases.jobs = {"": {"": aa_jobs}}
    verdict = judge(Results(run_id=None, complete=True, results=results), GatePolicy(suite=settings), past)
    for cell, judgement, result, judged in zip(suite, judgements, results, verdict.cells, strict=False):
        assert (judged.outcome, judged.confirm) == (judgement.outcome, False)
        ours, theirs = _paired_figures(cell.summary), _paired_figures(summarise_cell(result))
        assert ours.keys() == theirs.keys()
        for name in ours:
            np.testing.assert_allclose(ours[name], theirs[name], rtol=1e-4, err_msg=name)


def _paired_figures(summary):
    return {
        name: [list(job.model_dump().values()) for job in series.pairs]
        for name, series in summary.series.items()
        if series.pairs
    }
