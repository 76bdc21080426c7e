import shutil
from dataclasses import replace

import pytest

from dgcloud.errors import InfrastructureError, UsageError
from dgcloud.farms.port import Refused
from tests.support.farms.bench import text_of
from tests.support.phone.assets import plain_arguments
from tests.support.rehearsal.browserstack import QUEUE_FULL
from tests.support.rehearsal.server import Response


@pytest.fixture
def bench(open_bench):
    return open_bench("browserstack")


def edit_tests(bench, change):
    bench.edit("session", lambda session: change(session["testcases"]["data"][0]["testcases"]))


def test_a_build_has_device_logs_on_and_video_off(bench):
    bench.start()
    request = bench.rehearsal.jobs[0].request
    assert (request["deviceLogs"], request["singleRunnerInvocation"], request["video"]) == (True, True, False)
    assert (request["buildTag"], request["idleTimeout"]) == (bench.job.token, 900)
    assert bench.farm.traits.max_job_secs == 2 * 3600


def test_arguments_travel_as_letters_and_digits(bench):
    bench.start()
    sent = bench.rehearsal.jobs[0].arguments
    assert all(value.isalnum() for value in sent.values())
    assert plain_arguments(sent) == bench.job.arguments


def test_the_catalogue_has_only_android_and_keeps_version_strings_as_they_are(bench):
    catalogue = bench.farm.catalogue()
    assert [device.id for device in catalogue] == bench.rehearsal.device_ids(5)
    assert (catalogue[0].id, catalogue[0].sdk) == ("Google Pixel 8-14.0", 34)


@pytest.mark.parametrize(("release", "sdk"), [("12", 31), ("16", 36), ("17", 37), ("99", None)])
def test_a_release_of_android_gives_its_api_level(bench, release, sdk):
    bench.rehearsal.models[0] = replace(bench.rehearsal.models[0], release=release)
    assert bench.farm.catalogue()[0].sdk == sdk


@pytest.mark.parametrize("forgotten", ["cache", "list"])
def test_either_the_cache_or_the_accounts_list_saves_an_upload(bench, tmp_path, forgotten):
    bench.start()
    if forgotten == "cache":
        shutil.rmtree(tmp_path / "cache")
    else:
        bench.rehearsal.without = {"list_uploads"}
    bench.next_job()
    bench.start()
    assert len(bench.rehearsal.uploads) == 2
    assert bench.rehearsal.jobs[1].request["app"].startswith("bs://")


@pytest.mark.parametrize("how", ["deleted", "old"])
def test_an_upload_that_is_deleted_or_about_to_be_is_made_again(bench, how):
    bench.start()
    if how == "deleted":
        bench.rehearsal.stored.clear()
    else:
        bench.clock.sleep(29 * 24 * 3600)
    bench.next_job()
    bench.start()
    assert (len(bench.rehearsal.uploads), len(bench.rehearsal.jobs)) == (4, 2)


def test_the_limit_of_five_uploads_a_minute_is_waited_out(bench):
    free_secs = bench.clock.now_secs() + 60

    def intercept(request, proceed):
        is_throttled = request.path.endswith("/test-suite") and bench.clock.now_secs() < free_secs
        return Response(429) if is_throttled else proceed()

    bench.rehearsal.intercept = intercept
    assert bench.start().farm_job_id


def test_the_other_name_for_a_suites_url_is_accepted(bench):
    bench.edit("upload", lambda reply: reply.update(test_url=reply.pop("test_suite_url", None)))
    assert bench.start().farm_job_id


@pytest.mark.parametrize("status", [200, 422, 429, 503])
def test_a_full_queue_is_known_by_its_code_and_waited_for(bench, status):
    bench.answer("start", *[replace(QUEUE_FULL, status=status)] * 3)
    bench.start()
    assert len(bench.rehearsal.jobs) == 1
    assert bench.clock.sleeps == [pytest.approx(secs, rel=0.25) for secs in (5, 10, 20)]


@pytest.mark.parametrize(("own_build", "deadline_secs"), [("ended", 900), ("running", 900 + 600)])
def test_a_queue_that_stays_full_is_refused_at_a_deadline_that_allows_for_our_own_builds(
    bench, own_build, deadline_secs
):
    bench.start()
    if own_build == "ended":
        bench.wait()
    bench.next_job()
    bench.answer("start", QUEUE_FULL, forever=True)
    with pytest.raises(Refused, match="queue stayed full"):
        bench.start()
    assert sum(bench.clock.sleeps) == pytest.approx(deadline_secs)


def test_a_500_with_an_unknown_code_is_no_proof_that_nothing_started(bench):
    bench.answer("start", Response(500, {"message": "[BROWSERSTACK_INTERNAL_ERROR] Sorry."}), after=True)
    assert bench.start().farm_job_id == bench.rehearsal.jobs[0].id


def test_a_200_without_a_build_is_no_success(bench):
    bench.answer("start", Response(200, {"message": "Your plan has expired"}))
    with pytest.raises(Refused, match="plan has expired"):
        bench.start()


def test_a_device_that_the_start_refuses_is_a_usage_error(bench):
    bench.change_job()
    del bench.rehearsal.models[1]
    with pytest.raises(UsageError, match="DEPRECATED_DEVICE"):
        bench.start()


@pytest.mark.parametrize("after", [False, True])
def test_a_lost_answer_is_settled_by_the_tag_among_other_builds(open_bench, after):
    bench = open_bench("browserstack", settings={"project": "My bench #1"})
    first = bench.job
    bench.next_job()
    bench.start()
    bench.ticket.clear()
    bench.change_job(token=first.token, arguments=first.arguments)
    bench.answer("list_builds", Response(404))  # So the other build, whose tag begins like ours, counts as new.
    bench.answer("start", Response(504), after=after)
    assert bench.start().farm_job_id == bench.rehearsal.jobs[1].id
    assert len(bench.rehearsal.jobs) == 2


def test_a_build_that_is_slow_to_reach_the_list_is_not_taken_for_absent(bench):
    bench.answer("list_builds", *[Response(200, {"builds": []})] * 4)
    bench.answer("start", Response(500), after=True)
    bench.start()
    assert len(bench.rehearsal.jobs) == 1


def test_either_name_for_a_listed_builds_id_is_accepted(bench):
    bench.edit("list_builds", lambda listed: [build.update(id=build.pop("build_id")) for build in listed["builds"]])
    bench.answer("start", Response(500), after=True)
    assert bench.start().farm_job_id == bench.rehearsal.jobs[0].id


def test_without_tags_a_list_with_nothing_new_shows_that_the_start_failed(bench):
    bench.rehearsal.echoes_request = False
    bench.start()
    bench.next_job()
    bench.answer("start", Response(500))
    assert bench.start().farm_job_id == bench.rehearsal.jobs[1].id


@pytest.mark.parametrize("lacking", ["tags", "list"])
def test_a_start_that_cannot_be_settled_is_neither_repeated_nor_guessed(bench, lacking):
    bench.rehearsal.echoes_request = lacking != "tags"
    bench.rehearsal.without = {"list_builds"} if lacking == "list" else set()
    bench.answer("start", Response(mishap="reset"), after=True)
    for step in (bench.start, bench.start, bench.cancel):
        with pytest.raises(InfrastructureError, match=f"tagged {bench.job.token}") as raised:
            step()
        assert not isinstance(raised.value, Refused)
    assert len(bench.rehearsal.calls("start")) == 1


@pytest.mark.parametrize("spelling", ["timedout", "timed_out", "timed out", "TIMEOUT"])
def test_a_time_out_in_any_spelling_ends_the_build_and_its_logs_are_kept(bench, spelling):
    bench.run()
    bench.edit("state", lambda build: build.update(status=spelling))
    bench.edit("state", lambda build: build["devices"][0]["sessions"][0].update(status=spelling))
    assert bench.poll().phase == "ended"
    assert [(found.outcome, len(found.files)) for found in bench.collect()] == [("timed_out", 2), ("passed", 2)]


def test_a_build_dropped_from_the_queue_never_started_on_any_device(bench):
    bench.start()
    bench.answer("state", Response(200, {"status": "skipped", "devices": []}), forever=True)
    assert (bench.poll().phase, bench.poll().error) == ("ended", None)
    assert [(found.outcome, "never started" in found.detail) for found in bench.collect()] == [
        ("infrastructure", True)
    ] * 2


def test_a_build_that_fails_on_no_device_is_an_error(bench):
    bench.start()
    bench.answer("state", Response(200, {"status": "error", "devices": []}))
    assert "'error', on no device" in bench.poll().error


@pytest.mark.parametrize(
    ("session", "outcome"),
    [({"status": "timedout", "duration": 905}, "timed_out"), ({"status": "stopped"}, "cancelled")],
)
def test_a_session_that_hung_or_that_someone_stopped_is_not_taken_for_dropped(bench, session, outcome):
    bench.edit("state", lambda build: build["devices"][0]["sessions"][0].update(session))
    bench.edit("session", lambda details: details.update(testcases={"count": 0, "data": []}))
    assert bench.run()[0].outcome == outcome


@pytest.mark.parametrize(("duration_secs", "outcome"), [(0, "infrastructure"), (7200, "skipped")])
def test_a_skipped_session_that_lists_tests_without_logs_is_judged_by_its_duration(bench, duration_secs, outcome):
    session = {"status": "skipped", "duration": duration_secs}
    bench.edit("state", lambda build: build["devices"][0]["sessions"][0].update(session))
    bench.rehearsal.late_logs = 1000
    assert bench.run()[0].outcome == outcome


def test_a_session_that_is_skipped_after_it_began_keeps_its_logs(bench):
    bench.edit("state", lambda build: build["devices"][0]["sessions"][0].update(status="skipped"))
    assert [(found.outcome, len(found.files)) for found in bench.run()] == [("skipped", 2), ("passed", 2)]


def test_a_log_that_every_test_links_is_fetched_once(bench):
    edit_tests(bench, lambda tests: tests.extend(tests * 2))
    assert [text_of(execution).count(" Echo ") for execution in bench.run()] == [1, 1]


def test_fewer_tests_than_the_count_are_pending(bench):
    bench.edit("session", lambda session: session["testcases"].update(count=2))
    assert [(found.pending, bool(found.files)) for found in bench.run()] == [(True, True)] * 2


@pytest.mark.parametrize(("without", "files"), [(set(), 2), ({"device_log"}, 1)])
def test_without_its_key_the_device_log_is_looked_for_but_not_waited_for(bench, without, files):
    bench.rehearsal.without = without
    edit_tests(bench, lambda tests: tests[0].pop("device_log"))
    assert [(len(found.files), found.pending) for found in bench.run()] == [(files, False)] * 2


def test_empty_logs_of_a_passed_session_are_pending(bench):
    for route in ("log", "instrumentation_log"):
        bench.answer(route, Response(200, ""), forever=True)
    assert [(found.outcome, found.pending) for found in bench.run()] == [("passed", True)] * 2


def test_one_sessions_unreadable_details_keep_the_others_logs(bench):
    bench.answer("session", Response(404, "<html>Not found</html>"))
    assert sorted((found.pending, len(found.files)) for found in bench.run()) == [(False, 2), (True, 0)]


def test_a_device_name_with_hyphens_and_slashes_is_matched_and_stays_in_the_folder(bench):
    bench.rehearsal.models[0] = replace(bench.rehearsal.models[0], name="../../Fold-2")
    bench.device_set.devices[0] = "Google ../../Fold-2-14.0"
    execution = bench.run()[0]
    assert execution.device_id == "Google ../../Fold-2-14.0"
    assert {path.resolve().parent.parent for path in execution.files} == {bench.job.folder}


def test_cancel_tries_both_routes_never_deletes_and_admits_failure(bench):
    build_id = bench.start().farm_job_id
    bench.rehearsal.without = {"stop"}
    with pytest.raises(InfrastructureError, match=f"(?s)may still be running.*dashboard/v2/builds/{build_id}"):
        bench.cancel()
    stops = [request.path for request in bench.rehearsal.requests if request.path.endswith("/stop")]
    assert stops == [f"/app-automate/espresso{version}/builds/{build_id}/stop" for version in ("", "/v2")]
    assert "DELETE" not in {request.method for request in bench.rehearsal.requests}
