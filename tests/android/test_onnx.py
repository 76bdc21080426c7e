"""ONNX Runtime's adapter, and how an execution reports."""

import numpy as np
import onnxruntime
import pytest

from dgcloud.suite import planning
from tests.support import models
from tests.support.android import bench, checks
from tests.support.models import endless_onnx, onnx_model
from tests.support.phone.choice import art_or_robolectric

pytestmark = pytest.mark.android

TAKEN = ["float32", "float64", "float16", "bfloat16", "int8", "int16", "int32", "int64", "uint8", "bool", "string"]
UNSIGNED = ["uint16", "uint32", "uint64"]
WEIGHTS_BYTES = 4 * 4096 * 4096


@pytest.fixture(scope="module")
def executed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("onnx")
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(folder / "net.ort")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    session = onnxruntime.InferenceSession(models.onnx_model(folder / "net.onnx"), options)
    x = np.linspace(-1, 1, 16, dtype=np.float32).reshape(1, 16)
    net = {"file": "net.onnx", "inputs": {"x": {"values": x.tolist()}}}
    models.onnx_model(folder / "split.onnx", external="data/weights.bin")
    models.onnx_model(folder / "large.onnx", layers=1, width=4096)
    (folder / "cut.onnx").write_bytes((folder / "net.onnx").read_bytes().replace(b"Tanh", b"Tahn"))
    casts = [("Cast", ["x"], [name], {"to": to}) for name, to in zip(UNSIGNED, (4, 12, 13), strict=True)]
    models.onnx_graph(folder / "casts.onnx", casts, {"x": ("int64", [2])}, {name: (name, [2]) for name in UNSIGNED})
    tables = [
        {"file": "large.onnx"},
        {"file": "cut.onnx", "preflight": False, "inputs": {"x": {"shape": [1, 16], "dtype": "float32"}}},
        *bench.golden_tables(folder, net, "y", session.run(None, {"x": x})[0]),
        net | {"scenarios": ["cpu_2threads", "xnnpack_1thread", "gpu_default", "nnapi"]},
        net | {"name": "studied", "profile": True, "timing": {"compile_runs": 2, "load_runs": 4}},
        net | {"name": "future", "min_sdk": 99},
        net | {"name": "long", "timing": {"num_runs": 5000}},
        {"file": "net.ort", "name": "ort"},
        {"file": "net.ort", "name": "ort-mapped", "mmap": True},
        net | {"name": "onnx-mapped", "mmap": True},
        {"file": "split.onnx", "mmap": True},
        {"file": "casts.onnx", "inputs": {"x": {"values": [40_000, -1]}}},
        *({"file": models.onnx_identity(folder / f"{name}.onnx", name, [2, 3]).name} for name in [*TAKEN, "uint16"]),
    ]
    with pytest.MonkeyPatch.context() as patch:  # So that uint16 reaches the harness, as with a user's own library.
        patch.setattr(planning, "why_not_passable", lambda *arguments: None)
        bundle = bench.plan(folder, tables)
    return bench.execute(bundle, run="job7")


def test_golden_outputs(executed):
    checks.golden_passes_and_changed_fails(executed)


@pytest.mark.parametrize("model", ["ort", "ort-mapped", "onnx-mapped", "split", "casts", *TAKEN])
def test_every_format_and_type_gives_pythons_outputs(executed, model):
    accuracy = executed.measured(model).accuracy
    assert accuracy.passed and accuracy.reference == "host", accuracy.problem


def test_a_type_that_java_cannot_pass_is_unsupported_by_name(executed):
    cell = executed.cell("uint16")
    assert cell.status == "unsupported"
    assert "'x' is uint16" in cell.error


@pytest.mark.parametrize(
    ("scenario", "advice"),
    [
        ("xnnpack_1thread", "--use_xnnpack"),
        ("gpu_default", "--use_webgpu"),
        ("nnapi", "--use_nnapi"),
    ],
)
def test_a_provider_that_the_build_lacks_has_no_time(executed, scenario, advice):
    cell = executed.cell("net", scenario)
    assert (cell.status, cell.calls) == ("unsupported", None)
    assert f"does not offer {cell.backend.requested}" in cell.error and advice in cell.error


def test_a_model_that_does_not_load_fails_alone(executed):
    cell = executed.cell("cut")
    assert (cell.status, cell.calls) == ("failed", None)
    assert "Tahn" in cell.error
    assert executed.measured("net", "cpu_2threads").backend.observed == "cpu"


def test_a_model_for_a_newer_android_is_unsupported(executed):
    cell = executed.cell("future")
    assert cell.status == "unsupported"
    assert "99" in cell.error and str(executed.records.start.device.sdk) in cell.error


def test_memory_follows_the_model_and_not_the_one_before(executed):
    large, small = executed.measured("large").memory, executed.measured("golden").memory
    assert WEIGHTS_BYTES * 0.9 < large.loaded_bytes <= large.peak_bytes
    assert small.peak_bytes < WEIGHTS_BYTES / 2


def test_loads_compilations_and_operators_are_timed(executed):
    cell = executed.measured("studied")
    compiled = cell.compilation
    assert len(cell.load_ns) == 4
    assert len(compiled.without_cache_ns) == len(compiled.save_to_cache_ns) == len(compiled.from_cache_ns) == 2
    assert compiled.cache_size_bytes > 2 * 4 * 16 * 16
    assert {operator.count for operator in cell.profile} == {10}
    assert any("MatMul" in operator.op_type for operator in cell.profile)
    times = [operator.total_ns for operator in cell.profile]
    assert times == sorted(times, reverse=True)


def test_the_start_record_describes_the_device_and_the_library(executed):
    start = executed.records.start
    assert (start.harness, start.harness_version, start.runtime) == ("android", "1", "onnx")
    assert start.runtime_version == "1.29.0"
    assert (start.device.sdk, start.device.debuggable) == (art_or_robolectric().sdk, False)
    assert (executed.records.plan_hash, executed.records.run) == (executed.bundle.plan_hash, "job7")
    assert executed.measured("golden").surroundings.foreground


def test_logcat_and_status_each_carry_every_record(executed, tmp_path):
    assert " 2/" in executed.output.records_file
    for text in (executed.output.logcat(), executed.output.instrumentation):
        copy = bench.read_records(text, tmp_path)
        assert copy.cells == executed.records.cells
    assert len(executed.measured("long").calls.samples_ns) == 5000


def test_arguments_may_come_in_hex(executed, tmp_path):
    apks = executed.apks
    arguments = {"casesHex": b"2-3_10".hex(), "runHex": b"20261225-1-j1".hex()}
    output = art_or_robolectric().instrument(apks.app.path, apks.test.path, arguments)
    records = bench.read_records(output.records_file, tmp_path, whole=False)
    assert (records.run, list(records.cells), records.ended) == ("20261225-1-j1", [2, 3, 10], True)


def test_the_cases_argument_picks_cases_and_a_kill_keeps_the_finished_ones(executed, tmp_path):
    apks = executed.apks
    output = art_or_robolectric(kill_in_case=8).instrument(apks.app.path, apks.test.path, {"cases": "2-3_8_10"})
    records = bench.read_records(output.records_file, tmp_path, whole=False)
    assert [case.index for case in records.start.cases] == [2, 3, 8, 10]
    assert (records.run, list(records.cells), records.begun, records.ended) == ("-", [2, 3], [2, 3, 8], False)


def test_a_model_that_hangs_fails_its_case_and_ends_the_process(tmp_path):
    endless = {"file": str(endless_onnx(tmp_path / "endless.onnx")), "preflight": False, "timing": {"hang_secs": 5}}
    endless["inputs"] = {"x": {"dtype": "float32", "shape": [1, 16]}}
    apks = bench.package(bench.plan(tmp_path, [endless, {"file": str(onnx_model(tmp_path / "later.onnx"))}]))
    output = art_or_robolectric().instrument(apks.app.path, apks.test.path, {})
    records = bench.read_records(output.logcat(), tmp_path, whole=False)
    assert (records.begun, records.ended, records.cells[0].status) == ([0], False, "failed")
    assert "hangs" in records.cells[0].error
    assert "Process crashed" in output.instrumentation
