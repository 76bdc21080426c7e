"""A repository with a file for every purpose, and a branch of it that differs from main in one key."""

import hashlib
import math
import os
import wave
from dataclasses import dataclass, field

import numpy as np
import onnxruntime
import tomli_w
from PIL import Image

from dgcloud import api
from dgcloud.progress import Progress
from dgcloud.runs.submit import Submission, submit
from dgcloud.schema.records import Slots
from dgcloud.suite.identity import named_versions
from dgcloud.suite.loading import load_suite
from dgcloud.suite.planning import make_plans
from dgcloud.suite.request import SuiteRequest
from tests.support import models
from tests.support.clocks import FakeClock
from tests.support.language import decoders
from tests.support.phone.scripted import ScriptedPhone, output_error
from tests.support.runs.fakes import MemoryFarm, quick_services
from tests.support.suite.samples import FULL

NAMES = {"models": 0, "sequences": 0, "inputs": "x", "outputs": "y", "runtimes": "onnx", "devices": "set"}
"""Which of several tables a key's path stands for."""
DEFAULTS = {
    "models.name": "net",
    "models.file": "net.onnx",
    "models.scenarios": ["mine"],
    "scenarios.num_threads": 1,
    "devices.farm": "firebase",
    "devices.devices": ["p1"],
    "timing.num_runs": 20,
    "timing.min_secs": 0,
    "timing.paired_blocks": 6,
}
ONES = np.ones((1, 16), np.float32)
SDK = 34
NEWER_PHONE = "p2"
"""Its Android is one later."""


@dataclass(frozen=True)
class Retrain:
    """What a branch does to net.onnx besides giving it new weights."""

    slowness: float = 1
    layers: int = 2
    more_memory_mb: int = 0
    snr_db: float = np.inf
    agrees_on_classes: bool = True
    top_1: float = 0.9
    perplexity: float = 20
    varies: bool = True
    runs_on_older_phones: bool = True


class Phone(ScriptedPhone):
    """Every model takes 4 ms and is sound, unless a `Retrain` says otherwise."""

    def __init__(self):
        super().__init__(noise=0.002)
        self.retrains = {}

    def _retrain_of(self, side):
        return self.retrains.get(side.workload.file.identity_sha256, Retrain())

    def time_ms(self, device, case, role, side):
        return 4 * self._retrain_of(side).slowness

    def varies(self, side):
        return self._retrain_of(side).varies

    def output_difference(self, baseline, candidate):
        retrain = self._retrain_of(candidate)
        difference = output_error("y", snr_db=retrain.snr_db)
        difference.sums.matching_rows = int(retrain.agrees_on_classes)
        return [difference]

    def _cell(self, sides, case, device, dice):
        timing, secs = case.timing, self.time_ms(device, case, "candidate", sides[-1]) / 1000
        runs = min(max(timing.num_runs, math.ceil(timing.min_secs / secs)), math.ceil(timing.max_secs / secs))
        case = case.model_copy(update={"timing": timing.model_copy(update={"num_runs": runs})})
        cell, retrain = super()._cell(sides, case, device, dice), self._retrain_of(sides[-1])
        min_sdk = sides[-1].workload.min_sdk if retrain.runs_on_older_phones else SDK + 1
        if min_sdk > SDK + (device == NEWER_PHONE):
            return cell.model_copy(update={"status": "unsupported", "error": "not on this phone", "pairs": None})
        cell.metrics = {"prefill_tokens_per_sec": 100, "decode_tokens_per_sec": 100, "perplexity": retrain.perplexity}
        cell.accuracy.metrics, cell.accuracy.samples = {"top_1": retrain.top_1}, 1000
        if cell.pairs:
            cell.pairs.baseline_top1 = Retrain().top_1
            before = self._retrain_of(sides[0]).perplexity
            cell.pairs.metrics = {"perplexity": Slots(baseline=[[before]], candidate=[[retrain.perplexity]])}
            cell.pairs.kl_divergence = abs(math.log(retrain.perplexity / before))
            peak_bytes = cell.memory.peak_bytes + 1_000_000 * retrain.more_memory_mb
            cell.pairs.candidate_memory = cell.memory.model_copy(update={"peak_bytes": peak_bytes})
        return cell


class AnyFarm(MemoryFarm):
    def resolve(self, device_set):
        return self.devices[:1] if device_set.selection else super().resolve(device_set)


@dataclass
class Branch:
    git: object
    phone: Phone = field(default_factory=Phone)
    clock: FakeClock = field(default_factory=FakeClock)
    other_entries: list = field(default_factory=list)

    @property
    def folder(self):
        return self.git.folder

    def configure(self, keys):
        """Commits a configuration with these keys, by path. None leaves one out."""
        config = {}
        for path, value in (DEFAULTS | keys).items():
            if value is not None:
                _put(config, path, value)
        config["models"] += self.other_entries
        (self.folder / "dgcloud.toml").write_text(tomli_w.dumps(config))
        self.git("commit", "--all", "--allow-empty", "--message", "Configure")

    def start(self, keys):
        self.git("switch", "--create", "change")
        self.configure(keys)

    def retrain(self, retrain, seed=1):
        path = models.onnx_model(self.folder / "net.onnx", seed=seed, rows="rows", layers=retrain.layers)
        self.phone.retrains[hashlib.sha256(path.read_bytes()).hexdigest()] = retrain
        self.git("commit", "--all", "--message", "Retrain")

    def fingerprints(self):
        """Those that `accept` would write."""
        return [facts.fingerprint for facts in named_versions(self.folder, [], None, since=None)[1]]

    def plan(self, for_phones=True):
        suite = load_suite(SuiteRequest(cwd=self.folder, against="main"))
        return make_plans(suite, self.folder / "plans", for_phones=for_phones, progress=Progress())

    def submit(self, against="main"):
        self.clock.sleep(86_400)
        farm = AnyFarm(self.phone, phases=["ended"])
        services = quick_services(self.folder / "apks", open_farm=lambda name, context: farm, clock=self.clock)
        return submit(Submission(SuiteRequest(cwd=self.folder, against=against), ["set"], gate=True), services)

    def gate(self, results):
        return api.gate(results, project=self.folder)


def _put(config, path, value):
    *tables, key = path.split(".")
    for name in tables:
        if name in ("models", "sequences"):
            config = config.setdefault(name, [{}])[0]
            continue
        config = config.setdefault(name, {})
        if path in ("runtimes.archive", "runtimes.host"):
            config = config.setdefault("llama.cpp", {})
        elif name in NAMES or name == "scenarios":
            config = config.setdefault(NAMES.get(name, "mine"), {})
    config[key] = value


def write_files(folder):
    (folder / "dgcloud.toml").touch()
    _write_models(folder)
    _write_data(folder)
    for name in ("one.aar", "two.aar"):
        (folder / name).write_text(name)
    # A file that has just been written is hashed anew each time.
    for path in folder.rglob("*"):
        os.utime(path, (1, 1))


def _write_models(folder):
    models.onnx_model(folder / "net.onnx", rows="rows")
    models.onnx_model(folder / "other.onnx", rows="rows", seed=9)
    models.onnx_identity(folder / "photo.onnx", "float32", [1, 3, 3, 3])
    models.onnx_identity(folder / "bytes.onnx", "uint8", [1, 4, 4, 3])
    models.onnx_identity(folder / "sound.onnx", "float32", [1, "samples"])
    models.onnx_graph(
        folder / "one_score.onnx",
        [("ReduceMean", ["x"], ["y"])],
        {"x": ("float32", [1, 16])},
        {"y": ("float32", [1, 1])},
    )
    pair = dict.fromkeys("ab", ("float32", [1, 16]))
    models.onnx_graph(folder / "pair.onnx", [("Sub", ["a", "b"], ["y"])], pair, {"y": pair["a"]})
    models.tflite_model(folder / "net.tflite", signature="serve")
    (folder / "untyped.pt").write_bytes(FULL)
    decoders.optimum_decoder(folder / "decoder.onnx")
    (folder / "genai").mkdir()
    decoders.genai_decoder(folder / "genai" / "decoder.onnx")
    (folder / "genai" / "genai_config.json").unlink()
    decoders.encoder_and_decoder(folder / "speech")
    features = ("float32", [1, 3, decoders.WIDTH])
    halving = [("Neg", ["features"], ["last_hidden_state"])]
    models.onnx_graph(folder / "speech/other.onnx", halving, {"features": features}, {"last_hidden_state": features})


def _write_data(folder):
    random = np.random.default_rng(0)
    np.save(folder / "ones.npy", ONES)
    np.save(folder / "twos.npy", 2 * ONES)
    np.save(folder / "steps.npy", random.random((4, 1, 16), np.float32))
    np.save(folder / "golden.npy", golden(folder))
    golden(folder).tofile(folder / "golden.bin")
    np.ones(32, np.float32).tofile(folder / "mean_std.bin")
    np.full(32, 0.001, np.float32).tofile(folder / "small_std.bin")
    (folder / "labels.txt").write_text(f"c{golden(folder).argmax()}\n")
    (folder / "number.txt").write_text(f"{golden(folder).argmax()}\n")
    (folder / "other_number.txt").write_text(f"{golden(folder).argmin()}\n")
    (folder / "classes.txt").write_text("".join(f"c{number}\n" for number in range(16)))
    (folder / "reversed.txt").write_text("".join(f"c{number}\n" for number in reversed(range(16))))
    Image.fromarray(random.integers(0, 256, (12, 20, 3), np.uint8)).save(folder / "photo.png")
    with wave.open(str(folder / "sound.wav"), "wb") as sound:
        sound.setparams((1, 2, 16_000, 0, "NONE", ""))
        sound.writeframes(random.integers(-9000, 9000, 160, np.int16).tobytes())


def golden(folder):
    return onnxruntime.InferenceSession(folder / "net.onnx").run(None, {"x": ONES})[0]
