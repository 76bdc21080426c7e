"""What the Android harness adds to an inference: its median against a bare Java loop's, for a model of about 1 ms.

    python benchmarks/harness_overhead.py [--rounds 40] [--runs 100]

The harness's classes come from a built APK, and run on this computer's JVM with the desktop ONNX Runtime. The two
take turns in one process, each on a fresh load, and the result is the median of the rounds' ratios. Exits 1 if that
is off by more than 2%.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.android import bench
from tests.support.models import onnx_model
from tests.support.phone import dex, jars
from tests.support.phone.workshop import run

LIMIT_PERCENT = 2
WARMUP_RUNS = 10
ROWS, WIDTH = 64, 128


def compare(folder, rounds, runs):
    """Each round's medians, as (bare, harness)."""
    model = onnx_model(folder / "net.onnx", rows=ROWS, width=WIDTH, layers=30)
    timing = bench.BRIEF_TIMING | {"num_runs": runs, "warmup_runs": WARMUP_RUNS}
    bundle = bench.plan(folder, [{"file": model.name, "name": f"round{n}"} for n in range(rounds)], timing=timing)
    (x,) = bundle.plan.workloads[0].sequences[0][0].inputs

    harness = dex.classes(bench.package(bundle).test.path)
    path = jars.class_path([folder, *jars.fetched("onnx"), harness, *jars.fetched("framework")])
    run("javac", "-proc:none", "-cp", path, "-d", folder, Path(__file__).with_name("HarnessOverhead.java"))
    arguments = map(str, (bundle.folder, model, bundle.blobs.path(x.blob), ROWS, WIDTH, WARMUP_RUNS, runs))
    printed = run(
        "java", "-cp", path, "dev.dgcloud.device.HarnessOverhead", *arguments, env={"ORT_DISABLE_TELEMETRY": "1"}
    )

    bare = [list(map(int, line.split()[1:])) for line in printed.splitlines() if line.startswith("bare ")]
    measured = [cell.calls.samples_ns for cell in bench.read_records(printed, folder).cells.values()]
    return [tuple(map(statistics.median, sides)) for sides in zip(bare[: len(measured)], measured, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--runs", type=int, default=100)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        medians_ns = compare(Path(folder), options.rounds, options.runs)
    overhead_percent = 100 * (statistics.median(harness / bare for bare, harness in medians_ns) - 1)
    bare_ms, harness_ms = (statistics.median(side) / 1e6 for side in zip(*medians_ns, strict=True))
    print(f"bare loop {bare_ms:.3f} ms, harness {harness_ms:.3f} ms, overhead {overhead_percent:+.2f}%")
    return int(abs(overhead_percent) > LIMIT_PERCENT)


if __name__ == "__main__":
    sys.exit(main())
