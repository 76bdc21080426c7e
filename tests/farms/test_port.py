"""What every cloud adapter promises the run, checked against its rehearsal farm."""

import json
import logging
import random
import threading
import tracemalloc

import pytest

from dgcloud.errors import DgcloudError, InfrastructureError, UsageError
from dgcloud.farms.port import FarmContext, Refused, open_farm
from dgcloud.farms.settings import FarmSettings
from dgcloud.progress import Progress
from dgcloud.schema.apks import ApkSet
from tests.support.clocks import FakeClock
from tests.support.farms.bench import Notes, apk, text_of
from tests.support.phone.assets import plain_arguments
from tests.support.rehearsal.clouds import CLOUDS
from tests.support.rehearsal.server import Response


@pytest.fixture(params=CLOUDS)
def cloud(request):
    return request.param


@pytest.fixture
def bench(open_bench, cloud):
    return open_bench(cloud)


@pytest.mark.parametrize("name", ["appcenter", "firebase", "device-run", "browserstack", "aws"])
def test_traits_need_no_settings_credentials_or_network(name):
    farm = open_farm(name, FarmContext(FarmSettings(), {}, FakeClock(), Progress()))
    assert farm.traits.poll_secs <= 15
    assert farm.traits.paid
    farm.close()


def test_a_job_goes_from_queued_to_ended_and_gives_each_device_its_own_logs(bench):
    started = bench.start()
    assert started.farm_job_id == bench.rehearsal.jobs[0].id
    assert started.url.startswith("https://")
    assert [bench.poll().phase for _ in range(3)] == ["queued", "running", "ended"]
    executions = {execution.device_id: execution for execution in bench.collect()}
    assert sorted(executions) == sorted(bench.rehearsal.device_ids())
    for model in bench.rehearsal.models[:2]:
        execution = executions[bench.rehearsal.device_id(model)]
        assert (execution.outcome, execution.detail, execution.pending) == ("passed", None, False)
        assert len(execution.files) >= 2
        assert all(f"{model.name} ran" in path.read_text("utf-8") or "loop" in path.name for path in execution.files)
        assert all(path.is_relative_to(bench.job.folder) for path in execution.files)


def test_the_farm_gets_the_apks_and_the_arguments_unchanged(bench):
    bench.run()
    (job,) = bench.rehearsal.jobs
    assert job.app.stem == bench.job.apks.app.sha256
    if bench.farm.traits.game_loop:
        assert (job.test, job.arguments, job.loops) == (None, {}, [1, 2])
    else:
        assert (job.test.stem, plain_arguments(job.arguments)) == (bench.apks.test.sha256, bench.job.arguments)


def test_each_call_may_come_from_another_process(bench):
    started = bench.start()
    for step in (bench.start, bench.wait, bench.collect, bench.collect):
        bench.ticket = Notes(json.loads(json.dumps(bench.ticket)))
        bench.new_process()
        last = step()
    assert bench.start().farm_job_id == started.farm_job_id
    assert [execution.outcome for execution in last] == ["passed", "passed"]
    assert len(bench.rehearsal.jobs) == 1


def test_the_same_apks_are_not_uploaded_again(bench):
    bench.start()
    uploads = len(bench.rehearsal.uploads)
    bench.next_job()
    bench.new_process()
    bench.start()
    assert (len(bench.rehearsal.jobs), len(bench.rehearsal.uploads)) == (2, uploads)


def test_an_upload_is_streamed_and_shows_its_progress(bench, tmp_path):
    large = apk(tmp_path / "large.apk", bytes(24 << 20))
    bench.change_job(apks=ApkSet(app=large, test=bench.job.apks.test))
    peaks = []

    def intercept(request, proceed):
        if len(request.body) >= large.size_bytes:  # Before the farm, which shares this process, reads it.
            peaks.append(tracemalloc.get_traced_memory()[1])
        return proceed()

    bench.rehearsal.intercept = intercept
    tracemalloc.start()
    try:
        bench.start()
    finally:
        tracemalloc.stop()
    assert peaks[0] < large.size_bytes / 2
    reported = bench.heard.sent_bytes["Uploading dgcloud-app.apk"]
    assert reported == sorted(reported)
    assert len(set(reported)) > 10
    assert reported[-1] == large.size_bytes


@pytest.mark.parametrize("after", [False, True])
def test_a_500_at_the_start_leaves_exactly_one_job(bench, after):
    bench.answer("start", Response(500), after=after)
    assert bench.start().farm_job_id == bench.rehearsal.jobs[0].id
    assert len(bench.rehearsal.jobs) == 1


def test_a_start_that_is_never_answered_is_found_by_the_next_process(bench):
    bench.answer("start", Response(mishap="reset"), after=True, forever=True)
    for route in ("state", "list_builds"):
        bench.answer(route, Response(503), forever=True)
    with pytest.raises(InfrastructureError) as raised:
        bench.start()
    assert not isinstance(raised.value, Refused)
    bench.mend()
    bench.new_process()
    assert [execution.outcome for execution in bench.run()] == ["passed", "passed"]
    assert len(bench.rehearsal.jobs) == 1


def test_cancel_finds_a_job_whose_start_was_cut_short(bench):
    save = bench.ticket.save

    def die_once_started(**notes):
        if bench.rehearsal.jobs:
            raise KeyboardInterrupt
        save(**notes)

    bench.ticket.save = die_once_started
    with pytest.raises(KeyboardInterrupt):
        bench.start()
    del bench.ticket.save
    bench.new_process()
    bench.cancel()
    assert [job.cancelled for job in bench.rehearsal.jobs] == [True]


def test_cancel_is_harmless_before_the_start_and_after_the_end(bench):
    bench.cancel()
    assert not bench.rehearsal.jobs
    bench.run()
    bench.cancel()
    assert [job.cancelled for job in bench.rehearsal.jobs] == [False]


def test_a_cancelled_job_ends_and_has_nothing_that_passed(bench):
    bench.start()
    bench.cancel()
    bench.wait()
    assert not [execution for execution in bench.collect() if execution.outcome == "passed" or execution.files]


def test_a_definite_refusal_of_the_start_is_not_repeated(bench):
    bench.answer("start", Response(402, {"message": "Your trial is over."}), forever=True)
    with pytest.raises(Refused, match="trial is over"):
        bench.start()
    assert len(bench.rehearsal.calls("start")) == 1
    bench.cancel()
    assert not bench.rehearsal.calls("stop")


def test_wrong_credentials_are_found_before_the_build_and_are_not_repeated(bench):
    (name,) = (name for name, value in bench.environ.items() if value == bench.rehearsal.token)
    bench.environ[name] = "a-wrong-secret"
    with pytest.raises(InfrastructureError, match=r"401|InvalidSignature") as raised:
        bench.farm.resolve(bench.device_set)
    assert name in raised.value.remedy
    assert not bench.clock.sleeps


def test_an_unknown_device_is_never_substituted(bench):
    known = bench.rehearsal.device_ids()
    misspelt = bench.device_set.model_copy(update={"selection": None, "devices": [known[1], known[0] + "x"]})
    with pytest.raises(UsageError) as raised:
        bench.farm.resolve(misspelt)
    assert f"Did you mean '{known[0]}'" in raised.value.remedy


def test_polls_outlast_a_500_a_503_and_a_reset(bench):
    bench.answer("state", Response(500), Response(503), Response(mishap="reset"))
    assert [execution.outcome for execution in bench.run()] == ["passed", "passed"]


def test_a_state_without_a_status_is_not_the_end(bench):
    bench.start()
    bench.answer("state", Response(200, {}))
    assert bench.poll().phase != "ended"


def test_late_logs_are_pending_until_they_come_and_no_error_page_is_kept(bench):
    bench.rehearsal.late_logs = 2
    for executions in (bench.run(), bench.collect()):
        assert [(execution.pending, execution.files) for execution in executions] == [(True, [])] * 2
        assert "404" in executions[0].detail
    assert not [path for path in bench.job.folder.rglob("*") if path.is_file()]
    assert [(execution.pending, " ran " in text_of(execution)) for execution in bench.collect()] == [(False, True)] * 2


def test_one_devices_infrastructure_error_keeps_the_others_logs(bench):
    bench.rehearsal.broken["Pixel 9"] = 1
    working, broken = sorted(bench.run(), key=lambda execution: not execution.files)
    assert "Pixel 8 ran" in text_of(working)
    assert (broken.device_id, broken.outcome) == (bench.rehearsal.device_ids()[1], "infrastructure")
    assert broken.detail
    assert not broken.pending


def test_a_failed_jobs_logs_are_fetched_too(open_bench, cloud):
    bench = open_bench(cloud, devices=1)
    bench.rehearsal.phone.crashed = True
    (execution,) = bench.run()
    assert execution.outcome == ("failed" if cloud in ("appcenter", "browserstack") else "crashed")
    assert "Pixel 8 ran" in text_of(execution)


def test_a_job_for_some_of_a_sets_devices_runs_only_those(bench):
    bench.change_job(devices=bench.job.devices[1:])
    assert [execution.device_id for execution in bench.run()] == bench.rehearsal.device_ids()[1:]
    assert [attempt.model.name for attempt in bench.rehearsal.executions] == ["Pixel 9"]


def test_fifty_devices_logs_are_fetched_at_the_same_time(open_bench, cloud):
    bench = open_bench(cloud, devices=50)
    bench.start()
    bench.wait()
    waiting, crowd = [], threading.Event()

    def intercept(request, proceed):
        if request.route in ("log", "object"):
            waiting.append(request)
            if len(waiting) >= 50:
                crowd.set()
            assert crowd.wait(30), f"only {len(waiting)} downloads were under way together"
        return proceed()

    bench.rehearsal.intercept = intercept
    assert [execution.pending for execution in bench.collect()] == [False] * 50


def test_no_secret_reaches_the_ticket_a_log_or_a_file(bench, caplog):
    with caplog.at_level(logging.DEBUG):
        executions = bench.run()
    assert " -> 200" in caplog.text
    seen = caplog.text + repr(bench.ticket) + repr(executions) + "".join(map(text_of, executions))
    assert not [secret for secret in bench.rehearsal.secrets if secret in seen]


def scrambled(value, dice):
    """The document with some of its parts gone, or of another type."""
    if dice.random() < 0.12:
        return dice.choice([None, 7, -1.5, 1e99, True, "", "../../x", "\x1b[2J\ud800", [], {}, [None], {"a": []}])
    if isinstance(value, dict):
        return {key: scrambled(item, dice) for key, item in value.items() if dice.random() > 0.05} | {"new": 1}
    return [scrambled(item, dice) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("seed", range(6))
def test_replies_of_any_shape_end_in_a_result_or_an_error_of_ours(bench, seed, tmp_path):
    bench.run()

    def intercept(request, proceed):
        response = proceed()
        if isinstance(response.body, dict | list):
            dice = random.Random(f"{seed} {turn} {request.route}")
            response.body = json.dumps(scrambled(response.body, dice))
        return response

    bench.rehearsal.intercept = intercept
    for turn in range(4):  # noqa: B007  `intercept` reads it.
        for step in (bench.farm.catalogue, bench.poll, bench.collect, bench.cancel):
            try:
                answer = step()
            except DgcloudError as error:
                answer = error
            assert "\x1b" not in str(answer)
            str(answer).encode()
    bench.rehearsal.violations.clear()  # Scrambled ids lead to requests that the farm does not expect.
    assert {path.name for path in tmp_path.iterdir()} <= {"app.apk", "test.apk", "logs", "cache"}
    assert [path.name for path in (tmp_path / "logs").iterdir()] == ["j1"]
