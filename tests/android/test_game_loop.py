"""The harness as a Test Lab game-loop app."""

import pytest

from tests.support import models
from tests.support.android import bench
from tests.support.phone.choice import art_or_robolectric
from tests.support.phone.robolectric import RealPhone

pytestmark = pytest.mark.android


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loop")
    tables = [{"file": models.onnx_model(folder / "net.onnx").name, "scenarios": ["cpu_1thread", "cpu_2threads"]}]
    return bench.package(bench.plan(folder, tables), game_loop=True).app


def test_a_loop_runs_its_own_scenario_into_the_result_file(app, tmp_path):
    output = RealPhone().game_loop(app.path, 2)
    records = bench.read_records(output.records_file, tmp_path)
    (cell,) = records.cells.values()
    assert not output.crashed
    assert (records.start.harness, records.run) == ("game-loop", "-")
    assert (cell.scenario, cell.status, cell.accuracy.passed) == ("cpu_2threads", "ok", True)
    assert cell.surroundings.foreground
    assert bench.read_records(output.logcat("testlab"), tmp_path).cells == records.cells


def test_a_loop_with_no_cases_still_starts_and_ends(app, tmp_path):
    records = bench.read_records(art_or_robolectric().game_loop(app.path, 64).records_file, tmp_path)
    assert (records.start.cases, records.cells) == ([], {})
