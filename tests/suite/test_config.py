import json
import re
import subprocess
import sys
import tomllib
import unicodedata
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgcloud.errors import UsageError
from dgcloud.suite.config.places import ConfigText, Place
from dgcloud.suite.config.reading import default_names, from_toml, load_config
from dgcloud.suite.config.tables import ConfigFile
from tests.support.needs import ROOT

SAMPLE = """\
[[models]]
name = "classifier"
file = "models/new café.onnx"
baseline = "release/classifier.onnx"
scenarios = ["cpu_1thread", "xnnpack_4threads"]
inputs.pixels = { shape = [1, 3, 224, 224], range = [0, 1] }
outputs.logits = { file = "golden/logits.npy", atol = 1e-4 }

[timing]
num_runs = 50

[runtimes.onnx]
aar = "libs/onnxruntime-release.aar"

[devices.pixel-set]
farm = "firebase"
devices = ["shiba:34", "tokay:35"]

[devices.legacy]
farm = "appcenter"
selection = "acme/pixel-set"

[farms.appcenter]
app = "acme/bench"

[farms.device-run]
project = "my-project"
"""


@pytest.fixture
def load(project):
    def call(content):
        (project / "dgcloud.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        return load_config(None, project)

    return call


def test_without_a_file_everything_has_a_default(project):
    config = load_config(None, project)
    assert (config.path, config.entries, config.device_set("adb").farm) == (None, [], "adb")


def test_paths_are_relative_to_the_file_not_the_working_folder(project):
    (project / "sub").mkdir()
    (project / "sub/bench.toml").write_text(SAMPLE, encoding="utf-8")
    config = load_config(Path("sub/bench.toml"), project)
    assert config.entries[0].table.outputs["logits"].file == project / "sub/golden/logits.npy"
    assert config.runtimes["onnx"].aar == project / "sub/libs/onnxruntime-release.aar"
    assert config.farms.device_run.project == "my-project"


@pytest.mark.parametrize(
    "content",
    [
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.replace("\n", "\r\n").encode("utf-16"),
        SAMPLE.replace("\n", "\r\r\n"),
        SAMPLE.encode("cp1252"),
        SAMPLE.replace('"firebase"', '"Firebase"').replace("runtimes.onnx", "runtimes.ONNX"),
        SAMPLE.replace("num_runs", "num-runs").replace("farms.device-run", "farms.device_run"),
        SAMPLE.replace("models/new", r"models\new").replace("golden/", "golden\\").replace("libs/", "libs\\"),
        SAMPLE.replace("models/new", r"models\\new"),
        SAMPLE.replace('"models/new café.onnx"', r"'models\new café.onnx'"),
        SAMPLE.replace("é", r"\u00e9"),
    ],
    ids=range(10),
)
def test_the_file_as_people_save_it(load, content):
    assert load(content).tables == load(SAMPLE).tables


def test_home_and_the_other_spelling_of_an_accent(load, project, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(project))
    (project / unicodedata.normalize("NFD", "café.onnx")).touch()
    assert load('[[models]]\nfile = "~/café.onnx"').entries[0].table.file.exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[timing]\nnum_run = 5", "line 2: timing.num_run is not a known key.\nDid you mean 'num_runs'?"),
        ("num_runs = 5", "It belongs in the `timing` table."),
        ('[[models]]\nfile="a"\n[[models]]\nfile="b"\ninputs.x = { shap = [1] }', "line 5: models[1].inputs.x.shap"),
        ('[[models]]\nname = "a"', "line 1: models[0].file is missing."),
        ('[models]\nfile = "a"', "Start each with [[models]]"),
        ('[devices.a]\nfarm = "firebse"', "line 2: devices.a.farm cannot be 'firebse'.\nDid you mean 'firebase'?"),
        ("[runtimes.onx]", "Did you mean 'onnx'?"),
        ("[timing]\nnum_runs = 0", "timing.num_runs cannot be 0.\nIt must be greater than or equal to 1."),
        ("[timing]\nmax_secs = inf", "finite"),
        ('[[models]]\nfile="a"\ninputs.x = { shape = [1, -1] }', "inputs.x.shape[1] cannot be -1"),
        ('[[models]]\nfile="a"\ninputs.x = [1, 3]', "inputs.x cannot be this list.\nIt must be a table."),
        ('[[models]]\nfile="a"\ninputs.x = { range = [2, 1] }', "runs backwards"),
        ('[[models]]\nfile="a"\ninputs.x = { range = [0, 1], constant = 1 }', "both `range` and `constant`"),
        ('[[models]]\nfile="a"\n[[models]]\nfile="a"', "line 3: models[1].name: a second model is called 'a'"),
        ('[[models]]\nfile = ""', "is not a path"),
        ("[[models]]\nfile = a.onnx", "line 2: not valid TOML: Invalid value.\nText needs straight quotes"),
        ('[runtimes.onnx]\nlibraries = ["C:\\Users\\a.aar"]', "line 2: not valid TOML"),
        ('[runtimes.onnx]\nlibraries = ["libs\\new.aar"]', "a backslash starts an escape"),
        ('[runtimes.onnx]\naar = "a"\nversion = "1"', "both `aar` and `version`"),
        ('[devices.a]\nfarm = "adb"\nselection = "a/b"', "only for App Center"),
        ('[scenarios.a]\nnnapi_accelerator_name = "x"', 'needs `backend = "nnapi"`'),
        ("[gate]\ntolerance_percent = 50", "line 1: gate: tolerance_percent"),
        ("a = " + "[" * 5000, "too deep"),
        ("seed =\u00a01", "no-break"),
        ("```toml\nseed = 1\n```", "code fence"),
    ],
    ids=range(25),
)
def test_a_mistake_is_named_with_its_line(load, content, message):
    with pytest.raises(UsageError, match=re.escape(message)) as raised:
        load(content)
    assert raised.value.cause.startswith("dgcloud.toml")


def test_several_mistakes_are_listed_at_once(load):
    with pytest.raises(UsageError, match=r"(?s)line 1: timings.*line 3: budgets"):
        load("[timings]\n\n[budgets]")


def test_a_secret_is_sent_elsewhere_and_not_repeated(load):
    with pytest.raises(UsageError, match="dgcloud auth login") as raised:
        load('[farms.appcenter]\napi_token = "hunter2"')
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ("generate.prompt_token = 10", "Did you mean 'prompt_tokens'?"),
        ("gate.min_decode_token_per_sec = 10", "Did you mean 'min_decode_tokens_per_sec'?"),
        ('generate.tokenizer = "tokenizer.json"', "Choose from: "),
        ("new_tokens = 4", "It belongs in the `generate` table."),
        ('labels = "labels.txt"', "It belongs in the `dataset` table."),
        ('generate.hf_token = "hunter2"', "Secrets never go"),
    ],
)
def test_a_models_tokens_are_not_taken_for_secrets(load, keys, advice):
    with pytest.raises(UsageError) as raised:
        load(f'[[models]]\nfile = "a"\n{keys}')
    assert raised.value.remedy.startswith(advice)


def test_an_encoders_path_may_have_backslashes_like_any_other(load, project):
    config = load('[[models]]\nfile = "a"\ngenerate = { encoder = "models\\new.onnx" }')
    assert config.entries[0].table.generate.encoder == project / "models/new.onnx"


def test_an_unknown_device_set_gets_a_suggestion(load):
    with pytest.raises(UsageError, match="Did you mean 'pixel-set'"):
        load(SAMPLE).device_set("pixels-set")


def test_a_models_gate_overrides_the_suites_key_by_key(load):
    policy = load(
        '[[models]]\nfile = "a.onnx"\ngate.tolerance_percent = 15\n[[models]]\nfile = "b.onnx"\n'
        "[gate]\nlimit_percent = 18\nmax_median_ms = 9"
    ).gate_policy()
    own = policy.for_model("a")
    assert (own.tolerance_percent, own.limit_percent, own.max_median_ms) == (15, 18, 9)
    assert policy.for_model("b").tolerance_percent == 2


def test_default_names_grow_only_until_they_differ():
    files = ["/w/a.onnx", "/w/b.onnx", "/w/b.tflite", "/w/v1/model.onnx", "/w/v2/model.onnx"]
    assert default_names(list(map(Path, files))) == ["a", "b.onnx", "b.tflite", "v1/model.onnx", "v2/model.onnx"]


ODD_VALUES = ["1", "-1", "1.5", "nan", "true", '""', '"x"', "[]", "[[1], 2]", "{}", "{ a = 1 }", "[{}]", "1979-05-27"]


@given(st.sampled_from([line for line in SAMPLE.splitlines() if " = " in line]), st.sampled_from(ODD_VALUES))
def test_any_value_for_any_key_is_taken_or_explained(line, value):
    text = SAMPLE.replace(line, f"{line.partition(' = ')[0]} = {value}")
    try:
        assert from_toml(Place(ConfigText(Path("/w/dgcloud.toml"), text))).entries
    except UsageError as error:
        assert f"line {SAMPLE.splitlines().index(line) + 1}:" in error.cause


def test_reading_it_needs_no_numpy():
    script = "import sys, dgcloud.suite.loading; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def published_schema():
    return json.loads((ROOT / "docs/dgcloud.schema.json").read_text(encoding="utf-8"))


def test_the_published_schema_is_usable():
    published = published_schema()
    jsonschema.validate(tomllib.loads(SAMPLE), published)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"timing": {"num_run": 1}}, published)


def test_the_reference_names_every_key():
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    tables = published_schema()["$defs"].values()
    keys = {*ConfigFile.model_fields, *(key for table in tables for key in table["properties"])}
    assert not {key for key in keys if not re.search(rf"[`\[.]{key}[`\].]", reference)}
