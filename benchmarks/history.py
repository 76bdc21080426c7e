"""`history` and `gate` over 1,000 stored runs, as a ratio to the same commands over 10.

    python benchmarks/history.py [--runs 1000] [--samples 300] [--repeats 5] [--against CHECKOUT]

A run has 80 cells. Cold is the first call, with no cached summary. Exits 1 if a ratio is over 3, apart from that of
a cold `gate`, which has to judge every run. With --against, the ratio is to that checkout over the same 1,000 runs, and
must not be over 1.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from dgcloud.schema.records import Memory
from dgcloud.schema.results import Conditions, Latency, Result, Results, Selection
from dgcloud.store.history import summaries_folder
from dgcloud.store.runs import Store, new_run_id, timestamp

ROOT = Path(__file__).resolve().parents[1]
FEW_RUNS = 10
WARM_REPEATS = 5
"""For each cold one, because they are short and so less steady."""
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


def seconds(store, command, *, cold, checkout=ROOT):
    """Of processor time, which other work on the computer changes least."""
    if cold:
        shutil.rmtree(summaries_folder(store), ignore_errors=True)
    before = os.times()
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    arguments = [sys.executable, "-m", "dgcloud", command]
    subprocess.run(arguments, cwd=store.root.parent, env=environment, capture_output=True, check=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--samples", type=int, default=300, help="raw samples a cell")
    parser.add_argument("--repeats", type=int, default=5, help="the fastest counts")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="another version, to time on the same runs")
    arguments = parser.parse_args()

    is_met = True
    with tempfile.TemporaryDirectory() as scratch:
        other, store = (Store.at(Path(scratch, name)) for name in ("other", "many"))
        fill(store, arguments.runs, arguments.samples)
        if arguments.against:
            shutil.copytree(store.root, other.root, copy_function=os.link)
            title, checkout, target = arguments.against.name, arguments.against.resolve(), 1
        else:
            fill(other, FEW_RUNS, arguments.samples)
            title, checkout, target = f"{FEW_RUNS} runs", ROOT, TARGET
        print(f"| Command | Cache | {title} | {arguments.runs:,} runs | Ratio |\n|---|---|---|---|---|")
        for command in ("history", "gate"):
            for cache in ("cold", "warm"):
                cold = cache == "cold"
                rounds = [
                    (seconds(other, command, cold=cold, checkout=checkout), seconds(store, command, cold=cold))
                    for _ in range(arguments.repeats * (1 if cold else WARM_REPEATS))
                ]
                theirs, ours = map(min, zip(*rounds, strict=True))
                if arguments.against or (command, cache) != ("gate", "cold"):
                    is_met &= ours / theirs <= target
                print(f"| `{command}` | {cache} | {theirs:.2f} s | {ours:.2f} s | {ours / theirs:.2f} |", flush=True)
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
