import pytest

from dgcloud.errors import InfrastructureError
from dgcloud.farms.google.firebase.catalogue import devices_in
from dgcloud.farms.google.firebase.invalid import REASONS
from dgcloud.farms.http.replies import Json
from dgcloud.farms.port import Refused
from dgcloud.schema.apks import RECORDS_FOLDER
from tests.support.farms.bench import text_of
from tests.support.rehearsal.google import error
from tests.support.rehearsal.server import Response
from tests.support.rehearsal.specifications import discovery


@pytest.fixture
def bench(open_bench):
    return open_bench("firebase")


def test_the_shutdown_is_announced(bench):
    assert "2027-09-30" in bench.farm.traits.notice
    assert "device-run" in bench.farm.traits.notice


def test_the_matrix_has_our_timeout_and_nothing_that_competes_for_the_device(bench):
    bench.start()
    specification = bench.rehearsal.jobs[0].request["testSpecification"]
    assert specification["testTimeout"] == "600s"
    assert specification["disableVideoRecording"] is specification["disablePerformanceMetrics"] is True
    assert specification["androidInstrumentationTest"]["orchestratorOption"] == "DO_NOT_USE_ORCHESTRATOR"
    assert specification["testSetup"]["directoriesToPull"] == [RECORDS_FOLDER]
    assert "account" not in specification["testSetup"]


def test_retries_keep_the_request_id_and_jobs_share_neither_it_nor_their_results(bench):
    bench.answer("start", Response(500), Response(429))
    bench.start()
    bench.next_job(timeout_secs=10_000)
    bench.start()
    ids = [request.query["requestId"] for request in bench.rehearsal.calls("start")]
    assert ids[0] == ids[1] == ids[2] != ids[3]
    assert len({str(job.request["resultStorage"]) for job in bench.rehearsal.jobs}) == 2


def test_every_reason_for_an_invalid_matrix_has_an_explanation():
    reasons = discovery("testing.v1")["schemas"]["TestMatrix"]["properties"]["invalidMatrixDetails"]["enum"]
    assert set(reasons) - set(REASONS) == {"INVALID_MATRIX_DETAILS_UNSPECIFIED"}


def test_a_matrix_that_was_accepted_can_still_prove_invalid(bench):
    bench.rehearsal.invalid = "TEST_QUOTA_EXCEEDED"
    bench.start()
    assert all(words in bench.poll().error for words in ("TEST_QUOTA_EXCEEDED", "What the validator said", "Blaze"))


@pytest.mark.parametrize(
    ("matrix", "words"),
    [
        ({"state": "INVALID", "invalidMatrixDetails": "NEW_REASON"}, "NEW_REASON"),
        ({"state": "ERROR"}, "infrastructure"),
    ],
)
def test_a_matrix_that_ends_without_executions_is_an_error(bench, matrix, words):
    bench.start()
    bench.answer("state", Response(200, matrix))
    assert words in bench.poll().error


@pytest.mark.parametrize(
    ("state", "outcome", "words"),
    [
        ("ERROR", "infrastructure", "infrastructure"),
        ("INCOMPATIBLE_ARCHITECTURE", "skipped", "ABI"),
        ("INCOMPATIBLE_ENVIRONMENT", "skipped", "minSdk"),
        ("UNSUPPORTED_ENVIRONMENT", "skipped", "does not offer"),
    ],
)
def test_a_finished_matrix_is_judged_by_each_execution(bench, state, outcome, words):
    ending = {"state": state, "testDetails": {"errorMessage": "Its own words."}}
    bench.edit("state", lambda matrix: matrix["testExecutions"][1].update(ending))
    first, second = bench.run()
    assert (first.outcome, second.outcome) == ("passed", outcome)
    assert words in second.detail
    assert "Its own words." in second.detail


@pytest.mark.parametrize(
    ("step", "outcome"),
    [
        ({"summary": "failure"}, "failed"),
        ({"summary": "failure", "failureDetail": {"timedOut": True}}, "timed_out"),
        ({"summary": "failure", "failureDetail": {"deviceOutOfMemory": True}}, "crashed"),
        ({"summary": "failure", "failureDetail": {"otherNativeCrash": True}}, "failed"),
        ({"summary": "inconclusive", "inconclusiveDetail": {"infrastructureFailure": True}}, "infrastructure"),
        ({"summary": "inconclusive"}, "unknown"),
        (None, "unknown"),
    ],
)
def test_tool_results_tell_why_a_device_failed(bench, step, outcome):
    bench.rehearsal.phone.crashed = True
    bench.answer("step", Response(200, {"outcome": step}) if step else Response(403), forever=True)
    assert [(found.outcome, bool(found.files)) for found in bench.run()] == [(outcome, True)] * 2


def test_a_device_that_the_matrix_left_out_is_named(bench):
    bench.rehearsal.broken["Pixel 9"] = 1
    bench.edit("state", lambda matrix: matrix["testExecutions"].pop())
    assert [(found.device_id, found.outcome) for found in bench.run()][1] == ("tokay:35", "skipped")


def test_a_hyphenated_model_has_its_logs_found_across_pages_and_no_duplicate_or_video(open_bench):
    bench = open_bench("firebase", device_set={"devices": ["SC-51E:34"]}, settings={"locale": "de_DE"})
    bench.rehearsal.page_size = 2
    (execution,) = bench.run()
    assert len(execution.files) == 3
    assert text_of(execution).count(": I/Echo(") == 1
    assert "not wanted" not in text_of(execution)


@pytest.mark.parametrize("suffix", ["_rerun_1", "-rerun_1", "-shard_0-rerun_1"])
def test_a_rerun_is_an_execution_of_its_own_after_the_first(bench, suffix):
    bench.rehearsal.write(
        f"gs://test-lab-demo/dgcloud/results/{bench.job.token}/shiba-34-en-portrait{suffix}/logcat", "2"
    )
    first, second, _ = bench.run()
    assert (first.device_id, second.device_id) == ("shiba:34", "shiba:34")
    assert ("Pixel 8 ran" in text_of(first), text_of(second)) == (True, "2")


@pytest.mark.parametrize(("cloud", "files"), [("firebase", 2), ("game-loop", 3)])
def test_logs_are_fetched_by_name_where_the_bucket_cannot_be_listed(open_bench, cloud, files):
    bench = open_bench(cloud)
    bench.answer("list_objects", Response(403), forever=True)
    assert [(len(found.files), found.pending) for found in bench.run()] == [(files, False)] * 2


def test_a_logcat_that_is_later_than_the_other_files_is_waited_for(bench):
    bench.start()
    bench.wait()
    bench.rehearsal.objects = {key: stored for key, stored in bench.rehearsal.objects.items() if "logcat" not in key[1]}
    assert [(len(found.files), found.pending) for found in bench.collect()] == [(2, True)] * 2


def lose_the_matrixs_id(bench):
    bench.answer("start", Response(500), after=True, forever=True)
    with pytest.raises(InfrastructureError):
        bench.start()
    bench.mend()
    return bench.rehearsal.jobs[0]


def test_a_replay_that_is_refused_by_naming_the_original_follows_the_original(bench):
    job = lose_the_matrixs_id(bench)
    bench.answer("start", error(409, f"The request id was used for {job.id}."))
    assert bench.start().farm_job_id == job.id


def test_a_replay_that_is_just_refused_follows_the_results_folder(bench):
    job = lose_the_matrixs_id(bench)
    bench.answer("start", error(409, "Duplicate."))
    bench.start()
    assert bench.poll().phase == "running"
    with pytest.raises(InfrastructureError, match="Firebase console"):
        bench.cancel()
    while bench.rehearsal.advance(job) != "ended":
        pass
    assert [" ran " in text_of(found) for found in bench.run()] == [True, True]


def finish_and_forget(bench, job):
    while bench.rehearsal.advance(job) != "ended":
        pass
    bench.clock.sleep(24 * 3600)
    bench.rehearsal.request_ids.clear()


def test_a_request_id_that_may_be_forgotten_is_not_replayed_once_there_are_results(bench):
    finish_and_forget(bench, lose_the_matrixs_id(bench))
    assert [" ran " in text_of(found) for found in bench.run()] == [True, True]
    assert len(bench.rehearsal.jobs) == 1


def test_a_request_id_that_may_be_forgotten_is_not_replayed_while_the_results_cannot_be_listed(bench):
    finish_and_forget(bench, lose_the_matrixs_id(bench))
    bench.answer("list_objects", Response(503), forever=True)
    with pytest.raises(InfrastructureError, match="paid for twice") as raised:
        bench.start()
    assert not isinstance(raised.value, Refused)
    bench.mend()
    assert [" ran " in text_of(found) for found in bench.run()] == [True, True]
    assert len(bench.rehearsal.jobs) == 1


def test_a_copy_of_the_run_replays_a_fresh_request_id_and_takes_an_old_ones_results(bench):
    bench.run()
    (job,) = bench.rehearsal.jobs
    bench.change_job(may_exist=True)
    bench.ticket.clear()
    assert bench.start().farm_job_id == job.id
    finish_and_forget(bench, job)
    bench.ticket.clear()
    assert [" ran " in text_of(found) for found in bench.run()] == [True, True]
    assert len(bench.rehearsal.jobs) == 1


def test_the_catalogue_is_read_version_by_version():
    pixel = {"id": "a", "form": "PHYSICAL", "supportedVersionIds": ["27", "30", "33"], "tags": ["deprecated=27"]}
    pixel |= {"supportedAbis": ["arm64-v8a", "27:armeabi-v7a"]}
    pixel["perVersionInfo"] = [
        {"versionId": "30", "deviceCapacity": "DEVICE_CAPACITY_LOW"},
        {"versionId": "33", "deviceCapacity": "DEVICE_CAPACITY_NONE"},
    ]
    virtual = {"id": "b.arm", "form": "VIRTUAL", "supportedVersionIds": ["P"], "accessDeniedReasons": ["EULA"]}
    versions = [{"id": "P", "apiLevel": 37, "tags": ["preview"]}]
    old, scarce, gone, preview = devices_in(Json({"models": [pixel, virtual, {"id": "c"}], "versions": versions}))
    assert (old.id, old.sdk, old.abis, old.usd_per_hour) == ("a:27", 27, ["arm64-v8a", "armeabi-v7a"], 5)
    assert ["deprecated" in warning for warning in old.warnings] == [True]
    assert (["queue" in warning for warning in scarce.warnings], scarce.abis) == ([True], ["arm64-v8a"])
    assert (old.unavailable, scarce.unavailable, gone.unavailable) == (None, None, "Google has none of them online.")
    assert (preview.sdk, preview.virtual, preview.usd_per_hour) == (37, True, 1)
    assert "preview" in preview.warnings[0]
    assert "EULA" in preview.unavailable


def test_a_device_with_reduced_stability_gets_a_warning():
    model = {"id": "a", "supportedVersionIds": ["30", "33"], "tags": ["reduced_stability=30"]}
    unstable, stable = devices_in(Json({"models": [model]}))
    assert (["reduced stability" in warning for warning in unstable.warnings], stable.warnings) == ([True], [])


def test_a_refused_repeat_does_not_write_off_a_start_in_doubt(bench):
    bench.answer("start", Response(500), Response(403))
    with pytest.raises(InfrastructureError, match="may have started") as raised:
        bench.start()
    assert not isinstance(raised.value, Refused)


def test_an_old_matrix_has_ended_even_if_a_device_left_no_log(bench):
    bench.rehearsal.broken["Pixel 9"] = 1
    finish_and_forget(bench, lose_the_matrixs_id(bench))
    bench.start()
    assert bench.poll().phase == "ended"
