"""What a plan says for the sake of one back end."""

import struct

import numpy as np
import pytest

from dgcloud.host.execution import execute
from dgcloud.schema.records import CellRecord
from dgcloud.suite.init.first_config import write_config
from tests.suite.conftest import Said
from tests.support import models, needs
from tests.support.android import tflite_graphs
from tests.support.suite.samples import QUICK, entry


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


def test_onnx_is_offered_the_gpu_where_fp16_loosens_no_tolerance(project, plan):
    models.onnx_model(project / "m.onnx")
    own = '[scenarios.own]\nbackend = "gpu"\nprovider_options = { preferredLayout = "NCHW" }'
    made = plan("m.onnx", toml=own, scenarios=["gpu_default", "gpu_fp16", "own"])
    assert not made.planned.unsupported
    assert [case.scenario.fp16_ignored for case in made.bundle.plan.cases] == [False, True, False]
    assert "allow_fp16 has no effect on onnx's gpu back end" in made.warnings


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
    made = plan(toml=entry('baseline = "old.onnx"'))
    assert (made.workload.dimensions, made.baseline.workload.dimensions) == ({"rows": 1}, {"N": 1})


def test_a_baseline_that_also_takes_the_candidates_sizes_stays_open(project, git, plan):
    models.onnx_model(project / "m.onnx", rows="rows")
    (project / "dgcloud.toml").write_text(entry("inputs.x.shape = [2, 16]"))
    git.commit()
    made = plan(toml=entry("inputs.x.shape = [3, 16]"), against="HEAD")
    assert made.workload.dimensions == {"rows": 3}
    assert [workload.dimensions for workload in made.bundle.plan.baselines] == [{}, {}]


def upsampler(path, *, open_batch=False, operator="Convolution2DTransposeBias"):
    """MediaPipe's transposed convolution, which XNNPACK has and the interpreter's own kernels lack."""
    needs.modules("ai_edge_litert")
    from tests.support.models import tflite_table
    from tests.support.quantised import Operator, TfliteFile

    file = TfliteFile(models.tflite_convolutions(path, layers=1, size=4).read_bytes())
    file.model.operatorCodes = [
        tflite_table(
            "OperatorCode", builtinCode=Operator.CUSTOM, deprecatedBuiltinCode=Operator.CUSTOM, customCode=operator
        )
    ]
    same_padding, stride = 1, 1
    options = list(struct.pack("<4i", same_padding, stride, stride, 0))
    file.graph.operators = [tflite_table("Operator", inputs=[2, 0, 1], outputs=[3], customOptions=options)]
    if open_batch:
        file.graph.tensors[2].shapeSignature = [-1, 4, 4, 32]
    path.write_bytes(file.content())


@pytest.mark.parametrize("open_batch", [False, True])
def test_an_operator_that_only_xnnpack_has_is_tried_and_measured_there(project, plan, open_batch):
    upsampler(project / "m.tflite", open_batch=open_batch)
    made = plan("m.tflite", toml=QUICK, scenarios=["xnnpack_1thread"])
    cell = cells(made)["xnnpack_1thread"]
    assert (cell.status, cell.backend.observed) == ("ok", "xnnpack")
    assert (cell.accuracy.passed, cell.accuracy.reference) == (True, "host")


@pytest.mark.parametrize("open_batch", [False, True])
@pytest.mark.parametrize("for_phones", [False, True])
def test_with_only_the_plain_cpu_it_is_pointed_to_xnnpack(project, refusal, for_phones, open_batch):
    upsampler(project / "m.tflite", open_batch=open_batch)
    message = refusal("m.tflite", for_phones=for_phones, scenarios=["cpu_1thread"])
    assert "'Convolution2DTransposeBias'" in message
    assert "--scenario xnnpack_1thread" in message


def test_by_default_a_tflite_model_is_measured_as_an_app_runs_it(project, plan):
    models.tflite_model(project / "m.tflite")
    tflite_graphs.gather(project / "gather.tflite", "STRING")
    words = '[[models]]\nfile = "gather.tflite"\n'
    words += 'inputs.x.values = ["a", "b", "c", "d"]\ninputs.indices.values = [3, 0, 1]\n'
    usual = cells(plan("m.tflite", toml=QUICK))["xnnpack_1thread"]
    assert (usual.status, usual.backend.observed) == ("ok", "xnnpack")
    plain = cells(plan(toml=words + QUICK))["xnnpack_1thread"]
    assert (plain.status, plain.backend.requested, plain.backend.observed) == ("ok", "cpu", "cpu")
    assert cells(plan(scenarios=["xnnpack_1thread"]))["xnnpack_1thread"].status == "unsupported"


def test_beside_other_scenarios_the_plain_cpu_is_left_out_with_the_reason(project, plan):
    upsampler(project / "m.tflite")
    made = plan("m.tflite", scenarios=["cpu_1thread", "xnnpack_1thread", "gpu_default"])
    assert [case.scenario.name for case in made.bundle.plan.cases] == ["xnnpack_1thread", "gpu_default"]
    (left_out,) = made.planned.unsupported
    assert left_out.scenario == "cpu_1thread"
    assert "'Convolution2DTransposeBias'" in left_out.reason


def test_without_the_pre_flight_the_phones_cpu_may_still_try_it(project, plan):
    upsampler(project / "m.tflite")
    assert (
        plan(toml='[[models]]\nfile = "m.tflite"\npreflight = false', scenarios=["cpu_1thread"])
        .bundle.plan.cases[0]
        .scenario.backend
        == "cpu"
    )


def test_an_operator_that_xnnpack_lacks_too_is_refused_by_name(project, refusal):
    upsampler(project / "m.tflite", operator="Frobnicate")
    message = refusal("m.tflite", scenarios=["xnnpack_1thread"])
    assert "does not know the operator 'Frobnicate'" in message
    assert "xnnpack" not in message


def test_init_writes_a_scenario_that_can_run_it(project, plan):
    upsampler(project / "m.tflite")
    write_config(
        project, [project / "m.tflite"], farm="host", source=None, shape_flags=[], force=False, progress=Said()
    )
    assert [case.scenario.name for case in plan().bundle.plan.cases] == ["xnnpack_1thread"]


@pytest.mark.parametrize(
    ("backend", "key", "reason"),
    [
        ("cpu", "session.set_denormal_as_zero", "do not apply to the cpu back end"),
        ("nnapi", "use_nchw", "do not apply to the nnapi back end"),
        ("xnnpack", "session.set_denormal_as_zero", "is an option of the session"),
    ],
)
def test_provider_options_that_would_be_dropped_are_refused(project, plan, backend, key, reason):
    models.onnx_model(project / "m.onnx")
    scenario = f'[scenarios.app]\nbackend = "{backend}"\nprovider_options = {{ "{key}" = 1 }}'
    planned = plan("m.onnx", toml=scenario, scenarios=["app"]).planned
    assert not planned.bundles and reason in planned.unsupported[0].reason
