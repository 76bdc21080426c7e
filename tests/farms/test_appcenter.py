import httpx
import pytest

from dgcloud.errors import InfrastructureError, UsageError
from dgcloud.farms.appcenter.farm import AppCenter
from dgcloud.farms.appcenter.results import has_started
from dgcloud.farms.http.replies import Json
from dgcloud.farms.port import FarmContext, Refused
from dgcloud.farms.settings import DeviceSet, FarmSettings
from dgcloud.progress import Progress
from tests.support.clocks import FakeClock
from tests.support.farms.bench import text_of
from tests.support.farms.project import Project
from tests.support.models import onnx_model
from tests.support.phone.scripted import ScriptedPhone
from tests.support.rehearsal.appcenter import AppCenterRehearsal
from tests.support.rehearsal.server import Response

LOOK_UPS = {"app", "device_sets", "device_configurations", "device_selection", "summary"}


@pytest.fixture
def bench(open_bench):
    return open_bench("appcenter")


@pytest.mark.parametrize("failure", [httpx.Response(401), httpx.ConnectError("Name or service not known")])
def test_the_real_service_is_said_to_be_retired_before_trying_and_on_failure(respx_mock, failure):
    settings, environ = FarmSettings(appcenter={"app": "acme/bench"}), {"APPCENTER_ACCESS_TOKEN": "a-token"}
    farm = AppCenter(FarmContext(settings, environ, FakeClock(), Progress()))
    assert all(word in farm.traits.notice for word in ("2025-03-31", "firebase", "device-run", "browserstack", "adb"))
    respx_mock.get(host="api.appcenter.ms").mock(side_effect=[failure] * 8)
    with pytest.raises(InfrastructureError) as raised:
        farm.resolve(DeviceSet(farm="appcenter", selection="acme/pixel-set"))
    assert raised.value.remedy == farm.traits.notice


def test_another_endpoint_is_not_said_to_be_retired(bench):
    assert bench.farm.traits.notice is None


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"settings": {"app": None}}, "farms.appcenter.app is not set"),
        ({"device_set": {"selection": None}}, "neither `selection` nor `devices`"),
        ({"device_set": {"selection": "acme/Pixel Set"}}, "Did you mean 'acme/pixel-set'"),
    ],
)
def test_bad_settings_are_found_before_the_build(open_bench, options, words):
    bench = open_bench("appcenter", **options)
    with pytest.raises(UsageError, match=words):
        bench.farm.resolve(bench.device_set)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"settings": {"app": "acme/other"}}, "no app 'acme/other'"),
        ({"device_set": {"selection": "0a1b2c3d"}}, "Unknown"),
    ],
)
def test_bad_settings_that_only_the_start_reveals_are_usage_errors_too(open_bench, options, words):
    with pytest.raises(UsageError, match=words):
        open_bench("appcenter", **options).start()


def test_the_start_carries_the_set_the_series_the_locale_and_the_arguments(open_bench):
    bench = open_bench("appcenter", settings={"test_series": "main", "locale": "de_DE"})
    started = bench.start()
    assert bench.rehearsal.jobs[0].request == {
        "test_framework": "espresso",
        "device_selection": "acme/pixel-set",
        "locale": "de_DE",
        "test_series": "main",
        "test_parameters": {"test_env": f"run={bench.job.token}|cases=0-3_7"},
    }
    assert started.url.endswith(f"/orgs/acme/apps/bench/test/series/main/runs/{started.farm_job_id}")


def test_a_series_that_is_refused_as_unknown_is_created(open_bench):
    bench = open_bench("appcenter", settings={"test_series": "nightly"})
    bench.start()
    assert [job.request["test_series"] for job in bench.rehearsal.jobs] == ["nightly"]


def test_devices_may_be_listed_by_name_or_by_app_centers_own_id(open_bench):
    catalogue = open_bench("appcenter").farm.catalogue()
    bench = open_bench("appcenter", device_set={"selection": None, "devices": [catalogue[2].id, catalogue[0].ref]})
    bench.start()
    assert [(device.id, device.sdk) for device in bench.job.devices] == [
        ("Google Pixel 7 (13)", 33),
        ("Google Pixel 8 (14)", 34),
    ]
    assert [attempt.model.name for attempt in bench.rehearsal.executions] == ["Pixel 7", "Pixel 8"]


def test_only_the_file_with_a_412_inside_the_200_is_uploaded(bench):
    bench.rehearsal.keep(bench.apks.app.path.read_bytes())
    bench.start()
    assert [path.stem for path in bench.rehearsal.uploads] == [bench.apks.app.sha256, bench.apks.test.sha256]


def test_a_relative_upload_address_is_resolved_and_gets_no_token_either(bench):
    bench.answer("files", Response(200, headers={"Location": "/direct?token=a%0Ab"}), forever=True)
    bench.answer(None, Response(201), forever=True)
    bench.answer("start", Response(200, {}))
    bench.start()
    uploads = [(request.target, request.headers["X-API-Token"]) for request in bench.rehearsal.calls(None)]
    assert uploads == [("/direct?token=a%0Ab", None)] * 2


def test_without_the_files_route_the_hash_checks_own_address_is_used(bench):
    bench.rehearsal.without = {"files"}
    bench.start()
    assert len(bench.rehearsal.uploads) == 2


def test_a_repeated_upload_sends_the_whole_file_to_a_new_address(bench):
    bench.answer("upload", Response(500), Response(mishap="reset"))
    bench.start()
    assert {path.stem for path in bench.rehearsal.uploads} == {bench.apks.app.sha256, bench.apks.test.sha256}
    assert len(bench.rehearsal.calls("files")) == 4


def test_an_upload_that_keeps_failing_starts_nothing_and_its_run_is_used_later(bench):
    bench.answer("upload", Response(500), forever=True)
    with pytest.raises(InfrastructureError):
        bench.start()
    assert not bench.rehearsal.calls("start")
    bench.mend()
    bench.start()
    assert len(bench.rehearsal.calls("create")) == 1


@pytest.mark.parametrize(
    ("state", "summary", "started"),
    [
        ({"exit_code": 0}, {}, True),
        ({"message": ["Running on 2 devices (0 / 2 completed, 0 pending)"]}, {"runStatus": "created"}, True),
        ({"message": ["Validating"]}, {}, True),
        ({"message": ["Waiting for devices"]}, {}, True),
        ({}, {"stats": {"devices": 2}}, True),
        ({}, {"runStatus": "running"}, True),
        ({"message": ["Test run has not been started"]}, {}, False),
        ({"message": ["Waiting for start"]}, {}, False),
        ({"message": ["Created"]}, {}, False),
        ({"message": ["Pending"]}, {"runStatus": "not_started"}, False),
        ({"wait_time": 5, "exit_code": None}, {"stats": {"devices": 0}}, None),
    ],
)
def test_only_plain_evidence_says_whether_a_run_has_started(state, summary, started):
    assert has_started(Json(state), Json(summary)) is started


def test_a_run_without_a_state_has_not_started(bench):
    bench.answer("start", Response(500))
    bench.answer("state", Response(404))
    bench.start()
    assert len(bench.rehearsal.jobs) == 1


def test_a_start_in_doubt_is_not_repeated_and_is_taken_up_once_the_run_shows_itself(bench):
    bench.rehearsal.without = {"summary"}
    bench.answer("start", Response(500), after=True)
    bench.answer("state", Response(200, {"wait_time": 5}), forever=True)
    with pytest.raises(InfrastructureError, match="dgcloud resume") as raised:
        bench.start()
    assert not isinstance(raised.value, Refused)
    bench.mend()
    assert len(bench.run()) == 2
    assert len(bench.rehearsal.calls("start")) == 1


@pytest.mark.parametrize(
    ("state", "phase", "wait_secs"),
    [
        ({"exit_code": None, "wait_time": 42}, "running", 42),
        ({"message": ["Waiting for devices"]}, "queued", None),
        ({"exit_code": 0, "wait_time": None}, "ended", None),
    ],
)
def test_exit_code_zero_is_the_end_and_null_is_not(bench, state, phase, wait_secs):
    bench.start()
    bench.answer("state", Response(200, state))
    polled = bench.poll()
    assert (polled.phase, polled.wait_secs, polled.error) == (phase, wait_secs, None)


@pytest.mark.parametrize("exit_code", [1, 2, 19, 25])
def test_no_other_exit_code_passes_and_the_report_is_still_read(bench, exit_code):
    bench.rehearsal.exit_code = exit_code
    bench.start()
    assert bench.wait().error is None
    assert [(found.outcome != "passed", " ran " in text_of(found)) for found in bench.collect()] == [(True, True)] * 2


def test_a_run_that_failed_without_logs_gives_the_services_reason(bench):
    bench.rehearsal.exit_code = 2
    bench.answer("report", Response(200, {"errorMessage": "Validation failed: no v1 signature"}))
    bench.start()
    assert "(code 2): Validation failed: no v1 signature" in bench.wait().error


def test_a_report_that_is_not_ready_leaves_every_device_pending(bench):
    bench.answer("report", Response(404))
    assert [execution.pending for execution in bench.run()] == [True, True]
    assert [execution.pending for execution in bench.collect()] == [False, False]


@pytest.mark.parametrize("without", [set(), LOOK_UPS])
def test_a_device_rejected_inside_a_200_is_named(bench, without):
    bench.rehearsal.without, bench.rehearsal.rejects = without, {"Pixel 9"}
    started = bench.start()
    assert list(started.rejected) == ["Google Pixel 9 (15)"]
    assert [device.id for device in bench.job.devices or started.devices] == bench.rehearsal.device_ids()
    bench.wait()
    assert len(bench.collect()) == 1


def test_a_run_with_every_device_rejected_is_not_waited_for(bench):
    bench.rehearsal.rejects = {"Pixel 8", "Pixel 9"}
    bench.start()
    assert "rejected every device" in bench.poll().error


def test_fewer_logs_than_devices_leave_one_pending(bench):
    bench.edit("report", lambda report: report["device_logs"].pop())
    assert [(bool(found.files), found.pending) for found in bench.run()] == [(True, False), (False, True)]


def test_snapshot_ids_never_escape_the_folder_nor_share_one(bench):
    bench.edit("report", lambda report: [log.update(device_snapshot_id="../../x") for log in report["device_logs"]])
    files = [path.resolve() for execution in bench.run() for path in execution.files]
    assert len({path for path in files if path.is_relative_to(bench.job.folder)}) == 4


def test_a_follow_up_that_cannot_pick_devices_runs_the_whole_set_and_says_so(bench):
    bench.rehearsal.without = LOOK_UPS
    devices = bench.start().devices
    bench.next_job(devices=devices[:1])
    bench.start()
    assert bench.rehearsal.jobs[1].request["device_selection"] == "acme/pixel-set"
    assert "all of them will run" in bench.heard.warnings[0]


def test_a_follow_up_finds_devices_that_only_the_start_named_in_the_catalogue(bench):
    bench.rehearsal.without = {"device_sets"}
    bench.next_job(devices=bench.start().devices[1:])
    bench.start()
    assert [attempt.model.name for attempt in bench.rehearsal.jobs[1].attempts] == ["Pixel 9"]


@pytest.mark.parametrize("loses_answer", [False, True])
def test_a_service_with_only_the_core_routes_and_nameless_logcats_gives_whole_results(project, loses_answer):
    phone = ScriptedPhone(latency_ms=lambda device, *_: {"Pixel 8": 8.0, "Pixel 9": 9.0}[device], noise=0)
    with AppCenterRehearsal(phone) as farm:
        farm.without, farm.snapshots_match, farm.log_keys = LOOK_UPS, False, ["device_log"]
        if loses_answer:
            farm.intercept = lambda request, proceed: [proceed(), Response(500)][request.route == "start"]
        ending = Project(project, farm, onnx_model(project / "model.onnx")).submit()
    assert (ending.code, len(farm.jobs)) == (0, 1), ending.text
    for number in (8, 9):
        (result,) = (result for result in ending.results.results if f"Pixel {number}" in result.device)
        assert result.latency_ms.median == pytest.approx(number)
