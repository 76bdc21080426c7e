"""How often the default tolerances block a sound quantised model on arm64, and how often they miss a fault.

    python benchmarks/accuracy_defaults.py FOLDER tuning
    python benchmarks/accuracy_defaults.py FOLDER held-out [MORE.tflite ...]

The documented held-out figures add seven files from MLPerf Tiny (https://github.com/mlcommons/tiny) at commit 1afd2c9:
ad01_int8, kws_ref_model, model_ToyCar_quant, pretrainedResnet_large_int8, pretrainedResnet_quant, str_ww_ref_model and
vww_96_int8.

Sound outputs come from an emulated Cortex-A76, and faulty ones from this computer. dgcloud's own planning and accuracy
pass judge both. Outputs stay in FOLDER, so a changed rule is judged without running them again. Needs Debian on x86_64,
Python 3.11, pillow and huggingface_hub. Exits 1 if the tuning set misses its target.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from importlib.metadata import version
from pathlib import Path

import numpy as np
import tomli_w

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks import accuracy_models
from dgcloud.host.engines.port import Engine, Model, Output
from dgcloud.host.measure.accuracy_pass import check_accuracy
from dgcloud.host.measure.runner import Runner
from dgcloud.host.measure.timing import Timer
from dgcloud.progress import Progress
from dgcloud.schema.plan import Scenario
from dgcloud.schema.tensors import decode
from dgcloud.suite.data.tolerances import tolerances
from dgcloud.suite.loading import load_suite
from dgcloud.suite.planning import make_plans
from dgcloud.suite.request import SuiteRequest
from tests.support.phone import debian
from tests.support.phone.workshop import cached, run

MAX_BLOCKED, MAX_UNDECIDED, MAX_MISSED = 1, 3, 21
ZEROED_DEPTHS = (0.25, 0.5, 0.75)
RUNNER = Path(__file__).with_name("accuracy_runner.py")


class Replay(Engine, Model):
    """Stands in for a runtime, and gives outputs that were saved."""

    def __init__(self, path):
        super().__init__(Scenario(name="replay"))
        self._outputs = [Output(name, array) for name, array in np.load(path).items()]

    def load(self, source):
        return self

    def signature(self):
        raise NotImplementedError

    def bind(self, feeds):
        return lambda: self._outputs

    def read(self, result):
        return result


class Case:
    """One file on one input."""

    def __init__(self, folder, file, workload, blobs):
        self.file, self.workload, self._blobs = file, workload, blobs
        self.folder = folder / "outputs" / workload.name
        self.folder.mkdir(parents=True, exist_ok=True)
        self._inputs = {tensor.name: self._array(tensor) for tensor in workload.steps()[0].inputs}

    def sound_jobs(self):
        backends = ["cpu", "xnnpack"] if self.file.suffix == ".tflite" else ["cpu"]
        return [self._job(f"sound-{backend}", self.file, self._inputs, backend) for backend in backends]

    def fault_jobs(self):
        name, first = next(iter(self._inputs.items()))
        jobs = [self._job("fault-blank", self.file, self._inputs | {name: np.zeros_like(first)})]
        if first.ndim == 4 and 3 in first.shape:
            swapped = np.flip(first, axis=first.shape.index(3))
            jobs.append(self._job("fault-colours", self.file, self._inputs | {name: swapped.copy()}))
        for depth in ZEROED_DEPTHS:
            broken = self.file.with_stem(f"{self.file.stem}-zeroed-{depth}")
            if not broken.exists():
                broken.write_bytes(accuracy_models.with_zeroed_layer(self.file, depth))
            jobs.append(self._job(f"fault-zeroed-{depth}", broken, self._inputs))
        return jobs

    def outcomes(self, kind, *, fixed):
        """By run. A fault that changes no output is none."""
        workload = self._with_fixed_tolerances() if fixed else self.workload
        outcomes = {}
        for path in sorted(self.folder.glob(f"{kind}-*.out.npz")):
            accuracy, _ = check_accuracy(Runner(Replay(path), workload, self._blobs, self.folder, Timer()))
            run_name = path.name.removesuffix(".out.npz")
            if not accuracy.passed:
                outcomes[run_name] = "failed"
            elif kind == "sound" or accuracy.max_abs_error:
                outcomes[run_name] = "undecided" if accuracy.undecided else "passed"
        return outcomes

    def _with_fixed_tolerances(self):
        """Those of a model whose noise cannot be measured."""
        workload = self.workload.model_copy(deep=True)
        for expected in workload.steps()[0].expected:
            tensor = expected.tensor
            fixed, _ = tolerances({}, tensor.dtype, [self._array(tensor)], "quantised", golden=False)
            expected.tolerance = fixed.model_copy(update={"undecided": None})
        return workload

    def _job(self, name, model, inputs, backend="cpu"):
        inputs_path, outputs_path = self.folder / f"{name}.in.npz", self.folder / f"{name}.out.npz"
        np.savez(inputs_path, **inputs)
        return {"model": str(model), "backend": backend, "inputs": str(inputs_path), "outputs": str(outputs_path)}

    def _array(self, tensor):
        return decode(tensor.dtype, tensor.shape, self._blobs.path(tensor.blob).read_bytes())


def write_suite(folder, make_set, more_files):
    folder.mkdir(parents=True, exist_ok=True)
    tables = make_set(folder)
    for file in more_files:
        shutil.copyfile(file, folder / file.name)
        tables.append({"file": file.name})
    (folder / "dgcloud.toml").write_text(tomli_w.dumps({"models": tables}))


def planned_cases(folder, plans_folder):
    suite = load_suite(SuiteRequest(cwd=folder))
    files = {model.name: model.table.file for model in suite.models}
    bundles = make_plans(suite, plans_folder, for_phones=True, progress=Progress()).bundles
    return [
        Case(folder, files[workload.name], workload, bundle.blobs)
        for bundle in bundles
        for workload in bundle.plan.workloads
    ]


def arm64_python():
    """The command of an emulated Python that has this computer's releases of the runtimes."""
    packages = [f"{name}=={version(name)}" for name in ("numpy", "onnxruntime", "ai-edge-litert")]
    platforms = [f"--platform=manylinux{tag}_aarch64" for tag in ("2014", "_2_27", "_2_28")]
    install = [sys.executable, "-m", "pip", "install", "--only-binary=:all:", "--python-version=3.11", *platforms]
    site = cached("arm64-site", packages, lambda folder: run(*install, "--target", folder, *packages))
    qemu = debian.unpacked("trixie", "amd64", "qemu-user") / "usr/bin/qemu-aarch64"
    root = debian.unpacked("bookworm", "arm64", "python3.11", "libstdc++6")
    return [qemu, "-cpu", "cortex-a76", "-L", root, "-E", f"PYTHONPATH={site}", root / "usr/bin/python3.11"]


def run_missing(python, jobs):
    missing = [job for job in jobs if not Path(job["outputs"]).exists()]
    variables = os.environ | {"OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
    if missing:
        subprocess.run([*python, RUNNER], input=json.dumps(missing), text=True, env=variables, check=True)


def report(cases, *, fixed):
    """Prints the counts, and returns whether they meet the target. A file takes the worst outcome of its runs."""
    print("Fixed tolerances" if fixed else "Tolerances from each model's noise")
    blocked, undecided, faults = set(), set(), Counter()
    for case in cases:
        sound, faulty = case.outcomes("sound", fixed=fixed), case.outcomes("fault", fixed=fixed)
        if "failed" in sound.values():
            blocked.add(case.file)
        if "undecided" in sound.values():
            undecided.add(case.file)
        faults.update(faulty.values())
        missed = [name.removeprefix("fault-") for name, outcome in faulty.items() if outcome != "failed"]
        print(f"  {case.workload.name:32} {' '.join(sound.values()):20} missed: {', '.join(missed) or 'none'}")
    undecided -= blocked
    files = {case.file for case in cases}
    print(f"Of {len(files)} sound files, {len(blocked)} blocked and {len(undecided)} undecided.")
    print(f"Of {faults.total()} faults, {faults['passed']} passed and {faults['undecided']} undecided.\n")
    missed_faults = faults["passed"] + faults["undecided"]
    return len(blocked) <= MAX_BLOCKED and len(undecided) <= MAX_UNDECIDED and missed_faults <= MAX_MISSED


def main():
    sets = {"tuning": accuracy_models.tuning_set, "held-out": accuracy_models.held_out_set}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("set", choices=sets)
    parser.add_argument("more", nargs="*", type=Path, help="further quantised files, read when the set is first made")
    arguments = parser.parse_args()

    folder = arguments.folder.absolute() / arguments.set
    if not (folder / "dgcloud.toml").exists():
        write_suite(folder, sets[arguments.set], arguments.more)
    with tempfile.TemporaryDirectory() as plans_folder:
        cases = planned_cases(folder, Path(plans_folder))
        run_missing([sys.executable], [job for case in cases for job in case.fault_jobs()])
        run_missing(arm64_python(), [job for case in cases for job in case.sound_jobs()])
        report(cases, fixed=True)
        on_target = report(cases, fixed=False)
    return int(arguments.set == "tuning" and not on_target)


if __name__ == "__main__":
    sys.exit(main())
