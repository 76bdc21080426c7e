"""What needs Android's framework, and so runs under Robolectric: the APK's own test runner, and its activity."""

import pytest

from tests.support import models
from tests.support.android import bench
from tests.support.phone.robolectric import RealPhone

pytestmark = pytest.mark.android


@pytest.fixture(scope="module")
def executed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("framework")
    models.onnx_model(folder / "net.onnx")
    tables = [{"name": name, "file": "net.onnx", "timing": {"num_runs": 5000}} for name in ("left-out", "net")]
    return bench.execute(bench.plan(folder, tables), RealPhone(), cases="1", run="job7")


def test_the_runner_passes_its_arguments_and_the_activity_is_in_front(executed):
    assert (executed.records.run, list(executed.records.cells)) == ("job7", [1])
    assert executed.measured("net").surroundings.foreground


def test_the_device_is_described_as_android_15_describes_it(executed):
    device = executed.records.start.device
    assert (device.sdk, device.debuggable, device.ram_bytes) == (35, False, 7_940_000_000)


def test_the_runners_status_carries_a_record_of_several_parts(executed, tmp_path):
    assert " 2/" in executed.output.records_file
    assert bench.read_records(executed.output.instrumentation, tmp_path).cells == executed.records.cells
