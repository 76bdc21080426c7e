"""Prompts of text, and the natural text that is the default wherever there is a tokeniser."""

import json

import pytest

from dgcloud.errors import UsageError
from dgcloud.runs.submit import Submission, submit
from dgcloud.suite.generation.natural_text import NATURAL_TEXT
from dgcloud.suite.generation.tokenisers import tokeniser_beside
from dgcloud.suite.generation.tokens import natural_tokens
from dgcloud.suite.request import SuiteRequest
from tests.support.android import bench
from tests.support.language import decoders
from tests.support.language.tokenisers import ids_of, write_tokeniser
from tests.support.phone.scripted import ScriptedPhone
from tests.support.runs.fakes import MemoryFarm, quick_services

HAS_A_PHONE = '[devices.set]\nfarm = "firebase"\ndevices = ["p1"]\n'


def plan_of(project, file="new/model.onnx", baseline=None, **generate):
    decoders.optimum_decoder(project / file)
    entry = {"file": file, "generate": {"new_tokens": 2, **generate}, "preflight": False}
    if baseline:
        decoders.optimum_decoder(project / baseline, seed=1)
        entry["baseline"] = baseline
    return bench.plan(project, [entry]).plan


@pytest.fixture(autouse=True)
def folders(project):
    for name in ("new", "old", "new/onnx"):
        (project / name).mkdir()


@pytest.mark.parametrize("file", ["new/model.onnx", "new/onnx/model.onnx"])
def test_text_is_tokenised_whole_with_its_start_and_no_end(project, file):
    write_tokeniser(project / "new")
    assert plan_of(project, file, prompt="Good morning").workloads[0].generation.prompt == ids_of("Good morning")


def test_the_default_is_natural_text_of_the_length_that_was_asked_for(project):
    write_tokeniser(project / "new")
    generation = plan_of(project, prompt_tokens=20, depth=10).workloads[0].generation
    assert (generation.filler, generation.prompt) == (ids_of(NATURAL_TEXT)[:10], ids_of(NATURAL_TEXT)[10:30])
    assert len(natural_tokens(tokeniser_beside(project / "new/model.onnx"), 9000)) == 9000


@pytest.mark.parametrize(
    ("fault", "said"),
    [("absent", "has no tokeniser"), ("damaged", "is not a usable tokeniser"), ("foreign", "the vocabulary only 200")],
)
def test_a_tokeniser_that_cannot_serve_stops_only_a_prompt_of_text(project, fault, said):
    seeded = plan_of(project).workloads[0].generation
    if fault == "damaged":
        (project / "new/tokenizer.json").write_text('{"model": 3}')
    elif fault == "foreign":
        write_tokeniser(project / "new", offset=1000)
    assert plan_of(project).workloads[0].generation == seeded
    with pytest.raises(UsageError, match=said):
        plan_of(project, prompt="Hello")


@pytest.mark.parametrize(
    ("has_one", "generate"), [(["new"], {}), (["old"], {}), (["new"], {"prompt": "Hello"}), (["new", "old"], {})]
)
def test_a_pair_of_one_vocabulary_is_fed_the_same_text(project, has_one, generate):
    for place, name in enumerate(has_one):
        write_tokeniser(project / name, starts=place == 0)
    plan = plan_of(project, baseline="old/model.onnx", **generate)
    before, after = (side.shared_workload.generation for side in plan.sides(plan.cases[0]))
    assert before.prompt == after.prompt == ids_of(generate.get("prompt", NATURAL_TEXT))[:128]


@pytest.mark.parametrize("generate", ["generate = {}", "generate.prompt = [5, 6]", ""])
@pytest.mark.parametrize("edit", ["saved again", "another end", "damaged"])
def test_a_change_to_the_tokeniser_alone_is_held(project, git, generate, edit):
    decoders.optimum_decoder(project / "new/model.onnx")
    write_tokeniser(project / "new")
    (project / "dgcloud.toml").write_text(f'[[models]]\nfile = "new/model.onnx"\n{generate}\n{HAS_A_PHONE}')
    git.commit()
    file = project / "new/tokenizer.json"
    settings = json.loads(file.read_text())
    if edit == "another end":
        settings["model"]["vocab"]["<end>"] = settings["model"]["vocab"].pop("</s>")
    file.write_text("{" if edit == "damaged" else json.dumps(settings, indent=2, sort_keys=True))
    git.commit()
    farm = MemoryFarm(ScriptedPhone())
    services = quick_services(project / "apks", open_farm=lambda name, context: farm)
    results = submit(Submission(SuiteRequest(cwd=project, against="HEAD^"), ["set"], gate=True), services)
    held = [check.name for check in results.gate.cells[0].checks if check.outcome != "pass"]
    assert held == ([] if edit == "saved again" else ["settings"])
