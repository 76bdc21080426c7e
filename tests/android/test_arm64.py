"""The arm64 libraries, under emulation. CI runs LiteRT; `tests/run --long -m android` runs the others too."""

import pytest

from tests.support import models, needs
from tests.support.android import bench
from tests.support.phone.robolectric import RealPhone

pytestmark = pytest.mark.android
ONCE = {"num_runs": 1, "warmup_runs": 0}


@pytest.mark.parametrize(
    "runtime", ["litert", pytest.param("tflite", marks=pytest.mark.long), pytest.param("onnx", marks=pytest.mark.long)]
)
def test_a_sound_model_gives_the_hosts_outputs_and_a_wrong_one_does_not(tmp_path, runtime):
    needs.modules("ai_edge_litert")
    make, suffix = (models.onnx_model, "onnx") if runtime == "onnx" else (models.tflite_model, "tflite")
    make(tmp_path / f"net.{suffix}")
    net = {"file": f"net.{suffix}", "runtime": runtime, "timing": ONCE}
    scenarios = ["cpu_1thread"] if runtime == "onnx" else ["cpu_1thread", "xnnpack_1thread"]
    tables = [net | {"scenarios": scenarios}, net | {"name": "wrong", "outputs": {"y": {"values": [9.0] * 16}}}]
    executed = bench.execute(bench.plan(tmp_path, tables), RealPhone(abi="arm64-v8a"))

    assert executed.records.start.device.abi == "arm64-v8a"
    for scenario in scenarios:
        cell = executed.measured("net", scenario)
        assert (cell.accuracy.passed, cell.accuracy.reference) == (True, "host")
        assert cell.backend.observed == scenario.partition("_")[0]
    assert not executed.measured("wrong").accuracy.passed
