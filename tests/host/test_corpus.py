"""Other projects' models, through `dgcloud submit`."""

import json
import shutil

import onnx
import pytest
import tomli_w
from onnx import numpy_helper

from tests.support import needs

TIMING = {"num_runs": 2, "min_secs": 0, "warmup_min_secs": 0, "load_runs": 1}
PLAIN = {"return_type": "integer", "boolean": True, "integer": 7, "double": 0.5}
RUNNABLE = {
    "onnxruntime": {
        "abs_free_dimensions.onnx": {"x": {"shape": [1, 2, 5]}},
        "example_float16.onnx": {},
        "example_several_inputs_and_outputs.onnx": {},
        "external/external_data.onnx": {},
        "identity_string.onnx": {},
        "mnist.ort": {},
    },
    "ai_edge_litert": {
        "add_quantized_int8.bin": {},
        "multi_add.bin": {},
        "multi_signatures.bin": {},
        "string_input_model.bin": {},
    },
    "torch": {
        "foo1.pt": {"x": {"shape": [2]}, "y": {"shape": [2]}},
        "dummy_test_model.ptl": {"tensor": {"shape": [2]}} | {name: {"constant": PLAIN[name]} for name in PLAIN},
    },
    "executorch": {"add.pte": {}},
}


@pytest.fixture
def submit(cli, project):
    def submit(models):
        (project / "dgcloud.toml").write_text(tomli_w.dumps({"timing": TIMING, "models": models}))
        done = cli("submit", "--json")
        assert done.stdout, done.stderr
        return done.returncode, json.loads(done.stdout)["results"]

    return submit


@pytest.mark.parametrize("package", RUNNABLE)
def test_every_model_that_can_run_is_measured(submit, package):
    needs.modules(package)
    models = [
        {"file": str(needs.shared(f"corpus/models/{name}")), "inputs": inputs}
        for name, inputs in RUNNABLE[package].items()
    ]
    code, results = submit(models)
    assert [(result["error"], result["latency_ms"]["count"]) for result in results] == [(None, 2)] * len(models)
    assert code == 0


@pytest.mark.parametrize(("name", "cause"), [("custom_sinh.bin", "'Sinh'"), ("multi_add_flex.bin", "FlexAddV2")])
def test_a_model_that_cannot_run_has_its_cause_named(cli, name, cause):
    needs.modules("ai_edge_litert")
    done = cli("submit", needs.shared(f"corpus/models/{name}"))
    assert done.returncode == 2
    assert cause in done.stderr


@pytest.mark.parametrize("changed", [False, True])
def test_golden_sets_pass_until_one_value_is_changed(submit, project, changed):
    models = []
    for source in sorted(needs.shared("corpus/models/golden").iterdir()):
        data = source / "test_data_set_0"
        graph = onnx.load(source / "model.onnx").graph
        inputs = {
            node.name: {"file": str(path)} for node, path in zip(graph.input, sorted(data.glob("in*")), strict=False)
        }
        outputs = {}
        for node, path in zip(graph.output, sorted(data.glob("out*")), strict=True):
            golden = shutil.copyfile(path, project / f"{source.name}-{path.name}")
            outputs[node.name] = {"file": str(golden)}
        if changed:
            values = numpy_helper.to_array(onnx.load_tensor(golden)).copy()
            values.flat[0] = 42
            onnx.save_tensor(numpy_helper.from_array(values), golden)
        models.append({"name": source.name, "file": str(source / "model.onnx"), "inputs": inputs, "outputs": outputs})
    code, results = submit(models)
    assert (code, [result["accuracy"]["passed"] for result in results]) == (int(changed), [not changed] * 3)
