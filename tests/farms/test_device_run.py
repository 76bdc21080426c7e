import pytest

from dgcloud.errors import InfrastructureError
from dgcloud.farms.google.device_run.catalogue import devices_in
from dgcloud.farms.http.replies import Json
from dgcloud.farms.port import Refused
from dgcloud.schema.apks import RECORDS_FOLDER
from tests.support.farms.bench import text_of
from tests.support.rehearsal.google import error
from tests.support.rehearsal.server import Response


@pytest.fixture
def bench(open_bench):
    return open_bench("device-run")


def edit_jobs(bench, change):
    bench.edit(
        "state", lambda session: change(session["sessionReport"]["jobReports"]) if "sessionReport" in session else 0
    )


@pytest.mark.parametrize(("timeout_secs", "sent"), [(5, "60s"), (600, "600s"), (20_000, "10800s")])
def test_each_device_has_a_job_with_logcat_first_and_the_dummy_as_its_target_app(bench, timeout_secs, sent):
    bench.change_job(timeout_secs=timeout_secs)
    bench.start()
    configs = bench.rehearsal.jobs[0].request["jobConfigs"]
    assert len(configs) == 2
    for config in configs:
        (device,) = config["allocationConfig"]["deviceConfigs"]
        logcat, install, pull = device["actions"]
        assert (logcat, list(install["androidInstallPackages"])) == ({"androidLogcat": {}}, ["targetApp"])
        assert pull == {"androidPullFiles": {"paths": [RECORDS_FOLDER]}}
        assert config["action"]["androidInstrumentationTest"]["instrumentationTimeout"] == sent


def test_the_default_bucket_is_made_once(bench):
    bench.start()
    bench.next_job()
    bench.start()
    assert [request.json["name"] for request in bench.rehearsal.calls("create_bucket")] == ["demo-project-devicerun"]


def test_a_strangers_bucket_of_the_default_name_gets_no_model(bench):
    bench.rehearsal.buckets["demo-project-devicerun"] = "a-stranger"
    with pytest.raises(Refused, match="does not belong to the project"):
        bench.start()
    assert not bench.rehearsal.uploads


def test_a_bucket_of_ones_own_needs_no_rights_over_buckets(open_bench):
    bench = open_bench("device-run", settings={"bucket": "my-bucket"})
    bench.start()
    assert not bench.rehearsal.calls("list_buckets")


def test_retries_keep_both_ids(bench):
    bench.answer("start", Response(500), Response(429))
    bench.start()
    first, *others = (request.query for request in bench.rehearsal.calls("start"))
    assert (set(first), others) == ({"sessionId", "requestId"}, [first, first])


def test_a_session_that_already_exists_is_ours(bench):
    bench.answer("start", error(409, "The session already exists."), after=True)
    assert [execution.outcome for execution in bench.run()] == ["passed", "passed"]


def test_an_operation_that_fails_before_there_is_a_session_gives_its_reason(bench):
    bench.start()
    bench.rehearsal.without = {"state"}
    assert bench.poll().phase == "queued"
    bench.edit("operation", lambda operation: operation.update(done=True, error={"code": 3, "message": "A bad APK."}))
    assert "A bad APK." in bench.poll().error
    bench.rehearsal.without = {"state", "operation"}
    with pytest.raises(Refused, match="has no session"):
        bench.poll()


def test_an_operation_that_has_failed_when_it_is_returned_is_a_refusal(bench):
    bench.answer("start", Response(200, {"done": True, "error": {"code": 8, "message": "No quota."}}))
    with pytest.raises(Refused, match="No quota"):
        bench.start()


def test_a_session_suspended_for_quota_is_still_queued(bench):
    suspended = {"status": {"statusType": "SUSPENDED"}}
    bench.start()
    bench.answer("state", Response(200, {"sessionReport": suspended | {"jobReports": [suspended, suspended]}}))
    state = bench.poll()
    assert (state.phase, set(state.devices.values())) == ("queued", {"waiting for quota"})


def test_outputs_that_come_after_done_are_pending_until_then(bench):
    bench.start()
    bench.wait()
    objects, bench.rehearsal.objects = bench.rehearsal.objects, {}
    assert [execution.pending for execution in bench.collect()] == [True, True]
    bench.rehearsal.objects = objects
    assert [(execution.pending, len(execution.files)) for execution in bench.collect()] == [(False, 3)] * 2


def test_either_the_report_or_the_listing_is_enough_to_find_the_logs(bench):
    bench.answer("list_objects", Response(403))
    assert [len(execution.files) for execution in bench.run()] == [2, 2]
    edit_jobs(bench, lambda jobs: [job["executionReports"][0].pop("outputFiles") for job in jobs])
    assert [len(execution.files) for execution in bench.collect()] == [3, 3]


def test_job_reports_are_matched_by_name_and_not_by_position(bench):
    edit_jobs(bench, list.reverse)
    assert ["Pixel 8 ran" in text_of(execution) for execution in bench.run()] == [True, False]


def test_the_second_attempt_after_an_infrastructure_error_is_an_execution_of_its_own(bench):
    bench.run()
    logcat = f"{bench.rehearsal.execution_folder(bench.rehearsal.jobs[0], 0)}-rerun-000/logcat.txt"
    bench.rehearsal.write(logcat, "the second attempt")

    def add_attempt(jobs):
        jobs[0]["executionReports"][0]["result"] = {"resultType": "ERROR"}
        jobs[0]["executionReports"].append({"result": {"resultType": "PASSED"}})

    edit_jobs(bench, add_attempt)
    first, second, _ = bench.collect()
    assert (first.outcome, "Pixel 8 ran" in text_of(first)) == ("infrastructure", True)
    assert (second.device_id, second.outcome, text_of(second)) == (first.device_id, "passed", "the second attempt")


@pytest.mark.parametrize(
    ("result_type", "whose", "outcome"),
    [
        ("FAILED", "CUSTOMER", "failed"),
        ("ERROR", "CUSTOMER", "failed"),
        ("ERROR", "INFRA", "infrastructure"),
        ("TIMED_OUT", "CUSTOMER", "timed_out"),
        ("SKIPPED", None, "skipped"),
        ("RESULT_TYPE_UNSPECIFIED", None, "unknown"),
    ],
)
def test_done_is_not_passed_and_only_the_farms_own_errors_count_as_infrastructure(bench, result_type, whose, outcome):
    bench.start()
    bench.wait()
    result = {"resultType": result_type, "cause": {"summary": {"type": whose, "message": "Why."}}}
    edit_jobs(bench, lambda jobs: jobs[0]["executionReports"][0].update(result=result))
    assert [(found.outcome, found.detail) for found in bench.collect()] == [(outcome, "Why."), ("passed", None)]


def test_a_cancel_that_fails_is_not_passed_over(bench):
    bench.start()
    bench.answer("stop", Response(403), forever=True)
    with pytest.raises(InfrastructureError, match="403"):
        bench.cancel()


def test_the_catalogue_is_read_to_its_last_page_and_has_only_android(bench):
    bench.rehearsal.page_size = 2
    assert [device.id for device in bench.farm.catalogue()] == bench.rehearsal.device_ids(5)


@pytest.mark.parametrize(
    ("facts", "unavailable", "warning"),
    [
        ({"supportedProducts": [{"automation": {}}]}, "", ""),
        ({"supportedProducts": [{"deviceStreaming": {}}]}, "automated", ""),
        ({"availability": {"capacity": "CAPACITY_NONE"}}, "none of them", ""),
        ({"accessDeniedReasons": ["EULA_NOT_ACCEPTED"]}, "EULA_NOT_ACCEPTED", ""),
        ({"availability": {"available": "AVAILABILITY_NONE"}}, "", "queue"),
        ({"lifecycle": {"state": "DEPRECATED"}}, "", "deprecated"),
    ],
)
def test_a_device_says_why_it_cannot_or_should_not_be_used(facts, unavailable, warning):
    (device,) = devices_in(Json([{"name": "projects/1/locations/global/devices/pa3q-35", "osVersion": "35", **facts}]))
    assert (device.id, device.sdk, device.usd_per_hour) == ("pa3q-35", 35, 5)
    assert (bool(device.unavailable), bool(device.warnings)) == (bool(unavailable), bool(warning))
    assert unavailable in (device.unavailable or "")
    assert warning in "".join(device.warnings)
