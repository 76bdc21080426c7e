"""How long a verdict takes, against the last release and against LiteRT's own benchmark tool.

    python benchmarks/verdict_time.py MODEL.onnx MODEL.tflite [--rounds 3] [--rows host harness against litert]

The two sides of a row take turns, after a round that warms the caches. Figures are medians. `harness` executes the
real APKs on a stand-in farm, and counts only the time on its phone.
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

from tests.support.needs import ROOT
from tests.support.phone.libraries import runtime_tables
from tests.support.phone.robolectric import RealPhone
from tests.support.rehearsal.firebase import FirebaseRehearsal

RELEASE = "561b654"
MODELS = 8
WARMUP_RUNS, RUNS = 5, 50
GATE = "[gate]\nmax_memory_growth_percent = 25\n"  # The release's peaks vary by a fifth.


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


def pair_flags(options, folder):
    retrain(options.onnx, folder / "new.onnx", seed=0)
    return ["new.onnx", "--baseline", str(options.onnx), "--gate"]


def on_host(options, folder, release):
    flags = pair_flags(options, folder)
    (folder / "dgcloud.toml").write_text(GATE)
    return in_turn(options.rounds, *(partial(submit_secs, source, folder, *flags) for source in (ROOT, release)))


def through_harness(options, folder, release):
    flags, phone = [*pair_flags(options, folder), "--devices", "pixel-set"], TimedPhone()
    with FirebaseRehearsal(phone) as farm:
        (folder / "dgcloud.toml").write_text(f"{farm.config_toml(1)}\n{runtime_tables()}\n{GATE}")

        def phone_secs(source):
            phone.executions_secs.clear()
            submit_secs(source, folder, *flags, variables=farm.environ)
            return sum(phone.executions_secs)

        return in_turn(options.rounds, partial(phone_secs, ROOT), partial(phone_secs, release))


def one_changed(options, folder, release):
    for number in range(MODELS):
        retrain(options.onnx, folder / f"m{number}.onnx", seed=number)
    (folder / "dgcloud.toml").write_text(GATE + "".join(f'[[models]]\nfile = "m{n}.onnx"\n' for n in range(MODELS)))
    git = ["git", "-c", "user.name=dgcloud", "-c", "user.email=dgcloud@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "-m", "Add the models"]):
        subprocess.run([*git, *command], cwd=folder, check=True, capture_output=True)
    retrain(options.onnx, folder / "m0.onnx", seed=MODELS)
    flags = ["--gate", "--against", "HEAD"]
    ours = partial(submit_secs, ROOT, folder, *flags, "--changed-only")
    return in_turn(options.rounds, ours, partial(submit_secs, release, folder, *flags))


def against_litert(options, folder, release):
    timing = f"num_runs = {RUNS}\nmin_secs = 0\nwarmup_runs = {WARMUP_RUNS}\nwarmup_min_secs = 0\n"
    (folder / "dgcloud.toml").write_text(f"[timing]\n{timing}")
    tool = ["litert-benchmark", f"--model={options.tflite}", "--num_threads=1", "--result_json=theirs.json"]
    ours_ms, theirs_ms = [], []

    def ours():
        secs = submit_secs(ROOT, folder, str(options.tflite), "--scenario", "xnnpack_1thread")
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


ROWS = {"host": on_host, "harness": through_harness, "against": one_changed, "litert": against_litert}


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
