"""One thing changes between a base and a candidate, perhaps with a fault planted. What does the gate say?

The phone's times follow from the work that a plan asks of it, so the right answer is known apart from the gate.
"""

import hashlib
import math
import random
import re
import shutil
from dataclasses import dataclass, replace
from xml.etree import ElementTree

import pytest

from dgcloud import api
from dgcloud.apk import native
from dgcloud.apk.builds.files import digest_of
from dgcloud.progress import Progress
from dgcloud.runs.pinning import accept_runs, latest_runs
from dgcloud.runs.submit import Submission, submit
from dgcloud.schema.acceptance import Signature
from dgcloud.schema.records import Slots
from dgcloud.store.runs import Store
from dgcloud.suite.request import SuiteRequest
from tests.support import needs
from tests.support.clocks import FakeClock
from tests.support.language import decoders, gguf_models, litertlm_bundles, llama_builds
from tests.support.language.tokenisers import write_tokeniser
from tests.support.models import onnx_model
from tests.support.phone.scripted import ScriptedPhone
from tests.support.repository import Repository
from tests.support.runs.fakes import MemoryFarm, quick_services

MODES = ("paired", "history", "pinned")
CHANGES = ("file", "path", "name", "shape", "type", "setting", "library", "device", "order", "repeats")
PLANTS = ("nothing", "slow-down", "wrong output")
HEADLINES = {0: "Gate passed", 1: "Gate failed", 4: "Gate incomplete", 5: "Gate inconclusive"}
SLOW_LIBRARY = "1.0.1"
DAY_SECS = 86_400


@dataclass(frozen=True)
class Project:
    file: str = "net.onnx"
    name: str | None = "net"
    layers: int = 2
    seed: int = 0
    zeros: bool = False
    dtype: str = "float32"
    rows: int = 8
    threads: int = 4
    library: str = "1.0.0"
    device: str = "p1"
    budget: str = ""

    def write(self, folder, phone):
        options = {"layers": self.layers, "seed": self.seed, "scale": int(not self.zeros), "dtype": self.dtype}
        model = onnx_model(folder / self.file, rows="rows", **options)
        phone.models[hashlib.sha256(model.read_bytes()).hexdigest()] = self
        name = f'name = "{self.name}"' if self.name else ""
        (folder / "dgcloud.toml").write_text(
            f'[[models]]\nfile = "{self.file}"\n{name}\nscenarios = ["mine"]\ninputs.x.shape = [{self.rows}, 16]\n'
            f"[scenarios.mine]\nnum_threads = {self.threads}\n"
            f'[runtimes.onnx]\nversion = "{self.library}"\n'
            f'[devices.set]\nfarm = "firebase"\ndevices = ["{self.device}"]\n'
            f"[gate]\n{self.budget}\n"
        )


class ProjectPhone(ScriptedPhone):
    """Each project that is written notes itself in `models`, so that the phone can act as that project says."""

    def __init__(self, **options):
        super().__init__(**options)
        self.models = {}


class Phone(ProjectPhone):
    def time_ms(self, device, case, role, side):
        (tensor,) = side.workload.sequences[0][0].inputs
        slowness = (2 if side.library == SLOW_LIBRARY else 1) * (2 if tensor.dtype == "float64" else 1)
        layers = self.models[side.workload.file.identity_sha256].layers
        return slowness * layers * math.prod(tensor.shape) / side.scenario.num_threads / 10

    def varies(self, side):
        return not self.models[side.workload.file.identity_sha256].zeros


class Team:
    def __init__(self, folder, mode, seed):
        self.folder, self.mode, self.phone = folder, mode, Phone(seed=seed)
        self.git, self.clock = Repository(folder), FakeClock()

    def commit(self, project):
        project.write(self.folder, self.phone)
        self.git.commit()

    def night(self, *, gate=True, days=1, nightly=False):
        self.clock.sleep(days * DAY_SECS)
        farm = MemoryFarm(self.phone)
        services = quick_services(self.folder / "apks", open_farm=lambda name, context: farm, clock=self.clock)
        request = SuiteRequest(cwd=self.folder, against="main" if self.mode == "paired" and not nightly else None)
        return submit(Submission(request, ["set"], gate=gate), services)


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    """For each mode, a repository whose main has the history or the pin that the mode needs."""
    teams = {mode: Team(tmp_path_factory.mktemp(mode), mode, seed=0) for mode in MODES}
    for mode, team in teams.items():
        team.commit(Project())
        for _ in range(0 if mode == "paired" else 6):
            team.night(gate=False)
        if mode == "pinned":
            store = Store.at(team.folder)
            accept_runs(store, latest_runs(store, 5), Signature(accepted_at="2026-01-01T00:00:00+00:00"), Progress())
            shutil.rmtree(store.root)
            team.git.commit()
    return teams


def changed(base, change, plant, dice):
    """A slow-down comes through the change itself where that can cause one, and else through the model."""
    slow, factor = plant == "slow-down", dice.choice([2, 3, 4])
    retrained = replace(base, seed=1, layers=base.layers * (factor if slow else 1))
    candidate = {
        "path": replace(retrained, file="models/other.onnx"),
        "name": replace(retrained, file="net-v2.onnx", name=dice.choice([None, "renamed"])),
        "shape": replace(base, rows=base.rows * factor if slow else base.rows // factor),
        "type": replace(base, dtype="float64" if slow else "float16"),
        "setting": replace(base, threads=dice.choice([1, 2]) if slow else 8),
        "library": replace(base, library=SLOW_LIBRARY if slow else "1.0.2"),
        "device": replace(retrained, device="p2"),
    }.get(change, retrained)
    budget = dice.choice(["", "max_size_mb = 100", "max_median_ms = 1000"])
    return replace(candidate, zeros=plant == "wrong output", budget=budget)


def right_codes(mode, change, plant):
    """0 only where what changed is sound, and was compared wherever it had been measured."""
    if change == "device":
        return {5 if mode == "paired" else 4} if plant == "nothing" else {1, 4}
    return {0} if plant == "nothing" else {1}


def disturb_order(team, base, candidate, dice):
    """Runs that must not count: a sibling branch's, of the candidate itself, and then one from a clock far ahead."""
    team.git("switch", "-c", "sibling", "main")
    team.commit(replace(candidate, budget="# A sibling."))
    for _ in range(dice.randint(5, 7)):
        team.night(gate=False)
    team.git("switch", "main")
    base.write(team.folder, team.phone)
    team.night(gate=False, days=100, nightly=True)
    team.clock.sleep(-100 * DAY_SECS)


def assert_reports_agree(results, code, folder):
    junit = ElementTree.fromstring(api.report(results, "junit", project=folder))
    assert (int(junit.get("failures")) + int(junit.get("errors")) == 0) == (code == 0)
    assert HEADLINES[code] in api.report(results, "markdown", project=folder).splitlines()[0]
    assert HEADLINES[code] in re.search("<h1>.*</h1>", api.report(results, "html", project=folder))[0]
    assert api.report(results, "text", project=folder).splitlines()[-1].startswith(HEADLINES[code])


@pytest.mark.parametrize("plant", PLANTS)
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("mode", MODES)
def test_nothing_passes_uncompared_and_nothing_sound_is_a_regression(bases, project, mode, change, plant):
    dice = random.Random(f"{mode} {change} {plant}")
    shutil.copytree(bases[mode].folder, project, dirs_exist_ok=True)
    team = Team(project, mode, seed=dice.random())
    team.clock.sleep(30 * DAY_SECS)
    team.phone.models.update(bases[mode].phone.models)
    candidate = changed(Project(), change, plant, dice)
    if change == "order":
        disturb_order(team, Project(), candidate, dice)
    team.git("switch", "-c", "change")
    if change == "name":
        (project / "net.onnx").unlink()
    team.commit(candidate)

    for _ in range(dice.randint(7, 9) if change == "repeats" else dice.randint(1, 2)):
        results = team.night(gate=True)
        code = api.exit_code(results)
        assert code in right_codes(mode, change, plant), results.gate.summary
        assert api.gate(api.load(project=project), project=project) == results.gate
    assert_reports_agree(api.load(project=project), code, project)


@dataclass(frozen=True)
class BundleProject:
    """A language model that gives only text."""

    seed: int = 0
    author: str = "tests"
    library: str = "1.0.0"
    token_ms: float = 20
    text: str = "sound"
    prompt: str = "t5 t17"

    def write(self, folder, phone):
        model = litertlm_bundles.bundle(folder / "chat.litertlm", seed=self.seed, author=self.author)
        phone.models[hashlib.sha256(model.read_bytes()).hexdigest(), self.library] = self
        (folder / "dgcloud.toml").write_text(
            f'[[models]]\nfile = "chat.litertlm"\npreflight = false\ngenerate.prompt = "{self.prompt}"\n'
            f'[runtimes.litert-lm]\nversion = "{self.library}"\n'
            f'[devices.set]\nfarm = "firebase"\ndevices = ["p1"]\n'
        )


class GeneratingPhone(ProjectPhone):
    def time_ms(self, device, case, role, side):
        return self.models[side.workload.file.identity_sha256, side.library].token_ms


class WritingPhone(GeneratingPhone):
    def text(self, side):
        return self.models[side.workload.file.identity_sha256, side.library].text


@pytest.mark.parametrize(
    ("mode", "change", "code", "said"),
    [
        ("paired", {"author": "another"}, 0, ""),
        ("paired", {"library": "1.0.2"}, 0, ""),
        ("paired", {"prompt": "t5 t18"}, 0, ""),
        ("paired", {"library": "1.0.2", "token_ms": 60}, 1, ""),
        ("paired", {"library": "1.0.2", "text": "garbled"}, 5, "no baseline wrote the same text"),
        ("paired", {"author": "another", "text": "garbled"}, 5, "No weight was trained"),
        ("paired", {"seed": 1, "text": "other"}, 5, "no baseline wrote the same text"),
        ("history", {}, 0, ""),
        ("history", {"seed": 1, "text": "other"}, 5, "no baseline wrote the same text"),
    ],
)
def test_a_changed_bundle_passes_only_with_its_baselines_text(project, mode, change, code, said):
    needs.modules("litert_lm", "litert_lm_builder", "ai_edge_litert")
    team = Team(project, mode, seed=0)
    team.phone = WritingPhone()
    team.commit(BundleProject())
    for _ in range(0 if mode == "paired" else 6):
        team.night(gate=False)
    team.git("switch", "-c", "change")
    if change:
        team.commit(BundleProject(**change))
    results = team.night()
    assert api.exit_code(results) == code, results.gate.summary
    assert said in results.gate.model_dump_json()


@dataclass(frozen=True)
class DecoderProject:
    """A language model that gives logits."""

    seed: int = 0
    perplexity: float = 20
    has_tokeniser: bool = True
    budget: str = ""

    def write(self, folder, phone):
        model = decoders.optimum_decoder(folder / "chat.onnx", seed=self.seed)
        phone.models[hashlib.sha256(model.read_bytes()).hexdigest()] = self
        if self.has_tokeniser:
            write_tokeniser(folder)
        (folder / "dgcloud.toml").write_text(
            '[[models]]\nfile = "chat.onnx"\npreflight = false\ngenerate = {}\n'
            f'[devices.set]\nfarm = "firebase"\ndevices = ["p1"]\n[gate]\n{self.budget}\n'
        )


class ScoringPhone(ProjectPhone):
    def _cell(self, sides, case, device, dice):
        cell = super()._cell(sides, case, device, dice)
        scores = [self.models[side.workload.file.identity_sha256].perplexity for side in sides]
        if sides[-1].workload.generation.passage:
            cell.metrics["perplexity"] = scores[-1]
        if cell.pairs and all(side.workload.generation.passage for side in sides):
            cell.pairs.metrics["perplexity"] = Slots(baseline=[scores[:1]], candidate=[scores[1:]])
            cell.pairs.kl_divergence = abs(math.log(scores[1] / scores[0]))
        return cell


@pytest.mark.parametrize(
    ("mode", "base", "change", "code"),
    [
        ("paired", {}, {"seed": 1, "perplexity": 21}, 0),
        ("paired", {}, {"seed": 1, "perplexity": 24}, 1),
        ("paired", {}, {"seed": 1, "perplexity": 21, "budget": "max_kl_divergence = 0.01"}, 1),
        ("paired", {}, {"seed": 1, "perplexity": 21, "budget": "max_perplexity = 20.5"}, 1),
        ("paired", {"has_tokeniser": False}, {"seed": 1, "perplexity": 24}, 1),
        ("history", {"has_tokeniser": False}, {}, 0),
    ],
)
def test_a_changed_decoder_must_predict_text_about_as_well(project, mode, base, change, code):
    team = Team(project, mode, seed=0)
    team.phone = ScoringPhone()
    team.commit(DecoderProject(**base))
    for _ in range(0 if mode == "paired" else 6):
        team.night(gate=False)
    team.git("switch", "-c", "change")
    team.commit(DecoderProject(**change))
    results = team.night()
    assert api.exit_code(results) == code, results.gate.summary
    assert "perplexity" in results.results[0].metrics


@dataclass(frozen=True)
class GgufProject:
    seed: int = 0
    build: int = llama_builds.NEW
    token_ms: float = 20

    def write(self, folder, phone):
        model = gguf_models.llama(folder / "chat.gguf", gguf_models.llama_weights(self.seed))
        archive = shutil.copy(llama_builds.archive(self.build), folder / "llama.tar.gz")
        phone.models[hashlib.sha256(model.read_bytes()).hexdigest(), f"build-{digest_of(archive)}"] = self
        (folder / "dgcloud.toml").write_text(
            '[[models]]\nfile = "chat.gguf"\n[runtimes."llama.cpp"]\narchive = "llama.tar.gz"\n'
            '[devices.set]\nfarm = "firebase"\ndevices = ["p1"]\n'
        )


@pytest.mark.parametrize(
    ("mode", "change", "code"),
    [
        ("paired", {"build": llama_builds.OLD}, 0),
        ("paired", {"build": llama_builds.OLD, "token_ms": 60}, 1),
        ("paired", {"seed": 1}, 0),
        ("history", {"build": llama_builds.OLD, "token_ms": 60}, 1),
    ],
)
def test_another_build_of_llama_cpp_passes_only_if_it_is_as_fast(project, monkeypatch, mode, change, code):
    monkeypatch.setattr(native, "PHONE_ABI", "x86_64")
    team = Team(project, mode, seed=0)
    team.phone = GeneratingPhone()
    team.commit(GgufProject())
    for _ in range(0 if mode == "paired" else 6):
        team.night(gate=False)
    team.git("switch", "-c", "change")
    team.commit(GgufProject(**change))
    results = team.night()
    assert api.exit_code(results) == code, results.gate.summary
