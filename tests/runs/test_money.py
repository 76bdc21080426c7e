"""What is checked before anything is spent, and how a suite is cut to fit a farm."""

import pytest

from dgcloud.errors import InfrastructureError, UsageError
from dgcloud.schema.exit_codes import exit_code
from tests.support.runs.fakes import phones


def assert_nothing_spent(bench):
    assert not bench.farm.jobs
    assert not bench.services.packager.orders
    assert not bench.store.root.exists()


def test_a_dry_run_counts_cells_jobs_minutes_and_cost(bench):
    bench.configure(models=2, devices=3, tables="[timing]\nmin_secs = 40")
    plan = bench.dry_run()
    assert (plan.cells, len(plan.jobs), plan.cost.device_minutes, plan.cost.usd) == (6, 1, 12, 1.0)
    assert_nothing_spent(bench)


def test_a_dry_run_needs_no_credentials(bench):
    def refuse():
        raise InfrastructureError("No credentials.")

    bench.farm.catalogue = refuse
    assert bench.dry_run().cost.usd == pytest.approx(4 * 5 / 60, abs=1e-3)
    assert "not checked against the catalogue" in bench.services.progress


@pytest.mark.parametrize("limit", ["max_device_minutes = 1", "max_cost_usd = 0.1"])
def test_a_budget_stops_a_run_before_it_starts(bench, limit):
    bench.configure(tables=f"[budget]\n{limit}")
    with pytest.raises(UsageError, match=f"budget.{limit}"):
        bench.submit()
    assert_nothing_spent(bench)


@pytest.mark.parametrize(
    ("catalogue", "message"),
    [
        (phones(1), r"no device 'p2'"),
        (phones(2, sdk=25), "API level 25, and the harness needs 26"),
        (phones(2, unavailable="no capacity"), "p1 cannot be used: no capacity"),
    ],
)
def test_a_device_that_cannot_serve_is_refused_before_any_build(bench, catalogue, message):
    bench.farm.devices = catalogue
    with pytest.raises(UsageError, match=message):
        bench.submit()
    assert_nothing_spent(bench)


def test_a_deprecated_device_is_used_with_a_warning(bench):
    bench.farm.devices = phones(2, warnings=["deprecated"])
    assert exit_code(bench.submit()) == 0
    assert "p1: deprecated" in bench.services.progress


def test_a_device_in_two_sets_is_paid_for_once(bench):
    bench.configure(tables='[devices.more]\nfarm = "firebase"\ndevices = ["p2", "p3"]')
    assert [result.device for result in bench.submit(["set", "more", "set"]).results] == ["p1", "p2", "p3"]
    assert bench.farm.phone.executions == 3


def test_a_suite_too_long_for_one_job_is_split(bench):
    bench.configure(models=5, devices=1, tables="[timing]\nmin_secs = 600\nmax_secs = 600")
    results = bench.submit()
    assert [job.arguments["cases"] for job in bench.farm.jobs.values()] == ["0-1", "2-3", "4"]
    assert all(600 < job.timeout_secs <= 2700 for job in bench.farm.jobs.values())
    assert exit_code(results) == 0


def test_a_case_too_long_for_any_job_is_refused(bench):
    bench.configure(tables="[timing]\nmin_secs = 7200\nmax_secs = 7200")
    with pytest.raises(UsageError, match=r"m0 / cpu_1thread needs about 120 minutes.*after 45"):
        bench.submit()
    assert_nothing_spent(bench)


def slower_on(device, percent):
    return lambda at, model, side: 5 * (1 + percent / 100 * (at == device and model == "m1" and side == "candidate"))


def test_an_unchanged_model_passes_the_gate_in_one_job(bench):
    bench.configure(models=2, model_keys='baseline = "old.onnx"')
    assert exit_code(bench.submit(gate=True)) == 0
    assert len(bench.farm.jobs) == 1


def test_a_slow_down_is_confirmed_by_two_jobs_of_just_that_cell(bench):
    bench.configure(models=2, model_keys='baseline = "old.onnx"')
    bench.farm.phone.latency_ms = slower_on("p2", 15)
    results = bench.submit(gate=True)
    assert exit_code(results) == 1
    assert [(call.device, call.cases) for call in bench.farm.phone.calls[2:]] == [("p2", [1])] * 2
    [cell] = [cell for cell in results.gate.cells if cell.outcome != "pass"]
    assert (cell.model, cell.device, cell.change.jobs, round(cell.change.percent)) == ("m1", "p2", 3, 15)
    assert bench.resume() == results
    assert len(bench.farm.jobs) == 3


def test_without_budget_to_confirm_the_gate_is_inconclusive(bench):
    bench.configure(models=2, model_keys='baseline = "old.onnx"', tables="[budget]\nmax_device_minutes = 6")
    bench.farm.phone.latency_ms = slower_on("p2", 15)
    results = bench.submit(gate=True)
    assert (exit_code(results), len(bench.farm.jobs)) == (5, 1)
    assert any("confirming jobs" in warning for warning in results.warnings)


def test_results_are_stored_even_if_the_gate_breaks(bench, monkeypatch):
    monkeypatch.setattr("dgcloud.runs.gating.gate_run", lambda *arguments, **options: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        bench.submit(gate=True)
    assert bench.store.load(None).complete
