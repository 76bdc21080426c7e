"""What a plan says for the sake of one back end."""

import numpy as np
import pytest

from dgcloud.host.execution import execute
from dgcloud.schema.records import CellRecord
from tests import models, needs
from tests.suite.samples import entry
from tests.suite.test_accuracy import QUICK


def cells(made):
    return {record.scenario: record for record in execute(made.bundle) if isinstance(record, CellRecord)}


@pytest.fixture
def slightly_off(project, plan):
    """A model whose golden output is 1% off, which only fp16's tolerance allows."""
    needs.modules("ai_edge_litert")
    models.tflite_model(project / "m.tflite")
    made = plan("m.tflite")
    np.save(project / "y.npy", made.array(made.step.expected[0].tensor) * 1.01)
    return '[[models]]\nfile = "m.tflite"\nscenarios = ["half"]\noutputs.y.file = "y.npy"\n'


def half(backend):
    return f'\n[scenarios.half]\nbackend = "{backend}"\nallow_fp16 = true{QUICK}'


@pytest.mark.parametrize(("runtime", "backend"), [("litert", "cpu"), ("tflite", "xnnpack")])
def test_allow_fp16_on_the_cpu_warns_and_keeps_fp32s_tolerance(plan, slightly_off, runtime, backend):
    made = plan(toml=slightly_off + half(backend), runtime=runtime)
    cell = cells(made)["half"]
    assert not cell.accuracy.passed
    assert f"allow_fp16 has no effect on {runtime}'s {backend} back end" in made.warnings
    assert cell.work.settings["allow_fp16"] is True  # Stored runs stay comparable.
    assert "fp16_ignored" not in cell.work.settings


def test_a_written_fp16_tolerance_holds_there_all_the_same(plan, slightly_off):
    assert cells(plan(toml=slightly_off + "fp16_rtol = 0.02" + half("cpu")))["half"].accuracy.passed


def test_allow_fp16_on_the_gpu_is_taken_at_its_word(plan, slightly_off):
    made = plan(toml=slightly_off + half("gpu"))
    assert "allow_fp16" not in made.warnings
    assert not made.bundle.plan.cases[0].scenario.fp16_ignored


def test_the_plan_names_the_sizes_chosen_for_open_dimensions(project, plan):
    models.onnx_identity(project / "m.onnx", shape=["batch", "tokens", None, 2])
    assert plan("m.onnx", shapes=["x=1,7,3,2"]).workload.dimensions == {"batch": 1, "tokens": 7}


def test_a_dimension_that_changes_between_steps_stays_open(project, plan):
    models.onnx_identity(project / "m.onnx", shape=["batch", "tokens"])
    for tokens in (3, 5):
        np.save(project / f"x{tokens}.npy", np.ones((1, tokens), np.float32))
    assert plan(toml=entry("[[models.sequences]]", 'inputs.x.file = "x*.npy"')).workload.dimensions == {"batch": 1}


def test_a_carried_input_may_grow_so_its_dimensions_stay_open(project, plan):
    inputs = {"x": ("float32", ["new"]), "past": ("float32", ["seen"])}
    models.onnx_graph(
        project / "m.onnx", [("Concat", ["past", "x"], ["y"], {"axis": 0})], inputs, {"y": ("float32", [None])}
    )
    toml = entry('carry.y = "past"', "inputs.x.shape = [2]", "inputs.past.shape = [1]", "sequences = [{ steps = 2 }]")
    assert plan(toml=toml).workload.dimensions == {"new": 2}


def test_a_baseline_file_has_its_own_names_sized_too(project, plan):
    models.onnx_model(project / "m.onnx", rows="rows")
    models.onnx_model(project / "old.onnx", rows="N")
    assert plan(toml=entry('baseline = "old.onnx"')).workload.dimensions == {"N": 1, "rows": 1}


def test_a_baseline_that_also_takes_the_candidates_sizes_stays_open(project, git, plan):
    models.onnx_model(project / "m.onnx", rows="rows")
    (project / "dgcloud.toml").write_text(entry("inputs.x.shape = [2, 16]"))
    git.commit()
    made = plan(toml=entry("inputs.x.shape = [3, 16]"), against="HEAD")
    assert made.workload.dimensions == {"rows": 3}
    assert [workload.dimensions for workload in made.bundle.plan.baselines] == [{}, {}]
