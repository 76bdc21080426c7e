"""`history` and `gate` over 1,000 stored runs, as a ratio to the same commands over 10, or to an earlier commit's.

    python -m benchmarks.history [--runs 1000] [--repeats 5] [--rows gate-cold ...] [--against COMMIT] [--noise 0.5]

A run has 80 cells. Cold is the first call, with no cached summary. `gate-new-rules` has the summaries, but must judge
the runs again, as after an acceptance. Exits 1 if a ratio is over 3, apart from those of a gate that judges every run.
With --against, a cold `gate` must take at most a quarter of that commit's time, and no row may take longer.
"""

import argparse
import math
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.releases import ROOT, unpacked
from dgcloud.schema.records import Memory
from dgcloud.schema.results import Conditions, Latency, Result, Results, Selection
from dgcloud.store.history import summaries_folder
from dgcloud.store.runs import Store, new_run_id, timestamp

ROWS = ["history-cold", "history-warm", "gate-cold", "gate-new-rules", "gate-warm"]
FEW_RUNS = 10
WARM_REPEATS = 5
"""For each cold one, because they are short and so less steady."""
MODELS, DEVICES = 10, 8
FIRST_NIGHT_SECS = 1_700_000_000
TARGET = 3
COLD_GATE_TARGET = 0.25


def fill(store, runs, samples, noise_percent=0.5):
    rng = random.Random(1)
    conditions = Conditions(
        farm="firebase",
        harness="android",
        harness_version="1",
        os_build="google/shiba/shiba:14/AP1A.240305.019/11445699:user/release-keys",
        runtime="onnx",
        runtime_version="1.20.0",
        model_sha256="0" * 64,
    )
    cells = [
        Result(
            model=f"model{model}",
            scenario="cpu_1thread",
            device=f"phone{device}",
            status="ok",
            samples_ms=[round(rng.gauss(20, 0.5), 6) for _ in range(samples)],
            memory=Memory(peak_bytes=50_000_000),
            conditions=conditions,
        )
        for model in range(MODELS)
        for device in range(DEVICES)
    ]
    selection = Selection(device_set="pixel-set")
    for night in range(runs):
        for cell in cells:
            cell.latency_ms = Latency(count=samples, median=rng.gauss(20, 20 * noise_percent / 100))
        secs = FIRST_NIGHT_SECS + night * 86_400
        store.save(
            Results(
                run_id=new_run_id(secs), created_at=timestamp(secs), complete=True, selection=selection, results=cells
            )
        )


def seconds(store, row, checkout):
    """By the clock, and of processor time with that of any workers."""
    command, _, cache = row.partition("-")
    if cache == "cold":
        shutil.rmtree(summaries_folder(store), ignore_errors=True)
    if cache == "new-rules":
        for path in summaries_folder(store).glob(".checkpoint*"):
            path.unlink()
    before = os.times()
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    arguments = [sys.executable, "-m", "dgcloud", command]
    done = subprocess.run(arguments, cwd=store.root.parent, env=environment, capture_output=True, text=True)
    after = os.times()
    if not done.stdout:  # A noisy history may well end in a verdict other than a pass.
        raise SystemExit(done.stderr)
    used_secs = after.children_user + after.children_system - before.children_user - before.children_system
    return after.elapsed - before.elapsed, used_secs


def target(row, against):
    if against:
        return COLD_GATE_TARGET if row == "gate-cold" else 1
    return math.inf if row in ("gate-cold", "gate-new-rules") else TARGET


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--samples", type=int, default=300, help="raw samples a cell")
    parser.add_argument("--noise", type=float, default=0.5, help="the medians' scatter from run to run, in percent")
    parser.add_argument("--repeats", type=int, default=5, help="the median counts")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS, help="a cold one must come before the others")
    parser.add_argument("--against", metavar="COMMIT", help="an earlier version, to time on the same runs")
    arguments = parser.parse_args()

    is_met = True
    with tempfile.TemporaryDirectory() as scratch:
        other, store = (Store.at(Path(scratch, name)) for name in ("other", "many"))
        fill(store, arguments.runs, arguments.samples, arguments.noise)
        if arguments.against:
            shutil.copytree(store.root, other.root, copy_function=os.link)
            title, checkout = arguments.against, unpacked(arguments.against, scratch)
        else:
            fill(other, FEW_RUNS, arguments.samples, arguments.noise)
            title, checkout = f"{FEW_RUNS} runs", ROOT
        print(f"| Row | Time | {title} | {arguments.runs:,} runs | Ratio |\n|---|---|---|---|---|")
        for row in arguments.rows:
            repeats = arguments.repeats * (WARM_REPEATS if row.endswith("warm") else 1)
            rounds = [(*seconds(other, row, checkout), *seconds(store, row, ROOT)) for _ in range(repeats)]
            theirs, their_cpu, ours, our_cpu = map(median, zip(*rounds, strict=True))
            is_met &= ours / theirs <= target(row, arguments.against)
            print(f"| {row} | clock | {theirs:.2f} s | {ours:.2f} s | {ours / theirs:.2f} |")
            print(f"| | processor | {their_cpu:.2f} s | {our_cpu:.2f} s | {our_cpu / their_cpu:.2f} |", flush=True)
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
