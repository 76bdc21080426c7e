"""How often the gate is wrong, on simulated farms.

    python benchmarks/gate_simulation.py [--suites 10000] [--seed 1]
    python benchmarks/gate_simulation.py --history [--suites 400]

A suite is 5 devices by 8 cases, and a cell gets further jobs as `submit --gate` gives them. In paired mode the
product's `decide` judges each cell after each round. The first suites of each row also go through the harness's
records and the whole of `judge`, which must agree. In history mode all go through `judge`.

Exits 1 if paired mode misses a target.
"""

import argparse
import sys
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.gate_noise import CASES, DEVICES, HARSH, LATENCY_NS, NOISES, TYPICAL, measurements, plain_medians_ms
from dgcloud.gate.admission import add_runs
from dgcloud.gate.baselines import WINDOW_RUNS
from dgcloud.gate.early_end import plan_early_end
from dgcloud.gate.job_bias import learnt_bias
from dgcloud.gate.ledger import Ledger
from dgcloud.gate.past import Past
from dgcloud.gate.pooling import estimate_change
from dgcloud.gate.rule import Schedule, decide
from dgcloud.gate.summary import summarise
from dgcloud.gate.verdict import judge
from dgcloud.runs.follow_ups import CONFIRMING_JOBS
from dgcloud.schema.policy import GatePolicy, GateSettings
from dgcloud.schema.results import Attempt, Latency, Result, Results
from dgcloud.schema.verdict import worst

CELLS = DEVICES * CASES
CHECKED_SUITES = 2
SUITES_PER_AA_RUN = 10


@dataclass(frozen=True)
class Gate:
    name: str
    detect_percent: float | None = None
    has_aa_run: bool = False
    """One A/A run of the suite is stored."""
    ends_early: bool = True

    @property
    def settings(self):
        return GateSettings(detect_percent=self.detect_percent)


DEFAULT = Gate("default")
ALL_BLOCKS = Gate("`paired_blocks = 20`", ends_early=False)
FINE = Gate("`detect_percent = 5`", 5)
LEARNT = Gate("`detect_percent = 5`, A/A stored", 5, has_aa_run=True)


@dataclass
class Tally:
    outcomes: Counter = field(default_factory=Counter)
    jobs: int = 0
    measurements: int = 0
    blocks: int = 0

    def share(self, outcome):
        return 100 * self.outcomes[outcome] / self.outcomes.total()

    @property
    def mean_jobs(self):
        return self.jobs / self.outcomes.total()

    @property
    def mean_measurements(self):
        """Of one cell."""
        return self.measurements / self.outcomes.total()

    @property
    def mean_blocks(self):
        """Of one cell, over all its jobs."""
        return self.blocks / self.outcomes.total()


def empty_run(medians_ms=None):
    medians_ms = medians_ms or [[LATENCY_NS / 1e6] * CASES] * DEVICES
    cells = [
        Result(model=f"m{case}", scenario="cpu", device=f"d{device}", status="ok", latency_ms=Latency(median=median_ms))
        for device in range(DEVICES)
        for case, median_ms in enumerate(medians_ms[device])
    ]
    return Results(run_id=None, complete=True, results=cells)


def simulate(noise, gate, percent, cells, suites, seed):
    """Plants `percent` in `cells` cells, and tallies the worst of them. Cells are independent: the rest are spared."""
    source = measurements(np.random.default_rng([seed, NOISES.index(noise), percent, cells]), noise)
    slow_down = float(np.log1p(percent / 100))
    settings, tally = gate.settings, Tally()
    schedule = Schedule.paired(settings, CELLS)
    early_end = plan_early_end(settings) if gate.ends_early else None
    for number in range(suites):
        if number % SUITES_PER_AA_RUN == 0:
            aa_jobs = [measurement.as_job(0) for measurement in islice(source, CELLS if gate.has_aa_run else 0)]
            job_bias = learnt_bias(aa_jobs)
        gated = [gate_cell(source, slow_down, schedule, job_bias, early_end) for _ in range(cells)]
        decisions, _, taken = zip(*gated, strict=True)
        if number < CHECKED_SUITES:
            check_against_judge(gated, slow_down, settings, aa_jobs)
        counts = [len(cell) for cell in taken]
        tally.outcomes[worst(decision.outcome for decision in decisions)] += 1
        tally.measurements += sum(counts) / cells
        tally.blocks += sum(len(measurement.changes) for cell in taken for measurement in cell) / cells
        # A device's open cells share each job.
        tally.jobs += sum(max(counts[first : first + CASES]) for first in range(0, cells, CASES))
    return tally


def gate_cell(source, slow_down, schedule, job_bias, early_end):
    """The decision, the pooled jobs and the measurements."""
    first = next(source)
    taken = [first.ended_by(early_end, slow_down) if early_end else first]
    jobs = []
    while True:
        jobs += [measurement.as_job(slow_down) for measurement in taken[len(jobs) :]]
        pooled = estimate_change(jobs, schedule.limit_percent, job_bias)
        decision = decide(pooled.estimate, pooled.jobs, schedule)
        if not decision.more_jobs:
            return decision, pooled, taken
        taken += islice(source, decision.more_jobs)


def check_against_judge(gated, slow_down, settings, aa_jobs):
    run, ledger = empty_run(), Ledger()
    ledger.biases.jobs = {"": {"": aa_jobs}}
    for result, (_, _, taken) in zip(run.results, gated, strict=False):
        result.pairs = [measurement.as_record(slow_down) for measurement in taken]
    verdict = judge(run, GatePolicy(suite=settings), Past(stored=ledger))
    for (decision, pooled, _), judged in zip(gated, verdict.cells, strict=False):
        assert (judged.outcome, judged.confirm) == (decision.outcome, False)
        assert abs(judged.change.high_percent - pooled.change.high_percent) < 1e-4


def simulate_rows(noise, gate, suites, seed):
    """With no change, with +5% and +10% in one cell, and with every cell at the tolerance, which is dear."""
    return (
        simulate(noise, gate, 0, CELLS, suites, seed),
        simulate(noise, gate, 5, 1, suites, seed),
        simulate(noise, gate, 10, 1, suites, seed),
        simulate(noise, gate, 2, CELLS, max(1, suites // 10), seed),
    )


def missed_targets(noise, gate, unchanged, five, ten):
    targets = {
        "false alarms at most 0.1%": unchanged.share("regression") <= 0.1,
        "+10% caught at least 98%": ten.share("regression") >= 98,
    }
    if gate.detect_percent:
        least_five, least_ten, most_measurements = (88, 99.5, 1.6) if noise is HARSH else (98, 99.95, 1.15)
        if noise.stray_share:  # A stray in the baseline can cancel the slow-down exactly, and no rule can see that.
            least_ten = 99.5
        targets[f"+5% caught at least {least_five}%"] = five.share("regression") >= least_five
        targets[f"+10% caught at least {least_ten}%"] = ten.share("regression") >= least_ten
        if not gate.has_aa_run:  # A larger bias, once known, is worth more jobs.
            targets[f"at most {most_measurements} measurements"] = unchanged.mean_measurements <= most_measurements
    else:
        targets["inconclusive at most 2% with no change"] = unchanged.share("inconclusive") <= 2
    return [f"{noise.name}, {gate.name}: {target}" for target, met in targets.items() if not met]


def report_paired(suites, seed):
    missed = []
    titles = "Noise, Rule, False alarm, Inconclusive, Measurements, Blocks, Jobs, +5% caught, +10% caught, All at +2%"
    print(f"| {titles.replace(',', ' |')} |\n{'|---' * 10}|")
    for noise in NOISES:
        for gate in (DEFAULT, ALL_BLOCKS, FINE, LEARNT):
            unchanged, five, ten, at_tolerance = simulate_rows(noise, gate, suites, seed)
            print(
                f"| {noise.name} | {gate.name} | {unchanged.share('regression'):.2f}% "
                f"| {unchanged.share('inconclusive'):.2f}% | {unchanged.mean_measurements:.2f} "
                f"| {unchanged.mean_blocks:.1f} | {unchanged.mean_jobs:.1f} "
                f"| {five.share('regression'):.1f}% | {ten.share('regression'):.1f}% "
                f"| {at_tolerance.share('regression'):.1f}% |",
                flush=True,
            )
            missed += missed_targets(noise, gate, unchanged, five, ten)
    for target in missed:
        print(f"MISSED {target}")
    return 1 if missed else 0


def gate_by_history(rng, noise, slow_down):
    """The verdict, and how many jobs it took."""
    nights = zip(*(plain_medians_ms(rng, noise, WINDOW_RUNS) for _ in range(DEVICES)), strict=True)
    runs = [summarise(empty_run(night), str(number)) for number, night in enumerate(nights)]
    past = add_runs(Past(), runs, GatePolicy())
    run = empty_run()

    def run_job(device, wanted):
        (medians_ms,) = plain_medians_ms(rng, noise, 1, slow_down[device])
        for case in wanted:
            result = run.results[device * CASES + case]
            result.attempts.append(
                Attempt(job=f"j{len(result.attempts)}", status="ok", metrics={"median_ms": medians_ms[case]})
            )
            result.latency_ms = Latency(median=result.attempts[0].metrics["median_ms"])

    for device in range(DEVICES):
        run_job(device, range(CASES))
    jobs = DEVICES
    verdict = judge(run, GatePolicy(), past)
    for device in range(DEVICES):
        if suspects := [case for case in range(CASES) if verdict.cells[device * CASES + case].confirm]:
            for _ in range(CONFIRMING_JOBS):
                run_job(device, suspects)
                jobs += 1
    return (judge(run, GatePolicy(), past) if jobs > DEVICES else verdict), jobs


def report_history(suites, seed):
    print("| Noise | Planted | Pass | Inconclusive | Regression | Jobs |\n|---|---|---|---|---|---|")
    for noise in (TYPICAL, HARSH):  # The third model's strays befall one side of a pair.
        for percent in (0, 10, 20, 40):
            rng = np.random.default_rng([seed, NOISES.index(noise), percent])
            slow_down = np.zeros((DEVICES, CASES))
            slow_down[0, 0] = np.log1p(percent / 100)
            tally = Tally()
            for _ in range(suites):
                verdict, jobs = gate_by_history(rng, noise, slow_down)
                tally.outcomes[verdict.outcome] += 1
                tally.jobs += jobs
            shares = " | ".join(f"{tally.share(outcome):.1f}%" for outcome in ("pass", "inconclusive", "regression"))
            print(f"| {noise.name} | +{percent}% | {shares} | {tally.mean_jobs:.2f} |", flush=True)
    return 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--suites", type=int, help="for each row")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--history", action="store_true", help="compare with 10 stored runs, not in pairs")
    arguments = parser.parse_args()
    if arguments.history:
        return report_history(arguments.suites or 400, arguments.seed)
    return report_paired(arguments.suites or 10_000, arguments.seed)


if __name__ == "__main__":
    sys.exit(main())
