import sys

import numpy as np
import pytest

from dgcloud.host.errors import ModelError
from dgcloud.host.execution import execute, parse_cases
from dgcloud.host.process.probe import Probe
from dgcloud.host.process.python import death
from tests.support.host.plans import X
from tests.support.models import onnx_graph, onnx_model

# Python runs this at start-up in every child. Only a broken native library would otherwise do these things.
UNRULY_RUNTIME = """
import ctypes, os, onnxruntime
print("a greeting from site", end="", flush=True)
run = onnxruntime.InferenceSession.run
def unruly(session, names, feeds):
    os.write(1, b"noise on stdout\\n")
    if "fatal" in feeds:
        ctypes.string_at(0)
    return run(session, names, feeds)
onnxruntime.InferenceSession.run = unruly
"""


@pytest.fixture
def fatal(plans, tmp_path, monkeypatch):
    """A workload that crashes the runtime."""
    if sys.platform == "win32":
        pytest.skip("ctypes catches access violations on Windows")
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(UNRULY_RUNTIME)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    tensor = ("float32", [1, 16])
    path = onnx_graph(tmp_path / "fatal.onnx", [("Neg", ["fatal"], ["y"])], {"fatal": tensor}, {"y": tensor})
    return plans.workload(path, {"fatal": X})


def test_a_native_crash_is_named_and_loses_no_other_case(plans, model, fatal):
    records = list(execute(plans.bundle(fatal, plans.workload(model))))
    assert [record.type for record in records] == ["start", "begin", "cell", "begin", "cell", "end"]
    assert (records[2].status, records[4].status) == ("failed", "ok")
    assert records[2].error == "The runtime crashed with SIGSEGV. Its last output was: noise on stdout"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_a_process_with_other_threads_is_not_forked_and_its_peak_is_the_same(plans, tmp_path, monkeypatch):
    bundle = plans.bundle(
        plans.workload(onnx_model(tmp_path / "wide.onnx", width=1024), {"x": np.ones((1, 1024), "f4")})
    )
    _, _, forked, _ = execute(bundle)
    (tmp_path / "sitecustomize.py").write_text(
        "import os, threading\n"
        "threading.Thread(target=threading.Event().wait, daemon=True).start()\n"
        "os.fork = os.abort\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    _, _, fresh, _ = execute(bundle)
    assert fresh.memory.method == forked.memory.method == "own process"
    assert 8e6 < fresh.memory.peak_bytes == pytest.approx(forked.memory.peak_bytes, abs=1e6)


def test_the_probe_outlives_a_crash(plans, model, fatal):
    with Probe(["onnx"]) as probe:
        with pytest.raises(ModelError, match="SIGSEGV"):
            probe.try_workload("onnx", fatal, plans.blobs)
        assert probe.describe("onnx", model, None).inputs[0].name == "x"


def test_the_working_folders_modules_are_not_imported(plans, model, project):
    for name in ("numpy", "onnxruntime", "dgcloud", "queue"):
        (project / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    start, _, cell, _ = execute(plans.bundle(plans.workload(model)))
    assert (start.harness, start.harness_version, cell.status) == ("host", "1", "ok")
    assert start.runtime_version


def test_a_runtime_that_cannot_be_imported_fails_its_cells_with_advice(plans, model, tmp_path, monkeypatch):
    (tmp_path / "onnxruntime.py").write_text("raise ImportError('libfoo.so is missing')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    _, _, cell, _ = execute(plans.bundle(plans.workload(model)))
    assert cell.status == "failed"
    assert "libfoo.so is missing" in cell.error
    assert "pip install onnxruntime" in cell.error


def test_case_ranges_are_read_as_the_harness_reads_them():
    assert parse_cases("0-3_7_10-11") == [0, 1, 2, 3, 7, 10, 11]


@pytest.mark.parametrize(("code", "words"), [(3, "status 3"), (0xC0000005, "0xC0000005"), (-99, "signal 99")])
def test_any_death_has_words(code, words):
    assert words in death(code)
