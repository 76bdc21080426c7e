"""Results with chosen figures, for the gate to judge."""

import math
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from dgcloud.gate.admission import add_runs
from dgcloud.gate.past import Past
from dgcloud.gate.summary import summarise
from dgcloud.gate.verdict import judge
from dgcloud.schema.policy import GatePolicy, GateSettings
from dgcloud.schema.records import Block, Memory, Pairs
from dgcloud.schema.results import Conditions, Latency, Result, Results, Selection
from dgcloud.store.runs import Store
from dgcloud.store.upgrade import upgrade

MB = 1_000_000
STEADY_MS = (20.0, 20.3, 19.8, 20.1, 19.7, 20.2)
CONDITIONS = {
    "farm": "firebase",
    "harness": "android",
    "harness_version": "1",
    "os_build": "AP1A.1",
    "runtime": "onnx",
    "runtime_version": "1.20.0",
    "model_sha256": "c" * 64,
}


def cell(median_ms=20.0, *, model="net", device="shiba:34", peak_mb=None, conditions=None, **fields):
    defaults = {
        "scenario": "cpu",
        "status": "ok",
        "latency_ms": Latency(
            count=50, min=median_ms * 0.9, median=median_ms, mean=median_ms * 1.05, p90=median_ms * 1.2
        ),
        "memory": None if peak_mb is None else Memory(peak_bytes=round(peak_mb * MB)),
    }
    return Result(
        model=model, device=device, conditions=Conditions(**CONDITIONS | (conditions or {})), **defaults | fields
    )


def unmeasured(status, error=None, **fields):
    return cell(status=status, error=error, latency_ms=None, **fields)


def pairs(percent=0, *, sd=0.01, blocks=20, seed=0, baseline_ms=20, peaks_mb=None, **fields):
    """One job, in which the candidate is `percent` slower and each slot is off by `sd`."""
    rng = random.Random(seed)

    def slots(level_ms):
        return [[round(level_ms * 1e6 * math.exp(rng.gauss(0, sd)))] * 3 for _ in range(2)]

    if peaks_mb:
        before, after = (Memory(peak_bytes=round(peak_mb * MB)) for peak_mb in peaks_mb)
        fields |= {"baseline_memory": before, "candidate_memory": after}
    measured = [
        Block(order="ABBA", baseline_ns=slots(baseline_ms), candidate_ns=slots(baseline_ms * (1 + percent / 100)))
        for _ in range(blocks)
    ]
    return Pairs(blocks=measured, **{"baseline_sha256": "b" * 64, "baseline_size_bytes": MB} | fields)


def jobs(*percents, **options):
    return [pairs(percent, seed=seed, **options) for seed, percent in enumerate(percents)]


def run(*cells, night=500, device_set="pixel-set", narrowed=False, **fields):
    moment = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(days=night)
    defaults = {
        "run_id": f"{moment:%Y%m%d-%H%M%S}-000abcdef",
        "created_at": moment.isoformat(),
        "complete": all(result.status in ("ok", "unsupported") for result in cells),
        "selection": Selection(device_set=device_set, narrowed=narrowed) if device_set else None,
    }
    return upgrade(Results(results=list(cells), **defaults | fields))


def nights(medians_ms=STEADY_MS, *, first=0, **fields):
    return [run(cell(median_ms, **fields), night=first + index) for index, median_ms in enumerate(medians_ms)]


def verdict_of(candidate, *, stored=(), named=None, pin=None, accepted=None, **settings):
    """`candidate` is a run or a single cell."""
    policy = GatePolicy(suite=GateSettings(**settings))
    past = add_runs(Past(pinned=pin.acceptances if pin else (), acceptances=accepted or {}), summaries(stored), policy)
    if named is not None:
        past = replace(past, named=add_runs(Past(), summaries(named), policy, are_named=True).stored)
    results = candidate if isinstance(candidate, Results) else run(candidate)
    return judge(results, policy, past)


def summaries(runs):
    return [summarise(results, results.run_id) for results in runs]


def check(verdict, name):
    return next(found for judged in verdict.cells for found in judged.checks if found.name == name)


def save(*runs):
    """Stores runs in the working folder, and returns their ids."""
    for results in runs:
        Store.at().save(results)
    return [results.run_id for results in runs]
