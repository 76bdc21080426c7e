"""Holds a launch on `host` against a stopwatch around a fresh process that knows nothing of dgcloud.

    python benchmarks/launches.py model.onnx model.tflite

The bare process starts Python, imports numpy and reads its input. Then it says that it is ready, and the stopwatch runs
in this process until it says that it has a result. The two take turns, so that a busy computer slows both alike.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

import numpy as np

from dgcloud.host.launches import measure_launches
from dgcloud.host.process.python import RUNTIME_VARIABLES
from dgcloud.progress import Progress
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.tensors import decode
from dgcloud.suite.loading import load_suite
from dgcloud.suite.planning import make_plans
from dgcloud.suite.request import SuiteRequest

PREPARING = """
import sys
import numpy as np
inputs = dict(np.load(sys.argv[2]))
print("ready", flush=True)
input()
"""
LAUNCHING = {
    "onnx": """
import onnxruntime as ort
options = ort.SessionOptions()
options.intra_op_num_threads = 1
ort.InferenceSession(sys.argv[1], options).run(None, inputs)
""",
    "litert": """
from ai_edge_litert.interpreter import Interpreter
interpreter = Interpreter(model_content=open(sys.argv[1], "rb").read(), num_threads=1)
interpreter.allocate_tensors()
for tensor in interpreter.get_input_details():
    interpreter.set_tensor(tensor["index"], inputs[tensor["name"]])
interpreter.invoke()
results = [interpreter.get_tensor(tensor["index"]) for tensor in interpreter.get_output_details()]
""",
}


def stopwatch_ms(runtime: str, model: Path, inputs: Path) -> float:
    script = f"{PREPARING}{LAUNCHING[runtime]}print('done', flush=True)"
    command = [sys.executable, "-c", script, str(model), str(inputs)]
    with Popen(
        command, env=os.environ | RUNTIME_VARIABLES, text=True, stdin=PIPE, stdout=PIPE, stderr=DEVNULL
    ) as process:
        assert process.stdout
        assert process.stdout.readline() == "ready\n"
        start_secs = time.perf_counter()
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "done\n"
        return 1000 * (time.perf_counter() - start_secs)


def saved_inputs(bundle: Bundle, path: Path) -> Path:
    tensors = bundle.plan.workloads[0].sequences[0][0].inputs
    arrays = {each.name: decode(each.dtype, each.shape, bundle.blobs.path(each.blob).read_bytes()) for each in tensors}
    np.savez(path, allow_pickle=False, **arrays)
    return path


def compare(model: Path, rounds: int, folder: Path) -> None:
    suite = load_suite(SuiteRequest(cwd=folder, models=[model]))
    (bundle,) = make_plans(suite, folder / "plans", for_phones=False, progress=Progress()).bundles
    case, inputs = bundle.plan.cases[0].model_copy(update={"launches": 1}), saved_inputs(bundle, folder / "inputs.npz")
    first_ms, later_ms, bare_ms = [], [], []
    for _ in range(rounds):
        bare_ms.append(stopwatch_ms(bundle.plan.runtime, model, inputs))
        times = measure_launches(bundle.plan, case, bundle.blobs, folder).candidate
        first_ms.append(times.first_ns[0] / 1e6)
        later_ms.append((times.later_ns or times.first_ns)[0] / 1e6)
    print(f"{model.name}, with {times.cache_size_bytes / 1e6:.1f} MB of caches:")
    for name, choose in (("median", statistics.median), ("fastest", min)):
        first, later, bare = choose(first_ms), choose(later_ms), choose(bare_ms)
        print(
            f"  {name}: first {first:.1f} ms, stopwatch {bare:.1f} ms ({first / bare - 1:+.1%}); later {later:.1f} ms"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="ONNX or TFLite files")
    parser.add_argument("--rounds", type=int, default=20)
    given = parser.parse_args()
    for model in given.models:
        with tempfile.TemporaryDirectory() as folder:
            compare(model.resolve(), given.rounds, Path(folder))


if __name__ == "__main__":
    main()
