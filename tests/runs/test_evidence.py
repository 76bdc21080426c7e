"""What counts as a measured cell, and what earns another job."""

import pytest

from dgcloud.farms.port import JobState
from dgcloud.runs.collection import attribute
from dgcloud.runs.run import case_ranges
from dgcloud.schema.devices import Device
from dgcloud.schema.exit_codes import exit_code
from dgcloud.schema.records import DeviceFacts


def statuses(results):
    return {(result.model, result.device): result.status for result in results.results}


def test_ten_models_on_eight_devices_are_eight_executions(bench):
    bench.configure(models=10, devices=8)
    results = bench.submit()
    assert (len(bench.farm.jobs), bench.farm.phone.executions) == (1, 8)
    assert [result.status for result in results.results] == ["ok"] * 80
    assert exit_code(results) == 0
    assert bench.store.load(None) == results


def test_79_results_of_80_are_incomplete_and_name_the_missing_one(bench, cli):
    bench.configure(models=10, devices=8)
    bench.farm.phone.lose_chunk, bench.farm.phone.faulty_devices = True, ["p5"]
    results = bench.submit()
    assert exit_code(results) == 4
    assert [cell for cell, status in statuses(results).items() if status != "ok"] == [("m0", "p5")]
    assert "missing: m0 / cpu_1thread on Phone 5 (p5): a record is damaged" in cli("report").stdout


@pytest.mark.parametrize(
    ("fault", "value", "reason"),
    [
        ("empty_log", True, "no records; the farm says that the test passed"),
        ("lose_chunk", True, "damaged"),
        ("foreign_run", "20200101-000000-000aaaaaa-j1", "another run's records"),
    ],
)
def test_a_green_status_proves_nothing_and_buys_no_second_job(bench, fault, value, reason):
    setattr(bench.farm.phone, fault, value)
    results = bench.submit()
    assert exit_code(results) == 4
    assert all(result.status == "missing" and reason in result.error for result in results.results)
    assert len(bench.farm.jobs) == 1


def test_a_lost_end_marker_keeps_the_results_but_not_the_pass(bench):
    bench.submit(detach=True)
    bench.farm.collect(job := bench.farm.jobs["1"], {"id": "1"})
    lines = bench.farm.outputs[1, "p1"].splitlines(keepends=True)
    lines.remove([line for line in lines if job.token in line][-1])
    bench.farm.outputs[1, "p1"] = "".join(lines)
    results = bench.resume()
    assert (set(statuses(results).values()), exit_code(results)) == ({"ok"}, 4)
    assert results.problems


def test_a_red_status_with_whole_records_is_measured_and_disclosed(bench):
    bench.farm.outcomes = {(1, "p2"): "failed"}
    results = bench.submit()
    assert exit_code(results) == 0
    assert any("p2 'failed'" in warning for warning in results.warnings)


def test_a_crash_loses_only_its_own_case(bench):
    bench.configure(models=5)
    phone = bench.farm.phone
    phone.crash_in_case, phone.crash_always, phone.faulty_devices = 2, True, ["p1"]
    results = bench.submit()
    [failed] = [result for result in results.results if result.status != "ok"]
    assert (failed.model, failed.device, failed.status) == ("m2", "p1", "failed")
    assert "SIGSEGV" in failed.error
    assert [(call.device, call.cases) for call in phone.calls[2:]] == [("p1", [3, 4])]
    assert exit_code(results) == 4
    assert len(bench.services.packager.orders) == 1


def test_an_infrastructure_error_is_retried_and_the_attempts_are_not_pooled(bench):
    bench.farm.outcomes = {(1, "p2"): "infrastructure"}
    results = bench.submit()
    retried = results.results[1]
    assert exit_code(results) == 0
    assert [(attempt.job, attempt.status) for attempt in retried.attempts] == [("j1", "missing"), ("j2", "ok")]
    assert retried.latency_ms.count == results.results[0].latency_ms.count
    assert [device.id for device in bench.farm.jobs["2"].devices] == ["p2"]


@pytest.mark.parametrize(("budget", "jobs"), [("", 3), ("max_follow_ups = 0", 1), ("max_device_minutes = 6", 2)])
def test_follow_ups_are_bounded(bench, budget, jobs):
    bench.configure(tables=f"[budget]\n{budget}")
    bench.farm.outcomes = {(number, "p2"): "infrastructure" for number in range(1, 20)}
    results = bench.submit()
    assert len(bench.farm.jobs) == jobs
    assert (statuses(results), exit_code(results)) == ({("m0", "p1"): "ok", ("m0", "p2"): "missing"}, 4)
    assert any("budget." in warning for warning in results.warnings)


def test_a_farm_that_fails_on_every_device_is_an_infrastructure_failure(bench):
    bench.farm.outcomes = {(number, device): "infrastructure" for number in range(1, 20) for device in ("p1", "p2")}
    assert exit_code(bench.submit()) == 3


def test_a_rejected_device_is_missing(bench):
    bench.farm.rejected = {"p2": "not available"}
    results = bench.submit()
    assert exit_code(results) == 4
    assert "rejected this device: not available" in results.results[1].error


def test_a_job_that_the_farm_finds_invalid_is_an_infrastructure_failure(bench):
    bench.farm.phases = [JobState("ended", error="The APK is not signed.")]
    results = bench.submit()
    assert exit_code(results) == 3
    assert {result.error for result in results.results} == {"The APK is not signed."}


def test_late_logs_are_waited_for(bench):
    bench.farm.late_collections = 2
    assert exit_code(bench.submit()) == 0


def test_logs_that_never_came_are_fetched_by_resume_without_a_new_job(bench):
    bench.farm.late_collections = 1000
    assert exit_code(bench.submit()) == 4
    bench.farm.late_collections = 0
    assert exit_code(bench.resume()) == 0
    assert len(bench.farm.jobs) == 1


@pytest.mark.parametrize(("enforced", "code"), [(True, 1), (False, 0)])
def test_a_wrong_output_fails_without_the_gate_only_where_the_user_asked_for_the_comparison(bench, enforced, code):
    bench.farm.phone.cell_changes = {0: {"accuracy": {"passed": False, "enforced": enforced, "reference": "host"}}}
    assert exit_code(bench.submit()) == code


@pytest.mark.parametrize(("scenarios", "code"), [('["nnapi"]', 4), ('["nnapi", "cpu_1thread"]', 0)])
def test_unsupported_fails_a_run_only_where_nothing_else_was_measured(bench, scenarios, code):
    bench.configure(model_keys=f"scenarios = {scenarios}")
    bench.farm.phone.cell_changes = {0: {"status": "unsupported", "error": "no NNAPI device"}}
    assert exit_code(bench.submit()) == code


def test_nameless_logs_are_matched_by_their_own_start_records(bench):
    bench.farm.nameless = True
    bench.farm.phone.latency_ms = lambda device, model, side: {"p1": 5, "p2": 50}[device]
    assert {result.device: round(result.latency_ms.median) for result in bench.submit().results} == {"p1": 5, "p2": 50}


def test_a_model_name_that_begins_another_is_not_confused_with_it():
    devices = [Device(id=name, name=name) for name in ("Google Pixel 7 Pro (13)", "Google Pixel 7 (13)")]
    logs = [DeviceFacts(model="Pixel 7"), DeviceFacts(model="Pixel 7 Pro")]
    assert attribute(logs, devices) == [(devices[1], None), (devices[0], None)]


def test_logs_that_fit_no_device_are_never_filed_under_one():
    devices = [Device(id=name, name=name) for name in ("Galaxy S24", "Galaxy S23")]
    answers = attribute([DeviceFacts(model="SM-S921B"), None, None], devices)
    assert [answer and answer[1] for answer in answers] == ["unidentified SM-S921B #1", "unidentified device #2", None]


def test_case_ranges():
    assert case_ranges([7, 0, 1, 2, 9, 10]) == "0-2_7_9-10"
