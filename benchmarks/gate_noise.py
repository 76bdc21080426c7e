"""Simulated farms, for gate_simulation.py. The noise is assumed, not measured on a farm."""

import math
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from dgcloud.gate.early_end import job_passes
from dgcloud.gate.statistics import squares
from dgcloud.schema.records import Pairs
from dgcloud.schema.summary import PairedJob

DEVICES, CASES = 5, 8
BLOCKS, SLOTS, SAMPLES_PER_SLOT = 20, 4, 3
SAMPLES = BLOCKS * SLOTS * SAMPLES_PER_SLOT
LATENCY_NS = 20e6
SLOW_STEP = np.log(1.15)
STRAY_RANGE = (0.10, 0.30)
BATCH_JOBS = 64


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
    stray_share: float = 0
    """Of a cell's jobs, those in which one side alone is slower, by `STRAY_RANGE`."""


TYPICAL = Noise("typical", 0.03, 0.02, 0.01, 0.005, 0.06, 0.05, 0.6, 0.02, 0, 0)
HARSH = Noise("harsh", 0.05, 0.03, 0.02, 0.015, 0.15, 0.08, 0.8, 0.05, 0.20, 0.03)
HEAVY_TAILED = replace(TYPICAL, name="heavy-tailed", stray_share=0.02)
NOISES = (TYPICAL, HARSH, HEAVY_TAILED)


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


def stray_noise(rng, noise, shape):
    if not noise.stray_share:
        return np.zeros(shape)
    return np.log1p(rng.uniform(*STRAY_RANGE, shape)) * (rng.random(shape) < noise.stray_share)


def plain_medians_ms(rng, noise, jobs, slow_down=0):
    """[job][case], from jobs that load one model once."""
    logs = np.median(phone_noise(rng, noise, jobs), axis=2) + rng.normal(0, noise.load_sd, (jobs, CASES)) + slow_down
    return (LATENCY_NS / 1e6 * np.exp(logs)).tolist()


@dataclass(frozen=True)
class Measurement:
    """One cell in one job. Each side holds log latencies: [block, slot, sample]."""

    baseline: np.ndarray
    candidate: np.ndarray
    baseline_first: np.ndarray
    changes: list[float]
    """Each block's."""

    def as_record(self, slow_down):
        """What the harness would write."""
        sides = (self.baseline, self.candidate + slow_down)
        baseline_ns, candidate_ns = ((LATENCY_NS * np.exp(logs)).round().astype(int).tolist() for logs in sides)
        blocks = [
            {"order": "ABBA" if first else "BAAB", "baseline_ns": before, "candidate_ns": after}
            for first, before, after in zip(self.baseline_first.ravel(), baseline_ns, candidate_ns, strict=True)
        ]
        blocks = blocks[: len(self.changes)]
        return Pairs(baseline_sha256="baseline", baseline_size_bytes=1, blocks=blocks)

    def as_job(self, slow_down):
        """What the gate makes of that record."""
        return job_of([change + slow_down for change in self.changes])

    def ended_by(self, early_end, slow_down):
        for look in early_end.looks:
            if job_passes(job_of([change + slow_down for change in self.changes[: look.blocks]]), early_end):
                return replace(self, changes=self.changes[: look.blocks])
        return self


def job_of(changes):
    """From each block's log ratio."""
    return PairedJob(baseline=1, candidate=math.exp(fmean(changes)), blocks=len(changes), squares=squares(changes))


def measurements(rng, noise):
    """Without end, of two equal models. What a job's cells share is the same on both sides, so any may follow any."""
    cells = BATCH_JOBS * CASES
    per_block = (cells, BLOCKS, 1, 1)
    while True:
        slots = phone_noise(rng, noise, BATCH_JOBS).reshape(cells, BLOCKS, SLOTS, SAMPLES_PER_SLOT)
        baseline_first = rng.random(per_block) < 0.5
        outer, inner = slots[:, :, [0, 3]], slots[:, :, [1, 2]]
        baseline = np.where(baseline_first, outer, inner) + rng.normal(0, noise.load_sd, per_block)
        candidate = np.where(baseline_first, inner, outer) + rng.normal(0, noise.load_sd, per_block)
        candidate += rng.normal(0, noise.bias_sd, (cells, 1, 1, 1))
        strays = stray_noise(rng, noise, (cells, 1, 1, 1))
        hits_baseline = rng.random(strays.shape) < 0.5
        baseline += strays * hits_baseline
        candidate += strays * ~hits_baseline

        changes = (slot_medians(candidate) - slot_medians(baseline)).mean(axis=2)
        yield from map(Measurement, baseline, candidate, baseline_first, changes.tolist())


def slot_medians(logs):
    """Of three samples, for which np.median is slow."""
    first, second, third = np.moveaxis(logs, -1, 0)
    return np.maximum(np.minimum(first, second), np.minimum(np.maximum(first, second), third))
