from types import SimpleNamespace
from typing import get_args

import numpy as np
import onnxruntime
import pytest

from dgcloud.schema.stored_tensors import DType
from dgcloud.schema.tensors import numpy_dtype
from tests.support.host.plans import X
from tests.support.models import onnx_graph, onnx_identity, onnx_model


@pytest.mark.parametrize("dtype", get_args(DType))
def test_every_type_goes_in_and_comes_out(plans, tmp_path, dtype):
    value = (
        np.array([["a", "", "é", "b"]], object) if dtype == "string" else np.array([[0, 1, 2, 3]], numpy_dtype(dtype))
    )
    path = onnx_identity(tmp_path / "m.onnx", dtype)
    assert plans.measure(plans.workload(path, {"x": value}, {"y": value})).accuracy.passed
    assert not plans.measure(plans.workload(path, {"x": value}, {"y": value[:, ::-1]})).accuracy.passed


def test_external_data_is_found_in_a_subfolder(plans, tmp_path):
    path = onnx_model(tmp_path / "m.onnx", external="weights/all.bin")
    wanted = onnxruntime.InferenceSession(path).run(None, {"x": X})[0]
    assert plans.measure(plans.workload(path, expected={"y": wanted}, companions=["weights/all.bin"])).accuracy.passed


@pytest.mark.parametrize("mmap", [False, True])
def test_an_ort_file_is_told_by_its_content(plans, model, tmp_path, mmap):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "m.ort")
    wanted = onnxruntime.InferenceSession(model, options).run(None, {"x": X})[0]
    cell = plans.measure(
        plans.workload(tmp_path / "m.ort", expected={"y": wanted}, mmap=mmap), timing={"compile_runs": 2}
    )
    assert cell.accuracy.passed
    assert (len(cell.compilation.without_cache_ns), cell.compilation.save_to_cache_ns) == (2, [])


def test_compilation_is_timed_three_ways(plans, model):
    compilation = plans.measure(plans.workload(model), timing={"compile_runs": 2}).compilation
    assert len(compilation.without_cache_ns) == len(compilation.save_to_cache_ns) == len(compilation.from_cache_ns) == 2
    assert compilation.cache_size_bytes > 2 * 16 * 16 * 4


def test_a_profile_counts_ten_runs_of_each_operator(plans, model):
    profile = plans.measure(plans.workload(model), profile=True).profile
    assert (
        sorted((operator.op_type, operator.count) for operator in profile) == [("MatMul", 10)] * 2 + [("Tanh", 10)] * 2
    )
    assert [operator.total_ns for operator in profile] == sorted((op.total_ns for op in profile), reverse=True)


@pytest.mark.parametrize("backend", ["gpu", "nnapi", "npu", "hexagon", "qnn", "xnnpack"])
def test_a_back_end_that_is_absent_gives_no_time(plans, model, monkeypatch, backend):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    cell = plans.measure(plans.workload(model), scenario={"backend": backend})
    assert (cell.status, cell.calls, cell.backend.requested) == ("unsupported", None, backend)
    assert f"no {backend} back end on this computer" in cell.error


@pytest.fixture
def listed_xnnpack(monkeypatch):
    """A build that lists the provider, which then takes nothing."""
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["XnnpackExecutionProvider"])
    create = onnxruntime.InferenceSession.__init__
    monkeypatch.setattr(
        onnxruntime.InferenceSession,
        "__init__",
        lambda *arguments, **options: create(*arguments, providers=["CPUExecutionProvider"]),
    )


def test_a_provider_that_takes_no_node_gives_no_time(plans, model, listed_xnnpack):
    cell = plans.measure(plans.workload(model), scenario={"backend": "xnnpack"})
    assert (cell.status, cell.calls) == ("unsupported", None)
    assert (cell.backend.observed, cell.backend.delegated_nodes, cell.backend.total_nodes) == ("cpu", 0, 4)


def test_partial_delegation_is_counted_and_can_be_refused(plans, model, listed_xnnpack, monkeypatch):
    subgraphs = [
        SimpleNamespace(ep_name="XnnpackExecutionProvider", get_nodes=lambda: "abc"),
        SimpleNamespace(ep_name="CPUExecutionProvider", get_nodes=lambda: "d"),
    ]
    monkeypatch.setattr(onnxruntime.InferenceSession, "get_provider_graph_assignment_info", lambda self: subgraphs)
    backend = plans.measure(plans.workload(model), scenario={"backend": "xnnpack"}).backend
    assert (backend.observed, backend.delegated_nodes, backend.total_nodes) == ("xnnpack", 3, 4)
    strict = plans.measure(plans.workload(model), scenario={"backend": "xnnpack", "require_full_delegation": True})
    assert (strict.status, strict.calls) == ("failed", None)
    assert "took 3 of 4 nodes" in strict.error


def test_a_failed_inference_is_told_without_cpp_paths(plans, tmp_path):
    path = onnx_graph(
        tmp_path / "m.onnx",
        [("Reshape", ["x", "shape"], ["y"])],
        {"x": ("float32", [1, 16]), "shape": ("int64", [1])},
        {"y": ("float32", ["n"])},
    )
    cell = plans.measure(plans.workload(path, {"x": X, "shape": np.array([9])}))
    assert (cell.status, cell.calls) == ("failed", None)
    assert "Reshape node" in cell.error
    assert "cannot be reshaped" in cell.error
    assert "onnxruntime::" not in cell.error
