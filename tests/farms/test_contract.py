"""What a user gets from every phone farm alike: real signed APKs, checked by apksigner and really executed."""

import json
import os
import shutil

import pytest

from dgcloud.errors import InfrastructureError
from dgcloud.farms.port import Refused
from tests.support import needs
from tests.support.farms.project import Project, with_real_apks
from tests.support.models import onnx_model
from tests.support.phone.choice import art_or_robolectric
from tests.support.phone.replay import ReplayPhone
from tests.support.phone.robolectric import RealPhone
from tests.support.phone.scripted import ScriptedPhone
from tests.support.rehearsal.adbd import wait_until
from tests.support.rehearsal.clouds import CLOUDS, PHONE_FARMS
from tests.support.rehearsal.server import Response


@pytest.fixture(params=PHONE_FARMS)
def farm_name(request):
    return request.param


@pytest.fixture
def open_project(farm_name, project, open_rehearsal):
    """A scripted phone gets zips without code; any other gets the product's own APKs."""

    def open_one(phone, **options):
        is_real = not isinstance(phone, ScriptedPhone)
        if is_real:
            needs.programs("java", "javac", "gradle", "gcc", "apksigner")
            options |= with_real_apks()
        farm = open_rehearsal(farm_name, phone, verify=is_real)
        return Project(project, farm, onnx_model(project / "model.onnx"), environ=os.environ, **options)

    return open_one


def statuses(ending):
    return [result.status for result in ending.results.results]


@pytest.mark.android
def test_submit_measures_on_two_devices_and_their_outputs_equal_pythons(open_project, cli):
    project = open_project(ReplayPhone(RealPhone()), models=3)
    farm = project.rehearsal
    done = cli("submit", "--devices", "pixel-set", "--json", "--verbose")
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)["results"]
    assert {(result["model"], result["device"]) for result in results} == {
        (model, device) for model in ("m0", "m1", "m2") for device in farm.device_ids()
    }
    for result in results:
        assert result["status"] == "ok"
        assert result["latency_ms"]["count"] >= 20
        assert result["latency_ms"]["median"] > 0
        assert result["accuracy"]["passed"]
        assert result["accuracy"]["max_abs_error"] < 1e-5
    assert len(farm.executions) == 2
    assert not project.leaks(done.stdout, done.stderr)

    uploads = len(farm.uploads)
    assert project.submit().code == 0
    assert len(farm.uploads) == uploads or farm.farm == "adb"


@pytest.mark.android
def test_a_process_killed_in_one_model_costs_only_that_model(open_project, farm_name):
    project = open_project(ReplayPhone(art_or_robolectric(kill_in_case=1)), models=3, devices=1)
    ending = project.submit()
    assert ending.code == 4, ending.text
    # A game loop takes no arguments, so it cannot be told to begin after the case that crashed.
    assert statuses(ending) == ["ok", "failed", "missing" if farm_name == "game-loop" else "ok"]


def test_ten_models_on_eight_devices_are_eight_executions(open_project):
    project = open_project(ScriptedPhone(), models=10, devices=8)
    ending = project.submit()
    assert (ending.code, statuses(ending)) == (0, ["ok"] * 80)
    assert len(project.rehearsal.executions) == 8


@pytest.mark.parametrize("flaw", [{"empty_log": True}, {"lose_chunk": True}, {"foreign_run": "another-run-j1"}])
def test_a_green_farm_with_a_bad_log_exits_4_and_keeps_the_other_device(open_project, flaw):
    project = open_project(ScriptedPhone(**flaw, faulty_devices=["Pixel 9"]))
    ending = project.submit()
    assert ending.code == 4, ending.text
    measured = [result.device for result in ending.results.results if result.status == "ok"]
    assert measured == project.rehearsal.device_ids()[:1]
    assert len(project.rehearsal.executions) == 2


def test_a_detached_run_is_finished_by_a_later_process(open_project):
    project = open_project(ScriptedPhone())
    assert project.submit(detach=True).code == 0
    wait_until(lambda: project.status().state == "ready_to_collect")
    ending = project.resume()
    assert (ending.code, statuses(ending)) == (0, ["ok", "ok"])
    assert len(project.rehearsal.executions) == 2


def test_a_cancelled_run_stops_on_the_farm_and_never_passes(open_project, farm_name):
    project = open_project(ScriptedPhone(empty_log=True))
    project.rehearsal.stuck = True
    project.submit(detach=True)
    assert project.cancel().state == "cancelled"
    assert farm_name == "adb" or [job.cancelled for job in project.rehearsal.jobs] == [True]
    assert project.resume().code in (3, 4)
    assert len(project.rehearsal.jobs) <= 1


@pytest.mark.parametrize("farm_name", CLOUDS)
class TestCloudFarms:
    def test_an_infrastructure_error_earns_a_follow_up_on_that_device_alone(self, open_project):
        project = open_project(ScriptedPhone())
        project.rehearsal.broken["Pixel 9"] = 1
        ending = project.submit()
        assert (ending.code, statuses(ending)) == (0, ["ok", "ok"]), ending.text
        assert [attempt.model.name for attempt in project.rehearsal.executions] == ["Pixel 8", "Pixel 9", "Pixel 9"]

    def test_a_job_that_stays_queued_is_cancelled_and_exits_3(self, open_project):
        project = open_project(ScriptedPhone(), tables="[deadlines]\nqueue_secs = 20\n")
        project.rehearsal.stuck = True
        ending = project.submit()
        assert ending.code == 3, ending.text
        assert [job.cancelled for job in project.rehearsal.jobs] == [True]

    def test_late_logs_are_waited_for(self, open_project):
        project = open_project(ScriptedPhone())
        project.rehearsal.late_logs = 2
        assert project.submit().code == 0

    def test_logs_that_never_come_exit_4_and_can_be_fetched_later_without_paying_again(self, open_project):
        project = open_project(ScriptedPhone(), tables="[deadlines]\nlogs_secs = 5\n")
        project.rehearsal.late_logs = 1000
        assert project.submit().code == 4
        project.rehearsal.late_logs = 0
        assert project.resume().code == 0
        assert len(project.rehearsal.jobs) == 1


@pytest.mark.parametrize("farm_name", ["firebase", "device-run", "browserstack", "aws"])
def test_a_restored_copy_of_a_detached_run_does_not_pay_for_its_confirming_jobs_again(open_project, farm_name):
    project = open_project(ScriptedPhone(lambda device, model, side: 10 if side == "candidate" else 5), devices=1)
    onnx_model(project.folder / "old.onnx", seed=1)
    config = project.folder / "dgcloud.toml"
    config.write_text(config.read_text().replace("name = 'm0'", "name = 'm0'\nbaseline = 'old.onnx'"))
    assert project.submit(gate=True, detach=True).code == 0
    shutil.copytree(project.store.root, project.folder / "saved")
    assert (project.resume().code, len(project.rehearsal.jobs)) == (1, 3)
    shutil.rmtree(project.store.root)
    (project.folder / "saved").rename(project.store.root)
    assert (project.resume().code, len(project.rehearsal.jobs)) == (1, 3)


@pytest.mark.parametrize(
    ("farm_name", "route"),
    [("firebase", "list_objects"), ("browserstack", "list_builds"), ("browserstack", "state"), ("aws", "list_builds")],
)
def test_a_job_that_another_copy_may_have_started_waits_until_it_can_be_looked_for(open_bench, farm_name, route):
    bench = open_bench(farm_name)
    bench.run()
    bench.clock.sleep(24 * 3600)
    getattr(bench.rehearsal, "request_ids", {}).clear()
    bench.change_job(may_exist=True)
    bench.ticket.clear()
    bench.answer(route, Response(503), forever=True)
    with pytest.raises(InfrastructureError) as raised:
        bench.start()
    assert not isinstance(raised.value, Refused)
    bench.mend()
    bench.start()
    assert len(bench.rehearsal.jobs) == 1
