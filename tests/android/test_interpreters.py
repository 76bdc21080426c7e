"""LiteRT and TFLite, with their Android libraries, on a machine that has no accelerator."""

from functools import cache

import numpy as np
import pytest

from tests.support import models, needs
from tests.support.android import bench, checks
from tests.support.phone.choice import art_or_robolectric

pytestmark = pytest.mark.android

both = pytest.mark.parametrize("runtime", ["litert", "tflite"])
TYPES = ["FLOAT32", "INT8", "INT16", "INT32", "INT64", "UINT8", "BOOL", "STRING"]
ACCELERATORS = {"litert": ["gpu_default", "gpu_fp16", "npu"], "tflite": ["gpu_default", "gpu_fp16", "nnapi"]}


def suite(folder, runtime):
    from ai_edge_litert.interpreter import Interpreter

    from tests.support.android import tflite_graphs

    x = np.linspace(-1, 1, 16, dtype=np.float32).reshape(1, 16)
    path = models.tflite_model(folder / "net.tflite", layers=3, signature="serve")
    expected = Interpreter(str(path)).get_signature_runner()(input=x)["output"]
    net = {"file": path.name, "inputs": {"x": {"values": x.tolist()}}}
    signed = {"file": tflite_graphs.two_signatures(folder / "signed.tflite").name}
    signed["inputs"] = {"a": {"values": [[1, 2], [3, 4]]}, "b": {"values": [[10, 20], [30, 40]]}}
    partly = {"file": tflite_graphs.partly_delegable(folder / "partly.tflite").name}
    tables = [
        net
        | {"scenarios": ["cpu_1thread", "cpu_4threads", "xnnpack_1thread", "xnnpack_2threads", *ACCELERATORS[runtime]]},
        *bench.golden_tables(folder, net, "y", expected),
        net | {"name": "mapped", "mmap": True, "timing": {"compile_runs": 2}},
        signed | {"name": "minus", "signature": "minus", "outputs": {"result": {"values": [[9, 18], [27, 36]]}}},
        signed | {"name": "times", "signature": "times", "outputs": {"result": {"values": [[10, 40], [90, 160]]}}},
        partly | {"inputs": {"indices": {"range": [0, 3]}}, "scenarios": ["xnnpack_1thread", "whole"]},
    ]
    if runtime == "litert":
        compiled = tflite_graphs.custom_operator(folder / "compiled.tflite", "DISPATCH_OP")
        inputs = {"x": {"shape": [1, 4], "dtype": "float32"}}
        tables.append({"file": compiled.name, "preflight": False, "inputs": inputs, "scenarios": ["burst"]})
    for kind in TYPES:
        inputs = {"indices": {"values": [3, 0, 1]}} | (
            {"x": {"values": ["a", "", "c", "dé"]}} if kind == "STRING" else {}
        )
        tables.append({"file": tflite_graphs.gather(folder / f"{kind}.tflite", kind).name, "inputs": inputs})
    scenarios = {"whole": {"backend": "xnnpack", "require_full_delegation": True}}
    scenarios["burst"] = {"backend": "npu", "qualcomm_power_mode": "burst"}
    return bench.plan(folder, [table | {"runtime": runtime} for table in tables], scenarios=scenarios)


@pytest.fixture(scope="module")
def executed(tmp_path_factory):
    needs.modules("ai_edge_litert")

    @cache
    def execute(runtime):
        # After a failed inference LiteRT itself calls JNI with an exception pending. A release app survives that.
        phone = art_or_robolectric(checks_jni=runtime != "litert")
        return bench.execute(suite(tmp_path_factory.mktemp(runtime), runtime), phone)

    return execute


@both
def test_golden_outputs(executed, runtime):
    checks.golden_passes_and_changed_fails(executed(runtime))


@both
@pytest.mark.parametrize("model", ["mapped", "minus", "times", *TYPES])
def test_signatures_open_shapes_and_every_type_give_the_right_outputs(executed, runtime, model):
    accuracy = executed(runtime).measured(model).accuracy
    assert accuracy.passed and accuracy.reference, accuracy.problem


@both
def test_the_default_is_xnnpack_and_is_measured_even_where_that_takes_no_node(executed, runtime):
    assert executed(runtime).measured("mapped").backend.observed == "xnnpack"
    assert executed(runtime).logged_cell("STRING", "xnnpack_1thread").status == "ok"


@both
def test_cpu_scenarios_refuse_xnnpack(executed, runtime):
    assert executed(runtime).measured("net", "cpu_4threads").backend.observed == "cpu"
    assert "Replacing" not in executed(runtime).log_of("net", "cpu_4threads")


@both
def test_xnnpack_is_proved_at_every_load_though_created_only_once(executed, runtime):
    for scenario in ("xnnpack_1thread", "xnnpack_2threads"):
        backend = executed(runtime).measured("net", scenario).backend
        assert (backend.observed, backend.delegated_nodes, backend.total_nodes) == ("xnnpack", 3, 3)
        assert "Replacing 3 out of 3" in executed(runtime).log_of("net", scenario)
    assert "Created" in executed(runtime).log_of("net", "xnnpack_1thread")
    assert "Created" not in executed(runtime).log_of("net", "xnnpack_2threads")


@both
def test_partial_delegation_is_counted_from_the_log_and_fails_where_it_must_be_whole(executed, runtime):
    backend = executed(runtime).logged_cell("partly", "xnnpack_1thread").backend
    assert (backend.observed, backend.delegated_nodes, backend.total_nodes) == ("xnnpack", 2, 3)
    whole = executed(runtime).cell("partly", "whole")
    assert (whole.status, whole.calls) == ("failed", None)
    assert "require_full_delegation" in whole.error


@pytest.mark.parametrize(("runtime", "scenario"), [("tflite", "nnapi"), ("litert", "npu")])
def test_a_silent_fall_back_to_xnnpack_has_no_time(executed, runtime, scenario):
    assert "XNNPack" in executed(runtime).log_of("net", scenario)
    for cell in (executed(runtime).cell("net", scenario), executed(runtime).logged_cell("net", scenario)):
        assert (cell.status, cell.calls, cell.first_ns) == ("unsupported", None, None)
        assert (cell.backend.requested, cell.backend.observed) == (scenario, "xnnpack")
        assert "fell back to xnnpack" in cell.error


@pytest.mark.parametrize("scenario", ["gpu_default", "gpu_fp16"])
def test_tflites_gpu_delegate_claims_every_node_and_then_throws(executed, scenario):
    assert "Replacing 3 out of 3 node(s) with delegate (TfLiteGpu" in executed("tflite").log_of("net", scenario)
    cell = executed("tflite").logged_cell("net", scenario)
    assert (cell.status, cell.calls, cell.backend.observed) == ("unsupported", None, "unverified")


@pytest.mark.parametrize("scenario", ["gpu_default", "gpu_fp16"])
def test_literts_gpu_throws(executed, scenario):
    cell = executed("litert").logged_cell("net", scenario)
    assert (cell.status, cell.calls) == ("unsupported", None)
    assert "LiteRtException" in cell.error


@both
def test_a_back_end_with_no_cache_times_compilation_without_one(executed, runtime):
    compiled = executed(runtime).measured("mapped").compilation
    assert (len(compiled.without_cache_ns), compiled.from_cache_ns, compiled.cache_size_bytes) == (2, [], None)


@pytest.mark.parametrize(("runtime", "version"), [("litert", "2.3.0"), ("tflite", "2.16.1")])
def test_the_version_is_the_librarys(executed, runtime, version):
    assert executed(runtime).records.start.runtime_version == version


def test_a_model_compiled_for_an_npu_is_offered_to_the_npu_with_its_power_mode(executed):
    cell = executed("litert").cell("compiled", "burst")
    assert (cell.status, cell.work.settings["qualcomm_power_mode"]) == ("unsupported", "burst")
    assert cell.error.startswith("The npu accelerator cannot run this model here")


def test_the_process_is_told_where_qualcomms_libraries_are_and_to_send_no_telemetry(executed):
    variables = [entry.message for entry in executed("litert").output.entries if entry.tag == "setenv"]
    assert [variable.partition("=")[0] for variable in variables] == ["ORT_DISABLE_TELEMETRY", "ADSP_LIBRARY_PATH"]
