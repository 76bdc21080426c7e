"""`history` and `gate` over 1,000 stored runs, as a ratio to the same commands over 10.

    python benchmarks/history.py [--runs 1000] [--samples 300] [--repeats 5]

A run has 80 cells. Cold is the first call, with no cached summary. Exits 1 if a ratio reaches 3, apart from that of
a cold `gate`, which has to judge every run.
"""

import argparse
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from dgcloud.schema.records import Memory
from dgcloud.schema.results import Conditions, Latency, Result, Results, Selection
from dgcloud.store.history import summaries_folder
from dgcloud.store.runs import Store, new_run_id, timestamp

FEW_RUNS = 10
MODELS, DEVICES = 10, 8
FIRST_NIGHT_SECS = 1_700_000_000
TARGET = 3


def fill(store, runs, samples):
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
            cell.latency_ms = Latency(count=samples, median=rng.gauss(20, 0.1))
        secs = FIRST_NIGHT_SECS + night * 86_400
        store.save(
            Results(
                run_id=new_run_id(secs), created_at=timestamp(secs), complete=True, selection=selection, results=cells
            )
        )


def seconds(store, command, *, cold):
    if cold:
        shutil.rmtree(summaries_folder(store), ignore_errors=True)
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "dgcloud", command], cwd=store.root.parent, capture_output=True, check=True)
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--samples", type=int, default=300, help="raw samples a cell")
    parser.add_argument("--repeats", type=int, default=5, help="the fastest counts")
    arguments = parser.parse_args()

    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        stores = [Store.at(Path(scratch, name)) for name in ("few", "many")]
        for store, runs in zip(stores, (FEW_RUNS, arguments.runs), strict=True):
            fill(store, runs, arguments.samples)
        print(f"| Command | Cache | {FEW_RUNS} runs | {arguments.runs:,} runs | Ratio |\n|---|---|---|---|---|")
        for command in ("history", "gate"):
            for cache in ("cold", "warm"):
                rounds = [
                    [seconds(store, command, cold=cache == "cold") for store in stores]
                    for _ in range(arguments.repeats)
                ]
                few, many = map(min, zip(*rounds, strict=True))
                if (command, cache) != ("gate", "cold"):
                    ratios.append(many / few)
                print(f"| `{command}` | {cache} | {few:.2f} s | {many:.2f} s | {many / few:.2f} |", flush=True)
    return 0 if max(ratios) < TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
