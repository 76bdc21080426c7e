"""Whether an idle model's threads slow the one that is running: a pair's medians against each model's alone.

    python benchmarks/pair_interference.py [--rounds 5]

Each runtime runs `cpu_2threads` on the host, and the result is the median of the rounds' ratios. It tells most on
two cores, such as under `taskset -c 0,1`. Exits 1 if ONNX Runtime's is off by more than 10%.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from dgcloud import api
from dgcloud.host.engines import is_installed
from tests.support.models import onnx_model, tflite_model

LIMIT_PERCENT = 10
SIZE = {"rows": 256, "width": 256, "layers": 12}
CASES = [
    ("onnx", "cpu_2threads", onnx_model, "model.onnx"),
    ("litert", "cpu_2threads", tflite_model, "model.tflite"),
    ("litert", "xnnpack_2threads", tflite_model, "model.tflite"),
]


def paired_over_alone(model, scenario):
    (result,) = api.submit(model, baseline=model, scenarios=[scenario], project=model.parent).results
    blocks = result.pairs[0].blocks
    paired_ns = [sample for block in blocks for slot in (*block.baseline_ns, *block.candidate_ns) for sample in slot]
    return statistics.median(paired_ns) / 1e6 / result.latency_ms.median


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    percents = {}
    with tempfile.TemporaryDirectory() as scratch:
        for runtime, scenario, make, name in CASES:
            if is_installed(runtime):
                model = make(Path(scratch, name), **SIZE)
                ratio = statistics.median(paired_over_alone(model, scenario) for _ in range(rounds))
                percents[runtime, scenario] = 100 * (ratio - 1)
                print(f"{runtime}, {scenario}: {percents[runtime, scenario]:+.1f}% in a pair", flush=True)
    return int(abs(percents["onnx", "cpu_2threads"]) > LIMIT_PERCENT)


if __name__ == "__main__":
    sys.exit(main())
