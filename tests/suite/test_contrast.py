"""What planning tells the gate of a model, and of how it may differ from its baseline."""

import numpy as np
import pytest
from PIL import Image

from dgcloud.schema.work import DeclaredOutput
from tests.suite.test_noise import cascade
from tests.support import models
from tests.support.language import decoders
from tests.support.suite.samples import entry


def contrast(plan, keys=""):
    return plan(toml=entry(f'baseline = "old.onnx"\n{keys}'), for_phones=False).facts.baseline.contrast


@pytest.mark.parametrize(
    ("options", "weights"),
    [({}, "same"), ({"scale": 2}, "untrained"), ({"seed": 1}, "trained"), ({"layers": 3}, "trained")],
)
def test_the_weights_are_compared(project, plan, options, weights):
    models.onnx_model(project / "old.onnx")
    models.onnx_model(project / "m.onnx", external=None if weights == "same" else "weights.bin", **options)
    found = contrast(plan)
    assert (found.weights, found.rounds_differently, found.in_half_precision) == (weights, False, False)


@pytest.mark.parametrize(("gain", "rounds_differently"), [(1, False), (1.001, True)])
def test_a_quantised_model_rounds_as_its_baseline_does_only_if_it_is_the_same(project, plan, gain, rounds_differently):
    cascade(project / "old.onnx", layers=1)
    cascade(project / "m.onnx", layers=1, gain=gain)
    assert contrast(plan).rounds_differently == rounds_differently


@pytest.mark.parametrize(
    ("settings", "expected"),
    [("num_threads = 2", (False, False)), ('backend = "nnapi"', (True, False)), ("allow_fp16 = true", (False, True))],
)
def test_a_scenario_may_change_the_arithmetic(project, plan, git, settings, expected):
    models.onnx_model(project / "m.onnx")
    scenario = entry('scenarios = ["mine"]') + "\n[scenarios.mine]\n"
    (project / "dgcloud.toml").write_text(scenario)
    git.commit()
    found = plan(toml=scenario + settings, against="main").facts.baseline.contrast
    assert (found.rounds_differently, found.in_half_precision) == expected


@pytest.mark.parametrize(("keys", "positions"), [("", {"serve_b:0": 0, "serve_a:0": 1}), ('signature = "serve"', {})])
def test_without_a_signature_a_tflite_models_inputs_are_reached_by_position(project, plan, keys, positions):
    models.tflite_difference(project / "m.tflite")
    facts = plan(toml=f'[[models]]\nfile = "m.tflite"\n{keys}', for_phones=False).facts.model_facts
    inputs = {name.split("'")[1]: place for name, place in facts.positions.items() if name.startswith("input")}
    assert inputs == positions


def detector(path):
    nodes = [
        ("MatMul", ["x", "w"], ["scores"]),
        ("Relu", ["scores"], ["active"]),
        ("NonZero", ["active"], ["places"]),
        ("Transpose", ["places"], ["rows"]),
        ("GatherND", ["x", "rows"], ["boxes"]),
        ("MatMul", ["boxes", "boxes"], ["overlap"]),
    ]
    outputs = {"scores": ("float32", [1, 8]), "boxes": ("float32", ["count"]), "overlap": ("float32", [])}
    models.onnx_graph(path, nodes, {"x": ("float32", [1, 8])}, outputs, {"w": np.eye(8, dtype=np.float32)})


def test_a_models_outputs_and_skippable_work_are_stated(project, plan):
    detector(project / "m.onnx")
    facts = plan(toml=entry()).facts.model_facts
    assert facts.outputs["scores"] == DeclaredOutput()
    assert facts.outputs["boxes"] == DeclaredOutput(open_axes=[0], chosen=True)
    assert (facts.skippable_work, facts.real_inputs) == ("NonZero", False)
    facts = plan(toml=entry(f"inputs.x.values = {[1.0] * 8}")).facts.model_facts
    assert (facts.skippable_work, facts.real_inputs) == (None, True)


def test_an_output_with_a_scale_is_quantised(project, plan):
    assert plan(models.tflite_int8(project / "m.tflite")).facts.model_facts.outputs["y"].quantised


def test_inputs_are_real_only_if_none_is_random(project, plan):
    models.tflite_difference(project / "m.tflite")
    keys = '[[models]]\nfile = "m.tflite"\nsignature = "serve"\ninputs.a.values = [1.0]\n'
    assert not plan(toml=keys).facts.model_facts.real_inputs
    assert plan(toml=keys + "inputs.b.constant = 1.0").facts.model_facts.real_inputs


@pytest.mark.parametrize(("keys", "is_real"), [("prompt = [4, 5]", True), ("prompt_tokens = 2", False)])
def test_a_prompt_is_real_input(project, plan, keys, is_real):
    decoders.optimum_decoder(project / "m.onnx")
    assert plan(toml=entry(f"generate.{keys}"), for_phones=False).facts.model_facts.real_inputs == is_real


def test_labelled_samples_are_known_however_they_are_prepared(project, plan):
    def labels_id(size=8, order="rgb", labels="0\n1\n", blue=0):
        nodes = [("GlobalAveragePool", ["x"], ["means"]), ("Flatten", ["means"], ["y"])]
        models.onnx_graph(project / "m.onnx", nodes, {"x": ("float32", [1, 3, size, size])}, {"y": ("float32", [1, 3])})
        for number in range(2):
            Image.new("RGB", (16, 16), (200, number, blue)).save(project / f"{number}.png")
        (project / "labels.txt").write_text(labels)
        keys = f'dataset.labels = "labels.txt"\ndataset.inputs.x = {{ file = "*.png", channel_order = "{order}" }}'
        return plan(toml=entry(keys), for_phones=False).facts.model_facts.labels_id

    assert labels_id() == labels_id(size=4, order="bgr")
    assert len({labels_id(), labels_id(labels="1\n0\n"), labels_id(blue=9), None}) == 4
