"""How long a verdict takes, against the last release and against LiteRT's own benchmark tool.

    python benchmarks/verdict_time.py MODEL.onnx MODEL.tflite [--rounds 3] [--rows ROW...]

The two sides of a row take turns, after a round that warms the caches. Figures are medians. `harness` executes the
real APKs on a stand-in farm, and counts only the time on its phone. Only in `litert` does dgcloud
know the model already, and so skip its pre-flight.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import onnx
from onnx import numpy_helper

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.models import onnx_model
from tests.support.needs import ROOT
from tests.support.phone.libraries import runtime_tables
from tests.support.phone.robolectric import RealPhone
from tests.support.rehearsal.firebase import FirebaseRehearsal

RELEASE = "d048c99"
SMALL_MODELS = 30
WARMUP_RUNS, RUNS = 5, 50
TIMING = f"[timing]\nnum_runs = {RUNS}\nmin_secs = 0\nwarmup_runs = {WARMUP_RUNS}\nwarmup_min_secs = 0\n"


@dataclass(frozen=True)
class TimedPhone(RealPhone):
    executions_secs: list = field(default_factory=list)

    def instrument(self, *arguments, **options):
        started = time.monotonic()
        output = super().instrument(*arguments, **options)
        self.executions_secs.append(time.monotonic() - started)
        return output


def timed_secs(command, folder, variables):
    started = time.monotonic()
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return time.monotonic() - started


def submit_secs(source, folder, *flags, variables=None):
    shutil.rmtree(folder / ".dgcloud", ignore_errors=True)
    variables = {"PYTHONPATH": str(source), "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring"} | (
        variables or {}
    )
    return timed_secs([sys.executable, "-m", "dgcloud", "submit", *flags], folder, variables)


def uncached_secs(source, folder, *flags):
    """As for models that dgcloud has not seen, so the pre-flight runs."""
    with tempfile.TemporaryDirectory() as cache:
        return submit_secs(source, folder, *flags, variables={"DGCLOUD_CACHE": cache})


def in_turn(rounds, ours, theirs):
    pairs = [(ours(), theirs()) for _ in range(rounds + 1)][1:]
    return [median(side) for side in zip(*pairs, strict=True)]


def retrain(source, target, seed):
    """Other weights, and the same cost."""
    model = onnx.load(source)
    largest = max(model.graph.initializer, key=lambda tensor: np.prod(tensor.dims))
    weights = numpy_helper.to_array(largest)
    nudged = weights * np.random.default_rng(seed).uniform(0.99, 1.01, weights.shape).astype(weights.dtype)
    largest.CopyFrom(numpy_helper.from_array(nudged, largest.name))
    onnx.save(model, target)


def gate_secs(options, folder, source, *flags, variables=None):
    """Each round has a retrain that neither side has seen."""
    retrain(options.onnx, folder / "new.onnx", seed=time.time_ns())
    return submit_secs(
        source, folder, "new.onnx", "--baseline", str(options.onnx), "--gate", *flags, variables=variables
    )


def on_host(options, folder, release):
    return in_turn(options.rounds, *(partial(gate_secs, options, folder, source) for source in (ROOT, release)))


def through_harness(options, folder, release):
    phone = TimedPhone()
    with FirebaseRehearsal(phone) as farm:
        (folder / "dgcloud.toml").write_text(f"{farm.config_toml(1)}\n{runtime_tables()}")

        def phone_secs(source):
            phone.executions_secs.clear()
            gate_secs(options, folder, source, "--devices", "pixel-set", variables=farm.environ)
            return sum(phone.executions_secs)

        return in_turn(options.rounds, partial(phone_secs, ROOT), partial(phone_secs, release))


def small_models(options, folder, release, timing=TIMING):
    files = [onnx_model(folder / f"m{seed}.onnx", width=64, layers=4, seed=seed) for seed in range(SMALL_MODELS)]
    (folder / "dgcloud.toml").write_text(timing + "".join(f'[[models]]\nfile = "{file.name}"\n' for file in files))
    sides = (partial(uncached_secs, source, folder) for source in (ROOT, release))
    return in_turn(options.rounds, *sides)


def against_litert(options, folder, release, dgcloud_secs=submit_secs):
    (folder / "dgcloud.toml").write_text(TIMING)
    tool = ["litert-benchmark", f"--model={options.tflite}", "--num_threads=1", "--result_json=theirs.json"]
    ours_ms, theirs_ms = [], []

    def ours():
        secs = dgcloud_secs(ROOT, folder, str(options.tflite), "--scenario", "xnnpack_1thread")
        (stored,) = folder.glob(".dgcloud/runs/*/results.json")
        ours_ms.append(json.loads(stored.read_text())["results"][0]["latency_ms"]["median"])
        return secs

    def theirs():
        secs = timed_secs([*tool, f"--warmup_runs={WARMUP_RUNS}", f"--num_runs={RUNS}"], folder, {})
        theirs_ms.append(json.loads((folder / "theirs.json").read_text())["latency"]["median_ms"])
        return secs

    times_secs = in_turn(3 * options.rounds, ours, theirs)
    print(f"Median inference: {median(ours_ms):.2f} ms, against {median(theirs_ms):.2f} ms", file=sys.stderr)
    return times_secs


ROWS = {
    "host": on_host,
    "harness": through_harness,
    "small": small_models,
    "small-default-timing": partial(small_models, timing=""),
    "litert": against_litert,
    "litert-new": partial(against_litert, dgcloud_secs=uncached_secs),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("onnx", type=os.path.abspath)
    parser.add_argument("tflite", type=os.path.abspath)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        archive, release = Path(scratch, "release.zip"), Path(scratch, "release")
        subprocess.run(["git", "archive", "-o", archive, RELEASE], cwd=ROOT, check=True)
        shutil.unpack_archive(archive, release)
        print("| Row | dgcloud | Against | Ratio |\n|---|---|---|---|")
        for name in options.rows:
            folder = Path(scratch, name)
            folder.mkdir()
            ours_secs, theirs_secs = ROWS[name](options, folder, release)
            print(f"| {name} | {ours_secs:.2f} s | {theirs_secs:.2f} s | {ours_secs / theirs_secs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
