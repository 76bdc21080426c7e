"""History mode on a simulated farm, for gate_simulation.py.

A project stores 10 nightly runs. It then gates and stores 20 more, with confirming jobs, so that the history is the one
that dgcloud's own admission leaves. Each of those nights is one suite, and other candidates meet the same history.
"""

from collections import defaultdict
from itertools import islice

import numpy as np

from benchmarks.gate_noise import CASES, CELLS, DEVICES, load_swings, samples, unit_levels
from benchmarks.gate_pairs import FIRST_MS, LATENCY_MS, LOAD_MS, Tally
from dgcloud.gate.admission import add_runs
from dgcloud.gate.baselines import WINDOW_RUNS
from dgcloud.gate.judge import judge_cell
from dgcloud.gate.past import Past, RunContext
from dgcloud.gate.rule import JOBS_TO_BLOCK
from dgcloud.logs.figures import drift_flags
from dgcloud.logs.solo_metrics import TAIL_PERCENTILE
from dgcloud.schema.metrics import FASTEST_LOAD, FIRST, MEDIAN, TAIL
from dgcloud.schema.policy import GatePolicy
from dgcloud.schema.summary import CellSummary, RunSummary, Series

GATED_NIGHTS = 20
SAMPLES, LOADS = 240, 3
BATCH_JOBS = 64
PLANTED_PERCENTS = (10, 20, 40)
METRICS = (MEDIAN, TAIL, FIRST, FASTEST_LOAD)
POLICY = GatePolicy()


def draw_jobs(rng, noise):
    """Without end: for each case of a job, its figures in the order of `METRICS`, and its flags."""
    cells = BATCH_JOBS * CASES
    while True:
        levels = np.repeat(unit_levels(rng, noise, BATCH_JOBS), CASES) + rng.normal(0, noise.load_sd, cells)
        speeds = np.exp(samples(rng, noise, cells, SAMPLES) + levels[:, None])
        medians_ms, tails_ms = LATENCY_MS * np.percentile(speeds, [50, TAIL_PERCENTILE], axis=1)
        swings = speeds[:, :1] * np.exp(load_swings(rng, cells, 1 + LOADS))
        figures = np.stack([medians_ms, tails_ms, FIRST_MS * swings[:, 0], LOAD_MS * swings[:, 1:].min(axis=1)], axis=1)
        cases = list(zip(figures.tolist(), map(drift_flags, speeds.tolist()), strict=True))
        for first in range(0, cells, CASES):
            yield cases[first : first + CASES]


def summary_of(device, case, jobs, model_file="same", percent=0):
    series = {}
    for place, metric in enumerate(METRICS):
        factor = 1 if metric is FASTEST_LOAD else 1 + percent / 100
        series[metric.name] = Series(values=[factor * job[case][0][place] for job in jobs], pairs=[])
    _, flags = jobs[0][case]
    return CellSummary(
        model=f"m{case}", device=f"d{device}", series=series, flags=flags, version={"model_sha256": model_file}
    )


class Night:
    """The jobs that each device would run tonight, if it were asked for all."""

    def __init__(self, source, past):
        self.jobs = [list(islice(source, JOBS_TO_BLOCK)) for _ in range(DEVICES)]
        cells = [summary_of(*divmod(number, CASES), self.jobs[number // CASES][:1]) for number in range(CELLS)]
        self.first_jobs = RunSummary(name="", cells=cells)
        self.context = RunContext(self.first_jobs, past)

    def gate(self, tally, numbers, model_file, percent):
        """Judges those cells as one suite, and returns them as they would be stored."""
        cells, judgements, jobs_by_device = [], [], defaultdict(int)
        for number in numbers:
            device, case = divmod(number, CASES)
            count = 1
            while True:
                cell = summary_of(device, case, self.jobs[device][:count], model_file, percent)
                baselines = self.context.baselines(cell, self.context.history_of(cell))
                judgement = judge_cell(cell, baselines, POLICY.suite)
                if not judgement.wants_jobs or judgement.goes_without_jobs or count == JOBS_TO_BLOCK:
                    break
                count = min(JOBS_TO_BLOCK, count + max(finding.more_jobs for _, finding in judgement.findings))
            cells.append(cell)
            judgements.append(judgement)
            jobs_by_device[device] = max(jobs_by_device[device], count)
        tally.add(judgements, sum(jobs_by_device.values()))
        return RunSummary(name="", cells=cells)


def simulate_history(rng, phones, suites):
    """By model file and planted percent. With none planted, all 40 cells are tallied; else only the slower one."""
    tallies = defaultdict(Tally)
    sources = [draw_jobs(rng, noise) for noise in phones]
    for number in range(suites):
        project, night_number = divmod(number, GATED_NIGHTS)
        source = sources[project % len(sources)]
        if night_number == 0:
            past = Past()
            add_runs(past, [Night(source, past).first_jobs for _ in range(WINDOW_RUNS)], POLICY)
        night = Night(source, past)
        for model_file in ("same", "new"):
            for percent in PLANTED_PERCENTS:
                night.gate(tallies[model_file, percent], [number % CELLS], model_file, percent)
        night.gate(tallies["new", 0], range(CELLS), "new", 0)
        add_runs(past, [night.gate(tallies["same", 0], range(CELLS), "same", 0)], POLICY)
    return tallies
