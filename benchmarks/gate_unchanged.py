"""Whether the gate's default checks block real models that have not changed, while another core is kept busy.

    python benchmarks/gate_unchanged.py [--gates 40] MODEL.onnx MODEL.tflite ...

The models take turns. Each is gated against a copy that differs in a few bytes of no effect, so that every check of a
changed model applies. Exits 1 on a false alarm.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

import onnx

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.gate_host import busy_core


def write_twin(model, twin):
    if model.suffix == ".onnx":
        content = onnx.load(model)
        content.doc_string += "A copy."
        onnx.save(content, twin)
    else:
        twin.write_bytes(model.read_bytes() + bytes(16))


def dgcloud(folder, *arguments):
    return subprocess.run([sys.executable, "-m", "dgcloud", *arguments], cwd=folder, capture_output=True, text=True)


def gate(folder, *arguments):
    done = dgcloud(folder, "submit", *arguments, "--gate", "--json")
    if not done.stdout.startswith("{") or "gate" not in (results := json.loads(done.stdout)):
        sys.exit(done.stderr)
    for cell in results["gate"]["cells"]:
        for check in cell["checks"]:
            if check["outcome"] != "pass":
                print(cell["model"], check["name"], check["outcome"], check["message"], file=sys.stderr, flush=True)
    return results["gate"]["outcome"]


def paired_gates(folder, models, gates):
    for model in models:
        write_twin(model, folder / model.name)
    for model in islice(cycle(models), gates):
        yield gate(folder, model.name, "--baseline", model.resolve())


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--gates", type=int, default=40)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, busy_core():
        outcomes = Counter(paired_gates(Path(folder), options.models, options.gates))
    print(dict(outcomes))
    return int(outcomes["regression"] > 0)


if __name__ == "__main__":
    sys.exit(main())
