"""What the host adds to an inference: its median against a bare loop's, for a model of about 1 ms.

    python benchmarks/overhead.py [--rounds 40] [--runs 100]

The two take turns in one process, each on a fresh load, and the result is the median of the rounds'
ratios. Exits 1 if that is off by more than 2%.
"""

import argparse
import gc
import os
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from dgcloud.host.engines import is_installed
from tests.support.host.plans import Plans
from tests.support.models import onnx_model, tflite_model

LIMIT_PERCENT = 2
WARMUP_RUNS = 10
SIZE = {"rows": 64, "width": 128, "layers": 30}
X = np.random.default_rng(0).uniform(-0.5, 0.5, (SIZE["rows"], SIZE["width"])).astype(np.float32)


def bare_onnx(path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return partial(session.run, ["y"], {"x": X})


def bare_litert(path):
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=path.read_bytes(), num_threads=1)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], X)
    return interpreter.invoke


SUBJECTS = {"onnx": (onnx_model, bare_onnx, "cpu"), "litert": (tflite_model, bare_litert, "xnnpack")}


def bare_median_ns(infer, runs):
    samples_ns = []
    for _ in range(WARMUP_RUNS + runs):
        start_ns = time.perf_counter_ns()
        infer()
        samples_ns.append(time.perf_counter_ns() - start_ns)
    return statistics.median(samples_ns[WARMUP_RUNS:])


def compare(runtime, folder, rounds, runs):
    """Each round's medians, as (bare, host)."""
    write_model, load_bare, backend = SUBJECTS[runtime]
    path, plans = write_model(folder / runtime, **SIZE), Plans(folder)
    workload, timing = plans.workload(path, {"x": X}), {"num_runs": runs, "warmup_runs": WARMUP_RUNS}

    def bare():
        return bare_median_ns(load_bare(path), runs)

    def host():
        cell = plans.measure(workload, runtime, scenario={"backend": backend}, timing=timing)
        return statistics.median(cell.calls.samples_ns)

    return [(bare(), host()) if number % 2 else (host(), bare())[::-1] for number in range(rounds)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--runs", type=int, default=100)
    options = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    gc.disable()

    print(f"{'runtime':8} {'bare ms':>8} {'host ms':>8} {'overhead':>9}")
    overheads_percent = []
    for runtime in filter(is_installed, SUBJECTS):
        with tempfile.TemporaryDirectory() as folder:
            medians_ns = compare(runtime, Path(folder), options.rounds, options.runs)
        overheads_percent.append(100 * (statistics.median(host / bare for bare, host in medians_ns) - 1))
        bare_ms, host_ms = (statistics.median(side) / 1e6 for side in zip(*medians_ns, strict=True))
        print(f"{runtime:8} {bare_ms:8.3f} {host_ms:8.3f} {overheads_percent[-1]:+8.2f}%")
    return int(max(map(abs, overheads_percent)) > LIMIT_PERCENT)


if __name__ == "__main__":
    sys.exit(main())
