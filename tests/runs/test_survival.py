"""Detaching, signals, outages and deadlines."""

import shutil

import pytest

from dgcloud.errors import InfrastructureError, Terminated, UsageError
from dgcloud.farms.port import JobState, Refused
from dgcloud.runs.run import Run
from dgcloud.schema.exit_codes import exit_code


def test_a_detached_run_is_finished_by_a_later_process(bench):
    accepted = bench.submit(detach=True)
    assert (accepted.jobs[0].farm_job_id, bench.farm.polls) == ("1", {})
    assert [bench.status().state for _ in range(3)] == ["in_progress", "in_progress", "ready_to_collect"]
    (bench.folder / "dgcloud.toml").unlink()
    assert exit_code(bench.resume()) == 0
    assert (bench.status().state, len(bench.farm.jobs)) == ("finished", 1)


def test_a_finished_run_keeps_its_logs_but_no_copy_of_the_model(bench):
    folder = bench.store.folder(bench.submit().run_id)
    kept = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()} - {".lock"}
    assert kept == {"journal.json", "results.json", "plans/onnx/plan.json", "logs/j1/p1.log", "logs/j1/p2.log"}


@pytest.mark.parametrize("signal", [KeyboardInterrupt, Terminated])
def test_a_signal_cancels_the_jobs(bench, signal):
    bench.farm.phases = ["running", signal()]
    with pytest.raises(signal):
        bench.submit()
    assert bench.farm.cancelled == [bench.farm.jobs["1"].token]
    assert exit_code(bench.resume()) == 4
    assert len(bench.farm.jobs) == 1


def test_a_signal_during_the_start_cancels_too(bench):
    bench.farm.start_errors = [KeyboardInterrupt()]
    with pytest.raises(KeyboardInterrupt):
        bench.submit(detach=True)
    assert len(bench.farm.cancelled) == 1


def test_a_signal_leaves_a_detached_run_going(bench):
    bench.farm.phases = [Terminated()]
    bench.submit(detach=True)
    with pytest.raises(Terminated):
        bench.resume()
    assert not bench.farm.cancelled
    assert bench.cancel().state == "cancelled"
    assert len(bench.farm.cancelled) == 1


def test_cancelling_a_finished_run_changes_nothing(bench):
    bench.submit()
    assert (bench.cancel().state, bench.farm.cancelled) == ("finished", [])


def test_a_second_process_cannot_follow_the_same_run_but_can_cancel_it(bench):
    bench.submit(detach=True)
    with Run.open(bench.store, None).held():
        with pytest.raises(InfrastructureError, match="Another dgcloud process"):
            bench.resume()
        assert bench.cancel().state == "cancelled"


@pytest.mark.parametrize(("phase", "setting"), [("queued", "queue_secs"), ("running", "run_secs")])
def test_queue_and_run_have_their_own_deadlines(bench, phase, setting):
    bench.configure(tables=f"[deadlines]\n{setting} = 100")
    bench.farm.phases = [phase]
    results = bench.submit()
    assert (exit_code(results), len(bench.farm.cancelled), len(bench.farm.jobs)) == (3, 1, 1)
    assert f"deadlines.{setting}" in results.problems[0].message
    assert 100 < sum(bench.services.clock.sleeps) <= 111


def test_time_in_the_queue_does_not_count_against_the_run(bench):
    bench.configure(tables="[deadlines]\nrun_secs = 30")
    bench.farm.phases = ["queued"] * 30 + ["running", "ended"]
    assert exit_code(bench.submit()) == 0


def test_polls_keep_to_the_farms_interval_or_its_wish(bench):
    bench.farm.phases = ["running"] * 12 + [JobState("running", wait_secs=42), "ended"]
    bench.submit()
    *ordinary, wished = bench.services.clock.sleeps
    assert (ordinary[0], ordinary[-1], wished) == pytest.approx((1, 10, 42), abs=0.01)


def test_a_short_outage_is_waited_out(bench):
    bench.farm.phases = [InfrastructureError("500")] * 5 + ["ended"]
    assert exit_code(bench.submit()) == 0


def test_a_long_outage_leaves_the_job_for_resume(bench):
    bench.farm.phases = [InfrastructureError("The farm answered 503.")]
    results = bench.submit()
    assert (exit_code(results), bench.farm.cancelled) == (3, [])
    assert f"dgcloud resume {results.run_id}" in results.problems[0].message
    bench.farm.phases = ["ended"]
    assert (exit_code(bench.resume()), len(bench.farm.jobs)) == (0, 1)


def test_a_start_in_doubt_is_left_for_resume_even_after_the_cache_is_cleared(bench):
    bench.farm.start_errors = [InfrastructureError("The reply was lost.")]
    assert exit_code(bench.submit()) == 3
    shutil.rmtree(bench.folder / "apks")
    assert (exit_code(bench.resume()), len(bench.farm.jobs)) == (0, 1)


def test_detach_fails_unless_the_farm_accepted_the_jobs(bench):
    bench.farm.start_errors = [InfrastructureError("The reply was lost.")]
    with pytest.raises(InfrastructureError, match="has not accepted every job"):
        bench.submit(detach=True)


def test_a_refused_run_leaves_the_stored_runs_as_they_were(bench):
    first = bench.submit()
    bench.farm.start_errors = [Refused("The quota is used up.")]
    with pytest.raises(Refused, match="quota"):
        bench.submit()
    assert bench.store.run_ids() == [first.run_id]


def test_one_refused_job_keeps_the_others_results(bench):
    bench.configure(tables='[devices.more]\nfarm = "firebase"\ndevices = ["p3"]')
    bench.farm.start_errors = [None, Refused("The quota is used up.")]
    results = bench.submit(["set", "more"])
    assert ([result.status for result in results.results], exit_code(results)) == (["ok", "ok", "missing"], 3)


@pytest.mark.parametrize(("content", "message"), [("{", "damaged"), ('{"format": 2}', "Upgrade dgcloud")])
def test_an_unreadable_journal_is_named(bench, content, message):
    run_id = bench.submit(detach=True).run_id
    (bench.store.folder(run_id) / "journal.json").write_text(content)
    with pytest.raises(UsageError, match=message):
        bench.resume()


def test_a_follow_up_gets_its_apks_back_on_a_machine_without_the_cache(bench):
    bench.farm.outcomes = {(1, device): "infrastructure" for device in ("p1", "p2")}
    bench.submit(detach=True)
    shutil.rmtree(bench.folder / "apks")
    assert exit_code(bench.resume()) == 0


def test_resume_after_pruning_loses_no_stored_result(bench):
    bench.farm.phone.empty_log, bench.farm.phone.faulty_devices = True, ["p2"]
    results = bench.submit()
    shutil.rmtree(bench.store.folder(results.run_id) / "logs")
    bench.farm.late_collections = 1000
    assert bench.resume() == results
