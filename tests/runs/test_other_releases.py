"""A run whose plan has another format is collected, judged or cancelled, and starts no further job."""

import json
import shutil

import pytest

from dgcloud.errors import ExitCode, InfrastructureError
from dgcloud.schema.exit_codes import exit_code
from tests.runs.test_cancelling import TWO_SETS, raising

REMEDY = "another release of dgcloud planned this run. Submit it again to measure the rest."


def upgrade(bench):
    """Gives the run's plan another format."""
    (path,) = bench.folder.glob(".dgcloud/runs/*/journal.json")
    journal = json.loads(path.read_bytes())
    journal["plans"]["onnx"]["format"] -= 1
    path.write_text(json.dumps(journal))


def lose_a_start(bench, devices=("set",)):
    bench.farm.start_errors = [InfrastructureError("The reply was lost.")]
    with pytest.raises(InfrastructureError):
        bench.submit(devices, detach=True)


def test_a_lost_device_gets_no_follow_up_and_the_others_are_collected(bench):
    bench.farm.outcomes = {(1, "p2"): "infrastructure"}
    bench.submit(detach=True)
    upgrade(bench)
    results = bench.resume()
    assert [result.status for result in results.results] == ["ok", "missing"]
    assert f"Did not start a follow-up of job j1: {REMEDY}" in results.warnings
    assert len(bench.farm.jobs) == 1


def test_a_start_in_doubt_is_cancelled_and_a_planned_job_is_neither_packed_nor_started(bench):
    bench.configure(tables=TWO_SETS)
    lose_a_start(bench, ["set", "more"])
    upgrade(bench)
    shutil.rmtree(bench.folder / "apks")
    bench.services.packager.orders.clear()
    results = bench.resume()
    assert results.warnings == [
        f"Gave up job j1, whose start was cut short: {REMEDY}",
        f"Did not start job j2: {REMEDY}",
    ]
    assert exit_code(results) == ExitCode.INCOMPLETE
    assert bench.farm.cancelled == [job.token for job in bench.farm.jobs.values()] == [f"{results.run_id}-j1"]
    assert bench.services.packager.orders == []
    assert bench.status().state == "finished"


@pytest.mark.parametrize("command", ["resume", "cancel"])
def test_a_start_in_doubt_stays_in_sight_until_the_farm_has_stopped_it(bench, command):
    lose_a_start(bench)
    upgrade(bench)
    bench.farm.cancel = raising(InfrastructureError("503"))
    bench.services.progress.lines.clear()
    assert exit_code(bench.resume()) == ExitCode.INFRASTRUCTURE
    assert "j1 on firebase may still be running" in bench.services.progress
    assert bench.status().state == "in_progress"

    del bench.farm.cancel
    getattr(bench, command)()
    assert len(bench.farm.cancelled) == len(bench.farm.jobs) == 1
