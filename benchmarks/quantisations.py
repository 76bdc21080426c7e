"""What the default gate says of sound and of corrupted quantisations of one GGUF model, on `host`.

    python benchmarks/quantisations.py BUILD f16.gguf Q8_0.gguf Q4_0.gguf

BUILD is a folder with llama.cpp's libraries. Each quantisation, and each way of corrupting it, takes turns with the
first model. Only the checks of outputs count. Exits 1 if a sound one is blocked or a corrupted one passes.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import gguf
import numpy as np
import tomli_w

from dgcloud import api
from dgcloud.gate.checks.table import CHECKS

OF_OUTPUTS = {check.name for check in CHECKS if check.topic == "outputs"}
SCALE_BYTES = 2
"""A block of Q8_0 or Q4_0 starts with its scale, in float16."""


def blocks_of(reader, part):
    """Yields the blocks of each matrix in the layers whose name holds `part`, as rows of bytes."""
    for tensor in reader.tensors:
        if tensor.name.startswith("blk.") and part in tensor.name and len(tensor.shape) > 1:
            yield tensor.data.reshape(-1, gguf.GGML_QUANT_SIZES[tensor.tensor_type][1])


def swap_halves(reader):
    for blocks in blocks_of(reader, "blk.10."):
        values = blocks[:, SCALE_BYTES:]
        values[:] = np.roll(values, values.shape[1] // 2, axis=1)


def double_scales(reader):
    for blocks in blocks_of(reader, "attn_v"):
        blocks[:, :SCALE_BYTES] = (blocks[:, :SCALE_BYTES].copy().view(np.float16) * 2).view(np.uint8)


def zero_one_matrix(reader):
    for blocks in blocks_of(reader, "blk.15.ffn_down"):
        blocks[:] = 0


def garble_bytes(reader):
    dice = np.random.default_rng(0)
    for blocks in blocks_of(reader, ""):
        values = blocks[:, SCALE_BYTES:]
        is_hit = dice.random(values.shape) < 0.002
        values[is_hit] = dice.integers(0, 256, is_hit.sum())


CORRUPTIONS = {
    "sound": None,
    "one layer's values out of order": swap_halves,
    "the scales of attn_v doubled": double_scales,
    "one matrix zeroed": zero_one_matrix,
    "1 byte in 500 random": garble_bytes,
}


def judged(folder, build, baseline, file):
    """Returns the result, and the checks of outputs that did not pass."""
    model = {"file": str(file), "baseline": str(baseline), "generate": {"prompt_tokens": 4, "new_tokens": 8}}
    config = {
        "runtimes": {"llama.cpp": {"host": str(build)}},
        "timing": {"num_runs": 1, "load_runs": 1, "max_secs": 0.001},
        "models": [model],
    }
    (folder / "dgcloud.toml").write_text(tomli_w.dumps(config))
    results = api.submit(project=folder)
    checks = api.gate(results, project=folder).cells[0].checks
    return results.results[0], [check for check in checks if check.name in OF_OUTPUTS and check.outcome != "pass"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("build", type=Path)
    parser.add_argument("baseline", type=Path)
    parser.add_argument("quantised", type=Path, nargs="+")
    parser.add_argument("--only", action="append", choices=CORRUPTIONS, metavar="CORRUPTION", help="a row's name")
    arguments = parser.parse_args()
    print("| Model | Weights | Perplexity | Growth | KL | Checks that block |\n|---|---|---|---|---|---|")
    mistakes = 0
    for source in arguments.quantised:
        for name in arguments.only or CORRUPTIONS:
            corrupt = CORRUPTIONS[name]
            with tempfile.TemporaryDirectory() as scratch:
                file = Path(shutil.copy(source, scratch))
                if corrupt:
                    corrupt(gguf.GGUFReader(file, "r+"))
                result, blocking = judged(file.parent, arguments.build.resolve(), arguments.baseline.resolve(), file)
            both = result.pairs[0].metrics["perplexity"]
            before, after = both.baseline[0][0], both.candidate[0][0]
            names = ", ".join(f"{check.name} ({check.outcome})" for check in blocking) or "None"
            figures = f"{after:.1f} | {after / before - 1:+.1%} | {result.agreement.kl_divergence:.4f}"
            print(f"| {source.stem}, {name} | {result.baseline.contrast.weights} | {figures} | {names} |", flush=True)
            mistakes += bool(blocking) != bool(corrupt)
    return int(mistakes > 0)


if __name__ == "__main__":
    sys.exit(main())
