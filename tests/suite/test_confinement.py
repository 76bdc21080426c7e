"""Which files a configuration may name. Every file outside the folder is one that the test made."""

import json
import sys

import numpy as np
import pytest

from dgcloud.errors import UsageError
from dgcloud.progress import Progress
from dgcloud.suite.config.reading import load_config
from dgcloud.suite.loading import load_suite
from dgcloud.suite.planning import make_plans
from dgcloud.suite.request import SuiteRequest
from tests.support.language.gguf_models import llama
from tests.support.models import onnx_model
from tests.support.repository import Repository

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")

PRIVATE = "private_words"
MODEL = '[[models]]\nfile = "model.onnx"\n'
EVERY_KEY = [
    '[[models]]\nfile = "PATH"',
    MODEL + 'baseline = "PATH"',
    MODEL + 'inputs.x.file = "PATH"',
    MODEL + 'outputs.y.file = "PATH"',
    MODEL + 'dataset.inputs.x.file = "PATH"',
    MODEL + 'dataset = { inputs.x.file = "data", labels = "PATH" }',
    MODEL + 'dataset = { inputs.x.file = "data", labels = "labels.txt", classes = "PATH" }',
    MODEL + 'sequences = [{ inputs.x.file = "PATH" }]',
    MODEL + 'evaluator = { kind = "mel_cep_log_f0", mean_std = "PATH" }',
    MODEL + 'generate.encoder = "PATH"',
    '[runtimes.onnx]\naar = "PATH"',
    '[runtimes."llama.cpp"]\narchive = "PATH"',
    '[runtimes.onnx]\nlibraries = ["PATH"]',
]


@pytest.fixture
def outside(tmp_path):
    """Its name begins with that of the confining folder."""
    folder = tmp_path / "checkout-private"
    folder.mkdir()
    (folder / "words.txt").write_text(f"{PRIVATE} = 1\n")
    np.save(folder / "sample.npy", np.ones((1, 16), "float32"))
    onnx_model(folder / "model.onnx")
    return folder


@pytest.fixture
def checkout(tmp_path, outside, monkeypatch):
    folder = tmp_path / "checkout"
    (folder / "data").mkdir(parents=True)
    np.save(folder / "data/1.npy", np.zeros((1, 16), "float32"))
    onnx_model(folder / "model.onnx")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("DGCLOUD_CONFINE_TO", str(folder))
    return folder


def read(folder, text):
    (folder / "dgcloud.toml").write_text(text)
    return load_config(None, folder)


def plan(folder, text=None, **flags):
    if text:
        (folder / "dgcloud.toml").write_text(text)
    suite = load_suite(SuiteRequest(cwd=folder, **flags))
    return make_plans(suite, folder.parent / "plans", for_phones=False, progress=Progress())


def refused():
    return pytest.raises(UsageError, match="DGCLOUD_CONFINE_TO", check=lambda error: PRIVATE not in str(error))


@pytest.mark.parametrize("text", EVERY_KEY)
def test_no_key_may_name_a_file_outside(checkout, text):
    with refused():
        read(checkout, text.replace("PATH", "../checkout-private/words.txt"))


@pytest.mark.parametrize(
    "written",
    [
        "{outside}/words.txt",
        "{outside}/absent",
        "~/words.txt",
        "link",
        "folder/words.txt",
        "folder/../checkout-private/words.txt",
        "..\\checkout-private\\words.txt",
    ],
)
def test_no_spelling_leads_outside(checkout, outside, monkeypatch, written):
    monkeypatch.setenv("HOME", str(outside))
    (checkout / "link").symlink_to(outside / "words.txt")
    (checkout / "folder").symlink_to(outside)
    with refused() as raised:
        read(checkout, f"{MODEL}inputs.x.file = '{written.format(outside=outside)}'")
    assert "line 3: models[0].inputs.x.file" in raised.value.cause


def test_a_depthgauger_config_is_confined(checkout, outside):
    config = {"framework": "ONNX", "model_filename": str(outside / "model.onnx"), "input_parameters": None}
    (checkout / "config.json").write_text(json.dumps(config))
    with refused():
        load_config(checkout / "config.json", checkout)


@pytest.mark.parametrize("written", ["data", "data/*.npy", "*/sample.npy"])
def test_a_folder_or_pattern_may_hold_no_link_that_leads_outside(checkout, outside, written):
    (checkout / "data/2.npy").symlink_to(outside / "sample.npy")
    (checkout / "folder").symlink_to(outside)
    with refused():
        plan(checkout, f'{MODEL}dataset.inputs.x.file = "{written}"')


def test_the_configuration_itself_may_not_be_a_link_that_leads_outside(checkout, outside):
    (checkout / "dgcloud.toml").symlink_to(outside / "words.txt")
    with refused():
        load_config(None, checkout)


def test_the_command_line_may_name_a_file_outside_but_no_link_to_one(checkout, outside):
    assert plan(checkout, models=[outside / "model.onnx"]).bundles
    (checkout / "link.onnx").symlink_to(outside / "model.onnx")
    with refused():
        plan(checkout, models=["link.onnx"])


@pytest.mark.parametrize("written", [".git/config", "gha-creds-1.json", "link"])
def test_credentials_that_ci_leaves_in_the_folder_are_refused(checkout, monkeypatch, written):
    (checkout / "gha-creds-1.json").write_text(PRIVATE)
    (checkout / "link").symlink_to("gha-creds-1.json")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(checkout / "gha-creds-1.json"))
    with refused():
        read(checkout, f'{MODEL}inputs.x.file = "{written}"')


def test_external_data_may_not_be_such_a_credential(checkout, monkeypatch):
    onnx_model(checkout / "model.onnx", external="gha-creds-1.json")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(checkout / "gha-creds-1.json"))
    with refused():
        plan(checkout, MODEL)


def test_links_inside_the_folder_and_to_it_are_followed(checkout, monkeypatch):
    (checkout / "data/2.npy").symlink_to("1.npy")
    (checkout.parent / "alias").symlink_to(checkout)
    monkeypatch.setenv("DGCLOUD_CONFINE_TO", str(checkout.parent / "alias"))
    planned = plan(checkout, f'{MODEL}dataset.inputs.x.file = "data/../data"')
    assert len(planned.bundles[0].plan.workloads[0].steps()) == 2


def test_against_reads_its_own_copies(checkout):
    onnx_model(checkout / "model.onnx", external="weights.bin")
    (checkout / "dgcloud.toml").write_text(f'{MODEL}dataset.inputs.x.file = "data/*.npy"')
    Repository(checkout).commit()
    onnx_model(checkout / "model.onnx", external="weights.bin", seed=1)
    assert [facts.baseline.state for facts in plan(checkout, against="HEAD").facts.values()] == ["paired"]


def test_the_configuration_of_another_revision_is_confined(checkout):
    (checkout / "dgcloud.toml").write_text(f'{MODEL}inputs.x.file = "../checkout-private/sample.npy"')
    Repository(checkout).commit()
    with refused() as raised:
        plan(checkout, MODEL, against="HEAD")
    assert raised.value.cause.startswith("At HEAD")


def test_a_variable_that_names_no_folder_stops_the_run(checkout, monkeypatch):
    monkeypatch.setenv("DGCLOUD_CONFINE_TO", str(checkout / "absent"))
    with refused():
        read(checkout, MODEL)


def test_without_the_variable_any_ordinary_file_may_be_named(checkout, monkeypatch):
    monkeypatch.delenv("DGCLOUD_CONFINE_TO")
    assert plan(checkout, f'{MODEL}inputs.x.file = "../checkout-private/sample.npy"').bundles


@pytest.mark.parametrize("written", ["/dev/null", "/proc/version", "//proc/./version", "link"])
def test_devices_and_proc_are_refused_even_without_the_variable(checkout, monkeypatch, written):
    monkeypatch.delenv("DGCLOUD_CONFINE_TO")
    (checkout / "link").symlink_to("/proc/version")
    with pytest.raises(UsageError, match="a device or a file of the system"):
        read(checkout, f'{MODEL}inputs.x.file = "{written}"')


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize("link", ["data/2.npy", "dgcloud.toml"])
def test_a_link_into_proc_is_refused_even_without_the_variable(checkout, monkeypatch, link):
    monkeypatch.delenv("DGCLOUD_CONFINE_TO")
    (checkout / "dgcloud.toml").write_text(f'{MODEL}dataset.inputs.x.file = "data"')
    (checkout / link).unlink(missing_ok=True)
    (checkout / link).symlink_to("/proc/version")
    with pytest.raises(UsageError, match="a device or a file of the system"):
        plan(checkout)


@pytest.mark.parametrize("written", ["build", ".", "..", "../checkout/build", "../checkout-private/inward", "outward"])
def test_a_pull_request_cannot_supply_the_code_that_this_computer_runs(checkout, outside, written):
    (outside / "inward").symlink_to(checkout / "data")
    (checkout / "outward").symlink_to(outside)
    with refused():
        read(checkout, f'[runtimes."llama.cpp"]\nhost = "{written}"')
    assert read(checkout, f'[runtimes."llama.cpp"]\nhost = "{outside}"').runtimes["llama.cpp"].host == outside


def test_a_link_among_a_builds_libraries_may_not_lead_outside(checkout, outside):
    llama(checkout / "net.gguf")
    (checkout / "build").mkdir()
    (checkout / "build/libllama.so").symlink_to(outside / "words.txt")
    with refused():
        plan(checkout, '[[models]]\nfile = "net.gguf"\n[runtimes."llama.cpp"]\narchive = "build"')
