"""The Android harness on ART, at the sizes of real models. Exits 1 if a figure misses its limit.

python benchmarks/art.py heap       large tensors, caches and models in pairs, with a 256 MB Java heap
python benchmarks/art.py peak       a fast model's peak after 50 and after 25,000 inferences
python benchmarks/art.py logits     the time to choose a token from 152,000 float16 and float32 logits
python benchmarks/art.py loaders    a model of about 0.05 ms against itself, through two class loaders
python benchmarks/art.py load       the load of a 100 MB TFLite model without mmap
python benchmarks/art.py costs      what the timed loop and the checks add, outside the clock
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np

import tests.conftest  # noqa: F401 - It chooses the test cache.
from dgcloud.gate.summary import with_comparison
from dgcloud.logs.cells import to_result
from tests.support import models
from tests.support.android import bench, large
from tests.support.phone.art.phone import ArtPhone

MB = 1_000_000
VOCABULARY = 152_000
PHONE = ArtPhone(heap_mb=256, checks_jni=False, timeout_secs=3600)
FEW_RUNS = bench.BRIEF_TIMING | {"num_runs": 1, "warmup_runs": 0}


def heap(folder):
    tables = [
        large.large_output(folder, "output-100MB", 100 * MB),
        large.large_output(folder, "output-174MB", 174 * MB),
        large.long_sequence(folder, "500-photos", steps=500),
        large.phi3_cache(folder, "phi3-cache"),
    ]
    bundle = large.with_one_block(bench.plan(folder, tables, timing=FEW_RUNS))
    cells = list(bench.execute(bundle, PHONE).records.cells.values())
    cells += execute(folder, [large.large_tflite(folder, "600MB", 600 * MB)], timing={})
    for cell in cells:
        print(f"{cell.model}: {large.problem_of(cell) or f'compared, peak {cell.memory.peak_bytes / MB:.1f} MB'}")
    return not any(map(large.problem_of, cells))


def peak(folder):
    models.onnx_model(folder / "net.onnx")
    runs = {"first": 50, "few": 50, "many": 25_000}
    tables = [{"name": name, "file": "net.onnx", "timing": {"num_runs": runs[name]}} for name in runs]
    _, few_mb, many_mb = (cell.memory.peak_bytes / MB for cell in execute(folder, tables))
    print(f"peak after 50: {few_mb:.2f} MB, after 25,000: {many_mb:.2f} MB")
    return abs(many_mb - few_mb) <= 1


def logits(folder):
    """Each model only looks its logits up, so nearly all of a token's time is the choice."""
    generate = {"prompt": [1], "new_tokens": 200}
    rows = np.random.default_rng(0).standard_normal((2, VOCABULARY))
    tables = [large.wide_decoder(folder, dtype, rows) | {"generate": generate} for dtype in ("float32", "float16")]
    single_ms, half_ms = (min(cell.calls.samples_ns) / 1e6 for cell in execute(folder, tables))
    print(f"a token takes {single_ms:.3f} ms with float32 logits, and {half_ms:.3f} ms with float16")
    return half_ms <= 2 * single_ms


def loaders(folder):
    """The two sides' solo loops end on either side of the count at which ART compiles a method."""
    model = models.onnx_model(folder / "net.onnx", layers=22, width=64, rows=8)
    timing = bench.BRIEF_TIMING | {"num_runs": 20_000, "paired_blocks": 20}
    bundle = bench.compared_plan(folder, [model], ["onnx", "onnx"], timing)
    apks = bench.package(bundle)
    largest_percent = 0
    for cases in ("0-1", "1"):  # A follow-up job has the candidate's case alone.
        changes = []
        for _ in range(5):
            output = PHONE.instrument(apks.app.path, apks.test.path, {"cases": cases})
            cell = bench.read_records(output.records_file, folder).cells[1]
            result = with_comparison(to_result(cell, None, None))
            changes.append(result.changes["median_ms"].percent)
        largest_percent = max(largest_percent, *map(abs, changes))
        print(f"cases {cases}: {result.latency_ms.median:.3f} ms, and in each process {np.round(changes, 1)}%")
    return largest_percent <= 2


def load(folder):
    """In CPU time, so that other work on this computer does not count."""
    table = large.large_tflite(folder, "100MB", 100 * MB)
    del table["baseline"]
    bundles = (bench.plan(folder, [table], timing=FEW_RUNS | {"load_runs": runs}) for runs in (1, 1, 21))
    _, one_secs, many_secs = (cpu_secs(bench.package(bundle)) for bundle in bundles)  # The first warms the caches.
    print(f"a load, and its release: {(many_secs - one_secs) / 20 * 1000:.0f} ms")
    return True


def costs(folder):
    """In CPU time, so that other work on this computer does not count."""
    models.onnx_model(folder / "net.onnx")
    (cell,) = execute(folder, [{"file": "net.onnx", "timing": {"num_runs": 300_000}}])
    outside_share = 1 - cell.calls.sum_ns / (cell.timeline[-1].end_ms * 1e6)
    outside_us = outside_share * cell.surroundings.cpu_ms_per_inference * 1000
    print(f"the timed loop: {outside_us:.2f} us an inference, which includes freeing outputs")
    secs = []
    for size_mb in (4, 204):
        table = large.large_output(folder, "output", size_mb * MB)
        apks = bench.package(large.with_one_block(bench.plan(folder, [table], timing=FEW_RUNS)))
        secs.append(cpu_secs(apks))
    print(f"a pair: {(secs[1] - secs[0]) / (50 * MB) * 1e9:.0f} ns for each output value, with all its inferences")
    return True


def cpu_secs(apks):
    before = os.times()
    PHONE.instrument(apks.app.path, apks.test.path, {})
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def execute(folder, tables, timing=bench.BRIEF_TIMING):
    return list(bench.execute(bench.plan(folder, tables, timing=timing), PHONE).records.cells.values())


def main():
    measures = {measure.__name__: measure for measure in (heap, peak, logits, loaders, load, costs)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=measures)
    measure = measures[parser.parse_args().measure]
    with tempfile.TemporaryDirectory() as folder:
        return int(not measure(Path(folder)))


if __name__ == "__main__":
    sys.exit(main())
