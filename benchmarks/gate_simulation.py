"""How often the gate is wrong, on simulated farms.

    python benchmarks/gate_simulation.py [--suites 2000] [--seed 1] [--history]

A suite is 5 devices by 8 cases. Raw timings go into the records that the harness writes, and through
the product's `judge`; confirming jobs are added where the verdict asks for them, as `submit --gate`
does. Any slow-down is planted in one cell of the 40. The noise is assumed, not measured on a farm.

Exits 1 if paired mode misses a target.
"""

import argparse
import sys
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from dgcloud.gate.evidence import Evidence
from dgcloud.gate.ledger import Ledger
from dgcloud.gate.reference import WINDOW_RUNS
from dgcloud.gate.rule import JOBS_TO_CONFIRM
from dgcloud.gate.summary import summarise
from dgcloud.gate.verdict import judge
from dgcloud.schema.policy import GatePolicy
from dgcloud.schema.records import Pairs
from dgcloud.schema.results import Attempt, Latency, Result, Results

DEVICES, CASES = 5, 8
BLOCKS, SLOTS, SAMPLES_PER_SLOT = 20, 4, 3
SAMPLES = BLOCKS * SLOTS * SAMPLES_PER_SLOT
LATENCY_NS = 20e6
SLOW_STEP = np.log(1.15)


@dataclass(frozen=True)
class Noise:
    """Terms add in log latency."""

    name: str
    unit_sd: float
    run_sd: float
    load_sd: float
    bias_sd: float
    drift: float
    sample_sd: float
    correlation: float
    outlier_share: float
    throttled_share: float
    bad_unit_share: float


TYPICAL = Noise("typical", 0.03, 0.02, 0.01, 0.005, 0.06, 0.05, 0.6, 0.02, 0, 0)
HARSH = Noise("harsh", 0.05, 0.03, 0.02, 0.015, 0.15, 0.08, 0.8, 0.05, 0.20, 0.03)


@dataclass
class Tally:
    outcomes: Counter = field(default_factory=Counter)
    caught: int = 0
    """Suites in which the planted cell itself was called a regression."""
    jobs: int = 0

    def percent(self, number):
        return 100 * number / self.outcomes.total()

    def share(self, outcome):
        return self.percent(self.outcomes[outcome])

    @property
    def mean_jobs(self):
        return self.jobs / self.outcomes.total()


def phone_noise(rng, noise, jobs):
    """What a phone does to whichever model is running: [job, case, sample]."""
    cells = (jobs, CASES, 1)
    time = np.arange(SAMPLES)
    level = rng.normal(0, noise.unit_sd, (jobs, 1, 1)) + SLOW_STEP * (rng.random((jobs, 1, 1)) < noise.bad_unit_share)
    level = level + rng.normal(0, noise.run_sd, cells)
    drift = rng.uniform(0, noise.drift, cells) * (1 - np.exp(-time / 100))
    throttle = SLOW_STEP * (rng.random(cells) < noise.throttled_share) * (time >= rng.integers(0, SAMPLES, cells))
    wander = rng.normal(0, noise.sample_sd, (jobs, CASES, SAMPLES))
    for index in range(1, SAMPLES):
        wander[..., index] *= np.sqrt(1 - noise.correlation**2)
        wander[..., index] += noise.correlation * wander[..., index - 1]
    spikes = np.log1p(rng.exponential(0.5, wander.shape)) * (rng.random(wander.shape) < noise.outlier_share)
    return level + drift + throttle + wander + spikes


def paired_job(rng, noise, slow_down):
    """Each case's `Pairs`. `slow_down` is in log latency, by case."""
    slots = phone_noise(rng, noise, 1).reshape(CASES, BLOCKS, SLOTS, SAMPLES_PER_SLOT)
    baseline_first = rng.random((CASES, BLOCKS, 1, 1)) < 0.5
    outer, inner = slots[:, :, [0, 3]], slots[:, :, [1, 2]]
    baseline, candidate = np.where(baseline_first, outer, inner), np.where(baseline_first, inner, outer)
    baseline = baseline + rng.normal(0, noise.load_sd, baseline_first.shape)
    candidate = candidate + rng.normal(0, noise.load_sd, baseline_first.shape)
    candidate += (slow_down + rng.normal(0, noise.bias_sd, CASES)).reshape(CASES, 1, 1, 1)
    baseline_ns, candidate_ns = ((LATENCY_NS * np.exp(logs)).astype(int).tolist() for logs in (baseline, candidate))
    return [
        Pairs(
            baseline_sha256="baseline",
            baseline_size_bytes=1,
            blocks=[
                {"order": "ABBA" if first else "BAAB", "baseline_ns": before, "candidate_ns": after}
                for first, before, after in zip(firsts.ravel(), befores, afters, strict=True)
            ],
        )
        for firsts, befores, afters in zip(baseline_first, baseline_ns, candidate_ns, strict=True)
    ]


def plain_medians_ms(rng, noise, jobs, slow_down=0):
    """[job][case], from jobs that load one model once."""
    logs = np.median(phone_noise(rng, noise, jobs), axis=2) + rng.normal(0, noise.load_sd, (jobs, CASES)) + slow_down
    return (LATENCY_NS / 1e6 * np.exp(logs)).tolist()


def empty_run(medians_ms=None):
    medians_ms = medians_ms or [[LATENCY_NS / 1e6] * CASES] * DEVICES
    cells = [
        Result(model=f"m{case}", scenario="cpu", device=f"d{device}", status="ok", latency_ms=Latency(median=median_ms))
        for device in range(DEVICES)
        for case, median_ms in enumerate(medians_ms[device])
    ]
    return Results(run_id=None, complete=True, results=cells)


def simulate(noise, percent, suites, seed, *, history=False):
    rng = np.random.default_rng([seed, int(noise is HARSH), int(percent)])
    slow_down = np.zeros((DEVICES, CASES))
    slow_down[0, 0] = np.log1p(percent / 100)
    tally = Tally()
    for _ in range(suites):
        verdict, jobs = gate_once(rng, noise, slow_down, history)
        tally.outcomes[verdict.outcome] += 1
        tally.caught += verdict.cells[0].outcome == "regression"
        tally.jobs += jobs
    return tally


def gate_once(rng, noise, slow_down, history):
    run, evidence = empty_run(), None
    if history:
        nights = zip(*(plain_medians_ms(rng, noise, WINDOW_RUNS) for _ in range(DEVICES)), strict=True)
        runs = [summarise(empty_run(night), str(number)) for number, night in enumerate(nights)]
        evidence = Evidence(stored=Ledger().add(runs, GatePolicy(), ()))

    def run_job(device, wanted):
        results = run.results[device * CASES : (device + 1) * CASES]
        if history:
            (medians_ms,) = plain_medians_ms(rng, noise, 1, slow_down[device])
            for case in wanted:
                result = results[case]
                result.attempts.append(Attempt(job=f"j{len(result.attempts)}", status="ok", median_ms=medians_ms[case]))
                result.latency_ms = Latency(median=result.attempts[0].median_ms)
        else:
            pairs = paired_job(rng, noise, slow_down[device])
            for case in wanted:
                results[case].pairs.append(pairs[case])

    for device in range(DEVICES):
        run_job(device, range(CASES))
    jobs = DEVICES
    verdict = judge(run, GatePolicy(), evidence)
    for device in range(DEVICES):
        if suspects := [case for case in range(CASES) if verdict.cells[device * CASES + case].confirm]:
            for _ in range(JOBS_TO_CONFIRM - 1):
                run_job(device, suspects)
                jobs += 1
    return (judge(run, GatePolicy(), evidence) if jobs > DEVICES else verdict), jobs


def missed_targets(unchanged, slower):
    """`slower` has +10% planted."""
    targets = {
        "false alarms at most 1%": unchanged.share("regression") <= 1,
        "inconclusive at most 2% with no change": unchanged.share("inconclusive") <= 2,
        "at most 6 jobs with no change": unchanged.mean_jobs <= 6,
        "+10% caught at least 95%": slower.percent(slower.caught) >= 95,
        "+10% passed at most 2%": slower.share("pass") <= 2,
    }
    return [target for target, met in targets.items() if not met]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--suites", type=int, default=2000, help="for each noise model and slow-down")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--history", action="store_true", help="compare with 10 stored runs, not in pairs")
    arguments = parser.parse_args()

    missed = []
    print("| Noise | Planted | Pass | Inconclusive | Regression | Jobs |\n|---|---|---|---|---|---|")
    for noise in (TYPICAL, HARSH):
        tallies = {}
        for percent in (0, 10, 20, 40) if arguments.history else (0, 5, 10):
            tally = simulate(noise, percent, arguments.suites, arguments.seed, history=arguments.history)
            shares = " | ".join(f"{tally.share(outcome):.1f}%" for outcome in ("pass", "inconclusive", "regression"))
            print(f"| {noise.name} | +{percent}% | {shares} | {tally.mean_jobs:.2f} |", flush=True)
            tallies[percent] = tally
        if not arguments.history:
            missed += [f"{noise.name}: {target}" for target in missed_targets(tallies[0], tallies[10])]
    for target in missed:
        print(f"MISSED {target}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
