"""The noise of simulated farms, for gate_simulation.py. Every term is a logarithm of time, so terms add."""

import json
from dataclasses import dataclass, replace

import numpy as np

DEVICES, CASES = 5, 8
CELLS = DEVICES * CASES
SLOW_STEP = np.log(1.15)
STRAY_RANGE = (0.10, 0.30)
THROTTLE_STEPS = 4
MOST_DISTURBED_LOADS = 0.6
LOAD_FACTORS = (3, 18)


@dataclass(frozen=True)
class Noise:
    """One kind of phone. The defaults are typical."""

    unit_sd: float = 0.03
    """Between phones of one model."""
    bad_unit_share: float = 0
    run_sd: float = 0.02
    load_sd: float = 0.01
    """In the speed of inference, between loads of a model."""
    bias_sd: float = 0.005
    drift: float = 0.06
    sample_sd: float = 0.05
    correlation: float = 0.6
    """Between neighbouring samples."""
    white_sd: float = 0
    """Further noise in each sample, with no correlation."""
    spike_share: float = 0.02
    throttled_share: float = 0
    """Of jobs, those that slow down by `SLOW_STEP`."""
    throttle_range: tuple[float, float] | None = None
    """How much every job slows down."""
    stray_share: float = 0
    """Of a cell's jobs, those in which one side alone is slower, by `STRAY_RANGE`."""
    blocks: int = 20
    """How many fit in a job."""
    blocks_per_load: int = 1
    trace: np.ndarray | None = None
    """Real samples, which replace the drawn ones."""


def long_correlation(robust_sd, at_lag_12, slow_share):
    """A phone's CPU. `slow_share` of the variance wanders slowly, and the rest is white."""
    # Spikes and a finite length lower both figures. A test checks that a series of 2,000 samples has them.
    sd, at_lag_12 = robust_sd * 1.04, at_lag_12 * 1.15
    return Noise(
        drift=0,
        sample_sd=sd * slow_share**0.5,
        white_sd=sd * (1 - slow_share) ** 0.5,
        correlation=(at_lag_12 / slow_share) ** (1 / 12),
    )


TYPICAL = Noise()
HARSH = Noise(
    unit_sd=0.05,
    bad_unit_share=0.03,
    run_sd=0.03,
    load_sd=0.02,
    bias_sd=0.015,
    drift=0.15,
    sample_sd=0.08,
    correlation=0.8,
    spike_share=0.05,
    throttled_share=0.2,
)
THROTTLING = Noise(throttle_range=(0.3, 1.0))
CPUS = [
    (robust_sd, at_lag_12, slow_share)
    for robust_sd in (0.025, 0.06, 0.099)
    for at_lag_12, slow_share in ((0.34, 1), (0.34, 0.5), (0.70, 1), (0.70, 0.85))
]
"""The ends of what a Galaxy S25's CPU showed."""
FARMS = {
    "typical": [TYPICAL],
    "harsh": [HARSH],
    "heavy-tailed": [Noise(stray_share=0.02)],
    "long correlation": [long_correlation(*cpu) for cpu in CPUS],
    "throttling": [THROTTLING],
    "throttling, 6 blocks": [replace(THROTTLING, blocks=6)],
}
"""The kinds of phone under each name. Each has an equal share of the suites, and all the cells of those."""
SHARED_LOADS = {
    "throttling, 3 loads": [replace(THROTTLING, blocks=6, blocks_per_load=2)],
    "harsh, 1 load": [replace(HARSH, blocks=6, blocks_per_load=6)],
    "harsh, 2 loads": [replace(HARSH, blocks=6, blocks_per_load=3)],
    "harsh, 3 loads": [replace(HARSH, blocks=6, blocks_per_load=2)],
    "harsh, 6 loads": [replace(HARSH, blocks=6)],
}
"""A slow pair's six blocks, on so many loads of each side. These rows are run only by name."""


def read_traces(folder):
    """A phone for each line of the folder's .jsonl files, with typical noise between loads and between jobs."""
    lines = [line for path in sorted(folder.glob("*.jsonl")) for line in path.read_text().splitlines() if line]
    traces = [np.log(json.loads(line)["latency_ns"]) for line in lines]
    return [Noise(trace=trace - np.median(trace)) for trace in traces]


def unit_levels(rng, noise, jobs):
    """How slow the phone is that each job gets."""
    return rng.normal(0, noise.unit_sd, jobs) + SLOW_STEP * (rng.random(jobs) < noise.bad_unit_share)


def samples(rng, noise, cells, length):
    """What a phone does to whichever model is running: [cell, sample]."""
    level = rng.normal(0, noise.run_sd, (cells, 1))
    time = np.arange(length)
    if noise.trace is not None:
        return level + noise.trace[rng.integers(0, len(noise.trace) - length + 1, (cells, 1)) + time]
    drift = rng.uniform(0, noise.drift, (cells, 1)) * (1 - np.exp(-time / 100))
    is_throttled = (rng.random((cells, 1)) < noise.throttled_share) & (time >= rng.integers(0, length, (cells, 1)))
    logs = level + drift + SLOW_STEP * is_throttled + _wander(rng, noise, cells, length)
    if noise.white_sd:
        logs += rng.normal(0, noise.white_sd, logs.shape)
    if noise.throttle_range:
        logs += _throttling(rng, noise, cells, length)
    is_spike = rng.random(logs.shape) < noise.spike_share
    logs[is_spike] += np.log1p(rng.exponential(0.5, is_spike.sum()))
    return logs


def _wander(rng, noise, cells, length):
    wander = rng.normal(0, noise.sample_sd, (length, cells))
    wander[1:] *= np.sqrt(1 - noise.correlation**2)
    for index in range(1, length):
        wander[index] += noise.correlation * wander[index - 1]
    return wander.T


def _throttling(rng, noise, cells, length):
    """Half of the jobs slow down along a ramp, and half in one to four steps. A third later regain some speed."""
    time = np.linspace(0, 1, length)
    start, end = np.sort(rng.random((2, cells, 1)), axis=0)
    ramp = np.clip((time - start) / (end - start), 0, 1)

    is_taken = np.arange(THROTTLE_STEPS)[:, None, None] <= rng.integers(0, THROTTLE_STEPS, (cells, 1))
    heights = rng.exponential(1, is_taken.shape) * is_taken
    moments = rng.random(is_taken.shape)
    steps = (heights * (time >= moments)).sum(axis=0) / heights.sum(axis=0)

    is_ramp = rng.random((cells, 1)) < 0.5
    hottest = np.where(is_ramp, end, (moments * is_taken).max(axis=0))
    regained = rng.uniform(0, 0.5, (cells, 1)) * (rng.random((cells, 1)) < 1 / 3) * (time > rng.uniform(hottest, 1))
    depth = np.log1p(rng.uniform(*noise.throttle_range, (cells, 1)))
    return depth * (np.where(is_ramp, ramp, steps) - regained)


def side_biases(rng, noise, cells):
    """What befalls one side for a whole job: [cell, side]."""
    biases = np.zeros((cells, 2))
    biases[:, 1] = rng.normal(0, noise.bias_sd, cells)
    strays = np.log1p(rng.uniform(*STRAY_RANGE, cells)) * (rng.random(cells) < noise.stray_share)
    biases[np.arange(cells), rng.integers(0, 2, cells)] += strays
    return biases


def load_swings(rng, cells, loads):
    """For loads or first inferences: [cell, load]. In each job up to 60% of them take 3 to 18 times as long."""
    is_disturbed = rng.random((cells, loads)) < rng.uniform(0, MOST_DISTURBED_LOADS, (cells, 1))
    return rng.normal(0, 0.15, (cells, loads)) + is_disturbed * rng.uniform(*np.log(LOAD_FACTORS), (cells, 1))


def robust_sd_and_correlation(logs, lag=12):
    """Of one series. The correlation is of its ranks."""
    ranks = logs.argsort().argsort()
    return 1.4826 * np.median(abs(logs - np.median(logs))), np.corrcoef(ranks[:-lag], ranks[lag:])[0, 1]
