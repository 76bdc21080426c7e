"""Each peak is its own case's, in a process that starts as a release app's does: not dumpable."""

import numpy as np
import pytest

from dgcloud.logs.cells import to_result
from tests.support import models
from tests.support.android import bench, checks
from tests.support.phone.choice import art_or_robolectric

pytestmark = pytest.mark.android
MIB = 1 << 20


def transient(path, size_mib):
    """A model that needs this much memory only while it loads, to hold two copies of a constant."""
    nodes = [
        ("ConstantOfShape", ["size"], ["large"]),
        ("ReduceMax", ["large"], ["small"]),
        ("Add", ["x", "small"], ["y"]),
    ]
    tensor = ("float32", [1])
    return models.onnx_graph(path, nodes, {"x": tensor}, {"y": tensor}, {"size": np.int64([size_mib * MIB // 8])})


def measured(folder, sizes_mib, phone):
    tables = [{"file": transient(folder / f"m{size}.onnx", size).name} for size in sizes_mib]
    executed = bench.execute(bench.plan(folder, tables), phone)
    return [to_result(executed.measured(f"m{size}"), executed.records.start, "phone") for size in sizes_mib]


def test_a_transient_is_seen_whatever_came_before_it(tmp_path):
    results = measured(tmp_path, [300, 100, 200], art_or_robolectric())
    assert [result.memory.peak_bytes / MIB for result in results] == pytest.approx([300, 100, 200], rel=0.1)
    assert not any("peak_not_reset" in result.flags for result in results)


def test_where_the_peak_cannot_be_reset_the_result_says_so(tmp_path):
    _, later = measured(tmp_path, [300, 100], art_or_robolectric(refuses_prctl=True))
    assert later.memory.peak_bytes / MIB < 50
    assert "peak_not_reset" in later.flags


def test_the_garbage_of_many_inferences_is_in_no_peak(tmp_path):
    checks.needs_art()
    models.onnx_model(tmp_path / "net.onnx")
    runs = {"first": 50, "few": 50, "many": 25_000}  # The first also pays for the runtime's code.
    tables = [{"name": name, "file": "net.onnx", "timing": {"num_runs": runs[name]}} for name in runs]
    executed = bench.execute(bench.plan(tmp_path, tables))
    few, many = (executed.measured(name).memory for name in ("few", "many"))
    assert many.peak_bytes == pytest.approx(few.peak_bytes, abs=1e6)
    assert many.method == "first_inferences"
