"""What no phone's Java could hold is refused while the plan is made."""

import pytest

from dgcloud.errors import UsageError
from dgcloud.suite.models import java_limits
from tests.support import models, needs
from tests.support.android import bench, large


def test_an_output_over_2_gib_is_refused_by_its_stated_shape(tmp_path):
    ends = {"x": ("float32", [1, 30_000]), "z": ("float32", [20_000, 1])}, {"y": ("float32", [20_000, 30_000])}
    models.onnx_graph(tmp_path / "outer.onnx", [("Mul", ["x", "z"], ["y"])], *ends)
    with pytest.raises(UsageError, match=r"outer\.onnx: the output 'y' is 2,289 MiB"):
        bench.plan(tmp_path, [{"file": "outer.onnx"}])


def test_a_tflite_file_too_large_for_a_buffer_must_be_mapped(tmp_path, monkeypatch):
    needs.modules("ai_edge_litert")
    monkeypatch.setattr(java_limits, "MAX_BUFFER_BYTES", 50_000)
    table = large.large_tflite(tmp_path, "table", 60_000)
    with pytest.raises(UsageError, match="at most 2 GiB of a TFLite file"):
        bench.plan(tmp_path, [table])
    assert bench.plan(tmp_path, [table | {"mmap": True}]).plan.cases


def test_only_literts_accelerators_need_their_tensors_to_fit_the_heap(tmp_path, monkeypatch):
    needs.modules("ai_edge_litert")
    monkeypatch.setattr(java_limits, "LARGEST_HEAP_BYTES", 100)
    table = {"file": models.tflite_model(tmp_path / "net.tflite").name, "runtime": "litert"}
    with pytest.raises(UsageError, match=r"under gpu_default, LiteRT passes .* through the Java heap"):
        bench.plan(tmp_path, [table | {"scenarios": ["cpu_1thread", "gpu_default"]}])
    assert bench.plan(tmp_path, [table]).plan.cases
    assert bench.plan(tmp_path, [table | {"runtime": "tflite", "scenarios": ["gpu_default"]}]).plan.cases


def test_no_job_is_planned_for_an_input_that_java_cannot_pass(project, plan):
    models.onnx_identity(project / "wide.onnx", "uint16", [2])
    models.onnx_identity(project / "plain.onnx", "int16", [2])
    alone = plan("wide.onnx").planned
    assert not alone.bundles and "'x' is uint16" in alone.unsupported[0].reason
    assert [case.model for case in plan("wide.onnx", "plain.onnx").bundle.plan.cases] == ["plain"]
    assert plan("wide.onnx", for_phones=False).bundle.plan.cases
