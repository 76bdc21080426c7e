"""`gate` and the HTML report at 4,000 cells, as a ratio to the same commands at 400.

    python benchmarks/scale.py [--repeats 3]

Each size has five earlier runs, the fewest that give a verdict, and one cell in ten has an interleaved baseline.
Times are medians of whole commands, with the summaries cached. Exits 1 if a ratio is over 10.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from dgcloud.schema.work import Work
from dgcloud.store.history import Summaries
from dgcloud.store.runs import Store
from tests.support.gate.runs import cell, pairs, run

SIZES = (400, 4000)
DEVICES = 20
EARLIER_RUNS = 5
SAMPLES = 10
TARGET = 10
COMMANDS = {"gate": ["gate"], "HTML report": ["report", "--format", "html"]}


def fill(store, size):
    rng = random.Random(1)
    work = Work(settings={"num_threads": 1})
    cells = [
        cell(
            model=f"model{model}",
            device=f"phone{device}",
            peak_mb=50,
            conditions={"model_sha256": f"{model:064x}"},
            work=work,
        )
        for model in range(size // DEVICES)
        for device in range(DEVICES)
    ]
    for night in range(EARLIER_RUNS + 1):
        for place, result in enumerate(cells):
            result.latency_ms.median = rng.uniform(19.9, 20.1)
            if night == EARLIER_RUNS:
                result.samples_ms = [round(rng.gauss(20, 0.5), 6) for _ in range(SAMPLES)]
                result.pairs = [] if place % 10 else [pairs(seed=place, peaks_mb=(50, 50))]
        store.save(run(*cells, night=night))
    list(Summaries(store).read(store.run_ids()))


def seconds(store, command):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "dgcloud", *command], cwd=store.root.parent, capture_output=True, check=True)
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats

    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        stores = [Store.at(Path(scratch, str(size))) for size in SIZES]
        for store, size in zip(stores, SIZES, strict=True):
            fill(store, size)
        print(f"| Command | {SIZES[0]:,} cells | {SIZES[1]:,} cells | Ratio |\n|---|---|---|---|")
        for name, command in COMMANDS.items():
            rounds = [[seconds(store, command) for store in stores] for _ in range(repeats)]
            few, many = map(median, zip(*rounds, strict=True))
            ratios.append(many / few)
            print(f"| {name} | {few:.2f} s | {many:.2f} s | {many / few:.1f} |", flush=True)
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
