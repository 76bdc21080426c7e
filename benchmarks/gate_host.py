"""The gate for real: `dgcloud submit --gate` on this computer, while another core is kept busy.

    python benchmarks/gate_host.py [--gates 20]
    python benchmarks/gate_host.py --detect                  with detect_percent = 5, and 6% more work
    python benchmarks/gate_host.py --depth                   a decoder with 20% more work, only at depth
    python benchmarks/gate_host.py --gates 1 --rehearsal     through the Java harness, on a stand-in farm

An unchanged model must never exit 1. One with more work must exit 1 at least 9 times in 10, and with 15% more,
which is past the limit, must never exit 0. Exits 1 if any of these is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

WIDTH = 128


@dataclass(frozen=True)
class Sizes:
    rows: int
    layers: int
    slower_layers: int


FIXED = Sizes(rows=128, layers=40, slower_layers=46)
# An inference this short is seldom pre-empted, so a slot's median escapes most of the load.
DETECT = Sizes(rows=24, layers=50, slower_layers=53)
DEPTH = Sizes(rows=1, layers=50, slower_layers=60)
# The last quarter of these tokens is deep, so their mean grows by only 5%.
DEEP_FROM = 32
DECODER_TABLE = '[[models]]\nfile = "{file}"\ngenerate = {{ prompt_tokens = 8, new_tokens = 33 }}\n'


def write_model(path, rows, layers, name):
    """Equal layers that share their weights, so that time is in proportion to `layers` and memory is not."""
    weights = np.linalg.qr(np.random.default_rng(0).normal(size=(WIDTH, WIDTH)))[0].astype(np.float32)
    nodes = [helper.make_node("MatMul", [f"x{layer}", "w"], [f"x{layer + 1}"]) for layer in range(layers)]
    nodes[-1].output[0] = "y"
    ends = [[helper.make_tensor_value_info(end, onnx.TensorProto.FLOAT, [rows, WIDTH])] for end in ("x0", "y")]
    graph = helper.make_graph(nodes, name, *ends, [numpy_helper.from_array(weights, "w")])
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)


def write_decoder(path, deep_layers, name):
    from tests.support.language.decoders import optimum_decoder

    model = onnx.load(optimum_decoder(path, layers=DEPTH.layers, deep_layers=deep_layers, deep_from=DEEP_FROM))
    model.graph.name = name
    onnx.save(model, path)


@contextmanager
def busy_core():
    spinner = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        yield
    finally:
        spinner.kill()
        spinner.wait()


@contextmanager
def rehearsal_farm(folder):
    """Yields the flags that lead to it."""
    from tests.support.phone.libraries import runtime_tables
    from tests.support.phone.robolectric import RealPhone
    from tests.support.rehearsal.firebase import FirebaseRehearsal

    with FirebaseRehearsal(RealPhone()) as farm:
        Path(folder, "dgcloud.toml").write_text(f"{farm.config_toml(1)}\n{runtime_tables()}")
        os.environ.update(farm.environ, NO_GCE_CHECK="true")
        yield ["--devices", "pixel-set"]


def gate(folder, candidate, flags):
    command = [sys.executable, "-m", "dgcloud", "submit", candidate, "--baseline", "baseline.onnx", "--gate", "--json"]
    done = subprocess.run([*command, *flags], cwd=folder, capture_output=True, text=True)
    verdict = json.loads(done.stdout).get("gate")
    if verdict is None:
        sys.exit(done.stderr)
    messages = [cell["checks"][0]["message"] for cell in verdict["cells"]]
    print(f"exit {done.returncode}:", *messages, file=sys.stderr, flush=True)
    return done.returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--gates", type=int, default=20, help="for each of the two models")
    parser.add_argument("--rehearsal", action="store_true", help="execute real APKs instead of using the host")
    parser.add_argument("--detect", action="store_true", help="seek 6%% more work, with detect_percent = 5")
    parser.add_argument("--depth", action="store_true", help="seek 20%% more work in a decoder's deepest tokens")
    options = parser.parse_args()
    gates = options.gates
    sizes = DEPTH if options.depth else DETECT if options.detect else FIXED
    usual, more = sizes.layers, sizes.slower_layers

    with (
        tempfile.TemporaryDirectory() as scratch,
        rehearsal_farm(scratch) if options.rehearsal else nullcontext([]) as flags,
        busy_core(),
    ):
        if options.detect:
            with Path(scratch, "dgcloud.toml").open("a") as config:
                config.write("\n[gate]\ndetect_percent = 5\n")
        # Each graph has its own name, because the gate never calls a file slower than itself.
        for name, layers in (("baseline", usual), ("unchanged", usual), ("slower", more)):
            path = Path(scratch, f"{name}.onnx")
            if options.depth:
                write_decoder(path, layers, name)
                with Path(scratch, "dgcloud.toml").open("a") as config:
                    config.write(DECODER_TABLE.format(file=path.name))
            else:
                write_model(path, sizes.rows, layers, name)
        unchanged, slower = (
            Counter(gate(scratch, f"{name}.onnx", flags) for _ in range(gates)) for name in ("unchanged", "slower")
        )

    print("| Model | Exit 0 | Exit 1 | Exit 5 | Other |\n|---|---|---|---|---|")
    for name, codes in (("Unchanged", unchanged), (f"{more / usual - 1:.0%} more work", slower)):
        print(f"| {name} | {codes[0]} | {codes[1]} | {codes[5]} | {gates - codes[0] - codes[1] - codes[5]} |")
    passed_the_limit = slower[0] and not options.detect
    return 0 if set(unchanged) <= {0, 5} and not passed_the_limit and slower[1] >= 0.9 * gates else 1


if __name__ == "__main__":
    sys.exit(main())
