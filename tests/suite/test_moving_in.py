"""`dgcloud init`, and the configurations of DepthGauger and MLTS."""

import json
import re
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from PIL import Image

from dgcloud.farms.settings import FarmName
from dgcloud.suite.config.reading import load_config
from tests.support import models
from tests.support.suite.samples import FULL, encoder


def parameter(name, kind, shape, values):
    return {"name": name, "parameter_type": f"{kind}ConstantParameter", "shape": shape, "values": values}


def depthgauger(project, framework, file, *inputs, method="forward"):
    config = {
        "framework": framework,
        "method_name": method,
        "model_filename": file,
        "input_parameters": inputs,
        "output_parameters": [parameter("y", "FloatTensor", [1], [7])],
        "supplemental_files": [],
        "properties": {},
    }
    (project / "dg.json").write_text(json.dumps(config, indent=1), encoding="utf-16")
    return Path("dg.json")


@pytest.mark.parametrize("farm", get_args(FarmName))
def test_init_writes_a_pixel_set_for_each_farm(project, cli, farm):
    done = cli("init", "--farm", farm)
    assert done.returncode == 0 and "--devices pixel-set" in done.stdout
    assert load_config(None, project).device_set("pixel-set").farm == farm
    text = (project / "dgcloud.toml").read_text()
    (project / "dgcloud.toml").write_text(re.sub(r"(?m)^# (?=\[\[|[\w.]+ = )", "", text))
    assert load_config(None, project).budget.max_device_minutes == 120, "every commented setting is a real one"


def test_what_init_writes_gives_the_same_work_as_no_configuration(project, cli, plan):
    files = [models.onnx_model(project / 'a "b"/é.onnx', rows="N"), models.tflite_model(project / "m.tflite")]
    before = [bundle.plan_hash for bundle in plan(*files, scenarios=["cpu_1thread"]).planned.bundles]
    assert cli("init", *files).returncode == 0
    assert 'inputs.x = { dtype = "float32", shape = [1, 16] }' in (project / "dgcloud.toml").read_text("utf-8")
    assert [bundle.plan_hash for bundle in plan(scenarios=["cpu_1thread"]).planned.bundles] == before


def test_init_says_which_sizes_it_guessed(project, cli, plan):
    encoder(project / "m.onnx")
    assert "open sizes are guessed" in cli("init", "m.onnx").stderr
    assert "guessed" not in cli("init", "m.onnx", "--force", "--shape", "input_ids=1,7").stderr
    assert [tensor.shape for tensor in plan().step.inputs] == [[1, 7]] * 3


def test_init_never_loses_a_file(project, cli):
    (project / "dgcloud.toml").write_text("mine")
    (project / "empty.onnx").touch()
    for arguments, message in [
        ([], "--force"),
        (["empty.onnx", "--force"], "empty"),
        (["--farm", "fire", "--force"], "firebase"),
    ]:
        done = cli("init", *arguments)
        assert done.returncode == 2 and message in done.stderr
    assert (project / "dgcloud.toml").read_text() == "mine"


def test_init_without_the_runtime_leaves_lines_to_fill_in(project, cli, no_runtimes):
    models.tflite_model(project / "m.tflite")
    done = cli("init", "m.tflite")
    assert done.returncode == 0 and "pip install ai-edge-litert" in done.stderr
    assert "'NAME'" not in done.stderr
    assert "# inputs.NAME = { dtype" in (project / "dgcloud.toml").read_text()


def test_depthgauger_binds_onnx_inputs_by_name_and_its_outputs_are_no_goldens(project, plan):
    inputs = {"a": ("float32", [1]), "b": ("float32", [1, 2])}
    models.onnx_graph(project / "m.onnx", [("Sub", ["a", "b"], ["y"])], inputs, {"y": ("float32", [1, 2])})
    given = parameter("b", "FloatTensor", [1, 2], [1, 2]), parameter("a", "Float", [1], [5, 6])
    made = plan(config=depthgauger(project, "onnx", "m.onnx", *given))
    assert (made.input(0).tolist(), made.input(1).tolist()) == ([5], [[1, 2]])
    assert made.workload.reference == "host" and made.workload.method is None


@pytest.mark.parametrize(("method", "signature"), [("forward", None), ("serve", "serve")])
def test_depthgauger_binds_tflite_inputs_by_position(project, plan, cli, method, signature):
    models.tflite_model(project / "m.tflite", width=2, signature="serve")
    config = depthgauger(
        project, "TENSORFLOW", "m.tflite", parameter("any", "FloatTensor", [1, 2], [1, 2]), method=method
    )
    made = plan(config=config)
    assert (made.bundle.plan.runtime, made.workload.method, made.input().tolist()) == ("tflite", signature, [[1, 2]])
    assert cli("init", "--from", config).returncode == 0
    assert plan().bundle.plan_hash == made.bundle.plan_hash


def test_a_depthgauger_training_step_needs_no_pytorch_here(project, plan, cli, no_runtimes):
    (project / "elsewhere.pt").write_bytes(FULL)
    given = parameter("data", "LongFlatTensor", [2, 1], [1, 2.0]), parameter("rate", "Float", [1], [0.01])
    config = depthgauger(project, "PYTORCH", "rnn.pt", *given, method="train_step")
    made = plan("elsewhere.pt", config=config)
    assert (made.workload.name, made.workload.method) == ("rnn", "train_step")
    found = [(tensor.dtype, tensor.shape, tensor.scalar) for tensor in made.step.inputs]
    assert found == [("int64", [2, 1], False), ("float64", [], True)] and made.input(1) == 0.01
    assert cli("init", "--from", config, "elsewhere.pt").returncode == 0
    assert plan().step.inputs == made.step.inputs


def test_a_depthgauger_config_uses_the_devices_of_dgcloud_toml(project):
    (project / "dgcloud.toml").write_text('[[models]]\nfile = "other.onnx"\n[devices.lab]\nfarm = "adb"')
    config = load_config(depthgauger(project, "ONNX", "m.ort"), project)
    assert config.device_set("lab").farm == "adb" and [entry.name for entry in config.entries] == ["m"]


@pytest.mark.parametrize(
    ("framework", "given", "message"),
    [
        ("ONNX", parameter("x", "FloatTensor", [1, 16], [1]), "input_parameters[0] ('x') has 1 values"),
        ("ONNX", parameter("x", "FloatTensr", [1], [1]), "Did you mean 'FloatTensorConstantParameter'?"),
        ("ONNX", parameter("x", "IntegerTensor", [1, 16], [1] * 16), "is int32, but the model's 'x' is float32"),
        ("ONNX", parameter("x", "Float", [1], [None]), "input_parameters[0].values[0] is not a finite number"),
        ("PYTORCH", parameter("x", "Float", [1], [1]), "`framework` is PYTORCH, but m.onnx is a model for onnx"),
    ],
    ids=range(5),
)
def test_depthgauger_mistakes(project, refusal, framework, given, message):
    models.onnx_model(project / "m.onnx")
    said = refusal(config=depthgauger(project, framework, "m.onnx", given))
    assert said.startswith("dg.json") and message in said


def test_an_mlts_list_becomes_a_suite(project, cli, plan, refusal):
    assets = project / "assets"
    (assets / "models_list").mkdir(parents=True)
    models.tflite_model(assets / "net.tflite", width=4)
    for name in ("in.bin", "out.bin"):
        np.ones(12, "f4").tofile(assets / name)
    common = {"baselineSec": 0.03, "inputSize": [1, 1, 1, 4], "dataSize": 4}
    listed = [
        {"name": "net", "minSdkVersion": 29, "inputOutputs": [{"input": "in.bin", "output": "out.bin"}]}
        | {"evaluator": {"className": "PhoneErrorRate"}},
        {
            "name": "net_topk",
            "modelFile": "net",
            "testName": "top",
            "evaluator": {"className": "TopK", "expectedTop1": 0.7},
        }
        | {
            "dataset": {
                "inputPath": "images/",
                "groundTruth": "truth.txt",
                "labels": "names.txt",
                "preprocessor": "Own",
            }
        },
    ]
    source = assets / "models_list/list.json"
    source.write_text(json.dumps({"models": [common | model for model in listed]}))
    assert "dgcloud init --from" in refusal(config=source)
    done = cli("init", "--from", source)
    assert done.returncode == 0 and "net_topk: its data set is left as a comment" in done.stderr
    first, second = plan().bundle.plan.workloads
    assert (first.expected_ms, first.min_sdk, first.evaluator.kind) == (30, 29, "phone_error_rate")
    assert [step.expected[0].tensor.shape for step in first.sequences[0]] == [[1, 4]] * 3
    assert second.file == first.file


@pytest.mark.parametrize(("dtype", "size", "wanted"), [("float32", 4, [1, -1, -1]), ("uint8", 1, [228, 28, 28])])
def test_an_mlts_data_set_of_jpegs_is_preprocessed_as_there(project, cli, plan, no_runtimes, dtype, size, wanted):
    models.tflite_model(project / "net.tflite")
    (project / "images").mkdir()
    framed = np.zeros((256, 256, 3), np.uint8)
    framed[16:-16, 16:-16, 0] = 255  # Inception keeps exactly the red middle.
    Image.fromarray(framed).save(project / "images/image-2.jpeg", quality=100, subsampling=0)
    Image.new("RGB", (9, 9)).save(project / "images/image-10.JPG")
    (project / "images/truth.txt").write_text("tabby cat\nb")
    (project / "names.txt").write_text("a\nb\ntabby cat")
    dataset = {"inputPath": "images/", "groundTruth": "images/truth.txt", "labels": "names.txt"}
    listed = {"name": "net", "baselineSec": 0, "inputSize": [1, 8, 8, 3], "dataSize": size}
    listed |= {"inputScale": 0.01, "inputZeroPoint": 128, "dataset": dataset | {"preprocessor": "Inception"}}
    listed |= {"evaluator": {"className": "TopK", "expectedTop1": 0.7}}
    (project / "list.json").write_text(json.dumps({"models": [listed]}))
    assert cli("init", "--from", "list.json").returncode == 0
    made = plan()
    assert [step.label for step in made.workload.steps()] == [2, 1] and made.workload.evaluator.expected_top1 == 0.7
    assert made.input().dtype == dtype
    np.testing.assert_allclose(made.input(), np.broadcast_to(wanted, (1, 8, 8, 3)), rtol=0.01)


@pytest.mark.parametrize("names", [("b", "a"), ("first", "second")])
def test_depthgaugers_order_holds_where_a_signature_has_another(project, plan, names):
    models.tflite_difference(project / "m.tflite", order=("b", "a"))
    given = parameter(names[0], "Float", [1], [1]), parameter(names[1], "Float", [1], [5])
    made = plan(config=depthgauger(project, "TENSORFLOW", "m.tflite", *given, method="serve"))
    assert made.array(made.step.expected[0].tensor).tolist() == [4]
